// SPDX-License-Identifier: MIT
/* Recording a heap trace, and reading it back. */
#include "plan/heap.h"

#include <stdlib.h>

#include "base/abi.h"
#include "base/array.h"
#include "base/error.h"

#define fail_no_heap() fail(EINVAL, "the heap is NULL")

int vramp_heap_create(struct vramp_heap **heap)
{
	if (!heap)
		return fail(EINVAL, "the place for the heap is NULL");
	*heap = calloc(1, sizeof(**heap));
	return *heap ? 0 : fail_no_memory();
}

void vramp_heap_close(struct vramp_heap *heap)
{
	if (!heap)
		return;
	free(heap->names.text);
	free(heap->allocations);
	free(heap->buffers);
	free(heap->events);
	free(heap);
}

int heap_check_index(uint32_t index, size_t count, const char *what)
{
	if (index >= count)
		return fail(EINVAL, "there is no %s %u: the heap has %zu", what, index, count);
	return 0;
}

static int check_room(size_t count, const char *what)
{
	if (count >= UINT32_MAX - 1)
		return fail(E2BIG, "a heap holds fewer than 2^32 - 1 %s", what);
	return 0;
}

static int append_buffer(struct vramp_heap *heap, struct heap_buffer buffer)
{
	buffer.live = buffer.live_at_start;
	buffer.group = buffer.live ? heap->buffer_count : NOT_STARTED;
	return check_room(heap->buffer_count, "buffers")
		       ?: array_append(heap->buffers, heap->buffer_count, heap->buffer_capacity,
				       buffer);
}

int vramp_heap_add_allocation(struct vramp_heap *heap, const struct vramp_allocation *allocation,
			      uint32_t *index)
{
	struct vramp_allocation given;
	uint32_t name;
	int ret;

	if (!heap || !allocation)
		return fail(EINVAL, "the heap, or the allocation to add, is NULL");
	if (abi_read(&given, sizeof(given), allocation) ||
	    abi_check_flags(given.flags, VRAMP_ALLOCATION_WHOLE_RUN) ||
	    abi_check_flags(given.reserved, 0))
		return -EINVAL;
	if (array_reserve(heap->allocations, heap->allocation_capacity, heap->allocation_count + 1))
		return -ENOMEM;
	ret = check_room(heap->allocation_count, "allocations")
		      ?: names_add(&heap->names, given.name, &name);
	if (!ret && (given.flags & VRAMP_ALLOCATION_WHOLE_RUN))
		ret = append_buffer(heap, (struct heap_buffer){
						  .bytes = given.bytes,
						  .tag = given.tag,
						  .name = name,
						  .allocation = heap->allocation_count,
						  .live_at_start = true,
					  });
	if (ret)
		return ret;
	if (index)
		*index = heap->allocation_count;
	heap->allocations[heap->allocation_count++] = (struct allocation){ given, name };
	return 0;
}

static int check_traced(const struct vramp_heap *heap, uint32_t allocation)
{
	int ret = heap_check_index(allocation, heap->allocation_count, "allocation");

	if (!ret && (heap->allocations[allocation].given.flags & VRAMP_ALLOCATION_WHOLE_RUN))
		return fail(EINVAL,
			    "allocation %u lasts the whole run, so it takes no buffers or events",
			    allocation);
	return ret;
}

int vramp_heap_add_buffer(struct vramp_heap *heap, const struct vramp_heap_buffer *buffer,
			  uint32_t *index)
{
	struct vramp_heap_buffer given;
	uint32_t name;
	int ret;

	if (!heap || !buffer)
		return fail(EINVAL, "the heap, or the buffer to add, is NULL");
	if (abi_read(&given, sizeof(given), buffer) ||
	    abi_check_flags(given.flags, VRAMP_HEAP_LIVE_AT_START) ||
	    abi_check_flags(given.reserved, 0))
		return -EINVAL;
	ret = check_traced(heap, given.allocation) ?: names_add(&heap->names, given.name, &name);
	if (!ret)
		ret = append_buffer(heap,
				    (struct heap_buffer){
					    .bytes = given.bytes,
					    .offset = given.offset,
					    .tag = given.tag,
					    .name = name,
					    .allocation = given.allocation,
					    .live_at_start = given.flags & VRAMP_HEAP_LIVE_AT_START,
				    });
	if (!ret && index)
		*index = heap->buffer_count - 1;
	return ret;
}

static int refuse_event(const struct vramp_heap *heap, uint32_t buffer, const char *why)
{
	const char *name = names_get(&heap->names, heap->buffers[buffer].name);

	return fail(EINVAL, "event %zu: buffer %u (%s) %s", heap->event_count, buffer,
		    name ?: "unnamed", why);
}

static int check_share(const struct vramp_heap *heap, const struct vramp_heap_event *event)
{
	int ret = heap_check_index(event->with, heap->buffer_count, "buffer");

	if (ret)
		return ret;
	if (heap->buffers[event->with].group == NOT_STARTED)
		return refuse_event(heap, event->with, "is shared before it has started");
	if (heap->buffers[event->with].allocation != heap->buffers[event->buffer].allocation)
		return refuse_event(heap, event->buffer, "shares with one of another allocation");
	return 0;
}

static int check_event(const struct vramp_heap *heap, const struct vramp_heap_event *event)
{
	int ret = heap_check_index(event->buffer, heap->buffer_count, "buffer");
	const struct heap_buffer *buffer;

	if (ret)
		return ret;
	buffer = &heap->buffers[event->buffer];
	if (event->action > VRAMP_HEAP_SHARE)
		return fail(EINVAL, "event %zu has the unknown action %u", heap->event_count,
			    event->action);
	if (event->action == VRAMP_HEAP_FREE && !buffer->live)
		return refuse_event(heap, event->buffer, "is freed while it is not live");
	if (event->action == VRAMP_HEAP_FREE)
		return check_traced(heap, buffer->allocation);
	if (buffer->group != NOT_STARTED)
		return refuse_event(heap, event->buffer, "starts a second time");
	return event->action == VRAMP_HEAP_SHARE ? check_share(heap, event) : 0;
}

int vramp_heap_record(struct vramp_heap *heap, const struct vramp_heap_event *event)
{
	struct vramp_heap_event given;
	struct heap_buffer *buffer;
	int ret;

	if (!heap || !event)
		return fail(EINVAL, "the heap, or the event to record, is NULL");
	if (abi_read(&given, sizeof(given), event) || check_event(heap, &given))
		return -EINVAL;
	ret = check_room(heap->event_count, "events")
		      ?: array_reserve(heap->events, heap->event_capacity, heap->event_count + 1);
	if (ret)
		return ret;
	buffer = &heap->buffers[given.buffer];
	buffer->live = given.action != VRAMP_HEAP_FREE;
	if (given.action == VRAMP_HEAP_ALLOC)
		buffer->group = given.buffer;
	else if (given.action == VRAMP_HEAP_SHARE)
		buffer->group = heap->buffers[given.with].group;
	heap->events[heap->event_count++] =
		(struct heap_event){ given.time, given.buffer, given.action };
	return 0;
}

int vramp_heap_info(const struct vramp_heap *heap, struct vramp_heap_info *info)
{
	struct vramp_heap_info ours = { 0 };

	if (!heap)
		return fail_no_heap();
	ours.allocations = heap->allocation_count;
	ours.buffers = heap->buffer_count;
	ours.events = heap->event_count;
	return abi_write(info, &ours, sizeof(ours));
}

int vramp_heap_allocation(const struct vramp_heap *heap, uint32_t index,
			  struct vramp_allocation *allocation)
{
	int ret = heap ? heap_check_index(index, heap->allocation_count, "allocation")
		       : fail_no_heap();
	struct vramp_allocation ours;

	if (ret)
		return ret;
	ours = heap->allocations[index].given;
	ours.name = names_get(&heap->names, heap->allocations[index].name);
	return abi_write(allocation, &ours, sizeof(ours));
}

int vramp_heap_buffer(const struct vramp_heap *heap, uint32_t index,
		      struct vramp_heap_buffer *buffer)
{
	int ret = heap ? heap_check_index(index, heap->buffer_count, "buffer") : fail_no_heap();
	struct vramp_heap_buffer ours = { 0 };

	if (ret)
		return ret;
	ours.flags = heap->buffers[index].live_at_start ? VRAMP_HEAP_LIVE_AT_START : 0;
	ours.name = names_get(&heap->names, heap->buffers[index].name);
	ours.bytes = heap->buffers[index].bytes;
	ours.offset = heap->buffers[index].offset;
	ours.tag = heap->buffers[index].tag;
	ours.allocation = heap->buffers[index].allocation;
	return abi_write(buffer, &ours, sizeof(ours));
}

int vramp_heap_event(const struct vramp_heap *heap, uint32_t index, struct vramp_heap_event *event)
{
	int ret = heap ? heap_check_index(index, heap->event_count, "event") : fail_no_heap();
	struct vramp_heap_event ours = { 0 };

	if (ret)
		return ret;
	ours.action = heap->events[index].action;
	ours.buffer = heap->events[index].buffer;
	ours.with = heap->buffers[ours.buffer].group;
	ours.time = heap->events[index].time;
	return abi_write(event, &ours, sizeof(ours));
}
