/* SPDX-License-Identifier: MIT */
/*
 * The operations that have been submitted, queued by key. An entry is the store's thread's from
 * entries_next() to entries_finish(). Every call needs the folder's lock.
 */
#ifndef STORE_FOLDER_ENTRIES_H
#define STORE_FOLDER_ENTRIES_H

#include "store/folder/view.h"
#include "store/kind.h"

enum stage {
	STAGE_NEW,
	STAGE_QUEUED,	/* a write that waits for room */
	STAGE_WRITTEN,	/* its blocks are, and its records are next */
	STAGE_REPLACED, /* it has succeeded a kept page, and a sync is next */
};

struct entry {
	struct store_op *op; /* the one whose turn it is */
	struct op_queue later;
	uint32_t id;
	uint32_t removals;
	TAILQ_ENTRY(entry) link;

	/* Of that operation. */
	enum stage stage;
	uint64_t began;
	struct record head;
	uint64_t predecessor; /* the version that a write replaces, or 0 */
	struct piece *pieces;
	size_t piece_count;
};

TAILQ_HEAD(entry_list, entry);

struct entries {
	struct key_table keys;
	struct entry **by_id; /* NULL where an id is free */
	size_t capacity;
	struct entry_list ready;
	struct op_queue finished;
	size_t unfinished; /* operations */

	struct op_queue noted, clears;
	int clear_rounds; /* an operation carries the count at its submission in `status` */

	struct op_queue next_flushes;
	struct op_queue flushes;   /* begun */
	uint64_t flush_rounds;	   /* a removal carries the count at its submission in `bytes` */
	size_t removals;	   /* unfinished */
	size_t removals_for_flush; /* of those, submitted before the flushes began */
};

void entries_init(struct entries *entries);
void entries_destroy(struct entries *entries);

/*
 * True for a removal or an end of a hold that has gone to `noted`, for want of memory. Its key has
 * no other operation, and the caller is to note it as a debt.
 */
bool entries_submit(struct entries *entries, struct store_op *op);
struct entry *entries_find(const struct entries *entries, struct vramp_key key);
/* Whether a removal or a clearing that has been submitted is going to take the page. */
bool entries_will_remove(const struct entries *entries, const struct stored_page *page);

/* The rest is for the store's thread. A failure comes with the thread's message. */
struct entry *entries_next(struct entries *entries);
void entries_finish(struct entries *entries, struct entry *entry, int status);
void entries_finish_all(struct entries *entries, struct store_op *ops, int status);
/* Whether every operation has finished and been taken. */
bool entries_are_idle(const struct entries *entries);
/* Whether flushes wait, and no operation stands before their sync. */
bool entries_want_sync(struct entries *entries);

#endif
