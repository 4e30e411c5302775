// SPDX-License-Identifier: MIT
/*
 * Emptying a stretch of a zone, when enough is free but no one hole will do or when the top must
 * be given back. Its pages move to holes elsewhere, and those that find none slide or are evicted.
 */
#include "base/array.h"
#include "base/error.h"
#include "base/numbers.h"
#include "core/placement.h"

/*
 * A page left out lowers the hit rate, and a move only takes time. So each stage evicts in the
 * policy's order, up to its share of the zone left free, until so little moving makes a window.
 */
static const struct stage {
	unsigned int slack_permille;
	unsigned int most_moved; /* times the size of the page; at 32 a move costs about a load */
} stages[] = { { 6, 2 }, { 10, 6 }, { 35, 32 } };

/* So much free room holds a hole by chance, if it is many times the page. */
#define CHANCE_SLACK_PERMILLE 10
#define CHANCE_RATIO 16

/* A window that falls short still leaves a larger hole for the next to start from. */
#define ROUNDS 2
/* In a zone of no more than this many times the page, sliding everything is cheap enough. */
#define SLIDE_RATIO 32

static bool reserve_move(const struct need *need)
{
	struct tier *tier = need->tier;

	return !space_prepare(&need->zone->space, need->count + 2) &&
	       !array_reserve(tier->moves, tier->move_capacity, tier->move_count + 1);
}

/* Leaves a wall where the page was. */
static bool relocate(const struct need *need, uint32_t page)
{
	struct tier *tier = need->tier;
	struct space *space = &need->zone->space;
	struct slot *slot = &tier->slots[page];
	uint32_t hole = space_find(space, slot->size, slot_alignment(slot));
	uint64_t start = align_up(space->blocks[hole].start, slot_alignment(slot));

	if (!hole || !reserve_move(need))
		return false;
	space_replace(space, slot->block, BLOCK_WALL);
	space_take(space, hole, start, slot->size, page);
	slot->block = hole;
	record_move(tier, page, start);
	return true;
}

void wall_off_holes(struct space *space, const struct window *window)
{
	uint32_t first = window->first, last = window->last;

	for (uint32_t at = first; at != space->blocks[last].after; at = space->blocks[at].after) {
		const struct block *block = &space->blocks[at];

		if (block_page(block) == BLOCK_HOLE)
			space_take(space, at, block->start, block_size(space->blocks, at),
				   BLOCK_WALL);
	}
}

void clear_pages(const struct need *need, const struct window *window)
{
	struct space *space = &need->zone->space;
	uint32_t first = window->first, last = window->last;

	for (uint32_t at = first; at != space->blocks[last].after; at = space->blocks[at].after) {
		uint32_t page = block_page(&space->blocks[at]);
		bool evicts;

		if (page == BLOCK_WALL)
			continue;
		evicts = window->evicts && resistance_of(need, &space->blocks[at]) == YIELDS;
		if ((!evicts || need->tier->options.cheap_moves ||
		     need->tier->slots[page].state == SLOT_EMPTY) &&
		    relocate(need, page))
			continue;
		if (evicts) {
			evict_leaving_block(need->tier, page);
			space_replace(space, at, BLOCK_WALL);
		}
	}
}

/*
 * Frees the walls of a cleared window, and slides the pages among them down. Returns the hole
 * that this makes, or NO_BLOCK.
 */
static uint32_t join_blocks(const struct need *need, uint32_t first, uint32_t last)
{
	struct space *space = &need->zone->space;
	uint32_t hole = NO_BLOCK;

	for (uint32_t at = first, done = NO_BLOCK; done != last;) {
		uint32_t after = space->blocks[at].after;
		uint32_t page = block_page(&space->blocks[at]);

		if (page == BLOCK_WALL && block_size(space->blocks, at))
			hole = space_free(space, at);
		else if (page != BLOCK_WALL && hole && reserve_move(need))
			hole = slide_down(need, page);
		if (block_page(&space->blocks[hole]) != BLOCK_HOLE)
			hole = NO_BLOCK;
		done = at;
		at = after;
	}
	return hole;
}

/* A window of moves was only an estimate, so it can fall short. */
static bool take_window(const struct need *need, const struct window *window, uint32_t page)
{
	struct space *space = &need->zone->space;

	/* A search goes on from here, or one spot might change hands at every miss. */
	if (space->rover == window->first)
		space->rover = space->blocks[window->last].after;
	wall_off_holes(space, window);
	clear_pages(need, window);
	return place_in(need, page, join_blocks(need, window->first, window->last));
}

/* Evicts a fair step's worth in the policy's order, leaving no more than `most_free` free. */
static bool evict_some(const struct need *need, uint64_t size, uint64_t most_free)
{
	const struct space *space = &need->zone->space;
	uint64_t free_before = space->free;

	while (space->free <= free_before + size / 4 && space->free < most_free) {
		uint32_t victim = next_victim(need->tier, need->zone, need->reach);

		if (victim == NO_PAGE || space->free + need->tier->slots[victim].size > most_free)
			break;
		tier_evict(need->tier, victim);
	}
	return space->free != free_before;
}

/* Pages that will not be used again are not worth one move. */
static bool place_over_spent(const struct need *need, uint32_t page)
{
	uint32_t victim;

	while ((victim = next_victim(need->tier, need->zone, RANK_SPENT)) != NO_PAGE) {
		tier_evict(need->tier, victim);
		if (place_in_hole(need, page))
			return true;
	}
	return false;
}

/* For a page that is tiny beside its zone, this costs fewer moves and no search. */
static bool place_by_evicting(const struct need *need, uint32_t page)
{
	uint64_t slack = need->zone->space.size * CHANCE_SLACK_PERMILLE / 1000;

	if (slack < (uint64_t)need->tier->slots[page].size * CHANCE_RATIO)
		return false;
	while (evict_some(need, 0, need->size + slack)) {
		if (place_in_hole(need, page))
			return true;
	}
	return false;
}

static bool place_by_moving(const struct need *need, uint32_t page, const struct stage *stage)
{
	const struct slot *slot = &need->tier->slots[page];
	uint64_t most_moved = (uint64_t)slot->size * stage->most_moved;
	uint64_t most_free = need->size + need->zone->space.size * stage->slack_permille / 1000;
	struct window window;

	do {
		for (int round = 0;
		     round < ROUNDS && find_window_to_move(need, slot, most_moved, &window);
		     round++) {
			if (take_window(need, &window, page))
				return true;
		}
	} while (evict_some(need, slot->size, most_free));
	return false;
}

/* Pages that must stay lie everywhere. If many would slide, a few may move aside instead. */
static bool place_by_sliding(const struct need *need, uint32_t page)
{
	static const struct stage no_slack = { 0, SLIDE_RATIO };
	const struct slot *slot = &need->tier->slots[page];
	const struct space *space = &need->zone->space;
	struct window window;

	if (!find_next_window(need, slot, true, &window))
		return false;
	if (space->blocks[window.last].start - space->blocks[window.first].start >
	    (uint64_t)slot->size * SLIDE_RATIO) {
		if (place_by_moving(need, page, &no_slack))
			return true;
		if (!find_next_window(need, slot, true, &window))
			return false;
	}
	return take_window(need, &window, page);
}

bool place_in_window(const struct need *need, uint32_t page, bool may_slide)
{
	const struct slot *slot = &need->tier->slots[page];
	struct window window;

	if (place_over_spent(need, page))
		return true;
	if (need->tier->options.cheap_moves) {
		if (place_by_evicting(need, page))
			return true;
		for (size_t i = 0; i < ARRAY_SIZE(stages); i++) {
			if (place_by_moving(need, page, &stages[i]))
				return true;
		}
		if (may_slide && need->zone->space.size <= (uint64_t)slot->size * SLIDE_RATIO &&
		    (need->count > 1 || lay_out(need, false)))
			return false;
	}
	/* Or the policy's victims would stay for good, and one spot change hands at every miss. */
	evict_until(need, need->zone->space.free + 1);
	if (find_window_to_evict(need, slot, &window))
		return take_window(need, &window, page);
	return may_slide && place_by_sliding(need, page);
}

/* Gives how much of the window is not needed. Its `last` stays NO_BLOCK if there is none. */
static uint64_t find_low_window(const struct need *need, const struct slot *slot,
				struct window *best)
{
	const struct block *blocks = need->zone->space.blocks;
	struct walk walk = walk_from(need, NO_BLOCK, true);
	struct window window = { .evicts = true };
	uint64_t least = UINT64_MAX, excess = 0, best_excess = 0;

	do {
		uint64_t room = walk_room(&walk, slot_alignment(slot));

		if (!window.last && room >= slot->size) {
			window.first = walk.first;
			window.last = blocks[walk.next].before;
			excess = room - slot->size;
		}
		if (!window.last || resistance_of(need, &blocks[walk.next]) != FIXED)
			continue;
		if (room < least) {
			*best = window;
			best_excess = excess;
			least = room;
		}
		window.last = NO_BLOCK;
	} while (walk_step(&walk));
	return best_excess;
}

int tier_place_low(struct tier *tier, uint32_t page)
{
	const struct slot *slot = &tier->slots[page];
	struct need need = { .tier = tier, .zone = tier->zones[slot->zone], .reach = RANK_KEPT };
	struct space *space = &need.zone->space;
	struct window window = { .last = NO_BLOCK };
	uint64_t excess = find_low_window(&need, slot, &window);
	int ret = window.last ? space_prepare(space, 2) : -EAGAIN;

	if (ret)
		return ret;
	/* The rest of a hole at its end can take the pages that are in the way. */
	if (block_page(&space->blocks[window.last]) == BLOCK_HOLE)
		space_take(space, window.last, space->blocks[window.last].start,
			   block_size(space->blocks, window.last) - excess, BLOCK_WALL);
	/* It falls short only if a move could not be recorded. */
	return take_window(&need, &window, page) ? 0 : fail_no_memory();
}

void tier_reoccupy(struct tier *tier, uint16_t zone)
{
	struct need need = { .tier = tier, .zone = tier->zones[zone] };
	const struct space *space = &need.zone->space;
	uint32_t first = NO_BLOCK;

	while (space->blocks[first].before &&
	       block_page(&space->blocks[space->blocks[first].before]) == BLOCK_WALL)
		first = space->blocks[first].before;
	if (first)
		join_blocks(&need, first, space->blocks[0].before);
}
