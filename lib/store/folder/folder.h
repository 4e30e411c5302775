/* SPDX-License-Identifier: MIT */
/*
 * A store in a folder. A page's blocks are written before its records, and its head is erased
 * before they are used again, so at every moment the index describes whole pages only. A kept page
 * is erased only after a sync of its successor.
 */
#ifndef STORE_FOLDER_FOLDER_H
#define STORE_FOLDER_FOLDER_H

#include "store/folder/disk.h"

struct sync {
	struct job job;
	const struct files *files;
	bool running;
	bool for_flushes;
	struct entry_list successors; /* that it makes durable */
	/* The kernel reports a lost write once, so the first failure stands for good. */
	struct error failure;
};

struct folder {
	struct store store;
	uint64_t limit; /* in blocks */
	pthread_t thread;
	atomic_bool closing;
	struct entries entries;

	pthread_mutex_t telling; /* held across callbacks, and guards the next two */
	bool ended, abandoned;
	pthread_cond_t has_ended;

	/* The thread's own. */
	struct files files;
	struct runs runs;
	struct disk disk;
	struct entry_list reads, writes; /* that wait for the disk or for room */
	struct entry_list successors;	 /* that wait for the next sync */
	struct entry *spilling;		 /* whose successor goes by way of `spill_run` */
	uint32_t spill_run;		 /* beyond the limit */
	uint32_t unerased; /* removed pages, chained by the `previous` of their first runs */
	uint64_t next_serial;
	struct thread_pool *syncer;
	struct sync sync;
};

/* work.c. Runs on the thread until `closing` is set and nothing is left to do. */
void folder_work(struct folder *folder);
void folder_sync(struct job *job);

#endif
