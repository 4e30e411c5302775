// SPDX-License-Identifier: MIT
#include "plan/pack/portfolio.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/numbers.h"
#include "plan/pack/repair.h"
#include "plan/pack/score.h"
#include "plan/pack/simple.h"
#include "plan/pack/skyline.h"

#define FIRST_PATIENCE UINT64_C(1000000)

/* Greedy's cost is not counted, and can grow as the square of this. */
#define MOST_FOR_GREEDY 5000

/* What the skyline favours: items that are long, above all where the load is high, and large. */
struct taste {
	uint8_t load_power;
	uint8_t size_eighths;
};

static const struct taste tastes[] = { { 2, 1 }, { 1, 1 }, { 0, 4 }, { 1, 4 }, { 0, 0 }, { 1, 8 } };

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

/* A byte left empty costs more in a section that has fewer to spare. `sums` is for scratch. */
static void score_items(const struct problem *problem, struct taste taste, uint64_t *sums,
			uint32_t *scores)
{
	uint64_t unit = problem->bound / 4096 + 1, margin = problem->bound / unit / 100 + 1;

	for (uint32_t s = 0; s < problem->sections; s++) {
		uint64_t price = UINT64_C(1) << 24;

		for (int i = 0; i < taste.load_power; i++)
			price = price * margin /
				(margin + (problem->bound - problem->load[s]) / unit);
		sums[s + 1] = sums[s] + price;
	}
	for (uint32_t i = 0; i < problem->count; i++) {
		const struct item *item = &problem->items[i];

		scores[i] = 1 + score_of(sums[item->end] - sums[item->first]) +
			    score_of(item->size) * taste.size_eighths / 8;
	}
}

static int try_skylines(struct portfolio *portfolio)
{
	const struct problem *problem = portfolio->problem;
	struct effort *effort = &portfolio->goal->effort;
	uint64_t *sums = calloc(problem->sections + 1, sizeof(*sums));
	uint32_t *scores = calloc(problem->count, sizeof(*scores));
	struct skyline *skyline = NULL;
	int ret = sums && scores ? skyline_open(problem, &skyline) : fail_no_memory();

	for (size_t i = 0; i < ARRAY_SIZE(tastes) && !ret; i++) {
		score_items(problem, tastes[i], sums, scores);
		effort->spent += skyline_pack(skyline, scores, portfolio->trial);
		if (problem->has_fixed || problem->has_gaps)
			ret = pack_settle(problem, portfolio->trial);
		if (!ret)
			keep_if_lower(portfolio);
		if (is_done(portfolio) || effort->spent >= effort->limit / 3)
			break;
	}
	skyline_close(skyline);
	free(sums);
	free(scores);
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

static uint64_t more_patience(uint64_t patience, const struct effort *effort)
{
	return patience +
	       min_u64(patience, effort->limit / 2 - min_u64(patience, effort->limit / 2));
}

static int fit_capacity(struct portfolio *portfolio, struct repair *repair)
{
	struct goal *goal = portfolio->goal;
	int ret = SEARCH_GAVE_UP;

	for (uint64_t patience = FIRST_PATIENCE;
	     ret >= SEARCH_GAVE_UP && !effort_is_spent(&goal->effort);
	     patience = more_patience(patience, &goal->effort))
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

	for (uint64_t patience = FIRST_PATIENCE;
	     lowest < portfolio->height && !effort_is_spent(&goal->effort);
	     patience = more_patience(patience, &goal->effort)) {
		uint64_t target = lowest, low = lowest;

		for (int misses = 0;
		     misses < 4 && low < portfolio->height && !effort_is_spent(&goal->effort);) {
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
