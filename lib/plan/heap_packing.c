// SPDX-License-Identifier: MIT
/* The heap trace of packed buffers. */
#include <stdlib.h>

#include "base/abi.h"
#include "base/array.h"
#include "base/error.h"
#include "base/numbers.h"
#include "plan/heap.h"
#include "plan/pack/pack.h"

struct tracer {
	struct vramp_heap *heap;
	const uint32_t *colours;
	size_t colour_count;
	uint32_t first_allocation;
	struct heap_event *events;
	size_t count, capacity;
};

static int add_arenas(struct tracer *tracer, const struct vramp_packing *packing)
{
	int ret = 0;

	tracer->colours = vramp_packing_colours(packing, &tracer->colour_count);
	tracer->first_allocation = tracer->heap->allocation_count;
	for (size_t i = 0; !ret && i < tracer->colour_count; i++) {
		struct vramp_packing_info info = { .size = sizeof(info) };
		struct vramp_allocation arena = {
			.size = sizeof(arena),
			.name = "arena",
			.colour = tracer->colours[i],
		};

		ret = vramp_packing_info(packing, arena.colour, &info);
		arena.bytes = info.arena_bytes;
		if (!ret)
			ret = vramp_heap_add_allocation(tracer->heap, &arena, NULL);
	}
	return ret;
}

/* A stretch has a gap's form: bytes [from, to) of the buffer, during [lower, upper). */
static int add_stretch(struct tracer *tracer, struct vramp_heap_buffer buffer,
		       struct vramp_gap stretch)
{
	uint32_t index;
	int ret;

	if (stretch.lower >= stretch.upper || stretch.from >= stretch.to)
		return 0;
	buffer.offset += stretch.from;
	buffer.bytes = stretch.to - stretch.from;
	ret = array_reserve(tracer->events, tracer->capacity, tracer->count + 2);
	if (!ret)
		ret = vramp_heap_add_buffer(tracer->heap, &buffer, &index);
	if (ret)
		return ret;
	tracer->events[tracer->count++] =
		(struct heap_event){ stretch.lower, index, VRAMP_HEAP_ALLOC };
	tracer->events[tracer->count++] =
		(struct heap_event){ stretch.upper, index, VRAMP_HEAP_FREE };
	return 0;
}

static int compare_colours(const void *a, const void *b)
{
	return compare_u64(*(const uint32_t *)a, *(const uint32_t *)b);
}

static int add_stretches(struct tracer *tracer, const struct vramp_buffer *packed, uint64_t offset,
			 size_t index)
{
	const uint32_t *colour = bsearch(&packed->colour, tracer->colours, tracer->colour_count,
					 sizeof(*colour), compare_colours);
	struct vramp_heap_buffer buffer = {
		.size = sizeof(buffer),
		.name = packed->name,
		.offset = offset,
		.tag = index,
	};
	struct vramp_gap whole = { .lower = packed->lower, .to = packed->bytes };
	int ret = 0;

	if (!colour)
		return fail(EINVAL, "buffer %zu is not one that this packing was made of", index);
	buffer.allocation = tracer->first_allocation + (colour - tracer->colours);
	for (uint32_t i = 0; !ret && i < packed->gap_count; i++) {
		whole.upper = packed->gaps[i].lower;
		ret = add_stretch(tracer, buffer, whole)
			      ?: add_stretch(tracer, buffer, packed->gaps[i]);
		whole.lower = packed->gaps[i].upper;
	}
	whole.upper = packed->upper;
	return ret ?: add_stretch(tracer, buffer, whole);
}

/* A buffer that ends at a time is gone before one that starts then. */
static int compare_events(const void *a, const void *b)
{
	const struct heap_event *x = a, *y = b;

	if (x->time != y->time)
		return x->time < y->time ? -1 : 1;
	if (x->action != y->action)
		return x->action == VRAMP_HEAP_FREE ? -1 : 1;
	return compare_u64(x->buffer, y->buffer);
}

int vramp_heap_add_packing(struct vramp_heap *heap, const struct vramp_buffer *buffers,
			   size_t count, size_t buffer_size, const struct vramp_packing *packing)
{
	const uint64_t *offsets = vramp_packing_offsets(packing);
	struct tracer tracer = { .heap = heap };
	int ret;

	if (!heap || !packing || (count && !buffers))
		return fail(EINVAL, "the heap, the packing or its buffers are NULL");
	if (count != packing_buffer_count(packing))
		return fail(EINVAL, "the packing was made of %zu buffers, not %zu",
			    packing_buffer_count(packing), count);
	ret = add_arenas(&tracer, packing);
	for (size_t i = 0; !ret && i < count; i++) {
		struct vramp_buffer buffer;

		ret = abi_read_element(&buffer, sizeof(buffer), buffers, buffer_size, i);
		if (!ret)
			ret = add_stretches(&tracer, &buffer, offsets[i], i);
	}
	if (!ret && tracer.count)
		qsort(tracer.events, tracer.count, sizeof(*tracer.events), compare_events);
	for (size_t i = 0; !ret && i < tracer.count; i++) {
		struct vramp_heap_event event = {
			.size = sizeof(event),
			.action = tracer.events[i].action,
			.buffer = tracer.events[i].buffer,
			.time = tracer.events[i].time,
		};

		ret = vramp_heap_record(heap, &event);
	}
	free(tracer.events);
	return ret;
}
