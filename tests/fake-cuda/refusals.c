// SPDX-License-Identifier: MIT
/* What the real driver refuses with an error, the fake refuses with the same one. */
#include <pthread.h>

#include "tests/fake-cuda/gpu.h"

#define PAGE (64 * KIB)

static const struct fake_cuda *const fake = &fake_cuda_control;

/* The first test, since a driver cannot be stopped again. */
static void nothing_works_before_init(void **state)
{
	int count;

	(void)state;
	assert_int_equal(cuDeviceGetCount(&count), CUDA_ERROR_NOT_INITIALIZED);
	assert_int_equal(cuInit(1), CUDA_ERROR_INVALID_VALUE);
	assert_cuda(cuInit(0));
	assert_cuda(cuDeviceGetCount(&count));
}

static CUresult find(const char *name, int version, void **function)
{
	return cuGetProcAddress(name, function, version, CU_GET_PROC_ADDRESS_LEGACY_STREAM, NULL);
}

static void functions_are_found_by_version(void **state)
{
	void *older, *newer;

	(void)state;
	assert_cuda(find("cuMemcpyBatchAsync", 13000, &newer));
	assert_cuda(find("cuMemcpyBatchAsync", 12080, &older));
	assert_true(newer == cuMemcpyBatchAsync && older && older != newer);
	assert_cuda(find("cuMemcpyBatchAsync", 12040, &older));
	assert_cuda(find("cuNothing", 12000, &newer));
	assert_true(!older && !newer);
	assert_int_equal(find("cuInit", 13010, &newer), CUDA_ERROR_INVALID_VALUE);
}

static void a_context_must_be_current_and_retained(void **state)
{
	CUcontext context;
	CUevent event;

	(void)state;
	assert_cuda(cuDevicePrimaryCtxRetain(&context, 0));
	assert_int_equal(cuEventCreate(&event, 0), CUDA_ERROR_INVALID_CONTEXT);
	assert_cuda(cuCtxPushCurrent(context));
	assert_cuda(cuDevicePrimaryCtxRelease(0));
	assert_int_equal(cuEventCreate(&event, 0), CUDA_ERROR_CONTEXT_IS_DESTROYED);
	assert_cuda(cuCtxPopCurrent(NULL));
	assert_int_equal(cuCtxPopCurrent(NULL), CUDA_ERROR_INVALID_CONTEXT);
}

static void an_event_is_recorded_in_its_context_and_awaited_in_any(void **state)
{
	struct gpu *gpu = *state;
	CUcontext other;
	CUstream stream;

	assert_cuda(cuDevicePrimaryCtxRetain(&other, 1));
	assert_cuda(cuCtxPushCurrent(other));
	assert_cuda(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
	assert_int_equal(cuEventRecord(gpu->event, stream), CUDA_ERROR_INVALID_HANDLE);
	assert_cuda(cuStreamWaitEvent(stream, gpu->event, 0));
	assert_cuda(cuStreamDestroy(stream));
	assert_cuda(cuCtxPopCurrent(NULL));
	assert_cuda(cuDevicePrimaryCtxRelease(1));
}

static void captured_work_does_not_run_and_cannot_be_awaited(void **state)
{
	struct gpu *gpu = *state;
	CUstream captured = gpu->streams[0];

	fake->begin_capture((uintptr_t)captured);
	assert_cuda(cuMemcpyHtoDAsync(gpu->memory, "x", 1, captured));
	assert_cuda(cuEventRecord(gpu->event, captured));
	assert_false(fake->end_capture((uintptr_t)captured));
	assert_int_equal(cuStreamWaitEvent(gpu->streams[1], gpu->event, 0),
			 CUDA_ERROR_CAPTURED_EVENT);
	assert_int_equal(cuEventQuery(gpu->event), CUDA_ERROR_CAPTURED_EVENT);
	assert_cuda(cuCtxSynchronize());
	assert_int_equal(gpu_peek(gpu->memory), FAKE_CUDA_POISON);
}

static void asking_for_the_context_of_a_stream_ruins_its_capture(void **state)
{
	struct gpu *gpu = *state;
	CUcontext context;

	fake->begin_capture((uintptr_t)gpu->streams[0]);
	assert_int_equal(cuStreamGetCtx(gpu->streams[0], &context),
			 CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
	assert_false(fake->end_capture((uintptr_t)gpu->streams[0]));
}

static void the_legacy_stream_is_unusable_while_a_blocking_one_captures(void **state)
{
	struct gpu *gpu = *state;
	CUstreamCaptureStatus status;
	CUstream blocking;

	assert_cuda(cuStreamCreate(&blocking, 0));
	fake->begin_capture((uintptr_t)blocking);
	assert_int_equal(cuStreamIsCapturing(NULL, &status), CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
	assert_true(fake->end_capture((uintptr_t)blocking));
	fake->begin_capture((uintptr_t)blocking);
	assert_int_equal(cuEventRecord(gpu->event, NULL), CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
	assert_false(fake->end_capture((uintptr_t)blocking));
	assert_cuda(cuStreamDestroy(blocking));
}

struct bystander {
	struct gpu *gpu;
	CUstreamCaptureMode mode;
	CUresult result;
};

static void *query_event(void *argument)
{
	struct bystander *bystander = argument;

	cuCtxSetCurrent(bystander->gpu->context);
	cuThreadExchangeStreamCaptureMode(&bystander->mode);
	bystander->result = cuEventQuery(bystander->gpu->event);
	return NULL;
}

static void expect_query_beside_capture(struct gpu *gpu, CUstreamCaptureMode mode, CUresult result)
{
	struct bystander bystander = { gpu, mode, CUDA_ERROR_UNKNOWN };
	pthread_t thread;

	fake->begin_capture((uintptr_t)gpu->streams[0]);
	assert_int_equal(pthread_create(&thread, NULL, query_event, &bystander), 0);
	pthread_join(thread, NULL);
	assert_int_equal(fake->end_capture((uintptr_t)gpu->streams[0]), result == CUDA_SUCCESS);
	assert_int_equal(bystander.result, result);
}

static void an_unsafe_call_ruins_the_capture_of_another_thread(void **state)
{
	expect_query_beside_capture(*state, CU_STREAM_CAPTURE_MODE_GLOBAL,
				    CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
	expect_query_beside_capture(*state, CU_STREAM_CAPTURE_MODE_RELAXED, CUDA_SUCCESS);
}

static void a_batch_needs_a_stream_and_attributes(void **state)
{
	struct gpu *gpu = *state;
	CUdeviceptr source = (uintptr_t)gpu->pinned;
	CUmemcpyAttributes attributes = { 0 };
	size_t size = 1, start = 0;

#define BATCH(attribute_count)                                                                     \
	cuMemcpyBatchAsync(&gpu->memory, &source, &size, 1, &attributes, &start, attribute_count,  \
			   gpu->streams[0])
	assert_int_equal(BATCH(1), CUDA_ERROR_INVALID_VALUE);
	attributes.srcAccessOrder = CU_MEMCPY_SRC_ACCESS_ORDER_STREAM;
	assert_cuda(BATCH(1));
	assert_int_equal(BATCH(0), CUDA_ERROR_INVALID_VALUE);
	start = 1;
	assert_int_equal(BATCH(1), CUDA_ERROR_INVALID_VALUE);
#undef BATCH
	assert_int_equal(gpu_batch(gpu, gpu->memory, gpu->memory + 1, NULL),
			 CUDA_ERROR_INVALID_VALUE);
}

static void a_failed_batch_may_have_been_queued_in_part(void **state)
{
	struct gpu *gpu = *state;

	*gpu->pinned = 1;
	fake->fail("cuMemcpyBatchAsync", 1, FAKE_CUDA_OUT_OF_MEMORY);
	assert_int_equal(gpu_batch(gpu, gpu->memory, gpu->memory + 1, gpu->streams[0]),
			 CUDA_ERROR_OUT_OF_MEMORY);
	assert_cuda(cuStreamSynchronize(gpu->streams[0]));
	assert_int_equal(gpu_peek(gpu->memory), 1);
	assert_int_equal(gpu_peek(gpu->memory + 1), FAKE_CUDA_POISON);
}

static void registrations_are_writable_whole_and_separate(void **state)
{
	char *host =
		mmap(NULL, 2 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct gpu *gpu = *state;

	assert_int_equal(mprotect(host + PAGE, PAGE, PROT_READ), 0);
	assert_int_equal(cuMemHostRegister(host, 2 * PAGE, 0), CUDA_ERROR_INVALID_VALUE);
	assert_int_equal(mprotect(host + PAGE, PAGE, PROT_READ | PROT_WRITE), 0);

	assert_cuda(cuMemHostRegister(host, PAGE, 0));
	assert_int_equal(cuMemHostRegister(host, 2 * PAGE, 0),
			 CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
	assert_cuda(cuMemHostRegister(host + PAGE, PAGE, 0));
	assert_cuda(cuMemcpyHtoD(gpu->memory, host + PAGE - 1, 1));
	assert_int_equal(cuMemcpyHtoD(gpu->memory, host + PAGE - 1, 2), CUDA_ERROR_INVALID_VALUE);

	assert_int_equal(cuMemHostUnregister(host + 1), CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
	assert_cuda(cuMemHostUnregister(host));
	assert_cuda(cuMemHostUnregister(host + PAGE));
	munmap(host, 2 * PAGE);
}

static void a_mapping_is_whole_aligned_and_in_a_free_reservation(void **state)
{
	CUmemGenericAllocationHandle handle;
	CUdeviceptr address;

	(void)state;
	assert_int_equal(cuMemCreate(&handle, MIB, &gpu_properties, 0), CUDA_ERROR_INVALID_VALUE);
	assert_cuda(cuMemCreate(&handle, GPU_CHUNK, &gpu_properties, 0));
	assert_cuda(cuMemAddressReserve(&address, 2 * GPU_CHUNK, 0, 0, 0));
	assert_int_equal(cuMemMap(address + MIB, GPU_CHUNK, 0, handle, 0),
			 CUDA_ERROR_INVALID_VALUE);
	assert_int_equal(cuMemMap(address, GPU_CHUNK, MIB, handle, 0), CUDA_ERROR_INVALID_VALUE);
	assert_int_equal(cuMemMap(address - GPU_CHUNK, GPU_CHUNK, 0, handle, 0),
			 CUDA_ERROR_INVALID_VALUE);
	assert_cuda(cuMemMap(address, GPU_CHUNK, 0, handle, 0));
	assert_int_equal(cuMemMap(address, GPU_CHUNK, 0, handle, 0), CUDA_ERROR_INVALID_VALUE);

	/* The memory lives until it is both unmapped and released. */
	assert_cuda(cuMemUnmap(address, GPU_CHUNK));
	assert_int_equal(fake->stats().device_bytes, GPU_BYTES + GPU_CHUNK);
	assert_cuda(cuMemRelease(handle));
	assert_int_equal(fake->stats().device_bytes, GPU_BYTES);
	assert_cuda(cuMemAddressFree(address, 2 * GPU_CHUNK));
}

static void a_copy_stays_within_memory_that_it_may_use(void **state)
{
	CUdeviceptr address = gpu_map(2);
	struct gpu *gpu = *state;

	assert_int_equal(cuMemcpyHtoD(address, "x", 1), CUDA_ERROR_INVALID_VALUE);
	gpu_grant(address, 2);
	assert_cuda(cuMemcpyHtoD(address + GPU_CHUNK - 1, "xy", 2));
	assert_int_equal(gpu_peek(address + GPU_CHUNK), 'y');
	assert_int_equal(cuMemcpyHtoD(gpu->memory + GPU_BYTES - 1, "xy", 2),
			 CUDA_ERROR_INVALID_VALUE);
	gpu_unmap(address, 2);
	assert_int_equal(cuMemcpyHtoD(address, "x", 1), CUDA_ERROR_INVALID_VALUE);
}

static void a_mapping_is_closed_to_a_peer_until_it_is_opened(void **state)
{
	CUmemAccessDesc access = { { CU_MEM_LOCATION_TYPE_DEVICE, 1 },
				   CU_MEM_ACCESS_FLAGS_PROT_READWRITE };
	CUdeviceptr address = gpu_map(1);
	CUcontext peer;
	int value;

	(void)state;
	gpu_grant(address, 1);
	assert_cuda(cuDevicePrimaryCtxRetain(&peer, 1));
	assert_cuda(cuCtxPushCurrent(peer));
	assert_cuda(cuPointerGetAttribute(&value, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, address));
	assert_int_equal(value, 0);
	assert_int_equal(cuMemcpyHtoD(address, "x", 1), CUDA_ERROR_INVALID_VALUE);
	assert_cuda(cuDeviceCanAccessPeer(&value, 1, 0));
	assert_true(value);
	assert_cuda(cuMemSetAccess(address, GPU_CHUNK, &access, 1));
	assert_cuda(cuMemcpyHtoD(address, "x", 1));
	assert_cuda(cuCtxPopCurrent(NULL));
	assert_cuda(cuDevicePrimaryCtxRelease(1));
	assert_int_equal(gpu_peek(address), 'x');

	fake->reset(&(struct fake_cuda_config){ .gpus = 2, .no_peers = 1 });
	assert_cuda(cuDeviceCanAccessPeer(&value, 1, 0));
	assert_false(value);
	assert_int_equal(cuMemSetAccess(address, GPU_CHUNK, &access, 1), CUDA_ERROR_INVALID_DEVICE);
	gpu_unmap(address, 1);
}

static void memory_is_limited_and_comes_poisoned(void **state)
{
	struct gpu *gpu = *state;
	CUdeviceptr address;

	assert_int_equal(cuMemAlloc(&address, 0), CUDA_ERROR_INVALID_VALUE);
	assert_int_equal(cuMemAlloc(&address, 16 * GIB), CUDA_ERROR_OUT_OF_MEMORY);
	assert_int_equal(gpu->pinned[GPU_BYTES - 1], FAKE_CUDA_POISON);
	for (int round = 0; round < 2; round++) {
		address = gpu_map(1);
		gpu_grant(address, 1);
		assert_int_equal(gpu_peek(address + GPU_CHUNK - 1), FAKE_CUDA_POISON);
		assert_cuda(cuMemcpyHtoD(address + GPU_CHUNK - 1, "x", 1));
		gpu_unmap(address, 1);
	}
}

static void any_call_fails_to_order(void **state)
{
	struct gpu *gpu = *state;

	fake->fail("cuEventQuery", 2, FAKE_CUDA_INVALID_VALUE);
	assert_cuda(cuEventQuery(gpu->event));
	assert_cuda(cuStreamQuery(gpu->streams[0]));
	assert_int_equal(cuEventQuery(gpu->event), CUDA_ERROR_INVALID_VALUE);
	assert_cuda(cuEventQuery(gpu->event));

	fake->fail(NULL, 0, FAKE_CUDA_NOT_SUPPORTED);
	assert_int_equal(cuEventQuery(gpu->event), CUDA_ERROR_NOT_SUPPORTED);
	assert_int_equal(cuStreamQuery(gpu->streams[0]), CUDA_ERROR_NOT_SUPPORTED);
	assert_int_equal(fake->stats().failures, 3);
	assert_int_equal(fake->calls("cuEventQuery"), 4);
}

static void the_environment_steers_it_too(void **state)
{
	int count;

	(void)state;
	setenv("FAKE_CUDA", "seed=9,gpus=3", 1);
	setenv("FAKE_CUDA_FAIL", "*:2:801", 1);
	fake->reset(NULL);
	assert_cuda(cuDeviceGetCount(&count));
	assert_int_equal(count, 3);
	assert_int_equal(cuDeviceGetCount(&count), CUDA_ERROR_NOT_SUPPORTED);
}

static void set_flag(void *flag)
{
	*(bool *)flag = true;
}

static void a_sticky_error_drops_work_and_fails_unrelated_calls(void **state)
{
	struct gpu *gpu = *state;
	bool called = false;
	CUevent event;

	assert_cuda(cuLaunchHostFunc(gpu->streams[0], set_flag, &called));
	fake->fail("cuEventQuery", 1, CUDA_ERROR_LAUNCH_FAILED);
	assert_int_equal(cuEventQuery(gpu->event), CUDA_ERROR_LAUNCH_FAILED);
	assert_int_equal(cuEventCreate(&event, 0), CUDA_ERROR_LAUNCH_FAILED);
	assert_int_equal(fake->stats().queued, 0);
	fake->run();
	assert_false(called);
}

static void ptx_must_be_no_newer_than_the_driver_and_hold_the_kernel(void **state)
{
	CUfunction kernel;
	CUmodule module;

	(void)state;
	fake_cuda_control.reset(&(struct fake_cuda_config){ .version = 12000 });
	assert_int_equal(cuModuleLoadData(&module, "text"), CUDA_ERROR_INVALID_IMAGE);
	assert_int_equal(cuModuleLoadData(&module, "\n.version 8.1\n"),
			 CUDA_ERROR_UNSUPPORTED_PTX_VERSION);
	assert_cuda(cuModuleLoadData(&module, "\n.version 8.0\n"));
	assert_int_equal(cuModuleGetFunction(&kernel, module, "copy_when_told"),
			 CUDA_ERROR_NOT_FOUND);
	assert_cuda(cuModuleUnload(module));
}

static void rows_keep_to_their_pitch_and_to_one_allocation(void **state)
{
	struct gpu *gpu = *state;
	CUdeviceptr mapped = gpu_map(2);
	CUDA_MEMCPY2D copy = { .srcMemoryType = CU_MEMORYTYPE_HOST,
			       .srcHost = gpu->pinned,
			       .srcPitch = 16,
			       .dstMemoryType = CU_MEMORYTYPE_DEVICE,
			       .dstDevice = mapped,
			       .dstPitch = GPU_CHUNK - 16,
			       .WidthInBytes = 16,
			       .Height = 2 };

	gpu_grant(mapped, 2);
	gpu->pinned[16] = 7;
	assert_cuda(cuMemcpy2DAsync(&copy, NULL));
	assert_int_equal(gpu_peek(mapped + copy.dstPitch), 7);
	copy.dstPitch = GPU_CHUNK;
	assert_int_equal(cuMemcpy2DAsync(&copy, NULL), CUDA_ERROR_INVALID_VALUE);
	copy.dstPitch = 15;
	assert_int_equal(cuMemcpy2DAsync(&copy, NULL), CUDA_ERROR_INVALID_VALUE);
	copy.dstPitch = UINT64_C(1) << 31;
	copy.Height = 1;
	assert_int_equal(cuMemcpy2DAsync(&copy, NULL), CUDA_ERROR_INVALID_VALUE);
	gpu_unmap(mapped, 2);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(nothing_works_before_init),
		cmocka_unit_test(a_context_must_be_current_and_retained),
		GPU_TEST(functions_are_found_by_version),
		GPU_TEST(an_event_is_recorded_in_its_context_and_awaited_in_any),
		GPU_TEST(captured_work_does_not_run_and_cannot_be_awaited),
		GPU_TEST(asking_for_the_context_of_a_stream_ruins_its_capture),
		GPU_TEST(the_legacy_stream_is_unusable_while_a_blocking_one_captures),
		GPU_TEST(an_unsafe_call_ruins_the_capture_of_another_thread),
		GPU_TEST(a_batch_needs_a_stream_and_attributes),
		GPU_TEST(a_failed_batch_may_have_been_queued_in_part),
		GPU_TEST(registrations_are_writable_whole_and_separate),
		GPU_TEST(a_mapping_is_whole_aligned_and_in_a_free_reservation),
		GPU_TEST(a_copy_stays_within_memory_that_it_may_use),
		GPU_TEST(a_mapping_is_closed_to_a_peer_until_it_is_opened),
		GPU_TEST(memory_is_limited_and_comes_poisoned),
		GPU_TEST(any_call_fails_to_order),
		GPU_TEST(the_environment_steers_it_too),
		GPU_TEST(ptx_must_be_no_newer_than_the_driver_and_hold_the_kernel),
		GPU_TEST(a_sticky_error_drops_work_and_fails_unrelated_calls),
		GPU_TEST(rows_keep_to_their_pitch_and_to_one_allocation),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
