// SPDX-License-Identifier: MIT
/*
 * What the real driver leaves undefined, the fake aborts on. Each misdeed runs in a child, and this
 * process never starts the driver.
 */
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/fake-cuda/gpu.h"
#include "tests/gpu/copy.h"

static void ask_for_all_at_one_version(struct gpu *gpu)
{
	void *function;

	(void)gpu;
	cuGetProcAddress("cuCtxSynchronize", &function, 13000, 0, NULL);
}

static void release_a_context_twice(struct gpu *gpu)
{
	(void)gpu;
	cuDevicePrimaryCtxRelease(0);
	cuDevicePrimaryCtxRelease(0);
}

static void give_the_link_no_rate(struct gpu *gpu)
{
	(void)gpu;
	setenv("FAKE_CUDA_LINK", "fast", 1);
	fake_cuda_control.reset(NULL);
}

static void never_pop(struct gpu *gpu)
{
	for (int i = 0; i < 100; i++)
		cuCtxPushCurrent(gpu->context);
}

static void use_a_dead_stream(struct gpu *gpu)
{
	cuStreamDestroy(gpu->streams[0]);
	cuEventRecord(gpu->event, gpu->streams[0]);
}

static void use_a_dead_event(struct gpu *gpu)
{
	cuEventDestroy(gpu->event);
	cuEventQuery(gpu->event);
}

static void query(void *event)
{
	cuEventQuery(event);
}

static void call_from_a_host_function(struct gpu *gpu)
{
	cuLaunchHostFunc(gpu->streams[0], query, gpu->event);
	cuStreamSynchronize(gpu->streams[0]);
}

static void overlap_a_copy(struct gpu *gpu)
{
	cuMemcpyDtoDAsync(gpu->memory, gpu->memory + 1, 2, gpu->streams[0]);
}

static void write_twice_in_a_batch(struct gpu *gpu)
{
	gpu_batch(gpu, gpu->memory, gpu->memory, gpu->streams[0]);
}

static void register_own_memory(struct gpu *gpu)
{
	static unsigned char memory[GPU_BYTES];

	gpu->pinned = memory;
	cuMemHostRegister(memory, sizeof(memory), 0);
}

static void batch_without_host_pointers(struct gpu *gpu)
{
	fake_cuda_control.reset(&(struct fake_cuda_config){ .no_host_pointers = 1 });
	register_own_memory(gpu);
	gpu_batch(gpu, gpu->memory, gpu->memory + 1, gpu->streams[0]);
}

static void unregister_under_a_copy(struct gpu *gpu)
{
	register_own_memory(gpu);
	cuMemcpyHtoDAsync(gpu->memory, gpu->pinned, 1, gpu->streams[0]);
	cuMemHostUnregister(gpu->pinned);
}

static void unmap_under_a_copy(struct gpu *gpu)
{
	CUdeviceptr address = gpu_map(1);

	gpu_grant(address, 1);
	cuMemcpyHtoDAsync(address, gpu->pinned, 1, gpu->streams[0]);
	cuMemUnmap(address, GPU_CHUNK);
}

static CUgraphExec capture_an_upload(struct gpu *gpu, CUdeviceptr target, const void *source)
{
	cuStreamBeginCapture(gpu->streams[0], CU_STREAM_CAPTURE_MODE_GLOBAL);
	cuMemcpyHtoDAsync(target, source, 1, gpu->streams[0]);
	return gpu_instantiate(gpu->streams[0]);
}

static void replay_from_unregistered_memory(struct gpu *gpu)
{
	static char source[64];
	CUgraphExec graph;

	cuMemHostRegister(source, sizeof(source), 0);
	graph = capture_an_upload(gpu, gpu->memory, source);
	cuMemHostUnregister(source);
	cuGraphLaunch(graph, gpu->streams[0]);
}

static void replay_into_freed_memory(struct gpu *gpu)
{
	CUgraphExec graph = capture_an_upload(gpu, gpu->memory, gpu->pinned);

	cuMemFree(gpu->memory);
	cuGraphLaunch(graph, gpu->streams[0]);
}

static void free_under_a_replay(struct gpu *gpu)
{
	cuGraphLaunch(capture_an_upload(gpu, gpu->memory, gpu->pinned), gpu->streams[0]);
	cuMemFree(gpu->memory);
}

static void unmap_part_of_a_mapping(struct gpu *gpu)
{
	(void)gpu;
	cuMemUnmap(gpu_map(1), GPU_CHUNK / 2);
}

static void free_addresses_that_are_mapped(struct gpu *gpu)
{
	(void)gpu;
	cuMemAddressFree(gpu_map(1), GPU_CHUNK);
}

static void free_twice(struct gpu *gpu)
{
	cuMemFree(gpu->memory);
	cuMemFree(gpu->memory);
}

static void release_memory_twice(struct gpu *gpu)
{
	CUmemGenericAllocationHandle handle;

	(void)gpu;
	cuMemCreate(&handle, GPU_CHUNK, &gpu_properties, 0);
	cuMemRelease(handle);
	cuMemRelease(handle);
}

static void call_after_a_fork(struct gpu *gpu)
{
	pid_t child = fork();
	int status;

	if (!child)
		cuEventQuery(gpu->event);
	else if (waitpid(child, &status, 0) == child && WIFSIGNALED(status))
		raise(WTERMSIG(status));
}

static void run_a_kernel_on(struct gpu *gpu, uint64_t source, uint64_t bytes)
{
	struct copy_job job = { gpu->memory, source, bytes, (uintptr_t)gpu->pinned, 0 };
	CUfunction kernel;
	CUmodule module;

	cuModuleLoadData(&module, "\n.version 8.0\n.entry copy_when_told(");
	cuModuleGetFunction(&kernel, module, "copy_when_told");
	cuLaunchKernel(kernel, 2, 1, 1, 2, 1, 1, 0, gpu->streams[0], (void *[]){ &job }, NULL);
	cuStreamSynchronize(gpu->streams[0]);
}

static void read_past_the_end_in_a_kernel(struct gpu *gpu)
{
	run_a_kernel_on(gpu, gpu->memory + 8, GPU_BYTES);
}

static void read_pageable_memory_in_a_kernel(struct gpu *gpu)
{
	uint64_t word = 0;

	run_a_kernel_on(gpu, (uintptr_t)&word, sizeof(word));
}

static void read_an_odd_address_in_a_kernel(struct gpu *gpu)
{
	run_a_kernel_on(gpu, gpu->memory + 9, 8);
}

struct misdeed {
	void (*commit)(struct gpu *gpu);
	const char *words;
};

static void is_caught(void **state)
{
	const struct misdeed *misdeed = *state;
	char message[512] = "";
	int ends[2], status;
	pid_t child;

	assert_int_equal(pipe(ends), 0);
	child = fork();
	if (!child) {
		void *gpu;

		setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 });
		dup2(ends[1], STDERR_FILENO);
		gpu_set_up(&gpu);
		misdeed->commit(gpu);
		_exit(0);
	}
	close(ends[1]);
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_true(read(ends[0], message, sizeof(message) - 1) > 0);
	close(ends[0]);
	assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT);
	if (!strstr(message, misdeed->words))
		fail_msg("expected \"%s\", got \"%s\"", misdeed->words, message);
}

#define MISDEED(function, words)                                                                   \
	{                                                                                          \
		.name = #function, .test_func = is_caught,                                         \
		.initial_state = &(struct misdeed){ function, words },                             \
	}

int main(void)
{
	const struct CMUnitTest tests[] = {
		MISDEED(ask_for_all_at_one_version, "cuCtxSynchronize is asked for"),
		MISDEED(release_a_context_twice, "released more often than retained"),
		MISDEED(give_the_link_no_rate, "FAKE_CUDA_LINK is 'fast', and must be bytes"),
		MISDEED(never_pop, "never popped"),
		MISDEED(use_a_dead_stream, "not a live stream"),
		MISDEED(use_a_dead_event, "not a live event"),
		MISDEED(call_from_a_host_function, "cuEventQuery was called from a host function"),
		MISDEED(overlap_a_copy, "overlaps itself"),
		MISDEED(write_twice_in_a_batch, "depend on each other"),
		MISDEED(batch_without_host_pointers, "the GPU cannot address"),
		MISDEED(unregister_under_a_copy, "freed while a queued copy uses it"),
		MISDEED(unmap_under_a_copy, "freed while a queued copy uses it"),
		MISDEED(replay_from_unregistered_memory, "has been freed or unregistered"),
		MISDEED(replay_into_freed_memory, "has been freed or unregistered"),
		MISDEED(free_under_a_replay, "freed while a queued copy uses it"),
		MISDEED(unmap_part_of_a_mapping, "not whole mappings"),
		MISDEED(free_addresses_that_are_mapped, "with nothing mapped in it"),
		MISDEED(free_twice, "not what this call frees"),
		MISDEED(release_memory_twice, "not a live handle"),
		MISDEED(read_past_the_end_in_a_kernel, "its GPU cannot reach"),
		MISDEED(read_pageable_memory_in_a_kernel, "its GPU cannot reach"),
		MISDEED(read_an_odd_address_in_a_kernel, "misaligned"),
		MISDEED(call_after_a_fork, "cuEventQuery was called after a fork"),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
