/* SPDX-License-Identifier: MIT */
/* Lowest floor first: a good plan of any size, from the bottom up and with no second thoughts. */
#ifndef PLAN_PACK_SKYLINE_H
#define PLAN_PACK_SKYLINE_H

#include "plan/pack/heuristic.h"

/* About what a pass costs, in steps of the work limit. */
#define SKYLINE_WORK_PER_ITEM UINT64_C(3000)

struct skyline;

int skyline_open(const struct problem *problem, struct skyline **out);
void skyline_close(struct skyline *skyline);

/*
 * Again and again, the lowest segment takes the best item that lies within it, if possible across
 * its section with the most bytes still to place. It pays no heed to gaps or fixed offsets. The
 * segments start at each section's `ground`, or at 0 if that is NULL. Returns the work that it
 * spent.
 */
uint64_t skyline_pack(struct skyline *skyline, const struct heuristic *heuristic,
		      const uint64_t *ground, uint64_t *offsets);

#endif
