// SPDX-License-Identifier: MIT
/* The default algorithm: quick plans first, then a search for as long as the work allows. */
#include <string.h>

#include "plan/pack/pack.h"
#include "plan/pack/packers.h"

/* Misses after which a round of minimise() ends. */
#define MISSES_PER_ROUND 4

/* Greedy's cost is not counted, and can grow as the square of this. */
#define MOST_FOR_GREEDY 5000

struct portfolio {
	const struct problem *problem;
	struct effort effort;
	uint64_t enough; /* stop at a plan no higher than this */
	uint64_t proved; /* no plan is lower */
	uint64_t *best;
	uint64_t height;
};

static bool is_done(const struct portfolio *portfolio)
{
	return portfolio->height <= max_u64(portfolio->enough, portfolio->proved);
}

static void keep_if_lower(struct portfolio *portfolio, const uint64_t *trial)
{
	uint64_t height = problem_height(portfolio->problem, trial);

	if (height < portfolio->height) {
		portfolio->height = height;
		memcpy(portfolio->best, trial, portfolio->problem->count * sizeof(*trial));
	}
}

static int try_quick_plans(struct portfolio *portfolio)
{
	SCOPED_ARRAYS(scratch);
	const struct problem *problem = portfolio->problem;
	struct effort *effort = &portfolio->effort;
	uint64_t *trial = arrays_add(&scratch, problem->count, sizeof(*trial));
	struct skyline *skyline = skyline_new(&scratch, problem);

	if (!skyline)
		return -ENOMEM;
	for (size_t i = 0; i < HEURISTIC_COUNT; i++) {
		effort->spent += skyline_pack(skyline, &heuristics[i], NULL, trial);
		if ((problem->has_fixed || problem->has_gaps) &&
		    pack_settle(problem, effort->limit, trial, &effort->spent))
			return -ENOMEM;
		keep_if_lower(portfolio, trial);
		if (is_done(portfolio) || effort->spent >= effort->limit / 3)
			break;
	}
	if (is_done(portfolio) || problem->count > MOST_FOR_GREEDY)
		return 0;
	if (pack_greedy(problem, trial))
		return -ENOMEM;
	keep_if_lower(portfolio, trial);
	return 0;
}

static int aim_at(struct portfolio *portfolio, struct repair *repair, uint64_t target,
		  uint64_t patience)
{
	int ret = repair_fit(repair, target, patience, &portfolio->effort);

	portfolio->height = problem_height(portfolio->problem, portfolio->best);
	if (ret == SEARCH_CANNOT_FIT)
		portfolio->proved = target + 1;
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

/* A higher plan is of no use, so this also stops once there can be none so low. */
static int fit_capacity(struct portfolio *portfolio, struct repair *repair, struct request *request)
{
	int ret = SEARCH_GAVE_UP;

	for (uint64_t patience = first_patience(portfolio->problem);
	     ret >= SEARCH_GAVE_UP && !effort_is_spent(&portfolio->effort);
	     patience = more_patience(patience))
		ret = aim_at(portfolio, repair, portfolio->enough, patience);
	if (ret == SEARCH_CANNOT_FIT)
		request->blamed = repair_culprits(repair, request->blame);
	return ret < 0 ? ret : 0;
}

/* Each round aims at the bound, then bisects between it and the best plan, with more patience. */
static int minimise(struct portfolio *portfolio, struct repair *repair)
{
	uint64_t lowest =
		max_u64(portfolio->enough, portfolio->proved); /* that is worth aiming at */

	for (uint64_t patience = first_patience(portfolio->problem);
	     lowest < portfolio->height && !effort_is_spent(&portfolio->effort);
	     patience = more_patience(patience)) {
		uint64_t target = lowest, low = lowest;

		for (int misses = 0; misses < MISSES_PER_ROUND && low < portfolio->height &&
				     !effort_is_spent(&portfolio->effort);) {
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

static int improve(struct portfolio *portfolio, struct request *request)
{
	SCOPED_ARRAYS(scratch);
	struct repair *repair = repair_new(&scratch, portfolio->problem, portfolio->best);

	if (!repair)
		return -ENOMEM;
	if (request->capacity == NO_CAPACITY)
		return minimise(portfolio, repair);
	return fit_capacity(portfolio, repair, request);
}

int pack_portfolio(struct arena *arena, struct request *request, const struct problem *problem,
		   uint64_t *offsets)
{
	bool strict = request->capacity != NO_CAPACITY;
	struct portfolio portfolio = {
		.problem = problem,
		.effort.limit = request->work_left,
		.enough = strict ? request->capacity : arena->bound,
		.proved = problem->bound,
		.height = UINT64_MAX,
	};
	int ret;

	portfolio.best = offsets;
	/* A capacity is met by all the colours or by none, so none has work kept back for it. */
	if (request->blamed)
		portfolio.effort.limit = 0;
	else if (!strict)
		portfolio.effort.limit =
			request->work_left / request->buffers_left * problem->count;
	ret = try_quick_plans(&portfolio);
	if (!ret && !is_done(&portfolio) && !effort_is_spent(&portfolio.effort)) {
		ret = improve(&portfolio, request);
		if (request->blamed)
			ret = blame_narrow(request->buffers, request->capacity, &portfolio.effort,
					   request->blame, &request->blamed);
	}
	arena->proved = max_u64(arena->proved, portfolio.proved);
	arena->work = portfolio.effort.spent;
	request->work_left -= min_u64(request->work_left, arena->work);
	return ret;
}
