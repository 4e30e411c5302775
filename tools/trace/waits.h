/* SPDX-License-Identifier: MIT */
/* The waits of a trace that no stall has ended: at its end, the calls that hung. */
#ifndef TOOLS_TRACE_WAITS_H
#define TOOLS_TRACE_WAITS_H

#include <jansson.h>
#include <stdbool.h>
#include <vramp/trace.h>

/* Starts zeroed. */
struct waits {
	struct vramp_trace_event *at; /* oldest first; to free() */
	size_t count, capacity;
	bool overflowed; /* some were not followed */
};

/* Takes every event, in order. */
void waits_follow(struct waits *waits, const struct vramp_trace_event *event);
/* Adds a sentence, if there are any. */
void waits_note(const struct waits *waits, json_t *notes);

#endif
