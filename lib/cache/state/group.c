// SPDX-License-Identifier: MIT
#include <stdlib.h>

#include "base/array.h"
#include "cache/observe/observe.h"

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

void group_remove(struct vramp_cache *cache, struct group *group)
{
	struct groups *groups = &cache->groups;

	for (uint32_t i = 0; group->fixed && i < group->count; i++)
		pin_end_own(cache, FIXED_GROUP_OWNER, VRAMP_TIER_DEVICE, group->members[i].page);
	group_truncate(cache, group, 0);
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
		group_remove(cache, at->group);
	}
}

void groups_enforce_cap(struct vramp_cache *cache)
{
	struct group *oldest = TAILQ_FIRST(&cache->groups.by_recency);

	if (cache->groups.evictable <= cache->groups.most)
		return;
	set_broken(&cache->groups, oldest, true);
	groups_sweep(cache);
	group_remove(cache, oldest);
	cache->counters.group_evictions++;
}

struct group *group_find(struct groups *groups, struct vramp_key key)
{
	uint32_t id = keys_find(&groups->keys, key);
	struct group *group = id == NO_ID ? NULL : groups->by_id[id];

	if (group && !group->fixed) {
		TAILQ_REMOVE(&groups->by_recency, group, by_recency);
		TAILQ_INSERT_TAIL(&groups->by_recency, group, by_recency);
	}
	return group;
}

int group_open(struct groups *groups, struct vramp_key key, size_t size, bool fixed,
	       struct group **group)
{
	uint32_t id = keys_find(&groups->keys, key);
	int ret;

	if (id != NO_ID && groups->by_id[id]->size != size)
		return fail(EEXIST, "the group is of %u pages, not %zu: forget it first",
			    groups->by_id[id]->size, size);
	if (id != NO_ID && fixed && !groups->by_id[id]->fixed)
		return fail(EEXIST, "the group was not made as a fixed one: forget it first");
	*group = group_find(groups, key);
	if (*group)
		return 0;

	ret = array_reserve(groups->by_id, groups->capacity, groups->keys.id_count + 1);
	*group = malloc(sizeof(**group) + size * sizeof(struct member));
	ret = ret ?: *group ? keys_new_id(&groups->keys, &id) : fail_no_memory();
	if (ret) {
		free(*group);
		return ret;
	}
	**group = (struct group){ .id = id, .size = size, .fixed = fixed };
	keys_link(&groups->keys, id, key);
	groups->by_id[id] = *group;
	if (!fixed) {
		TAILQ_INSERT_TAIL(&groups->by_recency, *group, by_recency);
		groups->evictable++;
	}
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

void group_truncate(struct vramp_cache *cache, struct group *group, uint32_t count)
{
	while (group->count > count) {
		struct member *last = &group->members[--group->count];

		LIST_REMOVE(last, link);
		page_trim_extra(cache, last->page);
	}
}

int group_append(struct vramp_cache *cache, struct group *group, const uint32_t *pages,
		 size_t count)
{
	uint32_t before = group->count;

	for (size_t i = 0; i < count && group->count < group->size; i++) {
		struct page_extra *extra = page_extra(cache, pages[i]);
		struct member *member = &group->members[group->count];

		if (!extra) {
			group_truncate(cache, group, before);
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
