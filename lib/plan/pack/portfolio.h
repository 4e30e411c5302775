/* SPDX-License-Identifier: MIT */
/* The default algorithm: quick plans first, then a search for as long as the work allows. */
#ifndef PLAN_PACK_PORTFOLIO_H
#define PLAN_PACK_PORTFOLIO_H

#include "plan/pack/search.h"

struct goal {
	uint64_t enough; /* stop at a plan no higher than this */
	bool strict;	 /* a higher plan is of no use, so stop too if there can be none so low */
	struct effort effort;
	uint64_t proved; /* out: no plan is lower */
	/* Out, if the search proves that a strict goal cannot be met: the buffers of that proof. */
	uint32_t *culprits;
	uint32_t culprit_count;
};

int pack_portfolio(const struct problem *problem, struct goal *goal, uint64_t *offsets);

#endif
