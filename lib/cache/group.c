// SPDX-License-Identifier: MIT
#include "cache/group.h"

#include <stdlib.h>
#include <vramp/group.h>

#include "base/abi.h"
#include "base/array.h"
#include "cache/lease.h"
#include "cache/page.h"
#include "cache/pin.h"
#include "cache/recorder.h"
#include "cache/request.h"
#include "cache/written/written.h"

#define FIXED_OWNER "a fixed group"

struct member {
	struct group *group;
	uint32_t page;
	LIST_ENTRY(member) link; /* among the page's */
};

struct group {
	uint32_t id;
	uint32_t size;
	uint32_t count;
	uint32_t swept; /* members that are no longer offered as victims */
	bool fixed;
	bool broken;
	TAILQ_ENTRY(group) by_recency; /* unless it is fixed */
	TAILQ_ENTRY(group) among_broken;
	struct member members[];
};

/* The arguments of one vramp_group_add(). */
struct addition {
	struct vramp_key key;
	size_t size;
	size_t count;
	struct vramp_group_options options;
};

void groups_init(struct vramp_cache *cache, size_t most)
{
	cache->groups.most = most ? most : SIZE_MAX;
	TAILQ_INIT(&cache->groups.by_recency);
	TAILQ_INIT(&cache->groups.broken);
}

void groups_destroy(struct vramp_cache *cache)
{
	for (uint32_t id = 0; id < cache->groups.keys.id_count; id++)
		free(cache->groups.by_id[id]);
	free((void *)cache->groups.by_id);
	keys_destroy(&cache->groups.keys);
}

static struct member *first_membership(struct vramp_cache *cache, uint32_t page)
{
	const struct page_extra *extra = cache->pages[page].extra;

	return extra ? LIST_FIRST(&extra->memberships) : NULL;
}

static void set_broken(struct groups *groups, struct group *group, bool broken)
{
	if (group->broken == broken)
		return;
	group->broken = broken;
	group->swept = 0;
	if (broken)
		TAILQ_INSERT_TAIL(&groups->broken, group, among_broken);
	else
		TAILQ_REMOVE(&groups->broken, group, among_broken);
}

void groups_note_eviction(struct vramp_cache *cache, uint32_t page)
{
	for (struct member *at = first_membership(cache, page); at; at = LIST_NEXT(at, link))
		set_broken(&cache->groups, at->group, true);
}

static bool is_on_device(struct vramp_cache *cache, const struct group *group)
{
	for (uint32_t i = 0; i < group->count; i++) {
		if (device_tier(cache)->slots[group->members[i].page].state < SLOT_FILLING)
			return false;
	}
	return true;
}

/* A page stays for a holder, for the schedule, or for another group that is still whole. */
static bool follows_its_group(struct vramp_cache *cache, const struct member *member)
{
	const struct slot *slot = &device_tier(cache)->slots[member->page];

	if (slot->state != SLOT_READY || !slot_is_idle(slot) || slot->flags & SLOT_MEMBER ||
	    slot->role != ROLE_NONE)
		return false;
	for (const struct member *at = first_membership(cache, member->page); at;
	     at = LIST_NEXT(at, link)) {
		if (!at->group->broken && is_on_device(cache, at->group))
			return false;
	}
	return true;
}

uint32_t groups_first_victim(void *context, const struct zone *zone)
{
	struct vramp_cache *cache = context;
	const struct tier *tier = device_tier(cache);
	struct group *group;

	TAILQ_FOREACH(group, &cache->groups.broken, among_broken) {
		for (; group->swept < group->count; group->swept++) {
			const struct member *member = &group->members[group->swept];

			if (tier->zones[tier->slots[member->page].zone] == zone &&
			    follows_its_group(cache, member))
				return member->page;
		}
	}
	return NO_PAGE;
}

void groups_sweep(struct vramp_cache *cache)
{
	struct group *group;

	while ((group = TAILQ_FIRST(&cache->groups.broken))) {
		TRACE(cache, reason, VRAMP_TRACE_FOR_GROUP);
		for (uint32_t i = 0; i < group->count; i++) {
			if (follows_its_group(cache, &group->members[i]))
				tier_evict(device_tier(cache), group->members[i].page);
		}
		TRACE(cache, reason, 0);
		set_broken(&cache->groups, group, false);
	}
}

static void remove_group(struct vramp_cache *cache, struct group *group)
{
	struct groups *groups = &cache->groups;

	for (uint32_t i = 0; i < group->count; i++) {
		LIST_REMOVE(&group->members[i], link);
		if (group->fixed)
			pin_end_own(cache, FIXED_OWNER, group->members[i].page);
		page_trim_extra(cache, group->members[i].page);
	}
	set_broken(groups, group, false);
	if (!group->fixed) {
		TAILQ_REMOVE(&groups->by_recency, group, by_recency);
		groups->evictable--;
	}
	keys_unlink(&groups->keys, group->id);
	keys_free_id(&groups->keys, group->id);
	groups->by_id[group->id] = NULL;
	free(group);
}

void groups_end(struct vramp_cache *cache, uint32_t page)
{
	for (struct member *at = first_membership(cache, page), *next; at; at = next) {
		next = LIST_NEXT(at, link);
		remove_group(cache, at->group);
	}
}

/* The newest group has its members by now, so those that it shares with the oldest can stay. */
static void enforce_cap(struct vramp_cache *cache)
{
	struct group *oldest = TAILQ_FIRST(&cache->groups.by_recency);

	if (cache->groups.evictable <= cache->groups.most)
		return;
	set_broken(&cache->groups, oldest, true);
	groups_sweep(cache);
	remove_group(cache, oldest);
	cache->counters.group_evictions++;
}

static struct group *find_group(struct groups *groups, struct vramp_key key)
{
	uint32_t id = keys_find(&groups->keys, key);

	return id == NO_ID ? NULL : groups->by_id[id];
}

static void refresh(struct groups *groups, struct group *group)
{
	if (group->fixed)
		return;
	TAILQ_REMOVE(&groups->by_recency, group, by_recency);
	TAILQ_INSERT_TAIL(&groups->by_recency, group, by_recency);
}

static int make_group(struct groups *groups, const struct addition *addition, struct group **made)
{
	struct group *group = malloc(sizeof(*group) + addition->size * sizeof(struct member));
	int ret = group ? array_reserve(groups->by_id, groups->capacity, groups->keys.id_count + 1)
			: fail_no_memory();
	uint32_t id;

	if (!ret)
		ret = keys_new_id(&groups->keys, &id);
	if (ret) {
		free(group);
		return ret;
	}
	*group = (struct group){ .id = id,
				 .size = addition->size,
				 .fixed = addition->options.flags & VRAMP_GROUP_FIXED };
	keys_link(&groups->keys, id, addition->key);
	groups->by_id[id] = group;
	if (!group->fixed) {
		TAILQ_INSERT_TAIL(&groups->by_recency, group, by_recency);
		groups->evictable++;
	}
	*made = group;
	return 0;
}

static int open_group(struct groups *groups, const struct addition *addition, struct group **group)
{
	*group = find_group(groups, addition->key);
	if (!*group)
		return make_group(groups, addition, group);
	if ((*group)->size != addition->size)
		return fail(EEXIST, "the group is of %u pages, not %zu: forget it first",
			    (*group)->size, addition->size);
	if (addition->options.flags & VRAMP_GROUP_FIXED && !(*group)->fixed)
		return fail(EEXIST, "the group was not made as a fixed one: forget it first");
	refresh(groups, *group);
	return 0;
}

/* Walks both lists side by side, since either may be long: a shared prefix, or a large adapter. */
static bool has_member(struct vramp_cache *cache, const struct group *group, uint32_t page)
{
	const struct member *at = first_membership(cache, page);

	for (uint32_t i = 0; at && i < group->count; i++, at = LIST_NEXT(at, link)) {
		if (at->group == group || group->members[i].page == page)
			return true;
	}
	return false;
}

static void drop_members(struct vramp_cache *cache, struct group *group, uint32_t keep)
{
	while (group->count > keep) {
		struct member *last = &group->members[--group->count];

		LIST_REMOVE(last, link);
		page_trim_extra(cache, last->page);
	}
}

static int append_members(struct vramp_cache *cache, struct group *group, const uint32_t *pages,
			  size_t count)
{
	uint32_t before = group->count;

	for (size_t i = 0; i < count && group->count < group->size; i++) {
		struct page_extra *extra = page_extra(cache, pages[i]);
		struct member *member = &group->members[group->count];

		if (!extra) {
			drop_members(cache, group, before);
			return fail_no_memory();
		}
		if (has_member(cache, group, pages[i]))
			continue;
		*member = (struct member){ .group = group, .page = pages[i] };
		LIST_INSERT_HEAD(&extra->memberships, member, link);
		group->count++;
	}
	return 0;
}

/* The lease has the pages on the device. Other threads may have changed the group meanwhile. */
static int pin_members(struct vramp_cache *cache, const struct addition *addition,
		       const struct lease *lease)
{
	struct addition fixed = *addition;
	struct group *group;
	uint32_t before, pinned;
	int ret;

	fixed.options.flags = VRAMP_GROUP_FIXED;
	ret = open_group(&cache->groups, &fixed, &group);
	if (ret)
		return ret;
	before = pinned = group->count;
	ret = append_members(cache, group, lease->pages, lease->count);
	while (!ret && pinned < group->count) {
		ret = pin_own(cache, FIXED_OWNER, group->members[pinned].page);
		pinned += !ret;
	}
	while (ret && pinned > before)
		pin_end_own(cache, FIXED_OWNER, group->members[--pinned].page);
	drop_members(cache, group, pinned);
	return ret;
}

/* Loads only the pages that would be added, which the members past `before` are for the moment. */
static int add_fixed(struct vramp_cache *cache, const struct addition *addition,
		     struct group *group, uint32_t before)
{
	size_t count = group->count - before;
	struct vramp_key *keys = malloc(count * sizeof(*keys));
	struct request request = { .tier = VRAMP_TIER_DEVICE,
				   .kind = CLAIM_USE,
				   .keys = keys,
				   .count = count,
				   .stream = VRAMP_NO_STREAM,
				   .owner = FIXED_OWNER,
				   .deadline =
					   cache_deadline(cache, addition->options.timeout_ms) };
	int ret;

	for (size_t i = 0; keys && i < count; i++)
		keys[i] = cache->keys.keys[group->members[before + i].page];
	drop_members(cache, group, before);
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
	int ret = open_group(&cache->groups, addition, &group);

	if (ret)
		return ret;
	before = group->count;
	ret = append_members(cache, group, pages, addition->count);
	if (group->fixed && group->count > before)
		return add_fixed(cache, addition, group, before);
	enforce_cap(cache);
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
	written_sweep(cache);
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

	written_sweep(cache);
	group = find_group(&cache->groups, key);
	*count = group ? group->count : 0;
	if (group)
		refresh(&cache->groups, group);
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
	group = find_group(&cache->groups, key);
	if (!group)
		return cache_leave(cache, explain_no_group());
	remove_group(cache, group);
	pthread_cond_broadcast(&cache->changed);
	return cache_leave(cache, 0);
}
