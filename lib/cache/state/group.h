/* SPDX-License-Identifier: MIT */
/* Groups of pages, which leave the device together. */
#ifndef CACHE_STATE_GROUP_H
#define CACHE_STATE_GROUP_H

#include "cache/state/page.h"

#define FIXED_GROUP_OWNER "a fixed group"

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

struct groups {
	struct key_table keys;
	struct group **by_id; /* NULL where an id is free */
	size_t capacity;
	size_t evictable, most;
	TAILQ_HEAD(, group) by_recency; /* oldest first */
	TAILQ_HEAD(, group) broken;	/* a member has left the device, and the rest have yet to */
};

void groups_destroy(struct vramp_cache *cache);

/* NULL if there is none. It counts as used. */
struct group *group_find(struct groups *groups, struct vramp_key key);
/* Finds it, or makes it empty. -EEXIST: it has another size, or is not fixed. */
int group_open(struct groups *groups, struct vramp_key key, size_t size, bool fixed,
	       struct group **group);
/* Adds those that are no members yet while it has room, all or none. */
int group_append(struct vramp_cache *cache, struct group *group, const uint32_t *pages,
		 size_t count);
void group_truncate(struct vramp_cache *cache, struct group *group, uint32_t count);
void group_remove(struct vramp_cache *cache, struct group *group);
/* The newest group has its members by now, so those that it shares with the oldest can stay. */
void groups_enforce_cap(struct vramp_cache *cache);
/* The page is about to be forgotten. */
void groups_end(struct vramp_cache *cache, uint32_t page);

/* The page is leaving the device, which breaks its groups. */
void groups_note_eviction(struct vramp_cache *cache, uint32_t page);
/* The device tier's `first_victim` callback: what is left of a broken group. */
uint32_t groups_first_victim(void *context, const struct zone *zone);
/* Evicts all that is left of the broken groups. */
void groups_sweep(struct vramp_cache *cache);

#endif
