// SPDX-License-Identifier: MIT
/*
 * FAKE_CUDA_LINK. The wall clock gives only lower bounds here. That work overlaps is read from
 * events, whose times do not depend on when a thread woke.
 */
#include <stdlib.h>

#include "base/clock.h"
#include "tests/fake-cuda/gpu.h"
#include "tests/gpu/copy.h"

#define LINK_MS 8 /* for GPU_BYTES */
#define HALF (GPU_BYTES / 2)
#define EXACT 0.001

static const struct fake_cuda *const fake = &fake_cuda_control;

/* Work that is queued behind the gate all becomes ready at one instant, that of `start`. */
static CUstream gate;
static CUevent start;

static uint64_t now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * SECOND + time.tv_nsec;
}

static void begin(struct gpu *gpu, uint64_t copy_ns)
{
	fake->reset(&(struct fake_cuda_config){ .real_link = GPU_BYTES * 1000 / LINK_MS,
						.copy_ns = copy_ns });
	assert_cuda(cuStreamCreate(&gate, CU_STREAM_NON_BLOCKING));
	assert_cuda(cuEventCreate(&start, 0));
	fake->hold_stream((uintptr_t)gate, true);
	fake->compute((uintptr_t)gate, 1);
	assert_cuda(cuEventRecord(start, gate));
	for (size_t i = 0; i < ARRAY_SIZE(gpu->streams); i++)
		assert_cuda(cuStreamWaitEvent(gpu->streams[i], start, 0));
}

/* Opens the gate, and gives the milliseconds until the later stream ended. */
static float finish(struct gpu *gpu)
{
	float latest = 0, ms;
	CUevent ends[2];
	uint64_t opened;

	for (size_t i = 0; i < 2; i++) {
		assert_cuda(cuEventCreate(&ends[i], 0));
		assert_cuda(cuEventRecord(ends[i], gpu->streams[i]));
	}
	assert_int_equal(cuEventElapsedTime(&ms, start, ends[0]), CUDA_ERROR_NOT_READY);
	opened = now();
	fake->hold_stream((uintptr_t)gate, false);
	for (size_t i = 0; i < 2; i++) {
		assert_cuda(cuEventSynchronize(ends[i]));
		assert_cuda(cuEventElapsedTime(&ms, start, ends[i]));
		assert_cuda(cuEventDestroy(ends[i]));
		latest = ms > latest ? ms : latest;
	}
	assert_true((double)(now() - opened) / MILLISECOND >= latest - EXACT);
	assert_cuda(cuEventDestroy(start));
	assert_cuda(cuStreamDestroy(gate));
	return latest;
}

static void upload(struct gpu *gpu, size_t stream, uint64_t offset, uint64_t bytes)
{
	assert_cuda(cuMemcpyHtoDAsync(gpu->memory + offset, gpu->pinned + offset, bytes,
				      gpu->streams[stream]));
}

static void streams_share_a_direction_and_the_bytes_arrive(void **state)
{
	struct gpu *gpu = *state;

	begin(gpu, 1);
	gpu->pinned[0] = 1;
	gpu->pinned[GPU_BYTES - 1] = 2;
	upload(gpu, 0, 0, HALF);
	upload(gpu, 1, HALF, HALF);
	assert_float_equal(finish(gpu), LINK_MS, EXACT);
	assert_int_equal(gpu_peek(gpu->memory), 1);
	assert_int_equal(gpu_peek(gpu->memory + GPU_BYTES - 1), 2);
}

static void the_directions_overlap(void **state)
{
	struct gpu *gpu = *state;

	begin(gpu, 1);
	upload(gpu, 0, 0, HALF);
	assert_cuda(
		cuMemcpyDtoHAsync(gpu->pinned + HALF, gpu->memory + HALF, HALF, gpu->streams[1]));
	assert_float_equal(finish(gpu), LINK_MS / 2.0, EXACT);
}

static void a_move_is_faster_than_the_link(void **state)
{
	struct gpu *gpu = *state;

	begin(gpu, 1);
	assert_cuda(cuMemcpyDtoDAsync(gpu->memory, gpu->memory + HALF, HALF, gpu->streams[0]));
	assert_float_equal(finish(gpu), LINK_MS / 2.0 / 25, EXACT);
}

static void each_copy_has_a_cost_and_late_wakes_do_not_add_up(void **state)
{
	struct gpu *gpu = *state;

	begin(gpu, 10 * MICROSECOND);
	for (uint64_t i = 0; i < 64; i++)
		upload(gpu, 0, i * KIB, KIB);
	assert_float_equal(finish(gpu), LINK_MS + 0.64, EXACT);
}

static void a_kernel_overlaps_a_copy_unless_it_waits_for_it(void **state)
{
	struct gpu *gpu = *state;

	begin(gpu, 1);
	upload(gpu, 0, 0, GPU_BYTES);
	assert_cuda(cuEventRecord(gpu->event, gpu->streams[0]));
	fake->compute((uintptr_t)gpu->streams[1], 3 * MILLISECOND);
	assert_cuda(cuStreamWaitEvent(gpu->streams[1], gpu->event, 0));
	fake->compute((uintptr_t)gpu->streams[1], 2 * MILLISECOND);
	assert_float_equal(finish(gpu), LINK_MS + 2, EXACT);
}

static void nap(void *argument)
{
	(void)argument;
	nanosleep(&(struct timespec){ .tv_nsec = 2 * MILLISECOND }, NULL);
}

static void a_host_function_takes_its_own_time(void **state)
{
	struct gpu *gpu = *state;

	begin(gpu, 1);
	assert_cuda(cuLaunchHostFunc(gpu->streams[0], nap, NULL));
	upload(gpu, 0, 0, HALF);
	assert_true(finish(gpu) >= 2 + LINK_MS / 2.0);
}

static void a_kernel_that_reads_host_memory_uses_the_link(void **state)
{
	struct gpu *gpu = *state;
	struct copy_flags *flags = (struct copy_flags *)(gpu->pinned + HALF);
	struct copy_job job = { .target = gpu->memory,
				.source = (uintptr_t)gpu->pinned,
				.bytes = HALF,
				.flags = (uintptr_t)flags };
	CUfunction function;
	CUmodule module;

	*flags = (struct copy_flags){ .go = 1 };
	assert_cuda(cuModuleLoadData(&module, "\n.version 8.0\n.entry copy_when_told("));
	assert_cuda(cuModuleGetFunction(&function, module, "copy_when_told"));
	begin(gpu, 1);
	assert_cuda(cuLaunchKernel(function, 1, 1, 1, 32, 1, 1, 0, gpu->streams[0],
				   (void *[]){ &job }, NULL));
	assert_true(finish(gpu) >= LINK_MS / 2.0);
	/* Four threads read each sector, and it crosses once. */
	assert_in_range(fake->stats().upload_ns, LINK_MS * MILLISECOND / 2,
			LINK_MS * MILLISECOND * 6 / 10);
	assert_cuda(cuModuleUnload(module));
}

static void the_environment_gives_the_rate(void **state)
{
	static const char *const rates[] = { "64000000", "64e6", "64MB" };
	struct gpu *gpu = *state;

	for (size_t i = 0; i < ARRAY_SIZE(rates); i++) {
		uint64_t before = now();

		setenv("FAKE_CUDA_LINK", rates[i], 1);
		fake->reset(NULL);
		unsetenv("FAKE_CUDA_LINK");
		upload(gpu, 0, 0, 64000);
		assert_cuda(cuStreamSynchronize(gpu->streams[0]));
		assert_true(now() - before >= MILLISECOND);
		assert_int_equal(fake->stats().upload_ns, MILLISECOND + 2 * MICROSECOND);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		GPU_TEST(streams_share_a_direction_and_the_bytes_arrive),
		GPU_TEST(the_directions_overlap),
		GPU_TEST(a_move_is_faster_than_the_link),
		GPU_TEST(each_copy_has_a_cost_and_late_wakes_do_not_add_up),
		GPU_TEST(a_kernel_overlaps_a_copy_unless_it_waits_for_it),
		GPU_TEST(a_host_function_takes_its_own_time),
		GPU_TEST(a_kernel_that_reads_host_memory_uses_the_link),
		GPU_TEST(the_environment_gives_the_rate),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
