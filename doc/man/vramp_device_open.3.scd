vramp_device_open(3)

; SPDX-License-Identifier: MIT

# NAME

vramp_device_open, vramp_device_list, vramp_device_close, vramp_device_info,
vramp_stream_create, vramp_stream_destroy, vramp_stream_wait, vramp_stream_read,
vramp_stream_write, vramp_stream_call, vramp_host_alloc, vramp_host_free - devices and
their streams

# SYNOPSIS

```
#include <vramp/device.h>

int vramp_device_list(struct vramp_device_info *infos,
    size_t capacity, size_t info_size, size_t *count);
int vramp_device_open(const char *name,
    const struct vramp_device_options *options,
    struct vramp_device **device);
void vramp_device_close(struct vramp_device *device);
int vramp_device_info(struct vramp_device *device,
    struct vramp_device_info *info);
int vramp_stream_create(struct vramp_device *device,
    uint64_t *stream);
int vramp_stream_destroy(struct vramp_device *device,
    uint64_t stream);
int vramp_stream_wait(struct vramp_device *device, uint64_t stream,
    uint32_t timeout_ms);
int vramp_stream_read(struct vramp_device *device, uint64_t stream,
    void *host, uint64_t address, uint64_t bytes);
int vramp_stream_write(struct vramp_device *device, uint64_t stream,
    uint64_t address, const void *host, uint64_t bytes);
int vramp_stream_call(struct vramp_device *device, uint64_t stream,
    void (*function)(void *argument), void *argument);
int vramp_host_alloc(struct vramp_device *device, uint64_t bytes,
    void **memory);
int vramp_host_free(struct vramp_device *device, void *memory);
```

# DESCRIPTION

*vramp_device_open*() opens "host", "cuda", "cuda:N", "cuda:GPU-<uuid>", "drm",
"drm:NODE" or "plugin:PATH[:WHICH]", and blocks while the driver starts. "auto" or NULL
is "cuda", or "host" where the process has no GPU: one that is there but fails is an
error. The options carry a log callback, and flags that force a fallback.

*vramp_device_list*() fills up to _capacity_ entries and sets _count_ to the number that
exist. It creates no context, lists no plugin, and puts "host" last.
*vramp_device_info*() describes an open device, with its free memory and the fallbacks
that it has taken.

*vramp_device_close*() drops the caller's hold, after its streams have been destroyed
and its host memory freed. The device lasts until its last cache is closed.

## Streams

A stream runs its work in order. On CUDA it is any stream of the primary context, 0
included. *vramp_stream_create*() makes one on any device, and *vramp_stream_destroy*()
ends it without waiting for its work. *VRAMP_NO_STREAM* stands for the calling thread,
so that a call finishes its work before it returns.

*vramp_stream_read*() and *vramp_stream_write*() queue a copy from or to the device;
_host_ must stay valid until it has run. *vramp_stream_call*() queues a function, which
must call neither this library nor the driver. *vramp_stream_wait*() blocks until the
stream has run, by default for as long as that takes.

## Pinned memory

A GPU's driver may block in a copy from or to ordinary memory. *vramp_host_alloc*() gives
memory with which a copy is only queued. It is zeroed, aligned to a page, and outside
every budget. A forked child does not inherit it. Call *vramp_host_free*() once those
copies have run.

# ERRORS

*-EINVAL*
	There is no such kind of device, or the stream or memory is not of this device.

*-ENODEV*
	The device or its driver is absent, or the driver does not start.

*-ENOMEM*
	The GPU has no room for a context, or the host none for the memory.

*-EACCES*
	The DRM node is closed to this user.

*-ENOTSUP*
	The DRM node can hold no memory.

*-EBUSY*
	Another process has the GPU in exclusive mode.

*-EPERM*
	The stream is being captured into a CUDA graph.

*-ETIMEDOUT*
	The stream's work has not finished, and may still run.

*-EAGAIN*
	The same, under *VRAMP_NO_WAIT*.

*-EIO*
	The device has failed. Only destroying and closing still work.

# SEE ALSO

*vramp*(7), *vramp_backend_open*(3), *vramp_cache_open*(3), _devices.md_
