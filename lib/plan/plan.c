// SPDX-License-Identifier: MIT
/* A plan's life, and its queries. */
#include "plan/plan.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/abi.h"

#define KNOWN_FLAGS (VRAMP_PLAN_KEEP_SHAPE_ONLY | VRAMP_PLAN_NO_PREFETCH)

#define fail_no_plan() fail(EINVAL, "the plan is NULL")

static int read_options(struct vramp_plan_options *options, const struct vramp_plan_options *theirs)
{
	int ret = abi_read(options, sizeof(*options), theirs);

	if (ret)
		return ret;
	options->alignment = max_u64(options->alignment, 1);
	if (!is_power_of_two(options->alignment) || options->alignment > LARGEST_ALIGNMENT)
		return fail(EINVAL, "the alignment %" PRIu64 " is not a power of two up to 2^32",
			    options->alignment);
	options->budget = abi_budget(options->budget, VRAMP_NO_LIMIT);
	options->capacity = abi_budget(options->capacity, VRAMP_NO_LIMIT);
	return abi_check_flags(options->flags, KNOWN_FLAGS);
}

static int check_graphs(const struct vramp_graph *forward, const struct vramp_graph *backward)
{
	return graph_check_finished(forward) ?: backward ? graph_check_finished(backward) : 0;
}

static int take_graphs(struct vramp_plan *plan, const struct vramp_graph *forward,
		       const struct vramp_graph *backward)
{
	struct vramp_plan_info *info = &plan->info;
	size_t inputs = forward->input_count + (backward ? backward->input_count : 0);

	info->forward_steps = forward->node_count;
	info->forward_values = forward->value_count;
	info->steps = info->forward_steps + (backward ? backward->node_count : 0);
	info->values = info->forward_values + (backward ? backward->value_count : 0);
	plan->halves[FORWARD].graph = graph_hold(forward);
	plan->halves[BACKWARD] = (struct half){ graph_hold(backward), info->forward_steps,
						info->forward_values, forward->input_count };
	plan->canonical = arrays_add(&plan->arrays, info->values, sizeof(*plan->canonical));
	plan->lives = arrays_add(&plan->arrays, info->values, sizeof(*plan->lives));
	plan->values = arrays_add(&plan->arrays, info->values, sizeof(*plan->values));
	plan->inputs = arrays_add(&plan->arrays, inputs, sizeof(*plan->inputs));
	return plan->arrays.error;
}

int vramp_plan_create(const struct vramp_graph *forward, const struct vramp_graph *backward,
		      const struct vramp_plan_options *options, struct vramp_plan **plan)
{
	struct planner planner = { 0 };
	int ret = read_options(&planner.options, options) ?: check_graphs(forward, backward);
	int verdict = 0;

	if (!plan)
		return fail(EINVAL, "the place for the plan is NULL");
	*plan = NULL;
	if (ret)
		return ret;
	planner.plan = calloc(1, sizeof(*planner.plan));
	if (!planner.plan)
		return fail_no_memory();
	planner.plan->holds = 1;
	ret = take_graphs(planner.plan, forward, backward) ?: pass_prepare(&planner);
	if (!ret)
		ret = slots_add_activations(&planner);
	if (!ret) {
		verdict = layout_choose(&planner);
		ret = planner.plan->device ? slots_settle(&planner) : verdict;
	}
	free(planner.holds);
	if (ret)
		vramp_plan_close(planner.plan);
	else
		*plan = planner.plan;
	return ret ?: verdict;
}

struct vramp_plan *vramp_plan_hold(struct vramp_plan *plan)
{
	if (plan)
		atomic_fetch_add(&plan->holds, 1);
	return plan;
}

void vramp_plan_close(struct vramp_plan *plan)
{
	if (!plan || atomic_fetch_sub(&plan->holds, 1) > 1)
		return;
	vramp_heap_close(plan->heap);
	vramp_packing_close(plan->device);
	vramp_packing_close(plan->others);
	arrays_free(&plan->arrays);
	vramp_graph_close(plan->halves[FORWARD].graph);
	vramp_graph_close(plan->halves[BACKWARD].graph);
	free(plan);
}

bool plan_has_structure(const struct vramp_plan *plan, const struct vramp_graph *forward,
			const struct vramp_graph *backward)
{
	return graph_same_structure(plan->halves[FORWARD].graph, forward) &&
	       graph_same_structure(plan->halves[BACKWARD].graph, backward);
}

static int check_sizes(const struct vramp_plan *plan, const struct half *half,
		       const struct vramp_graph *graph)
{
	for (uint32_t i = 0; graph != half->graph && i < graph->value_count; i++) {
		const struct placed *placed;
		uint32_t value;

		if (graph->bytes[i] == half->graph->bytes[i])
			continue;
		value = plan->canonical[half->value + i];
		placed = &plan->values[value];
		if (is_weight(plan, value))
			return fail(EINVAL,
				    "the page of '%s' was planned with %" PRIu64
				    " bytes, not %" PRIu64,
				    value_name(graph, i), half->graph->bytes[i], graph->bytes[i]);
		if (placed->place == VRAMP_PLACE_ARENA && graph->bytes[i] > placed->room)
			return fail(ENOSPC,
				    "'%s' has %" PRIu64 " bytes, and outgrows its slot of %" PRIu64
				    ": plan again",
				    value_name(graph, i), graph->bytes[i], placed->room);
	}
	return 0;
}

int vramp_plan_fits(const struct vramp_plan *plan, const struct vramp_graph *forward,
		    const struct vramp_graph *backward)
{
	int ret = plan ? check_graphs(forward, backward) : fail_no_plan();

	if (ret)
		return ret;
	if (!plan_has_structure(plan, forward, backward))
		return fail(EINVAL, "the graphs differ from the plan's in more than their sizes");
	ret = check_sizes(plan, &plan->halves[FORWARD], forward);
	return ret || !backward ? ret : check_sizes(plan, &plan->halves[BACKWARD], backward);
}

static int check_index(uint32_t index, uint32_t count, const char *what)
{
	if (index >= count)
		return fail(EINVAL, "there is no %s %u: the plan has %u", what, index, count);
	return 0;
}

int vramp_plan_info(const struct vramp_plan *plan, struct vramp_plan_info *info)
{
	return plan ? abi_write(info, &plan->info, sizeof(plan->info)) : fail_no_plan();
}

int vramp_plan_arena(const struct vramp_plan *plan, uint32_t colour,
		     struct vramp_packing_info *info)
{
	struct vramp_packing_info sum = { .optimal = 1 }, part = { .size = sizeof(part) };

	if (!plan)
		return fail_no_plan();
	for (int others = 0; others < 2; others++) {
		if (vramp_packing_info(others ? plan->others : plan->device, colour, &part))
			continue;
		sum.optimal &= part.optimal;
		sum.lower_bound_bytes += part.lower_bound_bytes;
		sum.arena_bytes += part.arena_bytes;
		sum.work += part.work;
	}
	return abi_write(info, &sum, sizeof(sum));
}

const struct vramp_heap *vramp_plan_heap(const struct vramp_plan *plan)
{
	return plan ? plan->heap : NULL;
}

int vramp_plan_step(const struct vramp_plan *plan, uint32_t index, struct vramp_step *step)
{
	int ret = plan ? check_index(index, plan->info.steps, "step") : fail_no_plan();
	struct vramp_step ours = { 0 };
	const struct half *half;
	const struct node *node;

	if (ret)
		return ret;
	half = &plan->halves[index >= plan->info.forward_steps ? BACKWARD : FORWARD];
	node = &half->graph->nodes[index - half->step];
	ours.op = names_get(&half->graph->names, node->op);
	ours.inputs = plan->inputs + half->input + node->inputs.first;
	ours.input_count = node->inputs.count;
	ours.outputs = plan->canonical + half->value + node->outputs.first;
	ours.output_count = node->outputs.count;
	ours.starts = plan->starts.slots + plan->starts.bounds[index];
	ours.start_count = plan->starts.bounds[index + 1] - plan->starts.bounds[index];
	ours.needs = plan->needs.slots + plan->needs.bounds[index];
	ours.need_count = plan->needs.bounds[index + 1] - plan->needs.bounds[index];
	return abi_write(step, &ours, sizeof(ours));
}

int vramp_plan_slot(const struct vramp_plan *plan, uint32_t index, struct vramp_slot *slot)
{
	int ret = plan ? check_index(index, plan->info.slots, "slot") : fail_no_plan();
	struct vramp_slot ours = { 0 };

	if (ret)
		return ret;
	ours.flags = plan->slots[index].flags;
	ours.value = plan->slots[index].value;
	ours.colour = plan_value(plan, ours.value)->colour;
	ours.first = plan->slots[index].first;
	ours.last = plan->slots[index].last;
	ours.offset = plan->slots[index].offset;
	ours.bytes = plan->values[ours.value].room;
	ours.alignment = plan->values[ours.value].alignment;
	ours.page = plan_value(plan, ours.value)->page;
	ours.page_bytes = is_weight(plan, ours.value) ? plan_value_bytes(plan, ours.value) : 0;
	return abi_write(slot, &ours, sizeof(ours));
}

/* A backward input may itself be a forward alias, so this takes two turns at most. */
static uint32_t only_source(const struct vramp_plan *plan, uint32_t value)
{
	while (plan_value(plan, value)->links.count) {
		const struct half *half = half_of_value(plan, value);
		uint32_t source = sources_only(half->graph, value - half->value);

		if (source == VRAMP_NO_VALUE)
			return source;
		value = plan->canonical[half->value + source];
	}
	return value;
}

int vramp_plan_value(const struct vramp_plan *plan, uint32_t value, uint32_t step,
		     struct vramp_placement *placement)
{
	int ret = plan ? check_index(value, plan->info.values, "value") : fail_no_plan();
	struct vramp_placement ours = { 0 };
	const struct placed *placed;

	if (ret || check_index(step, plan->info.steps, "step"))
		return -EINVAL;
	ours.value = value = plan->canonical[value];
	placed = &plan->values[value];
	ours.place = placed->place;
	ours.flags = placed->saved ? VRAMP_PLACEMENT_SAVED : 0;
	ours.source = ours.place == VRAMP_PLACE_ALIAS ? only_source(plan, value) : VRAMP_NO_VALUE;
	ours.colour = plan_value(plan, value)->colour;
	ours.first = plan_value_step(plan, value);
	ours.last = plan->lives[value].last;
	ours.name = plan_value_name(plan, value);
	ours.offset = placed->slots.count ? plan->slots[slots_find(plan, value, step)].offset
					  : placed->offset;
	ours.bytes = plan_value_bytes(plan, value);
	ours.room = placed->room;
	ours.alignment = placed->alignment;
	ours.page = plan_value(plan, value)->page;
	return abi_write(placement, &ours, sizeof(ours));
}

int vramp_plan_find(const struct vramp_plan *plan, const char *name, uint32_t *value)
{
	const struct half *backward;
	int ret;

	if (!plan)
		return fail_no_plan();
	backward = &plan->halves[BACKWARD];
	ret = vramp_graph_find(plan->halves[FORWARD].graph, name, value);
	if (ret != -ENOENT || !backward->graph)
		return ret;
	ret = vramp_graph_find(backward->graph, name, value);
	if (!ret)
		*value += backward->value;
	return ret;
}
