// SPDX-License-Identifier: MIT
/* Joins the graphs into one pass, and decides which values need room in the plan. */
#include <inttypes.h>
#include <string.h>
#include <vramp/page.h>

#include "plan/plan.h"

static bool keeps_shapes(const struct planner *planner, enum direction direction)
{
	return direction == BACKWARD && (planner->options.flags & VRAMP_PLAN_KEEP_SHAPE_ONLY);
}

static int check_agreement(const struct vramp_plan *plan, uint32_t later, uint32_t earlier)
{
	const struct value *asked = plan_value(plan, later), *made = plan_value(plan, earlier);
	uint64_t bytes = plan_value_bytes(plan, later);
	const char *what = NULL;

	if (is_weight(plan, later) &&
	    (!is_weight(plan, earlier) || memcmp(&asked->page, &made->page, sizeof(made->page))))
		what = "page";
	else if (asked->colour && asked->colour != made->colour)
		what = "colour";
	else if (asked->alignment > made->alignment)
		what = "alignment";
	else if (bytes != plan_value_bytes(plan, earlier) && !made->links.count)
		what = "size";
	if (what)
		return fail(EINVAL, "the input '%s' of step %u is '%s' of step %u, with another %s",
			    plan_value_name(plan, later), plan_value_step(plan, later),
			    plan_value_name(plan, earlier), plan_value_step(plan, earlier), what);
	return 0;
}

static int bind_names(struct vramp_plan *plan)
{
	const struct half *backward = &plan->halves[BACKWARD];
	uint32_t inputs = backward->graph ? backward->graph->nodes[0].outputs.count : 0;
	int ret = 0;

	for (uint32_t value = 0; value < plan->info.values; value++)
		plan->canonical[value] = value;
	for (uint32_t i = 0; !ret && i < inputs; i++) {
		uint32_t same =
			graph_lookup(plan->halves[FORWARD].graph, value_name(backward->graph, i));

		if (same == VRAMP_NO_VALUE)
			continue;
		plan->canonical[backward->value + i] = same;
		ret = check_agreement(plan, backward->value + i, same);
	}
	return ret;
}

/* Tied weights are inputs that name one page. */
static int bind_pages(struct planner *planner)
{
	struct vramp_plan *plan = planner->plan;
	SCOPED_ARRAYS(scratch);
	struct keyed *pages = arrays_add(&scratch, plan->info.values, sizeof(*pages));
	size_t count = 0;
	int ret = 0;

	if (!pages)
		return -ENOMEM;
	for (uint32_t value = 0; value < plan->info.values; value++) {
		struct vramp_key page = plan_value(plan, value)->page;

		if (is_weight(plan, value) && plan->canonical[value] == value)
			pages[count++] = (struct keyed){ page.high, page.low, value };
	}
	order_sort(pages, count);
	for (size_t i = 1; !ret && i < count; i++) {
		if (pages[i - 1].major != pages[i].major || pages[i - 1].minor != pages[i].minor)
			continue;
		plan->canonical[pages[i].index] = plan->canonical[pages[i - 1].index];
		ret = check_agreement(plan, pages[i].index, plan->canonical[pages[i].index]);
	}
	for (uint32_t value = 0; value < plan->info.values; value++)
		plan->canonical[value] = plan->canonical[plan->canonical[value]];
	if (count)
		planner->options.alignment =
			max_u64(planner->options.alignment, VRAMP_PAGE_ALIGNMENT);
	return ret;
}

static void touch(struct planner *planner, enum direction direction)
{
	struct vramp_plan *plan = planner->plan;
	const struct half *half = &plan->halves[direction];
	bool shapes_too = keeps_shapes(planner, direction);

	if (!half->graph)
		return;
	lives_touch(half->graph, half->step, shapes_too, plan->lives + half->value);
	for (size_t i = 0; i < half->graph->input_count; i++) {
		uint32_t input = half->graph->inputs[i];

		plan->inputs[half->input + i] =
			(input & SHAPE_ONLY) && !shapes_too
				? VRAMP_NO_VALUE
				: plan->canonical[half->value + (input & ~SHAPE_ONLY)];
	}
}

static int keep_named(struct planner *planner)
{
	struct vramp_plan *plan = planner->plan;

	if (planner->options.keep_count && !planner->options.keep)
		return fail(EINVAL, "the array of values to keep is NULL");
	for (size_t i = 0; i < planner->options.keep_count; i++) {
		uint32_t value;
		int ret = vramp_plan_find(plan, planner->options.keep[i], &value);

		if (ret)
			return fail(-ret, "cannot keep a value: %s", vramp_error_message());
		value = plan->canonical[value];
		plan->lives[value].last = plan->info.steps - 1;
		plan->values[value].saved = true;
		/* Like an output, a kept weight is read where the plan cannot see. */
		plan->lives[value].output |= is_weight(plan, value);
	}
	return 0;
}

/* Backward goes first, since what it reads outlives forward, and so do the sources of that. */
static int extend(struct planner *planner, enum direction direction)
{
	struct vramp_plan *plan = planner->plan;
	const struct half *half = &plan->halves[direction];
	SCOPED_ARRAYS(scratch);
	uint32_t *link_last;

	if (!half->graph)
		return 0;
	link_last = arrays_add(&scratch, half->graph->link_count, sizeof(*link_last));
	if (!link_last)
		return -ENOMEM;
	lives_extend(half->graph, plan->lives + half->value, link_last);
	for (uint32_t i = 0; i < half->graph->nodes[0].outputs.count; i++) {
		uint32_t input = half->value + i, same = plan->canonical[input];

		if (plan->lives[input].last == half->step)
			continue;
		life_join(&plan->lives[same], plan->lives[input]);
		plan->values[same].saved |= direction == BACKWARD;
	}
	return holds_collect(planner, direction, link_last);
}

static enum vramp_place place_of(const struct vramp_plan *plan, uint32_t value)
{
	if (is_weight(plan, value))
		return plan->lives[value].output ? VRAMP_PLACE_RESIDENT : VRAMP_PLACE_UNUSED;
	if (plan_value(plan, value)->links.count)
		return VRAMP_PLACE_ALIAS;
	if (!plan_value(plan, value)->step)
		return VRAMP_PLACE_INPUT;
	return plan->lives[value].output ? VRAMP_PLACE_OUTPUT : VRAMP_PLACE_ARENA;
}

static uint64_t room_for(const struct planner *planner, uint32_t value,
			 const struct vramp_plan *at_least)
{
	const struct vramp_plan *plan = planner->plan;
	uint64_t bytes = plan_value_bytes(plan, value);

	switch (plan->values[value].place) {
	case VRAMP_PLACE_ARENA:
		if (at_least)
			bytes = max_u64(bytes, at_least->values[value].room);
		return align_up(bytes, planner->options.alignment);
	case VRAMP_PLACE_STREAMED:
	case VRAMP_PLACE_RESIDENT:
		return align_up(max_u64(bytes, 1), plan->values[value].alignment);
	default:
		return 0;
	}
}

static int find_room(struct planner *planner)
{
	const struct vramp_plan *at_least = planner->options.at_least;
	struct vramp_plan *plan = planner->plan;
	uint64_t total = 0;

	if (at_least && !plan_has_structure(at_least, plan->halves[FORWARD].graph,
					    plan->halves[BACKWARD].graph))
		at_least = NULL;
	plan->info.alignment = planner->options.alignment;
	for (uint32_t value = 0; value < plan->info.values; value++) {
		struct placed *placed = &plan->values[value];

		placed->alignment =
			max_u64(plan_value(plan, value)->alignment, planner->options.alignment);
		if (plan->canonical[value] != value)
			continue;
		placed->room = room_for(planner, value, at_least);
		if (placed->room > INT64_MAX - total)
			return fail(EOVERFLOW,
				    "the sizes overflow at '%s', of %" PRIu64
				    " bytes: together they must stay below 2^63",
				    plan_value_name(plan, value), plan_value_bytes(plan, value));
		total += placed->room;
		if (placed->room || placed->place == VRAMP_PLACE_ARENA)
			plan->info.alignment = max_u64(plan->info.alignment, placed->alignment);
		if (placed->place == VRAMP_PLACE_RESIDENT)
			planner->pinned_bytes += placed->room;
	}
	return 0;
}

int pass_prepare(struct planner *planner)
{
	struct vramp_plan *plan = planner->plan;
	int ret = bind_names(plan) ?: bind_pages(planner);

	if (ret)
		return ret;
	touch(planner, FORWARD);
	touch(planner, BACKWARD);
	ret = keep_named(planner) ?: extend(planner, BACKWARD) ?: extend(planner, FORWARD);
	if (ret)
		return ret;
	for (uint32_t value = 0; value < plan->info.values; value++)
		plan->values[value].place = place_of(plan, value);
	holds_merge(planner);
	return find_room(planner);
}
