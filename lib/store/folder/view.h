/* SPDX-License-Identifier: MIT */
/*
 * One opener's copy of the index, and what follows from it: the pages by key, the free blocks and
 * the order of eviction. It takes slots in any order, and changes only by view_set() and by what
 * this opener has noted in a page. It touches no file.
 */
#ifndef STORE_FOLDER_VIEW_H
#define STORE_FOLDER_VIEW_H

#include "store/folder/format.h"
#include "store/folder/holes.h"
#include "store/folder/victims.h"

/* A slot. Any but an empty one has blocks, so the index has no more slots than the data blocks. */
struct run {
	struct record record;
	uint32_t slot;
	uint32_t sync; /* that makes an outgoing head's successor durable, or 0 */
	bool damaged;  /* at its last reading, so `record` is older */
	bool released; /* its writer is this opener, which has done with it */
	bool unsettled;
	struct extent taken;	     /* from `holes` */
	TAILQ_ENTRY(run) link;	     /* among its key's, or the empty ones */
	LIST_ENTRY(run) with_writer; /* if has_writer() */
	LIST_ENTRY(run) beyond;	     /* if it ends past the limit */
	SLIST_ENTRY(run) to_settle;
};

TAILQ_HEAD(run_list, run);

/* A key that some slot has. */
struct stored_page {
	struct candidate candidate;
	struct run_list runs; /* heads first */
	struct run *head;     /* the newest, or NULL if the page is not there */
	uint32_t id;
	uint32_t blocks; /* as it is counted */
	bool kept, held;

	/* What only this opener knows. A version is its serial plus one, and 0 is none. */
	bool used; /* and the head has yet to say so */
	uint32_t holds;
	uint64_t own, verified, removed; /* versions */
	uint64_t spared; /* the version that is to be kept, even if the disk refuses to say so */
	uint64_t new_parent;
	TAILQ_ENTRY(stored_page) debt; /* while the index lacks any of that */
};

struct view {
	uint64_t limit; /* in blocks */
	struct run **runs;
	uint64_t *hashes; /* of each slot's bytes, which spare the board those it has seen */
	size_t run_count, run_capacity, hash_capacity;
	struct run_list empty;
	LIST_HEAD(, run) with_writers, beyond;

	struct key_table keys;
	struct stored_page **pages; /* by id; NULL where one is free */
	size_t page_capacity;
	TAILQ_HEAD(, stored_page) debts;
	size_t removals; /* among the debts */
	struct victims victims;

	struct holes holes; /* as of view_settle() */
	bool has_holes;
	SLIST_HEAD(, run) unsettled;

	uint64_t page_count, blocks, kept_blocks;
	uint64_t held_blocks; /* a kept page is not counted as held */
	bool was_beyond; /* blocks past the limit may have been freed, since its user reset this */
	uint64_t next_serial, clock; /* above all that it has seen */
};

/* A run of a page, as one read or write needs it. */
struct piece {
	struct extent extent;
	uint32_t slot;
	uint32_t page_block;
};

static inline uint64_t version_of(const struct run *run)
{
	return run->record.serial + 1;
}

static inline uint64_t end_of_run(const struct run *run)
{
	return run->record.start + run->record.blocks;
}

void view_init(struct view *view, uint64_t limit);
void view_destroy(struct view *view);

struct stored_page *view_find(const struct view *view, struct vramp_key key);
/* NULL unless the page is there. */
struct run *view_head(const struct view *view, struct vramp_key key);
/* The newest, even if this opener has removed it. */
struct run *page_newest_head(const struct stored_page *page);
/* In the page's order, to be freed. -ENOENT, with no message, if they do not cover it. */
int view_pieces(const struct view *view, const struct record *head, struct piece **pieces,
		size_t *count);

/* After this, view_set() needs no memory. If that does not follow, review the key's page. */
int view_prepare(struct view *view, uint32_t slot, const struct record *record);
void view_set(struct view *view, uint32_t slot, const struct record *record);
uint32_t view_empty_slot(const struct view *view);

/* After a change to what only this opener knows. */
void view_review(struct view *view, struct stored_page *page);
void view_owe(struct view *view, struct stored_page *page);
void view_clear_debt(struct view *view, struct stored_page *page);
/* The page is not there from now on, and its erasure is owed. */
void view_remove(struct view *view, struct stored_page *page);

/* Brings `holes` up to date. Slots overlap on the way, so the copy must be complete. */
int view_settle(struct view *view);

#endif
