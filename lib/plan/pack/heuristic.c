// SPDX-License-Identifier: MIT
/* The scores by which a skyline chooses among items. */
#include "plan/pack/packers.h"

const struct heuristic heuristics[HEURISTIC_COUNT] = {
	{ .load_power = 2, .size_eighths = 1 },
	{ .step = 8 },
	{ .load_power = 1, .size_eighths = 1, .step = 3 },
	{ .load_power = 1, .step = 12 },
	{ .load_power = 1, .size_eighths = 4, .step = 6 },
	{ .size_eighths = 8 },
	{ .load_power = 2, .size_eighths = 8 },
};

struct heuristic heuristic_at_random(uint64_t *random)
{
	struct heuristic heuristic;

	heuristic.load_power = score_noise(random, 3);
	heuristic.size_eighths = score_noise(random, 3);
	heuristic.step = score_noise(random, 16);
	heuristic.noise = 4;
	heuristic.seed = *random;
	return heuristic;
}

/* A byte left empty costs more in a section that has fewer to spare. These are running sums. */
static void add_up_prices(const struct heuristic *heuristic, const struct problem *problem,
			  uint64_t *prices)
{
	uint64_t unit = problem->bound / 4096 + 1, percent = problem->bound / unit / 100 + 1;

	prices[0] = 0;
	for (uint32_t s = 0; s < problem->sections; s++) {
		uint64_t spare = (problem->bound - problem->load[s]) / unit, price = 1 << 24;

		for (int i = 0; i < heuristic->load_power; i++)
			price = price * percent / (percent + spare);
		prices[s + 1] = prices[s] + price;
	}
}

void heuristic_score(const struct heuristic *heuristic, const struct problem *problem,
		     uint64_t *prices, uint32_t *scores)
{
	uint64_t random = heuristic->seed;

	add_up_prices(heuristic, problem, prices);
	for (uint32_t i = 0; i < problem->count; i++) {
		const struct item *item = &problem->items[i];

		scores[i] = 1 + score_of(prices[item->end] - prices[item->first]) +
			    score_of(item->size) * heuristic->size_eighths / 8 +
			    score_noise(&random, heuristic->noise * (DOUBLING / 256));
	}
}
