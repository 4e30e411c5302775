/* SPDX-License-Identifier: MIT */
/*
 * Groups: a key over a set number of distinct pages that are of use only together, such as one KV
 * block across layers. When one member is evicted from the device, the others that are not in use
 * go with it. Groups' keys are apart from pages', and a page may be in many groups.
 */
#ifndef VRAMP_GROUP_H
#define VRAMP_GROUP_H

#include <vramp/cache.h>

#define VRAMP_GROUP_MAX_MEMBERS (1 << 20)

enum vramp_group_flag {
	/* Outside the cache's `max_groups`, and never evicted: members are pinned as they come. */
	VRAMP_GROUP_FIXED = 1 << 0,
};

struct vramp_group_options {
	uint32_t size;
	uint32_t flags;	     /* they count in the call that makes the group */
	uint32_t timeout_ms; /* for loading a fixed group's members */
	uint32_t reserved;
};

/*
 * Adds pages to a group of `members` pages, and makes it the most recent. A page that it has, or
 * that comes once it is complete, changes nothing. The first call makes the group, even with no
 * pages; past `max_groups` that evicts the least recent one, with its members' device bytes.
 * Forgetting a page ends its groups. Only a fixed group loads pages, and then the call blocks and
 * fails as vramp_pin() does. A failure adds no page.
 * -ENOENT: a page is not defined. -EEXIST: the group has another size, or is not fixed as asked.
 */
VRAMP_API int vramp_group_add(struct vramp_cache *cache, struct vramp_key group, size_t members,
			      const struct vramp_key *pages, size_t count,
			      const struct vramp_group_options *options);

/*
 * Gives a complete group's members in the order of their adding, ready for vramp_acquire(). It
 * makes the group the most recent, even on a miss. `count` receives how many it has.
 * -ENOENT: a miss; the group is unknown or incomplete. -ERANGE: they pass `capacity`.
 */
VRAMP_API int vramp_group_get(struct vramp_cache *cache, struct vramp_key group,
			      struct vramp_key *pages, size_t capacity, size_t *count);

/* Ends a group, and leaves its pages as they are. -ENOENT. */
VRAMP_API int vramp_group_forget(struct vramp_cache *cache, struct vramp_key group);

#endif
