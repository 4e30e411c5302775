// SPDX-License-Identifier: MIT
/* A cache's counters, and the time that its callers wait. */
#include "base/abi.h"
#include "base/clock.h"
#include "base/numbers.h"
#include "cache/cache.h"
#include "cache/request.h"
#include "cache/written/courier.h"

static void read_levels(struct vramp_cache *cache, struct vramp_stats *stats)
{
	const struct level *device = &cache->levels[VRAMP_TIER_DEVICE];
	const struct level *host = &cache->levels[VRAMP_TIER_HOST];
	const struct request *waiter;

	stats->hits = device->tier.counters.hits;
	stats->misses = device->tier.counters.misses;
	stats->misses_prefetched = device->tier.counters.misses_prefetched;
	stats->evictions = device->tier.counters.evictions;
	stats->bytes_evicted = device->tier.counters.evicted_size * UNIT;
	stats->device_budget_bytes = device->budget;
	stats->device_arena_bytes = device->tier.zones[0]->space.size * UNIT;
	stats->device_bytes = device->tier.zones[0]->used * UNIT;
	stats->peak_device_bytes = device->tier.counters.peak_used * UNIT;
	stats->device_dirty_bytes = device->tier.dirty * UNIT;
	stats->device_pinned_bytes = device->pinned * UNIT;

	stats->host_evictions = host->tier.counters.evictions;
	stats->host_budget_bytes = host->budget;
	stats->host_arena_bytes = host->tier.zones[0]->space.size * UNIT + cache->staging_bytes;
	stats->host_bytes = host->tier.zones[0]->used * UNIT + cache->staging_bytes;
	stats->peak_host_bytes = max_u64(stats->peak_host_bytes, stats->host_bytes);
	stats->host_dirty_bytes = host->tier.dirty * UNIT;
	stats->host_pinned_bytes = host->pinned * UNIT;

	for (int tier = 0; tier < TIER_COUNT; tier++) {
		TAILQ_FOREACH(waiter, &cache->levels[tier].waiters, link)
			stats->waiters++;
	}
}

void cache_stall_begin(struct vramp_cache *cache, struct waiting_call *call)
{
	if (call->since)
		return;
	call->since = clock_now();
	TAILQ_INSERT_TAIL(&cache->waiting_calls, call, link);
}

void cache_stall_end(struct vramp_cache *cache, struct waiting_call *call)
{
	if (!call->since)
		return;
	TAILQ_REMOVE(&cache->waiting_calls, call, link);
	cache->counters.stall_ns += clock_now() - call->since;
}

/* A hang must show while it lasts, and not all at once when it ends. */
static uint64_t stalled_so_far(const struct vramp_cache *cache)
{
	const struct waiting_call *call;
	uint64_t total = 0;

	TAILQ_FOREACH(call, &cache->waiting_calls, link)
		total += clock_now() - call->since;
	return total;
}

void cache_read_stats(struct vramp_cache *cache, struct vramp_stats *stats)
{
	struct pipeline_stats reads;

	pipeline_stats(cache->pipeline, &reads);
	*stats = cache->counters;
	stats->size = sizeof(*stats);
	stats->fallbacks = reads.fallbacks | device_fallbacks(cache->device);
	stats->stream_stall_ns = copy_stream_stall_ns(cache->uploads);
	stats->stall_ns += stalled_so_far(cache) + stats->stream_stall_ns;
	stats->io = reads.io;
	stats->bytes_read = reads.bytes_read;
	stats->bytes_read_direct = reads.bytes_read_direct;
	stats->pages = cache->keys.linked;
	stats->groups = cache->groups.keys.linked;
	read_levels(cache, stats);
	storage_stats(cache, stats);
}

int vramp_stats(struct vramp_cache *cache, struct vramp_stats *result)
{
	struct vramp_stats stats;
	int ret = cache_enter_failed(cache);

	if (ret)
		return ret;
	cache_read_stats(cache, &stats);
	return cache_leave(cache, abi_write(result, &stats, sizeof(stats)));
}
