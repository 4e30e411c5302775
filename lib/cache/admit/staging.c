// SPDX-License-Identifier: MIT
/*
 * Reads borrow their staging from the host tier, as pages with no key: more as more is read, and
 * all of it back soon after the last one. With none, they make do with a little ordinary memory.
 */
#include "base/staging.h"

#include "base/abi.h"
#include "cache/admit/admit.h"

#define LEAST_STAGING (2 * MIB)
/* Saves a run of single misses from borrowing anew for each. */
#define LINGER (20 * MILLISECOND)

uint64_t budget_staging(uint64_t host_budget)
{
	uint64_t half = align_down(abi_budget(host_budget, 0) / 2, MIB);

	return half < LEAST_STAGING ? 0 : min_u64(half, MOST_STAGING);
}

uint64_t budget_for_host_tier(uint64_t bytes)
{
	bytes = max_u64(align_up(bytes, MIB), LEAST_STAGING);
	return bytes + min_u64(bytes, MOST_STAGING);
}

static bool is_wanted_for_pages(struct vramp_cache *cache)
{
	return cache->levels[VRAMP_TIER_HOST].room_wanted || cache->written.host_full;
}

static bool borrow(struct vramp_cache *cache, uint64_t bytes)
{
	/* Kept copies would otherwise crowd it out for good. */
	struct claim claim = { .kind = CLAIM_RESERVE, .reach = RANK_KEPT };
	struct page_shape shape = { .bytes = bytes,
				    .alignment = UNIT,
				    .kind = TRACE_PLACEHOLDER,
				    .label = "the staging for reads",
				    .whole_blocks = true };
	struct level *host = &cache->levels[VRAMP_TIER_HOST];
	struct staging_pages *staging = &cache->staging;
	uint32_t page;
	int ret;

	if (cache->engine->vacating[VRAMP_TIER_HOST] || page_create(cache, &shape, NULL, &page))
		return false;
	ret = tier_claim(&host->tier, &page, 1, &claim);
	moves_begin(cache, VRAMP_TIER_HOST);
	if (ret || cache->engine->vacating[VRAMP_TIER_HOST]) {
		page_remove(cache, page);
		return false;
	}
	tier_hold(&host->tier, page);
	host->own_holds++;
	host->defined += bytes / UNIT;
	page_note_lag(cache, VRAMP_TIER_HOST, page);
	staging->pages[staging->count++] = page;
	staging->bytes += bytes;
	pipeline_lend(cache->engine->pipeline, host_pointer(host_address(cache, page)), bytes);
	return true;
}

void staging_borrow(struct vramp_cache *cache, uint64_t bytes)
{
	struct level *host = &cache->levels[VRAMP_TIER_HOST];
	struct staging_pages *staging = &cache->staging;
	uint64_t most = budget_staging(host->budget);
	/* Half of it is filling while the other half goes up. */
	uint64_t wanted = min_u64(2 * (cache->engine->reading_bytes + bytes), most);
	uint64_t spare = align_down(host->tier.zones[0]->space.free * UNIT, MIB);
	bool may_borrow =
		!staging->returning && !is_wanted_for_pages(cache) && TAILQ_EMPTY(&host->waiters);

	if (may_borrow)
		staging->keep_until = clock_now() + LINGER;
	if (staging->bytes >= wanted && !staging->returning)
		return;
	bytes = align_up(max_u64(max_u64(wanted - staging->bytes, staging->bytes), LEAST_STAGING),
			 MIB);
	bytes = may_borrow && staging->count < ARRAY_SIZE(staging->pages)
			? min_u64(bytes, most - staging->bytes)
			: 0;
	/* A tier with no limit evicts nothing: it lends what is free, and grows for the rest. */
	if (host->budget == VRAMP_NO_LIMIT && bytes > spare) {
		host->lag = max_u64(host->lag, bytes / UNIT);
		bytes = spare;
	}
	while (bytes >= LEAST_STAGING && !borrow(cache, bytes))
		bytes = align_down(bytes / 2, MIB);
	if (!staging->owed)
		cache_wake(cache);
	staging->owed = staging->bytes < wanted || staging->returning;
}

static void give_back(struct vramp_cache *cache)
{
	struct level *host = &cache->levels[VRAMP_TIER_HOST];
	struct staging_pages *staging = &cache->staging;

	for (size_t i = 0; i < staging->count; i++) {
		tier_unhold(&host->tier, staging->pages[i]);
		page_remove(cache, staging->pages[i]);
	}
	host->own_holds -= staging->count;
	host->defined -= staging->bytes / UNIT;
	*staging = (struct staging_pages){ .owed = staging->owed };
	cache->engine->reads_wait = false;
	cache_notify(cache);
	cache_wake(cache);
}

/* Reads that never pause renew it only while no page wants the room. */
uint64_t staging_advance(struct vramp_cache *cache)
{
	struct staging_pages *staging = &cache->staging;
	struct engine *engine = cache->engine;
	uint64_t now = clock_now();

	if (staging->count && !staging->returning) {
		bool idle =
			!engine->reads && copy_stream_passed(engine->uploads, engine->read_fence);

		staging->returning =
			idle + is_wanted_for_pages(cache) + (now >= staging->keep_until) >= 2;
		/* It comes back at once then, and a read had better wait than go without. */
		engine->reads_wait = staging->returning && idle;
	}
	if (staging->returning && !pipeline_reclaim(engine->pipeline))
		return now + 100 * MICROSECOND;
	if (staging->returning)
		give_back(cache);
	staging->owed = staging->owed && engine->reads;
	if (staging->owed && now >= staging->keep_until - min_u64(staging->keep_until, LINGER / 2))
		staging_borrow(cache, 0);
	return staging->count || staging->owed ? now + LINGER / 2 : UINT64_MAX;
}
