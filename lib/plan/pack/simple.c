// SPDX-License-Identifier: MIT
/* The packers that lay items, or groups of them, end to end. */
#include "plan/pack/packers.h"

/* Returns where the highest of them ends. */
static uint64_t place_fixed(const struct problem *problem, uint64_t *offsets)
{
	uint64_t top = 0;

	for (uint32_t i = 0; i < problem->count; i++) {
		const struct item *item = &problem->items[i];

		if (item->fixed != NOT_FIXED) {
			offsets[i] = item->fixed;
			top = max_u64(top, item->fixed + item->size);
		}
	}
	return top;
}

int pack_bump(const struct problem *problem, uint64_t *offsets)
{
	uint64_t top = place_fixed(problem, offsets);

	for (uint32_t i = 0; i < problem->count; i++) {
		const struct item *item = &problem->items[i];

		if (item->fixed == NOT_FIXED) {
			offsets[i] = round_up(top, item->alignment);
			top = offsets[i] + item->size;
		}
	}
	return 0;
}

/* Turns the major key of each of `starts` into its item's group. */
static int assign_groups(const struct problem *problem, struct keyed *starts,
			 const struct keyed *ends, uint32_t count)
{
	SCOPED_ARRAYS(scratch);
	uint32_t *group_of = arrays_add(&scratch, problem->count, sizeof(*group_of));
	uint32_t *freed = arrays_add(&scratch, count, sizeof(*freed)), groups = 0, depth = 0;

	for (uint32_t i = 0; !scratch.error && i < count; i++) {
		for (; ends->major <= starts[i].major; ends++)
			freed[depth++] = group_of[ends->index];
		starts[i].major = group_of[starts[i].index] = depth ? freed[--depth] : groups++;
		starts[i].minor = 0;
	}
	return scratch.error;
}

int pack_groups(const struct problem *problem, uint64_t *offsets)
{
	SCOPED_ARRAYS(scratch);
	struct keyed *order = arrays_add(&scratch, problem->count, sizeof(*order));
	struct keyed *ends = arrays_add(&scratch, problem->count, sizeof(*ends));
	uint64_t top = place_fixed(problem, offsets), base = top;
	uint32_t count = 0;

	if (scratch.error)
		return scratch.error;
	for (uint32_t i = 0; i < problem->count; i++) {
		const struct item *item = &problem->items[i];

		if (item->fixed == NOT_FIXED) {
			order[count] = (struct keyed){ item->lower, ~item->size, i };
			ends[count++] = (struct keyed){ item->upper, 0, i };
		}
	}
	order_sort(order, count);
	order_sort(ends, count);
	if (assign_groups(problem, order, ends, count))
		return -ENOMEM;
	order_sort(order, count);
	for (uint32_t i = 0; i < count; i++) {
		const struct item *item = &problem->items[order[i].index];

		if (i && order[i].major != order[i - 1].major)
			base = top;
		offsets[order[i].index] = round_up(base, item->alignment);
		top = max_u64(top, offsets[order[i].index] + item->size);
	}
	return 0;
}
