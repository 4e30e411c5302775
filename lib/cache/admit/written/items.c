// SPDX-License-Identifier: MIT
/* The items of puts and gets take their turns: a host slot for each, and then its transfer. */
#include "cache/admit/written/written.h"

/* Items of one ticket that may be on their way into the host tier at once. */
#define LOOKAHEAD 256
/* Of one direction, in one turn of the thread. Smaller rounds hand their host slots back sooner. */
#define ROUND_BYTES (8 * MIB)
#define ROUND_ITEMS 256

struct round {
	size_t count;
	uint64_t bytes;
};

static int make_transfer(struct vramp_cache *cache, struct item *item)
{
	bool is_put = item->ticket->direction == COPY_DOWNLOAD;
	struct transfer *transfer = transfer_new(cache, item->page, is_put ? IN_CALLER : IN_HOST,
						 is_put ? IN_HOST : IN_CALLER, PRIORITY_DEMAND);

	if (!transfer)
		return fail_no_memory();
	transfer->owner = item;
	transfer->spans = item->spans;
	transfer->span_count = item->span_count;
	transfer->bytes = item->bytes;
	transfer_enqueue(cache, transfer, is_put ? QUEUE_NONE : QUEUE_SLOT_TO_GET);
	item->transfer = transfer;
	return 0;
}

/* Whether no device's fence stands in the way of the ticket's copies. */
static bool imports_are_idle(const struct ticket *ticket)
{
	for (size_t i = 0; i < ticket->import_count; i++) {
		if (!dma_buf_is_idle(ticket->imports[i].view.fd, ticket->direction == COPY_UPLOAD))
			return false;
	}
	return true;
}

/*
 * The page's other gets hold it from now on, so it is not read again for each layer. Not those that
 * wait for a device, which may in turn be waiting for this room.
 */
static void share_page(struct vramp_cache *cache, struct item *first)
{
	item_unlist(first);
	for (struct item *item = LIST_FIRST(&cache->pages[first->page].extra->gets), *next; item;
	     item = next) {
		next = LIST_NEXT(item, among_gets);
		if (item->ticket->after.event || item->ticket->import_count ||
		    (!item->transfer && make_transfer(cache, item)))
			continue;
		if (item->transfer->holds[VRAMP_TIER_HOST] == NO_PAGE)
			transfer_hold(cache, item->transfer, VRAMP_TIER_HOST);
		item_unlist(item);
	}
}

static void advance_item(struct vramp_cache *cache, struct item *item, struct round *round)
{
	struct written *written = written_of(cache, item->page);
	int ret = item->transfer ? 0 : make_transfer(cache, item);

	if (!ret && item->ticket->direction == COPY_DOWNLOAD)
		ret = put_claim(cache, item->transfer);
	else if (!ret && !item->bytes && written_has_bytes(written) &&
		 !hold_fits_host(cache, written))
		ret = 1;
	else if (!ret && !(written && put_will_complete(written)))
		ret = host_bring(cache, item->transfer);
	if (ret < 0)
		item_finish(cache, item, ret);
	if (ret <= 0)
		return;
	round->count++;
	if (!item->bytes) {
		get_hold(cache, item, written);
		return;
	}
	if (item->ticket->direction == COPY_UPLOAD)
		share_page(cache, item);
	item->stage = ITEM_COPYING;
	round->bytes += item->bytes;
	cache->tickets.copying_bytes[item->ticket->direction] += item->bytes;
	transfer_submit(cache, item->transfer);
}

static bool has_space(const struct tickets *tickets, const struct round *round,
		      enum direction direction)
{
	return round->count < ROUND_ITEMS && round->bytes < ROUND_BYTES &&
	       tickets->copying_bytes[direction] < MOST_COPYING_BYTES;
}

static int check_in_time(struct vramp_cache *cache, const struct ticket *ticket)
{
	int ret = device_check(cache->device) ?: device_check(ticket->device);

	if (ret || clock_now() < ticket->deadline)
		return ret;
	if (ticket->after.event)
		return fail(ETIMEDOUT, "the stream's earlier work did not finish in time");
	if (!imports_are_idle(ticket))
		return fail(ETIMEDOUT, "a device's fence on a dma-buf did not pass in time");
	error_set("the page did not get into the host tier in time");
	explain_holders(cache, VRAMP_TIER_HOST, NO_PAGE);
	return -ETIMEDOUT;
}

static void advance_ticket(struct vramp_cache *cache, struct ticket *ticket, struct round *round)
{
	struct tickets *tickets = &cache->tickets;
	bool ready = !ticket->after.event && imports_are_idle(ticket) &&
		     !(ticket->gathers && clock_now() < tickets->gather_until);
	int failure = check_in_time(cache, ticket);
	size_t waiting = 0;

	for (size_t i = ticket->first_waiting; i < ticket->count; i++) {
		struct item *item = &ticket->items[i];

		if (item->stage >= ITEM_COPYING)
			continue;
		if (failure)
			item_finish(cache, item, failure);
		else if (!ready || waiting >= LOOKAHEAD ||
			 !has_space(tickets, round, ticket->direction))
			break;
		else if (item->stage == ITEM_WAITING)
			advance_item(cache, item, round);
		waiting += item->stage < ITEM_COPYING;
	}
	while (ticket->first_waiting < ticket->count &&
	       ticket->items[ticket->first_waiting].stage >= ITEM_COPYING)
		ticket->first_waiting++;
	if (ticket->first_waiting == ticket->count)
		ticket_retire(cache, ticket);
}

/* When room is short, the gets that hold their page go out of turn, to give it back. */
static void advance_holders(struct vramp_cache *cache, struct round *round)
{
	const struct level *host = &cache->levels[VRAMP_TIER_HOST];

	if (!cache->written.host_full && !host->room_wanted)
		return;
	for (struct transfer *get = transfers_first(cache, QUEUE_SLOT_TO_GET), *next;
	     get && has_space(&cache->tickets, round, COPY_UPLOAD); get = next) {
		struct item *item = get->owner;

		next = TAILQ_NEXT(get, link);
		if (get->holds[VRAMP_TIER_HOST] != NO_PAGE && !item->ticket->import_count)
			advance_item(cache, item, round);
	}
}

static bool has_plenty_queued(const struct tickets *tickets)
{
	uint64_t up = tickets->copying_bytes[COPY_UPLOAD];
	uint64_t down = tickets->copying_bytes[COPY_DOWNLOAD];

	return (up || down) && (!up || up >= MOST_COPYING_BYTES / 2) &&
	       (!down || down >= MOST_COPYING_BYTES / 2);
}

bool tickets_advance(struct vramp_cache *cache)
{
	struct round rounds[2] = { 0 };

	cache->tickets.well_fed = has_plenty_queued(&cache->tickets);
	for (struct ticket *ticket = TAILQ_FIRST(&cache->tickets.active), *next; ticket;
	     ticket = next) {
		next = TAILQ_NEXT(ticket, link);
		if (ticket->is_behind_stream)
			ticket->deadline = deadline_renew(ticket->deadline);
		ticket->is_behind_stream = ticket->after.event;
		advance_ticket(cache, ticket, &rounds[ticket->direction]);
		/* It has advanced, or an older one has that it waits behind. */
		if (rounds[ticket->direction].count)
			ticket->deadline = deadline_renew(ticket->deadline);
	}
	advance_holders(cache, &rounds[COPY_UPLOAD]);
	return rounds[COPY_UPLOAD].count || rounds[COPY_DOWNLOAD].count;
}

void item_land(struct vramp_cache *cache, const struct transfer *transfer, int status)
{
	struct item *item = transfer->owner;
	bool is_put = item->ticket->direction == COPY_DOWNLOAD;
	uint64_t bytes = status ? 0 : item->bytes;

	cache->tickets.copying_bytes[item->ticket->direction] -= item->bytes;
	item->ticket->info.bytes += bytes;
	*(is_put ? &cache->counters.bytes_put : &cache->counters.bytes_got) += bytes;
	cache_wake(cache);
	if (status && status != -EIO && !device_check(cache->device))
		error_set("the driver refused a copy%s: %s",
			  status == -EINVAL ? " (is each device span in a device's memory?)" : "",
			  vramp_error_message());
	if (status)
		item_finish(cache, item, status);
	else
		(is_put ? put_land : get_land)(cache, item);
}
