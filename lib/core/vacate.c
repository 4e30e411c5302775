// SPDX-License-Identifier: MIT
/* Giving back the top of a zone. Its dirty pages are laid out below as a batch of misses is. */
#include <errno.h>

#include "base/array.h"
#include "core/placement.h"

/* Makes the need end after the zone's first `size` units. */
static void find_stop(struct need *need, uint64_t size)
{
	const struct space *space = &need->zone->space;
	uint64_t bottom = space->size;

	for (need->stop = NO_BLOCK; bottom > size; need->tier->visits++) {
		need->stop = space->blocks[need->stop].before;
		bottom -= block_size(space->blocks, need->stop);
	}
	need->below_stop = size - bottom;
}

/* Lists the pages above the stop that have this flag as the misses. */
static int list_flagged(struct need *need, enum slot_flag flag)
{
	const struct block *blocks = need->zone->space.blocks;
	struct tier *tier = need->tier;

	need->count = 0;
	for (uint32_t at = need->stop; at; at = blocks[at].after) {
		uint32_t page = block_page(&blocks[at]);

		if (page >= BLOCK_WALL || !(tier->slots[page].flags & flag))
			continue;
		if (array_reserve(tier->misses, tier->miss_capacity, need->count + 1))
			return -ENOMEM;
		tier->misses[need->count] = (struct miss){ .page = page,
							   .size = tier->slots[page].size,
							   .next = need->count };
		need->count++;
	}
	need->misses = tier->misses;
	sort_misses(need->misses, need->count);
	return 0;
}

enum obstacle {
	PINNED,
	HELD,
	PASSING, /* held or dirty, and neither pinned nor stuck */
	HELD_UNPINNED,
};

static bool is_obstacle(const struct slot *slot, enum obstacle kind)
{
	if (kind == PINNED || slot->flags & SLOT_PINNED)
		return kind == PINNED && slot->flags & SLOT_PINNED;
	if (kind == HELD_UNPINNED || slot->flags & SLOT_STUCK)
		return kind == HELD_UNPINNED && slot->holds;
	return kind == HELD ? slot->holds : !slot_is_idle(slot);
}

/* The first such page from this block up, or NO_PAGE. */
static uint32_t find_obstacle(const struct need *need, uint32_t at, enum obstacle kind)
{
	const struct block *blocks = need->zone->space.blocks;

	for (; at; at = blocks[at].after, need->tier->visits++) {
		uint32_t page = block_page(&blocks[at]);

		if (page < BLOCK_WALL && is_obstacle(&need->tier->slots[page], kind))
			return page;
	}
	return NO_PAGE;
}

/* Leaves the dirty pages above the stop as the misses, or gives -EBUSY and the page to blame. */
static int check(struct need *need, uint64_t size, uint32_t *held)
{
	uint32_t bottom = need->zone->space.blocks[0].after;
	int ret;

	find_stop(need, size);
	*held = find_obstacle(need, need->stop, PINNED);
	if (*held != NO_PAGE)
		return -EBUSY;
	need->zone->refusal.above = find_obstacle(need, need->stop, HELD_UNPINNED) != NO_PAGE;
	if (!need->zone->refusal.above) {
		ret = list_flagged(need, SLOT_DIRTY);
		if (ret || lay_out(need, false))
			return ret;
		*held = find_obstacle(need, bottom, PASSING);
	} else {
		*held = find_obstacle(need, need->stop, HELD);
		bottom = need->stop;
	}
	if (*held == NO_PAGE)
		*held = find_obstacle(need, bottom, HELD_UNPINNED);

	need->after_leases = true;
	ret = list_flagged(need, SLOT_STUCK);
	if (!ret && !lay_out(need, false))
		*held = need->misses[0].page;
	return ret ? ret : -EBUSY;
}

/*
 * An owner tries again whenever a hold ends or a page is cleaned. While that cannot be enough yet,
 * the search for a page in the way goes on from the one that was named last.
 */
static uint32_t still_refused(const struct need *need, uint64_t size)
{
	const struct zone *zone = need->zone;
	const struct slot *slot;
	uint64_t staying = zone->used;

	if (zone->refusal.page == NO_PAGE || zone->refusal.size != size)
		return NO_PAGE;
	slot = &need->tier->slots[zone->refusal.page];
	if (slot->state == SLOT_ABSENT || need->tier->zones[slot->zone] != zone ||
	    slot->start != zone->refusal.start)
		return NO_PAGE;
	for (enum rank rank = 0; rank < RANK_COUNT; rank++)
		staying -= zone->idle[rank];
	if (staying > size)
		return find_obstacle(need, slot->block, PASSING);
	return zone->refusal.above ? find_obstacle(need, slot->block, HELD) : NO_PAGE;
}

/* Holes are tried first, but they may spoil the layout that was proved. */
static void move_dirty(const struct need *need, uint32_t lowest)
{
	struct space *space = &need->zone->space;
	const struct slot *slots = need->tier->slots;
	size_t placed = 0;

	while (placed < need->count && place_in_hole(need, need->misses[placed].page))
		placed++;
	if (placed < need->count) {
		while (placed--)
			space_free(space, slots[need->misses[placed].page].block);
		lay_out(need, true);
	}
	/* The page across the cut goes first, since another may take its lower part. */
	if (lowest != NO_PAGE)
		record_move(need->tier, lowest, space->blocks[slots[lowest].block].start);
	for (size_t i = 0; i < need->count; i++) {
		uint32_t page = need->misses[i].page;

		if (page != lowest)
			record_move(need->tier, page, space->blocks[slots[page].block].start);
	}
}

static void empty_top(struct need *need, uint64_t size)
{
	struct space *space = &need->zone->space;
	struct window top = { .evicts = true };
	uint32_t across;

	evict_until(need, space->size - size);
	find_stop(need, size);
	/* Dirty pages are laid out up to a wall, which must lie exactly at the cut. */
	across = need->count ? block_page(&space->blocks[need->stop]) : NO_PAGE;
	for (size_t i = 0; i < need->count; i++)
		space_replace(space, need->tier->slots[need->misses[i].page].block, BLOCK_WALL);
	if (across != NO_PAGE && slot_is_idle(&need->tier->slots[across])) {
		tier_evict(need->tier, across);
		across = NO_PAGE;
	} else if (across != NO_PAGE) {
		space_free(space, need->stop);
	}

	find_stop(need, size);
	top.first = need->stop;
	if (block_page(&space->blocks[top.first]) == BLOCK_HOLE) {
		space_take(space, top.first, space->blocks[top.first].start + need->below_stop,
			   block_size(space->blocks, top.first) - need->below_stop, BLOCK_WALL);
	}
	top.last = space->blocks[0].before;
	need->stop = need->below_stop = 0;
	wall_off_holes(space, &top);
	move_dirty(need, across);
	clear_pages(need, &top);
}

int tier_vacate(struct tier *tier, uint16_t zone, uint64_t size, uint32_t *held)
{
	struct need need = { .tier = tier, .zone = tier->zones[zone], .reach = RANK_KEPT };
	int ret = space_prepare(&need.zone->space, 1);

	*held = NO_PAGE;
	tier->load_count = 0;
	if (ret || size == need.zone->space.size)
		return ret;
	*held = still_refused(&need, size);
	ret = *held == NO_PAGE ? check(&need, size, held) : -EBUSY;
	need.zone->refusal.page = NO_PAGE;
	if (ret == -EBUSY && is_obstacle(&tier->slots[*held], PASSING)) {
		need.zone->refusal.page = *held;
		need.zone->refusal.start = tier->slots[*held].start;
		need.zone->refusal.size = size;
	}
	if (!ret && need.count)
		ret = prepare_lay_out(&need);
	if (!ret)
		empty_top(&need, size);
	return ret;
}

void tier_cut(struct tier *tier, uint16_t zone, uint64_t size)
{
	/* This also gives back the lower part of a page that lay across the cut. */
	tier_reoccupy(tier, zone);
	space_cut(&tier->zones[zone]->space, size);
	zone_sync_policies(tier, tier->zones[zone]);
}
