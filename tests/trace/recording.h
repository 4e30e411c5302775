/* SPDX-License-Identifier: MIT */
/* A trace in a scratch folder, read whole into memory. */
#ifndef TRACE_RECORDING_H
#define TRACE_RECORDING_H

#include "tests/cache/rig.h"

struct recording {
	struct vramp_trace *trace;
	struct vramp_trace_info info;
	struct vramp_trace_event *events;
};

/* For a group: its tests run in an empty folder, and name their files from there. */
int enter_scratch(void **state);
int leave_scratch(void **state);

/* It also checks that places follow each other as the reader promises. */
void recording_read(struct recording *recording, const char *path);
void recording_free(struct recording *recording);

struct vramp_trace_page recording_page(const struct recording *recording, uint32_t page);
/* Of one kind in one tier. */
uint64_t recording_count(const struct recording *recording, uint32_t kind, uint32_t tier);
uint64_t recording_bytes(const struct recording *recording, uint32_t kind);
/* The first of that kind, and reason unless it is 0. There must be one. */
const struct vramp_trace_event *recording_find(const struct recording *recording, uint32_t kind,
					       uint32_t reason);

void close_cache(struct rig *rig);

#endif
