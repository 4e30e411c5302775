// SPDX-License-Identifier: MIT
/*
 * The last resort, and the measure of what fits. Fixed blocks cut a zone into runs. In each run
 * the pages that must stay slide to the bottom, and the misses go above them, largest first.
 */
#include "base/array.h"
#include "base/numbers.h"
#include "core/placement.h"

/* After so many misses that only their alignment keeps out of a run, their like are passed over. */
#define MOST_MISFITS 16

struct run {
	uint32_t first;
	uint32_t end;	 /* the fixed block after it */
	uint32_t misses; /* the first of a list that ends with the need's count */
	uint64_t wanted; /* a hole this large holds its misses, however it is aligned */
	uint64_t spare;	 /* what other pages may take, however they are aligned */
};

static uint64_t padded_size(const struct slot *slot)
{
	return slot->size + slot_alignment(slot) - 1;
}

/* The first miss from `low` on that has no run and is no larger than `room`, or their count. */
static size_t next_open(const struct need *need, size_t low, uint64_t room)
{
	struct miss *misses = need->misses;

	for (size_t high = need->count; low < high;) {
		size_t middle = (low + high) / 2;

		if (misses[middle].size > room)
			low = middle + 1;
		else
			high = middle;
	}
	while (low < need->count && misses[low].open != low) {
		/* Each search halves the way for the next. */
		if (misses[low].open < need->count)
			misses[low].open = misses[misses[low].open].open;
		low = misses[low].open;
	}
	return low;
}

/* Gives the run that the walk has just passed the misses that fit it. None has less alignment. */
static struct run assign_misses(struct walk *walk, uint64_t alignment)
{
	const struct need *need = walk->need;
	struct run run = { .end = walk->next };
	uint32_t *link = &run.misses;
	size_t misfits = 0;

	for (size_t i = 0; (i = next_open(need, i, walk_room(walk, alignment))) < need->count;
	     i++) {
		const struct slot *slot = &need->tier->slots[need->misses[i].page];

		need->tier->visits++;
		if (walk_room(walk, slot_alignment(slot)) >= slot->size) {
			walk->cursor = align_up(walk->cursor, slot_alignment(slot)) + slot->size;
			run.wanted += padded_size(slot);
			need->misses[i].open = i + 1;
			*link = i;
			link = &need->misses[i].next;
		} else if (++misfits > MOST_MISFITS) {
			alignment = slot_alignment(slot);
		}
	}
	*link = need->count;
	return run;
}

static void measure_run(const struct need *need, struct run *run)
{
	const struct block *blocks = need->zone->space.blocks;
	uint64_t staying = run->wanted, size;

	for (run->first = run->end;; run->first = blocks[run->first].before) {
		const struct block *below = &blocks[blocks[run->first].before];
		enum resistance resistance = resistance_of(need, below);

		if (resistance == FIXED)
			break;
		if (resistance == MOVABLE)
			staying += padded_size(&need->tier->slots[below->page]);
	}
	size = blocks[run->end].start - blocks[run->first].start;
	run->spare = size - min_u64(size, staying);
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
	uint32_t hole;

	measure_run(need, run);
	hole = gather_hole(need, run);
	for (size_t i = run->misses; i < need->count; i = need->misses[i].next) {
		uint32_t page = need->misses[i].page;

		place_page(need->tier, page, hole,
			   align_up(blocks[hole].start, slot_alignment(&need->tier->slots[page])));
		hole = blocks[hole].after;
	}
}

bool lay_out(const struct need *need, bool commit)
{
	struct walk walk = walk_from(need, NO_BLOCK, true);
	struct miss *misses = need->misses;
	uint64_t alignment = UINT64_MAX;
	size_t left = need->count; /* the smallest miss that has no run is the one before this */

	for (size_t i = 0; i < need->count; i++) {
		misses[i].open = i;
		alignment = min_u64(alignment, slot_alignment(&need->tier->slots[misses[i].page]));
	}
	while (left && walk_to_room(&walk, misses[left - 1].size, alignment)) {
		struct run run;

		walk_to_fixed(&walk, alignment);
		run = assign_misses(&walk, alignment);
		if (commit && run.wanted)
			fill_run(need, &run);
		while (left && misses[left - 1].open != left - 1)
			left--;
		if (!walk_step(&walk))
			break;
	}
	return !left;
}

int prepare_lay_out(const struct need *need)
{
	struct tier *tier = need->tier;
	size_t pages = need->zone->pages;
	int ret = array_reserve(tier->moves, tier->move_capacity, tier->move_count + pages);

	return ret ? ret : space_prepare(&need->zone->space, pages + 1);
}
