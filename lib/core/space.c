// SPDX-License-Identifier: MIT
#include "core/space.h"

#include <string.h>

#include "base/column.h"
#include "base/error.h"
#include "base/numbers.h"
#include "core/sections.h"

#define BIN_BITS 4
#define BIN_COUNT (BIN_LEVELS * BINS_PER_LEVEL)
/* Holes of one bin differ by 6% at most, so trying more of them gains little. */
#define TRIES_PER_BIN 8

static unsigned int bin_of(uint64_t size)
{
	unsigned int shift;

	if (size < BINS_PER_LEVEL)
		return size;
	shift = 63 - __builtin_clzll(size) - BIN_BITS;
	return min_u64((uint64_t)shift * BINS_PER_LEVEL + (size >> shift), BIN_COUNT - 1);
}

/* The first bin from this one up that has a hole, or BIN_COUNT. */
static unsigned int next_bin(const struct space *space, unsigned int bin)
{
	unsigned int level = bin / BINS_PER_LEVEL;
	uint64_t mask;

	if (bin == BIN_COUNT)
		return bin;
	mask = space->bin_masks[level] >> bin % BINS_PER_LEVEL;
	if (mask)
		return bin + __builtin_ctzll(mask);
	mask = space->level_mask >> (level + 1);
	if (!mask)
		return BIN_COUNT;
	level += 1 + __builtin_ctzll(mask);
	return level * BINS_PER_LEVEL + __builtin_ctz(space->bin_masks[level]);
}

static void index_hole(struct space *space, uint32_t hole)
{
	struct block *block = &space->blocks[hole];
	uint64_t size = block_size(space->blocks, hole);
	unsigned int bin = bin_of(size);

	block->bin_previous = NO_BLOCK;
	block->bin_next = space->bins[bin];
	if (block->bin_next)
		space->blocks[block->bin_next].bin_previous = hole;
	space->bins[bin] = hole;
	space->bin_masks[bin / BINS_PER_LEVEL] |= 1U << bin % BINS_PER_LEVEL;
	space->level_mask |= UINT64_C(1) << bin / BINS_PER_LEVEL;
	space->free += size;
}

static void unindex_hole(struct space *space, uint32_t hole)
{
	const struct block *block = &space->blocks[hole];
	uint64_t size = block_size(space->blocks, hole);
	unsigned int bin = bin_of(size);

	if (block->bin_next)
		space->blocks[block->bin_next].bin_previous = block->bin_previous;
	if (block->bin_previous)
		space->blocks[block->bin_previous].bin_next = block->bin_next;
	else
		space->bins[bin] = block->bin_next;
	if (!space->bins[bin]) {
		space->bin_masks[bin / BINS_PER_LEVEL] &= ~(1U << bin % BINS_PER_LEVEL);
		if (!space->bin_masks[bin / BINS_PER_LEVEL])
			space->level_mask &= ~(UINT64_C(1) << bin / BINS_PER_LEVEL);
	}
	space->free -= size;
}

static uint32_t insert_wall(struct space *space, uint32_t before, uint64_t start)
{
	uint32_t after = space->blocks[before].after;
	uint32_t index = space->spare;

	if (index)
		space->spare = space->blocks[index].after;
	else
		index = space->block_count++;
	space->blocks[index] = (struct block){ .start = start,
					       .before = before,
					       .after = after,
					       .bin_next = BLOCK_TAKEN,
					       .page = BLOCK_WALL };
	space->blocks[before].after = index;
	space->blocks[after].before = index;
	if (space->sections)
		sections_insert(space, index);
	return index;
}

static void remove_block(struct space *space, uint32_t index)
{
	struct block *block = &space->blocks[index];

	if (space->sections)
		sections_remove(space, index);
	space->blocks[block->before].after = block->after;
	space->blocks[block->after].before = block->before;
	if (space->rover == index)
		space->rover = block->before;
	block->after = space->spare;
	space->spare = index;
}

int space_init(struct space *space)
{
	int ret;

	memset(space, 0, sizeof(*space));
	ret = column_reserve(space->blocks, space->block_capacity, 1);
	if (ret)
		return ret;
	space->blocks[0] = (struct block){ .bin_next = BLOCK_BOUNDARY, .page = BLOCK_WALL };
	space->block_count = 1;
	space->section_blocks = SECTION_BLOCKS;
	return 0;
}

void space_destroy(struct space *space)
{
	sections_drop(space);
	column_free(space->blocks, space->block_capacity);
}

int space_prepare(struct space *space, size_t calls)
{
	size_t wanted = space->block_count + 2 * calls;

	if (wanted >= BLOCK_WALL)
		return fail_no_memory();
	return column_reserve(space->blocks, space->block_capacity, wanted);
}

void space_add(struct space *space, uint64_t start, uint64_t size, bool continues)
{
	struct block *top = &space->blocks[0];
	uint32_t added;

	sections_drop(space);
	if (space->size && !continues)
		space->blocks[insert_wall(space, top->before, top->start)].bin_next =
			BLOCK_BOUNDARY;
	added = insert_wall(space, top->before, start);
	top->start = start + size;
	space_free(space, added);
	space->size += size;
}

void space_cut(struct space *space, uint64_t size)
{
	sections_drop(space);
	for (uint32_t top = space->blocks[0].before; top; top = space->blocks[0].before) {
		struct block *block = &space->blocks[top];
		uint64_t length = block_size(space->blocks, top);
		uint64_t excess = min_u64(space->size - size, length);

		if (!excess && length)
			break;
		if (block_page(block) == BLOCK_HOLE)
			unindex_hole(space, top);
		space->size -= excess;
		space->blocks[0].start = block->start + length - excess;
		if (excess < length)
			index_hole(space, top);
		else
			remove_block(space, top);
	}
}

uint32_t space_find(const struct space *space, uint64_t size, uint64_t alignment)
{
	for (unsigned int bin = next_bin(space, bin_of(size)); bin < BIN_COUNT;
	     bin = next_bin(space, bin + 1)) {
		uint32_t hole = space->bins[bin];

		for (int tries = 0; hole && tries < TRIES_PER_BIN; tries++) {
			const struct block *block = &space->blocks[hole];

			if (align_up(block->start, alignment) + size <=
			    block_end(space->blocks, hole))
				return hole;
			hole = block->bin_next;
		}
	}
	return NO_BLOCK;
}

size_t space_largest(const struct space *space, uint32_t *holes, size_t capacity)
{
	size_t count = 0;

	for (int level = BIN_LEVELS - 1; level >= 0; level--) {
		for (unsigned int mask = space->bin_masks[level]; mask;) {
			int top = 31 - __builtin_clz(mask);

			for (uint32_t hole = space->bins[level * BINS_PER_LEVEL + top]; hole;
			     hole = space->blocks[hole].bin_next) {
				if (count == capacity)
					return count;
				holes[count++] = hole;
			}
			mask &= ~(1U << top);
		}
	}
	return count;
}

void space_take(struct space *space, uint32_t hole, uint64_t start, uint64_t size, uint32_t page)
{
	struct block *block = &space->blocks[hole];
	uint64_t bottom = block->start, top = block_end(space->blocks, hole);

	unindex_hole(space, hole);
	block->start = start;
	if (bottom < start)
		index_hole(space, insert_wall(space, block->before, bottom));
	if (start + size < top)
		index_hole(space, insert_wall(space, hole, start + size));
	block->bin_next = BLOCK_TAKEN;
	space_replace(space, hole, page);
}

uint32_t space_free(struct space *space, uint32_t block)
{
	struct block *blocks = space->blocks;
	uint32_t before = blocks[block].before;
	uint32_t after = blocks[block].after;

	if (block_page(&blocks[after]) == BLOCK_HOLE) {
		unindex_hole(space, after);
		remove_block(space, after);
	}
	if (block_page(&blocks[before]) == BLOCK_HOLE) {
		unindex_hole(space, before);
		remove_block(space, block);
		block = before;
	}
	index_hole(space, block);
	space_touch(space, block);
	return block;
}
