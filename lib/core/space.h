/* SPDX-License-Identifier: MIT */
/* An address range as a ring of blocks in order, with its holes indexed by size. */
#ifndef CORE_SPACE_H
#define CORE_SPACE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Block 0 is the wall that closes the ring, so as a result it means "none". */
#define NO_BLOCK 0

/* What a block holds when it is not a page. No page lies across a wall, which may be empty. */
#define BLOCK_HOLE UINT32_MAX
#define BLOCK_WALL (UINT32_MAX - 1)

/* In place of a hole's link. A chunk boundary is an empty wall at the end of a range; block 0 is
 * one. */
#define BLOCK_TAKEN UINT32_MAX
#define BLOCK_BOUNDARY (UINT32_MAX - 1)

#define BIN_LEVELS 48
#define BINS_PER_LEVEL 16

/* 24 bytes for every resident page. It ends where the next one starts, unless it is a chunk
 * boundary. */
struct block {
	uint64_t start;
	uint32_t before;
	uint32_t after;
	uint32_t bin_next; /* or BLOCK_TAKEN or BLOCK_BOUNDARY */
	union {
		uint32_t bin_previous;
		uint32_t page;
	};
};

struct space {
	struct block *blocks;
	size_t block_capacity;
	uint32_t block_count;
	uint32_t spare; /* records to reuse, linked by `after` */
	uint32_t rover; /* where a search may resume; always a block of the ring */
	uint64_t size;
	uint64_t free;

	struct sections *sections; /* or NULL */
	uint32_t section_blocks;   /* how many each starts with; tests lower it */
	uint64_t detour;	   /* the steps that new sections would have saved */

	/* Each power of two has its bins, and the masks say which have holes. */
	uint64_t level_mask;
	uint16_t bin_masks[BIN_LEVELS];
	uint32_t bins[BIN_LEVELS * BINS_PER_LEVEL];
};

static inline uint32_t block_page(const struct block *block)
{
	return block->bin_next >= BLOCK_BOUNDARY ? block->page : BLOCK_HOLE;
}

static inline uint64_t block_end(const struct block *blocks, uint32_t at)
{
	return blocks[blocks[at].bin_next == BLOCK_BOUNDARY ? at : blocks[at].after].start;
}

static inline uint64_t block_size(const struct block *blocks, uint32_t at)
{
	return block_end(blocks, at) - blocks[at].start;
}

int space_init(struct space *space);
void space_destroy(struct space *space);

/* Prepares for this many calls of space_add() or space_take(), which cannot fail. */
int space_prepare(struct space *space, size_t calls);

/* Adds a hole at the top, behind a wall unless it continues the last range. */
void space_add(struct space *space, uint64_t start, uint64_t size, bool continues);
/* Removes all above the first `size` units, where there are only holes and empty walls. */
void space_cut(struct space *space, uint64_t size);

/* A close fit in constant time. It may overlook a hole that only just fits. */
uint32_t space_find(const struct space *space, uint64_t size, uint64_t alignment);
/* Up to `capacity` of the largest holes, roughly in falling order. */
size_t space_largest(const struct space *space, uint32_t *holes, size_t capacity);

/* Takes part of a hole. The hole's own record becomes the taken block. */
void space_take(struct space *space, uint32_t hole, uint64_t start, uint64_t size, uint32_t page);
/* Returns the hole that the block is now part of. */
uint32_t space_free(struct space *space, uint32_t block);

#endif
