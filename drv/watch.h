/* SPDX-License-Identifier: MIT */
/* What this machine's kernel has seen done to an open file, through inotify. No call has a message.
 */
#ifndef DRV_WATCH_H
#define DRV_WATCH_H

#include <stdbool.h>
#include <stdint.h>

struct watch {
	struct watched *file;	 /* NULL where nothing is watched */
	uint64_t writes, doubts; /* the file's counts at the last look */
};

enum watch_news {
	WATCH_QUIET,
	/*
	 * A write may have gone unreported: one through a mapping shows only as a writer's close,
	 * the queue may overflow, and a forked child must start anew.
	 */
	WATCH_UNSURE,
	WATCH_WRITTEN,
};

/* Gives the errno of a refusal, after which the watch is always unsure. */
int watch_start(struct watch *watch, int fd);
void watch_stop(struct watch *watch);

/* One lock for all watches. A fork never leaves it held. */
void watch_lock(void);
void watch_unlock(void);

/* Needs the lock. A write is told for good, and a doubt once. */
enum watch_news watch_look(struct watch *watch, int fd);

#endif
