// SPDX-License-Identifier: MIT
#include <inttypes.h>
#include <stdlib.h>
#include <vramp/pool.h>

#include "cache/state/cache.h"

_Static_assert(VRAMP_MAX_POOLS < 1 << SLOT_ZONE_BITS, "a slot names its pool's zone");

int pool_find(struct vramp_cache *cache, uint32_t id, struct pool **pool)
{
	uint16_t zone = zone_of(id);

	if (!zone || zone >= device_tier(cache)->zone_count || !device_tier(cache)->zones[zone] ||
	    cache->pools.by_zone[zone]->id != id)
		return fail(EBADF, "there is no pool %u in this cache", id);
	*pool = cache->pools.by_zone[zone];
	if ((*pool)->changing)
		return fail(EBUSY, "another thread is changing %s", (*pool)->label);
	return 0;
}

int pool_accepts(struct vramp_cache *cache, uint32_t id, struct page_shape *shape)
{
	struct pool *pool;
	int ret = id ? pool_find(cache, id, &pool) : 0;

	if (ret || !id)
		return ret;
	if (shape->bytes > pool->stride || shape->alignment > pool->alignment)
		return fail(EINVAL,
			    "a page of %" PRIu64 " bytes aligned to %" PRIu64
			    " does not fit %s, whose slots have %" PRIu64 " aligned to %" PRIu64,
			    shape->bytes, shape->alignment, pool->label, pool->stride,
			    pool->alignment);
	shape->zone = zone_of(id);
	return 0;
}

const struct pool *pool_being_resized(struct vramp_cache *cache, const uint32_t *pages,
				      size_t count)
{
	for (size_t i = 0; i < count; i++) {
		uint16_t zone = device_tier(cache)->slots[pages[i]].zone;

		if (zone && cache->pools.by_zone[zone]->changing &&
		    !cache->pools.by_zone[zone]->slots)
			return cache->pools.by_zone[zone];
	}
	return NULL;
}

uint32_t pool_slot(struct vramp_cache *cache, uint32_t page)
{
	const struct slot *slots = device_tier(cache)->slots;

	if (!slots[page].zone)
		return VRAMP_NO_SLOT;
	return (slots[page].start -
		slots[cache->pools.by_zone[slots[page].zone]->reservation].start) /
	       slots[page].size;
}

void pools_destroy(struct vramp_cache *cache)
{
	for (size_t zone = 1; zone < device_tier(cache)->zone_count; zone++) {
		if (device_tier(cache)->zones[zone])
			free(cache->pools.by_zone[zone]);
	}
	free((void *)cache->pools.by_zone);
}
