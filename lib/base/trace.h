/* SPDX-License-Identifier: MIT */
/*
 * Writes a trace through a queue in private memory. An event that ends a call is written to the
 * file at once, with all before it, so that it is there whatever becomes of the process; in a flood
 * of calls that is left to a thread. The owner serialises the calls.
 */
#ifndef BASE_TRACE_H
#define BASE_TRACE_H

#include <stdbool.h>

#include "base/trace_sink.h"

struct trace_writer {
	uint64_t next, end;  /* positions: of the next record, and of its block's end */
	uint64_t checkpoint; /* where the queue's room is next seen to */
	uint64_t booked;     /* the time up to which calls have used their share of writes */
	uint64_t events;
	struct trace_sink *sink;
	bool stopped;
	int fd;
	struct trace_header header; /* the owner sets `page_ids`, and may set `error` */
};

/* Each gives a descriptor for trace_open(). This one replaces an older trace, and nothing else. */
int trace_file_replace(const char *path);
/* This one overwrites nothing: it takes `path`, PATH.1 and so on, or a name in that folder. */
int trace_file_add(const char *path, const char *cache_name);

int trace_check_ring(uint64_t ring_bytes);
/* Takes the descriptor. `ring_bytes` is the file's size, or 0. No block has begun yet. */
int trace_open(struct trace_writer *writer, int fd, uint64_t ring_bytes,
	       const struct trace_header *given);
void trace_close(struct trace_writer *writer);

/*
 * Begins the next block. A failure is for good, and counts one event as lost: `error` in the header
 * stays set. -ESTALE: the file has been truncated.
 */
int trace_turn(struct trace_writer *writer);

static inline size_t trace_room(const struct trace_writer *writer)
{
	return atomic_load_explicit(&writer->sink->error, memory_order_relaxed)
		       ? 0
		       : writer->end - writer->next;
}

/* These two need room. A note counts once a record has been put after it. */
void trace_put_note(struct trace_writer *writer, struct trace_record note, const void *data);

/* Building a record in memory and then copying it stalls the processor. */
#define IN_REGISTERS inline __attribute__((always_inline))
#define TRACE_PREFETCH_RECORDS 32

/* For trace_put(). */
void trace_make_room(struct trace_writer *writer);
void trace_commit(struct trace_writer *writer, uint64_t time, bool urgent);

/* Uses and changes of place come by the thousand, ahead of the event that ends their call. */
static IN_REGISTERS bool trace_ends_call(uint8_t kind)
{
	return kind > VRAMP_TRACE_MOVE && kind < TRACE_NOTE_PAGE;
}

static IN_REGISTERS void trace_put(struct trace_writer *writer, struct trace_record record)
{
	struct trace_record *to = trace_sink_at(writer->sink, writer->next++);

	__builtin_prefetch(trace_sink_at(writer->sink, writer->next + TRACE_PREFETCH_RECORDS), 1);
	to->kind = record.kind;
	to->tier = record.tier;
	to->flags = record.flags;
	to->reason = record.reason;
	to->owner = record.owner;
	to->page = record.page;
	to->time = record.time;
	to->a = record.a;
	to->b = record.b;
	atomic_store_explicit(&writer->sink->queued, writer->next, memory_order_release);
	if (writer->next >= writer->checkpoint)
		trace_make_room(writer);
	if (trace_ends_call(record.kind))
		trace_commit(writer, record.time, record.kind == VRAMP_TRACE_FAILURE);
}

#endif
