// SPDX-License-Identifier: MIT
/*
 * The last resort, and the measure of what fits. Fixed blocks cut a zone into runs. In each run
 * the pages that must stay slide to the bottom, and the misses go above them, largest first.
 */
#include <errno.h>

#include "base/array.h"
#include "base/numbers.h"
#include "core/room.h"

#define UNASSIGNED UINT32_MAX

struct run {
	uint32_t number;
	uint32_t first;
	uint32_t end;	 /* the fixed block after it */
	uint64_t wanted; /* a hole this large holds its misses, however it is aligned */
	uint64_t spare;	 /* what other pages may take, however they are aligned */
};

static uint64_t padded_size(const struct slot *slot)
{
	return slot->size + slot_alignment(slot) - 1;
}

/* Measures the run that starts at `first`, assigns it the misses that fit, and counts them. */
static size_t assign_misses(const struct need *need, struct run *run)
{
	const struct block *blocks = need->zone->space.blocks;
	const struct slot *slots = need->tier->slots;
	uint64_t start = blocks[run->first].start;
	uint64_t cursor = start, limit = start, staying = 0;
	size_t assigned = 0;

	for (run->end = run->first;; run->end = blocks[run->end].after) {
		const struct block *block = &blocks[run->end];
		enum resistance resistance = resistance_of(need, block);

		if (resistance == FIXED)
			break;
		if (resistance == MOVABLE) {
			const struct slot *slot = &slots[block->page];

			cursor = align_up(cursor, slot_alignment(slot)) + slot->size;
			staying += padded_size(slot);
		}
		limit = block_end(blocks, run->end);
	}

	run->wanted = 0;
	for (size_t i = 0; i < need->count && cursor + need->misses[need->count - 1].size <= limit;
	     i++) {
		const struct slot *slot = &slots[need->misses[i].page];
		uint64_t end = align_up(cursor, slot_alignment(slot)) + slot->size;

		if (need->misses[i].run == UNASSIGNED && end <= limit) {
			need->misses[i].run = run->number;
			run->wanted += padded_size(slot);
			cursor = end;
			assigned++;
		}
	}
	run->spare = limit - start - min_u64(limit - start, staying + run->wanted);
	return assigned;
}

uint32_t slide_down(const struct need *need, uint32_t page)
{
	struct space *space = &need->zone->space;
	struct slot *slot = &need->tier->slots[page];
	const struct block *below = &space->blocks[space->blocks[slot->block].before];
	uint64_t start = align_up(below->start, slot_alignment(slot));

	if (block_page(below) == BLOCK_HOLE && start < slot->start) {
		slot->block = space_free(space, slot->block);
		space_take(space, slot->block, start, slot->size, page);
		record_move(need->tier, page, start);
	}
	return space->blocks[slot->block].after;
}

/* Gathers the run's free space into one hole, touching no more pages than its misses need. */
static uint32_t gather_hole(const struct need *need, struct run *run)
{
	const struct block *blocks = need->zone->space.blocks;
	uint32_t at = run->first;

	while (at != run->end) {
		uint32_t page = block_page(&blocks[at]);
		uint32_t before = blocks[at].before;

		if (page == BLOCK_HOLE) {
			if (block_size(blocks, at) >= run->wanted)
				return at;
			at = blocks[at].after;
		} else if (resistance_of(need, &blocks[at]) == MOVABLE) {
			at = slide_down(need, page);
		} else if (padded_size(&need->tier->slots[page]) <= run->spare) {
			run->spare -= padded_size(&need->tier->slots[page]);
			at = slide_down(need, page);
		} else {
			/* The freed block merges into a hole below it, if there is one. */
			at = block_page(&blocks[before]) == BLOCK_HOLE ? before : at;
			tier_evict(need->tier, page);
		}
	}
	return blocks[at].before;
}

static void fill_run(const struct need *need, struct run *run)
{
	const struct block *blocks = need->zone->space.blocks;
	uint32_t hole = gather_hole(need, run);

	for (size_t i = 0; i < need->count; i++) {
		uint32_t page = need->misses[i].page;

		if (need->misses[i].run != run->number)
			continue;
		place_page(need->tier, page, hole,
			   align_up(blocks[hole].start, slot_alignment(&need->tier->slots[page])));
		hole = blocks[hole].after;
	}
}

static bool lay_out(const struct need *need, bool commit)
{
	const struct block *blocks = need->zone->space.blocks;
	struct run run = { .end = NO_BLOCK };
	size_t left = need->count;

	for (size_t i = 0; i < need->count; i++)
		need->misses[i].run = UNASSIGNED;
	do {
		size_t assigned;

		run.number++;
		run.first = blocks[run.end].after;
		assigned = assign_misses(need, &run);
		if (assigned && commit)
			fill_run(need, &run);
		left -= assigned;
	} while (left && run.end != NO_BLOCK);
	return !left;
}

bool repack_would_fit(const struct need *need)
{
	return lay_out(need, false);
}

int repack(const struct need *need)
{
	struct tier *tier = need->tier;
	size_t pages = need->zone->pages;
	int ret;

	if (!repack_would_fit(need))
		return -EAGAIN;
	ret = array_reserve(tier->moves, tier->move_capacity, tier->move_count + pages);
	if (!ret)
		ret = space_prepare(&need->zone->space, pages);
	if (!ret)
		lay_out(need, true);
	return ret;
}
