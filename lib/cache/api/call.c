// SPDX-License-Identifier: MIT
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "cache/api/api.h"

#define MAX_ALIGNMENT (2 * MIB)
#define MAX_KEYS_PER_CALL (1 << 26)

int check_tier(uint32_t tier)
{
	return tier < TIER_COUNT ? 0 : fail(EINVAL, "there is no tier %u", tier);
}

int check_owner(const char *owner)
{
	if (owner && strnlen(owner, VRAMP_OWNER_MAX + 1) > VRAMP_OWNER_MAX)
		return fail(E2BIG, "an owner's name has at most %d bytes", VRAMP_OWNER_MAX);
	return 0;
}

int check_keys(const struct vramp_key *keys, size_t count)
{
	if (count && !keys)
		return fail(EINVAL, "the keys are NULL");
	if (count > MAX_KEYS_PER_CALL)
		return fail(E2BIG, "a call takes at most %d keys, not %zu", MAX_KEYS_PER_CALL,
			    count);
	return 0;
}

int check_alignment(uint64_t *alignment)
{
	if (*alignment && (!is_power_of_two(*alignment) || *alignment > MAX_ALIGNMENT))
		return fail(EINVAL, "an alignment of %" PRIu64 " is not a power of two up to 2 MiB",
			    *alignment);
	*alignment = max_u64(*alignment, UNIT);
	return 0;
}

int cache_enter_failed(struct vramp_cache *cache)
{
	if (!cache)
		return fail(EINVAL, "the cache is NULL");
	if (device_check(cache->device) == -ECHILD)
		return -ECHILD;
	cache_lock(cache);
	if (cache->leases.abandoned)
		leases_release_abandoned(cache);
	return 0;
}

int cache_enter(struct vramp_cache *cache)
{
	int ret = cache ? device_check(cache->device) : 0;

	return ret ? ret : cache_enter_failed(cache);
}

int call_enter(struct call *call, struct vramp_cache *cache)
{
	int ret = cache_enter(cache);

	call->cache = ret ? NULL : cache;
	return ret;
}

int call_enter_failed(struct call *call, struct vramp_cache *cache)
{
	int ret = cache_enter_failed(cache);

	call->cache = ret ? NULL : cache;
	return ret;
}

int call_allocate(struct call *call, const struct vramp_key *keys, size_t count)
{
	int ret = check_keys(keys, count);

	call->pages = ret ? NULL : malloc((count + 1) * sizeof(*call->pages));
	return ret || call->pages ? ret : fail_no_memory();
}

int call_list(struct call *call, const struct vramp_key *keys, size_t count)
{
	return call_allocate(call, keys, count)
		       ?: pages_find(call->cache, keys, count, call->pages);
}

void call_end(struct call *call)
{
	if (call->cache)
		cache_unlock(call->cache);
	free(call->pages);
}
