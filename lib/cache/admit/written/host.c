// SPDX-License-Identifier: MIT
/* Slots in the host tier for the transfers that pass through it: puts, gets and written pages. */
#include "cache/admit/written/written.h"

/* Not by a caller who waits for a page: that may be waiting for the very put or load that asks. */
bool host_is_taken(struct vramp_cache *cache)
{
	const struct level *host = &cache->levels[VRAMP_TIER_HOST];
	const struct request *waiter;

	TAILQ_FOREACH(waiter, &host->waiters, link) {
		if (waiter->wants_room && waiter->contested == NO_PAGE)
			return true;
	}
	return cache->written.host_full || host->lag;
}

int host_claim_result(struct vramp_cache *cache, uint32_t page, int ret)
{
	struct level *host = &cache->levels[VRAMP_TIER_HOST];
	int fits;

	if (ret != -EAGAIN)
		return ret ?: 1;
	storage_retry(cache);
	fits = host->shrinking || host->lag ? 1 : tier_could_fit(&host->tier, &page, 1, RANK_KEPT);
	if (fits <= 0)
		return fits ?: explain_never_fits(cache, VRAMP_TIER_HOST, &page, 1);
	cache->written.host_full = true;
	return 0;
}

static bool must_hang_back(struct vramp_cache *cache, uint32_t page)
{
	const struct written *written = written_of(cache, page);

	if (!page_may_be_read(cache, page))
		return true;
	if (host_tier(cache)->slots[page].state >= SLOT_FILLING)
		return false;
	if (host_is_taken(cache))
		return true;
	return written && device_tier(cache)->slots[page].state != SLOT_READY &&
	       !store_has_room(cache, cache->store.fetching_bytes);
}

static int claim(struct vramp_cache *cache, struct transfer *transfer)
{
	const struct written *written = written_of(cache, transfer->page);
	bool is_being_written =
		written && written->writers &&
		written_slot(cache, written, VRAMP_TIER_DEVICE)->state == SLOT_READY;
	bool joins = !written && host_tier(cache)->slots[transfer->page].state == SLOT_FILLING;
	int ret = written && !is_being_written ? written_check_bytes(cache, written) : 0;

	if (ret || must_hang_back(cache, transfer->page))
		return ret;
	ret = host_claim_result(cache, transfer->page, chain_claim(cache, transfer->page, true));
	if (ret > 0)
		transfer_hold(cache, transfer, VRAMP_TIER_HOST);
	if (ret > 0 && joins && transfer->priority == PRIORITY_DEMAND)
		loads_hurry(cache, VRAMP_TIER_HOST, &transfer->page, 1);
	return ret;
}

int host_bring(struct vramp_cache *cache, struct transfer *transfer)
{
	int ret = device_check(cache->device) ?: transfer_result(transfer);
	enum slot_state state;

	if (!ret && transfer->holds[VRAMP_TIER_HOST] == NO_PAGE)
		ret = claim(cache, transfer);
	if (ret < 0 || transfer->holds[VRAMP_TIER_HOST] == NO_PAGE)
		return ret;
	state = host_tier(cache)->slots[transfer->page].state;
	/* An empty slot with no failure was a prefetch that was dropped: start again. */
	if (state == SLOT_EMPTY)
		transfer_unhold(cache, transfer, VRAMP_TIER_HOST);
	return state == SLOT_READY;
}

/* A prefetch that waits for a server gives its place on the device to a caller who needs room. */
bool host_advance_loads(struct vramp_cache *cache)
{
	bool progress = false;

	for (struct transfer *load = transfers_first(cache, QUEUE_SLOT_TO_LOAD), *next; load;
	     load = next) {
		bool yields = load->priority == PRIORITY_PREFETCH && !load->owner &&
			      cache->levels[VRAMP_TIER_DEVICE].room_wanted &&
			      page_needs_server(cache, load->page);
		int ret = yields ? -ECANCELED : host_bring(cache, load);

		next = TAILQ_NEXT(load, link);
		progress |= ret != 0;
		if (ret > 0) {
			transfer_submit(cache, load);
		} else if (ret) {
			transfer_fail(load, ret);
			transfer_enqueue(cache, load, QUEUE_DONE);
		}
	}
	return progress;
}
