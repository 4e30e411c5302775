// SPDX-License-Identifier: MIT
#include "plan/pack/obstacles.h"

#include <stdlib.h>

#include "base/array.h"
#include "base/error.h"
#include "base/numbers.h"
#include "plan/pack/order.h"

/* One that is left out only slows the search, which finds the clash as it places the item. */
#define MOST_OBSTACLES (1 << 20)

static int list_obstacles(struct obstacles *obstacles, const struct problem *problem,
			  const struct keyed *fixed, uint32_t fixed_count, uint64_t *work)
{
	size_t count = 0, room = 0;

	for (uint32_t i = 0; i < problem->count; obstacles->at[++i] = count) {
		const struct item *item = &problem->items[i];

		if (item->fixed != NOT_FIXED || count > MOST_OBSTACLES)
			continue;
		if (array_reserve(obstacles->all, room, count + fixed_count))
			return -ENOMEM;
		for (uint32_t j = 0; j < fixed_count; j++) {
			const struct item *other = &problem->items[fixed[j].index];
			uint64_t start, end;

			if (other->end <= item->first || item->end <= other->first)
				continue;
			start = other->fixed + 1 -
				min_u64(clearance(item, other), other->fixed + 1);
			end = other->fixed + clearance(other, item);
			*work += 6 * (uint64_t)(item->piece_count + other->piece_count);
			if (count > obstacles->at[i] && start <= obstacles->all[count - 1].end)
				obstacles->all[count - 1].end =
					max_u64(obstacles->all[count - 1].end, end);
			else if (start < end)
				obstacles->all[count++] = (struct obstacle){ start, end };
		}
		*work += fixed_count;
	}
	return 0;
}

int obstacles_init(struct obstacles *obstacles, const struct problem *problem, uint64_t *work)
{
	struct keyed *fixed;
	uint32_t count = 0;
	int ret;

	*obstacles = (struct obstacles){ 0 };
	if (!problem->has_fixed)
		return 0;
	obstacles->at = calloc(problem->count + 1, sizeof(*obstacles->at));
	fixed = calloc(problem->count, sizeof(*fixed));
	if (!obstacles->at || !fixed) {
		free(fixed);
		return fail_no_memory();
	}
	for (uint32_t i = 0; i < problem->count; i++) {
		if (problem->items[i].fixed != NOT_FIXED)
			fixed[count++] = (struct keyed){ problem->items[i].fixed, 0, i };
	}
	order_sort(fixed, count);
	ret = list_obstacles(obstacles, problem, fixed, count, work);
	free(fixed);
	return ret;
}

void obstacles_destroy(struct obstacles *obstacles)
{
	free(obstacles->all);
	free(obstacles->at);
}
