// SPDX-License-Identifier: MIT
/* Asking where pages are, and steering that without holding them. */
#include <stdlib.h>

#include "base/abi.h"
#include "base/clock.h"
#include "cache/group.h"
#include "cache/load.h"
#include "cache/order.h"
#include "cache/page.h"
#include "cache/written/courier.h"

static uint32_t where_is(struct vramp_cache *cache, struct vramp_key key)
{
	static const uint32_t ready[TIER_COUNT] = { VRAMP_ON_DEVICE, VRAMP_ON_HOST };
	uint32_t page = keys_find(&cache->keys, key), where = 0;

	if (page == NO_ID)
		return storage_has(cache, key) ? VRAMP_IN_STORE : VRAMP_UNKNOWN;
	for (int tier = 0; tier < TIER_COUNT; tier++) {
		enum slot_state state = cache->levels[tier].tier.slots[page].state;

		if (state == SLOT_READY)
			where |= ready[tier];
		if (state == SLOT_FILLING)
			where |= VRAMP_PENDING;
	}
	return written_of(cache, page) ? written_where(written_of(cache, page), where) : where;
}

int vramp_lookup(struct vramp_cache *cache, const struct vramp_key *keys, size_t count,
		 uint32_t *where)
{
	int ret = check_keys(keys, count);

	if (!ret && count && !where)
		ret = fail(EINVAL, "the place for the answers is NULL");
	if (!ret)
		ret = cache_enter(cache);
	if (ret)
		return ret;
	for (size_t i = 0; i < count; i++)
		where[i] = where_is(cache, keys[i]);
	return cache_leave(cache, 0);
}

static void prefetch(struct vramp_cache *cache, enum vramp_tier tier, uint32_t *pages, size_t count)
{
	struct level *level = &cache->levels[tier];
	struct load_batch batch = { 0 };
	size_t held = 0;

	/* Holding them for now keeps the later pages from evicting the earlier. */
	for (size_t i = 0; i < count; i++) {
		if (TAILQ_EMPTY(&level->waiters) &&
		    !loads_prefetch(cache, tier, pages[i], &batch)) {
			tier_hold(&level->tier, pages[i]);
			pages[held++] = pages[i];
		} else if (level->tier.slots[pages[i]].state < SLOT_FILLING) {
			cache->counters.prefetches_dropped++;
		}
	}
	for (size_t i = 0; i < held; i++)
		tier_unhold(&level->tier, pages[i]);
	loads_start(cache, &batch);
}

int vramp_prefetch(struct vramp_cache *cache, const struct vramp_key *keys, size_t count,
		   const struct vramp_prefetch_options *user_options)
{
	struct vramp_prefetch_options options;
	uint32_t *pages;
	int ret = abi_read(&options, sizeof(options), user_options);

	if (!ret)
		ret = check_tier(options.tier);
	if (!ret)
		ret = cache_enter(cache);
	if (ret)
		return ret;
	cache_settle(cache);
	ret = pages_list(cache, keys, count, &pages);
	if (!ret)
		prefetch(cache, options.tier, pages, count);
	free(pages);
	return cache_leave(cache, ret);
}

/* Lets the transfers that are under way end, so that their pages are not left behind. */
static void finish_transfers(struct vramp_cache *cache)
{
	uint64_t deadline = cache_deadline(cache, 0);
	unsigned int round = 0;

	pipeline_drop_queued(cache->pipeline);
	cache_settle(cache);
	while (TAILQ_EMPTY(&cache->loading) &&
	       (cache->load_count > storage_server_loads(cache) ||
		!TAILQ_EMPTY(&cache->settling)) &&
	       clock_now() < deadline && !device_check(cache->device))
		cache_wait(cache, deadline, &round);
}

int vramp_clear(struct vramp_cache *cache)
{
	int ret = cache_enter(cache);

	if (ret)
		return ret;
	order_restart(cache);
	finish_transfers(cache);
	for (uint32_t page = 0; page < cache->keys.id_count; page++) {
		const struct written *written = written_of(cache, page);

		if (!cache->pages[page].keyed || (written && !written->stored))
			continue;
		for (int tier = 0; tier < TIER_COUNT; tier++) {
			if (slot_is_idle(&cache->levels[tier].tier.slots[page]))
				tier_drop(&cache->levels[tier].tier, page);
		}
	}
	groups_sweep(cache);
	pthread_cond_broadcast(&cache->changed);
	return cache_leave(cache, 0);
}

static int apply_hint(struct vramp_cache *cache, uint32_t page, int priority, uint32_t parent)
{
	for (int tier = 0; tier < TIER_COUNT; tier++) {
		int ret =
			tier_set_priority(&cache->levels[tier].tier, page, RANK_NORMAL + priority);

		if (!ret)
			ret = tier_set_parent(&cache->levels[tier].tier, page,
					      parent == page ? NO_PAGE : parent);
		if (ret)
			return ret;
	}
	return 0;
}

int vramp_hint(struct vramp_cache *cache, const struct vramp_key *keys, size_t count,
	       const struct vramp_hint *user_hint)
{
	uint32_t parent = NO_PAGE;
	struct vramp_hint hint;
	uint32_t *pages;
	int ret = abi_read(&hint, sizeof(hint), user_hint);

	if (!ret && (hint.priority < VRAMP_PRIORITY_LOW || hint.priority > VRAMP_PRIORITY_HIGH))
		ret = fail(EINVAL, "there is no priority %d", hint.priority);
	if (!ret)
		ret = cache_enter(cache);
	if (ret)
		return ret;
	ret = pages_list(cache, keys, count, &pages);
	if (!ret && hint.parent)
		ret = pages_find(cache, hint.parent, 1, &parent);
	for (size_t i = 0; !ret && i < count; i++)
		ret = apply_hint(cache, pages[i], hint.priority, parent);
	free(pages);
	return cache_leave(cache, ret);
}
