// SPDX-License-Identifier: MIT
/* The peak of a heap trace, by counting each group's live members. */
#include <stdlib.h>
#include <string.h>

#include "base/abi.h"
#include "base/array.h"
#include "base/error.h"
#include "base/numbers.h"
#include "plan/heap.h"

struct vramp_peak {
	struct vramp_peak_info info;
	size_t count;
	struct vramp_peak_buffer buffers[];
};

struct replay {
	const struct vramp_heap *heap;
	struct vramp_peak_options options;
	uint32_t *members; /* live in each group */
	bool *live;
	uint64_t bytes;
	size_t groups; /* that are live */
};

static bool is_chosen(const struct replay *replay, uint32_t allocation)
{
	if (replay->options.flags & VRAMP_PEAK_ONE_ALLOCATION)
		return allocation == replay->options.allocation;
	return replay->heap->allocations[allocation].given.colour == replay->options.colour;
}

static int add_bytes(const struct vramp_heap *heap, uint64_t *total, uint64_t bytes, uint32_t name)
{
	if (bytes > INT64_MAX - *total)
		return fail(EOVERFLOW, "the heap's bytes overflow 63 bits at '%s'",
			    names_get(&heap->names, name) ?: "unnamed");
	*total += bytes;
	return 0;
}

static int set_live(struct replay *replay, uint32_t index, bool live)
{
	const struct vramp_heap *heap = replay->heap;
	const struct heap_buffer *buffer = &heap->buffers[index];

	if (!is_chosen(replay, buffer->allocation))
		return 0;
	replay->live[index] = live;
	if (live && !replay->members[buffer->group]++) {
		replay->groups++;
		return add_bytes(heap, &replay->bytes, heap->buffers[buffer->group].bytes,
				 buffer->name);
	}
	if (!live && !--replay->members[buffer->group]) {
		replay->groups--;
		replay->bytes -= heap->buffers[buffer->group].bytes;
	}
	return 0;
}

/* Plays the first `events`, and notes the earliest peak among them. */
static int play(struct replay *replay, size_t events, struct vramp_peak_info *info)
{
	const struct vramp_heap *heap = replay->heap;
	int ret = 0;

	memset(replay->members, 0, heap->buffer_count * sizeof(*replay->members));
	memset(replay->live, 0, heap->buffer_count * sizeof(*replay->live));
	replay->bytes = replay->groups = 0;
	for (uint32_t i = 0; !ret && i < heap->buffer_count; i++) {
		if (heap->buffers[i].live_at_start)
			ret = set_live(replay, i, true);
	}
	for (size_t done = 0; !ret && done <= events; done++) {
		if (replay->options.timeline)
			replay->options.timeline[done] = replay->bytes;
		if (replay->bytes > info->bytes) {
			info->bytes = replay->bytes;
			info->events = done;
		}
		if (done < events)
			ret = set_live(replay, heap->events[done].buffer,
				       heap->events[done].action != VRAMP_HEAP_FREE);
	}
	return ret;
}

static int compare_buffers(const void *a, const void *b)
{
	const struct vramp_peak_buffer *x = a, *y = b;

	return compare_u64(y->bytes, x->bytes) ?: compare_u64(x->buffer, y->buffer);
}

static int list_live(struct replay *replay, const struct vramp_peak_info *info,
		     struct vramp_peak **result)
{
	const struct vramp_heap *heap = replay->heap;
	struct vramp_peak *peak =
		calloc(1, sizeof(*peak) + replay->groups * sizeof(*peak->buffers));

	if (!peak)
		return fail_no_memory();
	peak->info = *info;
	*result = peak;
	for (uint32_t i = 0; i < heap->buffer_count; i++) {
		uint32_t group = heap->buffers[i].group;

		if (!replay->live[i] || !replay->members[group] || !heap->buffers[group].bytes)
			continue;
		replay->members[group] = 0;
		peak->buffers[peak->count++] =
			(struct vramp_peak_buffer){ heap->buffers[group].bytes, i, group };
	}
	qsort(peak->buffers, peak->count, sizeof(*peak->buffers), compare_buffers);
	return 0;
}

static int sum_allocations(const struct replay *replay, struct vramp_peak_info *info)
{
	const struct vramp_heap *heap = replay->heap;
	int ret = 0;

	for (uint32_t i = 0; !ret && i < heap->allocation_count; i++) {
		const struct allocation *allocation = &heap->allocations[i];

		if (!is_chosen(replay, i))
			continue;
		ret = add_bytes(heap, &info->allocated_bytes, allocation->given.bytes,
				allocation->name);
		if (allocation->given.flags & VRAMP_ALLOCATION_WHOLE_RUN)
			info->whole_run_bytes += allocation->given.bytes;
	}
	info->fragmentation_bytes = max_u64(info->allocated_bytes, info->bytes) - info->bytes;
	return ret;
}

static int read_options(struct vramp_peak_options *options, const struct vramp_heap *heap,
			const struct vramp_peak_options *theirs)
{
	int ret = abi_read(options, sizeof(*options), theirs)
			  ?: abi_check_flags(options->flags, VRAMP_PEAK_ONE_ALLOCATION);

	if (ret || !(options->flags & VRAMP_PEAK_ONE_ALLOCATION))
		return ret;
	return heap_check_index(options->allocation, heap->allocation_count, "allocation");
}

int vramp_heap_peak(const struct vramp_heap *heap, const struct vramp_peak_options *options,
		    struct vramp_peak **peak)
{
	SCOPED_ARRAYS(scratch);
	struct replay replay = { .heap = heap };
	struct vramp_peak_info info = { 0 };
	int ret;

	if (!peak)
		return fail(EINVAL, "the place for the peak is NULL");
	*peak = NULL;
	if (!heap)
		return fail(EINVAL, "the heap is NULL");
	replay.members = arrays_add(&scratch, heap->buffer_count, sizeof(*replay.members));
	replay.live = arrays_add(&scratch, heap->buffer_count, sizeof(*replay.live));
	ret = scratch.error ?: read_options(&replay.options, heap, options);
	/* The first play finds the peak, and the second stops at it. */
	if (!ret)
		ret = play(&replay, heap->event_count, &info) ?: play(&replay, info.events, &info);
	return ret ?: sum_allocations(&replay, &info) ?: list_live(&replay, &info, peak);
}

void vramp_peak_close(struct vramp_peak *peak)
{
	free(peak);
}

int vramp_peak_info(const struct vramp_peak *peak, struct vramp_peak_info *info)
{
	if (!peak)
		return fail(EINVAL, "the peak is NULL");
	return abi_write(info, &peak->info, sizeof(peak->info));
}

const struct vramp_peak_buffer *vramp_peak_buffers(const struct vramp_peak *peak, size_t *count)
{
	if (count)
		*count = peak ? peak->count : 0;
	return peak ? peak->buffers : NULL;
}
