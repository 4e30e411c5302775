/* SPDX-License-Identifier: MIT */
/*
 * What "adaptive" remembers of a page, and how it sorts pages into kinds. Nothing here says that
 * one kind is worth more than another: the reuse model finds that out.
 *
 * A page that was used before is known by how often, and by whether its last use was a hit, which
 * tells a burst from a return after a long absence. A new page has no past, so it is known by
 * its company: new pages come in runs (a scan, the fresh end of a prompt), and what tells runs
 * apart is the page that they started from and how far they have gone.
 */
#ifndef POLICY_USAGE_H
#define POLICY_USAGE_H

#include "base/numbers.h"
#include "policy/policy.h"
#include "policy/reuse.h"

#define RUN_ORIGINS 4
#define RUN_STAGES 3
#define RUN_SHORT 4
#define RUN_LONG 16

#define ONE_USE 256	 /* counts are in fixed point, so they stay under 256 uses */
#define COUNT_CLASSES 16 /* two for each doubling */
/* A wait of this many uses for each resident page halves a count. */
#define COUNT_HALF_LIFE 24

enum page_kind {
	KIND_RUN_END, /* new, and no new page has followed it */
	KIND_IN_RUN,  /* new: one for each origin and stage */
	KIND_REUSED = KIND_IN_RUN + RUN_ORIGINS * RUN_STAGES, /* two for each class of count */
};

_Static_assert(KIND_REUSED + 2 * COUNT_CLASSES == REUSE_KINDS, "the model has a row for each kind");

/* A node's history. */
struct __attribute__((may_alias)) usage {
	uint32_t last_use;
	uint32_t index; /* among the residents, while it is one */
	uint16_t count; /* of uses, fading; 0 for a page never used */
	uint8_t kind;
	uint8_t run_origin : 2;
	uint8_t run_length : 5;
	uint8_t discarded : 1; /* it last left without being chosen */
};

_Static_assert(sizeof(struct usage) == sizeof(((struct policy_node *)0)->history), "it must fit");

static inline struct usage *usage_of(const struct policy *policy, uint32_t page)
{
	return (struct usage *)policy->nodes[page].history;
}

static inline size_t usage_count_class(const struct usage *usage)
{
	return (quarter_octaves(usage->count) - quarter_octaves(ONE_USE)) / 2;
}

static inline void usage_count_reuse(struct usage *usage, uint32_t wait, uint32_t resident_pages,
				     bool hit)
{
	float half_life = COUNT_HALF_LIFE * (float)resident_pages;
	float faded = (float)usage->count * half_life / (half_life + (float)wait);

	usage->count = (uint16_t)min_u64((uint32_t)faded + ONE_USE, UINT16_MAX);
	usage->kind = (uint8_t)(KIND_REUSED + 2 * usage_count_class(usage) + hit);
}

/* `before` is the page that this one follows, or NULL. */
static inline void usage_count_first_use(struct usage *usage, const struct usage *before)
{
	/* Used about twice, up to 4 times, up to 24 times, or more. */
	static const uint8_t origins[COUNT_CLASSES] = { 0, 0, 1, 1, 2, 2, 2, 2,
							2, 3, 3, 3, 3, 3, 3, 3 };
	struct usage first = { .index = usage->index, .count = ONE_USE, .kind = KIND_RUN_END };

	if (before && before->kind >= KIND_REUSED) {
		first.run_origin = origins[usage_count_class(before)];
	} else if (before) {
		first.run_origin = before->run_origin;
		first.run_length = before->run_length + (before->run_length < RUN_LONG);
	}
	*usage = first;
}

/* The kind that the end of a run takes once the run goes on. */
static inline uint8_t usage_kind_in_run(const struct usage *usage)
{
	return (uint8_t)(KIND_IN_RUN + usage->run_origin * RUN_STAGES +
			 (usage->run_length >= RUN_SHORT) + (usage->run_length >= RUN_LONG));
}

#endif
