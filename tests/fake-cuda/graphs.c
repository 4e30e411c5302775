// SPDX-License-Identifier: MIT
/* Captures that span streams, what spoils them, and the order of a replay. */
#include <pthread.h>

#include "base/clock.h"
#include "tests/fake-cuda/gpu.h"

static const struct fake_cuda *const fake = &fake_cuda_control;

static void begin(struct gpu *gpu)
{
	assert_cuda(cuStreamBeginCapture(gpu->streams[0], CU_STREAM_CAPTURE_MODE_GLOBAL));
}

/* The other stream follows this one. */
static void lead(struct gpu *gpu, int leader)
{
	assert_cuda(cuEventRecord(gpu->event, gpu->streams[leader]));
	assert_cuda(cuStreamWaitEvent(gpu->streams[!leader], gpu->event, 0));
}

static void assert_ends_with(CUstream stream, CUresult error)
{
	CUgraph graph;

	assert_int_equal(cuStreamEndCapture(stream, &graph), error);
	if (error)
		assert_null(graph);
	else
		assert_cuda(cuGraphDestroy(graph));
}

static CUstreamCaptureStatus status_of(CUstream stream)
{
	CUstreamCaptureStatus status;

	assert_cuda(cuStreamIsCapturing(stream, &status));
	return status;
}

/* Stream 0 reads a byte before and after stream 1 replaces it. Gives a bit for each wrong read. */
static unsigned int replay_two_reads(struct gpu *gpu, bool write_waits, bool read_waits)
{
	unsigned char *bytes = gpu->pinned;
	unsigned int wrong = 0;
	CUgraphExec graph;

	begin(gpu);
	lead(gpu, 0);
	assert_cuda(cuMemcpyDtoHAsync(&bytes[1], gpu->memory, 1, gpu->streams[0]));
	if (write_waits)
		lead(gpu, 0);
	assert_cuda(cuMemcpyHtoDAsync(gpu->memory, &bytes[0], 1, gpu->streams[1]));
	if (read_waits)
		lead(gpu, 1);
	assert_cuda(cuMemcpyDtoHAsync(&bytes[2], gpu->memory, 1, gpu->streams[0]));
	lead(gpu, 1);
	graph = gpu_instantiate(gpu->streams[0]);
	for (int launch = 0; launch < (write_waits && read_waits ? 12 : 2); launch++) {
		unsigned char before = gpu_peek(gpu->memory);

		bytes[0] = before + 1;
		assert_cuda(cuGraphLaunch(graph, gpu->streams[launch % 2]));
		assert_cuda(cuStreamSynchronize(gpu->streams[launch % 2]));
		wrong |= (bytes[1] != before) | (bytes[2] != bytes[0]) << 1;
	}
	assert_cuda(cuGraphExecDestroy(graph));
	return wrong;
}

static void two_launches_find_either_missing_edge(void **state)
{
	assert_int_equal(replay_two_reads(*state, true, true), 0);
	assert_int_equal(replay_two_reads(*state, false, true), 1);
	assert_int_equal(replay_two_reads(*state, true, false), 2);
}

static void count(void *counter)
{
	++*(int *)counter;
}

static void launches_of_one_graph_follow_each_other_on_any_stream(void **state)
{
	struct gpu *gpu = *state;
	CUgraphExec graph;
	int calls = 0;

	begin(gpu);
	assert_cuda(cuLaunchHostFunc(gpu->streams[0], count, &calls));
	graph = gpu_instantiate(gpu->streams[0]);
	for (int i = 0; i < 2; i++)
		assert_cuda(cuGraphLaunch(graph, gpu->streams[i]));
	assert_cuda(cuGraphExecDestroy(graph));
	assert_int_equal(calls, 0);
	assert_cuda(cuStreamSynchronize(gpu->streams[1]));
	assert_int_equal(calls, 2);
}

static void branches_overlap_on_the_models_clock(void **state)
{
	struct gpu *gpu = *state;
	CUgraphExec graph;

	fake->reset(&(struct fake_cuda_config){ .link_bytes_per_second = GPU_BYTES });
	begin(gpu);
	lead(gpu, 0);
	assert_cuda(cuMemcpyHtoDAsync(gpu->memory, gpu->pinned, GPU_BYTES, gpu->streams[1]));
	fake->compute((uintptr_t)gpu->streams[0], 2 * SECOND);
	lead(gpu, 1);
	graph = gpu_instantiate(gpu->streams[0]);
	assert_int_equal(fake->stats().model_ns + fake->stats().bytes_uploaded, 0);
	for (int launch = 0; launch < 3; launch++)
		assert_cuda(cuGraphLaunch(graph, gpu->streams[0]));
	assert_int_equal(fake->stats().model_ns, 6 * SECOND);
	assert_int_equal(fake->stats().bytes_uploaded, 3 * GPU_BYTES);
	assert_cuda(cuGraphExecDestroy(graph));
}

static void a_fork_is_captured_until_the_end_and_must_be_joined(void **state)
{
	struct gpu *gpu = *state;

	begin(gpu);
	lead(gpu, 0);
	lead(gpu, 1);
	assert_int_equal(status_of(gpu->streams[1]), CU_STREAM_CAPTURE_STATUS_ACTIVE);
	assert_cuda(cuMemcpyHtoDAsync(gpu->memory, gpu->pinned, 1, gpu->streams[1]));
	assert_ends_with(gpu->streams[0], CUDA_ERROR_STREAM_CAPTURE_UNJOINED);
	assert_int_equal(status_of(gpu->streams[1]), CU_STREAM_CAPTURE_STATUS_NONE);

	begin(gpu);
	lead(gpu, 0);
	assert_ends_with(gpu->streams[1], CUDA_ERROR_STREAM_CAPTURE_UNMATCHED);
	assert_ends_with(gpu->streams[0], CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
}

static void assert_spoils(struct gpu *gpu, CUresult result, CUresult expected)
{
	assert_int_equal(result, expected);
	assert_int_equal(status_of(gpu->streams[0]), CU_STREAM_CAPTURE_STATUS_INVALIDATED);
	assert_int_equal(cuEventRecord(gpu->event, gpu->streams[0]),
			 CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
	assert_ends_with(gpu->streams[0], CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
}

static void no_edge_may_cross_the_boundary(void **state)
{
	struct gpu *gpu = *state;

	assert_cuda(cuEventRecord(gpu->event, gpu->streams[0]));
	begin(gpu);
	assert_spoils(gpu, cuStreamWaitEvent(gpu->streams[0], gpu->event, 0),
		      CUDA_ERROR_STREAM_CAPTURE_ISOLATION);

	begin(gpu);
	assert_cuda(cuEventRecord(gpu->event, gpu->streams[0]));
	assert_ends_with(gpu->streams[0], CUDA_SUCCESS);
	begin(gpu);
	assert_spoils(gpu, cuStreamWaitEvent(gpu->streams[0], gpu->event, 0),
		      CUDA_ERROR_CAPTURED_EVENT);

	begin(gpu);
	assert_cuda(cuStreamBeginCapture(gpu->streams[1], CU_STREAM_CAPTURE_MODE_GLOBAL));
	assert_cuda(cuEventRecord(gpu->event, gpu->streams[1]));
	assert_spoils(gpu, cuStreamWaitEvent(gpu->streams[0], gpu->event, 0),
		      CUDA_ERROR_STREAM_CAPTURE_MERGE);
	assert_ends_with(gpu->streams[1], CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
}

static void begin_relaxed_and_fork(struct gpu *gpu)
{
	assert_cuda(cuStreamBeginCapture(gpu->streams[0], CU_STREAM_CAPTURE_MODE_RELAXED));
	lead(gpu, 0);
}

static void no_mode_allows_waiting_for_captured_work(void **state)
{
	struct gpu *gpu = *state;

	begin_relaxed_and_fork(gpu);
	assert_spoils(gpu, cuEventQuery(gpu->event), CUDA_ERROR_CAPTURED_EVENT);
	begin_relaxed_and_fork(gpu);
	assert_spoils(gpu, cuEventSynchronize(gpu->event), CUDA_ERROR_CAPTURED_EVENT);
	begin_relaxed_and_fork(gpu);
	assert_spoils(gpu, cuStreamQuery(gpu->streams[1]), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
	begin_relaxed_and_fork(gpu);
	assert_spoils(gpu, cuCtxSynchronize(), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
}

static void a_batch_is_refused_and_left_out(void **state)
{
	struct gpu *gpu = *state;

	fake->begin_capture((uintptr_t)gpu->streams[0]);
	assert_int_equal(gpu_batch(gpu, gpu->memory, gpu->memory + 1, gpu->streams[0]),
			 CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
	assert_true(fake->end_capture((uintptr_t)gpu->streams[0]));
}

static void *query_other_stream(void *argument)
{
	struct gpu *gpu = argument;

	cuCtxSetCurrent(gpu->context);
	return cuStreamQuery(gpu->streams[1]) ? NULL : gpu;
}

static void the_mode_says_whose_unsafe_calls_are_forbidden(void **state)
{
	struct gpu *gpu = *state;

	for (CUstreamCaptureMode mode = 0; mode <= CU_STREAM_CAPTURE_MODE_RELAXED; mode++) {
		bool is_relaxed = mode == CU_STREAM_CAPTURE_MODE_RELAXED;
		pthread_t thread;
		void *allowed;

		assert_cuda(cuStreamBeginCapture(gpu->streams[0], mode));
		assert_int_equal(pthread_create(&thread, NULL, query_other_stream, gpu), 0);
		pthread_join(thread, &allowed);
		assert_int_equal(!allowed, mode == CU_STREAM_CAPTURE_MODE_GLOBAL);
		assert_int_equal(!!query_other_stream(gpu), is_relaxed);
		assert_ends_with(gpu->streams[0],
				 is_relaxed ? CUDA_SUCCESS : CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		GPU_TEST(two_launches_find_either_missing_edge),
		GPU_TEST(launches_of_one_graph_follow_each_other_on_any_stream),
		GPU_TEST(branches_overlap_on_the_models_clock),
		GPU_TEST(a_fork_is_captured_until_the_end_and_must_be_joined),
		GPU_TEST(no_edge_may_cross_the_boundary),
		GPU_TEST(no_mode_allows_waiting_for_captured_work),
		GPU_TEST(a_batch_is_refused_and_left_out),
		GPU_TEST(the_mode_says_whose_unsafe_calls_are_forbidden),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
