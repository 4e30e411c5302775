// SPDX-License-Identifier: MIT
#include "plan/pack/board.h"

#include <stdlib.h>

#include "base/array.h"
#include "base/error.h"
#include "base/numbers.h"
#include "plan/pack/order.h"

uint64_t board_cells(const struct problem *problem)
{
	uint64_t cells = 0;

	for (uint32_t i = 0; i < problem->count; i++)
		cells += problem->items[i].end - problem->items[i].first;
	return cells;
}

/* Counts, sums to where each list ends, and fills the lists backwards. */
static void list_items(struct board *board, const struct keyed *longest_first)
{
	const struct problem *problem = board->problem;

	for (uint32_t i = 0; i < problem->count; i++) {
		board->starting_at[problem->items[i].first]++;
		for (uint32_t s = problem->items[i].first; s < problem->items[i].end; s++)
			board->live_at[s]++;
	}
	for (uint32_t s = 0; s < problem->sections; s++) {
		board->starting_at[s + 1] += board->starting_at[s];
		board->live_at[s + 1] += board->live_at[s];
	}
	for (uint32_t i = 0; i < problem->count; i++) {
		uint32_t index = longest_first[i].index;
		const struct item *item = &problem->items[index];

		board->starting[--board->starting_at[item->first]] = index;
		for (uint32_t s = item->first; s < item->end; s++)
			board->live[--board->live_at[s]] = index;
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

static uint64_t padded_bytes(const struct board *board, const struct piece *piece)
{
	return round_up(piece->to - piece->from, board->grain);
}

/* All but the top piece of a section are padded to the grain. */
static void add_up_loads(struct board *board)
{
	const struct problem *problem = board->problem;

	board->grain = problem->has_overhangs ? 1 : problem->items->alignment;
	for (uint32_t i = 0; i < problem->count; i++)
		board->grain = gcd(board->grain, problem->items[i].alignment);
	for (uint32_t i = 0; i < problem->piece_count; i++) {
		const struct piece *piece = &problem->pieces[i];
		uint64_t padded = padded_bytes(board, piece);

		for (uint32_t s = piece->first; s < piece->end; s++) {
			uint64_t *most_padding = &board->sections[s].base; /* free until a reset */

			board->loads[s] += padded + *most_padding;
			*most_padding = max_u64(*most_padding, padded - (piece->to - piece->from));
			board->loads[s] -= *most_padding;
		}
	}
}

static bool can_swap(const struct item *a, const struct item *b)
{
	return a->first == b->first && a->end == b->end && a->alignment == b->alignment &&
	       a->size % a->alignment == b->size % b->alignment && a->fixed == NOT_FIXED &&
	       b->fixed == NOT_FIXED && !has_gaps(a) && !has_gaps(b);
}

static int describe_items(struct board *board)
{
	const struct problem *problem = board->problem;
	struct keyed *order = calloc(problem->count, sizeof(*order));
	uint32_t kin = 0;

	if (!order)
		return fail_no_memory();
	for (uint32_t i = 0; i < problem->count; i++) {
		const struct item *item = &problem->items[i];

		order[i] =
			(struct keyed){ ~((uint64_t)(item->end - item->first) << 32 | item->first),
					item->alignment + item->size % item->alignment, i };
		board->items[i].thinnest = item->size;
		for (const struct piece *piece = item->pieces;
		     piece < item->pieces + item->piece_count; piece++)
			board->items[i].thinnest = min_u64(board->items[i].thinnest, piece->to);
	}
	order_sort(order, problem->count);
	for (uint32_t i = 1; i < problem->count; i++) {
		kin += !can_swap(&problem->items[order[i - 1].index],
				 &problem->items[order[i].index]);
		board->items[order[i].index].kin = kin;
	}
	list_items(board, order);
	free(order);
	return 0;
}

int board_init(struct board *board, const struct problem *problem)
{
	uint64_t cells = board_cells(problem);

	*board = (struct board){
		.problem = problem,
		.floors = calloc(problem->count, sizeof(*board->floors)),
		.items = calloc(problem->count, sizeof(*board->items)),
		.sections = calloc(problem->sections + 1, sizeof(*board->sections)),
		.loads = calloc(problem->sections, sizeof(*board->loads)),
		.live = calloc(cells + 1, sizeof(*board->live)),
		.live_at = calloc(problem->sections + 1, sizeof(*board->live_at)),
		.starting = calloc(problem->count, sizeof(*board->starting)),
		.starting_at = calloc(problem->sections + 1, sizeof(*board->starting_at)),
		.nearby = calloc(problem->count + 1, sizeof(*board->nearby)),
		.work = 4 * cells + 400 * (uint64_t)problem->piece_count + 2000,
	};
	if (!board->floors || !board->items || !board->sections || !board->loads || !board->live ||
	    !board->live_at || !board->starting || !board->starting_at || !board->nearby)
		return fail_no_memory();
	add_up_loads(board);
	if (obstacles_init(&board->obstacles, problem, &board->work))
		return -ENOMEM;
	return describe_items(board);
}

void board_destroy(struct board *board)
{
	free(board->floors);
	free(board->items);
	free(board->sections);
	free(board->loads);
	free(board->live);
	free(board->live_at);
	free(board->starting);
	free(board->starting_at);
	free(board->nearby);
	obstacles_destroy(&board->obstacles);
	free(board->item_trail.changes);
	free(board->section_trail.changes);
}

/* Stops at a floor of `lowest`, since there can be none below it. */
static void find_base(struct board *board, uint32_t s, uint64_t lowest)
{
	const uint32_t *first = &board->live[board->live_at[s]], *item = first;
	const uint32_t *end = &board->live[board->live_at[s + 1]];
	uint64_t base = PLACED;
	uint32_t witness = *first;

	for (; item < end && base > lowest; item++) {
		uint64_t floor = board->floors[*item];

		witness = floor < base ? *item : witness;
		base = min_u64(base, floor);
	}
	board->sections[s].base = base;
	board->sections[s].witness = witness;
	board->work += 8 + (item - first);
}

static bool overflows(const struct board_section *section)
{
	return section->base != PLACED && section->base > section->room;
}

bool board_reset(struct board *board, uint64_t capacity)
{
	const struct problem *problem = board->problem;

	board->item_trail.count = board->section_trail.count = 0;
	board->unplaced = problem->count;
	board->work += 8 * (uint64_t)problem->count;
	for (uint32_t s = 0; s < problem->sections; s++) {
		if (board->loads[s] > capacity)
			return false;
		board->sections[s] = (struct board_section){ .room = capacity - board->loads[s] };
	}
	for (uint32_t i = 0; i < problem->count; i++) {
		const struct item *item = &problem->items[i];

		board->floors[i] = item->fixed;
		if (item->fixed == NOT_FIXED)
			board->floors[i] =
				obstacles_pass(&board->obstacles, i, item->alignment, item->ground);
		if (item->size > capacity || board->floors[i] > capacity - item->size)
			return false;
		board->items[i].highest = min_u64(capacity - item->size, item->fixed);
		board->items[i].floats = false;
		board->sections[item->first + 1].crossing++;
		board->sections[item->end].crossing--;
	}
	for (uint32_t s = 0; s < problem->sections; s++) {
		board->sections[s].crossing += s ? board->sections[s - 1].crossing : 0;
		find_base(board, s, 0);
		if (overflows(&board->sections[s]))
			return false;
	}
	board->sections[problem->sections] = (struct board_section){ .base = PLACED };
	return true;
}

int board_mark(struct board *board, struct mark *mark)
{
	struct trail *items = &board->item_trail, *sections = &board->section_trail;

	*mark = (struct mark){ items->count, sections->count };
	if (array_reserve(items->changes, items->room, items->count + board->problem->count))
		return -ENOMEM;
	return array_reserve(sections->changes, sections->room,
			     sections->count + board->problem->sections);
}

/* `sign` is 1 as the item is placed, and -1 as that is undone. */
static void account(struct board *board, const struct item *item, int sign)
{
	for (const struct piece *piece = item->pieces; piece < item->pieces + item->piece_count;
	     piece++) {
		uint64_t bytes = sign * padded_bytes(board, piece);

		for (uint32_t s = piece->first; s < piece->end; s++)
			board->sections[s].room += bytes;
	}
	for (uint32_t s = item->first + 1; s < item->end; s++)
		board->sections[s].crossing -= sign;
	board->unplaced -= sign;
	board->work += item->end - item->first + item->piece_count;
}

bool board_undo(struct board *board, struct mark mark, struct region reason)
{
	bool to_blame = false;

	board->work += 2 * (board->item_trail.count - mark.items) +
		       (board->section_trail.count - mark.sections);
	while (board->section_trail.count > mark.sections) {
		struct change *change = &board->section_trail.changes[--board->section_trail.count];

		board->sections[change->index].base = change->value;
		board->sections[change->index].witness = change->extra;
	}
	while (board->item_trail.count > mark.items) {
		struct change *change = &board->item_trail.changes[--board->item_trail.count];
		const struct item *item = &board->problem->items[change->index];
		bool placed = board->floors[change->index] == PLACED;

		if (placed)
			account(board, item, -1);
		to_blame |= (item->first < reason.end) & (reason.first < item->end) &
			    (placed | (change->value <= reason.level));
		board->floors[change->index] = change->value;
		board->items[change->index].floats = change->extra;
	}
	return to_blame;
}

static uint32_t collect(struct board *board, uint32_t count, const uint32_t *item,
			const uint32_t *end)
{
	board->work += end - item;
	for (; item < end; item++) {
		board->nearby[count] = *item;
		count += board->floors[*item] != PLACED;
	}
	return count;
}

uint32_t board_nearby(struct board *board, uint32_t first, uint32_t end)
{
	uint32_t count = collect(board, 0, &board->live[board->live_at[first]],
				 &board->live[board->live_at[first + 1]]);

	count = collect(board, count, &board->starting[board->starting_at[first + 1]],
			&board->starting[board->starting_at[end]]);
	board->work += 3 * (uint64_t)count;
	return count;
}

static void set_floor(struct board *board, uint32_t item, uint64_t floor, bool floats)
{
	board->item_trail.changes[board->item_trail.count++] =
		(struct change){ board->floors[item], item, board->items[item].floats };
	board->floors[item] = floor;
	board->items[item].floats = floats;
}

/* What a move has done to the floors. */
struct wake {
	struct span moved;   /* the move's own sections */
	uint64_t lowest;     /* of the floors there */
	struct span touched; /* by any item whose floor changed */
};

static bool raise_floor(struct board *board, uint32_t index, uint64_t level, bool floats,
			struct wake *wake)
{
	const struct item *item = &board->problem->items[index];
	const struct board_item *state = &board->items[index];
	uint64_t aligned = round_up(level, item->alignment);
	uint64_t floor = obstacles_pass(&board->obstacles, index, item->alignment, aligned);

	if (floor > state->highest) {
		board->failure =
			(struct region){ max_u64(item->first, wake->moved.first),
					 min_u64(item->end, wake->moved.end), state->highest };
		return false;
	}
	if (floor > board->floors[index] || (floor == board->floors[index] && state->floats)) {
		wake->touched.first = min_u64(wake->touched.first, item->first);
		wake->touched.end = max_u64(wake->touched.end, item->end);
		set_floor(board, index, floor, floats && floor == aligned);
	}
	return true;
}

static bool update_bases(struct board *board, const struct wake *wake)
{
	board->work += wake->touched.end - wake->touched.first;
	for (uint32_t s = wake->touched.first; s < wake->touched.end; s++) {
		struct board_section *section = &board->sections[s];
		bool moved = wake->moved.first <= s && s < wake->moved.end;

		if (board->floors[section->witness] == section->base)
			continue;
		board->section_trail.changes[board->section_trail.count++] =
			(struct change){ section->base, s, section->witness };
		find_base(board, s, moved ? wake->lowest : section->base);
		if (overflows(section)) {
			board->failure = (struct region){ s, s + 1, section->room };
			return false;
		}
	}
	return true;
}

bool board_place(struct board *board, uint32_t index)
{
	const struct item *items = board->problem->items, *item = &items[index];
	struct wake wake = { { item->first, item->end }, PLACED, { item->first, item->end } };
	uint64_t level = board->floors[index];
	uint32_t count;

	set_floor(board, index, PLACED, false);
	account(board, item, 1);
	count = board_nearby(board, item->first, item->end);
	for (uint32_t i = 0; i < count; i++) {
		uint32_t other = board->nearby[i];
		uint64_t rise =
			board->problem->has_gaps ? clearance(item, &items[other]) : item->size;
		/* What cannot sit here cannot sit on its kin either: the two could swap. */
		bool floats = board->items[other].floats && board->floors[other] == level &&
			      board->items[other].kin == board->items[index].kin;

		if (rise && !raise_floor(board, other, level + rise, floats, &wake))
			return false;
		wake.lowest = min_u64(wake.lowest, board->floors[other]);
		board->work += item->piece_count + items[other].piece_count;
	}
	return update_bases(board, &wake);
}

/* Its twins would fare no better. */
void board_float(struct board *board, uint32_t index)
{
	const struct item *items = board->problem->items;
	uint32_t first = items[index].first;

	for (uint32_t i = board->starting_at[first]; i < board->starting_at[first + 1]; i++) {
		uint32_t other = board->starting[i];

		if (board->items[other].kin == board->items[index].kin &&
		    items[other].size == items[index].size &&
		    board->floors[other] == board->floors[index])
			set_floor(board, other, board->floors[other], true);
	}
}

bool board_lift(struct board *board, struct region valley, uint64_t level)
{
	struct wake wake = { { valley.first, valley.end }, PLACED, { valley.first, valley.end } };
	uint32_t count = board_nearby(board, valley.first, valley.end);

	for (uint32_t i = 0; i < count; i++) {
		uint32_t item = board->nearby[i];

		if (board->floors[item] == valley.level &&
		    !raise_floor(board, item, level, true, &wake))
			return false;
		wake.lowest = min_u64(wake.lowest, board->floors[item]);
	}
	return update_bases(board, &wake);
}
