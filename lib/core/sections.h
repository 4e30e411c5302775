/* SPDX-License-Identifier: MIT */
/*
 * A ring cut into sections of a few blocks, under a binary tree that says which have changed. It
 * lets a walk pass many blocks at once. A space has one only while its walks would be long, so
 * that no other pays for it in time or memory.
 */
#ifndef CORE_SECTIONS_H
#define CORE_SECTIONS_H

#include "core/space.h"

#define SECTION_BLOCKS 16

/* The root is node 1, and the sections are the nodes from `count` on. */
struct sections {
	uint32_t count;	    /* a power of two */
	uint32_t *first;    /* each one's lowest block, or NO_BLOCK */
	uint32_t *length;   /* and how many it has */
	uint32_t *of;	    /* each block's section */
	size_t capacity;    /* of that */
	size_t unread;	    /* changes since a walk last used it */
	uint64_t clock;	    /* a walk advances it */
	struct tree *trees; /* what walks know of each node: a list, each in one allocation */
	uint64_t changed[]; /* for each node, by the clock */
};

/* For each node, what one kind of walk would find among its blocks. */
struct tree {
	struct tree *next;
	unsigned int kind;
	struct summary {
		uint64_t made; /* by the clock */
		uint32_t next; /* the block above them */
		bool empty;
		bool closed; /* one of them stops every page from sliding */
		/* Up to the first such, a cursor c becomes align_up(c + add, alignment) + then. */
		uint16_t alignment;
		uint64_t add, then;
		uint64_t end; /* where that one starts, or else `next` */
		/* If closed: */
		uint64_t most_room; /* above it */
		uint64_t cursor;    /* after them all */
	} nodes[];
};

/* Replaces the space's sections. It does without them if memory runs out. */
void sections_build(struct space *space);
void sections_drop(struct space *space);

/* Only for a space that has sections, which it may lose in these. */
void sections_change(struct space *space, uint32_t block);
void sections_insert(struct space *space, uint32_t block);
void sections_remove(struct space *space, uint32_t block);

/* For every change of a block, or of how its page resists. */
static inline void space_touch(struct space *space, uint32_t block)
{
	if (__builtin_expect(!!space->sections, 0))
		sections_change(space, block);
}

/* Puts a page or a wall in the place of another. */
static inline void space_replace(struct space *space, uint32_t block, uint32_t page)
{
	space->blocks[block].page = page;
	space_touch(space, block);
}

#endif
