// SPDX-License-Identifier: MIT
/* <vramp/page.h>: asking where pages are, and steering that without holding them. */
#include <vramp/written.h>

#include "cache/api/api.h"

static uint32_t where_is(struct vramp_cache *cache, struct vramp_key key)
{
	static const uint32_t ready[TIER_COUNT] = { VRAMP_ON_DEVICE, VRAMP_ON_HOST };
	uint32_t page = keys_find(&cache->keys, key), where = 0;
	struct written *written = page == NO_ID ? NULL : written_of(cache, page);
	struct store_page stored;

	if (written && !storage_confirm(cache, written, false))
		page = keys_find(&cache->keys, key);
	if (page == NO_ID)
		return cache->store.handle && store_peek(cache->store.handle, key, &stored) > 0
			       ? VRAMP_IN_STORE
			       : VRAMP_UNKNOWN;
	for (int tier = 0; tier < TIER_COUNT; tier++) {
		enum slot_state state = tier_of(cache, tier)->slots[page].state;

		if (state == SLOT_READY)
			where |= ready[tier];
		if (state == SLOT_FILLING)
			where |= VRAMP_PENDING;
	}
	if (written && !written_has_bytes(written))
		return written->state == WRITTEN_PARTIAL || written->writers ? VRAMP_PENDING : 0;
	return where | (written && written_is_stored(written) ? VRAMP_IN_STORE : 0);
}

int vramp_lookup(struct vramp_cache *cache, const struct vramp_key *keys, size_t count,
		 uint32_t *where)
{
	SCOPED_CALL(call);
	int ret = check_keys(keys, count) ?: check_place(where || !count, "the answers");

	ret = ret ?: call_enter(&call, cache);
	if (!ret && cache->engine->watched[THEN_FREE])
		cache_settle(cache); /* an upload that has landed may leave a host copy spare */
	for (size_t i = 0; !ret && i < count; i++)
		where[i] = where_is(cache, keys[i]);
	return ret;
}

int vramp_page_bytes(struct vramp_cache *cache, const struct vramp_key *keys, size_t count,
		     uint64_t *bytes)
{
	SCOPED_CALL(call);
	int ret = check_place(bytes || !count, "the sizes");

	ret = ret ?: call_enter(&call, cache) ?: call_list(&call, keys, count);
	for (size_t i = 0; !ret && i < count; i++)
		bytes[i] = page_bytes(cache, call.pages[i]);
	return ret;
}

int vramp_prefetch(struct vramp_cache *cache, const struct vramp_key *keys, size_t count,
		   const struct vramp_prefetch_options *user_options)
{
	struct vramp_prefetch_options options;
	struct level *level;
	size_t held = 0;
	SCOPED_CALL(call);
	int ret = abi_read(&options, sizeof(options), user_options) ?: check_tier(options.tier);

	ret = ret ?: call_enter(&call, cache) ?: budget_take(cache, options.tier);
	if (ret)
		return ret;
	cache_settle(cache);
	ret = call_list(&call, keys, count);
	if (ret)
		return ret;
	level = &cache->levels[options.tier];
	/* Holding them for now keeps the later pages from evicting the earlier. */
	for (size_t i = 0; i < count; i++) {
		uint32_t page = call.pages[i];

		if (TAILQ_EMPTY(&level->waiters) && !loads_prefetch(cache, options.tier, page)) {
			tier_hold(&level->tier, page);
			call.pages[held++] = page;
		} else if (level->tier.slots[page].state < SLOT_FILLING) {
			cache->counters.prefetches_dropped++;
		}
	}
	tier_unhold_all(&level->tier, call.pages, held);
	cache_advance(cache, PRIORITY_PREFETCH);
	cache_wake(cache);
	return 0;
}

/* Not those that wait for a server, nor puts, gets and writes to the store. */
static bool loads_are_running(struct vramp_cache *cache)
{
	bool on_server = cache->store.shared && cache->store.fetching_bytes;
	const struct transfer *at;

	TAILQ_FOREACH(at, &cache->engine->all, among_all) {
		if (at->from != IN_CALLER && at->to <= IN_HOST &&
		    !(on_server && (at->from == IN_STORE || at->queue == QUEUE_SLOT_TO_LOAD)))
			return true;
	}
	return false;
}

void loads_drain(struct vramp_cache *cache, struct wait *wait)
{
	int ret = 0;

	order_restart(cache);
	transfers_drop_prefetches(cache);
	cache_settle(cache);
	while (!ret && !cache->loads.waiters && loads_are_running(cache))
		ret = cache_wait(cache, wait);
}

int vramp_clear(struct vramp_cache *cache)
{
	struct wait wait = { .excuse = EXCUSE_NONE };
	int ret = cache_enter(cache);

	if (ret)
		return ret;
	wait.deadline = cache_deadline(cache, 0);
	loads_drain(cache, &wait); /* so that their pages are not left behind */
	for (uint32_t page = 0; page < cache->keys.id_count; page++) {
		const struct written *written = written_of(cache, page);

		if (!cache->pages[page].keyed || (written && !written_is_stored(written)))
			continue;
		for (int tier = 0; tier < TIER_COUNT; tier++) {
			if (slot_is_idle(&tier_of(cache, tier)->slots[page]))
				tier_drop(tier_of(cache, tier), page);
		}
	}
	groups_sweep(cache);
	cache_notify(cache);
	return cache_leave(cache, 0);
}

int vramp_hint(struct vramp_cache *cache, const struct vramp_key *keys, size_t count,
	       const struct vramp_hint *user_hint)
{
	struct vramp_hint hint;
	uint32_t parent;
	SCOPED_CALL(call);
	int ret = abi_read(&hint, sizeof(hint), user_hint);

	if (!ret && (hint.priority < VRAMP_PRIORITY_LOW || hint.priority > VRAMP_PRIORITY_HIGH))
		ret = fail(EINVAL, "there is no priority %d", hint.priority);
	ret = ret ?: call_enter(&call, cache) ?: call_list(&call, keys, count);
	if (!ret && hint.parent)
		ret = pages_find(cache, hint.parent, 1, &parent);
	for (size_t i = 0; !ret && i < count; i++) {
		for (int tier = 0; !ret && tier < TIER_COUNT; tier++)
			ret = tier_set_priority(tier_of(cache, tier), call.pages[i],
						RANK_NORMAL + hint.priority);
		ret = ret ?: chain_link(cache, call.pages[i], hint.parent);
	}
	return ret;
}
