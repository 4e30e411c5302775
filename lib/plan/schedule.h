/* SPDX-License-Identifier: MIT */
/* Decides, for the gap before each hold, whether the weight stays or when its load starts. */
#ifndef PLAN_SCHEDULE_H
#define PLAN_SCHEDULE_H

#include "plan/levels.h"
#include "plan/plan.h"

struct scheduler {
	struct planner *planner;
	uint64_t *needed; /* at each step: activations, pinned weights and holds */
	struct levels levels;
	uint32_t *by_worth; /* holds, those whose gap is best kept first */
	uint32_t *by_step;
	uint32_t *loads; /* the holds that are not kept, by step */
	size_t load_count;
};

/* Call scheduler_free() whatever this returns. */
int scheduler_init(struct scheduler *scheduler, struct planner *planner);
void scheduler_free(struct scheduler *scheduler);

/* Every weight stays; or none does, and each is loaded at the step that needs it. */
void schedule_uniformly(struct planner *planner, bool kept);

/* Adds nothing to a step that would take its live bytes over `ceiling`. */
void schedule_under(struct scheduler *scheduler, uint64_t ceiling);

/* The steps from `from` forwards to `to`, round the end of the pass if need be. */
static inline uint32_t steps_between(const struct vramp_plan *plan, uint32_t from, uint32_t to)
{
	return to >= from ? to - from : plan->info.steps - from + to;
}

static inline uint32_t step_before(const struct vramp_plan *plan, uint32_t step, uint32_t count)
{
	return step >= count ? step - count : plan->info.steps - count + step;
}

#endif
