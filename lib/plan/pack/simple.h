/* SPDX-License-Identifier: MIT */
/* The packers that make one pass. Each gives an offset to every item. */
#ifndef PLAN_PACK_SIMPLE_H
#define PLAN_PACK_SIMPLE_H

#include "plan/pack/problem.h"

/* End to end, in input order. */
int pack_bump(const struct problem *problem, uint64_t *offsets);

/* Each item joins the group that was freed last, and the groups lie end to end. */
int pack_groups(const struct problem *problem, uint64_t *offsets);

/* By decreasing size, each into the smallest hole that fits. */
int pack_greedy(const struct problem *problem, uint64_t *offsets);

/* In the order of the offsets given, which need not be a plan, each into the lowest hole. */
int pack_settle(const struct problem *problem, uint64_t work_limit, uint64_t *offsets,
		uint64_t *work);

#endif
