// SPDX-License-Identifier: MIT
/* Lifetimes: a value lasts until the last read of it, or of anything that may alias it. */
#include "plan/graph.h"

void lives_touch(const struct vramp_graph *graph, uint32_t base, bool shapes_too,
		 struct life *lives)
{
	for (uint32_t step = 0; step < graph->node_count; step++) {
		const struct node *node = &graph->nodes[step];
		struct life now = { .last = base + step };

		for (uint32_t i = 0; i < node->outputs.count; i++)
			lives[node->outputs.first + i] = now;
		now.output = step == graph->node_count - 1;
		for (uint32_t i = 0; i < node->inputs.count; i++) {
			uint32_t input = graph->inputs[node->inputs.first + i];

			if (shapes_too || !(input & SHAPE_ONLY))
				lives[input & ~SHAPE_ONLY] = now;
		}
	}
}

void life_join(struct life *life, struct life other)
{
	life->last = max_u64(life->last, other.last);
	life->output |= other.output;
}

/* Links point to earlier values, so one sweep from the last value settles them all. */
void lives_extend(const struct vramp_graph *graph, struct life *lives, uint32_t *link_last)
{
	struct life joined = { 0 };

	for (uint32_t value = graph->value_count; value--;) {
		struct range links = graph->values[value].links;

		life_join(&joined, lives[value]);
		if (shares_links_with_previous(graph, value))
			continue;
		for (uint32_t link = links.first; link < links.first + links.count; link++) {
			life_join(&lives[graph->links[link]], joined);
			if (link_last)
				link_last[link] = joined.last;
		}
		joined = (struct life){ 0 };
	}
}
