/* SPDX-License-Identifier: MIT */
/* Streams that are threads, and their events, for back ends whose memory the CPU can reach. */
#ifndef DRV_HOST_STREAMS_H
#define DRV_HOST_STREAMS_H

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

int host_stream_create(void *state, uint64_t *stream);
int host_stream_destroy(void *state, uint64_t stream);
int host_stream_check(void *state, uint64_t stream, enum stream_kind *kind);
int host_stream_query(void *state, uint64_t stream);
int host_stream_copy(void *state, uint64_t stream, enum direction direction,
		     const struct copy *copies, size_t count);
int host_stream_call(void *state, uint64_t stream, void (*function)(void *), void *argument);
int host_stream_follow(void *state, uint64_t stream, void *event);
int host_event_create(void *state, void **event);
void host_event_destroy(void *state, void *event);
int host_event_record(void *state, void *event, uint64_t stream);
int host_event_query(void *state, void *event);
void host_event_sleep(void *state, void *event, uint64_t deadline);
int host_timer_create(void *state, void **timer);
int host_timers_read(void *state, void *start, void *end, uint64_t *ns);

#endif
