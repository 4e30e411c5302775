/* SPDX-License-Identifier: MIT */
/* Devices, and the streams that order work on them. */
#ifndef VRAMP_DEVICE_H
#define VRAMP_DEVICE_H

#include <vramp/common.h>

struct vramp_device;

/*
 * A stream is a uint64_t: on CUDA any CUstream of the device's primary context, where 0 is the
 * legacy default stream; on the host and drm devices one from vramp_stream_create(), where 0 is
 * the calling thread itself. VRAMP_NO_STREAM means the calling thread on every device: a call waits
 * for its work to finish instead of ordering a stream after it.
 *
 * A call on a stream gives -EPERM while the stream is being captured into a CUDA graph, and -EINVAL
 * if it is of another context. Once a device has failed, every call on it gives -EIO, but for
 * those that destroy and close.
 */
#define VRAMP_NO_STREAM UINT64_MAX

/*
 * Flags that force a fallback, to measure it or to avoid a faulty driver. VRAMP_NO_VMM=1,
 * VRAMP_NO_BATCH_COPY=1 and VRAMP_NO_SCATTER_KERNEL=1 in the environment do the same.
 */
enum vramp_device_flag {
	VRAMP_DEVICE_NO_VMM = 1 << 0,
	VRAMP_DEVICE_NO_BATCH_COPY = 1 << 1,
	VRAMP_DEVICE_NO_UDMABUF = 1 << 2,
	VRAMP_DEVICE_NO_SCATTER_KERNEL = 1 << 3,
};

struct vramp_device_options {
	uint32_t size;
	uint32_t flags;
	vramp_log_fn log;
	void *log_context;
};

struct vramp_device_info {
	uint32_t size;
	uint32_t fallbacks;    /* enum vramp_fallback */
	char name[64];	       /* as vramp_device_open() takes it: "host", "cuda:0" */
	char description[128]; /* the product's name; for drm, the kernel driver's */
	char uuid[48];	       /* "GPU-...", or empty */
	char pci_address[16];  /* "0000:3b:00.0", or empty */
	uint64_t total_bytes;
	uint64_t free_bytes;	 /* a moment's reading; 0 from vramp_device_list() for a GPU */
	uint64_t granularity;	 /* a device budget is rounded down to a multiple of this */
	int32_t numa_node;	 /* -1 when unknown */
	uint32_t driver_version; /* 13000 for CUDA 13.0; otherwise 0 */
	uint32_t integrated; /* 1 for a GPU whose memory is the host's, so both budgets draw on one
			      */
	uint32_t reserved;
};

/*
 * Fills up to `capacity` entries and gives the number that exist: CUDA's GPUs, then DRM nodes,
 * usable or not, and last "host", which is always there. It creates no context. Blocks while the
 * driver starts.
 */
VRAMP_API int vramp_device_list(struct vramp_device_info *infos, size_t capacity, size_t info_size,
				size_t *count);

/*
 * Opens "auto" (or NULL), "host", "cuda", "cuda:N", "cuda:GPU-<uuid>", "drm" or
 * "drm:/dev/dri/NODE". "auto" is "cuda", or "host" where this process has no GPU: one that is
 * there but fails is an error. Blocks while the driver starts, and perhaps for running kernels.
 * "plugin:PATH[:WHICH]" loads and runs a vendor's code: see backend.h.
 * -EINVAL: no such kind of device. -ENODEV: it is not there. -EACCES: its node is closed to this
 * user. -ENOTSUP: the node can hold no memory. The message gives the remedy.
 */
VRAMP_API int vramp_device_open(const char *name, const struct vramp_device_options *options,
				struct vramp_device **device);

/* Destroy its streams and free its host memory first. It lives on until its last cache closes. */
VRAMP_API void vramp_device_close(struct vramp_device *device);

VRAMP_API int vramp_device_info(struct vramp_device *device, struct vramp_device_info *info);

/* For callers with no streams of their own, and for the host device. */
VRAMP_API int vramp_stream_create(struct vramp_device *device, uint64_t *stream);

/* Does not wait: work that is queued still runs. */
VRAMP_API int vramp_stream_destroy(struct vramp_device *device, uint64_t stream);

/*
 * Blocks until all that is queued has run. By default there is no timeout. -ETIMEDOUT, or
 * -EAGAIN for VRAMP_NO_WAIT.
 */
VRAMP_API int vramp_stream_wait(struct vramp_device *device, uint64_t stream, uint32_t timeout_ms);

/*
 * Pinned host memory, outside every budget: zeroed, aligned to a page, and NULL for no bytes. Both
 * calls block. If the driver will not pin it, it is ordinary memory, under VRAMP_FALLBACK_PAGEABLE.
 */
VRAMP_API int vramp_host_alloc(struct vramp_device *device, uint64_t bytes, void **memory);

/* Once the copies that use it have run. NULL is ignored. -EINVAL: it is not this device's. */
VRAMP_API int vramp_host_free(struct vramp_device *device, void *memory);

/*
 * Queues a copy from or to the device. `host` must stay valid until the stream has run it. On a GPU
 * it may block unless `host` is pinned. With VRAMP_NO_STREAM it waits for
 * up to a minute; after -ETIMEDOUT the copy may still run.
 */
VRAMP_API int vramp_stream_read(struct vramp_device *device, uint64_t stream, void *host,
				uint64_t address, uint64_t bytes);
VRAMP_API int vramp_stream_write(struct vramp_device *device, uint64_t stream, uint64_t address,
				 const void *host, uint64_t bytes);

/*
 * Queues a function, which later work on the stream waits for. This is the host device's kernel
 * launch: its addresses are pointers. The function must not call this library or the GPU's driver.
 */
VRAMP_API int vramp_stream_call(struct vramp_device *device, uint64_t stream,
				void (*function)(void *argument), void *argument);

#endif
