// SPDX-License-Identifier: MIT
/* When the fake runs work, and what its model's clock says. */
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "base/clock.h"
#include "tests/fake-cuda/gpu.h"

static const struct fake_cuda *const fake = &fake_cuda_control;

static void upload(struct gpu *gpu, CUstream stream)
{
	assert_cuda(cuMemcpyHtoDAsync(gpu->memory, gpu->pinned, GPU_BYTES, stream));
}

static void a_source_is_read_only_when_the_copy_is_needed(void **state)
{
	struct gpu *gpu = *state;

	*gpu->pinned = 1;
	upload(gpu, gpu->streams[0]);
	assert_int_equal(gpu_peek(gpu->memory), FAKE_CUDA_POISON);
	*gpu->pinned = 2;
	assert_int_equal(cuStreamQuery(gpu->streams[0]), CUDA_ERROR_NOT_READY);
	assert_cuda(cuStreamSynchronize(gpu->streams[0]));
	assert_int_equal(gpu_peek(gpu->memory), 2);
}

static void a_pageable_download_is_done_when_the_call_returns(void **state)
{
	struct gpu *gpu = *state;
	unsigned char seen = 0;

	*gpu->pinned = 1;
	upload(gpu, gpu->streams[0]);
	assert_cuda(cuMemcpyDtoHAsync(&seen, gpu->memory, 1, gpu->streams[0]));
	assert_int_equal(seen, 1);
}

static void a_pageable_upload_waits_for_its_stream_and_is_staged(void **state)
{
	struct gpu *gpu = *state;
	unsigned char sent = 2;

	*gpu->pinned = 1;
	upload(gpu, gpu->streams[0]);
	assert_cuda(cuMemcpyHtoDAsync(gpu->memory, &sent, 1, gpu->streams[0]));
	sent = 3;
	assert_int_equal(gpu_peek(gpu->memory), 1);
	assert_cuda(cuStreamSynchronize(gpu->streams[0]));
	assert_int_equal(gpu_peek(gpu->memory), 2);
}

static void a_wait_keeps_its_record_and_a_query_sees_the_newest(void **state)
{
	struct gpu *gpu = *state;

	assert_cuda(cuEventQuery(gpu->event));
	*gpu->pinned = 1;
	upload(gpu, gpu->streams[0]);
	assert_cuda(cuEventRecord(gpu->event, gpu->streams[0]));
	assert_cuda(cuStreamWaitEvent(gpu->streams[1], gpu->event, 0));
	gpu->pinned[1] = 2;
	assert_cuda(cuMemcpyHtoDAsync(gpu->memory, gpu->pinned + 1, 1, gpu->streams[0]));
	assert_cuda(cuEventRecord(gpu->event, gpu->streams[0]));

	assert_cuda(cuStreamSynchronize(gpu->streams[1]));
	assert_int_equal(gpu_peek(gpu->memory), 1);
	assert_int_equal(cuEventQuery(gpu->event), CUDA_ERROR_NOT_READY);
	assert_cuda(cuEventSynchronize(gpu->event));
	assert_int_equal(gpu_peek(gpu->memory), 2);
}

static void destroying_does_not_wait_and_the_legacy_stream_does(void **state)
{
	struct gpu *gpu = *state;
	CUstream blocking;

	*gpu->pinned = 1;
	assert_cuda(cuStreamCreate(&blocking, 0));
	upload(gpu, blocking);
	assert_cuda(cuStreamDestroy(blocking));
	assert_int_equal(fake->stats().queued, 1);
	assert_int_equal(gpu_peek(gpu->memory), 1);
}

static void *query_own_stream(void *context)
{
	cuCtxSetCurrent(context);
	return cuStreamQuery(CU_STREAM_PER_THREAD) == CUDA_SUCCESS ? context : NULL;
}

static void each_thread_has_a_default_stream_of_its_own(void **state)
{
	struct gpu *gpu = *state;
	pthread_t thread;
	void *idle;

	upload(gpu, CU_STREAM_PER_THREAD);
	assert_int_equal(pthread_create(&thread, NULL, query_own_stream, gpu->context), 0);
	pthread_join(thread, &idle);
	assert_non_null(idle);
	assert_int_equal(cuStreamQuery(CU_STREAM_PER_THREAD), CUDA_ERROR_NOT_READY);
}

static void held_work_stays_queued(void **state)
{
	struct gpu *gpu = *state;

	fake->hold_copies(FAKE_CUDA_UPLOADS);
	fake->hold_stream((uintptr_t)gpu->streams[1], true);
	upload(gpu, gpu->streams[0]);
	fake->compute((uintptr_t)gpu->streams[1], 0);
	fake->run();
	assert_int_equal(fake->stats().queued, 2);
	fake->hold_copies(FAKE_CUDA_DOWNLOADS);
	fake->run();
	assert_int_equal(fake->stats().queued, 1);
	fake->hold_stream((uintptr_t)gpu->streams[1], false);
	fake->run();
	assert_int_equal(fake->stats().queued, 0);
}

static void linger(void *argument)
{
	atomic_int *stage = argument;

	*stage = 1;
	usleep(50000);
	*stage = 2;
}

static void start_lingering(CUstream stream, atomic_int *stage)
{
	*stage = 0;
	assert_cuda(cuLaunchHostFunc(stream, linger, stage));
	while (!*stage)
		cuStreamQuery(stream);
}

static void do_nothing(void *argument)
{
	(void)argument;
}

static void a_host_function_holds_up_other_ones_and_calls_for_memory(void **state)
{
	struct gpu *gpu = *state;
	static atomic_int stage;
	CUdeviceptr memory;

	start_lingering(gpu->streams[0], &stage);
	assert_cuda(cuLaunchHostFunc(gpu->streams[1], do_nothing, NULL));
	assert_cuda(cuStreamSynchronize(gpu->streams[1]));
	assert_int_equal(stage, 2);
	start_lingering(gpu->streams[0], &stage);
	assert_cuda(cuMemAlloc(&memory, 1));
	assert_int_equal(stage, 2);
	assert_cuda(cuMemFree(memory));
}

/* The link carries GPU_BYTES in a millisecond. */
static void start_model(uint64_t call_ns)
{
	fake->reset(&(struct fake_cuda_config){ .order = FAKE_CUDA_LAZY,
						.link_bytes_per_second = 1000 * GPU_BYTES,
						.call_ns = call_ns });
}

static void streams_share_each_direction_of_the_link(void **state)
{
	struct gpu *gpu = *state;

	start_model(0);
	upload(gpu, gpu->streams[0]);
	assert_cuda(cuMemcpyDtoHAsync(gpu->pinned, gpu->memory, GPU_BYTES, gpu->streams[1]));
	assert_int_equal(fake->stats().model_ns, MILLISECOND);
	upload(gpu, gpu->streams[0]);
	upload(gpu, gpu->streams[1]);
	assert_int_equal(fake->stats().model_ns, 3 * MILLISECOND);
	assert_int_equal(fake->stats().upload_ns, 3 * MILLISECOND);
	/* They use the same bytes, so they must not really run at once. */
	assert_cuda(cuStreamSynchronize(gpu->streams[0]));
}

static void kernels_overlap_copies_unless_they_wait_for_them(void **state)
{
	struct gpu *gpu = *state;

	start_model(0);
	upload(gpu, gpu->streams[0]);
	fake->compute((uintptr_t)gpu->streams[1], MILLISECOND / 2);
	assert_int_equal(fake->stats().model_ns, MILLISECOND);
	assert_cuda(cuEventRecord(gpu->event, gpu->streams[0]));
	assert_cuda(cuStreamWaitEvent(gpu->streams[1], gpu->event, 0));
	fake->compute((uintptr_t)gpu->streams[1], MILLISECOND);
	assert_int_equal(fake->stats().model_ns, 2 * MILLISECOND);
}

static void calls_and_waits_take_the_time_of_the_host(void **state)
{
	struct gpu *gpu = *state;

	start_model(5 * MICROSECOND);
	assert_int_equal(fake->wait_until(MILLISECOND), MILLISECOND);
	upload(gpu, gpu->streams[0]);
	assert_int_equal(fake->wait_until(0), MILLISECOND + 5 * MICROSECOND);
	assert_cuda(cuStreamSynchronize(gpu->streams[0]));
	assert_int_equal(fake->wait_until(0), 2 * MILLISECOND + 5 * MICROSECOND);
}

static void timing_events_read_the_clock_of_the_model(void **state)
{
	struct gpu *gpu = *state;
	CUevent start, end;
	float ms;

	start_model(0);
	assert_cuda(cuEventCreate(&start, 0));
	assert_cuda(cuEventCreate(&end, 0));
	assert_cuda(cuEventRecord(start, gpu->streams[1]));
	assert_int_equal(cuEventElapsedTime(&ms, start, end), CUDA_ERROR_INVALID_HANDLE);
	upload(gpu, gpu->streams[0]);
	assert_cuda(cuEventRecord(gpu->event, gpu->streams[0]));
	assert_cuda(cuStreamWaitEvent(gpu->streams[1], gpu->event, 0));
	assert_cuda(cuEventRecord(end, gpu->streams[1]));
	assert_int_equal(cuEventElapsedTime(&ms, start, end), CUDA_ERROR_NOT_READY);
	assert_cuda(cuEventSynchronize(end));
	assert_int_equal(cuEventElapsedTime(&ms, start, gpu->event), CUDA_ERROR_INVALID_HANDLE);
	assert_cuda(cuEventElapsedTime(&ms, start, end));
	assert_float_equal(ms, 1, 0);
	assert_cuda(cuEventDestroy(start));
	assert_cuda(cuEventDestroy(end));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		GPU_TEST(a_source_is_read_only_when_the_copy_is_needed),
		GPU_TEST(a_pageable_download_is_done_when_the_call_returns),
		GPU_TEST(a_pageable_upload_waits_for_its_stream_and_is_staged),
		GPU_TEST(a_wait_keeps_its_record_and_a_query_sees_the_newest),
		GPU_TEST(destroying_does_not_wait_and_the_legacy_stream_does),
		GPU_TEST(each_thread_has_a_default_stream_of_its_own),
		GPU_TEST(held_work_stays_queued),
		GPU_TEST(a_host_function_holds_up_other_ones_and_calls_for_memory),
		GPU_TEST(streams_share_each_direction_of_the_link),
		GPU_TEST(kernels_overlap_copies_unless_they_wait_for_them),
		GPU_TEST(calls_and_waits_take_the_time_of_the_host),
		GPU_TEST(timing_events_read_the_clock_of_the_model),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
