// SPDX-License-Identifier: MIT
/* Streams, events and copies. */
#include <inttypes.h>

#include "base/clock.h"
#include "base/error.h"
#include "drv/cuda/context.h"
#include "drv/mapping.h"

/* No stream that was created has an address this low. */
#define LOWEST_HANDLE 4096

static bool is_default(uint64_t stream)
{
	return stream <= (uintptr_t)CU_STREAM_PER_THREAD;
}

int cuda_settle(void *state)
{
	struct cuda *cuda = state;

	return CUDA_RELAXED(cuda, cuda_result(&cuda->driver, "cuCtxSynchronize",
					      cuda->driver.CtxSynchronize()));
}

int cuda_stream_create(void *state, uint64_t *stream)
{
	CUstream handle = NULL;
	int ret = CUDA_RUN(state, StreamCreate, &handle, CU_STREAM_NON_BLOCKING);

	*stream = (uintptr_t)handle;
	return ret;
}

/* The driver clamps the priority to its highest. */
int cuda_stream_create_urgent(void *state, uint64_t *stream)
{
	CUstream handle = NULL;
	int ret = CUDA_RUN(state, StreamCreateWithPriority, &handle, CU_STREAM_NON_BLOCKING, -100);

	*stream = (uintptr_t)handle;
	return ret;
}

int cuda_stream_destroy(void *state, uint64_t stream)
{
	if (stream < LOWEST_HANDLE)
		return fail(EINVAL, "%#" PRIx64 " is not a stream that was created", stream);
	return CUDA_RUN(state, StreamDestroy, pointer_to(stream));
}

/* Another GPU's stream could wait for our events, and fail only when its own fence is due. */
static int check_context(struct cuda *cuda, uint64_t stream)
{
	CUcontext context = NULL;
	int ret = CUDA_CALL(&cuda->driver, StreamGetCtx, pointer_to(stream), &context);

	if (!ret && context != cuda->context)
		return fail(EINVAL,
			    "the stream belongs to another GPU or context: use one of the primary "
			    "context of cuda:%d",
			    cuda->device);
	return ret;
}

int cuda_stream_check(void *state, uint64_t stream, enum stream_kind *kind)
{
	CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
	struct cuda *cuda = state;
	int ret;

	if (!is_default(stream) && stream < LOWEST_HANDLE)
		return fail(EINVAL, "%#" PRIx64 " is not a CUDA stream", stream);
	*kind = stream == (uintptr_t)CU_STREAM_PER_THREAD ? STREAM_PER_THREAD : STREAM_SHARED;
	ret = cuda_enter(cuda);
	if (ret)
		return ret;
	/* First, since another question about a capturing stream may ruin the capture. */
	ret = CUDA_CALL(&cuda->driver, StreamIsCapturing, pointer_to(stream), &status);
	if (!ret && status != CU_STREAM_CAPTURE_STATUS_NONE)
		ret = fail(EPERM, "the stream is being captured into a CUDA graph: pin the pages "
				  "before the capture begins");
	if (!ret && !is_default(stream))
		ret = check_context(cuda, stream);
	return cuda_leave(cuda, ret);
}

int cuda_stream_capture(void *state, uint64_t stream, uint64_t *capture)
{
	CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
	cuuint64_t id = 0;
	int ret;

	if (!((struct cuda *)state)->driver.StreamGetCaptureInfo)
		return fail(EPERM, "the stream is being captured, and the driver has no "
				   "cuStreamGetCaptureInfo");
	ret = CUDA_RUN(state, StreamGetCaptureInfo, pointer_to(stream), &status, &id);
	if (!ret && status != CU_STREAM_CAPTURE_STATUS_ACTIVE)
		return fail(EPERM, "an earlier error has spoiled the stream's capture: end it");
	*capture = ret ? 0 : id + 1;
	return ret;
}

static int answer(const struct cuda_driver *driver, const char *query, CUresult result)
{
	if (result == CUDA_ERROR_NOT_READY)
		return 0;
	return result ? cuda_error(driver, query, result) : 1;
}

int cuda_stream_query(void *state, uint64_t stream)
{
	struct cuda *cuda = state;

	return CUDA_RELAXED(cuda, answer(&cuda->driver, "cuStreamQuery",
					 cuda->driver.StreamQuery(pointer_to(stream))));
}

static int copy_one(const struct cuda_driver *driver, CUstream stream, enum direction direction,
		    const struct copy *copy)
{
	if (direction == COPY_UPLOAD)
		return CUDA_CALL(driver, MemcpyHtoDAsync, copy->target, pointer_to(copy->source),
				 copy->bytes, stream);
	if (direction == COPY_DOWNLOAD)
		return CUDA_CALL(driver, MemcpyDtoHAsync, pointer_to(copy->target), copy->source,
				 copy->bytes, stream);
	return CUDA_CALL(driver, MemcpyDtoDAsync, copy->target, copy->source, copy->bytes, stream);
}

static int copy_batch(const struct cuda_driver *driver, CUstream stream, const struct copy *copies,
		      size_t count)
{
	CUmemcpyAttributes attributes = { .srcAccessOrder = CU_MEMCPY_SRC_ACCESS_ORDER_STREAM };
	PFN_cuMemcpyBatchAsync_v12080 older = driver->batch_copy;
	PFN_cuMemcpyBatchAsync_v13000 newer = driver->batch_copy;
	CUdeviceptr targets[BACKEND_BATCH], sources[BACKEND_BATCH];
	size_t sizes[BACKEND_BATCH], first = 0, failed;
	CUresult result;

	for (size_t i = 0; i < count; i++) {
		targets[i] = copies[i].target;
		sources[i] = copies[i].source;
		sizes[i] = copies[i].bytes;
	}
	if (driver->batch_version < 13000)
		result = older(targets, sources, sizes, count, &attributes, &first, 1, &failed,
			       stream);
	else
		result = newer(targets, sources, sizes, count, &attributes, &first, 1, stream);
	return cuda_result(driver, "cuMemcpyBatchAsync", result);
}

static int copy_all(const struct cuda_driver *driver, uint64_t stream, enum direction direction,
		    const struct copy *copies, size_t count)
{
	int ret = 0;

	/* A batch refuses the legacy stream. */
	if (count > 1 && !is_default(stream))
		return copy_batch(driver, pointer_to(stream), copies, count);
	for (size_t i = 0; !ret && i < count; i++)
		ret = copy_one(driver, pointer_to(stream), direction, &copies[i]);
	return ret;
}

int cuda_stream_copy(void *state, uint64_t stream, enum direction direction,
		     const struct copy *copies, size_t count)
{
	struct cuda *cuda = state;

	return CUDA_RELAXED(cuda, copy_all(&cuda->driver, stream, direction, copies, count));
}

int cuda_stream_copy_rows(void *state, uint64_t stream, enum direction direction,
			  const struct rows *rows)
{
	CUDA_MEMCPY2D copy = {
		.srcMemoryType =
			direction == COPY_UPLOAD ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE,
		.srcHost = pointer_to(rows->first.source),
		.srcDevice = rows->first.source,
		.srcPitch = rows->source_pitch,
		.dstMemoryType =
			direction == COPY_DOWNLOAD ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE,
		.dstHost = pointer_to(rows->first.target),
		.dstDevice = rows->first.target,
		.dstPitch = rows->target_pitch,
		.WidthInBytes = rows->first.bytes,
		.Height = rows->count,
	};

	return CUDA_RUN(state, Memcpy2DAsync, &copy, pointer_to(stream));
}

int cuda_stream_call(void *state, uint64_t stream, void (*function)(void *), void *argument)
{
	return CUDA_RUN(state, LaunchHostFunc, pointer_to(stream), function, argument);
}

int cuda_stream_follow(void *state, uint64_t stream, void *event)
{
	struct cuda *cuda = state;

	return cuda_enter(cuda)
		       ?: cuda_leave(cuda, CUDA_CALL(&cuda->driver, StreamWaitEvent,
						     pointer_to(stream), event, 0));
}

static int create_event(void *state, unsigned int flags, void **event)
{
	CUevent handle = NULL;
	int ret = CUDA_RUN(state, EventCreate, &handle, flags);

	*event = handle;
	return ret;
}

int cuda_event_create(void *state, void **event)
{
	return create_event(state, CU_EVENT_DISABLE_TIMING, event);
}

int cuda_timer_create(void *state, void **timer)
{
	if (!((struct cuda *)state)->driver.EventElapsedTime)
		return fail(ENOTSUP, "the driver has no cuEventElapsedTime");
	return create_event(state, CU_EVENT_DEFAULT, timer);
}

void cuda_event_destroy(void *state, void *event)
{
	CUDA_RUN(state, EventDestroy, event);
}

int cuda_event_record(void *state, void *event, uint64_t stream)
{
	struct cuda *cuda = state;

	return cuda_enter(cuda)
		       ?: cuda_leave(cuda, CUDA_CALL(&cuda->driver, EventRecord, event,
						     pointer_to(stream)));
}

int cuda_event_query(void *state, void *event)
{
	struct cuda *cuda = state;

	return CUDA_RELAXED(cuda,
			    answer(&cuda->driver, "cuEventQuery", cuda->driver.EventQuery(event)));
}

int cuda_timers_read(void *state, void *start, void *end, uint64_t *ns)
{
	struct cuda *cuda = state;
	float milliseconds = 0;
	int ret = CUDA_RELAXED(cuda,
			       answer(&cuda->driver, "cuEventElapsedTime",
				      cuda->driver.EventElapsedTime(&milliseconds, start, end)));

	if (ret > 0 && milliseconds > 0)
		*ns = (uint64_t)((double)milliseconds * MILLISECOND);
	return ret;
}
