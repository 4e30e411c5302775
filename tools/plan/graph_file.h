/* SPDX-License-Identifier: MIT */
/* A graph in JSON, as doc/planning.md describes it. */
#ifndef TOOLS_PLAN_GRAPH_FILE_H
#define TOOLS_PLAN_GRAPH_FILE_H

#include <jansson.h>
#include <vramp/graph.h>

#include "tools/input.h"

struct graph_file {
	struct vramp_graph *forward;
	struct vramp_graph *backward; /* may be NULL */
	const char **keep;
	size_t keep_count;
	json_t *kept; /* owns those names */
};

/* Whether the text is meant as a graph. Takes nothing. */
bool graph_file_recognised(const struct input *input);

/*
 * Call input_expect_text() first, and graph_file_close() whatever this returns: 0, or EXIT_FAILURE
 * after naming the line or the value at fault.
 */
int graph_file_read(struct input *input, struct graph_file *file);
void graph_file_close(struct graph_file *file);

#endif
