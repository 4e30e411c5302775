// SPDX-License-Identifier: MIT
/* <vramp/pool.h> */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <vramp/pool.h>

#include "base/array.h"
#include "cache/api/api.h"

static int check_size(uint64_t stride, uint32_t slots)
{
	if (slots > VRAMP_PAGE_MAX_BYTES / stride)
		return fail(E2BIG,
			    "%u slots of %" PRIu64
			    " bytes pass the largest size of a pool, %" PRIu64,
			    slots, stride, VRAMP_PAGE_MAX_BYTES);
	return 0;
}

static int reserve_slots(struct vramp_cache *cache, struct pool *pool, uint32_t slots,
			 bool lies_low, uint64_t deadline)
{
	struct page_shape shape = { .bytes = pool->stride * slots,
				    .alignment = pool->alignment,
				    .kind = VRAMP_TRACE_POOL,
				    .label = pool->label };
	struct request request = { .wait.deadline = deadline, .lies_low = lies_low };
	struct tier *tier = device_tier(cache);
	int ret;

	if (!slots)
		return 0;
	ret = tier_prepare_growth(tier, zone_of(pool->id))
		      ?: reservation_make(cache, &shape, &request, &pool->reservation);
	if (ret)
		return ret;
	lease_end(cache, request.lease);
	lease_recycle(cache, request.lease);
	tier_grow(tier, zone_of(pool->id), tier->slots[pool->reservation].start, shape.bytes / UNIT,
		  false);
	pool->slots = slots;
	return 0;
}

static int release_slots(struct vramp_cache *cache, struct pool *pool, uint64_t deadline)
{
	struct request turn = { .wait.deadline = deadline };
	uint32_t held;
	int ret = budget_vacate(cache, &turn, zone_of(pool->id), 0, &held);

	request_unqueue(cache, &turn);
	if (ret == -EBUSY) {
		error_set("%s is in use", pool->label);
		explain_holders(cache, VRAMP_TIER_DEVICE, held);
	}
	if (ret || !pool->slots)
		return ret;
	tier_cut(device_tier(cache), zone_of(pool->id), 0);
	groups_sweep(cache);
	reservation_end(cache, pool->reservation);
	pool->reservation = NO_PAGE;
	pool->slots = 0;
	return 0;
}

static void remove_pool(struct vramp_cache *cache, struct pool *pool)
{
	tier_remove_zone(device_tier(cache), zone_of(pool->id));
	free(pool);
}

/* An empty pool, and its zone. */
static int add_pool(struct vramp_cache *cache, uint64_t stride,
		    const struct vramp_pool_options *options, struct pool **result)
{
	struct tier *tier = device_tier(cache);
	struct pool *pool = malloc(sizeof(*pool));
	uint16_t zone;
	int ret = array_reserve(cache->pools.by_zone, cache->pools.capacity, tier->zone_count + 1);

	ret = ret ?: pool ? tier_add_zone(tier, &zone) : fail_no_memory();
	if (ret) {
		free(pool);
		return ret;
	}
	*pool = (struct pool){ .id = (uint32_t)cache->pools.serial++ << POOL_ZONE_BITS | zone,
			       .stride = stride,
			       .alignment = options->alignment,
			       .reservation = NO_PAGE };
	written_list_init(&pool->dirty);
	if (options->label)
		snprintf(pool->label, sizeof(pool->label), "the pool \"%.50s\"", options->label);
	else
		snprintf(pool->label, sizeof(pool->label), "pool %u", pool->id);
	*result = cache->pools.by_zone[zone] = pool;
	return 0;
}

int vramp_pool_create(struct vramp_cache *cache, uint64_t slot_bytes, uint32_t slots,
		      const struct vramp_pool_options *user_options, uint32_t *id)
{
	struct vramp_pool_options options;
	struct pool *pool;
	uint64_t stride;
	SCOPED_CALL(call);
	int ret = abi_read(&options, sizeof(options), user_options);

	ret = ret ?: check_alignment(&options.alignment);
	if (ret)
		return ret;
	if (!id || !slot_bytes || slot_bytes > VRAMP_PAGE_MAX_BYTES)
		return fail(slot_bytes > VRAMP_PAGE_MAX_BYTES ? E2BIG : EINVAL,
			    "a pool needs a place for its number, and slots of 1 byte to 512 GiB");
	*id = 0;
	stride = align_up(slot_bytes, options.alignment);
	ret = check_size(stride, slots) ?: call_enter(&call, cache);
	ret = ret ?: add_pool(cache, stride, &options, &pool);
	if (ret)
		return ret;

	pool->changing = true;
	if (zone_of(pool->id) > VRAMP_MAX_POOLS)
		ret = fail(E2BIG, "a cache takes at most %d pools", VRAMP_MAX_POOLS);
	else
		ret = reserve_slots(cache, pool, slots, false,
				    cache_deadline(cache, options.timeout_ms));
	pool->changing = false;
	if (ret)
		remove_pool(cache, pool);
	else
		*id = pool->id;
	return ret;
}

/* Refuses what no eviction could make fit, while the pool still has its pages. */
static int check_growth(struct vramp_cache *cache, const struct pool *pool, uint32_t slots)
{
	const struct level *level = &cache->levels[VRAMP_TIER_DEVICE];
	uint64_t most = (level->tier.zones[0]->space.size - level->fixed) * UNIT / pool->stride +
			pool->slots;

	if (level->budget != VRAMP_NO_LIMIT && slots > most)
		return fail(ENOSPC,
			    "the device budget leaves %s room for %" PRIu64 " slots, not %u",
			    pool->label, most, slots);
	return check_size(pool->stride, slots);
}

/* If the new size finds no place, the pool takes its old one again. */
static int resize(struct vramp_cache *cache, struct pool *pool, uint32_t slots, bool lies_low)
{
	uint64_t deadline = cache_deadline(cache, 0);
	uint32_t old_slots = pool->slots;
	struct error error;
	int ret;

	pool->changing = true;
	ret = release_slots(cache, pool, deadline);
	error_save(&error, ret ?: reserve_slots(cache, pool, slots, lies_low, deadline));
	if (error.code && !ret)
		reserve_slots(cache, pool, old_slots, lies_low, deadline);
	pool->changing = false;
	return error_restore(&error);
}

int vramp_pool_resize(struct vramp_cache *cache, uint32_t id, uint32_t slots)
{
	struct pool *pool;
	SCOPED_CALL(call);
	int ret = call_enter(&call, cache) ?: pool_find(cache, id, &pool);

	ret = ret ?: check_growth(cache, pool, slots);
	return ret || slots == pool->slots ? ret : resize(cache, pool, slots, false);
}

int pool_resize_low(struct vramp_cache *cache, uint32_t id, uint32_t slots)
{
	struct pool *pool;
	SCOPED_CALL(call);
	int ret = call_enter(&call, cache) ?: pool_find(cache, id, &pool);

	return ret ?: check_size(pool->stride, slots) ?: resize(cache, pool, slots, true);
}

static int destroy(struct vramp_cache *cache, struct pool *pool)
{
	const struct zone *zone = device_tier(cache)->zones[zone_of(pool->id)];
	struct wait wait = { .deadline = cache_deadline(cache, 0), .outlasts_device = true };
	size_t count;

	/* Forgotten pages are no obstacle: they leave the zone with their last holds. */
	pages_trim(cache);
	count = zone->pages;
	for (uint32_t page = cache->forgotten; page != NO_PAGE; page = cache->pages[page].position)
		count -= device_tier(cache)->slots[page].zone == zone_of(pool->id);
	if (count)
		return fail(EBUSY, "%s has %zu pages: forget them first", pool->label, count);
	cache_settle(cache);
	while (zone->pages) {
		if (cache_wait(cache, &wait))
			return fail(EBUSY, "work on the pages of %s has not finished", pool->label);
	}
	return release_slots(cache, pool, wait.deadline);
}

int vramp_pool_destroy(struct vramp_cache *cache, uint32_t id)
{
	struct pool *pool;
	SCOPED_CALL(call);
	int ret = call_enter(&call, cache) ?: pool_find(cache, id, &pool);

	if (ret)
		return ret;
	pool->changing = true;
	ret = destroy(cache, pool);
	pool->changing = false;
	if (!ret)
		remove_pool(cache, pool);
	return ret;
}

int vramp_pool_info(struct vramp_cache *cache, uint32_t id, struct vramp_pool_info *result)
{
	struct vramp_pool_info info = { 0 };
	struct pool *pool;
	SCOPED_CALL(call);
	int ret = call_enter(&call, cache) ?: pool_find(cache, id, &pool);

	if (ret)
		return ret;
	info.slots = pool->slots;
	info.stride = pool->stride;
	info.base = pool->slots ? device_address(cache, pool->reservation) : 0;
	return abi_write(result, &info, sizeof(info));
}
