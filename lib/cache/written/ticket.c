// SPDX-License-Identifier: MIT
/* The life of a ticket, and what its caller sees of it. */
#include "cache/written/ticket.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/abi.h"
#include "base/array.h"
#include "base/clock.h"
#include "cache/request.h"

int tickets_init(struct tickets *tickets)
{
	/* Handles start at a point of this cache's own, so that another's do not match. */
	uint64_t identity[] = { (uintptr_t)tickets, clock_now() };

	tickets->serial = vramp_key_from(identity, sizeof(identity)).low >> 1;
	TAILQ_INIT(&tickets->active);
	TAILQ_INIT(&tickets->copying[COPY_UPLOAD]);
	TAILQ_INIT(&tickets->copying[COPY_DOWNLOAD]);
	tickets->fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	return tickets->fd < 0 ? fail(errno, "cannot make an eventfd: %s", strerror(errno)) : 0;
}

void ticket_free(struct ticket *ticket)
{
	if (!ticket)
		return;
	imports_close(ticket);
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

bool tickets_are_busy(const struct tickets *tickets)
{
	return !TAILQ_EMPTY(&tickets->active) || tickets->copying_bytes[COPY_UPLOAD] ||
	       tickets->copying_bytes[COPY_DOWNLOAD];
}

int ticket_open(struct vramp_cache *cache, struct ticket *ticket)
{
	struct tickets *tickets = &cache->courier->tickets;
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

void ticket_update(struct vramp_cache *cache, struct ticket *ticket)
{
	enum vramp_ticket_state state =
		ticket->unfinished ? VRAMP_TICKET_COPIED : VRAMP_TICKET_DONE;

	if (ticket->uncopied || state == ticket->info.state)
		return;
	if (ticket->info.state == VRAMP_TICKET_PENDING)
		ticket->info.copy_ns = clock_now() - ticket->since;
	ticket->info.state = state;
	eventfd_write(cache->courier->tickets.fd, 1);
	pthread_cond_broadcast(&cache->changed);
}

void item_copied(struct vramp_cache *cache, struct item *item)
{
	if (item->stage >= ITEM_STORING)
		return;
	if (item->stage == ITEM_FINDING && item->finding)
		storage_abandon(item->finding);
	host_wait_cancel(cache, &item->host_wait);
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

	if (status && !ticket->info.failed++)
		snprintf(ticket->info.message, sizeof(ticket->info.message), "item %td: %s",
			 item - ticket->items, vramp_error_message());
	/* Its part of the page will never come. */
	if (status && ticket->direction == COPY_DOWNLOAD && item->page != NO_PAGE) {
		struct written *written = written_of(cache, item->page);

		/* If a later put has made the page kept, this ticket is not the one to tell. */
		if ((written->flush_due && status != -ECANCELED) || !ticket->keep)
			flush_note_loss(cache, written, status);
		storage_conclude_puts(cache, written, status);
		written_lose(cache, written);
	}
	item_copied(cache, item);
	item->stage = ITEM_DONE;
	item->status = status;
	ticket->unfinished--;
	ticket_update(cache, ticket);
}

static int find_ticket(struct vramp_cache *cache, uint64_t handle, uint32_t *id,
		       struct ticket **ticket)
{
	struct vramp_key key = { 0, handle };

	*id = cache->courier ? keys_find(&cache->courier->tickets.handles, key) : NO_ID;
	if (*id == NO_ID)
		return fail(EBADF,
			    "ticket 0x%" PRIx64 " was closed already, or is not this cache's",
			    handle);
	*ticket = cache->courier->tickets.by_id[*id];
	return 0;
}

int vramp_ticket_poll(struct vramp_cache *cache, uint64_t handle, struct vramp_ticket_info *info,
		      int32_t *statuses)
{
	struct ticket *ticket;
	uint32_t id;
	int ret = cache_enter_failed(cache);

	if (ret)
		return ret;
	ret = find_ticket(cache, handle, &id, &ticket);
	if (!ret && info)
		ret = abi_write(info, &ticket->info, sizeof(ticket->info));
	for (size_t i = 0; !ret && statuses && i < ticket->count; i++)
		statuses[i] = ticket->items[i].stage == ITEM_DONE ? ticket->items[i].status
								  : -EINPROGRESS;
	return cache_leave(cache, ret);
}

/* The ticket is looked up in every round, since another thread may close it. */
static int wait_for_state(struct vramp_cache *cache, uint64_t handle, enum vramp_ticket_state state,
			  uint64_t deadline)
{
	size_t unfinished = SIZE_MAX;
	unsigned int round = 0;

	for (;;) {
		struct ticket *ticket;
		uint32_t id;
		int ret = find_ticket(cache, handle, &id, &ticket);

		if (ret || ticket->info.state >= state)
			return ret;
		/* While it is active, it has a deadline of its own. */
		if (ticket->active || ticket->unfinished < unfinished)
			deadline = deadline_renew(deadline);
		unfinished = ticket->unfinished;
		if (clock_now() >= deadline)
			return fail(
				-expiry_code(deadline),
				"of %zu items, %zu have yet to be copied and %zu more to be stored",
				ticket->count, ticket->uncopied,
				ticket->unfinished - ticket->uncopied);
		cache_wait(cache, deadline, &round);
	}
}

int vramp_ticket_wait(struct vramp_cache *cache, uint64_t handle, enum vramp_ticket_state state,
		      uint32_t timeout_ms)
{
	int ret = (unsigned int)state > VRAMP_TICKET_DONE
			  ? fail(EINVAL, "a ticket has no state %u", state)
			  : cache_enter_failed(cache);

	if (ret)
		return ret;
	return cache_leave(cache,
			   wait_for_state(cache, handle, state, cache_deadline(cache, timeout_ms)));
}

static void remove_ticket(struct vramp_cache *cache, uint32_t id, struct ticket *ticket)
{
	struct tickets *tickets = &cache->courier->tickets;

	for (size_t i = 0; i < ticket->count; i++) {
		if (ticket->items[i].stage == ITEM_STORING)
			TAILQ_REMOVE(&ticket->items[i].stored->puts, &ticket->items[i], link);
	}
	if (ticket->event)
		event_recycle(ticket->device, ticket->event);
	if (ticket->active)
		TAILQ_REMOVE(&tickets->active, ticket, link);
	keys_unlink(&tickets->handles, id);
	keys_free_id(&tickets->handles, id);
	tickets->by_id[id] = NULL;
	cache->counters.tickets--;
	ticket_free(ticket);
}

static int close_ticket(struct vramp_cache *cache, uint64_t handle)
{
	struct ticket *ticket;
	uint32_t id;
	int ret = find_ticket(cache, handle, &id, &ticket);

	if (ret)
		return ret;
	for (size_t i = ticket->first_waiting; i < ticket->count; i++) {
		if (ticket->items[i].stage < ITEM_COPYING)
			item_finish(cache, &ticket->items[i], fail(ECANCELED, "it was cancelled"));
	}
	ret = wait_for_state(cache, handle, VRAMP_TICKET_COPIED, cache_deadline(cache, 0));
	if (!ret)
		remove_ticket(cache, id, ticket);
	return ret;
}

int vramp_ticket_close(struct vramp_cache *cache, uint64_t handle)
{
	int ret = cache_enter_failed(cache);

	return ret ? ret : cache_leave(cache, close_ticket(cache, handle));
}

int vramp_ticket_fd(struct vramp_cache *cache, int *fd)
{
	int ret = fd ? cache_enter(cache) : fail(EINVAL, "the place for the descriptor is NULL");

	if (ret)
		return ret;
	ret = courier_start(cache);
	if (!ret)
		*fd = cache->courier->tickets.fd;
	return cache_leave(cache, ret);
}
