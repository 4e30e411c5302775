/* SPDX-License-Identifier: MIT */
/* The default algorithm: quick plans first, then a search for as long as the work allows. */
#ifndef PLAN_PACK_PORTFOLIO_H
#define PLAN_PACK_PORTFOLIO_H

#include "plan/pack/problem.h"

struct goal {
	uint64_t enough; /* stop at a plan no higher than this */
	bool strict;	 /* a higher plan is of no use, so stop too if there can be none so low */
	uint64_t work_limit;
	uint64_t work;	 /* in and out: steps spent */
	uint64_t proved; /* out: no plan is lower */
};

int pack_portfolio(const struct problem *problem, struct goal *goal, uint64_t *offsets);

#endif
