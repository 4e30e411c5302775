/* SPDX-License-Identifier: MIT */
/*
 * Carries records from a queue in private memory to a trace's file, in an order that leaves the
 * file sound at every step. A position counts records from the first block's head, as if the blocks
 * of a ring lay end to end too. No call but the first sets a message.
 */
#ifndef BASE_TRACE_SINK_H
#define BASE_TRACE_SINK_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "base/trace_format.h"

#define TRACE_QUEUE_RECORDS (UINT64_C(1) << 15)

struct trace_sink {
	/* In a block's head here, `reserved` counts the records that the last block left unused. */
	struct trace_record queue[TRACE_QUEUE_RECORDS];

	/* The producer's. */
	_Atomic uint64_t queued; /* a position between events */
	_Atomic uint64_t lost;
	_Atomic uint32_t page_ids;

	_Alignas(64) _Atomic uint64_t written; /* likewise */
	_Atomic uint32_t error;		       /* the errno that ended the recording */
	_Atomic bool idle;		       /* the thread rests for long */

	pthread_mutex_t writing; /* guards these */
	int fd;
	uint64_t file_bytes;
	struct trace_header header; /* as the file has it */

	pthread_mutex_t lock; /* guards these */
	pthread_cond_t woken;
	bool wanted, closing;
	pthread_t thread;
};

static inline struct trace_record *trace_sink_at(struct trace_sink *sink, uint64_t position)
{
	return &sink->queue[position % TRACE_QUEUE_RECORDS];
}

/* Writes the header, and starts a thread that flushes. The descriptor stays the caller's. */
int trace_sink_open(int fd, const struct trace_header *header, struct trace_sink **result);
/* Follows trace_sink_stop(). Marks the file as closed, and trims it. */
void trace_sink_close(struct trace_sink *sink);

/* Returns once all that is queued is in the file, or `error` is set. */
void trace_sink_flush(struct trace_sink *sink);
/* Has the thread do so now, and every millisecond while there is more. */
void trace_sink_wake(struct trace_sink *sink);
/* Flushes for the last time, and counts what is left as lost. `error` may be 0. */
void trace_sink_stop(struct trace_sink *sink, uint32_t error);

#endif
