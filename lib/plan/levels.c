// SPDX-License-Identifier: MIT
#include "plan/levels.h"

#include "base/numbers.h"

struct levels levels_new(struct arrays *arrays, uint32_t steps)
{
	uint32_t leaves = power_of_two_above(steps);

	return (struct levels){ arrays_add(arrays, leaves, 2 * sizeof(struct level)), steps,
				leaves };
}

static void update(struct level *nodes, size_t at)
{
	int64_t a = nodes[2 * at].highest, b = nodes[2 * at + 1].highest;

	nodes[at].highest = nodes[at].raised + (a > b ? a : b);
}

void levels_set(struct levels *levels, const uint64_t *bytes)
{
	for (uint32_t i = 0; i < levels->leaves; i++)
		levels->nodes[levels->leaves + i] =
			(struct level){ .highest = i < levels->steps ? bytes[i] : 0 };
	for (size_t at = levels->leaves - 1; at; at--) {
		levels->nodes[at].raised = 0;
		update(levels->nodes, at);
	}
}

static void raise_leaves(struct level *nodes, size_t first, size_t end, int64_t bytes)
{
	for (size_t left = first, right = end; left < right; left /= 2, right /= 2) {
		if (left & 1) {
			nodes[left].highest += bytes;
			nodes[left++].raised += bytes;
		}
		if (right & 1) {
			nodes[--right].highest += bytes;
			nodes[right].raised += bytes;
		}
	}
	for (size_t left = first / 2, right = (end - 1) / 2; left; left /= 2, right /= 2) {
		update(nodes, left);
		update(nodes, right);
	}
}

void levels_raise(struct levels *levels, uint32_t first, uint32_t count, int64_t bytes)
{
	size_t before_end = min_u64(count, levels->steps - first), leaves = levels->leaves;

	raise_leaves(levels->nodes, leaves + first, leaves + first + before_end, bytes);
	if (count > before_end)
		raise_leaves(levels->nodes, leaves, leaves + count - before_end, bytes);
}

struct query {
	const struct level *nodes;
	uint32_t first, end;
	struct highest found;
};

/* Node `at` has `width` steps from `first` on. Its higher half goes first, to rule the other out.
 */
static void find(struct query *query, size_t at, uint32_t first, uint32_t width, int64_t raised)
{
	const struct level *nodes = query->nodes;
	bool right;

	query->found.visits++;
	if (first + width <= query->first || query->end <= first ||
	    raised + nodes[at].highest <= query->found.bytes)
		return;
	if (width == 1) {
		query->found.bytes = raised + nodes[at].highest;
		query->found.step = first;
		return;
	}
	raised += nodes[at].raised;
	width /= 2;
	right = nodes[2 * at + 1].highest > nodes[2 * at].highest;
	find(query, 2 * at + right, first + right * width, width, raised);
	find(query, 2 * at + !right, first + !right * width, width, raised);
}

struct highest levels_highest(const struct levels *levels, uint32_t first, uint32_t count)
{
	uint32_t before_end = min_u64(count, levels->steps - first);
	struct query query = { levels->nodes, first, first + before_end, { .bytes = INT64_MIN } };

	find(&query, 1, 0, levels->leaves, 0);
	if (count > before_end) {
		query.first = 0;
		query.end = count - before_end;
		find(&query, 1, 0, levels->leaves, 0);
	}
	return query.found;
}
