/* SPDX-License-Identifier: MIT */
/*
 * Writes a trace through a shared mapping, so that a record is in the file once it is stored,
 * whatever becomes of the process. The owner serialises the calls.
 */
#ifndef BASE_TRACE_H
#define BASE_TRACE_H

#include <stdbool.h>

#include "base/trace_format.h"
#include "base/trace_supply.h"

struct trace_writer {
	struct trace_record *next;
	struct trace_record *end;
	struct trace_block *block;
	uint64_t events;
	struct trace_header *header;
	char *ring; /* the whole file; or NULL, and: */
	struct trace_supply *supply;
	int fd;
};

/* Each gives a descriptor for trace_open(). This one replaces an older trace, and nothing else. */
int trace_file_replace(const char *path);
/* This one overwrites nothing: it takes `path`, PATH.1 and so on, or a name in that folder. */
int trace_file_add(const char *path, const char *cache_name);

int trace_check_ring(uint64_t ring_bytes);
/* Takes the descriptor. `ring_bytes` is the file's size, or 0. No block has begun yet. */
int trace_open(struct trace_writer *writer, int fd, uint64_t ring_bytes,
	       const struct trace_header *header);
void trace_close(struct trace_writer *writer);

/* Begins the next block. A failure is for good: `error` in the header stays set. */
int trace_turn(struct trace_writer *writer);

static inline size_t trace_room(const struct trace_writer *writer)
{
	return ((uintptr_t)writer->end - (uintptr_t)writer->next) / sizeof(*writer->next);
}

/* These two need room. A note counts once a record has been put after it. */
void trace_put_note(struct trace_writer *writer, struct trace_record note, const void *data);

/* Building a record in memory and then copying it stalls the processor. */
#define IN_REGISTERS inline __attribute__((always_inline))
#define TRACE_PREFETCH_RECORDS 32

static IN_REGISTERS void trace_put(struct trace_writer *writer, struct trace_record record)
{
	struct trace_record *to = writer->next++;

	__builtin_prefetch(to + TRACE_PREFETCH_RECORDS, 1);
	to->kind = record.kind;
	to->tier = record.tier;
	to->flags = record.flags;
	to->reason = record.reason;
	to->owner = record.owner;
	to->page = record.page;
	to->time = record.time;
	to->a = record.a;
	to->b = record.b;
	__atomic_store_n(&writer->block->used, (char *)writer->next - (char *)writer->block,
			 __ATOMIC_RELEASE);
}

#endif
