/* SPDX-License-Identifier: MIT */
/* What inotify has seen done to an open file. No call has a message. */
#ifndef DRV_WATCH_H
#define DRV_WATCH_H

#include <stdbool.h>
#include <stdint.h>

struct watch_counts {
	uint64_t writes, touches, closes, overflows;
};

struct watch {
	struct watched *file;	  /* NULL where nothing is watched */
	struct watch_counts seen; /* at the last look */
};

enum watch_news {
	WATCH_QUIET,
	/* Its times, links, mode or the like were set. */
	WATCH_TOUCHED,
	/* Likewise, and a writer closed it: all that shows of a write through a mapping. */
	WATCH_TOUCHED_AND_CLOSED,
	/* Events are missing: the queue overflowed, or a forked child had to start anew. */
	WATCH_UNSURE,
	WATCH_WRITTEN,
};

/* Gives the errno of a refusal, after which the watch is always unsure. */
int watch_start(struct watch *watch, int fd);
void watch_stop(struct watch *watch);

/* One lock for all watches. A fork never leaves it held. */
void watch_lock(void);
void watch_unlock(void);

/* Needs the lock. A write is told for good, and all else once. */
enum watch_news watch_look(struct watch *watch, int fd);

#endif
