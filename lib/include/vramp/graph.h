/* SPDX-License-Identifier: MIT */
/*
 * Graphs: operators in execution order, and from them each value's aliases and lifetime.
 *
 * Step 0 makes the inputs, the nodes count from 1, and the step after the last node reads the
 * outputs. Values count from 0 in order of definition. One thread builds a graph; once finished it
 * never changes, and any thread may use it. After a failure while building it can only be closed.
 */
#ifndef VRAMP_GRAPH_H
#define VRAMP_GRAPH_H

#include <vramp/common.h>

/* Of each in one graph: values, nodes, inputs of nodes, and alias pairs. */
#define VRAMP_GRAPH_MAX (UINT32_C(1) << 30)
#define VRAMP_NO_VALUE UINT32_MAX

struct vramp_graph;

VRAMP_API int vramp_graph_create(struct vramp_graph **graph);
/* A plan keeps its own hold on its graphs. */
VRAMP_API void vramp_graph_close(struct vramp_graph *graph);

enum vramp_value_flag {
	VRAMP_VALUE_PAGE = 1 << 0, /* an input that is a weight: the read-only page `page` */
	/* Results of the analysis, which may not be given: */
	VRAMP_VALUE_ALIAS = 1 << 1,	     /* it may share storage with an earlier value */
	VRAMP_VALUE_OUTPUT_STORAGE = 1 << 2, /* no alias, and an output or a source of one */
};

struct vramp_value {
	const char *name;
	int64_t bytes;	    /* an alias's are not checked against its sources */
	uint64_t alignment; /* a power of two up to 2^32. Default: 1 */
	uint32_t colour;    /* the memory space. Pages and budgets belong to 0. */
	uint32_t flags;
	struct vramp_key page;
};

/* Before the first node. -EEXIST: a name is taken. -EINVAL names the value. -E2BIG. */
VRAMP_API int vramp_graph_add_inputs(struct vramp_graph *graph, const struct vramp_value *inputs,
				     size_t count, size_t value_size);

/* Positions among one node's outputs and inputs. */
struct vramp_alias {
	uint32_t output;
	uint32_t input;
};

enum vramp_node_flag {
	/* Only `aliases` share storage. Without it, every output may alias every input it reads. */
	VRAMP_NODE_ALIASES_KNOWN = 1 << 0,
};

/*
 * The operator "list_pack" makes one list of its inputs. "list_unpack" of such a list gives an
 * alias of each element alone, and of any other list, aliases of all of it.
 */
struct vramp_node {
	uint32_t size;
	uint32_t flags;
	const char *op;
	const char *const *inputs;
	const struct vramp_value *outputs;
	const struct vramp_alias *aliases;
	const uint32_t *shape_only; /* positions of inputs whose bytes the operator does not read */
	uint32_t input_count;
	uint32_t output_count;
	uint32_t alias_count;
	uint32_t shape_only_count;
	size_t value_size; /* of one of `outputs` */
};

/*
 * Appends a step. Fails as vramp_graph_add_inputs() does; -EINVAL also for a position out of range
 * or a list unpacked into another count. An input not yet defined fails vramp_graph_finish().
 */
VRAMP_API int vramp_graph_add_node(struct vramp_graph *graph, const struct vramp_node *node);

/*
 * Names the outputs and analyses the graph, in time and memory linear in its size.
 * -ENOENT: a name is never defined. -ELOOP: a value is read before it is made, as in a cycle.
 */
VRAMP_API int vramp_graph_finish(struct vramp_graph *graph, const char *const *outputs,
				 size_t count);

/* The queries need a finished graph, and fail with -EINVAL otherwise or for a bad index. */

struct vramp_graph_info {
	uint32_t size;
	uint32_t values;
	uint32_t inputs; /* the first values */
	uint32_t steps;	 /* the nodes, and two */
	/* A hash of everything but the values' bytes. It may differ between releases. */
	struct vramp_key structure;
};

VRAMP_API int vramp_graph_info(const struct vramp_graph *graph, struct vramp_graph_info *info);

/* -ENOENT. */
VRAMP_API int vramp_graph_find(const struct vramp_graph *graph, const char *name, uint32_t *value);

struct vramp_value_info {
	uint32_t size;
	uint32_t flags;
	const char *name; /* the graph's */
	uint64_t bytes;
	uint32_t first; /* the step that makes it */
	uint32_t last;	/* the last step that reads it or any alias of it; inclusive */
};

VRAMP_API int vramp_graph_value(const struct vramp_graph *graph, uint32_t value,
				struct vramp_value_info *info);

/*
 * The values that own the storage which an alias may share; none for a value that is no alias.
 * Sets `*count`, and writes the first `capacity` of them, ascending. -ENOMEM.
 */
VRAMP_API int vramp_graph_sources(const struct vramp_graph *graph, uint32_t value,
				  uint32_t *sources, size_t capacity, size_t *count);

/* The same for the values that are output storage. */
VRAMP_API int vramp_graph_output_storage(const struct vramp_graph *graph, uint32_t *values,
					 size_t capacity, size_t *count);

#endif
