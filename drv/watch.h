/* SPDX-License-Identifier: MIT */
/* What inotify has seen done to an open file. No call has a message. */
#ifndef DRV_WATCH_H
#define DRV_WATCH_H

#include <stdint.h>
#include <sys/queue.h>

struct watch {
	int number; /* the kernel's, which is one for a file however often it is opened; or 0 */
	uint32_t events;	   /* since the last look */
	uint64_t overflows, forks; /* as they stood then */
	LIST_ENTRY(watch) link;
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

/* Gives the errno of a refusal, after which the watch is always unsure. It must not move. */
int watch_start(struct watch *watch, int fd);
void watch_stop(struct watch *watch);

/* One lock for all watches. A fork never leaves it held. */
void watch_lock(void);
void watch_unlock(void);

/* Needs the lock. A write is told for good, and all else once. */
enum watch_news watch_look(struct watch *watch, int fd);

#endif
