// SPDX-License-Identifier: MIT
/* The heap trace of packed buffers. */
#include <stdlib.h>

#include "base/abi.h"
#include "plan/heap.h"
#include "plan/pack/pack.h"

struct tracer {
	struct vramp_heap *heap;
	const struct vramp_packing *packing;
	uint32_t first_allocation;
	struct keyed *edges; /* a time, an enum edge, and one of the heap's buffers */
	size_t count, capacity;
};

static int add_buffer(struct tracer *tracer, const struct vramp_buffer *packed, size_t index)
{
	const struct vramp_packing *packing = tracer->packing;
	const uint32_t *colour = bsearch(&packed->colour, packing->colours, packing->colour_count,
					 sizeof(*colour), order_compare_u32);

	if (!colour)
		return fail(EINVAL, "buffer %zu is not one that this packing was made of", index);
	for (uint32_t i = 0; i <= 2 * packed->gap_count; i++) {
		struct vramp_gap stretch = stretch_of(packed, i);
		struct vramp_heap_buffer buffer = {
			.size = sizeof(buffer),
			.name = packed->name,
			.bytes = (uint64_t)stretch.to - stretch.from,
			.offset = packing->offsets[index] + stretch.from,
			.tag = index,
			.allocation = tracer->first_allocation + (colour - packing->colours),
		};
		uint32_t added;
		int ret;

		if (is_empty(stretch))
			continue;
		ret = array_reserve(tracer->edges, tracer->capacity, tracer->count + 2)
			      ?: vramp_heap_add_buffer(tracer->heap, &buffer, &added);
		if (ret)
			return ret;
		tracer->edges[tracer->count++] =
			(struct keyed){ order_time(stretch.lower), EDGE_START, added };
		tracer->edges[tracer->count++] =
			(struct keyed){ order_time(stretch.upper), EDGE_END, added };
	}
	return 0;
}

static int add_arenas(struct vramp_heap *heap, const struct vramp_packing *packing)
{
	int ret = 0;

	for (size_t i = 0; !ret && i < packing->colour_count; i++) {
		struct vramp_allocation arena = {
			.size = sizeof(arena),
			.name = "arena",
			.bytes = packing->arenas[i].height,
			.colour = packing->colours[i],
		};

		ret = vramp_heap_add_allocation(heap, &arena, NULL);
	}
	return ret;
}

int vramp_heap_add_packing(struct vramp_heap *heap, const struct vramp_buffer *buffers,
			   size_t count, size_t buffer_size, const struct vramp_packing *packing)
{
	struct tracer tracer = { .heap = heap, .packing = packing };
	int ret;

	if (!heap || !packing || (count && !buffers))
		return fail(EINVAL, "the heap, the packing or its buffers are NULL");
	if (count != packing->buffer_count)
		return fail(EINVAL, "the packing was made of %zu buffers, not %zu",
			    packing->buffer_count, count);
	tracer.first_allocation = heap->allocation_count;
	ret = add_arenas(heap, packing);
	for (size_t i = 0; !ret && i < count; i++) {
		struct vramp_buffer buffer;

		ret = abi_read_element(&buffer, sizeof(buffer), buffers, buffer_size, i)
			      ?: add_buffer(&tracer, &buffer, i);
	}
	if (!ret && tracer.count)
		order_sort(tracer.edges, tracer.count);
	for (size_t i = 0; !ret && i < tracer.count; i++) {
		struct vramp_heap_event event = {
			.size = sizeof(event),
			.action = tracer.edges[i].minor == EDGE_START ? VRAMP_HEAP_ALLOC
								      : VRAMP_HEAP_FREE,
			.buffer = tracer.edges[i].index,
			.time = (int64_t)(tracer.edges[i].major - order_time(0)),
		};

		ret = vramp_heap_record(heap, &event);
	}
	free(tracer.edges);
	return ret;
}
