/* SPDX-License-Identifier: MIT */
/*
 * The pages that "adaptive" holds, in one array so that they can be sampled. The candidates for
 * eviction come first, then the parents of other resident pages, then the parked pages. A prefix
 * chain thus leaves from its far end.
 */
#ifndef POLICY_RESIDENTS_H
#define POLICY_RESIDENTS_H

#include "policy/queue.h"
#include "policy/usage.h"

/* All that a page's worth depends on is here, so a sample reads one run of memory. */
struct resident {
	uint32_t last_use;
	float cost_per_size;
	uint32_t kind;
	uint32_t page;
};

struct residents {
	const struct policy *policy; /* for its nodes and their kin */
	struct resident *all;
	size_t capacity;
	/* Where each part of the array ends. */
	uint32_t candidates;
	uint32_t unparked;
	uint32_t count;

	uint32_t next_to_review;
	struct page_queue by_age; /* the candidates */
	/* The last stretch of a chain to leave: the page before it, and its own last page. */
	uint32_t gap_start, gap_end;
};

/* NULL unless the page is resident here. Good until one of the calls below. */
static inline struct resident *residents_find(const struct residents *residents, uint32_t page)
{
	uint32_t index;

	if (page == NO_PAGE)
		return NULL;
	index = usage_of(residents->policy, page)->index;
	if (index >= residents->count || residents->all[index].page != page)
		return NULL;
	return &residents->all[index];
}

/* The array has room. */
void residents_add(struct residents *residents, uint32_t page);
void residents_remove(struct residents *residents, uint32_t page);
void residents_park(struct residents *residents, uint32_t page);
void residents_unpark(struct residents *residents, uint32_t page);

/* The policy has `kin`. A parent that would close a circle is ignored. */
void residents_set_parent(struct residents *residents, uint32_t page, uint32_t parent);

/* With the end of every chain parked, a parent has to go: the one nearest to such an end. */
uint32_t residents_last_parent(const struct residents *residents);

/* Looks at the next parent in turn, whose last child may have left from another priority's set. */
void residents_review(struct residents *residents);

#endif
