// SPDX-License-Identifier: MIT
/*
 * When each weight must be on the device: at the steps that read it, and for the whole life of any
 * alias of it, since a view is an address that its operator has already handed out.
 */
#include <stdlib.h>

#include "plan/plan.h"

static int add_hold(struct planner *planner, uint32_t value, uint32_t first, uint32_t last)
{
	struct hold hold = { .value = value, .first = first, .last = last };

	if (value == VRAMP_NO_VALUE || !is_weight(planner->plan, value))
		return 0;
	if (planner->hold_count >= VRAMP_GRAPH_MAX)
		return fail(E2BIG, "weights may be used at most %u times", VRAMP_GRAPH_MAX);
	return array_append(planner->holds, planner->hold_count, planner->hold_capacity, hold);
}

int holds_collect(struct planner *planner, enum direction direction, const uint32_t *link_last)
{
	const struct vramp_plan *plan = planner->plan;
	const struct half *half = &plan->halves[direction];
	const uint32_t *inputs = plan->inputs + half->input;
	const uint32_t *canonical = plan->canonical + half->value;
	int ret = 0;

	for (uint32_t i = 0; !ret && i < half->graph->node_count; i++) {
		const struct node *node = &half->graph->nodes[i];
		uint32_t step = half->step + i;

		for (uint32_t at = 0; !ret && at < node->inputs.count; at++)
			ret = add_hold(planner, inputs[node->inputs.first + at], step, step);
		for (uint32_t at = 0; !ret && at < node->links.count; at++)
			ret = add_hold(planner,
				       canonical[half->graph->links[node->links.first + at]], step,
				       link_last[node->links.first + at]);
	}
	return ret;
}

static int compare_holds(const void *a, const void *b)
{
	const struct hold *x = a, *y = b;

	return compare_u64(x->value, y->value) ?: compare_u64(x->first, y->first);
}

void holds_merge(struct planner *planner)
{
	struct hold *holds = planner->holds;
	uint32_t count = 0, oldest = 0;

	if (!planner->hold_count)
		return;
	qsort(holds, planner->hold_count, sizeof(*holds), compare_holds);
	for (size_t i = 0; i < planner->hold_count; i++) {
		struct placed *weight = &planner->plan->values[holds[i].value];
		bool again = weight->place == VRAMP_PLACE_STREAMED;

		if (weight->place == VRAMP_PLACE_RESIDENT)
			continue;
		if (again && holds[i].first <= holds[count - 1].last + 1) {
			holds[count - 1].last = max_u64(holds[count - 1].last, holds[i].last);
			continue;
		}
		if (!again)
			oldest = count;
		weight->place = VRAMP_PLACE_STREAMED;
		holds[count] = holds[i];
		holds[count].previous = count - 1;
		holds[oldest].previous = count++;
	}
	planner->hold_count = count;
}
