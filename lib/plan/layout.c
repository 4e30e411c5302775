// SPDX-License-Identifier: MIT
/*
 * Finds a schedule that packs within the budget. Two layouts do not depend on the budget: all
 * weights resident, and all loaded at the last moment. The smaller is the smallest budget that
 * works, and is what any larger budget can fall back on.
 */
#include <inttypes.h>

#include "plan/plan.h"

#define ATTEMPTS 10
/* A schedule that is hard to pack is better loosened than searched. */
#define ATTEMPT_WORK UINT64_C(20000000)

struct layout {
	struct vramp_packing *packing;
	uint64_t bytes;	    /* of the arena and the resident weights */
	struct error error; /* why it misses its capacity */
};

static struct vramp_pack_options pack_options(const struct planner *planner)
{
	return (struct vramp_pack_options){
		.size = sizeof(struct vramp_pack_options),
		.algorithm = planner->options.algorithm,
		.capacity = planner->options.capacity ?: VRAMP_NO_BUDGET,
		.work_limit = planner->options.work_limit,
	};
}

static struct vramp_packing_info info_of(const struct vramp_packing *packing)
{
	struct vramp_packing_info info = { .size = sizeof(info) };

	vramp_packing_info(packing, VRAMP_ALL_COLOURS, &info);
	return info;
}

/* Missing the capacity is noted in the layout, and is no failure here. */
static int pack(const struct vramp_plan *plan, bool device, struct vramp_pack_options options,
		struct layout *layout)
{
	int ret = slots_pack(plan, device, &options, &layout->packing);

	if (!layout->packing)
		return ret;
	error_save(&layout->error, ret);
	layout->bytes = info_of(layout->packing).arena_bytes + plan->info.resident_bytes;
	return 0;
}

static void set_uniformly(struct planner *planner, bool kept)
{
	schedule_uniformly(planner, kept);
	slots_set_loads(planner);
}

static int attempt(struct planner *planner, uint64_t slack, struct layout *layout)
{
	struct vramp_pack_options options = pack_options(planner);
	uint64_t budget = planner->options.budget, room;

	schedule_under(planner, budget - slack);
	slots_set_loads(planner);
	room = budget - planner->plan->info.resident_bytes;
	options.capacity = min_u64(planner->options.capacity, room) ?: VRAMP_NO_BUDGET;
	options.work_limit = options.work_limit ?: ATTEMPT_WORK;
	return pack(planner->plan, true, options, layout);
}

/*
 * Live bytes under the budget may still not pack into it, so each miss lowers the ceiling. Leaves
 * the layout without a packing if none fits.
 */
static int fit_budget(struct planner *planner, struct layout *layout)
{
	uint64_t budget = planner->options.budget, slack = 0;
	SCOPED_ARRAYS(scratch);
	int ret = schedule_prepare(planner, &scratch);

	for (int left = ATTEMPTS - 1; !ret && left >= 0; left--) {
		ret = attempt(planner, slack, layout);
		if (ret || !layout->error.code)
			break;
		slack += max_u64(layout->bytes, budget) - budget;
		slack = min_u64(max_u64(slack, budget >> left), budget);
		vramp_packing_close(layout->packing);
		layout->packing = NULL;
	}
	return ret;
}

static int adopt(struct vramp_plan *plan, struct layout *layout)
{
	plan->device = layout->packing;
	plan->info.arena_bytes = info_of(layout->packing).arena_bytes;
	layout->packing = NULL;
	return layout->error.code ? error_restore(&layout->error) : 0;
}

/* Weights that are not on the device at the activations' peak are loaded at least once. */
static uint64_t least_streamed(const struct planner *planner, uint64_t activations)
{
	const struct vramp_plan *plan = planner->plan;
	uint64_t bytes = activations + planner->pinned_bytes;

	for (size_t i = 0; i < planner->hold_count; i++) {
		if (planner->holds[i].previous >= i)
			bytes += plan_value_bytes(plan, planner->holds[i].value);
	}
	return bytes - min_u64(bytes, planner->options.budget);
}

/* Any plan is still valid with its loads put off to the last moment, so that layout bounds all. */
static uint64_t least_possible(const struct planner *planner, const struct layout *resident,
			       const struct layout *streamed)
{
	struct vramp_packing_info info = info_of(streamed->packing ?: resident->packing);

	return planner->pinned_bytes + (info.optimal ? info.arena_bytes : info.lower_bound_bytes);
}

static int choose(struct planner *planner, struct layout *resident, struct layout *streamed)
{
	struct vramp_plan *plan = planner->plan;
	bool streams = streamed->packing && !streamed->error.code && !resident->error.code &&
		       streamed->bytes < resident->bytes;
	struct layout *smallest = streams ? streamed : resident, fitted = { 0 };
	uint64_t budget = planner->options.budget;
	int ret;

	plan->info.smallest_budget_bytes = smallest->bytes;
	if (budget >= resident->bytes || resident->error.code) {
		set_uniformly(planner, true);
		return adopt(plan, resident);
	}
	if (budget < smallest->bytes) {
		bool proved = budget < least_possible(planner, resident, streamed);

		set_uniformly(planner, !streams);
		adopt(plan, smallest);
		return fail(proved ? ENOSPC : ETIME,
			    "%s a budget of %" PRIu64
			    " bytes%s: the smallest budget that works is %" PRIu64,
			    proved ? "the graph cannot fit" : "gave up on fitting", budget,
			    streamed->error.code ? ", as streaming outgrows the capacity" : "",
			    smallest->bytes);
	}
	plan->info.least_streamed_bytes =
		least_streamed(planner, info_of(resident->packing).lower_bound_bytes);
	ret = fit_budget(planner, &fitted);
	if (ret || fitted.packing)
		return ret ?: adopt(plan, &fitted);
	set_uniformly(planner, false);
	return adopt(plan, streamed);
}

int layout_choose(struct planner *planner)
{
	struct layout others = { 0 }, resident = { 0 }, streamed = { 0 };
	struct vramp_pack_options options = pack_options(planner);
	struct vramp_plan *plan = planner->plan;
	int ret;

	set_uniformly(planner, true);
	ret = pack(plan, false, options, &others) ?: pack(plan, true, options, &resident);
	plan->others = others.packing;
	if (!ret && planner->hold_count && !resident.error.code) {
		set_uniformly(planner, false);
		ret = pack(plan, true, options, &streamed);
	}
	if (!ret)
		ret = choose(planner, &resident, &streamed);
	if (!ret && others.error.code)
		ret = error_restore(&others.error);
	vramp_packing_close(resident.packing);
	vramp_packing_close(streamed.packing);
	return ret;
}
