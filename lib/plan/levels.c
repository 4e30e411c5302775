// SPDX-License-Identifier: MIT
#include "plan/levels.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/numbers.h"

int levels_init(struct levels *levels, uint32_t steps)
{
	/* A spare leaf at each side lets every run be walked from just outside its ends. */
	*levels = (struct levels){ .steps = steps, .leaves = 2 };
	while (levels->leaves < (size_t)steps + 2)
		levels->leaves *= 2;
	levels->highest = calloc(2 * levels->leaves, sizeof(*levels->highest));
	levels->raised = calloc(2 * levels->leaves, sizeof(*levels->raised));
	return levels->highest && levels->raised ? 0 : fail_no_memory();
}

void levels_free(struct levels *levels)
{
	free(levels->highest);
	free(levels->raised);
}

static void update(struct levels *levels, size_t node)
{
	levels->highest[node] = levels->raised[node] +
				max_u64(levels->highest[2 * node], levels->highest[2 * node + 1]);
}

void levels_set(struct levels *levels, const uint64_t *bytes)
{
	memset(levels->raised, 0, 2 * levels->leaves * sizeof(*levels->raised));
	memcpy(levels->highest + levels->leaves + 1, bytes, levels->steps * sizeof(*bytes));
	for (size_t node = levels->leaves - 1; node; node--)
		update(levels, node);
}

static void raise_node(struct levels *levels, size_t node, uint64_t bytes)
{
	levels->highest[node] += bytes;
	levels->raised[node] += bytes;
}

static void raise_run(struct levels *levels, uint32_t first, uint32_t count, uint64_t bytes)
{
	size_t left = levels->leaves + first, right = left + count + 1;

	while (count && left > 1) {
		if (left / 2 != right / 2 && left % 2 == 0)
			raise_node(levels, left + 1, bytes);
		if (left / 2 != right / 2 && right % 2 == 1)
			raise_node(levels, right - 1, bytes);
		update(levels, left /= 2);
		update(levels, right /= 2);
	}
}

/* Heights are held one above their value, so that 0 can stand for a side with no step yet. */
static uint64_t highest_in_run(const struct levels *levels, uint32_t first, uint32_t count)
{
	size_t left = levels->leaves + first, right = left + count + 1;
	uint64_t on_left = 0, on_right = 0;

	if (!count)
		return 0;
	while (left > 1) {
		if (left / 2 != right / 2 && left % 2 == 0)
			on_left = max_u64(on_left, levels->highest[left + 1] + 1);
		if (left / 2 != right / 2 && right % 2 == 1)
			on_right = max_u64(on_right, levels->highest[right - 1] + 1);
		left /= 2;
		right /= 2;
		on_left += on_left ? levels->raised[left] : 0;
		on_right += on_right ? levels->raised[right] : 0;
	}
	return max_u64(on_left, on_right) - 1;
}

void levels_raise(struct levels *levels, uint32_t first, uint32_t count, uint64_t bytes)
{
	uint32_t before_end = min_u64(count, levels->steps - first);

	raise_run(levels, first, before_end, bytes);
	raise_run(levels, 0, count - before_end, bytes);
}

uint64_t levels_highest(const struct levels *levels, uint32_t first, uint32_t count)
{
	uint32_t before_end = min_u64(count, levels->steps - first);

	return max_u64(highest_in_run(levels, first, before_end),
		       highest_in_run(levels, 0, count - before_end));
}
