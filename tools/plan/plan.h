/* SPDX-License-Identifier: MIT */
/* What the parts of `vramp plan` share. */
#ifndef TOOLS_PLAN_PLAN_H
#define TOOLS_PLAN_PLAN_H

#include <vramp/plan.h>

#include "tools/plan/buffer_file.h"
#include "tools/plan/graph_file.h"

struct planned_graph {
	const struct graph_file *file;
	const struct vramp_plan *plan;
	struct vramp_plan_info info;
};

/* describe.c */
/* The slots, in their order, as buffers with distinct names. Returns their offsets, to free(). */
uint64_t *describe_slots(const struct planned_graph *planned, struct buffer_list *list);
/* Adds the graph's own fields to the report. */
void describe_in_json(const struct planned_graph *planned, json_t *report);
void describe_in_text(const struct planned_graph *planned);

#endif
