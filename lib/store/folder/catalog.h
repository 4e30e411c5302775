/* SPDX-License-Identifier: MIT */
/* The pages that an index describes, as it is read at one time. */
#ifndef STORE_FOLDER_CATALOG_H
#define STORE_FOLDER_CATALOG_H

#include "store/folder/files.h"

struct listed_run {
	struct record record;
	uint32_t slot;
	uint32_t page;
};

enum listing {
	LISTED_WHOLE,
	LISTED_BROKEN,	/* a record or some blocks are missing */
	LISTED_DROPPED, /* another page has its key or its blocks */
};

struct listed_page {
	struct listed_run *runs; /* in the page's order */
	uint32_t run_count;
	enum listing state;
};

struct catalog {
	struct listed_page *pages; /* oldest first */
	size_t page_count;
	struct listed_run **placed; /* the runs of whole pages, in the data file's order */
	size_t placed_count;
	uint32_t *damaged; /* slots */
	size_t damaged_count, damaged_capacity;

	struct listed_run *runs;
	size_t run_count, run_capacity;
	uint64_t data_blocks;
	uint64_t next_serial;
};

/* Destroy it after a failure too. */
int catalog_load(struct catalog *catalog, const struct files *files);
void catalog_destroy(struct catalog *catalog);

uint64_t catalog_kept_blocks(const struct catalog *catalog);

/* Reads it. -EBADMSG, with no message: it is broken, or fails its checksum. */
int listed_page_check(const struct listed_page *page, const struct files *files);
bool listed_page_may_be_torn(const struct listed_page *page, const struct files *files);

/* Durably empties the slots of all but whole pages, so that their blocks can be used again. */
int catalog_erase_rest(const struct catalog *catalog, const struct files *files);

/* shrink.c. Moves pages until the files fit that many blocks, as the pages together must. */
int files_shrink(struct files *files, uint64_t blocks);

#endif
