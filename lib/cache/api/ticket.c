// SPDX-License-Identifier: MIT
/* <vramp/transfer.h>: what its caller sees of a ticket. */
#include "cache/api/api.h"

int vramp_ticket_poll(struct vramp_cache *cache, uint64_t handle, struct vramp_ticket_info *info,
		      int32_t *statuses)
{
	struct ticket *ticket;
	SCOPED_CALL(call);
	int ret = call_enter_failed(&call, cache) ?: ticket_find(cache, handle, &ticket);

	if (!ret && info)
		ret = abi_write(info, &ticket->info, sizeof(ticket->info));
	for (size_t i = 0; !ret && statuses && i < ticket->count; i++)
		statuses[i] = ticket->items[i].stage == ITEM_DONE ? ticket->items[i].status
								  : -EINPROGRESS;
	return ret;
}

static void stop_gathering(struct vramp_cache *cache, const struct ticket *ticket)
{
	if (ticket->gathers && cache->tickets.gather_until) {
		cache->tickets.gather_until = 0;
		cache_wake(cache);
	}
}

/* The ticket is looked up in every round, since another thread may close it. */
static int wait_for_state(struct vramp_cache *cache, uint64_t handle, enum vramp_ticket_state state,
			  uint32_t timeout_ms)
{
	struct wait wait = { .deadline = cache_deadline(cache, timeout_ms),
			     .excuse = EXCUSE_NONE,
			     .outlasts_device = true };
	size_t unfinished = SIZE_MAX;

	for (int late = 0;; late = cache_wait(cache, &wait)) {
		struct ticket *ticket;
		int ret = ticket_find(cache, handle, &ticket);

		if (ret || ticket->info.state >= state)
			return ret;
		if (late)
			return fail(
				-late,
				"of %zu items, %zu have yet to be copied and %zu more to be stored",
				ticket->count, ticket->uncopied,
				ticket->unfinished - ticket->uncopied);
		stop_gathering(cache, ticket);
		/* While it is active, it has a deadline of its own. */
		if (ticket->active || ticket->unfinished < unfinished)
			wait.deadline = deadline_renew(wait.deadline);
		unfinished = ticket->unfinished;
	}
}

int vramp_ticket_wait(struct vramp_cache *cache, uint64_t handle, enum vramp_ticket_state state,
		      uint32_t timeout_ms)
{
	int ret = (unsigned int)state > VRAMP_TICKET_DONE
			  ? fail(EINVAL, "a ticket has no state %u", state)
			  : cache_enter_failed(cache);

	return ret ?: cache_leave(cache, wait_for_state(cache, handle, state, timeout_ms));
}

/* Steps over the items that need no more than a wait on the device, and raises `fence` to cover
 * them. */
static size_t skip_queued(const struct ticket *ticket, size_t at, size_t end, bool on_device,
			  uint64_t *fence)
{
	for (; at < end; at++) {
		const struct item *item = &ticket->items[at];

		if (item->stage > ITEM_COPYING)
			continue;
		if (!on_device || item->stage < ITEM_COPYING || !item->transfer->fence.copies ||
		    item->transfer->status)
			break;
		*fence = max_u64(*fence, item->transfer->fence.number);
	}
	return at;
}

/* The calling thread waits for the copies themselves, as it does for another GPU's stream. */
static int order(struct vramp_cache *cache, uint64_t handle, size_t items, uint64_t stream,
		 uint32_t timeout_ms)
{
	struct wait wait = { .deadline = cache_deadline(cache, timeout_ms), .excuse = EXCUSE_NONE };
	struct ticket *ticket;
	enum stream_kind kind;
	uint64_t fence = 0;
	size_t queued = 0;
	int ret = ticket_find(cache, handle, &ticket)
			  ?: device_stream_check(ticket->device, stream, &kind);

	if (!ret && items > ticket->count)
		return fail(EINVAL, "the ticket has %zu items, not %zu", ticket->count, items);
	while (!ret) {
		size_t end = items ?: ticket->count;

		queued = skip_queued(ticket, queued, end,
				     kind != STREAM_CALLER && !ticket->is_on_peer, &fence);
		if (queued == end)
			break;
		stop_gathering(cache, ticket);
		if (ticket->active)
			wait.deadline = deadline_renew(wait.deadline);
		ret = cache_wait(cache, &wait) ?: ticket_find(cache, handle, &ticket);
	}
	if (wait.expired)
		return fail(-ret, "the copy of item %zu was not queued in time", queued);
	if (ret || !fence)
		return ret;
	return copy_stream_order(ticket->direction == COPY_UPLOAD ? cache->engine->uploads
								  : cache->engine->downloads,
				 fence, stream);
}

int vramp_ticket_order(struct vramp_cache *cache, uint64_t handle, size_t items, uint64_t stream,
		       uint32_t timeout_ms)
{
	return cache_enter(cache)
		       ?: cache_leave(cache, order(cache, handle, items, stream, timeout_ms));
}

int vramp_ticket_close(struct vramp_cache *cache, uint64_t handle)
{
	struct ticket *ticket;
	SCOPED_CALL(call);
	int ret = call_enter_failed(&call, cache) ?: ticket_find(cache, handle, &ticket);

	if (ret)
		return ret;
	for (size_t i = ticket->first_waiting; i < ticket->count; i++) {
		if (ticket->items[i].stage < ITEM_COPYING)
			item_finish(cache, &ticket->items[i], fail(ECANCELED, "it was cancelled"));
	}
	ret = wait_for_state(cache, handle, VRAMP_TICKET_COPIED, 0);
	if (!ret)
		ticket_close(cache, ticket);
	return ret;
}

int vramp_ticket_fd(struct vramp_cache *cache, int *fd)
{
	int ret = check_place(fd, "the descriptor") ?: cache_enter(cache);

	if (ret)
		return ret;
	*fd = cache->tickets.fd;
	return cache_leave(cache, 0);
}

int vramp_tickets_changed(struct vramp_cache *cache, uint64_t *tickets, size_t capacity,
			  size_t *count)
{
	struct ticket *ticket;
	int ret = check_place(count && (tickets || !capacity), "the tickets, or for their count,");

	ret = ret ?: cache_enter_failed(cache);
	if (ret)
		return ret;
	for (*count = 0; *count < capacity && (ticket = TAILQ_FIRST(&cache->tickets.changed));) {
		TAILQ_REMOVE(&cache->tickets.changed, ticket, among_changed);
		ticket->changed = false;
		tickets[(*count)++] = ticket->handle;
	}
	return cache_leave(cache, 0);
}
