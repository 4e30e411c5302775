// SPDX-License-Identifier: MIT
/* The size of each tier: its budget, and the memory behind it. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/abi.h"
#include "base/array.h"
#include "base/clock.h"
#include "base/numbers.h"
#include "base/staging.h"
#include "cache/group.h"
#include "cache/load.h"
#include "cache/move.h"
#include "cache/order.h"
#include "cache/page.h"
#include "cache/recorder.h"
#include "cache/request.h"

#define LEAST_STAGING (2 * MIB)
/* A tier with no limit grows by a quarter at a time, within these. */
#define LEAST_GROWTH (2 * MIB)
#define MOST_GROWTH (256 * MIB)

/* Pages that a shrink evicts from the device, and where their bytes still lie. */
struct demotion {
	uint32_t page;
	uint64_t address;
	struct page_load *load;
};

struct demotions {
	struct demotion *items;
	size_t count, capacity;
};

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

/* Makes the caller the one who may use the regions, and drops the lock, since they block. */
static int begin_resize(struct vramp_cache *cache, uint64_t deadline)
{
	unsigned int round = 0;

	while (cache->resizing) {
		if (clock_now() >= deadline)
			return fail(EBUSY, "another thread is changing a budget");
		cache_wait(cache, deadline, &round);
	}
	cache->resizing = true;
	return cache_leave(cache, 0);
}

static int end_resize(struct vramp_cache *cache, int result)
{
	pthread_mutex_lock(&cache->lock);
	cache->resizing = false;
	pthread_cond_broadcast(&cache->changed);
	return result;
}

/* The functions below run between those two, and without the lock unless they say otherwise. */

static int grow(struct vramp_cache *cache, struct level *level, uint64_t bytes)
{
	uint64_t before = region_bytes(level->region);
	struct span span;
	int ret = region_grow(level->region, bytes, &span);

	if (ret)
		return ret;
	pthread_mutex_lock(&cache->lock);
	ret = tier_prepare_growth(&level->tier, 0);
	if (!ret)
		tier_grow(&level->tier, 0, span.address / UNIT, span.bytes / UNIT, span.continues);
	pthread_cond_broadcast(&cache->changed);
	pthread_mutex_unlock(&cache->lock);
	if (ret)
		region_shrink(level->region, before);
	return ret;
}

void budget_note_eviction(struct vramp_cache *cache, uint32_t page)
{
	struct demotions *demotions = cache->demotions;

	if (demotions &&
	    !array_reserve(demotions->items, demotions->capacity, demotions->count + 1))
		demotions->items[demotions->count++] =
			(struct demotion){ page, device_address(cache, page), NULL };
}

/* With the lock. The downloads are queued before the moves that may overwrite their sources. */
static void start_demotions(struct vramp_cache *cache, struct demotions *demotions)
{
	/* The policy's first victims are the least worth a place. */
	for (size_t i = demotions->count; i--;) {
		struct demotion *item = &demotions->items[i];
		struct page_load *load = load_for_demotion(cache, item->page);
		struct copy copy;

		item->load = load;
		if (!load || !load->bytes)
			continue;
		copy = (struct copy){ (uintptr_t)load->load.host, item->address, load->bytes };
		load->load.status = copy_stream_submit(cache->uploads, COPY_DOWNLOAD, &copy, 1,
						       &load->load.fence);
	}
}

static void finish_demotions(struct vramp_cache *cache, struct demotions *demotions, int waited)
{
	for (size_t i = 0; i < demotions->count; i++) {
		struct page_load *load = demotions->items[i].load;
		int status;

		if (!load)
			continue;
		status = load->load.status ? load->load.status : waited;
		if (status)
			error_set("its download from the device failed");
		else
			cache->counters.bytes_downloaded += load->bytes;
		if (!status)
			TRACE(cache, arrival, VRAMP_TRACE_WRITE_BACK, load);
		load_finish(cache, load, status);
	}
	free(demotions->items);
}

static int explain_busy(struct vramp_cache *cache, enum vramp_tier tier, uint32_t held)
{
	char name[PAGE_NAME_MAX];

	error_set("the %s tier cannot shrink: %s is in the part to return", tier_name(tier),
		  explain_page(cache, held, name));
	explain_holders(cache, tier, held);
	return -EBUSY;
}

/*
 * With the lock. Being in line keeps new leases from landing where the old ones end. It need not
 * be first: a waiter that is ahead may be waiting for a lease that is not in the way.
 */
static int vacate(struct vramp_cache *cache, struct request *turn, uint64_t floor,
		  struct demotions *demotions)
{
	struct level *level = &cache->levels[turn->tier];
	struct patience patience = { 0 };
	unsigned int round = 0;

	for (;;) {
		uint32_t held;
		int ret = device_check(cache->device);

		if (ret)
			return ret;
		cache->demotions = turn->tier == VRAMP_TIER_DEVICE ? demotions : NULL;
		TRACE(cache, reason, VRAMP_TRACE_FOR_BUDGET);
		ret = tier_vacate(&level->tier, 0, floor / UNIT, &held);
		TRACE(cache, reason, 0);
		cache->demotions = NULL;
		if (ret != -EBUSY)
			return ret;
		pipeline_drop_queued(cache->pipeline);
		request_want_room(cache, turn);
		if (cache_overdue(cache, &turn->deadline, &patience) ||
		    level->tier.slots[held].flags & (SLOT_PINNED | SLOT_STUCK))
			return explain_busy(cache, turn->tier, held);
		cache_wait(cache, turn->deadline, &round);
	}
}

/* A shrink that has evicted cannot fail unchanged, so it gets the time to finish. */
static uint64_t deadline_to_finish(const struct vramp_cache *cache, uint64_t deadline)
{
	return max_u64(deadline, cache_deadline(cache, 0));
}

/* With the lock, which it drops to wait until the copy stream has left the vacated part. */
static int cut(struct vramp_cache *cache, const struct request *turn, uint64_t floor,
	       struct demotions *demotions)
{
	struct level *level = &cache->levels[turn->tier];
	uint64_t fence;
	struct error error;
	int ret;

	start_demotions(cache, demotions);
	/* A failed move costs its page a reload, or is reported as its loss. */
	moves_make(cache, turn->tier);
	groups_sweep(cache);
	fence = turn->tier == VRAMP_TIER_DEVICE ? copy_stream_newest(cache->uploads) : 0;

	pthread_mutex_unlock(&cache->lock);
	ret = copy_stream_wait(cache->uploads, fence, deadline_to_finish(cache, turn->deadline));
	error_save(&error, ret == -ETIMEDOUT ? -EBUSY : ret);
	pthread_mutex_lock(&cache->lock);

	finish_demotions(cache, demotions, ret);
	if (ret)
		tier_reoccupy(&level->tier, 0);
	else
		tier_cut(&level->tier, 0, floor / UNIT);
	return error_restore(&error);
}

/* Memory goes back in whole chunks, so the part of one that is still wanted is taken anew. */
static int return_memory(struct vramp_cache *cache, struct level *level, uint64_t floor,
			 uint64_t bytes)
{
	int ret = region_shrink(level->region, floor);

	if (ret || bytes == floor)
		return ret;
	ret = grow(cache, level, bytes);
	if (ret)
		error_set("the tier shrank to %" PRIu64 " bytes instead of %" PRIu64
			  ": %s; set its budget again",
			  floor, bytes, vramp_error_message());
	return ret;
}

static int shrink(struct vramp_cache *cache, enum vramp_tier tier, uint64_t bytes,
		  uint64_t deadline)
{
	struct request turn = { .tier = tier, .deadline = deadline, .contested = NO_PAGE };
	struct level *level = &cache->levels[tier];
	uint64_t floor = region_floor(level->region, bytes);
	struct demotions demotions = { 0 };
	int ret;

	pthread_mutex_lock(&cache->lock);
	cache_settle(cache);
	request_queue(cache, &turn);
	ret = vacate(cache, &turn, floor, &demotions);
	if (!ret) {
		level->shrinking = true;
		ret = cut(cache, &turn, floor, &demotions);
	}
	pthread_mutex_unlock(&cache->lock);

	if (!ret)
		ret = return_memory(cache, level, floor, bytes);

	pthread_mutex_lock(&cache->lock);
	level->shrinking = false;
	request_unqueue(cache, &turn);
	return cache_leave(cache, ret);
}

static int resize(struct vramp_cache *cache, enum vramp_tier tier, uint64_t bytes,
		  uint64_t deadline)
{
	uint64_t now = region_bytes(cache->levels[tier].region);

	if (bytes == now)
		return 0;
	return bytes > now ? grow(cache, &cache->levels[tier], bytes)
			   : shrink(cache, tier, bytes, deadline);
}

static int set_staging(struct vramp_cache *cache, uint64_t bytes, uint64_t deadline)
{
	int ret;

	if (bytes == cache->staging_bytes)
		return 0;
	ret = pipeline_set_staging(cache->pipeline, bytes, deadline);
	if (ret)
		return ret;
	pthread_mutex_lock(&cache->lock);
	cache->staging_bytes = bytes;
	return cache_leave(cache, 0);
}

/* Whichever part shrinks goes first, so that the two never pass either budget. */
static int resize_host(struct vramp_cache *cache, uint64_t bytes, uint64_t staging,
		       uint64_t deadline)
{
	uint64_t old_bytes = region_bytes(cache->levels[VRAMP_TIER_HOST].region);
	uint64_t old_staging = cache->staging_bytes;
	struct error error;
	int ret = resize(cache, VRAMP_TIER_HOST, min_u64(bytes, old_bytes), deadline);

	if (ret)
		return ret;
	if (bytes < old_bytes)
		deadline = deadline_to_finish(cache, deadline);
	ret = set_staging(cache, staging, deadline);
	if (!ret)
		ret = resize(cache, VRAMP_TIER_HOST, bytes, deadline);
	if (!ret)
		return 0;
	error_save(&error, ret);
	if (!set_staging(cache, old_staging, cache_deadline(cache, 0)))
		resize(cache, VRAMP_TIER_HOST, old_bytes, deadline);
	return error_restore(&error);
}

static int set_budget(struct vramp_cache *cache, enum vramp_tier tier, uint64_t budget,
		      uint64_t deadline)
{
	struct level *level = &cache->levels[tier];
	uint64_t granularity = region_granularity(level->region);
	uint64_t staging = tier == VRAMP_TIER_HOST ? budget_staging(budget) : 0;
	uint64_t before = region_bytes(level->region), bytes;
	int ret;

	if (budget == VRAMP_NO_LIMIT) {
		pthread_mutex_lock(&cache->lock);
		bytes = max_u64(align_up(level->defined * UNIT, granularity),
				region_bytes(level->region));
		pthread_mutex_unlock(&cache->lock);
	} else {
		bytes = align_down(abi_budget(budget, 0) - staging, granularity);
		budget = bytes + staging;
	}
	ret = tier == VRAMP_TIER_HOST ? resize_host(cache, bytes, staging, deadline)
				      : resize(cache, tier, bytes, deadline);
	if (ret && region_bytes(level->region) == before)
		return ret;
	pthread_mutex_lock(&cache->lock);
	if (!ret) {
		level->budget = budget;
		TRACE(cache, budget, tier);
	}
	order_restart(cache);
	return cache_leave(cache, ret);
}

/* Grows by at least the new page, which may have to lie within the one new span. */
static int grow_to_cover(struct vramp_cache *cache, struct level *level, uint64_t units)
{
	uint64_t granularity = region_granularity(level->region);
	uint64_t bytes = region_bytes(level->region);
	uint64_t ample = bytes + min_u64(max_u64(bytes / 4, LEAST_GROWTH), MOST_GROWTH);
	uint64_t needed;
	bool unlimited;

	pthread_mutex_lock(&cache->lock);
	needed = (level->defined + units) * UNIT;
	unlimited = level->budget == VRAMP_NO_LIMIT;
	pthread_mutex_unlock(&cache->lock);
	if (!unlimited || needed <= bytes)
		return 0;
	needed = max_u64(needed, bytes + units * UNIT);
	if (ample > needed && !grow(cache, level, align_up(ample, granularity)))
		return 0;
	return grow(cache, level, align_up(needed, granularity));
}

int budget_cover(struct vramp_cache *cache, const uint64_t units[TIER_COUNT])
{
	int ret = 0;

	for (int tier = 0; !ret && tier < TIER_COUNT;) {
		struct level *level = &cache->levels[tier];

		if (level->budget != VRAMP_NO_LIMIT ||
		    level->defined + units[tier] <= level->tier.zones[0]->space.size) {
			tier++;
			continue;
		}
		ret = begin_resize(cache, cache_deadline(cache, 0));
		if (!ret)
			ret = end_resize(cache, grow_to_cover(cache, level, units[tier]));
		order_invalidate(cache);
		tier = 0; /* others may have defined pages meanwhile */
	}
	return ret;
}

void budget_lag(struct vramp_cache *cache, enum vramp_tier tier, uint32_t page)
{
	struct level *level = &cache->levels[tier];
	const struct slot *slot = &level->tier.slots[page];

	if (level->budget == VRAMP_NO_LIMIT && level->defined > level->tier.zones[0]->space.size)
		level->lag = max_u64(level->lag, slot->size + slot_alignment(slot));
}

/* A tier that cannot grow makes do with what it has. */
void budget_catch_up(struct vramp_cache *cache)
{
	uint64_t units[TIER_COUNT] = { cache->levels[0].lag, cache->levels[1].lag };

	if (!units[0] && !units[1])
		return;
	if (budget_cover(cache, units))
		log_message(&cache->logger, VRAMP_LOG_WARNING,
			    "a tier with no limit cannot grow: %s", vramp_error_message());
	for (int tier = 0; tier < TIER_COUNT; tier++) {
		if (cache->levels[tier].lag <= units[tier])
			cache->levels[tier].lag = 0;
	}
}

int budget_open(struct vramp_cache *cache, enum vramp_tier tier, uint64_t bytes)
{
	return set_budget(cache, tier, bytes, 0);
}

int vramp_set_budget(struct vramp_cache *cache, enum vramp_tier tier, uint64_t bytes,
		     const struct vramp_budget_options *user_options)
{
	struct vramp_budget_options options;
	uint64_t deadline;
	int ret = abi_read(&options, sizeof(options), user_options);

	if (!ret)
		ret = check_tier(tier);
	if (!ret)
		ret = cache_enter(cache);
	if (ret)
		return ret;
	deadline = cache_deadline(cache, options.timeout_ms);
	ret = begin_resize(cache, deadline);
	if (!ret)
		ret = end_resize(cache, set_budget(cache, tier, bytes, deadline));
	return cache_leave(cache, ret);
}
