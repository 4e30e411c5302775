// SPDX-License-Identifier: MIT
/* A graph's life, its table of names, and the queries. */
#include "plan/graph.h"

#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <xxhash.h>

#include "base/abi.h"

#define STRUCTURE_PARTS 5

struct vramp_graph *graph_hold(const struct vramp_graph *graph)
{
	/* The count is the one thing in a finished graph that changes. */
	struct vramp_graph *held = (struct vramp_graph *)graph;

	if (held)
		atomic_fetch_add(&held->holds, 1);
	return held;
}

void vramp_graph_close(struct vramp_graph *graph)
{
	if (!graph || atomic_fetch_sub(&graph->holds, 1) > 1)
		return;
	free(graph->names.text);
	free(graph->values);
	free(graph->bytes);
	free(graph->nodes);
	free(graph->inputs);
	free(graph->links);
	keys_destroy(&graph->by_name);
	arrays_free(&graph->arrays);
	free(graph->members);
	free(graph);
}

/* 128 bits tell names apart, and none can be chosen to collide under a seed that varies. */
static struct vramp_key key_of(const struct vramp_graph *graph, const char *name)
{
	XXH128_hash_t hash = XXH3_128bits_withSeed(name, strlen(name), (uintptr_t)graph);

	return (struct vramp_key){ .high = hash.high64, .low = hash.low64 };
}

uint32_t graph_lookup(const struct vramp_graph *graph, const char *name)
{
	_Static_assert(NO_ID == VRAMP_NO_VALUE, "an unknown key is no value");
	return keys_find(&graph->by_name, key_of(graph, name));
}

int graph_index_value(struct vramp_graph *graph)
{
	uint32_t value;
	int ret = keys_new_id(&graph->by_name, &value);

	if (!ret)
		keys_link(&graph->by_name, value, key_of(graph, value_name(graph, value)));
	return ret;
}

static struct iovec structure_part(const struct vramp_graph *graph, size_t index)
{
	const struct iovec parts[STRUCTURE_PARTS] = {
		{ graph->nodes, graph->node_count * sizeof(*graph->nodes) },
		{ graph->values, graph->value_count * sizeof(*graph->values) },
		{ graph->inputs, graph->input_count * sizeof(*graph->inputs) },
		{ graph->links, graph->link_count * sizeof(*graph->links) },
		{ graph->names.text, graph->names.bytes },
	};

	return parts[index];
}

struct vramp_key graph_hash_structure(const struct vramp_graph *graph)
{
	struct vramp_key hashes[STRUCTURE_PARTS];

	for (size_t i = 0; i < STRUCTURE_PARTS; i++) {
		struct iovec part = structure_part(graph, i);

		hashes[i] = vramp_key_from(part.iov_base, part.iov_len);
	}
	return vramp_key_from(hashes, sizeof(hashes));
}

bool graph_same_structure(const struct vramp_graph *a, const struct vramp_graph *b)
{
	if (a == b || !a || !b)
		return a == b;
	for (size_t i = 0; i < STRUCTURE_PARTS; i++) {
		struct iovec ours = structure_part(a, i), theirs = structure_part(b, i);

		if (ours.iov_len != theirs.iov_len ||
		    (ours.iov_len && memcmp(ours.iov_base, theirs.iov_base, ours.iov_len) != 0))
			return false;
	}
	return true;
}

int graph_check_finished(const struct vramp_graph *graph)
{
	if (!graph)
		return fail(EINVAL, "the graph is NULL");
	if (graph->state != GRAPH_FINISHED)
		return fail(EINVAL, "the graph is not finished: call vramp_graph_finish() first");
	return 0;
}

int graph_check_value(const struct vramp_graph *graph, uint32_t value)
{
	int ret = graph_check_finished(graph);

	if (!ret && value >= graph->value_count)
		return fail(EINVAL, "there is no value %u: the graph has %zu", value,
			    graph->value_count);
	return ret;
}

int vramp_graph_info(const struct vramp_graph *graph, struct vramp_graph_info *info)
{
	struct vramp_graph_info ours = { 0 };
	int ret = graph_check_finished(graph);

	if (ret)
		return ret;
	ours.values = graph->value_count;
	ours.inputs = graph->nodes[0].outputs.count;
	ours.steps = graph->node_count;
	ours.structure = graph->structure;
	return abi_write(info, &ours, sizeof(ours));
}

int vramp_graph_find(const struct vramp_graph *graph, const char *name, uint32_t *value)
{
	int ret = graph_check_finished(graph);

	if (ret)
		return ret;
	if (!name || !value)
		return fail(EINVAL, "the name to find, or the place for its value, is NULL");
	*value = graph_lookup(graph, name);
	if (*value == VRAMP_NO_VALUE)
		return fail(ENOENT, "no value is named '%s'", name);
	return 0;
}

static bool is_output_storage(const struct vramp_graph *graph, uint32_t value)
{
	return graph->lives[value].output && !is_alias(graph, value);
}

int vramp_graph_value(const struct vramp_graph *graph, uint32_t value,
		      struct vramp_value_info *info)
{
	struct vramp_value_info ours = { 0 };
	int ret = graph_check_value(graph, value);

	if (ret)
		return ret;
	ours.flags = graph->values[value].flags | (is_alias(graph, value) ? VRAMP_VALUE_ALIAS : 0) |
		     (is_output_storage(graph, value) ? VRAMP_VALUE_OUTPUT_STORAGE : 0);
	ours.name = value_name(graph, value);
	ours.bytes = graph->bytes[value];
	ours.first = graph->values[value].step;
	ours.last = graph->lives[value].last;
	return abi_write(info, &ours, sizeof(ours));
}

int vramp_graph_output_storage(const struct vramp_graph *graph, uint32_t *values, size_t capacity,
			       size_t *count)
{
	int ret = graph_check_finished(graph);

	if (!count || (capacity && !values))
		return fail(EINVAL, "the place for the values, or for their count, is NULL");
	*count = 0;
	for (uint32_t value = 0; !ret && value < graph->value_count; value++) {
		if (!is_output_storage(graph, value))
			continue;
		if (*count < capacity)
			values[*count] = value;
		++*count;
	}
	return ret;
}
