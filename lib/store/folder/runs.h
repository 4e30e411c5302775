/* SPDX-License-Identifier: MIT */
/*
 * The data file as runs of blocks, each free or a page's. A page takes as many runs as it must, so
 * free blocks are never of no use. A run's id is also its slot in the index, and no run is empty:
 * so the index never has more slots than the data has blocks.
 */
#ifndef STORE_FOLDER_RUNS_H
#define STORE_FOLDER_RUNS_H

#include "store/folder/catalog.h"

#define NO_RUN UINT32_MAX
#define RUN_BINS 64

struct run {
	uint64_t start;
	uint64_t blocks;       /* 0 while the id is spare */
	uint32_t below, above; /* neighbours in the file */
	uint32_t next;	       /* of the page, of the bin if it is free, or spare id */
	uint32_t previous;     /* of the bin; the owner's while the run is taken */
	bool free;
};

struct runs {
	struct run *by_id;
	size_t count, capacity;
	uint32_t spare;
	uint32_t top;
	uint64_t blocks, free_blocks;
	uint32_t bins[RUN_BINS]; /* free runs, by the highest bit of their size */
	uint64_t bin_blocks[RUN_BINS];
};

/* A page's first run is the slot of its head. Destroy it after a failure too. */
int runs_load(struct runs *runs, const struct catalog *catalog);
void runs_destroy(struct runs *runs);

/* Adds free blocks at the top. */
int runs_extend(struct runs *runs, uint64_t blocks);
/* Adds a run at the top, and takes it. */
int runs_take_new(struct runs *runs, uint64_t blocks, uint32_t *id);
/* Leaves that many blocks. Those above must be free. */
void runs_trim(struct runs *runs, uint64_t blocks);
/* Whether that many blocks are to be had without cutting them up finely. */
bool runs_fit_well(const struct runs *runs, uint64_t blocks);
/* There must be enough free blocks. */
int runs_take(struct runs *runs, uint64_t blocks, uint32_t *first);
void runs_give(struct runs *runs, uint32_t first);
/* The blocks up to the last one in use. */
uint64_t runs_reach(const struct runs *runs);

#endif
