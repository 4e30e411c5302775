// SPDX-License-Identifier: MIT
#include "plan/pack/portfolio.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/numbers.h"
#include "plan/pack/repair.h"

#include "plan/pack/simple.h"
#include "plan/pack/skyline.h"

/* Misses after which a round of minimise() ends. */
#define MISSES_PER_ROUND 4

/* Greedy's cost is not counted, and can grow as the square of this. */
#define MOST_FOR_GREEDY 5000

struct portfolio {
	const struct problem *problem;
	struct goal *goal;
	uint64_t *best;
	uint64_t height;
	uint64_t *trial;
};

static bool is_done(const struct portfolio *portfolio)
{
	return portfolio->height <= max_u64(portfolio->goal->enough, portfolio->goal->proved);
}

static void keep_if_lower(struct portfolio *portfolio)
{
	uint64_t height = problem_height(portfolio->problem, portfolio->trial);

	if (height < portfolio->height) {
		portfolio->height = height;
		memcpy(portfolio->best, portfolio->trial,
		       portfolio->problem->count * sizeof(*portfolio->best));
	}
}

static int try_skylines(struct portfolio *portfolio)
{
	const struct problem *problem = portfolio->problem;
	struct effort *effort = &portfolio->goal->effort;
	struct skyline *skyline;
	int ret = skyline_open(problem, &skyline);

	for (size_t i = 0; i < HEURISTIC_COUNT && !ret; i++) {
		effort->spent += skyline_pack(skyline, &heuristics[i], NULL, portfolio->trial);
		if (problem->has_fixed || problem->has_gaps)
			ret = pack_settle(problem, effort->limit, portfolio->trial, &effort->spent);
		if (!ret)
			keep_if_lower(portfolio);
		if (is_done(portfolio) || effort->spent >= effort->limit / 3)
			break;
	}
	skyline_close(skyline);
	return ret;
}

static int try_greedy(struct portfolio *portfolio)
{
	int ret = pack_greedy(portfolio->problem, portfolio->trial);

	if (!ret)
		keep_if_lower(portfolio);
	return ret;
}

static int aim_at(struct portfolio *portfolio, struct repair *repair, uint64_t target,
		  uint64_t patience)
{
	struct goal *goal = portfolio->goal;
	int ret = repair_fit(repair, target, patience, &goal->effort);

	portfolio->height = problem_height(portfolio->problem, portfolio->best);
	if (ret == SEARCH_CANNOT_FIT)
		goal->proved = target + 1;
	return ret;
}

static uint64_t first_patience(const struct problem *problem)
{
	return 1000000 + 100 * (uint64_t)problem->count;
}

static uint64_t more_patience(uint64_t patience)
{
	return 2 * min_u64(patience, INT64_MAX / 2);
}

static int fit_capacity(struct portfolio *portfolio, struct repair *repair)
{
	struct goal *goal = portfolio->goal;
	int ret = SEARCH_GAVE_UP;

	for (uint64_t patience = first_patience(portfolio->problem);
	     ret >= SEARCH_GAVE_UP && !effort_is_spent(&goal->effort);
	     patience = more_patience(patience))
		ret = aim_at(portfolio, repair, goal->enough, patience);
	if (ret == SEARCH_CANNOT_FIT)
		goal->culprit_count = repair_culprits(repair, goal->culprits);
	return ret < 0 ? ret : 0;
}

/* Each round aims at the bound, then bisects between it and the best plan, with more patience. */
static int minimise(struct portfolio *portfolio, struct repair *repair)
{
	struct goal *goal = portfolio->goal;
	uint64_t lowest = max_u64(goal->enough, goal->proved); /* that is worth aiming at */

	for (uint64_t patience = first_patience(portfolio->problem);
	     lowest < portfolio->height && !effort_is_spent(&goal->effort);
	     patience = more_patience(patience)) {
		uint64_t target = lowest, low = lowest;

		for (int misses = 0; misses < MISSES_PER_ROUND && low < portfolio->height &&
				     !effort_is_spent(&goal->effort);) {
			int ret = aim_at(portfolio, repair, target, patience);

			if (ret < 0)
				return ret;
			if (ret != SEARCH_FITS)
				low = target + 1;
			if (ret == SEARCH_CANNOT_FIT || ret == SEARCH_EXHAUSTED)
				lowest = low;
			misses += ret >= SEARCH_GAVE_UP;
			target = low + (portfolio->height - low) / 2;
		}
	}
	return 0;
}

static int improve(struct portfolio *portfolio)
{
	struct repair *repair;
	int ret = repair_open(portfolio->problem, portfolio->best, &repair);

	if (!ret)
		ret = portfolio->goal->strict ? fit_capacity(portfolio, repair)
					      : minimise(portfolio, repair);
	repair_close(repair);
	return ret;
}

int pack_portfolio(const struct problem *problem, struct goal *goal, uint64_t *offsets)
{
	struct portfolio portfolio = {
		.problem = problem,
		.goal = goal,
		.height = UINT64_MAX,
		.trial = calloc(problem->count, sizeof(*offsets)),
	};
	int ret = portfolio.trial ? 0 : fail_no_memory();

	portfolio.best = offsets;
	goal->proved = problem->bound;
	if (!ret)
		ret = try_skylines(&portfolio);
	if (!ret && !is_done(&portfolio) && problem->count <= MOST_FOR_GREEDY)
		ret = try_greedy(&portfolio);
	free(portfolio.trial);
	if (!ret && !is_done(&portfolio) && !effort_is_spent(&goal->effort))
		ret = improve(&portfolio);
	return ret;
}
