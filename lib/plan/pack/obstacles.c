// SPDX-License-Identifier: MIT
/* The offsets that fixed items deny to each free one. */
#include "plan/pack/partial.h"

/* One that is left out only slows the search, which finds the clash as it places the item. */
#define MOST_OBSTACLES (1 << 20)

int obstacles_list(struct partial *partial, struct arrays *arrays)
{
	const struct problem *problem = partial->problem;
	struct obstacles *obstacles = &partial->obstacles;
	size_t count = 0, room = 0, fixed_count = 0;
	struct keyed *fixed;

	if (!problem->has_fixed)
		return 0;
	fixed = arrays_add(arrays, problem->count, sizeof(*fixed));
	obstacles->at = arrays_add(arrays, problem->count + 1, sizeof(*obstacles->at));
	if (arrays->error)
		return arrays->error;
	for (uint32_t i = 0; i < problem->count; i++) {
		if (problem->items[i].fixed != NOT_FIXED)
			fixed[fixed_count++] = (struct keyed){ problem->items[i].fixed, 0, i };
	}
	order_sort(fixed, fixed_count);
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
			partial->work += 6 * (uint64_t)(item->piece_count + other->piece_count);
			if (count > obstacles->at[i] && start <= obstacles->all[count - 1].end)
				obstacles->all[count - 1].end =
					max_u64(obstacles->all[count - 1].end, end);
			else if (start < end)
				obstacles->all[count++] = (struct obstacle){ start, end };
		}
		partial->work += fixed_count;
	}
	return 0;
}
