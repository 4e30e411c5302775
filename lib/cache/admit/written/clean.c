// SPDX-License-Identifier: MIT
/* Writing dirty pages back from the device to the host tier, ahead of need where it can. */
#include "cache/admit/written/written.h"

/* With this thread's message. A discardable page goes when its turn comes. */
static void give_up(struct vramp_cache *cache, struct written *written, int status)
{
	written_conclude(cache, written, status);
	clean_withdraw(cache, written);
	if (written->keep) {
		error_save(&cache->written.stuck_cause, status);
		tier_set_flag(device_tier(cache), written->page, SLOT_STUCK, true);
		written_move(cache, written, &cache->written.stuck);
	} else {
		tier_set_dirty(device_tier(cache), written->page, false);
	}
}

/* A write-back could evict a page that a flush is sending to a server. Only a caller's need may. */
static bool must_spare_flush(const struct vramp_cache *cache)
{
	return cache->store.shared && cache->store.flushes.due && cache->written.unstored.count &&
	       !cache->levels[VRAMP_TIER_DEVICE].room_wanted;
}

/* Returns whether the page has left its queue. */
static bool clean(struct vramp_cache *cache, struct written *written)
{
	int ret = device_check(cache->device);

	if (!ret) {
		if (cache->written.download_bytes >= MOST_COPYING_BYTES ||
		    cache->written.host_full || must_spare_flush(cache))
			return false;
		cache->written.host_full = !page_may_be_read(cache, written->page);
		if (cache->written.host_full)
			return false;
		ret = host_claim_result(
			cache, written->page,
			loads_claim(cache, VRAMP_TIER_HOST, &written->page, 1, &passing_claim));
	}
	if (ret < 0)
		give_up(cache, written, ret);
	return ret;
}

bool clean_advance(struct vramp_cache *cache)
{
	const struct tier *tier = device_tier(cache);
	struct written_list *due = &cache->written.due;
	bool progress = false;

	for (size_t zone = 0; zone < tier->zone_count; zone++) {
		while (tier->zones[zone] && zone_is_too_dirty(cache, zone) &&
		       clean(cache, TAILQ_FIRST(&dirty_pages_of(cache, zone)->pages)))
			progress = true;
	}
	while (due->count && clean(cache, TAILQ_FIRST(&due->pages)))
		progress = true;
	return progress;
}

void clean_finish(struct vramp_cache *cache, const struct transfer *write_back, int status)
{
	struct written *written = written_of(cache, write_back->page);

	cache->written.download_bytes -= write_back->bytes;
	cache_wake(cache);
	if (!status) {
		cache->counters.write_backs++;
		tier_set_dirty(device_tier(cache), written->page, false);
		storage_offer(cache, written);
	} else if (written_slot(cache, written, VRAMP_TIER_DEVICE)->flags & SLOT_DIRTY) {
		give_up(cache, written, status);
	}
}
