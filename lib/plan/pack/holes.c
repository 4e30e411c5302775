// SPDX-License-Identifier: MIT
/*
 * The packers that look for holes. What is taken lies in a segment tree over the sections, whose
 * nodes hold merged byte ranges. Buffers that touch become one range, so a lookup costs about as
 * much as there are holes, however many buffers are live.
 */
#include <stdlib.h>
#include <string.h>

#include "plan/pack/packers.h"

/* Past its allowance, a lookup sees this many ranges of a set, and takes all below as filled. */
#define FEW_RANGES 8

/* Settling can meet as many holes as there are items, and has to end in linear time. */
#define SETTLING_WORK UINT64_C(200000000)
#define SETTLING_WORK_PER_ITEM UINT64_C(10000)

enum hole {
	HOLE_SMALLEST,
	HOLE_LOWEST,
};

struct range {
	int64_t start;
	int64_t end;
};

/* Ascending and apart. */
struct ranges {
	struct range *at;
	uint32_t count;
	uint32_t room;
};

struct node {
	struct ranges throughout; /* of pieces that span this node, but not its parent */
	struct ranges somewhere;  /* of those, and of all that the nodes below hold */
};

struct occupancy {
	struct ranges blocked; /* the offsets that the item in hand cannot have */
	struct ranges merged;
	uint64_t work, allowance;
	uint32_t sections;
	struct node *nodes; /* in preorder */
};

/* Most sets hold a range or two, too few for array_reserve()'s smallest allocation. */
static int reserve(struct ranges *ranges, uint32_t wanted)
{
	struct range *grown;

	if (wanted <= ranges->room)
		return 0;
	wanted += wanted / 2;
	grown = reallocarray(ranges->at, wanted, sizeof(*grown));
	if (!grown)
		return fail_no_memory();
	ranges->at = grown;
	ranges->room = wanted;
	return 0;
}

static int add_range(struct ranges *ranges, struct range range)
{
	uint32_t first = 0, end = ranges->count;

	if (reserve(ranges, ranges->count + 1))
		return -ENOMEM;
	while (first < end) {
		uint32_t middle = first + (end - first) / 2;

		if (ranges->at[middle].end < range.start)
			first = middle + 1;
		else
			end = middle;
	}
	for (; end < ranges->count && ranges->at[end].start <= range.end; end++) {
		range.start = (int64_t)min_u64(range.start, ranges->at[end].start);
		range.end = (int64_t)max_u64(range.end, ranges->at[end].end);
	}
	if (end != first + 1)
		memmove(&ranges->at[first + 1], &ranges->at[end],
			(ranges->count - end) * sizeof(range));
	ranges->at[first] = range;
	ranges->count = ranges->count + 1 - (end - first);
	return 0;
}

/* Adds the offsets at which the piece would meet one of the taken ranges. */
static int block(struct occupancy *occupancy, const struct ranges *taken, const struct piece *piece)
{
	struct ranges old = occupancy->blocked, *merged = &occupancy->merged;
	int64_t below = (int64_t)piece->to - 1, above = (int64_t)piece->from;
	bool over_allowance = occupancy->work > occupancy->allowance && taken->count > FEW_RANGES;
	uint32_t skipped = over_allowance ? taken->count - FEW_RANGES : 0, i = 0, j = skipped,
		 count = 0;

	if (!taken->count)
		return 0;
	if (reserve(merged, old.count + taken->count))
		return -ENOMEM;
	while (i < old.count || j < taken->count) {
		struct range next;

		next.start = (j == taken->count || (over_allowance && j == skipped)
				      ? 0
				      : taken->at[j].start) -
			     below;
		if (j == taken->count || (i < old.count && old.at[i].start < next.start))
			next = old.at[i++];
		else
			next.end = taken->at[j++].end - above;
		if (!count || next.start > merged->at[count - 1].end)
			merged->at[count++] = next;
		else if (next.end > merged->at[count - 1].end)
			merged->at[count - 1].end = next.end;
	}
	occupancy->work += 20 + 4 * (uint64_t)(i + j - skipped);
	merged->count = count;
	occupancy->blocked = *merged;
	*merged = old;
	return 0;
}

/* `node` covers sections [first, end). */
static int look_up(struct occupancy *occupancy, const struct node *node, uint32_t first,
		   uint32_t end, const struct piece *piece)
{
	uint32_t middle = first + (end - first) / 2;

	if (piece->end <= first || end <= piece->first)
		return 0;
	if (piece->first <= first && end <= piece->end)
		return block(occupancy, &node->somewhere, piece);
	if (block(occupancy, &node->throughout, piece) ||
	    look_up(occupancy, node + 1, first, middle, piece))
		return -ENOMEM;
	return look_up(occupancy, node + 2 * (size_t)(middle - first), middle, end, piece);
}

static int insert(struct node *node, uint32_t first, uint32_t end, const struct piece *piece,
		  struct range range)
{
	uint32_t middle = first + (end - first) / 2;

	if (piece->end <= first || end <= piece->first)
		return 0;
	if (add_range(&node->somewhere, range))
		return -ENOMEM;
	if (piece->first <= first && end <= piece->end)
		return end - first > 1 ? add_range(&node->throughout, range) : 0;
	if (insert(node + 1, first, middle, piece, range))
		return -ENOMEM;
	return insert(node + 2 * (size_t)(middle - first), middle, end, piece, range);
}

static uint64_t find_hole(const struct ranges *blocked, enum hole hole, uint64_t alignment)
{
	int64_t top = 0, smallest = INT64_MAX;
	uint64_t best = NOT_FIXED;

	for (uint32_t i = 0; i < blocked->count; i++) {
		const struct range *range = &blocked->at[i];

		if (range->start > top && range->start - top < smallest &&
		    round_up(top, alignment) < (uint64_t)range->start) {
			smallest = range->start - top;
			best = round_up(top, alignment);
			if (hole == HOLE_LOWEST)
				break;
		}
		if (range->end > top)
			top = range->end;
	}
	return best == NOT_FIXED ? round_up(top, alignment) : best;
}

/* Puts an item at its fixed offset, in a hole that fits, or above all that it meets. */
static int place(struct occupancy *occupancy, const struct item *item, enum hole hole,
		 uint64_t *offset)
{
	const struct piece *piece, *end = item->pieces + item->piece_count;

	*offset = item->fixed;
	if (item->fixed == NOT_FIXED) {
		occupancy->blocked.count = 0;
		for (piece = item->pieces; piece < end; piece++) {
			if (look_up(occupancy, occupancy->nodes, 0, occupancy->sections, piece))
				return -ENOMEM;
		}
		*offset = find_hole(&occupancy->blocked, hole, item->alignment);
	}
	for (piece = item->pieces; piece < end; piece++) {
		struct range range = { (int64_t)(*offset + piece->from),
				       (int64_t)(*offset + piece->to) };

		if (insert(occupancy->nodes, 0, occupancy->sections, piece, range))
			return -ENOMEM;
		occupancy->work += 200 * (uint64_t)(32 - __builtin_clz(occupancy->sections));
	}
	return 0;
}

/* The fixed items first, then by size for the smallest holes, or by offset for the lowest. */
static int fill_holes(const struct problem *problem, enum hole hole, uint64_t allowance,
		      uint64_t *offsets, uint64_t *work)
{
	SCOPED_ARRAYS(scratch);
	struct keyed *order = arrays_add(&scratch, problem->count, sizeof(*order));
	struct occupancy occupancy = {
		.allowance = allowance,
		.sections = problem->sections,
		.nodes = arrays_add(&scratch, problem->sections, 2 * sizeof(struct node)),
	};
	int ret = 0;

	if (scratch.error)
		return scratch.error;
	for (uint32_t i = 0; i < problem->count; i++) {
		const struct item *item = &problem->items[i];

		order[i] = (struct keyed){ item->fixed == NOT_FIXED,
					   hole == HOLE_LOWEST ? offsets[i] : ~item->size, i };
	}
	order_sort(order, problem->count);
	for (uint32_t i = 0; i < problem->count && !ret; i++)
		ret = place(&occupancy, &problem->items[order[i].index], hole,
			    &offsets[order[i].index]);
	*work += occupancy.work;
	for (uint32_t i = 0; i < 2 * problem->sections; i++) {
		free(occupancy.nodes[i].throughout.at);
		free(occupancy.nodes[i].somewhere.at);
	}
	free(occupancy.blocked.at);
	free(occupancy.merged.at);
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
