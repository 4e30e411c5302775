/* SPDX-License-Identifier: MIT */
/* The inside of a graph. */
#ifndef PLAN_GRAPH_H
#define PLAN_GRAPH_H

#include <stdatomic.h>
#include <vramp/graph.h>

#include "base/array.h"
#include "base/error.h"
#include "base/keys.h"
#include "base/numbers.h"
#include "plan/names.h"
#include "plan/order.h"

#define LARGEST_ALIGNMENT (UINT64_C(1) << 32)
/* Beside a value's index among a node's inputs. */
#define SHAPE_ONLY (UINT32_C(1) << 31)

struct range {
	uint32_t first, count;
};

/* Values and nodes have no padding and no sizes, so that structures compare and hash as bytes. */
struct value {
	struct vramp_key page;
	uint64_t alignment;
	uint32_t name, step, colour, flags;
	/* What it may alias. Outputs that may alias every input of their node share one range. */
	struct range links;
};

/* The steps that make the inputs and read the outputs are nodes too. */
struct node {
	uint32_t op;
	struct range inputs, outputs, links;
};

struct life {
	uint32_t last;
	bool output; /* it, or an alias of it, is an output */
};

enum graph_state {
	GRAPH_OPEN,
	GRAPH_BROKEN,
	GRAPH_FINISHED
};

struct vramp_graph {
	atomic_size_t holds;
	enum graph_state state;

	struct names names;
	struct value *values;
	uint64_t *bytes; /* for each value */
	struct node *nodes;
	uint32_t *inputs; /* of all nodes */
	uint32_t *links;
	size_t value_count, node_count, input_count, link_count;
	size_t value_capacity, bytes_capacity, node_capacity, input_capacity, link_capacity;

	struct key_table by_name; /* a value's id is its index */

	/* The first name read before its definition. Only the end shows whether it has one. */
	uint32_t early_name, early_step;

	/* Once finished: */
	struct arrays arrays;
	struct vramp_key structure;
	struct life *lives;
	struct range *sets; /* for each value; sources.c explains them */
	uint32_t *members;
};

static inline const char *value_name(const struct vramp_graph *graph, uint32_t value)
{
	return names_get(&graph->names, graph->values[value].name);
}

static inline bool is_alias(const struct vramp_graph *graph, uint32_t value)
{
	return graph->values[value].links.count;
}

/* Taking such a run as one keeps the work linear where every output aliases every input. */
static inline bool shares_links_with_previous(const struct vramp_graph *graph, uint32_t value)
{
	return is_alias(graph, value) && is_alias(graph, value - 1) &&
	       graph->values[value].links.first == graph->values[value - 1].links.first;
}

/* graph.c */
struct vramp_graph *graph_hold(const struct vramp_graph *graph);
int graph_check_finished(const struct vramp_graph *graph);
int graph_check_value(const struct vramp_graph *graph, uint32_t value);
/* VRAMP_NO_VALUE if there is none. */
uint32_t graph_lookup(const struct vramp_graph *graph, const char *name);
/* Enters the newest value in the table of names. */
int graph_index_value(struct vramp_graph *graph);
struct vramp_key graph_hash_structure(const struct vramp_graph *graph);
bool graph_same_structure(const struct vramp_graph *a, const struct vramp_graph *b);

/* lifetimes.c */
void life_join(struct life *life, struct life other);
/* Each value's own last read, with the graph's steps counted from `base`. */
void lives_touch(const struct vramp_graph *graph, uint32_t base, bool shapes_too,
		 struct life *lives);
/* Extends lives to their sources. `link_last`, unless NULL, gets the last use of each link. */
void lives_extend(const struct vramp_graph *graph, struct life *lives, uint32_t *link_last);

/* sources.c */
int sources_prepare(struct vramp_graph *graph);
/* The owner itself, an alias's only source, or VRAMP_NO_VALUE. */
uint32_t sources_only(const struct vramp_graph *graph, uint32_t value);

#endif
