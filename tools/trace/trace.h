/* SPDX-License-Identifier: MIT */
/* The actions of vramp trace. Each returns an exit status. */
#ifndef TOOLS_TRACE_TRACE_H
#define TOOLS_TRACE_TRACE_H

#include <stdbool.h>

#include "tools/trace/source.h"

struct filter {
	uint64_t since_ns, until_ns; /* inclusive */
	uint64_t kinds;		     /* a bit for each, or 0 for all */
	const char *page, *owner;    /* patterns, or NULL */
};

/* event.c */
bool filter_passes(const struct filter *filter, const struct trace_source *source,
		   const struct vramp_trace_event *event);
/* The fields that the event's kind has, beside its time and kind. */
json_t *event_fields(const struct trace_source *source, const struct vramp_trace_event *event);

/* dump.c */
int trace_dump(const struct trace_source *source, const struct filter *filter, bool json);
int trace_describe(const struct trace_source *source, bool json);

/* export.c */
int trace_export(const struct trace_source *source, const struct filter *filter, const char *path);

#endif
