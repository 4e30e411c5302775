/* SPDX-License-Identifier: MIT */
/* Reads a trace of any known format once, front to back, as batches of requests. */
#ifndef TOOLS_REPLAY_READER_H
#define TOOLS_REPLAY_READER_H

#include <stdbool.h>
#include <vramp/replay.h>

#include "tools/rows.h"

#define BATCH_REQUESTS 16384

enum phase {
	PHASE_PREFILL,
	PHASE_DECODE,
	PHASE_ALL
};

struct reader_options {
	const char *path;
	const struct format *format; /* or NULL, to go by the content */
	const char *key_column;
	const char *size_column;
	enum header_choice header;
	uint64_t page_bytes; /* if set, in place of the trace's sizes */
	enum phase phase;
	bool no_hints;
	bool needs_sizes;
};

/* What the cache that wrote a vramp trace did with its requests. */
struct recorded {
	char policy[32];
	uint64_t seed;
	uint64_t budget; /* the last */
	uint64_t hits, misses;
	bool swayed; /* by something that a replay does not model */
	bool warm;   /* it held pages before its first event */
	bool partial;
};

struct trace_summary {
	const char *name;
	const char *format;
	uint64_t requests;
	uint32_t pages;
	bool sized;
	uint64_t bytes;	       /* of all pages, each at its largest */
	uint64_t padded_bytes; /* the same, as a cache holds them */
	uint64_t smallest;     /* these three are of padded sizes */
	uint64_t largest;
	uint64_t common_divisor;
	struct recorded recorded; /* zeroes for other formats */
};

/* Returns an exit status. */
typedef int (*batch_fn)(void *context, const struct vramp_request *requests, size_t count);

/* Returns an exit status. A trace with no requests is a failure. */
int read_trace(const struct reader_options *options, batch_fn take, void *context,
	       struct trace_summary *summary);

/* NULL if there is none of that name. */
const struct format *format_named(const char *name);

#endif
