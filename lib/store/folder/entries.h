/* SPDX-License-Identifier: MIT */
/*
 * Keys, their pages and the operations that wait on them: all that the store's thread shares with
 * its callers. An entry with operations is the thread's, from entries_next() to entries_finish().
 */
#ifndef STORE_FOLDER_ENTRIES_H
#define STORE_FOLDER_ENTRIES_H

#include <pthread.h>
#include <sys/queue.h>

#include "base/keys.h"
#include "store/folder/runs.h"
#include "store/kind.h"

struct stored_page {
	uint64_t bytes; /* 0 if there is none */
	uint64_t checksum;
	uint32_t first_run;
	bool kept;
	bool may_be_torn;
};

struct entry {
	struct stored_page page; /* only the thread changes it, and with the lock */
	struct store_op *op;	 /* the one whose turn it is */
	struct op_queue later;
	struct stored_page successor; /* the thread's own: written, but not durable yet */
	uint32_t id;
	uint32_t removals;
	uint64_t kept_blocks;
	TAILQ_ENTRY(entry) link;
};

TAILQ_HEAD(entry_list, entry);

struct entries {
	pthread_mutex_t lock; /* guards the rest, and is never held across a system call */
	struct key_table keys;
	struct entry **by_id; /* NULL where an id is free */
	size_t capacity;
	struct entry_list evictable; /* least recently used first */
	struct entry_list ready;
	struct op_queue finished;
	uint64_t pages, blocks, kept_blocks;
	size_t unfinished; /* operations */

	struct op_queue next_flushes;
	struct op_queue flushes;   /* begun */
	uint64_t flush_rounds;	   /* a removal carries the count at its submission in `bytes` */
	size_t removals;	   /* unfinished */
	size_t removals_for_flush; /* of those, submitted before the flushes began */
};

void entries_init(struct entries *entries);
void entries_destroy(struct entries *entries);
/* Before anything is submitted, and oldest first. */
int entries_add(struct entries *entries, struct vramp_key key, struct stored_page page);

/* For any thread. Submitting returns whether the store's thread may be asleep. */
bool entries_submit(struct entries *entries, struct store_op *ops);
int entries_peek(struct entries *entries, struct vramp_key key, struct store_page *page);
void entries_count(struct entries *entries, struct store_info *info);

/* The rest is for the store's thread. A failure comes with the thread's message. */
struct entry *entries_next(struct entries *entries);
void entries_finish(struct entries *entries, struct entry *entry, int status);
struct store_op *entries_take_finished(struct entries *entries);
/* Whether every operation has finished and been taken. */
bool entries_are_idle(struct entries *entries);

/*
 * For the entry's write. -ENOSPC: it does not fit in `limit` blocks beside the other kept pages.
 * `both_fit` receives whether it does beside the entry's own page too.
 */
int entries_reserve(struct entries *entries, struct entry *entry, uint64_t limit, bool *both_fit);
bool entries_await_removal(struct entries *entries, const struct entry *entry);
void entries_set_page(struct entries *entries, struct entry *entry, struct stored_page page);

struct eviction {
	struct vramp_key key;
	uint32_t first_run;
	struct store_op *finished_before;
};

/* False if every page is kept or in use. */
bool entries_evict(struct entries *entries, struct eviction *eviction);

/* Whether flushes wait, and nothing but a sync stands before entries_finish_flushes(). */
bool entries_want_sync(struct entries *entries);
void entries_finish_flushes(struct entries *entries, int status);

#endif
