// SPDX-License-Identifier: MIT
/* <vramp/group.h> */
#include <stdlib.h>
#include <vramp/group.h>

#include "cache/api/api.h"

#define NO_SUCH_GROUP "there is no such group: it was never made, or it was evicted"

/* The lease has the pages on the device. Other threads may have changed the group meanwhile. */
static int pin_members(struct vramp_cache *cache, struct group *group, const struct lease *lease)
{
	uint32_t before = group->count, pinned = before;
	int ret = group_append(cache, group, lease->pages, lease->count);

	while (!ret && pinned < group->count) {
		ret = pins_add_own(cache, FIXED_GROUP_OWNER, VRAMP_TIER_DEVICE,
				   &group->members[pinned].page, 1);
		pinned += !ret;
	}
	while (ret && pinned > before)
		pin_end_own(cache, FIXED_GROUP_OWNER, VRAMP_TIER_DEVICE,
			    group->members[--pinned].page);
	group_truncate(cache, group, pinned);
	return ret;
}

/* Loads only the pages that would be added, which the members past `before` are for the moment. */
static int add_fixed(struct vramp_cache *cache, struct group *group, uint32_t before,
		     uint32_t timeout_ms)
{
	struct vramp_key key = cache->groups.keys.keys[group->id];
	size_t size = group->size, count = group->count - before;
	struct vramp_key *keys = malloc(count * sizeof(*keys));
	struct request request = { .kind = CLAIM_USE,
				   .keys = keys,
				   .count = count,
				   .stream = VRAMP_NO_STREAM,
				   .wait.owner = FIXED_GROUP_OWNER,
				   .wait.deadline = cache_deadline(cache, timeout_ms) };
	int ret;

	for (size_t i = 0; keys && i < count; i++)
		keys[i] = cache->keys.keys[group->members[before + i].page];
	group_truncate(cache, group, before);
	ret = keys ? request_fulfil(cache, &request) : fail_no_memory();
	free(keys);
	if (ret)
		return ret;
	ret = group_open(&cache->groups, key, size, true, &group);
	ret = ret ?: pin_members(cache, group, request.lease);
	lease_end(cache, request.lease);
	lease_drop(cache, request.lease);
	return ret;
}

int vramp_group_add(struct vramp_cache *cache, struct vramp_key key, size_t members,
		    const struct vramp_key *keys, size_t count,
		    const struct vramp_group_options *user_options)
{
	struct vramp_group_options options;
	struct group *group;
	uint32_t before;
	SCOPED_CALL(call);
	int ret = abi_read_options(&options, user_options, VRAMP_GROUP_FIXED);

	if (!ret && (!members || members > VRAMP_GROUP_MAX_MEMBERS))
		ret = fail(members ? E2BIG : EINVAL, "a group is of 1 to %d pages, not %zu",
			   VRAMP_GROUP_MAX_MEMBERS, members);
	ret = ret ?: call_enter(&call, cache);
	if (ret)
		return ret;
	cache_settle(cache);
	pages_trim(cache);
	ret = call_list(&call, keys, count);
	ret = ret
		      ?: group_open(&cache->groups, key, members, options.flags & VRAMP_GROUP_FIXED,
				    &group);
	if (ret)
		return ret;
	before = group->count;
	ret = group_append(cache, group, call.pages, count);
	if (group->fixed && group->count > before)
		return add_fixed(cache, group, before, options.timeout_ms);
	groups_enforce_cap(cache);
	return ret;
}

int vramp_group_get(struct vramp_cache *cache, struct vramp_key key, struct vramp_key *keys,
		    size_t capacity, size_t *count)
{
	struct group *group;
	SCOPED_CALL(call);
	int ret = check_place(count && (keys || !capacity), "the members, or for their count,");

	ret = ret ?: call_enter(&call, cache);
	if (ret)
		return ret;
	pages_trim(cache);
	group = group_find(&cache->groups, key);
	*count = group ? group->count : 0;
	if (!group || group->count < group->size) {
		cache->counters.group_misses++;
		return group ? fail(ENOENT, "the group has %u of its %u pages", group->count,
				    group->size)
			     : fail(ENOENT, NO_SUCH_GROUP);
	}
	if (group->count > capacity)
		return fail(ERANGE, "the group has %u pages, and there is room for %zu",
			    group->count, capacity);
	cache->counters.group_hits++;
	for (uint32_t i = 0; i < group->count; i++)
		keys[i] = cache->keys.keys[group->members[i].page];
	return 0;
}

int vramp_group_forget(struct vramp_cache *cache, struct vramp_key key)
{
	SCOPED_CALL(call);
	int ret = call_enter(&call, cache);
	struct group *group = ret ? NULL : group_find(&cache->groups, key);

	if (!group)
		return ret ?: fail(ENOENT, NO_SUCH_GROUP);
	group_remove(cache, group);
	cache_notify(cache);
	return 0;
}
