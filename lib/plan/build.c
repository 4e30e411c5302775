// SPDX-License-Identifier: MIT
/* Building a graph: checks what the caller gives, and records which values may alias which. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/abi.h"
#include "plan/graph.h"

/* Stands in for an input that is not defined yet, in a graph that will never be finished. */
#define UNDEFINED (SHAPE_ONLY - 1)

static int check_count(size_t count, size_t more, const char *what)
{
	if (more > VRAMP_GRAPH_MAX - count)
		return fail(E2BIG, "a graph may have at most %u %s", VRAMP_GRAPH_MAX, what);
	return 0;
}

static struct node *newest_node(const struct vramp_graph *graph)
{
	return &graph->nodes[graph->node_count - 1];
}

static int open_node(struct vramp_graph *graph, const char *op)
{
	struct node node = {
		.inputs.first = graph->input_count,
		.outputs.first = graph->value_count,
		.links.first = graph->link_count,
	};
	int ret = check_count(graph->node_count, 1, "nodes")
			  ?: names_add(&graph->names, op, &node.op);

	return ret ?: array_append(graph->nodes, graph->node_count, graph->node_capacity, node);
}

int vramp_graph_create(struct vramp_graph **graph)
{
	struct vramp_graph *made;
	int ret;

	if (!graph)
		return fail(EINVAL, "the place for the graph is NULL");
	*graph = NULL;
	made = calloc(1, sizeof(*made));
	if (!made)
		return fail_no_memory();
	made->holds = 1;
	made->early_name = NO_NAME;
	ret = open_node(made, NULL);
	if (ret)
		vramp_graph_close(made);
	else
		*graph = made;
	return ret;
}

static int check_value(const struct vramp_graph *graph, const struct vramp_value *value)
{
	uint32_t earlier;

	if (!value->name || !*value->name)
		return fail(EINVAL, "a value has no name");
	earlier = graph_lookup(graph, value->name);
	if (earlier != VRAMP_NO_VALUE)
		return fail(EEXIST, "duplicate name '%s': step %u has already defined it",
			    value->name, graph->values[earlier].step);
	if (value->bytes < 0)
		return fail(EINVAL, "'%s' has a negative size, %" PRId64, value->name,
			    value->bytes);
	if (value->alignment &&
	    (!is_power_of_two(value->alignment) || value->alignment > LARGEST_ALIGNMENT))
		return fail(EINVAL,
			    "'%s' has alignment %" PRIu64
			    ", which is not a power of two up to 2^32",
			    value->name, value->alignment);
	if ((value->flags & VRAMP_VALUE_PAGE) && (graph->node_count > 1 || value->colour))
		return fail(EINVAL, "'%s' names a page, which only an input of colour 0 can",
			    value->name);
	return abi_check_flags(value->flags, VRAMP_VALUE_PAGE);
}

static int add_value(struct vramp_graph *graph, const struct vramp_value *given)
{
	struct value value = {
		.alignment = max_u64(given->alignment, 1),
		.step = graph->node_count - 1,
		.colour = given->colour,
		.flags = given->flags,
	};
	size_t count = graph->value_count + 1;
	int ret = check_value(graph, given) ?: names_add(&graph->names, given->name, &value.name);

	if (ret)
		return ret;
	if (array_reserve(graph->values, graph->value_capacity, count) ||
	    array_reserve(graph->bytes, graph->bytes_capacity, count))
		return -ENOMEM;
	if (given->flags & VRAMP_VALUE_PAGE)
		value.page = given->page;
	graph->values[graph->value_count] = value;
	graph->bytes[graph->value_count++] = given->bytes;
	newest_node(graph)->outputs.count++;
	return graph_index_value(graph);
}

static int add_outputs(struct vramp_graph *graph, const struct vramp_value *values, size_t count,
		       size_t value_size)
{
	int ret = check_count(graph->value_count, count, "values");

	if (count && !values)
		return fail(EINVAL, "the array of values is NULL");
	for (size_t i = 0; !ret && i < count; i++) {
		struct vramp_value value;

		ret = abi_read_element(&value, sizeof(value), values, value_size, i)
			      ?: add_value(graph, &value);
	}
	return ret;
}

static int add_reads(struct vramp_graph *graph, const char *const *names, size_t count)
{
	int ret = check_count(graph->input_count, count, "inputs of nodes")
			  ?: array_reserve(graph->inputs, graph->input_capacity,
					   graph->input_count + count);

	for (size_t i = 0; !ret && i < count; i++) {
		uint32_t value;

		if (!names || !names[i])
			return fail(EINVAL, "the name at position %zu is NULL", i);
		value = graph_lookup(graph, names[i]);
		if (value == VRAMP_NO_VALUE && graph->early_name == NO_NAME) {
			graph->early_step = graph->node_count - 1;
			ret = names_add(&graph->names, names[i], &graph->early_name);
		}
		graph->inputs[graph->input_count++] = value == VRAMP_NO_VALUE ? UNDEFINED : value;
		newest_node(graph)->inputs.count++;
	}
	return ret;
}

static uint32_t input_at(const struct vramp_graph *graph, const struct node *node, size_t position)
{
	return graph->inputs[node->inputs.first + position];
}

static int reserve_links(struct vramp_graph *graph, size_t more)
{
	return check_count(graph->link_count, more, "alias pairs")
		       ?: array_reserve(graph->links, graph->link_capacity,
					graph->link_count + more);
}

/* An output's links must be added one after another. */
static void add_link(struct vramp_graph *graph, uint32_t output, uint32_t source)
{
	struct node *node = newest_node(graph);
	struct range *links = &graph->values[node->outputs.first + output].links;

	if (!links->count++)
		links->first = graph->link_count;
	graph->links[graph->link_count++] = source & ~SHAPE_ONLY;
	node->links.count++;
}

static int link_all(struct vramp_graph *graph)
{
	const struct node *node = newest_node(graph);
	int ret = reserve_links(graph, node->inputs.count);

	if (ret || !node->outputs.count)
		return ret;
	for (uint32_t i = 0; i < node->inputs.count; i++) {
		if (!(input_at(graph, node, i) & SHAPE_ONLY))
			add_link(graph, 0, input_at(graph, node, i));
	}
	for (uint32_t i = 1; i < node->outputs.count; i++)
		graph->values[node->outputs.first + i].links =
			graph->values[node->outputs.first].links;
	return 0;
}

static int link_pairs(struct vramp_graph *graph, const struct vramp_alias *aliases, size_t count)
{
	SCOPED_ARRAYS(scratch);
	int ret = reserve_links(graph, count);
	struct keyed *order;

	if (ret || !count)
		return ret;
	order = arrays_add(&scratch, count, sizeof(*order));
	if (!order)
		return -ENOMEM;
	for (size_t i = 0; i < count; i++)
		order[i] = (struct keyed){ aliases[i].output, 0, aliases[i].input };
	order_sort(order, count);
	for (size_t i = 0; i < count; i++)
		add_link(graph, order[i].major,
			 input_at(graph, newest_node(graph), order[i].index));
	return 0;
}

static bool is_op(const struct vramp_graph *graph, const struct node *node, const char *op)
{
	return node->op != NO_NAME && !strcmp(names_get(&graph->names, node->op), op);
}

static int link_elements(struct vramp_graph *graph)
{
	const struct node *node = newest_node(graph);
	uint32_t list = input_at(graph, node, 0);
	const struct node *pack = &graph->nodes[graph->values[list].step];
	int ret;

	if (!is_op(graph, pack, "list_pack"))
		return link_all(graph);
	if (pack->inputs.count != node->outputs.count)
		return fail(EINVAL, "the list '%s' holds %u values, but is unpacked into %u",
			    value_name(graph, list), pack->inputs.count, node->outputs.count);
	ret = reserve_links(graph, node->outputs.count);
	for (uint32_t i = 0; !ret && i < node->outputs.count; i++)
		add_link(graph, i, input_at(graph, pack, i));
	return ret;
}

static int link_node(struct vramp_graph *graph, const struct vramp_node *given)
{
	bool packs = is_op(graph, newest_node(graph), "list_pack");
	bool unpacks = is_op(graph, newest_node(graph), "list_unpack");

	if (packs && given->output_count != 1)
		return fail(EINVAL, "it must make one list, not %u", given->output_count);
	if (unpacks && given->input_count != 1)
		return fail(EINVAL, "it must read one list, not %u", given->input_count);
	if ((packs || unpacks) && given->shape_only_count)
		return fail(EINVAL, "a list operator has no shape-only inputs");
	if (graph->early_name != NO_NAME)
		return 0;
	if (unpacks)
		return link_elements(graph);
	if (packs || !(given->flags & VRAMP_NODE_ALIASES_KNOWN))
		return link_all(graph);
	return link_pairs(graph, given->aliases, given->alias_count);
}

static int check_aliases(const struct vramp_node *node)
{
	if (node->alias_count && (!node->aliases || !(node->flags & VRAMP_NODE_ALIASES_KNOWN)))
		return fail(EINVAL, "alias pairs need their array and VRAMP_NODE_ALIASES_KNOWN");
	for (uint32_t i = 0; i < node->alias_count; i++) {
		struct vramp_alias alias = node->aliases[i];

		if (alias.output >= node->output_count || alias.input >= node->input_count)
			return fail(
				EINVAL,
				"the alias pair [%u, %u] is out of range: it is [output, input], "
				"from 0, and the node has %u and %u",
				alias.output, alias.input, node->output_count, node->input_count);
	}
	return 0;
}

static int mark_shape_only(struct vramp_graph *graph, const struct vramp_node *node)
{
	if (node->shape_only_count && !node->shape_only)
		return fail(EINVAL, "the array of shape-only inputs is NULL");
	for (uint32_t i = 0; i < node->shape_only_count; i++) {
		if (node->shape_only[i] >= node->input_count)
			return fail(EINVAL,
				    "the shape-only position %u is out of range: inputs count from "
				    "0, and the node has %u",
				    node->shape_only[i], node->input_count);
		graph->inputs[newest_node(graph)->inputs.first + node->shape_only[i]] |= SHAPE_ONLY;
	}
	return 0;
}

static int blame_node(const struct vramp_graph *graph, const char *op, int ret)
{
	const struct node *node = newest_node(graph);

	if (!node->outputs.count)
		return fail(-ret, "node %zu (%s): %s", graph->node_count - 1, op,
			    vramp_error_message());
	return fail(-ret, "node %zu (%s, making '%s'): %s", graph->node_count - 1, op,
		    value_name(graph, node->outputs.first), vramp_error_message());
}

static int add_node(struct vramp_graph *graph, const struct vramp_node *theirs)
{
	struct vramp_node node;
	int ret = abi_read(&node, sizeof(node), theirs)
			  ?: abi_check_flags(node.flags, VRAMP_NODE_ALIASES_KNOWN);

	if (!ret && !node.op)
		ret = fail(EINVAL, "node %zu has no operator", graph->node_count);
	if (!ret)
		ret = open_node(graph, node.op);
	if (ret)
		return ret;
	ret = add_reads(graph, node.inputs, node.input_count)
		      ?: add_outputs(graph, node.outputs, node.output_count, node.value_size);
	if (!ret)
		ret = mark_shape_only(graph, &node) ?: check_aliases(&node);
	if (!ret)
		ret = link_node(graph, &node);
	return ret ? blame_node(graph, node.op, ret) : 0;
}

static int refuse_early_read(const struct vramp_graph *graph)
{
	const char *name = names_get(&graph->names, graph->early_name);
	const char *op = names_get(&graph->names, graph->nodes[graph->early_step].op);
	uint32_t value = graph_lookup(graph, name);

	if (!op)
		return fail(ENOENT, "unknown name '%s' among the graph's outputs", name);
	if (value == VRAMP_NO_VALUE)
		return fail(ENOENT, "node %u (%s): unknown name '%s': no input or node defines it",
			    graph->early_step, op, name);
	return fail(ELOOP,
		    "node %u (%s) reads '%s' before node %u has made it: the graph has a cycle, or "
		    "its nodes are not in execution order",
		    graph->early_step, op, name, graph->values[value].step);
}

static int finish(struct vramp_graph *graph, const char *const *outputs, size_t count)
{
	int ret = open_node(graph, NULL) ?: add_reads(graph, outputs, count);

	if (ret)
		return ret;
	if (graph->early_name != NO_NAME)
		return refuse_early_read(graph);
	graph->lives = arrays_add(&graph->arrays, graph->value_count, sizeof(*graph->lives));
	graph->sets = arrays_add(&graph->arrays, graph->value_count, sizeof(*graph->sets));
	if (graph->arrays.error)
		return graph->arrays.error;
	lives_touch(graph, 0, false, graph->lives);
	lives_extend(graph, graph->lives, NULL);
	graph->structure = graph_hash_structure(graph);
	graph->state = GRAPH_FINISHED;
	return sources_prepare(graph);
}

static int check_open(const struct vramp_graph *graph)
{
	if (!graph)
		return fail(EINVAL, "the graph is NULL");
	if (graph->state == GRAPH_FINISHED)
		return fail(EINVAL, "the graph is finished, and cannot change");
	if (graph->state == GRAPH_BROKEN)
		return fail(EINVAL, "an earlier call failed, so the graph can only be closed");
	return 0;
}

static int break_on_failure(struct vramp_graph *graph, int ret)
{
	if (ret)
		graph->state = GRAPH_BROKEN;
	return ret;
}

static int add_inputs(struct vramp_graph *graph, const struct vramp_value *inputs, size_t count,
		      size_t value_size)
{
	if (graph->node_count > 1)
		return fail(EINVAL, "a graph's inputs come before its first node");
	return add_outputs(graph, inputs, count, value_size);
}

int vramp_graph_add_inputs(struct vramp_graph *graph, const struct vramp_value *inputs,
			   size_t count, size_t value_size)
{
	return check_open(graph)
		       ?: break_on_failure(graph, add_inputs(graph, inputs, count, value_size));
}

int vramp_graph_add_node(struct vramp_graph *graph, const struct vramp_node *node)
{
	return check_open(graph) ?: break_on_failure(graph, add_node(graph, node));
}

int vramp_graph_finish(struct vramp_graph *graph, const char *const *outputs, size_t count)
{
	return check_open(graph) ?: break_on_failure(graph, finish(graph, outputs, count));
}
