// SPDX-License-Identifier: MIT
/* The life of a ticket and its items. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/array.h"
#include "cache/admit/written/written.h"

int tickets_init(struct tickets *tickets)
{
	/* Handles start at a point of this cache's own, so that another's do not match. */
	uint64_t identity[] = { (uintptr_t)tickets, clock_now() };

	tickets->serial = vramp_key_from(identity, sizeof(identity)).low >> 1;
	TAILQ_INIT(&tickets->active);
	TAILQ_INIT(&tickets->changed);
	tickets->fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	return tickets->fd < 0 ? fail(errno, "cannot make an eventfd: %s", strerror(errno)) : 0;
}

void ticket_free(struct ticket *ticket)
{
	if (!ticket)
		return;
	for (size_t i = 0; i < ticket->import_count; i++)
		dma_buf_view_close(&ticket->imports[i].view);
	free(ticket->imports);
	free(ticket->spans);
	free(ticket);
}

void tickets_destroy(struct tickets *tickets)
{
	for (uint32_t id = 0; id < tickets->handles.id_count; id++)
		ticket_free(tickets->by_id[id]);
	free((void *)tickets->by_id);
	keys_destroy(&tickets->handles);
	if (tickets->fd >= 0)
		close(tickets->fd);
}

int ticket_open(struct vramp_cache *cache, struct ticket *ticket)
{
	struct tickets *tickets = &cache->tickets;
	int ret = array_reserve(tickets->by_id, tickets->capacity, tickets->handles.id_count + 1);
	uint32_t id;

	if (!ret)
		ret = keys_new_id(&tickets->handles, &id);
	if (ret)
		return ret;
	ticket->handle = ++tickets->serial;
	ticket->uncopied = ticket->unfinished = ticket->info.items = ticket->count;
	ticket->active = true;
	keys_link(&tickets->handles, id, (struct vramp_key){ 0, ticket->handle });
	tickets->by_id[id] = ticket;
	TAILQ_INSERT_TAIL(&tickets->active, ticket, link);
	cache->counters.tickets++;
	return 0;
}

int ticket_find(struct vramp_cache *cache, uint64_t handle, struct ticket **ticket)
{
	uint32_t id = keys_find(&cache->tickets.handles, (struct vramp_key){ 0, handle });

	if (id == NO_ID)
		return fail(EBADF,
			    "ticket 0x%" PRIx64 " was closed already, or is not this cache's",
			    handle);
	*ticket = cache->tickets.by_id[id];
	return 0;
}

void ticket_retire(struct vramp_cache *cache, struct ticket *ticket)
{
	fence_cancel(cache, &ticket->after);
	if (ticket->active)
		TAILQ_REMOVE(&cache->tickets.active, ticket, link);
	ticket->active = false;
}

void ticket_close(struct vramp_cache *cache, struct ticket *ticket)
{
	struct tickets *tickets = &cache->tickets;
	uint32_t id = keys_find(&tickets->handles, (struct vramp_key){ 0, ticket->handle });

	for (size_t i = 0; i < ticket->count; i++) {
		if (ticket->items[i].stage == ITEM_STORING)
			TAILQ_REMOVE(&ticket->items[i].stored->puts, &ticket->items[i], link);
	}
	ticket_retire(cache, ticket);
	if (ticket->changed)
		TAILQ_REMOVE(&tickets->changed, ticket, among_changed);
	keys_unlink(&tickets->handles, id);
	keys_free_id(&tickets->handles, id);
	tickets->by_id[id] = NULL;
	cache->counters.tickets--;
	ticket_free(ticket);
}

/* Items end in any order, so those behind a miss in their chain have been held like the rest. */
static void unhold_behind_misses(struct vramp_cache *cache, const struct ticket *ticket)
{
	bool broken = false;

	for (const struct item *item = ticket->items; item < ticket->items + ticket->count;
	     item++) {
		broken = broken && item->chained && keys_equal(item->parent, item[-1].key);
		if (broken && !item->status && !item->bytes)
			hold_end(cache, keys_find(&cache->keys, item->key), false);
		broken |= item->status != 0;
	}
}

void ticket_update(struct vramp_cache *cache, struct ticket *ticket)
{
	enum vramp_ticket_state state =
		ticket->unfinished ? VRAMP_TICKET_COPIED : VRAMP_TICKET_DONE;

	if (ticket->uncopied || state == ticket->info.state)
		return;
	if (ticket->info.state == VRAMP_TICKET_PENDING)
		ticket->info.copy_ns = clock_now() - ticket->since;
	if (ticket->hold_ns)
		unhold_behind_misses(cache, ticket);
	ticket->info.state = state;
	if (!ticket->changed)
		TAILQ_INSERT_TAIL(&cache->tickets.changed, ticket, among_changed);
	ticket->changed = true;
	eventfd_write(cache->tickets.fd, 1);
	cache_notify(cache);
}

int item_attach(struct vramp_cache *cache, struct item *item, uint32_t page)
{
	struct page_extra *extra = page_extra(cache, page);

	if (!extra)
		return fail_no_memory();
	extra->transfers++;
	item->page = page;
	item->stage = ITEM_WAITING;
	if (item->ticket->direction == COPY_UPLOAD && item->bytes)
		LIST_INSERT_HEAD(&extra->gets, item, among_gets);
	return 0;
}

int item_ask_store(struct vramp_cache *cache, struct item *item, struct store_call *call)
{
	if (!call)
		return fail_no_memory();
	item->finding = call;
	call->item = item;
	store_submit(cache->store.handle, &call->op);
	return 0;
}

void item_unlist(struct item *item)
{
	if (item->among_gets.le_prev)
		LIST_REMOVE(item, among_gets);
	item->among_gets.le_prev = NULL;
}

/* Its spans are no longer in use. */
static void item_copied(struct vramp_cache *cache, struct item *item)
{
	if (item->stage >= ITEM_STORING)
		return;
	if (item->stage == ITEM_FINDING && item->finding)
		item->finding->item = NULL;
	if (item->stage == ITEM_WAITING && item->transfer)
		transfer_end(cache, item->transfer);
	item_unlist(item);
	if (item->page != NO_PAGE) {
		cache->pages[item->page].extra->transfers--;
		page_trim_extra(cache, item->page);
	}
	item->page = NO_PAGE;
	item->stage = ITEM_STORING;
	item->ticket->uncopied--;
}

void item_await_store(struct vramp_cache *cache, struct item *item, struct written *written)
{
	item->stored = written;
	TAILQ_INSERT_TAIL(&written->puts, item, link);
	item_copied(cache, item);
}

void item_finish(struct vramp_cache *cache, struct item *item, int status)
{
	struct ticket *ticket = item->ticket;

	if (status && !ticket->tells_of_fault && (status != -EEXIST || !ticket->info.failed)) {
		snprintf(ticket->info.message, sizeof(ticket->info.message), "item %td: %s",
			 item - ticket->items, vramp_error_message());
		ticket->tells_of_fault = status != -EEXIST;
	}
	ticket->info.failed += status != 0;
	/* Its part of the page will never come. */
	if (status && ticket->direction == COPY_DOWNLOAD && item->page != NO_PAGE) {
		struct written *written = written_of(cache, item->page);

		/* If a later put has made the page kept, this ticket is not the one to tell. */
		if ((written->flush && status != -ECANCELED) || !ticket->keep)
			flush_note_loss(cache, written, status);
		puts_conclude(cache, written, status);
		written_become(cache, written, WRITTEN_LOST);
	}
	item_copied(cache, item);
	item->stage = ITEM_DONE;
	item->status = status;
	ticket->unfinished--;
	ticket_update(cache, ticket);
}

void puts_conclude(struct vramp_cache *cache, struct written *written, int status)
{
	struct item *item;

	while ((item = TAILQ_FIRST(&written->puts))) {
		TAILQ_REMOVE(&written->puts, item, link);
		item_finish(cache, item,
			    !status && item->existed ? explain_existing(cache, written->page)
						     : status);
	}
}

void written_conclude(struct vramp_cache *cache, struct written *written, int status)
{
	flush_conclude(cache, written, status);
	puts_conclude(cache, written, status);
}
