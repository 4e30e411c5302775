// SPDX-License-Identifier: MIT
/* Choosing the window to empty. The search stays near the largest holes in a zone of any size. */
#include "base/numbers.h"
#include "core/placement.h"

/* The largest holes: where a window's pages may go, and the first few, where windows are sought. */
#define REFUGES 16
#define ANCHORS 4
/* A window of moves starts at an anchor, or up to this many blocks below it. */
#define STARTS_BELOW 3
/* A page that slides is copied in pieces as long as the gap, so there may be only so many. */
#define MOST_PIECES 32

/* With no more blocks than this, every window is tried when none lies near a hole. */
#define FEW_BLOCKS 256

#define IMPOSSIBLE UINT64_MAX

/* What is free outside a window, as far as a search knows. */
struct refuges {
	uint64_t listed[REFUGES];
	uint64_t rest; /* in smaller holes, which are taken to suit any page below all the listed */
};

struct search {
	const struct need *need;
	const struct slot *slot;
	const struct block *blocks;
	uint32_t holes[REFUGES];
	size_t hole_count;
	struct refuges refuges;
	struct window best;
	uint64_t cost; /* of the best; or what a first must cost less than */
};

static void start_search(struct search *search, const struct need *need, const struct slot *slot,
			 uint64_t cost)
{
	*search = (struct search){
		.need = need, .slot = slot, .blocks = need->zone->space.blocks, .cost = cost
	};
	search->hole_count = space_largest(&need->zone->space, search->holes, REFUGES);
	search->refuges.rest = need->zone->space.free;
	for (size_t i = 0; i < search->hole_count; i++) {
		search->refuges.listed[i] = block_size(search->blocks, search->holes[i]);
		search->refuges.rest -= search->refuges.listed[i];
	}
}

static size_t anchor_count(const struct search *search)
{
	return min_u64(search->hole_count, ANCHORS);
}

/* Takes room for a page from the smallest refuge, roughly, that has it. */
static bool take_refuge(const struct search *search, struct refuges *left, uint64_t size)
{
	if (size <= left->rest && size <= search->refuges.listed[REFUGES - 1]) {
		left->rest -= size;
		return true;
	}
	for (size_t i = search->hole_count; i--;) {
		if (left->listed[i] >= size) {
			left->listed[i] -= size;
			return true;
		}
	}
	return false;
}

/* A hole inside the window is no refuge. Returns what is left of it. */
static uint64_t absorb_hole(const struct search *search, struct refuges *left, uint32_t hole)
{
	uint64_t *room = &left->rest;
	uint64_t size;

	for (size_t i = 0; i < search->hole_count; i++) {
		if (search->holes[i] == hole)
			room = &left->listed[i];
	}
	size = min_u64(*room, block_size(search->blocks, hole));
	*room -= size;
	return size;
}

/* Follows a gap upwards from `first`: it grows by each hole, and each page that can leave. */
static void try_moves(struct search *search, uint32_t first, size_t anchor)
{
	uint64_t alignment = slot_alignment(search->slot);
	struct refuges left = search->refuges;
	uint64_t gap = 0, cost = 0;

	left.listed[anchor] = 0;
	for (uint32_t at = first;; at = search->blocks[at].after) {
		const struct block *block = &search->blocks[at];
		uint64_t end = block_end(search->blocks, at), size = end - block->start;

		if (at == search->holes[anchor]) {
			gap += size;
		} else if (block_page(block) == BLOCK_HOLE) {
			gap += absorb_hole(search, &left, at);
		} else {
			cost += size;
			if (cost >= search->cost || resistance_of(search->need, block) == FIXED)
				return;
			if (take_refuge(search, &left, size))
				gap += size;
			else if (gap * MOST_PIECES < size)
				return;
		}
		if (align_up(end - gap, alignment) + search->slot->size <= end) {
			search->best = (struct window){ .first = first, .last = at };
			search->cost = cost;
			return;
		}
	}
}

bool find_window_to_move(const struct need *need, const struct slot *slot, uint64_t most_moved,
			 struct window *window)
{
	struct search search;

	start_search(&search, need, slot, most_moved + 1);
	for (size_t anchor = 0; anchor < anchor_count(&search); anchor++) {
		uint32_t first = search.holes[anchor];

		for (int below = 0; below <= STARTS_BELOW && first && search.cost; below++) {
			try_moves(&search, first, anchor);
			first = search.blocks[first].before;
		}
	}
	*window = search.best;
	return window->first;
}

static uint64_t cost_to_evict(const struct search *search, const struct block *block)
{
	const struct slot *slots = search->need->tier->slots;

	if (block_page(block) == BLOCK_HOLE)
		return 0;
	if (resistance_of(search->need, block) != YIELDS)
		return IMPOSSIBLE;
	return (uint64_t)slots[block->page].size * (slots[block->page].rank + 1);
}

/* Tries each window that starts at a block from `left` to `last`, in one sweep. */
static void try_evictions(struct search *search, uint32_t left, uint32_t last)
{
	const struct block *blocks = search->blocks;
	uint32_t stop = blocks[last].after;
	uint32_t right = left;
	uint64_t cost = 0;

	while (left != stop) {
		uint64_t end = align_up(blocks[left].start, slot_alignment(search->slot)) +
			       search->slot->size;

		if (right != left && block_end(blocks, blocks[right].before) >= end) {
			if (cost < search->cost) {
				search->best = (struct window){ left, blocks[right].before, true };
				search->cost = cost;
			}
		} else if (cost_to_evict(search, &blocks[right]) != IMPOSSIBLE) {
			cost += cost_to_evict(search, &blocks[right]);
			right = blocks[right].after;
			continue;
		}
		if (left == right)
			right = blocks[right].after;
		else
			cost -= cost_to_evict(search, &blocks[left]);
		left = blocks[left].after;
	}
}

bool find_next_window(const struct need *need, const struct slot *slot, bool slides,
		      struct window *window)
{
	struct space *space = &need->zone->space;
	const struct block *blocks = space->blocks;
	struct walk walk = walk_from(need, space->rover, slides);
	uint64_t highest;
	uint32_t at;

	if (!walk_to_room(&walk, slot->size, slot_alignment(slot))) {
		walk = walk_from(need, NO_BLOCK, slides);
		if (!walk_to_room(&walk, slot->size, slot_alignment(slot)))
			return false;
	}
	/* Downwards, only as far as it takes to fit the page and those that slide below it. */
	highest = align_down(blocks[walk.next].start - slot->size, slot_alignment(slot));
	for (at = walk.next; blocks[at].start > highest;) {
		at = blocks[at].before;
		if (resistance_of(need, &blocks[at]) == MOVABLE) {
			const struct slot *other = &need->tier->slots[blocks[at].page];

			highest = align_down(highest - other->size, slot_alignment(other));
		}
	}
	*window = (struct window){ at, blocks[walk.next].before, true };
	space->rover = at;
	return true;
}

bool find_window_to_evict(const struct need *need, const struct slot *slot, struct window *window)
{
	enum rank rank = 0;
	struct search search;

	start_search(&search, need, slot, IMPOSSIBLE);
	for (size_t anchor = 0; anchor < anchor_count(&search); anchor++) {
		uint32_t left = search.holes[anchor];

		for (uint64_t below = 0; below < slot->size && search.blocks[left].before;) {
			left = search.blocks[left].before;
			below += block_size(search.blocks, left);
		}
		try_evictions(&search, left, search.holes[anchor]);
	}
	if (!search.best.first && need->zone->space.block_count <= FEW_BLOCKS)
		try_evictions(&search, search.blocks[0].after, search.blocks[0].before);
	*window = search.best;
	for (struct need lower = *need; !window->first && rank <= need->reach; rank++) {
		lower.reach = rank;
		if (need->zone->idle[rank] || rank == need->reach)
			find_next_window(&lower, slot, false, window);
	}
	return window->first;
}
