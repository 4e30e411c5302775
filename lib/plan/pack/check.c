// SPDX-License-Identifier: MIT
/* The checker. It works from the buffers alone, and shares no logic with the packers. */
#include <inttypes.h>
#include <search.h>
#include <stdlib.h>

#include "base/abi.h"
#include "plan/pack/pack.h"

/* At `time`, a buffer takes or gives up the bytes [start, end) of its colour's arena. */
struct event {
	int64_t time;
	uint64_t start;
	uint64_t end;
	uint32_t colour;
	uint32_t buffer : 31;
	uint32_t takes : 1;
};

static int compare_times(const void *left, const void *right)
{
	const struct event *a = left, *b = right;

	if (a->time != b->time)
		return a->time < b->time ? -1 : 1;
	if (a->takes != b->takes)
		return a->takes - b->takes;
	return compare_u64(a->buffer, b->buffer);
}

/* Ranges that overlap are equal, so looking one up among disjoint ones finds any clash. */
static int compare_ranges(const void *left, const void *right)
{
	const struct event *a = left, *b = right;

	if (a->colour != b->colour)
		return compare_u64(a->colour, b->colour);
	return (a->start >= b->end) - (a->end <= b->start);
}

static struct event *add_use(struct event *next, struct event base, struct vramp_gap use)
{
	if (use.lower == use.upper || use.from == use.to)
		return next;
	base.end = base.start + use.to;
	base.start += use.from;
	next[0] = next[1] = base;
	next[0].time = use.lower;
	next[0].takes = true;
	next[1].time = use.upper;
	return next + 2;
}

static struct event *add_buffer(struct event *next, const struct vramp_buffer *buffer, size_t index,
				uint64_t offset)
{
	struct event base = { .start = offset, .colour = buffer->colour, .buffer = index };
	struct vramp_gap whole = { .lower = buffer->lower, .to = buffer->bytes };

	for (uint32_t i = 0; i < buffer->gap_count; i++) {
		whole.upper = buffer->gaps[i].lower;
		next = add_use(next, base, whole);
		next = add_use(next, base, buffer->gaps[i]);
		whole.lower = buffer->gaps[i].upper;
	}
	whole.upper = buffer->upper;
	return add_use(next, base, whole);
}

static int take(void **taken, const struct event *event, const struct vramp_buffer *buffers)
{
	struct event **found = tsearch(event, taken, compare_ranges);

	if (!found)
		return fail_no_memory();
	if (*found == event)
		return 0;
	return fail(EINVAL, "buffers %s and %s both take byte %" PRIu64 " at time %" PRId64,
		    input_label(buffers, (*found)->buffer).text,
		    input_label(buffers, event->buffer).text,
		    max_u64(event->start, (*found)->start), event->time);
}

static void keep_event(void *event)
{
	(void)event;
}

/* With no offsets, it looks at the fixed buffers alone. */
static int check_overlaps(const struct vramp_buffer *buffers, size_t count, const uint64_t *offsets)
{
	SCOPED_ARRAYS(scratch);
	struct event *events, *end;
	void *taken = NULL;
	size_t uses = count;
	int ret = 0;

	for (size_t i = 0; i < count; i++)
		uses += 2 * (size_t)buffers[i].gap_count;
	end = events = arrays_add(&scratch, 2 * uses, sizeof(*events));
	if (!events)
		return -ENOMEM;
	for (size_t i = 0; i < count; i++) {
		if (offsets)
			end = add_buffer(end, &buffers[i], i, offsets[i]);
		else if (buffers[i].flags & VRAMP_BUFFER_FIXED)
			end = add_buffer(end, &buffers[i], i, buffers[i].offset);
	}
	qsort(events, end - events, sizeof(*events), compare_times);
	for (const struct event *event = events; event < end && !ret; event++) {
		if (event->takes)
			ret = take(&taken, event, buffers);
		else
			tdelete(event, &taken, compare_ranges);
	}
	tdestroy(taken, keep_event);
	return ret;
}

static int check_offset(const struct vramp_buffer *buffer, uint64_t offset, uint64_t capacity)
{
	if (offset > capacity || (uint64_t)buffer->bytes > capacity - offset)
		return fail(EINVAL, "its %" PRId64 " bytes end past the capacity of %" PRIu64,
			    buffer->bytes, capacity);
	if (offset % buffer->alignment)
		return fail(EINVAL, "its alignment is %" PRId64, buffer->alignment);
	if (buffer->flags & VRAMP_BUFFER_FIXED && offset != (uint64_t)buffer->offset)
		return fail(EINVAL, "it is fixed at %" PRId64, buffer->offset);
	return 0;
}

int check_plan(const struct vramp_buffer *buffers, size_t count, const uint64_t *offsets,
	       uint64_t capacity)
{
	for (size_t i = 0; i < count; i++) {
		if (check_offset(&buffers[i], offsets[i], capacity))
			return fail(EINVAL, "buffer %s is at %" PRIu64 ", but %s",
				    input_label(buffers, i).text, offsets[i],
				    vramp_error_message());
	}
	return check_overlaps(buffers, count, offsets);
}

int check_fixed(const struct vramp_buffer *buffers, size_t count)
{
	int ret = check_overlaps(buffers, count, NULL);

	return ret == -EINVAL ? fail(EINVAL, "fixed offsets clash: %s", vramp_error_message())
			      : ret;
}

int vramp_pack_check(const struct vramp_buffer *buffers, size_t count, size_t buffer_size,
		     const uint64_t *offsets, uint64_t capacity)
{
	SCOPED_ARRAYS(scratch);
	struct vramp_buffer *ours;

	if (count && !offsets)
		return fail(EINVAL, "the offsets are NULL");
	return input_read(&scratch, buffers, count, buffer_size, &ours)
		       ?: check_plan(ours, count, offsets, abi_budget(capacity, 0));
}
