/* SPDX-License-Identifier: MIT */
/*
 * An accelerator of your own, as a table of operations. Budgets, pools of events, batching,
 * deadlines and the latching of errors are the library's. A back end needs only this header: it
 * calls nothing in the library, and need not link to it.
 */
#ifndef VRAMP_BACKEND_H
#define VRAMP_BACKEND_H

#include <vramp/device.h>

/* It changes only if an operation's meaning does. New operations are appended, and optional. */
#define VRAMP_BACKEND_VERSION 1
/* The `const struct vramp_backend` that the device "plugin:PATH[:WHICH]" finds in PATH. */
#define VRAMP_BACKEND_SYMBOL "vramp_plugin"
/* The most copies in one call. */
#define VRAMP_BACKEND_BATCH 512
/* Of every address from `reserve` and `allocate`. */
#define VRAMP_BACKEND_ALIGNMENT (UINT64_C(2) << 20)

enum vramp_direction {
	VRAMP_UPLOAD,
	VRAMP_DOWNLOAD,
	VRAMP_WITHIN_DEVICE,
};

/* A host pointer travels as its integer value, and may be to memory that was never pinned. */
struct vramp_copy {
	uint64_t target;
	uint64_t source;
	uint64_t bytes;
};

enum vramp_stream_kind {
	VRAMP_STREAM_SHARED,	 /* the same stream in every thread */
	VRAMP_STREAM_PER_THREAD, /* the handle means another stream in each thread */
	VRAMP_STREAM_NONE,	 /* it is taken for VRAMP_NO_STREAM, and is not passed on */
};

/*
 * Any operation may run on any thread, beside any other but `open` and `close`. It returns 0 or a
 * negative errno. -EIO means that the device is lost and runs nothing any more: the library then
 * fails every call, and still gives back what it took.
 */
struct vramp_backend {
	uint32_t size;
	uint32_t version; /* VRAMP_BACKEND_VERSION */
	const char *name;

	/*
	 * `which` picks a device, or is NULL. `info` comes with the table's name and no NUMA node;
	 * it needs `total_bytes`, and a `granularity` that is a power of two from 4 KiB.
	 */
	int (*open)(const char *which, struct vramp_device_info *info, void **state);
	/* Work may still be queued, on streams that were destroyed. */
	void (*close)(void *state);
	int (*free_bytes)(void *state, uint64_t *bytes);

	/* A stream is neither 0 nor VRAMP_NO_STREAM. Its work outlives it. */
	int (*stream_create)(void *state, uint64_t *stream);
	int (*stream_destroy)(void *state, uint64_t stream);
	/* Of a caller's stream, 0 too. -EINVAL: it is none. -EPERM: it is being captured. */
	int (*stream_check)(void *state, uint64_t stream, enum vramp_stream_kind *kind);
	/* 1 when it is idle, 0 when not. */
	int (*stream_query)(void *state, uint64_t stream);
	/*
	 * Queues independent copies, none empty and none across the end of what one `map`,
	 * `allocate` or `pin` covered. After -ENOTSUP for several they come one at a time.
	 */
	int (*stream_copy)(void *state, uint64_t stream, enum vramp_direction direction,
			   const struct vramp_copy *copies, size_t count);
	int (*stream_call)(void *state, uint64_t stream, void (*function)(void *argument),
			   void *argument);
	/* Later work waits for the event as it is recorded now, even if it is recorded again. */
	int (*stream_follow)(void *state, uint64_t stream, void *event);

	int (*event_create)(void *state, void **event);
	void (*event_destroy)(void *state, void *event);
	int (*event_record)(void *state, void *event, uint64_t stream);
	/* 1 when it has passed, 0 when not yet. It is polled, so it must not block. */
	int (*event_query)(void *state, void *event);

	/* Memory needs these four, the next two, or all six. Each `unmap` undoes one `map`. */
	int (*reserve)(void *state, uint64_t bytes, uint64_t *address);
	void (*unreserve)(void *state, uint64_t address, uint64_t bytes);
	int (*map)(void *state, uint64_t address, uint64_t bytes);
	int (*unmap)(void *state, uint64_t address, uint64_t bytes);
	/* Under VRAMP_FALLBACK_NO_VMM. */
	int (*allocate)(void *state, uint64_t bytes, uint64_t *address);
	int (*deallocate)(void *state, uint64_t address);

	/* The rest is optional. These two make host memory fit for DMA, and undo that. */
	int (*pin)(void *state, uint64_t address, uint64_t bytes);
	int (*unpin)(void *state, uint64_t address);
	/* Blocks until all work has run. Only for closing, once an event has failed. */
	int (*settle)(void *state);
	/* Why this thread's last operation failed, or NULL. It is asked at once. */
	const char *(*error_message)(void);
};

/*
 * As vramp_device_open(), on a back end that is linked in. The table is copied; its code must stay
 * loaded until the device is gone. -ENOTSUP: its version is another. -EINVAL names what it
 * lacks. -EPROTO: an operation broke the rules above. Or the error of its `open`.
 */
VRAMP_API int vramp_backend_open(const struct vramp_backend *backend, const char *which,
				 const struct vramp_device_options *options,
				 struct vramp_device **device);

#endif
