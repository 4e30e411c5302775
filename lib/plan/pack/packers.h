/* SPDX-License-Identifier: MIT */
/* The ways to give an offset to every item of a problem. */
#ifndef PLAN_PACK_PACKERS_H
#define PLAN_PACK_PACKERS_H

#include "plan/pack/problem.h"

/* Heuristics compute in integers, so that a plan is the same on every machine. */
/* Scores are logarithms: adding this doubles what one stands for. */
#define DOUBLING (1 << 16)

/* About log2(value) doublings, and 0 for 0. */
static inline int32_t score_of(uint64_t value)
{
	int zeros = __builtin_clzll(value | 1);

	return (63 - zeros) * DOUBLING + (int32_t)(value << zeros << 1 >> 48);
}

/* From 0 to just below `limit`. The state is any number: a linear congruential generator. */
static inline int32_t score_noise(uint64_t *state, int32_t limit)
{
	*state = *state * UINT64_C(6364136223846793005) + 1;
	return (int32_t)((*state >> 32) * limit >> 32);
}

/* simple.c */
/* End to end, in input order. */
int pack_bump(const struct problem *problem, uint64_t *offsets);
/* Each item joins the group that was freed last, and the groups lie end to end. */
int pack_groups(const struct problem *problem, uint64_t *offsets);

/* holes.c */
/* By decreasing size, each into the smallest hole that fits. */
int pack_greedy(const struct problem *problem, uint64_t *offsets);
/* In the order of the offsets given, which need not be a plan, each into the lowest hole. */
int pack_settle(const struct problem *problem, uint64_t work_limit, uint64_t *offsets,
		uint64_t *work);

/* heuristic.c */
/* What a skyline favours; long items come first in all. No one is best for every problem. */
struct heuristic {
	uint8_t load_power;   /* how much more a section counts for being nearly full */
	uint8_t size_eighths; /* the power of an item's size in its score */
	/* In 256ths of an item's size: a wall so low is levelled, to keep segments wide. */
	uint8_t step;
	uint8_t noise; /* in 256ths of a doubling */
	uint64_t seed;
};

#define HEURISTIC_COUNT 7
extern const struct heuristic heuristics[HEURISTIC_COUNT];

struct heuristic heuristic_at_random(uint64_t *random);

/* Gives each item a score above 0. `prices` is scratch space, for one more than the sections. */
void heuristic_score(const struct heuristic *heuristic, const struct problem *problem,
		     uint64_t *prices, uint32_t *scores);

/* skyline.c */
/* About what a pass costs, in steps of the work limit. */
#define SKYLINE_WORK_PER_ITEM UINT64_C(3000)

struct skyline;

/* NULL when memory runs out. */
struct skyline *skyline_new(struct arrays *arrays, const struct problem *problem);

/*
 * Again and again, the lowest segment takes the best item that lies within it, if possible across
 * its section with the most bytes still to place. It pays no heed to gaps or fixed offsets. The
 * segments start at each section's `ground`, or at 0 if that is NULL. Returns the work spent.
 */
uint64_t skyline_pack(struct skyline *skyline, const struct heuristic *heuristic,
		      const uint64_t *ground, uint64_t *offsets);

/* search.c: do the items fit in a capacity? */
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

/* repair.c */
struct repair;

/* `offsets` is a valid plan, which only the repair may change from now on. It stays valid. */
struct repair *repair_new(struct arrays *arrays, const struct problem *problem, uint64_t *offsets);

/*
 * Brings every peak down to the capacity, giving each search `patience`. Returns an outcome or
 * -ENOMEM. The plan never gets higher.
 */
int repair_fit(struct repair *repair, uint64_t capacity, uint64_t patience, struct effort *effort);

/* After SEARCH_CANNOT_FIT: writes the indexes of buffers that prove it, and returns how many. */
uint32_t repair_culprits(const struct repair *repair, uint32_t *buffers);

/* blame.c */
/*
 * `culprits` holds indexes of buffers that are proved not to fit. It is left with fewer, ascending,
 * of which that is proved too. If the effort suffices, the others fit without any one of them.
 */
int blame_narrow(const struct vramp_buffer *buffers, uint64_t capacity, struct effort *effort,
		 uint32_t *culprits, uint32_t *count);

#endif
