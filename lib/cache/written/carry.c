// SPDX-License-Identifier: MIT
/* The courier's part in puts and gets: a host slot for each item, then its copies. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "cache/recorder.h"
#include "cache/written/ticket.h"

/* Items of one ticket that may be on their way into the host tier at once. */
#define LOOKAHEAD 256
/* Under one fence. Smaller rounds hand their host slots back sooner. */
#define ROUND_BYTES (8 * MIB)
#define ROUND_ITEMS 256
#define COPIES_PER_CALL 1024

/* The items of one direction whose copies begin together. */
struct round {
	struct item *items[ROUND_ITEMS];
	size_t count;
	uint64_t bytes;
};

static struct copy_stream *lane_for(struct vramp_cache *cache, enum direction direction)
{
	return direction == COPY_UPLOAD ? cache->uploads : cache->courier->downloads;
}

/* A page that is being put has its slot from its first part on, and nobody reads it meanwhile. */
static int claim_for_put(struct vramp_cache *cache, const struct item *item)
{
	const struct written *written = written_of(cache, item->page);
	struct slot *slot = &host_tier(cache)->slots[item->page];
	int ret;

	if (written->lost)
		return fail(ECANCELED, "another part of the page failed, or was discarded");
	if (slot->state == SLOT_READY) {
		tier_hold(host_tier(cache), item->page);
		return 1;
	}
	if (host_is_taken(cache))
		return 0;
	ret = loads_claim_blank(cache, item->page);
	if (ret)
		return ret == -EAGAIN ? host_room_check(cache, item->page) : ret;
	return 1;
}

static int claim_for_get(struct vramp_cache *cache, struct item *item, struct load_batch *batch)
{
	const struct written *written = written_of(cache, item->page);

	if (written && !written->lost && put_will_complete(written))
		return 0;
	return host_wait_advance(cache, &item->host_wait, batch);
}

static bool has_space(const struct tickets *tickets, const struct round *round,
		      enum direction direction)
{
	return round->count < ROUND_ITEMS && round->bytes < ROUND_BYTES &&
	       tickets->copying_bytes[direction] < MOST_COPYING_BYTES;
}

static void advance_item(struct vramp_cache *cache, struct item *item, struct round *round,
			 struct load_batch *batch)
{
	enum direction direction = item->ticket->direction;
	int ret = direction == COPY_DOWNLOAD ? claim_for_put(cache, item)
					     : claim_for_get(cache, item, batch);

	if (ret < 0)
		item_finish(cache, item, ret);
	if (ret <= 0)
		return;
	item->stage = ITEM_COPYING;
	item->host = host_pointer(host_address(cache, item->page));
	round->items[round->count++] = item;
	round->bytes += item->bytes;
	cache->courier->tickets.copying_bytes[direction] += item->bytes;
}

static bool stream_is_ready(struct ticket *ticket)
{
	if (ticket->event)
		ticket->deadline = deadline_renew(ticket->deadline);
	if (ticket->event && event_passed(ticket->device, ticket->event) > 0) {
		event_recycle(ticket->device, ticket->event);
		ticket->event = NULL;
	}
	return !ticket->event;
}

static int check_in_time(struct vramp_cache *cache, const struct ticket *ticket)
{
	int ret = device_check(cache->device) ?: device_check(ticket->device);

	if (ret || clock_now() < ticket->deadline)
		return ret;
	if (ticket->event)
		return fail(ETIMEDOUT, "the stream's earlier work did not finish in time");
	if (!imports_are_idle(ticket))
		return fail(ETIMEDOUT, "a device's fence on a dma-buf did not pass in time");
	error_set("the page did not get into the host tier in time");
	explain_holders(cache, VRAMP_TIER_HOST, NO_PAGE);
	return -ETIMEDOUT;
}

static void advance_ticket(struct vramp_cache *cache, struct ticket *ticket, struct round *round,
			   struct load_batch *batch)
{
	struct tickets *tickets = &cache->courier->tickets;
	bool ready = stream_is_ready(ticket) && imports_are_idle(ticket);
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
			advance_item(cache, item, round, batch);
		waiting += item->stage < ITEM_COPYING;
	}
	while (ticket->first_waiting < ticket->count &&
	       ticket->items[ticket->first_waiting].stage >= ITEM_COPYING)
		ticket->first_waiting++;
	if (ticket->first_waiting < ticket->count)
		return;
	if (ticket->event)
		event_recycle(ticket->device, ticket->event);
	ticket->event = NULL;
	ticket->active = false;
	TAILQ_REMOVE(&tickets->active, ticket, link);
}

static struct copy copy_of(const struct item *item, const struct vramp_span *span)
{
	uint64_t in_page = (uintptr_t)item->host + span->page_offset;

	if (item->ticket->direction == COPY_UPLOAD)
		return (struct copy){ span->address, in_page, span->bytes };
	return (struct copy){ in_page, span->address, span->bytes };
}

/* Without the lock, as are the next two. */
static int queue_items(struct copy_stream *queue, enum direction direction,
		       struct item *const *items, size_t item_count)
{
	struct copy copies[COPIES_PER_CALL];
	uint64_t fence = 0;
	size_t count = 0;
	int ret = 0;

	for (size_t i = 0; !ret && i < item_count; i++) {
		const struct item *item = items[i];

		for (size_t j = 0; !ret && j < item->span_count; j++) {
			if (item->spans[j].tier == VRAMP_TIER_DEVICE)
				copies[count++] = copy_of(item, &item->spans[j]);
			if (count == COPIES_PER_CALL) {
				ret = copy_stream_submit(queue, direction, copies, count, &fence);
				count = 0;
			}
		}
	}
	if (!ret && count)
		ret = copy_stream_submit(queue, direction, copies, count, &fence);
	for (size_t i = 0; i < item_count; i++) {
		items[i]->fence = max_u64(items[i]->fence, fence);
		items[i]->copy_status = ret;
	}
	return ret;
}

/* After a refusal each item is tried alone, to find whose it was. A copy can safely run twice. */
static void queue_device_copies(struct copy_stream *queue, enum direction direction,
				const struct round *round)
{
	if (!queue_items(queue, direction, round->items, round->count))
		return;
	for (size_t i = 0; i < round->count; i++) {
		struct ticket *ticket = round->items[i]->ticket;

		if (round->count > 1 && !queue_items(queue, direction, &round->items[i], 1))
			continue;
		if (!*ticket->refusal)
			snprintf(ticket->refusal, sizeof(ticket->refusal), "%s",
				 vramp_error_message());
	}
}

static void make_host_copies(const struct round *round)
{
	for (size_t i = 0; i < round->count; i++) {
		struct item *item = round->items[i];

		item->import_failed = item->ticket->import_count && imports_copy(item);
		if (item->import_failed)
			item->copy_status = -EIO;
		for (size_t j = 0; j < item->span_count; j++) {
			struct copy copy = copy_of(item, &item->spans[j]);

			if (item->spans[j].tier == VRAMP_TIER_HOST)
				memcpy(host_pointer(copy.target), host_pointer(copy.source),
				       copy.bytes);
		}
	}
}

static void land_part(struct vramp_cache *cache, struct item *item)
{
	struct written *written = written_of(cache, item->page);

	if (written->lost) {
		item_finish(cache, item, fail(ECANCELED, "another part of the page failed"));
		return;
	}
	written->assembly->landed += item->bytes;
	if (written->assembly->landed < written->assembly->bytes) {
		tier_set_dirty(host_tier(cache), item->page, written->keep);
		if (written->keep)
			host_tier(cache)->slots[item->page].flags |= SLOT_STUCK;
		item_finish(cache, item, 0);
		return;
	}
	free(written->assembly);
	written->assembly = NULL;
	written->has_bytes = true;
	written_slot(cache, written, VRAMP_TIER_DEVICE)->flags |= SLOT_NEAR;
	item_await_store(cache, item, written);
	storage_offer(cache, written);
	ticket_update(cache, item->ticket);
}

static void land(struct vramp_cache *cache, struct item *item, int status)
{
	enum direction direction = item->ticket->direction;
	uint64_t bytes = status ? 0 : item->bytes;
	uint32_t page = item->page;

	cache->courier->tickets.copying_bytes[direction] -= item->bytes;
	item->ticket->info.bytes += bytes;
	*(direction == COPY_UPLOAD ? &cache->counters.bytes_got : &cache->counters.bytes_put) +=
		bytes;
	if (!status)
		TRACE(cache, copy, direction == COPY_UPLOAD ? VRAMP_TRACE_GET : VRAMP_TRACE_PUT,
		      page, bytes);
	if (item->import_failed)
		error_set("a dma-buf's driver refused to synchronise it with the CPU");
	else if (status && !device_check(cache->device))
		error_set("the driver refused a copy%s: %s",
			  status == -EINVAL ? " (is each device span in a device's memory?)" : "",
			  item->ticket->refusal);
	if (status || direction == COPY_UPLOAD)
		item_finish(cache, item, status);
	else
		land_part(cache, item);
	tier_unhold(host_tier(cache), page);
}

static bool land_copies(struct vramp_cache *cache, enum direction direction)
{
	struct tickets *tickets = &cache->courier->tickets;
	bool progress = false;
	struct item *item;

	while ((item = TAILQ_FIRST(&tickets->copying[direction]))) {
		int landed = copy_has_landed(cache, lane_for(cache, direction), item->fence);

		if (!landed)
			break;
		TAILQ_REMOVE(&tickets->copying[direction], item, link);
		land(cache, item, landed < 0 ? landed : item->copy_status);
		progress = true;
	}
	return progress;
}

static bool has_plenty_queued(const struct tickets *tickets)
{
	uint64_t up = tickets->copying_bytes[COPY_UPLOAD];
	uint64_t down = tickets->copying_bytes[COPY_DOWNLOAD];

	return (up || down) && (!up || up >= MOST_COPYING_BYTES / 2) &&
	       (!down || down >= MOST_COPYING_BYTES / 2);
}

bool tickets_are_behind_streams(const struct tickets *tickets, uint64_t time)
{
	const struct ticket *ticket;

	TAILQ_FOREACH(ticket, &tickets->active, link) {
		if (ticket->event && ticket->since <= time)
			return true;
	}
	return false;
}

bool tickets_wait_for_device(const struct tickets *tickets)
{
	return tickets_are_behind_streams(tickets, UINT64_MAX) ||
	       tickets->copying_bytes[COPY_UPLOAD] || tickets->copying_bytes[COPY_DOWNLOAD];
}

bool tickets_advance(struct vramp_cache *cache)
{
	struct tickets *tickets = &cache->courier->tickets;
	bool progress = land_copies(cache, COPY_UPLOAD);
	struct round rounds[2] = { 0 };
	struct load_batch batch = { 0 };

	progress |= land_copies(cache, COPY_DOWNLOAD);
	tickets->well_fed = has_plenty_queued(tickets);
	for (struct ticket *ticket = TAILQ_FIRST(&tickets->active), *next; ticket; ticket = next) {
		next = TAILQ_NEXT(ticket, link);
		advance_ticket(cache, ticket, &rounds[ticket->direction], &batch);
		/* It has advanced, or an older one has that it waits behind. */
		if (rounds[ticket->direction].count)
			ticket->deadline = deadline_renew(ticket->deadline);
	}
	loads_start(cache, &batch);
	if (!rounds[COPY_UPLOAD].count && !rounds[COPY_DOWNLOAD].count)
		return progress;

	pthread_mutex_unlock(&cache->lock);
	for (enum direction way = COPY_UPLOAD; way <= COPY_DOWNLOAD; way++)
		queue_device_copies(lane_for(cache, way), way, &rounds[way]);
	for (enum direction way = COPY_UPLOAD; way <= COPY_DOWNLOAD; way++)
		make_host_copies(&rounds[way]);
	pthread_mutex_lock(&cache->lock);

	for (enum direction way = COPY_UPLOAD; way <= COPY_DOWNLOAD; way++) {
		for (size_t i = 0; i < rounds[way].count; i++)
			TAILQ_INSERT_TAIL(&tickets->copying[way], rounds[way].items[i], link);
	}
	return true;
}
