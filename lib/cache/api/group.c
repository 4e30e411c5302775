// SPDX-License-Identifier: MIT
/* <vramp/group.h> */
#include <stdlib.h>
#include <vramp/group.h>

#include "cache/api/api.h"

/* The arguments of one vramp_group_add(). */
struct addition {
	struct vramp_key key;
	size_t size;
	size_t count;
	struct vramp_group_options options;
};

/* The lease has the pages on the device. Other threads may have changed the group meanwhile. */
static int pin_members(struct vramp_cache *cache, const struct addition *addition,
		       const struct lease *lease)
{
	struct group *group;
	uint32_t before, pinned;
	int ret = group_open(&cache->groups, addition->key, addition->size, true, &group);

	if (ret)
		return ret;
	before = pinned = group->count;
	ret = group_append(cache, group, lease->pages, lease->count);
	while (!ret && pinned < group->count) {
		ret = pin_own(cache, FIXED_GROUP_OWNER, group->members[pinned].page);
		pinned += !ret;
	}
	while (ret && pinned > before)
		pin_end_own(cache, FIXED_GROUP_OWNER, group->members[--pinned].page);
	group_truncate(cache, group, pinned);
	return ret;
}

/* Loads only the pages that would be added, which the members past `before` are for the moment. */
static int add_fixed(struct vramp_cache *cache, const struct addition *addition,
		     struct group *group, uint32_t before)
{
	size_t count = group->count - before;
	struct vramp_key *keys = malloc(count * sizeof(*keys));
	struct request request = { .kind = CLAIM_USE,
				   .keys = keys,
				   .count = count,
				   .stream = VRAMP_NO_STREAM,
				   .wait.owner = FIXED_GROUP_OWNER,
				   .wait.deadline =
					   cache_deadline(cache, addition->options.timeout_ms) };
	int ret;

	for (size_t i = 0; keys && i < count; i++)
		keys[i] = cache->keys.keys[group->members[before + i].page];
	group_truncate(cache, group, before);
	ret = keys ? request_fulfil(cache, &request) : fail_no_memory();
	if (!ret) {
		ret = pin_members(cache, addition, request.lease);
		lease_end(cache, request.lease);
		lease_drop(cache, request.lease);
	}
	free(keys);
	return ret;
}

static int add(struct vramp_cache *cache, const struct addition *addition, const uint32_t *pages)
{
	struct group *group;
	uint32_t before;
	int ret = group_open(&cache->groups, addition->key, addition->size,
			     addition->options.flags & VRAMP_GROUP_FIXED, &group);

	if (ret)
		return ret;
	before = group->count;
	ret = group_append(cache, group, pages, addition->count);
	if (group->fixed && group->count > before)
		return add_fixed(cache, addition, group, before);
	groups_enforce_cap(cache);
	return ret;
}

int vramp_group_add(struct vramp_cache *cache, struct vramp_key group, size_t members,
		    const struct vramp_key *keys, size_t count,
		    const struct vramp_group_options *options)
{
	struct addition addition = { .key = group, .size = members, .count = count };
	uint32_t *pages;
	int ret = abi_read(&addition.options, sizeof(addition.options), options);

	if (!ret)
		ret = abi_check_flags(addition.options.flags, VRAMP_GROUP_FIXED);
	if (!ret)
		ret = abi_check_flags(addition.options.reserved, 0);
	if (!ret && (!members || members > VRAMP_GROUP_MAX_MEMBERS))
		ret = fail(members ? E2BIG : EINVAL, "a group is of 1 to %d pages, not %zu",
			   VRAMP_GROUP_MAX_MEMBERS, members);
	if (!ret)
		ret = cache_enter(cache);
	if (ret)
		return ret;
	cache_settle(cache);
	pages_trim(cache);
	ret = pages_list(cache, keys, count, &pages);
	if (!ret)
		ret = add(cache, &addition, pages);
	free(pages);
	return cache_leave(cache, ret);
}

static int explain_no_group(void)
{
	return fail(ENOENT, "there is no such group: it was never made, or it was evicted");
}

static int get(struct vramp_cache *cache, struct vramp_key key, struct vramp_key *keys,
	       size_t capacity, size_t *count)
{
	struct group *group;

	pages_trim(cache);
	group = group_find(&cache->groups, key);
	*count = group ? group->count : 0;
	if (!group || group->count < group->size) {
		cache->counters.group_misses++;
		return group ? fail(ENOENT, "the group has %u of its %u pages", group->count,
				    group->size)
			     : explain_no_group();
	}
	if (group->count > capacity)
		return fail(ERANGE, "the group has %u pages, and there is room for %zu",
			    group->count, capacity);
	cache->counters.group_hits++;
	for (uint32_t i = 0; i < group->count; i++)
		keys[i] = cache->keys.keys[group->members[i].page];
	return 0;
}

int vramp_group_get(struct vramp_cache *cache, struct vramp_key group, struct vramp_key *keys,
		    size_t capacity, size_t *count)
{
	int ret;

	if (!count || (capacity && !keys))
		return fail(EINVAL, "the place for the members, or for their count, is NULL");
	ret = cache_enter(cache);
	return ret ? ret : cache_leave(cache, get(cache, group, keys, capacity, count));
}

int vramp_group_forget(struct vramp_cache *cache, struct vramp_key key)
{
	struct group *group;
	int ret = cache_enter(cache);

	if (ret)
		return ret;
	group = group_find(&cache->groups, key);
	if (!group)
		return cache_leave(cache, explain_no_group());
	group_remove(cache, group);
	cache_notify(cache);
	return cache_leave(cache, 0);
}
