/* SPDX-License-Identifier: MIT */
/*
 * The inside of a plan. It is made in three stages: pass.c joins the graphs and decides what needs
 * room, layout.c finds a schedule (schedule.c) whose slots (slots.c) pack within the budget, and
 * plan.c keeps the result.
 */
#ifndef PLAN_PLAN_H
#define PLAN_PLAN_H

#include <vramp/plan.h>

#include "plan/graph.h"
#include "plan/levels.h"

enum direction {
	FORWARD,
	BACKWARD,
	DIRECTIONS
};

/* One of the pass's graphs, and where its numbering starts. `graph` is NULL if there is none. */
struct half {
	struct vramp_graph *graph;
	uint32_t step, value, input;
};

struct placed {
	uint64_t room;
	uint64_t alignment;
	uint64_t offset;    /* of a resident weight */
	struct range slots; /* by ascending last step */
	enum vramp_place place;
	bool saved;
};

struct slot {
	uint64_t offset;
	uint32_t value, flags;
	uint32_t first, last;
};

/* A list of slots for each step. */
struct step_lists {
	uint32_t *slots;
	uint32_t *bounds; /* step i's run from bounds[i] to bounds[i + 1] */
};

struct vramp_plan {
	atomic_size_t holds;
	struct arrays arrays;
	struct half halves[DIRECTIONS];
	struct vramp_plan_info info;

	/* For each value. Only those that are their own `canonical` have a place. */
	uint32_t *canonical;
	struct life *lives;
	struct placed *values;
	uint32_t *inputs; /* of all steps, as canonical values */

	/* Those of other colours, then colour 0's activations, then the loads. */
	struct slot *slots;
	uint32_t first_device_slot, first_load;
	struct step_lists starts, needs, carried;

	struct vramp_packing *device, *others;
	struct vramp_heap *heap;
};

/*
 * A run of steps that need a weight, and the gap before it, back to the weight's previous hold.
 * The pass is a loop, so the first hold's gap comes round from the last hold.
 */
struct hold {
	uint32_t value;
	uint32_t first, last;
	uint32_t previous; /* itself, if it is the weight's only hold */
	/* The schedule: the weight either stays through the gap, or loads `lead` steps early. */
	uint32_t lead;
	bool kept;
};

/* What is needed only while planning. */
struct planner {
	struct vramp_plan *plan;
	struct vramp_plan_options options;
	struct hold *holds; /* by value, then by step */
	size_t hold_count, hold_capacity;
	uint64_t pinned_bytes; /* of weights that can never leave */

	/* From schedule_prepare() on: */
	uint64_t *needed; /* at each step: activations, pinned weights and holds */
	struct levels levels;
	uint32_t *by_worth; /* holds, those whose gap is best kept first */
	uint32_t *by_step;
	uint32_t *loads; /* the holds that are not kept, by step */
	size_t load_count;
};

static inline const struct half *half_of_value(const struct vramp_plan *plan, uint32_t value)
{
	return &plan->halves[value >= plan->info.forward_values ? BACKWARD : FORWARD];
}

static inline const struct value *plan_value(const struct vramp_plan *plan, uint32_t value)
{
	const struct half *half = half_of_value(plan, value);

	return &half->graph->values[value - half->value];
}

static inline const char *plan_value_name(const struct vramp_plan *plan, uint32_t value)
{
	const struct half *half = half_of_value(plan, value);

	return value_name(half->graph, value - half->value);
}

static inline uint64_t plan_value_bytes(const struct vramp_plan *plan, uint32_t value)
{
	const struct half *half = half_of_value(plan, value);

	return half->graph->bytes[value - half->value];
}

static inline uint32_t plan_value_step(const struct vramp_plan *plan, uint32_t value)
{
	return half_of_value(plan, value)->step + plan_value(plan, value)->step;
}

static inline bool is_weight(const struct vramp_plan *plan, uint32_t value)
{
	return plan_value(plan, value)->flags & VRAMP_VALUE_PAGE;
}

/* plan.c */
bool plan_has_structure(const struct vramp_plan *plan, const struct vramp_graph *forward,
			const struct vramp_graph *backward);

/* pass.c: fills in the values and inputs, and the planner's holds. */
int pass_prepare(struct planner *planner);

/* holds.c */
int holds_collect(struct planner *planner, enum direction direction, const uint32_t *link_last);
/* Orders and joins them, and marks their weights as streamed. */
void holds_merge(struct planner *planner);

/* schedule.c: for the gap before each hold, whether the weight stays or when its load starts. */
int schedule_prepare(struct planner *planner, struct arrays *arrays);
/* Every weight stays; or none does, and each is loaded at the step that needs it. */
void schedule_uniformly(struct planner *planner, bool kept);
/* Adds nothing to a step that would take its live bytes over `ceiling`. */
void schedule_under(struct planner *planner, uint64_t ceiling);
/* The steps from `from` forwards to `to`, round the end of the pass if need be. */
static inline uint32_t steps_between(const struct vramp_plan *plan, uint32_t from, uint32_t to)
{
	return to >= from ? to - from : plan->info.steps - from + to;
}

static inline uint32_t step_before(const struct vramp_plan *plan, uint32_t step, uint32_t count)
{
	return step >= count ? step - count : plan->info.steps - count + step;
}

/* layout.c: chooses the schedule and the packings. Fails as vramp_plan_create() does. */
int layout_choose(struct planner *planner);

/* slots.c */
int slots_add_activations(struct planner *planner);
/* Replaces the loads with those of the holds' schedule, and sets the bytes that stay and move. */
void slots_set_loads(struct planner *planner);
/* The slot that a value has at a step, or else its next. */
uint32_t slots_find(const struct vramp_plan *plan, uint32_t value, uint32_t step);
int slots_pack(const struct vramp_plan *plan, bool device, const struct vramp_pack_options *options,
	       struct vramp_packing **packing);
/* Takes the offsets from the plan's packings, and makes its lists and its heap trace. */
int slots_settle(const struct planner *planner);

#endif
