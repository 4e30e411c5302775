// SPDX-License-Identifier: MIT
/*
 * The owners behind each alias. Written out in full they can be quadratic in the graph, so a
 * value's set takes one of two forms:
 *
 *	listed	a sorted range of `members`, shared by all the aliases that add nothing to it
 *	open	{ value, 0 }: whatever that value's links reach, found when it is asked for
 *
 * Sets are listed for as long as an allowance that is linear in the graph lasts.
 */
#include <stdlib.h>
#include <string.h>

#include "plan/graph.h"

/* Unions this small are always listed. */
#define FREE_WORK 8
#define BASE_ALLOWANCE (1 << 20)

struct lister {
	struct vramp_graph *graph;
	size_t count, capacity; /* of the graph's members */
	uint64_t allowance;
};

static bool same_set(struct range a, struct range b)
{
	return a.first == b.first && a.count == b.count;
}

static bool spend(struct lister *lister, uint64_t work)
{
	if (lister->count + work > UINT32_MAX || (work > FREE_WORK && work > lister->allowance))
		return false;
	if (work > FREE_WORK)
		lister->allowance -= work;
	return true;
}

static bool is_subset(const uint32_t *members, struct range part, struct range whole)
{
	for (uint32_t i = 0; i < part.count && !same_set(part, whole); i++) {
		if (!bsearch(&members[part.first + i], &members[whole.first], whole.count,
			     sizeof(*members), order_compare_u32))
			return false;
	}
	return true;
}

static struct range linked_set(const struct vramp_graph *graph, struct range links, uint32_t i)
{
	return graph->sets[graph->links[links.first + i]];
}

static int list_union(struct lister *lister, struct range links, struct range widest, size_t total,
		      struct range *set)
{
	struct vramp_graph *graph = lister->graph;
	size_t count = widest.count;
	uint32_t *list;

	if (array_reserve(graph->members, lister->capacity, lister->count + total))
		return -ENOMEM;
	list = graph->members + lister->count;
	memcpy(list, graph->members + widest.first, count * sizeof(*list));
	for (uint32_t i = 0; i < links.count; i++) {
		struct range part = linked_set(graph, links, i);

		if (same_set(part, widest))
			continue;
		memcpy(list + count, graph->members + part.first, part.count * sizeof(*list));
		count += part.count;
	}
	qsort(list, count, sizeof(*list), order_compare_u32);
	*set = (struct range){ lister->count, 1 };
	for (size_t i = 1; i < count; i++) {
		if (list[i] != list[set->count - 1])
			list[set->count++] = list[i];
	}
	lister->count += set->count;
	return 0;
}

static int find_set(struct lister *lister, uint32_t value)
{
	struct vramp_graph *graph = lister->graph;
	struct range links = graph->values[value].links;
	struct range widest = linked_set(graph, links, 0);
	bool same = true, listed = true, covered = true;
	uint64_t others = 0;

	for (uint32_t i = 1; i < links.count; i++) {
		if (linked_set(graph, links, i).count > widest.count)
			widest = linked_set(graph, links, i);
	}
	for (uint32_t i = 0; i < links.count; i++) {
		struct range set = linked_set(graph, links, i);

		listed &= set.count > 0;
		same &= same_set(set, widest);
		others += same_set(set, widest) ? 0 : set.count;
	}
	graph->sets[value] = same ? widest : (struct range){ value, 0 };
	if (same || !listed || !spend(lister, others))
		return 0;
	for (uint32_t i = 0; i < links.count && covered; i++)
		covered = is_subset(graph->members, linked_set(graph, links, i), widest);
	if (covered)
		graph->sets[value] = widest;
	else if (spend(lister, widest.count + others))
		return list_union(lister, links, widest, widest.count + others,
				  &graph->sets[value]);
	return 0;
}

int sources_prepare(struct vramp_graph *graph)
{
	struct lister lister = {
		.graph = graph,
		.count = graph->value_count,
		.allowance = BASE_ALLOWANCE + 2 * graph->link_count,
	};
	int ret = array_reserve(graph->members, lister.capacity, graph->value_count);

	for (uint32_t value = 0; !ret && value < graph->value_count; value++) {
		graph->members[value] = value;
		if (!is_alias(graph, value))
			graph->sets[value] = (struct range){ value, 1 };
		else if (shares_links_with_previous(graph, value))
			graph->sets[value] = graph->sets[value - 1];
		else
			ret = find_set(&lister, value);
	}
	return ret;
}

uint32_t sources_only(const struct vramp_graph *graph, uint32_t value)
{
	struct range set = graph->sets[value];

	return set.count == 1 ? graph->members[set.first] : VRAMP_NO_VALUE;
}

/* Marks the owners of a listed set, or the value that stands for an open one. */
static void mark_set(const struct vramp_graph *graph, struct range set, uint64_t *marks)
{
	if (!set.count)
		marks[set.first / 64] |= UINT64_C(1) << set.first % 64;
	for (uint32_t i = 0; i < set.count; i++) {
		uint32_t owner = graph->members[set.first + i];

		marks[owner / 64] |= UINT64_C(1) << owner % 64;
	}
}

/* Links point to earlier values, so one sweep downwards leaves only owners marked. */
static void mark_owners(const struct vramp_graph *graph, uint64_t *marks, size_t words)
{
	while (words--) {
		uint64_t owners = 0;

		while (marks[words] & ~owners) {
			int bit = 63 - __builtin_clzll(marks[words] & ~owners);
			struct range links = graph->values[words * 64 + bit].links;

			if (links.count)
				marks[words] &= ~(UINT64_C(1) << bit);
			else
				owners |= UINT64_C(1) << bit;
			for (uint32_t i = 0; i < links.count; i++)
				mark_set(graph, linked_set(graph, links, i), marks);
		}
	}
}

static int list_open_set(const struct vramp_graph *graph, struct range set, uint32_t *sources,
			 size_t capacity, size_t *count)
{
	size_t words = set.first / 64 + 1;
	uint64_t *marks = calloc(words, sizeof(*marks));

	if (!marks)
		return fail_no_memory();
	mark_set(graph, set, marks);
	mark_owners(graph, marks, words);
	for (size_t word = 0; word < words; word++) {
		for (uint64_t bits = marks[word]; bits; bits &= bits - 1, ++*count) {
			if (*count < capacity)
				sources[*count] = word * 64 + __builtin_ctzll(bits);
		}
	}
	free(marks);
	return 0;
}

int vramp_graph_sources(const struct vramp_graph *graph, uint32_t value, uint32_t *sources,
			size_t capacity, size_t *count)
{
	int ret = graph_check_value(graph, value);
	struct range set;

	if (!count || (capacity && !sources))
		return fail(EINVAL, "the place for the sources, or for their count, is NULL");
	*count = 0;
	if (ret || !is_alias(graph, value))
		return ret;
	set = graph->sets[value];
	if (!set.count)
		return list_open_set(graph, set, sources, capacity, count);
	*count = set.count;
	if (capacity)
		memcpy(sources, graph->members + set.first,
		       min_u64(capacity, set.count) * sizeof(*sources));
	return 0;
}
