/* SPDX-License-Identifier: MIT */
/* Lowest floor first: a good plan of any size, from the bottom up and with no second thoughts. */
#ifndef PLAN_PACK_SKYLINE_H
#define PLAN_PACK_SKYLINE_H

#include "plan/pack/problem.h"

struct skyline;

int skyline_open(const struct problem *problem, struct skyline **skyline);
void skyline_close(struct skyline *skyline);

/*
 * Again and again, the lowest ledge takes the item of the highest score that lies within it, if
 * possible across its section with the most bytes still to place. Scores are not 0.
 * It pays no heed to gaps or fixed offsets. Returns the work that it spent.
 */
uint64_t skyline_pack(struct skyline *skyline, const uint32_t *scores, uint64_t *offsets);

#endif
