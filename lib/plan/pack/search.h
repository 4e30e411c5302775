/* SPDX-License-Identifier: MIT */
/* The exact search: do the items fit in a capacity? */
#ifndef PLAN_PACK_SEARCH_H
#define PLAN_PACK_SEARCH_H

#include "plan/pack/problem.h"

enum outcome {
	SEARCH_FITS,
	SEARCH_CANNOT_FIT,
	/* All that it can build was tried, but items with overhangs might still interlock. */
	SEARCH_EXHAUSTED,
	SEARCH_GAVE_UP,
	SEARCH_TOO_LARGE, /* for the work or the memory allowed */
};

/* What the steps of one plan share. */
struct effort {
	uint64_t spent;
	uint64_t limit;
	uint64_t random;
};

static inline bool effort_is_spent(const struct effort *effort)
{
	return effort->spent >= effort->limit;
}

/* Whether a search could come even once to an end. If not, it gives SEARCH_TOO_LARGE at once. */
bool search_is_within_reach(const struct problem *problem, uint64_t patience);

/*
 * Spends about `patience` of the effort at most. Returns an outcome or -ENOMEM.
 * The offsets are overwritten, and are a plan only with SEARCH_FITS.
 */
int search_fit(const struct problem *problem, uint64_t capacity, uint64_t patience,
	       struct effort *effort, uint64_t *offsets);

#endif
