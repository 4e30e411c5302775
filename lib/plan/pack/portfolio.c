// SPDX-License-Identifier: MIT
#include "plan/pack/portfolio.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "plan/pack/simple.h"

int pack_portfolio(const struct problem *problem, struct goal *goal, uint64_t *offsets)
{
	uint64_t *other;
	int ret = pack_greedy(problem, offsets);

	goal->proved = problem->bound;
	if (ret || problem_height(problem, offsets) <= goal->enough)
		return ret;
	other = calloc(problem->count, sizeof(*other));
	if (!other)
		return fail_no_memory();
	ret = pack_groups(problem, other);
	if (!ret && problem_height(problem, other) < problem_height(problem, offsets))
		memcpy(offsets, other, problem->count * sizeof(*other));
	free(other);
	return ret;
}
