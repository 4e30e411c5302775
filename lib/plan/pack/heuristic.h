/* SPDX-License-Identifier: MIT */
/* What a skyline favours. No one heuristic is best for every problem, so several are tried. */
#ifndef PLAN_PACK_HEURISTIC_H
#define PLAN_PACK_HEURISTIC_H

#include "plan/pack/problem.h"

/* Long items come first in all of them. */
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

#endif
