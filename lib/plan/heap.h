/* SPDX-License-Identifier: MIT */
/* The inside of a heap trace. */
#ifndef PLAN_HEAP_H
#define PLAN_HEAP_H

#include <stdbool.h>
#include <vramp/peak.h>

#include "plan/names.h"

#define NOT_STARTED UINT32_MAX

struct allocation {
	struct vramp_allocation given; /* but for its name */
	uint32_t name;
};

struct heap_buffer {
	uint64_t bytes, offset, tag;
	uint32_t name, allocation;
	uint32_t group; /* the first buffer of its group, or NOT_STARTED */
	bool live_at_start;
	bool live; /* after the events so far */
};

struct heap_event {
	int64_t time;
	uint32_t buffer, action;
};

struct vramp_heap {
	struct names names;
	struct allocation *allocations;
	struct heap_buffer *buffers;
	struct heap_event *events;
	size_t allocation_count, buffer_count, event_count;
	size_t allocation_capacity, buffer_capacity, event_capacity;
};

int heap_check_index(uint32_t index, size_t count, const char *what);

#endif
