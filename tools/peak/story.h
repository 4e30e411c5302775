/* SPDX-License-Identifier: MIT */
/* What a report says of a cache beyond its memory: stalls, reloads and the miss curve. */
#ifndef TOOLS_PEAK_STORY_H
#define TOOLS_PEAK_STORY_H

#include <jansson.h>
#include <vramp/trace.h>

struct story;

/* The miss curve ends at `working_set` bytes. */
struct story *story_open(const struct vramp_trace *trace, const struct vramp_trace_info *info,
			 uint64_t working_set);
/* Takes every event, in order. */
void story_add(struct story *story, const struct vramp_trace_event *event);
/* Frees the story. */
json_t *story_finish(struct story *story);

/* A page's label, or else its key. To free(). */
char *page_name(const struct vramp_trace *trace, uint32_t page);

#endif
