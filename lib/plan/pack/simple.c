// SPDX-License-Identifier: MIT
#include "plan/pack/simple.h"

#include <stdlib.h>

#include "base/error.h"
#include "base/numbers.h"
#include "plan/pack/occupancy.h"
#include "plan/pack/order.h"

/* Settling can meet as many holes as there are items, and has to end in linear time. */
#define SETTLING_WORK UINT64_C(200000000)
#define SETTLING_WORK_PER_ITEM UINT64_C(10000)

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

/* `stack` has room for every item. */
static void assign_groups(const struct keyed *starts, const struct keyed *ends, uint32_t count,
			  uint32_t *group_of, uint32_t *stack)
{
	uint32_t groups = 0, depth = 0;

	for (uint32_t i = 0; i < count; i++) {
		for (; ends->major <= starts[i].major; ends++)
			stack[depth++] = group_of[ends->index];
		group_of[starts[i].index] = depth ? stack[--depth] : groups++;
	}
}

/* `members` has each item's group as its major key. */
static void lay_out_groups(const struct problem *problem, struct keyed *members, uint32_t count,
			   uint64_t *offsets)
{
	uint64_t top = place_fixed(problem, offsets), base = top;

	order_sort(members, count);
	for (uint32_t i = 0; i < count; i++) {
		const struct item *item = &problem->items[members[i].index];

		if (i && members[i].major != members[i - 1].major)
			base = top;
		offsets[members[i].index] = round_up(base, item->alignment);
		top = max_u64(top, offsets[members[i].index] + item->size);
	}
}

int pack_groups(const struct problem *problem, uint64_t *offsets)
{
	struct keyed *starts = calloc(problem->count, 2 * sizeof(*starts)), *ends;
	uint32_t *group_of = calloc(problem->count, 2 * sizeof(*group_of)), count = 0;

	if (!starts || !group_of) {
		free(starts);
		free(group_of);
		return fail_no_memory();
	}
	ends = starts + problem->count;
	for (uint32_t i = 0; i < problem->count; i++) {
		const struct item *item = &problem->items[i];

		if (item->fixed == NOT_FIXED) {
			starts[count] = (struct keyed){ item->lower, ~item->size, i };
			ends[count++] = (struct keyed){ item->upper, 0, i };
		}
	}
	order_sort(starts, count);
	order_sort(ends, count);
	assign_groups(starts, ends, count, group_of, group_of + problem->count);
	for (uint32_t i = 0; i < count; i++)
		starts[i] = (struct keyed){ group_of[starts[i].index], 0, starts[i].index };
	lay_out_groups(problem, starts, count, offsets);
	free(starts);
	free(group_of);
	return 0;
}

/* The fixed items first, then by size for the smallest holes, or by offset for the lowest. */
static int fill_holes(const struct problem *problem, enum hole hole, uint64_t allowance,
		      uint64_t *offsets, uint64_t *work)
{
	struct keyed *order = calloc(problem->count, sizeof(*order));
	struct occupancy *occupancy;
	int ret;

	if (!order)
		return fail_no_memory();
	for (uint32_t i = 0; i < problem->count; i++) {
		const struct item *item = &problem->items[i];

		order[i] = (struct keyed){ item->fixed == NOT_FIXED,
					   hole == HOLE_LOWEST ? offsets[i] : ~item->size, i };
	}
	order_sort(order, problem->count);
	ret = occupancy_open(problem->sections, allowance, &occupancy);
	for (uint32_t i = 0; i < problem->count && !ret; i++)
		ret = occupancy_place(occupancy, &problem->items[order[i].index], hole,
				      &offsets[order[i].index]);
	if (!ret)
		*work += occupancy_work(occupancy);
	occupancy_close(occupancy);
	free(order);
	return ret;
}

int pack_greedy(const struct problem *problem, uint64_t *offsets)
{
	uint64_t work = 0;

	return fill_holes(problem, HOLE_SMALLEST, UINT64_MAX, offsets, &work);
}

int pack_settle(const struct problem *problem, uint64_t work_limit, uint64_t *offsets,
		uint64_t *work)
{
	uint64_t least = SETTLING_WORK + SETTLING_WORK_PER_ITEM * problem->count;

	return fill_holes(problem, HOLE_LOWEST, max_u64(least, work_limit), offsets, work);
}
