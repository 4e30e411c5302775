// SPDX-License-Identifier: MIT
/* Streams and events. */
#include "tests/fake-cuda/fake.h"

#define EVENT_ALIVE UINT64_C(0x6576656e74)

struct CUevent_st {
	uint64_t magic;
	CUcontext context;
	struct mark mark;
	struct capture *capture; /* that it was last recorded in, after the node `tip` */
	size_t tip;
	bool timed;
	uint64_t ns; /* when it is reached, on the model's clock */
	uint64_t recorded_at;
	CUevent next;
};

static CUevent events;

CUstream stream_new(bool blocking)
{
	CUstream stream = must_allocate(1, sizeof(*stream));

	stream->magic = STREAM_ALIVE;
	stream->context = current_context();
	stream->blocking = blocking;
	engine_start(stream);
	return stream;
}

void stream_retire(CUstream stream)
{
	capture_spoil(stream->capture, CUDA_SUCCESS);
	stream->capture = NULL;
	stream->magic = 0;
	stream->held = false;
	pthread_cond_signal(&stream->wake);
}

CUstream stream_of(CUstream handle)
{
	CUcontext context = current_context();
	CUstream *stream;

	if (handle > CU_STREAM_PER_THREAD) {
		if (handle->magic != STREAM_ALIVE)
			violation("%p is not a live stream", (void *)handle);
		return handle;
	}
	if (!context)
		violation("a default stream is named with no context");
	stream = handle == CU_STREAM_PER_THREAD ? &this_thread.streams[context - fake.contexts]
						: &context->legacy;
	if (!*stream)
		*stream = stream_new(true);
	return *stream;
}

static CUevent event_of(CUevent handle)
{
	if (!handle || handle->magic != EVENT_ALIVE)
		violation("%p is not a live event", (void *)handle);
	return handle;
}

/* The legacy stream and each blocking stream wait for one another. */
static bool in_step(CUstream a, CUstream b)
{
	return a != b && a->context == b->context && a->blocking && b->blocking &&
	       (a == a->context->legacy || b == b->context->legacy);
}

static CUstream capturing_partner(CUstream stream)
{
	CUstream other = fake.streams;

	while (other && !(other->capture && in_step(stream, other)))
		other = other->next;
	return other;
}

CUstream stream_for_work(CUstream handle, CUresult *error)
{
	CUstream stream = stream_of(handle), partner = capturing_partner(stream);

	*error = CUDA_SUCCESS;
	if (stream->context != current_context())
		*error = CUDA_ERROR_INVALID_HANDLE;
	else if (partner)
		*error = capture_spoil(partner->capture, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
	else if (stream->capture && stream->capture->status != CU_STREAM_CAPTURE_STATUS_ACTIVE)
		*error = CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
	else if (stream->capture)
		stream->capture->calls++;
	if (*error || stream->capture)
		return NULL;
	for (CUstream other = fake.streams; stream->blocking && other; other = other->next) {
		if (in_step(stream, other))
			engine_follow(stream, mark_of(other));
	}
	return stream;
}

static CUresult create_stream(CUstream *stream, unsigned int flags)
{
	if (flags & ~CU_STREAM_NON_BLOCKING)
		return CUDA_ERROR_INVALID_VALUE;
	*stream = stream_new(!flags);
	fake.stats.streams++;
	fake.stats.resources++;
	return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *stream, unsigned int flags)
{
	ENTER("cuStreamCreate", CONTEXT);
	return create_stream(stream, flags);
}

/* Kernels here never compete, and the real driver clamps any priority. */
CUresult cuStreamCreateWithPriority(CUstream *stream, unsigned int flags, int priority)
{
	ENTER("cuStreamCreateWithPriority", CONTEXT);
	(void)priority;
	return create_stream(stream, flags);
}

CUresult cuStreamDestroy(CUstream stream)
{
	ENTER("cuStreamDestroy", CONTEXT | ACTS_ANYWAY);
	if (stream <= CU_STREAM_PER_THREAD)
		return CUDA_ERROR_INVALID_HANDLE;
	stream_retire(stream_of(stream));
	fake.stats.streams--;
	fake.stats.resources--;
	return call.error;
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext *context)
{
	ENTER("cuStreamGetCtx", CONTEXT);
	stream = stream_of(stream);
	/* cuda.h does not say so, but NVIDIA's own libraries take it to be forbidden. */
	if (stream->capture)
		return capture_spoil(stream->capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
	*context = stream->context;
	return CUDA_SUCCESS;
}

static CUresult describe_capture(CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *id)
{
	if (capturing_partner(stream) && stream == stream->context->legacy)
		return CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
	*status = stream->capture ? stream->capture->status : CU_STREAM_CAPTURE_STATUS_NONE;
	if (id && *status == CU_STREAM_CAPTURE_STATUS_ACTIVE)
		*id = stream->capture->id;
	return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status)
{
	ENTER("cuStreamIsCapturing", CONTEXT);
	return describe_capture(stream_of(stream), status, NULL);
}

CUresult capture_info_10010(CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *id)
{
	ENTER("cuStreamGetCaptureInfo", CONTEXT);
	return describe_capture(stream_of(stream), status, id);
}

static CUresult check_stream(CUstream handle, CUresult (*check)(struct mark))
{
	CUresult error;
	CUstream stream = stream_for_work(handle, &error);

	if (stream)
		return check(mark_of(stream));
	return error
		       ?: capture_spoil(stream_of(handle)->capture,
					CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
}

CUresult cuStreamQuery(CUstream stream)
{
	ENTER("cuStreamQuery", CONTEXT | UNSAFE);
	return check_stream(stream, mark_poll);
}

CUresult cuStreamSynchronize(CUstream stream)
{
	ENTER("cuStreamSynchronize", CONTEXT | UNSAFE | BLOCKS);
	return check_stream(stream, mark_wait);
}

CUresult cuStreamWaitEvent(CUstream handle, CUevent event, unsigned int flags)
{
	CUstream stream;
	CUresult error;

	ENTER("cuStreamWaitEvent", CONTEXT | QUEUES);
	if (flags)
		return CUDA_ERROR_INVALID_VALUE;
	stream = stream_of(handle);
	if (event_of(event)->capture || stream->capture)
		return capture_follow(stream, event->capture, event->tip);
	if (stream_for_work(handle, &error))
		engine_follow(stream, event->mark);
	return error;
}

void stream_call(CUstream stream, CUhostFn function, void *argument)
{
	struct work *work = must_allocate(1, sizeof(*work));

	*work = (struct work){ .kind = WORK_CALL, .function = function, .argument = argument };
	engine_submit(stream, work, 0);
}

CUresult cuLaunchHostFunc(CUstream handle, CUhostFn function, void *argument)
{
	struct node node = { .kind = NODE_CALL, .function = function, .argument = argument };
	CUresult error;

	ENTER("cuLaunchHostFunc", CONTEXT | QUEUES);
	if (stream_for_work(handle, &error))
		stream_call(stream_of(handle), function, argument);
	else if (!error)
		capture_add(stream_of(handle), node);
	return error;
}

CUresult cuEventCreate(CUevent *event, unsigned int flags)
{
	ENTER("cuEventCreate", CONTEXT);
	if (flags & ~(CU_EVENT_DISABLE_TIMING | CU_EVENT_BLOCKING_SYNC))
		return CUDA_ERROR_INVALID_VALUE;
	*event = must_allocate(1, sizeof(**event));
	(*event)->magic = EVENT_ALIVE;
	(*event)->context = current_context();
	(*event)->timed = !(flags & CU_EVENT_DISABLE_TIMING);
	(*event)->next = events;
	events = *event;
	fake.stats.events++;
	fake.stats.resources++;
	return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event)
{
	ENTER("cuEventDestroy", CONTEXT | ACTS_ANYWAY);
	event_of(event)->magic = 0;
	fake.stats.events--;
	fake.stats.resources--;
	return call.error;
}

CUresult cuEventRecord(CUevent event, CUstream handle)
{
	CUstream stream;
	CUresult error;

	ENTER("cuEventRecord", CONTEXT | QUEUES);
	stream = stream_of(handle);
	if (event_of(event)->context != stream->context)
		return CUDA_ERROR_INVALID_HANDLE;
	stream_for_work(handle, &error);
	if (error)
		return error;
	event->capture = stream->capture;
	event->tip = stream->tip;
	event->mark = mark_of(stream);
	if (fake.config.hasty_events && stream->first && stream->last->kind == WORK_KERNEL)
		event->mark.number = stream->done;
	event->ns = max_u64(stream->ns, fake.host_ns);
	event->recorded_at = clock_now();
	return CUDA_SUCCESS;
}

static CUresult check_event(CUevent event, CUresult (*check)(struct mark))
{
	if (event_of(event)->capture)
		return capture_spoil(event->capture, CUDA_ERROR_CAPTURED_EVENT);
	return check(event->mark);
}

CUresult cuEventQuery(CUevent event)
{
	ENTER("cuEventQuery", CONTEXT | UNSAFE);
	return check_event(event, mark_poll);
}

CUresult cuEventSynchronize(CUevent event)
{
	ENTER("cuEventSynchronize", CONTEXT | UNSAFE | BLOCKS);
	return check_event(event, mark_wait);
}

static bool has_time(CUevent event)
{
	return event_of(event)->timed && event->mark.stream;
}

static uint64_t time_of(CUevent event)
{
	return fake.config.real_link ? max_u64(event->recorded_at, timeline_end(event->mark))
				     : event->ns;
}

CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end)
{
	CUresult error;

	ENTER("cuEventElapsedTime", CONTEXT | UNSAFE);
	if (!has_time(start) || !has_time(end) || start->context != end->context)
		return CUDA_ERROR_INVALID_HANDLE;
	error = check_event(start, mark_poll) ?: check_event(end, mark_poll);
	if (!error)
		*milliseconds = (float)(int64_t)(time_of(end) - time_of(start)) / MILLISECOND;
	return error;
}
