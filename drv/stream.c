// SPDX-License-Identifier: MIT
/* Callers' streams. */
#include "base/clock.h"
#include "drv/device-private.h"

int device_stream_check(struct vramp_device *device, uint64_t stream, enum stream_kind *kind)
{
	int ret = device_check(device);

	*kind = STREAM_CALLER;
	if (ret || stream == VRAMP_NO_STREAM)
		return ret;
	return device_result(device, device->backend->stream_check(device->state, stream, kind));
}

int device_stream_capture(struct vramp_device *device, uint64_t stream, enum stream_kind *kind,
			  uint64_t *capture)
{
	int ret = device_stream_check(device, stream, kind);

	*capture = 0;
	if (ret != -EPERM || !device->backend->stream_capture)
		return ret;
	return device_result(device,
			     device->backend->stream_capture(device->state, stream, capture));
}

int vramp_stream_create(struct vramp_device *device, uint64_t *stream)
{
	int ret = device_check(device);

	if (ret)
		return ret;
	if (!stream)
		return fail(EINVAL, "the place for the stream is NULL");
	return device_result(device, device->backend->stream_create(device->state, stream));
}

int vramp_stream_destroy(struct vramp_device *device, uint64_t stream)
{
	int ret;

	/* A failed device still takes its streams back. */
	if (!device || device_forked(device))
		return device_check(device);
	if (stream == VRAMP_NO_STREAM)
		return fail(EINVAL, "VRAMP_NO_STREAM cannot be destroyed");
	ret = device_result(device, device->backend->stream_destroy(device->state, stream));
	return ret == -EIO ? 0 : ret;
}

static int drain(struct vramp_device *device, uint64_t stream, uint64_t deadline)
{
	struct event *event;
	int ret = event_record(device, stream, &event);

	if (ret)
		return ret;
	ret = event_wait(device, event, deadline);
	event_recycle(device, event);
	return ret;
}

static int check_idle(struct vramp_device *device, uint64_t stream)
{
	int idle = device_result(device, device->backend->stream_query(device->state, stream));

	if (idle < 0)
		return idle;
	return idle ? 0 : fail(EAGAIN, "the stream still has work queued");
}

int vramp_stream_wait(struct vramp_device *device, uint64_t stream, uint32_t timeout_ms)
{
	enum stream_kind kind;
	int ret = device_stream_check(device, stream, &kind);

	if (ret || kind == STREAM_CALLER)
		return ret;
	if (timeout_ms == VRAMP_NO_WAIT)
		return check_idle(device, stream);
	/* It waits only for the caller's own work, which may take as long as it likes. */
	return drain(device, stream, timeout_ms ? clock_deadline(timeout_ms) : UINT64_MAX);
}

static int transfer_now(struct vramp_device *device, enum direction direction,
			const struct copy *copy)
{
	bool queued;
	int ret = device_copy(device, device->own_stream, direction, copy, 1, &queued);
	/* Even a failed copy may be queued in part, and use the caller's memory. */
	int waited = drain(device, device->own_stream, clock_deadline(0));

	if (!waited || waited == -ETIMEDOUT)
		return waited ? waited : ret;
	device_latch(device);
	device_settle(device);
	return device_check(device);
}

static int transfer(struct vramp_device *device, uint64_t stream, enum direction direction,
		    struct copy copy)
{
	enum stream_kind kind;
	bool queued;
	int ret = device_stream_check(device, stream, &kind);

	if (ret || !copy.bytes)
		return ret;
	if (!copy.target || !copy.source)
		return fail(EINVAL, "the source or the target of a copy is NULL");
	if (copy.bytes > UINT64_MAX - copy.target || copy.bytes > UINT64_MAX - copy.source)
		return fail(EINVAL, "a copy of %llu bytes runs past the last address",
			    (unsigned long long)copy.bytes);
	if (kind != STREAM_CALLER)
		return device_copy(device, stream, direction, &copy, 1, &queued);
	return transfer_now(device, direction, &copy);
}

int vramp_stream_read(struct vramp_device *device, uint64_t stream, void *host, uint64_t address,
		      uint64_t bytes)
{
	return transfer(device, stream, COPY_DOWNLOAD,
			(struct copy){ (uintptr_t)host, address, bytes });
}

int vramp_stream_write(struct vramp_device *device, uint64_t stream, uint64_t address,
		       const void *host, uint64_t bytes)
{
	return transfer(device, stream, COPY_UPLOAD,
			(struct copy){ address, (uintptr_t)host, bytes });
}

int vramp_stream_call(struct vramp_device *device, uint64_t stream,
		      void (*function)(void *argument), void *argument)
{
	enum stream_kind kind;
	int ret = device_stream_check(device, stream, &kind);

	if (ret)
		return ret;
	if (!function)
		return fail(EINVAL, "the function to queue is NULL");
	if (kind == STREAM_CALLER) {
		function(argument);
		return 0;
	}
	ret = device->backend->stream_call(device->state, stream, function, argument);
	return device_result(device, ret);
}
