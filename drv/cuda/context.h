/* SPDX-License-Identifier: MIT */
/* An open GPU: its primary context, which the CUDA runtime and PyTorch share. */
#ifndef DRV_CUDA_CONTEXT_H
#define DRV_CUDA_CONTEXT_H

#include <stdatomic.h>

#include "drv/backend.h"
#include "drv/cuda/driver.h"

struct cuda {
	struct cuda_driver driver;
	struct logger logger;
	int gpus; /* that the driver shows */
	CUdevice device;
	CUcontext context;
	uint64_t own_stream;
	CUmodule module;
	CUfunction scatter;
	bool has_rdma; /* it claims to make chunks that a network card can reach */
	atomic_bool rdma_was_refused;
	atomic_bool peer_was_refused;
};

/* Every operation runs between these two, and leaves the thread's context as it found it. */
static inline int cuda_enter(struct cuda *cuda)
{
	return CUDA_CALL(&cuda->driver, CtxPushCurrent, cuda->context);
}

static inline int cuda_leave(struct cuda *cuda, int ret)
{
	CUcontext popped;

	cuda->driver.CtxPopCurrent(&popped);
	return ret;
}

/*
 * The same for calls that are forbidden while any thread captures a graph in the global mode, and
 * would ruin its capture. Only those that just name a stream or order one can do without.
 */
static inline int cuda_enter_relaxed(struct cuda *cuda, CUstreamCaptureMode *mode)
{
	int ret = cuda_enter(cuda);

	*mode = CU_STREAM_CAPTURE_MODE_RELAXED;
	if (ret)
		return ret;
	ret = CUDA_CALL(&cuda->driver, ThreadExchangeStreamCaptureMode, mode);
	return ret ? cuda_leave(cuda, ret) : 0;
}

static inline int cuda_leave_relaxed(struct cuda *cuda, CUstreamCaptureMode mode, int ret)
{
	cuda->driver.ThreadExchangeStreamCaptureMode(&mode);
	return cuda_leave(cuda, ret);
}

/* Evaluates `work` between those two. */
#define CUDA_RELAXED(cuda, work)                                                                   \
	({                                                                                         \
		CUstreamCaptureMode mode_;                                                         \
		cuda_enter_relaxed(cuda, &mode_) ?: cuda_leave_relaxed(cuda, mode_, work);         \
	})

/* An operation that is one call to the driver. */
#define CUDA_RUN(state, name, ...)                                                                 \
	CUDA_RELAXED(state, CUDA_CALL(&((struct cuda *)(state))->driver, name, __VA_ARGS__))

/* memory.c */
/* Also sets `has_rdma`. */
int cuda_granularity(struct cuda *cuda, uint64_t *granularity);
int cuda_free_bytes(void *state, uint64_t *bytes);
int cuda_reserve(void *state, uint64_t bytes, uint64_t *address);
void cuda_unreserve(void *state, uint64_t address, uint64_t bytes);
int cuda_map(void *state, uint64_t address, uint64_t bytes);
int cuda_unmap(void *state, uint64_t address, uint64_t bytes);
int cuda_allocate(void *state, uint64_t bytes, uint64_t *address);
int cuda_deallocate(void *state, uint64_t address);
int cuda_locate(void *state, uint64_t address, unsigned int *index);
int cuda_inspect(void *state, uint64_t address, struct address_range *range);
int cuda_pin(void *state, uint64_t address, uint64_t bytes);
int cuda_unpin(void *state, uint64_t address);
int cuda_share(void *state, uint64_t address, uint64_t bytes, struct shared_range *range);

/* scatter.c */
/* May wait for every kernel that is running in the context. */
int cuda_scatter_load(struct cuda *cuda);
bool cuda_suits_kernel(const struct copy *copy);
int cuda_stream_scatter(void *state, uint64_t stream, const struct copy *copies, size_t count);

/* work.c */
int cuda_settle(void *state);
int cuda_stream_create(void *state, uint64_t *stream);
int cuda_stream_create_urgent(void *state, uint64_t *stream);
int cuda_stream_destroy(void *state, uint64_t stream);
int cuda_stream_check(void *state, uint64_t stream, enum stream_kind *kind);
int cuda_stream_capture(void *state, uint64_t stream, uint64_t *capture);
int cuda_stream_query(void *state, uint64_t stream);
int cuda_stream_copy(void *state, uint64_t stream, enum direction direction,
		     const struct copy *copies, size_t count);
int cuda_stream_copy_rows(void *state, uint64_t stream, enum direction direction,
			  const struct rows *rows);
int cuda_stream_call(void *state, uint64_t stream, void (*function)(void *), void *argument);
int cuda_stream_follow(void *state, uint64_t stream, void *event);
int cuda_event_create(void *state, void **event);
void cuda_event_destroy(void *state, void *event);
int cuda_event_record(void *state, void *event, uint64_t stream);
int cuda_event_query(void *state, void *event);
int cuda_timer_create(void *state, void **timer);
int cuda_timers_read(void *state, void *start, void *end, uint64_t *ns);

#endif
