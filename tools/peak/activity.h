/* SPDX-License-Identifier: MIT */
/* What a report says of a cache beyond its memory: stalls, reloads and the miss curve. */
#ifndef TOOLS_PEAK_ACTIVITY_H
#define TOOLS_PEAK_ACTIVITY_H

#include <jansson.h>
#include <vramp/trace.h>

struct activity;

/* The miss curve ends at `working_set` bytes. */
struct activity *activity_open(const struct vramp_trace *trace, const struct vramp_trace_info *info,
			       uint64_t working_set);
/* Takes every event, in order. */
void activity_add(struct activity *activity, const struct vramp_trace_event *event);
/* Frees the activity. */
json_t *activity_finish(struct activity *activity);

/* A page's label, or else its key. To free(). */
char *page_name(const struct vramp_trace *trace, uint32_t page);

#endif
