/* SPDX-License-Identifier: MIT */
/* The free blocks of the data file, up to the budget. All zero has none. */
#ifndef STORE_FOLDER_HOLES_H
#define STORE_FOLDER_HOLES_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

#define HOLE_BINS 64

struct extent {
	uint64_t start, blocks;
};

struct holes {
	uint64_t free_blocks;
	void *tree;			   /* by their place */
	LIST_HEAD(, hole) bins[HOLE_BINS]; /* the same, by the highest bit of their size */
	uint64_t bin_blocks[HOLE_BINS];
};

void holes_clear(struct holes *holes);

/* Any of the blocks may be free or taken already. After -ENOMEM too few are free. */
int holes_give(struct holes *holes, struct extent extent);
int holes_take(struct holes *holes, struct extent extent);

/* Whether that many blocks are to be had without cutting them up finely. */
bool holes_fit_well(const struct holes *holes, uint64_t blocks);
/* Where to put that many, or the first of them. Some must be free. */
struct extent holes_choose(const struct holes *holes, uint64_t blocks);

#endif
