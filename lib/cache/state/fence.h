/* SPDX-License-Identifier: MIT */
/* A point in a stream that something waits for. transfer/fence.c has their one queue. */
#ifndef CACHE_STATE_FENCE_H
#define CACHE_STATE_FENCE_H

#include <pthread.h>
#include <sys/queue.h>

#include "drv/copy_stream.h"

struct fence {
	/* On a copy stream of ours, for a transfer: */
	struct copy_stream *copies;
	uint64_t number;
	struct transfer *transfer;

	/* Or on a caller's stream, for a released lease or for whoever looks at `event`: */
	struct vramp_device *device;
	uint64_t stream;
	pthread_t thread;    /* 0 unless the handle means another stream in each thread */
	struct event *event; /* NULL once it has passed */
	uint64_t since;
	struct lease *lease;

	struct fence *next, *previous; /* a ring of its stream's, in the order of their passing */
	bool is_first;
	TAILQ_ENTRY(fence) link; /* among the first of each stream */
};

TAILQ_HEAD(fence_list, fence);

/* Of a stream's fences, oldest first. NULL after the last. */
static inline struct fence *fence_next(const struct fence *fence)
{
	return fence->next->is_first ? NULL : fence->next;
}

static inline pthread_t stream_thread(enum stream_kind kind)
{
	return kind == STREAM_PER_THREAD ? pthread_self() : 0;
}

#endif
