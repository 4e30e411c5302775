// SPDX-License-Identifier: MIT
/*
 * Emptying a stretch of a zone, when enough is free but no one hole will do or when the top must
 * be given back. Its pages move to holes elsewhere, and only those that find none are evicted.
 */
#include <errno.h>

#include "base/array.h"
#include "base/numbers.h"
#include "core/room.h"

/* Windows are sought around this many of the largest holes. */
#define ANCHORS 16
/* Evicting out of turn costs about this many moves of the page, for each rank. */
#define EVICTION_WEIGHT 32
/* Up to this share of a zone is left free, by the policy's choice, to give pages somewhere to go.
 */
#define SLACK_SHARE 40
/* In a zone of no more than this many times the page, sliding everything is cheap enough. */
#define SLIDE_RATIO 16

#define IMPOSSIBLE UINT64_MAX

struct window {
	uint32_t first;
	uint64_t cost;
	bool evicts;
};

struct search {
	const struct need *need;
	const struct slot *slot;
	uint64_t refuge; /* the largest page that can expect a hole elsewhere */
	struct window best;
};

static bool can_relocate(const struct tier *tier, const struct slot *slot)
{
	return tier->options.cheap_moves || slot->state == SLOT_EMPTY;
}

static uint64_t cost_to_clear(const struct search *search, const struct block *block, bool *evicts)
{
	enum resistance resistance = resistance_of(search->need, block);
	const struct slot *slot;

	*evicts = false;
	if (resistance == FIXED)
		return IMPOSSIBLE;
	if (block_page(block) == BLOCK_HOLE)
		return 0;
	slot = &search->need->tier->slots[block->page];
	if (slot->size <= search->refuge && can_relocate(search->need->tier, slot))
		return slot->size;
	*evicts = true;
	if (resistance == MOVABLE)
		return IMPOSSIBLE;
	return (uint64_t)slot->size * EVICTION_WEIGHT * (slot->rank + 1);
}

/* Tries each window that starts at a block from `left` to `last`, in one sweep. */
static void sweep(struct search *search, uint32_t left, uint32_t last)
{
	const struct block *blocks = search->need->zone->space.blocks;
	uint32_t stop = blocks[last].after;
	uint32_t right = left;
	uint64_t cost = 0;
	size_t evictions = 0;
	bool evicts;

	while (left != stop) {
		uint64_t end = align_up(blocks[left].start, slot_alignment(search->slot)) +
			       search->slot->size;
		bool covered = right != left && block_end(&blocks[blocks[right].before]) >= end;

		if (covered) {
			if (cost < search->best.cost)
				search->best = (struct window){ left, cost, evictions > 0 };
		} else {
			uint64_t added = cost_to_clear(search, &blocks[right], &evicts);

			if (added != IMPOSSIBLE) {
				cost += added;
				evictions += evicts;
				right = blocks[right].after;
				continue;
			}
		}
		if (left == right) {
			right = blocks[right].after;
		} else {
			cost -= cost_to_clear(search, &blocks[left], &evicts);
			evictions -= evicts;
		}
		left = blocks[left].after;
	}
}

static void search_around_holes(struct search *search)
{
	const struct space *space = &search->need->zone->space;
	uint32_t holes[ANCHORS];
	size_t count = space_largest(space, holes, ANCHORS);

	search->best = (struct window){ .cost = IMPOSSIBLE };
	for (size_t i = 0; i < count; i++) {
		size_t other = i ? 0 : 1;
		uint32_t left = holes[i];

		for (uint64_t reach = 0;
		     reach < search->slot->size && space->blocks[left].before;) {
			left = space->blocks[left].before;
			reach += space->blocks[left].size;
		}
		search->refuge = other < count ? space->blocks[holes[other]].size : 0;
		sweep(search, left, holes[i]);
	}
}

static void wall_off(struct space *space, uint32_t block)
{
	space->blocks[block].page = BLOCK_WALL;
}

/* Leaves a wall where the page was. */
static bool relocate(const struct need *need, uint32_t page)
{
	struct tier *tier = need->tier;
	struct space *space = &need->zone->space;
	struct slot *slot = &tier->slots[page];
	uint32_t hole = space_find(space, slot->size, slot_alignment(slot));
	uint64_t start = align_up(space->blocks[hole].start, slot_alignment(slot));

	if (!hole || !can_relocate(tier, slot) || space_prepare(space, need->count + 2) ||
	    array_reserve(tier->moves, tier->move_capacity, tier->move_count + 1))
		return false;
	wall_off(space, slot->block);
	space_take(space, hole, start, slot->size, page);
	slot->block = hole;
	record_move(tier, page, start);
	return true;
}

/*
 * Turns the blocks from `first` to `last` into walls. Their holes go first, so that no page
 * moves into the stretch. Returns false at a page that can neither move nor be evicted.
 */
static bool clear_blocks(const struct need *need, uint32_t first, uint32_t last)
{
	struct space *space = &need->zone->space;

	for (uint32_t at = first; at != space->blocks[last].after; at = space->blocks[at].after) {
		const struct block *block = &space->blocks[at];

		if (block_page(block) == BLOCK_HOLE)
			space_take(space, at, block->start, block->size, BLOCK_WALL);
	}
	for (uint32_t at = first; at != space->blocks[last].after; at = space->blocks[at].after) {
		uint32_t page = block_page(&space->blocks[at]);

		if (page == BLOCK_WALL || relocate(need, page))
			continue;
		if (resistance_of(need, &space->blocks[at]) != YIELDS)
			return false;
		evict_leaving_block(need->tier, page);
		wall_off(space, at);
	}
	return true;
}

/* Frees the walls that clear_blocks() left, and returns the hole of the last. */
static uint32_t free_walls(struct space *space, uint32_t first, uint32_t last)
{
	uint32_t hole = NO_BLOCK;

	for (uint32_t at = first, done = NO_BLOCK; done != last;) {
		uint32_t after = space->blocks[at].after;

		if (block_page(&space->blocks[at]) == BLOCK_WALL && space->blocks[at].size)
			hole = space_free(space, at);
		done = at;
		at = after;
	}
	return hole;
}

static bool take_window(const struct need *need, uint32_t first, uint32_t page)
{
	const struct slot *slot = &need->tier->slots[page];
	struct space *space = &need->zone->space;
	uint64_t start = align_up(space->blocks[first].start, slot_alignment(slot));
	uint32_t last = first, hole;
	bool cleared;

	while (block_end(&space->blocks[last]) < start + slot->size)
		last = space->blocks[last].after;
	cleared = clear_blocks(need, first, last);
	hole = free_walls(space, first, last);
	if (cleared)
		place_page(need->tier, page, hole,
			   align_up(space->blocks[hole].start, slot_alignment(slot)));
	return cleared;
}

bool place_in_window(const struct need *need, uint32_t page, bool may_slide)
{
	struct search search = { .need = need, .slot = &need->tier->slots[page] };
	const struct space *space = &need->zone->space;
	uint64_t size = search.slot->size;
	uint64_t most_free = size + space->size / SLACK_SHARE;

	may_slide =
		may_slide && need->tier->options.cheap_moves && space->size <= size * SLIDE_RATIO;
	for (;;) {
		uint64_t free_before = space->free;

		search_around_holes(&search);
		if (search.best.cost != IMPOSSIBLE && !search.best.evicts)
			break;
		if (may_slide && need->count == 1 && repack_would_fit(need))
			return false;
		evict_until(need, min_u64(most_free, free_before + size / 4 + 1));
		if (space->free == free_before)
			break;
	}
	if (search.best.cost == IMPOSSIBLE) {
		search.refuge = 0;
		sweep(&search, space->blocks[0].after, space->blocks[0].before);
	}
	return search.best.cost != IMPOSSIBLE && take_window(need, search.best.first, page);
}

/* The lowest block with a part above the first `size` units, and how much of it is below. */
static uint32_t first_above(const struct space *space, uint64_t size, uint64_t *below)
{
	uint64_t bottom = space->size;
	uint32_t at = NO_BLOCK;

	while (bottom > size) {
		at = space->blocks[at].before;
		bottom -= space->blocks[at].size;
	}
	*below = size - bottom;
	return at;
}

int tier_vacate(struct tier *tier, uint16_t zone, uint64_t size, uint32_t *held)
{
	struct need need = { .tier = tier, .zone = tier->zones[zone], .reach = RANK_KEPT };
	struct space *space = &need.zone->space;
	uint64_t below;
	uint32_t first;
	int ret = space_prepare(space, 1);

	*held = NO_PAGE;
	tier->load_count = 0;
	tier->move_count = 0;
	if (ret || size == space->size)
		return ret;
	for (uint32_t at = first_above(space, size, &below); at; at = space->blocks[at].after) {
		uint32_t page = block_page(&space->blocks[at]);

		if (page < BLOCK_WALL && tier->slots[page].holds) {
			*held = page;
			if (tier->slots[page].flags & SLOT_PINNED)
				break;
		}
	}
	if (*held != NO_PAGE)
		return -EBUSY;

	evict_until(&need, space->size - size);
	first = first_above(space, size, &below);
	if (block_page(&space->blocks[first]) == BLOCK_HOLE) {
		space_take(space, first, space->blocks[first].start + below,
			   space->blocks[first].size - below, BLOCK_WALL);
	}
	clear_blocks(&need, first, space->blocks[0].before);
	return 0;
}

void tier_reoccupy(struct tier *tier, uint16_t zone)
{
	struct space *space = &tier->zones[zone]->space;
	uint32_t first = NO_BLOCK;

	while (space->blocks[first].before &&
	       block_page(&space->blocks[space->blocks[first].before]) == BLOCK_WALL)
		first = space->blocks[first].before;
	if (first)
		free_walls(space, first, space->blocks[0].before);
}
