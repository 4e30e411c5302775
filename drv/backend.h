/* SPDX-License-Identifier: MIT */
/*
 * What a kind of device provides. Pools, fences, chunks, waiting and the latching of errors are
 * common code above this table. Any operation may run on any thread, and returns 0 or a negative
 * errno with the message set. -EIO means that the device is lost and runs nothing any more.
 */
#ifndef DRV_BACKEND_H
#define DRV_BACKEND_H

#include "base/log.h"
#include "drv/chunks.h"
#include "drv/device.h"

/* The most copies in one call. Drivers have crashed on batches of tens of thousands. */
#define BACKEND_BATCH 512
/* The widest pitch of rows. A driver with a lower limit refuses them. */
#define BACKEND_PITCH INT32_MAX

/* Beside the flags of enum vramp_device_flag: it is opened in the middle of a transfer. */
#define DEVICE_IS_PEER (UINT32_C(1) << 31)

/* Copies of one size, evenly spaced. */
struct rows {
	struct copy first;
	uint64_t count;
	uint64_t target_pitch;
	uint64_t source_pitch;
};

/* What opening a device gives. */
struct backend_device {
	const struct backend *backend; /* `open` may put a table of the device's own here */
	void *state;
	struct vramp_device_info info;
	uint64_t own_stream; /* does the work of VRAMP_NO_STREAM */
	bool takes_reads;    /* its addresses are pointers that O_DIRECT can read a file into */
	bool scatters;	     /* the four operations for drv/scatter.c may be used */
	bool exists; /* after -ENODEV: its driver has shown that there is one, which fails */
};

struct backend {
	const char *name;
	const char *absent; /* why this build lacks it; it then has no operations */
	/*
	 * Memory is the process's own, and needs none of the operations for arenas: any top part
	 * can be given back, and a copy may cross any address.
	 */
	bool plain_memory;

	/* Optional: describes a device without opening it. -ENODEV past the last. */
	int (*describe)(unsigned int index, struct vramp_device_info *info);
	/* `which` is what follows the colon in the name, or NULL. */
	int (*open)(const char *which, uint32_t flags, const struct logger *logger,
		    struct backend_device *device);
	void (*close)(void *state);
	/* Optional, for memory that is not the host's. */
	int (*free_bytes)(void *state, uint64_t *bytes);
	/* Optional: blocks until all work has run. Only for closing once fences are unusable. */
	int (*settle)(void *state);

	int (*stream_create)(void *state, uint64_t *stream);
	/* Optional: one whose scatter kernels go ahead of the blocks of others' kernels. */
	int (*stream_create_urgent)(void *state, uint64_t *stream);
	int (*stream_destroy)(void *state, uint64_t stream);
	int (*stream_check)(void *state, uint64_t stream, enum stream_kind *kind);
	/* Optional, after -EPERM from that: a number above 0 that no other capture has had. */
	int (*stream_capture)(void *state, uint64_t stream, uint64_t *capture);
	/* 1 when it is idle, 0 when not. A new event cannot tell, as it takes a while to pass. */
	int (*stream_query)(void *state, uint64_t stream);
	/*
	 * The copies are independent, and none is empty or crosses a chunk boundary. They come one
	 * at a time under VRAMP_FALLBACK_NO_BATCH_COPY, which a refused batch of valid copies turns
	 * on.
	 */
	int (*stream_copy)(void *state, uint64_t stream, enum direction direction,
			   const struct copy *copies, size_t count);
	int (*stream_call)(void *state, uint64_t stream, void (*function)(void *), void *argument);
	/* Later work waits for the event as it is recorded now. */
	int (*stream_follow)(void *state, uint64_t stream, void *event);

	/* The allocation around an address, and its kind. Any error but -EIO means "unknown". */
	int (*inspect)(void *state, uint64_t address, struct address_range *range);
	/* Each side is within one allocation. Rows that are refused go another way. */
	int (*stream_copy_rows)(void *state, uint64_t stream, enum direction direction,
				const struct rows *rows);
	bool (*suits_kernel)(const struct copy *copy);
	/* Copies that suit the kernel, whose addresses have been checked. */
	int (*stream_scatter)(void *state, uint64_t stream, const struct copy *copies,
			      size_t count);

	int (*event_create)(void *state, void **event);
	void (*event_destroy)(void *state, void *event);
	int (*event_record)(void *state, void *event, uint64_t stream);
	/* 1 when it has passed, 0 when not yet. */
	int (*event_query)(void *state, void *event);
	/* Optional, in place of polling: sleeps until it has passed or the deadline has. */
	void (*event_sleep)(void *state, void *event, uint64_t deadline);
	/* Optional: a timer is an event that notes when it is reached. */
	int (*timer_create)(void *state, void **timer);
	/* 1, with the time between two of one stream, when both have passed; 0 when not yet. */
	int (*timers_read)(void *state, void *start, void *end, uint64_t *ns);

	/* An arena is one range of addresses, mapped a chunk at a time. */
	int (*reserve)(void *state, uint64_t bytes, uint64_t *address);
	void (*unreserve)(void *state, uint64_t address, uint64_t bytes);
	int (*map)(void *state, uint64_t address, uint64_t bytes);
	int (*unmap)(void *state, uint64_t address, uint64_t bytes);
	/* These stand in for the four above on a device that reports VRAMP_FALLBACK_NO_VMM. */
	int (*allocate)(void *state, uint64_t bytes, uint64_t *address);
	int (*deallocate)(void *state, uint64_t address);

	/* Optional: 1, with its number, if the memory is another device's of this kind; else 0. */
	int (*locate)(void *state, uint64_t address, unsigned int *index);

	/* Makes host memory fit for DMA. A back end with plain memory has no need of them. */
	int (*pin)(void *state, uint64_t address, uint64_t bytes);
	int (*unpin)(void *state, uint64_t address);

	/*
	 * Optional: makes a dma-buf of mapped device memory, whose work has finished. It may cover
	 * only the first of the bytes. The descriptor closes on exec, and is the caller's.
	 */
	int (*share)(void *state, uint64_t address, uint64_t bytes, struct shared_range *range);
};

/* -ENOTSUP, with the reason, if the flags or the environment force this fallback. */
int check_not_forced(uint32_t flags, enum vramp_fallback fallback);

/* Says what the device does instead, with this thread's error message as the reason. */
void log_fallback(const struct logger *logger, const char *name, enum vramp_fallback fallback);

extern const struct backend cuda_backend;
extern const struct backend drm_backend;
extern const struct backend host_backend;

#endif
