/* SPDX-License-Identifier: MIT */
/*
 * Heap traces, and their peak: one model for plans, live traces and other programs' dumps.
 *
 * A heap has allocations, the memory taken from the system; buffers, each in one allocation; and
 * events that start and end the buffers. A buffer that starts by sharing joins the group of the one
 * it shares with, and a group counts once, at its first buffer's size, while any member is live.
 * Allocations, buffers and events each count from 0. One thread builds a heap; while it does not
 * change, any thread may query it. Every call may fail with -EINVAL for a bad index, and those that
 * add with -ENOMEM, or -E2BIG at 2^32 - 1 items; the heap is then as it was.
 */
#ifndef VRAMP_PEAK_H
#define VRAMP_PEAK_H

#include <vramp/packing.h>

struct vramp_heap;

VRAMP_API int vramp_heap_create(struct vramp_heap **heap);
VRAMP_API void vramp_heap_close(struct vramp_heap *heap);

enum vramp_allocation_flag {
	/* Parameters and constants: it gets one buffer of its name and size, always live. */
	VRAMP_ALLOCATION_WHOLE_RUN = 1 << 0,
};

struct vramp_allocation {
	uint32_t size;
	uint32_t flags;
	const char *name; /* may be NULL */
	uint64_t bytes;
	uint64_t tag; /* for its buffer, if it lasts the whole run */
	uint32_t colour;
	uint32_t reserved;
};

/* `index` may be NULL. */
VRAMP_API int vramp_heap_add_allocation(struct vramp_heap *heap,
					const struct vramp_allocation *allocation, uint32_t *index);

enum vramp_heap_buffer_flag {
	/* It began before the trace, and may be added at any time. */
	VRAMP_HEAP_LIVE_AT_START = 1 << 0,
};

struct vramp_heap_buffer {
	uint32_t size;
	uint32_t flags;
	const char *name; /* may be NULL. Read back, it is the heap's until that changes. */
	uint64_t bytes;
	uint64_t offset; /* `offset` and `tag` are the caller's, and are only handed back */
	uint64_t tag;
	uint32_t allocation; /* not one that lasts the whole run */
	uint32_t reserved;
};

VRAMP_API int vramp_heap_add_buffer(struct vramp_heap *heap, const struct vramp_heap_buffer *buffer,
				    uint32_t *index);

enum vramp_heap_action {
	VRAMP_HEAP_ALLOC,
	VRAMP_HEAP_FREE,
	VRAMP_HEAP_SHARE,
};

struct vramp_heap_event {
	uint32_t size;
	uint32_t action; /* enum vramp_heap_action */
	uint32_t buffer;
	/* For a share: a buffer of the same allocation that has started; it may have ended too. */
	uint32_t with; /* read back, it is the group's first buffer */
	int64_t time;  /* in any unit, and only handed back */
};

/* -EINVAL: a buffer starts twice, ends while not live, or shares with one that it cannot. */
VRAMP_API int vramp_heap_record(struct vramp_heap *heap, const struct vramp_heap_event *event);

/*
 * Adds the arenas that vramp_pack() made of these buffers, and their events in order of time. A
 * buffer's tag is its index here; one with gaps becomes a buffer for each stretch. A failure may
 * leave part of them added.
 */
VRAMP_API int vramp_heap_add_packing(struct vramp_heap *heap, const struct vramp_buffer *buffers,
				     size_t count, size_t buffer_size,
				     const struct vramp_packing *packing);

struct vramp_heap_info {
	uint32_t size;
	uint32_t allocations;
	uint32_t buffers;
	uint32_t events;
};

VRAMP_API int vramp_heap_info(const struct vramp_heap *heap, struct vramp_heap_info *info);
VRAMP_API int vramp_heap_allocation(const struct vramp_heap *heap, uint32_t index,
				    struct vramp_allocation *allocation);
VRAMP_API int vramp_heap_buffer(const struct vramp_heap *heap, uint32_t index,
				struct vramp_heap_buffer *buffer);
VRAMP_API int vramp_heap_event(const struct vramp_heap *heap, uint32_t index,
			       struct vramp_heap_event *event);

enum vramp_peak_flag {
	VRAMP_PEAK_ONE_ALLOCATION = 1 << 0, /* `allocation` alone, not all of `colour` */
};

struct vramp_peak_options {
	uint32_t size;
	uint32_t flags;
	uint32_t colour;
	uint32_t allocation;
	/* If set, receives the bytes live before each of the heap's events, and after the last. */
	uint64_t *timeline;
};

struct vramp_peak;

/* Replays the events. The peak is the caller's to close. -EOVERFLOW: 2^63 bytes. -ENOMEM. */
VRAMP_API int vramp_heap_peak(const struct vramp_heap *heap,
			      const struct vramp_peak_options *options, struct vramp_peak **peak);
VRAMP_API void vramp_peak_close(struct vramp_peak *peak);

struct vramp_peak_info {
	uint32_t size;
	uint32_t events; /* how many had happened at the earliest peak */
	uint64_t bytes;
	uint64_t allocated_bytes;
	uint64_t whole_run_bytes;     /* a part of both of those */
	uint64_t fragmentation_bytes; /* allocated beyond the peak; 0 if the peak is the larger */
};

VRAMP_API int vramp_peak_info(const struct vramp_peak *peak, struct vramp_peak_info *info);

struct vramp_peak_buffer {
	uint64_t bytes;	 /* of its group */
	uint32_t buffer; /* the group's live member of the lowest index */
	uint32_t group;	 /* the group's first buffer */
};

/*
 * What is live at the earliest peak and not empty: largest first, then by index. Their bytes sum to
 * the peak. The array is the peak's.
 */
VRAMP_API const struct vramp_peak_buffer *vramp_peak_buffers(const struct vramp_peak *peak,
							     size_t *count);

#endif
