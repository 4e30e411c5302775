/* SPDX-License-Identifier: MIT */
/* A cache's trace, for the commands that read one. Functions that return int give an exit status.
 */
#ifndef TOOLS_TRACE_SOURCE_H
#define TOOLS_TRACE_SOURCE_H

#include <jansson.h>
#include <vramp/trace.h>

struct trace_source {
	const char *path;
	struct vramp_trace *trace;
	struct vramp_trace_info info;
};

/* Call vramp_trace_close() on its trace either way. */
int source_open(struct trace_source *source, const char *path);

/* Stops at the first status that is not 0. */
typedef int (*event_fn)(void *context, const struct vramp_trace_event *event);
int source_each(const struct trace_source *source, event_fn take, void *context);

struct vramp_trace_page source_page(const struct trace_source *source, uint32_t page);

/* A sentence for each way in which it is less than the cache's whole life. */
json_t *source_notes(const struct trace_source *source);
void source_warn(const struct trace_source *source);

#endif
