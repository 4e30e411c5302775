// SPDX-License-Identifier: MIT
#include "plan/pack/partial.h"

#include <stdlib.h>

uint64_t partial_cells(const struct problem *problem)
{
	uint64_t cells = 0;

	for (uint32_t i = 0; i < problem->count; i++)
		cells += problem->items[i].end - problem->items[i].first;
	return cells;
}

/* Counts, sums to where each list ends, and fills the lists backwards. */
static void list_items(struct partial *partial, const struct keyed *longest_first)
{
	const struct problem *problem = partial->problem;

	for (uint32_t i = 0; i < problem->count; i++) {
		partial->starting_at[problem->items[i].first]++;
		for (uint32_t s = problem->items[i].first; s < problem->items[i].end; s++)
			partial->live_at[s]++;
	}
	for (uint32_t s = 0; s < problem->sections; s++) {
		partial->starting_at[s + 1] += partial->starting_at[s];
		partial->live_at[s + 1] += partial->live_at[s];
	}
	for (uint32_t i = 0; i < problem->count; i++) {
		uint32_t index = longest_first[i].index;
		const struct item *item = &problem->items[index];

		partial->starting[--partial->starting_at[item->first]] = index;
		for (uint32_t s = item->first; s < item->end; s++)
			partial->live[--partial->live_at[s]] = index;
	}
}

static uint64_t gcd(uint64_t a, uint64_t b)
{
	while (b) {
		uint64_t rest = a % b;

		a = b;
		b = rest;
	}
	return a;
}

static uint64_t padded_bytes(const struct partial *partial, const struct piece *piece)
{
	return round_up(piece->to - piece->from, partial->grain);
}

/* All but the top piece of a section are padded to the grain. */
static void add_up_loads(struct partial *partial)
{
	const struct problem *problem = partial->problem;

	partial->grain = problem->has_overhangs ? 1 : problem->items->alignment;
	for (uint32_t i = 0; i < problem->count; i++)
		partial->grain = gcd(partial->grain, problem->items[i].alignment);
	for (uint32_t i = 0; i < problem->piece_count; i++) {
		const struct piece *piece = &problem->pieces[i];
		uint64_t padded = padded_bytes(partial, piece);

		for (uint32_t s = piece->first; s < piece->end; s++) {
			uint64_t *most_padding =
				&partial->sections[s].base; /* free until a reset */

			partial->loads[s] += padded + *most_padding;
			*most_padding = max_u64(*most_padding, padded - (piece->to - piece->from));
			partial->loads[s] -= *most_padding;
		}
	}
}

static bool can_swap(const struct item *a, const struct item *b)
{
	return a->first == b->first && a->end == b->end && a->alignment == b->alignment &&
	       a->size % a->alignment == b->size % b->alignment && a->fixed == NOT_FIXED &&
	       b->fixed == NOT_FIXED && !has_gaps(a) && !has_gaps(b);
}

static int describe_items(struct partial *partial)
{
	const struct problem *problem = partial->problem;
	SCOPED_ARRAYS(scratch);
	struct keyed *order = arrays_add(&scratch, problem->count, sizeof(*order));
	uint32_t swap_class = 0;

	if (!order)
		return -ENOMEM;
	for (uint32_t i = 0; i < problem->count; i++) {
		const struct item *item = &problem->items[i];

		order[i] =
			(struct keyed){ ~((uint64_t)(item->end - item->first) << 32 | item->first),
					item->alignment + item->size % item->alignment, i };
		partial->items[i].thinnest = item->size;
		for (const struct piece *piece = item->pieces;
		     piece < item->pieces + item->piece_count; piece++)
			partial->items[i].thinnest = min_u64(partial->items[i].thinnest, piece->to);
	}
	order_sort(order, problem->count);
	for (uint32_t i = 1; i < problem->count; i++) {
		swap_class += !can_swap(&problem->items[order[i - 1].index],
					&problem->items[order[i].index]);
		partial->items[order[i].index].swap_class = swap_class;
	}
	list_items(partial, order);
	return 0;
}

int partial_init(struct partial *partial, struct arrays *arrays, const struct problem *problem)
{
	uint64_t cells = partial_cells(problem);

	*partial = (struct partial){
		.problem = problem,
		.floors = arrays_add(arrays, problem->count, sizeof(*partial->floors)),
		.items = arrays_add(arrays, problem->count, sizeof(*partial->items)),
		.sections = arrays_add(arrays, problem->sections + 1, sizeof(*partial->sections)),
		.loads = arrays_add(arrays, problem->sections, sizeof(*partial->loads)),
		.live = arrays_add(arrays, cells, sizeof(*partial->live)),
		.live_at = arrays_add(arrays, problem->sections + 1, sizeof(*partial->live_at)),
		.starting = arrays_add(arrays, problem->count, sizeof(*partial->starting)),
		.starting_at =
			arrays_add(arrays, problem->sections + 1, sizeof(*partial->starting_at)),
		.nearby = arrays_add(arrays, problem->count + 1, sizeof(*partial->nearby)),
		.work = 4 * cells + 400 * (uint64_t)problem->piece_count + 2000,
	};
	if (arrays->error)
		return arrays->error;
	add_up_loads(partial);
	return obstacles_list(partial, arrays) ?: describe_items(partial);
}

void partial_destroy(struct partial *partial)
{
	free(partial->obstacles.all);
	free(partial->item_trail.changes);
	free(partial->section_trail.changes);
}

/* The first aligned offset that is not denied to the item, from one that is aligned. */
static uint64_t obstacles_pass(const struct obstacles *obstacles, uint32_t item, uint64_t alignment,
			       uint64_t offset)
{
	if (!obstacles->at)
		return offset;
	for (uint32_t i = obstacles->at[item];
	     i < obstacles->at[item + 1] && obstacles->all[i].start <= offset; i++) {
		if (offset < obstacles->all[i].end)
			offset = round_up(obstacles->all[i].end, alignment);
	}
	return offset;
}

/* Stops at a floor of `lowest`, since there can be none below it. */
static void find_base(struct partial *partial, uint32_t s, uint64_t lowest)
{
	const uint32_t *first = &partial->live[partial->live_at[s]], *item = first;
	const uint32_t *end = &partial->live[partial->live_at[s + 1]];
	uint64_t base = PLACED;
	uint32_t witness = *first;

	for (; item < end && base > lowest; item++) {
		uint64_t floor = partial->floors[*item];

		witness = floor < base ? *item : witness;
		base = min_u64(base, floor);
	}
	partial->sections[s].base = base;
	partial->sections[s].witness = witness;
	partial->work += 8 + (item - first);
}

static bool overflows(const struct partial_section *section)
{
	return section->base != PLACED && section->base > section->room;
}

bool partial_reset(struct partial *partial, uint64_t capacity)
{
	const struct problem *problem = partial->problem;

	partial->item_trail.count = partial->section_trail.count = 0;
	partial->unplaced = problem->count;
	partial->work += 8 * (uint64_t)problem->count;
	for (uint32_t s = 0; s < problem->sections; s++) {
		if (partial->loads[s] > capacity)
			return false;
		partial->sections[s] =
			(struct partial_section){ .room = capacity - partial->loads[s] };
	}
	for (uint32_t i = 0; i < problem->count; i++) {
		const struct item *item = &problem->items[i];

		partial->floors[i] = item->fixed;
		if (item->fixed == NOT_FIXED)
			partial->floors[i] = obstacles_pass(&partial->obstacles, i, item->alignment,
							    item->ground);
		if (item->size > capacity || partial->floors[i] > capacity - item->size)
			return false;
		partial->items[i].highest = min_u64(capacity - item->size, item->fixed);
		partial->items[i].floats = false;
		partial->sections[item->first + 1].crossing++;
		partial->sections[item->end].crossing--;
	}
	for (uint32_t s = 0; s < problem->sections; s++) {
		partial->sections[s].crossing += s ? partial->sections[s - 1].crossing : 0;
		find_base(partial, s, 0);
		if (overflows(&partial->sections[s]))
			return false;
	}
	partial->sections[problem->sections] = (struct partial_section){ .base = PLACED };
	return true;
}

int partial_mark(struct partial *partial, struct mark *mark)
{
	struct trail *items = &partial->item_trail, *sections = &partial->section_trail;

	*mark = (struct mark){ items->count, sections->count };
	if (array_reserve(items->changes, items->room, items->count + partial->problem->count))
		return -ENOMEM;
	return array_reserve(sections->changes, sections->room,
			     sections->count + partial->problem->sections);
}

/* `sign` is 1 as the item is placed, and -1 as that is undone. */
static void account(struct partial *partial, const struct item *item, int sign)
{
	for (const struct piece *piece = item->pieces; piece < item->pieces + item->piece_count;
	     piece++) {
		uint64_t bytes = sign * padded_bytes(partial, piece);

		for (uint32_t s = piece->first; s < piece->end; s++)
			partial->sections[s].room += bytes;
	}
	for (uint32_t s = item->first + 1; s < item->end; s++)
		partial->sections[s].crossing -= sign;
	partial->unplaced -= sign;
	partial->work += item->end - item->first + item->piece_count;
}

bool partial_undo(struct partial *partial, struct mark mark, struct region reason)
{
	bool to_blame = false;

	partial->work += 2 * (partial->item_trail.count - mark.items) +
			 (partial->section_trail.count - mark.sections);
	while (partial->section_trail.count > mark.sections) {
		struct change *change =
			&partial->section_trail.changes[--partial->section_trail.count];

		partial->sections[change->index].base = change->value;
		partial->sections[change->index].witness = change->extra;
	}
	while (partial->item_trail.count > mark.items) {
		struct change *change = &partial->item_trail.changes[--partial->item_trail.count];
		const struct item *item = &partial->problem->items[change->index];
		bool placed = partial->floors[change->index] == PLACED;

		if (placed)
			account(partial, item, -1);
		to_blame |= (item->first < reason.end) & (reason.first < item->end) &
			    (placed | (change->value <= reason.level));
		partial->floors[change->index] = change->value;
		partial->items[change->index].floats = change->extra;
	}
	return to_blame;
}

static uint32_t collect(struct partial *partial, uint32_t count, const uint32_t *item,
			const uint32_t *end)
{
	partial->work += end - item;
	for (; item < end; item++) {
		partial->nearby[count] = *item;
		count += partial->floors[*item] != PLACED;
	}
	return count;
}

uint32_t partial_nearby(struct partial *partial, uint32_t first, uint32_t end)
{
	uint32_t count = collect(partial, 0, &partial->live[partial->live_at[first]],
				 &partial->live[partial->live_at[first + 1]]);

	count = collect(partial, count, &partial->starting[partial->starting_at[first + 1]],
			&partial->starting[partial->starting_at[end]]);
	partial->work += 3 * (uint64_t)count;
	return count;
}

static void set_floor(struct partial *partial, uint32_t item, uint64_t floor, bool floats)
{
	partial->item_trail.changes[partial->item_trail.count++] =
		(struct change){ partial->floors[item], item, partial->items[item].floats };
	partial->floors[item] = floor;
	partial->items[item].floats = floats;
}

/* What a move has done to the floors. */
struct effect {
	struct span moved;   /* the move's own sections */
	uint64_t lowest;     /* of the floors there */
	struct span touched; /* by any item whose floor changed */
};

static bool raise_floor(struct partial *partial, uint32_t index, uint64_t level, bool floats,
			struct effect *effect)
{
	const struct item *item = &partial->problem->items[index];
	const struct partial_item *state = &partial->items[index];
	uint64_t aligned = round_up(level, item->alignment);
	uint64_t floor = obstacles_pass(&partial->obstacles, index, item->alignment, aligned);

	if (floor > state->highest) {
		partial->failure =
			(struct region){ max_u64(item->first, effect->moved.first),
					 min_u64(item->end, effect->moved.end), state->highest };
		return false;
	}
	if (floor > partial->floors[index] || (floor == partial->floors[index] && state->floats)) {
		effect->touched.first = min_u64(effect->touched.first, item->first);
		effect->touched.end = max_u64(effect->touched.end, item->end);
		set_floor(partial, index, floor, floats && floor == aligned);
	}
	return true;
}

static bool update_bases(struct partial *partial, const struct effect *effect)
{
	partial->work += effect->touched.end - effect->touched.first;
	for (uint32_t s = effect->touched.first; s < effect->touched.end; s++) {
		struct partial_section *section = &partial->sections[s];
		bool moved = effect->moved.first <= s && s < effect->moved.end;

		if (partial->floors[section->witness] == section->base)
			continue;
		partial->section_trail.changes[partial->section_trail.count++] =
			(struct change){ section->base, s, section->witness };
		find_base(partial, s, moved ? effect->lowest : section->base);
		if (overflows(section)) {
			partial->failure = (struct region){ s, s + 1, section->room };
			return false;
		}
	}
	return true;
}

bool partial_place(struct partial *partial, uint32_t index)
{
	const struct item *items = partial->problem->items, *item = &items[index];
	struct effect effect = { { item->first, item->end }, PLACED, { item->first, item->end } };
	uint64_t level = partial->floors[index];
	uint32_t count;

	set_floor(partial, index, PLACED, false);
	account(partial, item, 1);
	count = partial_nearby(partial, item->first, item->end);
	for (uint32_t i = 0; i < count; i++) {
		uint32_t other = partial->nearby[i];
		uint64_t rise =
			partial->problem->has_gaps ? clearance(item, &items[other]) : item->size;
		/* What cannot sit here cannot sit on one of its class either: the two could swap.
		 */
		bool floats = partial->items[other].floats && partial->floors[other] == level &&
			      partial->items[other].swap_class == partial->items[index].swap_class;

		if (rise && !raise_floor(partial, other, level + rise, floats, &effect))
			return false;
		effect.lowest = min_u64(effect.lowest, partial->floors[other]);
		partial->work += item->piece_count + items[other].piece_count;
	}
	return update_bases(partial, &effect);
}

/* Equal items would fare no better. */
void partial_float(struct partial *partial, uint32_t index)
{
	const struct item *items = partial->problem->items;
	uint32_t first = items[index].first;

	for (uint32_t i = partial->starting_at[first]; i < partial->starting_at[first + 1]; i++) {
		uint32_t other = partial->starting[i];

		if (partial->items[other].swap_class == partial->items[index].swap_class &&
		    items[other].size == items[index].size &&
		    partial->floors[other] == partial->floors[index])
			set_floor(partial, other, partial->floors[other], true);
	}
}

bool partial_lift(struct partial *partial, struct region valley, uint64_t level)
{
	struct effect effect = { { valley.first, valley.end },
				 PLACED,
				 { valley.first, valley.end } };
	uint32_t count = partial_nearby(partial, valley.first, valley.end);

	for (uint32_t i = 0; i < count; i++) {
		uint32_t item = partial->nearby[i];

		if (partial->floors[item] == valley.level &&
		    !raise_floor(partial, item, level, true, &effect))
			return false;
		effect.lowest = min_u64(effect.lowest, partial->floors[item]);
	}
	return update_bases(partial, &effect);
}
