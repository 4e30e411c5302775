/* SPDX-License-Identifier: MIT */
/* A back end whose memory the CPU can reach may take its streams and events from host_backend. */
#ifndef DRV_HOST_HOST_H
#define DRV_HOST_HOST_H

#include <pthread.h>
#include <stdatomic.h>

#include "drv/backend.h"

#define HOST_MOST_STREAMS 1024

/* A queue outlives its stream, since marks refer to it, and serves a later one once it is idle. */
struct host_slot {
	_Atomic uint64_t stream; /* its index plus a multiple of HOST_MOST_STREAMS, or 0 */
	struct host_queue *queue;
};

/* The back end's state starts with this, zeroed. */
struct host_streams {
	struct logger logger;
	pthread_mutex_t lock;
	uint64_t streams_made; /* under `lock` */
	size_t slots_used;     /* under `lock` */
	struct host_slot slots[HOST_MOST_STREAMS];
};

void host_streams_init(struct host_streams *host, const struct logger *logger);
/* Blocks until the work has run. False if a stream is stuck: the state must then be leaked. */
bool host_streams_finish(struct host_streams *host);

/* dma.c, the copy engine: makes the copy on this thread. */
void host_copy_now(const struct copy *copy);

#endif
