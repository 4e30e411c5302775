/* SPDX-License-Identifier: MIT */
/*
 * Moves pages to and from the data file in the background, and takes their checksums on other
 * threads meanwhile. The store's thread makes every call between opening and closing.
 */
#ifndef STORE_FOLDER_DISK_H
#define STORE_FOLDER_DISK_H

#include "drv/reader.h"
#include "drv/thread_pool.h"
#include "store/folder/entries.h"
#include "store/folder/files.h"

/* Pages, and system calls, at once in each direction. */
#define DISK_DEPTH 64

struct transfer {
	struct job job; /* while it is spare, being summed or ended */
	struct entry *entry;
	const struct store_op *op;
	uint64_t checksum;
	int error; /* 0, or a negative errno: -ENODATA if the file ended early */

	/* The disk's own. */
	size_t run;
	uint64_t asked_of_run, asked; /* bytes */
	unsigned int unfinished;      /* calls, the checksum, and asking for more */
	bool summed;
};

struct call {
	struct request request;
	struct transfer *transfer;
	uint64_t weight;
	unsigned int retries;
};

struct direction {
	struct transfer *asking; /* the one with bytes that have no call yet */
	uint64_t weight;	 /* of its calls */
	struct job_queue spare_transfers, spare_calls;
	struct transfer transfers[DISK_DEPTH];
	struct call calls[DISK_DEPTH];
};

struct disk {
	const struct files *files;
	struct fallbacks fallbacks;
	struct reader reader; /* for its back end */
	struct thread_pool *summers;
	bool direct;
	struct direction directions[2]; /* reading, writing */
	struct job_queue ended;
};

/* `bell` or `reader.fd` becomes readable when there is more to do. All zero may be closed. */
int disk_open(struct disk *disk, const struct files *files, const struct store_options *options,
	      int bell);
void disk_close(struct disk *disk);

bool disk_has_room(const struct disk *disk, enum store_action action);
/* Reads or writes the entry's pieces, as its operation says. */
void disk_start(struct disk *disk, struct entry *entry);
/* Never waits. True: call again soon, bell or no bell. */
bool disk_advance(struct disk *disk);
/* A transfer that has ended, or NULL. It is valid until the next disk_start(). */
const struct transfer *disk_next_ended(struct disk *disk);

#endif
