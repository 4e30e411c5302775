// SPDX-License-Identifier: MIT
/* What is particular to the CUDA back end: names, fallbacks, contexts and captures. */
#include <cuda.h>

#include "drv/backend.h"
#include "drv/cuda/presence.h"
#include "tests/device/rig.h"

#define SECOND_UUID "GPU-01f1f2f3-f4f5-f6f7-f8f9-fafbfcfdfeff"

static const struct fake_cuda *const fake = &fake_cuda_control;

static struct rig *reopen(struct rig *rig, struct fake_cuda_config config, uint32_t flags)
{
	rig_close(rig);
	fake->reset(&config);
	assert_ok(rig_open(rig, flags));
	return rig;
}

static void expect_opens_as(const char *name, const char *expected, struct rig *logger)
{
	struct vramp_device_options options = { sizeof(options), 0, rig_log, logger };
	struct vramp_device_info info = { .size = sizeof(info) };
	struct vramp_device *device;

	assert_ok(vramp_device_open(name, &options, &device));
	assert_ok(vramp_device_info(device, &info));
	assert_string_equal(info.name, expected);
	vramp_device_close(device);
}

static void a_gpu_is_named_by_number_or_uuid(void **state)
{
	struct vramp_device_info infos[4];
	struct vramp_device *device;
	size_t count;

	fake->reset(&(struct fake_cuda_config){ .gpus = 2 });
	assert_ok(vramp_device_list(infos, ARRAY_SIZE(infos), sizeof(infos[0]), &count));
	assert_true(count >= 3 && strncmp(infos[2].name, "cuda", strlen("cuda")));
	assert_string_equal(infos[1].uuid, SECOND_UUID);
	assert_string_equal(infos[1].pci_address, "fa4e:01:00.0");
	assert_int_equal(infos[1].driver_version, 13000);
	assert_int_equal(fake->calls("cuDevicePrimaryCtxRetain"), 0);

	expect_opens_as("auto", "cuda:0", *state);
	expect_opens_as("cuda", "cuda:0", *state);
	expect_opens_as("cuda:1", "cuda:1", *state);
	expect_opens_as("cuda:" SECOND_UUID, "cuda:1", *state);
	expect_opens_as("cuda:gpu-01F1F2F3-F4F5-F6F7-F8F9-FAFBFCFDFEFF", "cuda:1", *state);
	assert_fails(vramp_device_open("cuda:2", NULL, &device), ENODEV, "shows 2 GPUs");
	assert_fails(vramp_device_open("cuda:4294967296", NULL, &device), ENODEV, "shows 2 GPUs");
	assert_fails(vramp_device_open("cuda:GPU-02", NULL, &device), ENODEV, "no cuda:GPU-02");
	assert_fails(vramp_device_open("cuda:", NULL, &device), EINVAL, "use cuda:N");
	assert_fails(vramp_device_open("cuda:-1", NULL, &device), EINVAL, "'cuda:-1'");
}

static void auto_takes_the_host_only_where_there_is_no_gpu(void **state)
{
	static const struct {
		const char *function;
		CUresult error;
		int code;
		const char *words;
		bool shows_gpu;
	} causes[] = {
		{ "cuInit", CUDA_ERROR_NO_DEVICE, ENODEV, "CUDA_VISIBLE_DEVICES", false },
		{ "cuInit", CUDA_ERROR_STUB_LIBRARY, ENODEV, "stubs folder", false },
		{ "cuGetProcAddress", CUDA_ERROR_STUB_LIBRARY, ENODEV, "stubs folder", false },
		{ "cuGetProcAddress", CUDA_ERROR_UNKNOWN, ENODEV, "nvidia-smi", true },
		{ "cuDriverGetVersion", CUDA_ERROR_UNKNOWN, ENODEV, "(999)", true },
		{ "cuInit", CUDA_ERROR_SYSTEM_DRIVER_MISMATCH, ENODEV, "reboot", true },
		{ "cuInit", CUDA_ERROR_SYSTEM_NOT_READY, ENODEV, "fabricmanager", true },
		{ "cuInit", CUDA_ERROR_NOT_INITIALIZED, ENODEV, "fork", true },
		{ "cuDeviceGetCount", CUDA_ERROR_UNKNOWN, EINVAL, "(999)", true },
		{ "cuDevicePrimaryCtxRetain", CUDA_ERROR_DEVICE_UNAVAILABLE, EBUSY, "(46)", true },
		{ "cuDevicePrimaryCtxRetain", CUDA_ERROR_OUT_OF_MEMORY, ENOMEM, "MEMORY", true },
		{ "cuStreamCreate", CUDA_ERROR_OUT_OF_MEMORY, ENOMEM, "MEMORY", true },
	};
	struct vramp_device *device;
	struct rig *rig = *state;
	char sign[128];

	for (size_t i = 0; i < ARRAY_SIZE(causes); i++) {
		unsetenv("CUDA_VISIBLE_DEVICES");
		fake->fail(causes[i].function, 0, causes[i].error);
		assert_fails(vramp_device_open("cuda", NULL, &device), causes[i].code,
			     causes[i].words);
		if (causes[i].shows_gpu || gpu_is_present("", sign, sizeof(sign))) {
			assert_fails(vramp_device_open("auto", NULL, &device), causes[i].code,
				     causes[i].words);
			assert_non_null(strstr(vramp_error_message(), "the device 'host'"));
			setenv("CUDA_VISIBLE_DEVICES", "", 1);
		}
		*rig->log = '\0';
		expect_opens_as("auto", "host", rig);
		assert_non_null(strstr(rig->log, "using host instead of cuda"));
		assert_non_null(strstr(rig->log, causes[i].words));
	}
	unsetenv("CUDA_VISIBLE_DEVICES");
}

static void both_signatures_carry_batches_from_pinned_memory(void **state)
{
	static const uint64_t versions[] = { 12080, 12090, 13000, 13020 };

	for (size_t i = 0; i < ARRAY_SIZE(versions); i++) {
		struct rig *rig =
			reopen(*state, (struct fake_cuda_config){ .version = versions[i] }, 0);

		/* Too long for the kernel, which would go byte by byte. */
		assert_ok(rig_round_trip(rig, 2 * BACKEND_BATCH - 16, 4 * KIB + 1));
		assert_int_equal(fake->stats().batches, 4);
		assert_int_equal(fake->stats().pageable_copies, 0);
		assert_int_equal(device_fallbacks(rig->device), 0);
		assert_string_equal(rig->log, "");
	}
}

static void neighbours_merge_up_to_the_ends_of_chunks(void **state)
{
	static struct copy copies[RIG_BYTES / (4 * KIB)];
	struct rig *rig = *state;

	for (size_t i = 0; i < ARRAY_SIZE(copies); i++)
		copies[i] = (struct copy){ rig->arena + i * 4 * KIB, rig->source + i * 4 * KIB,
					   4 * KIB };
	assert_ok(rig_copy(rig, COPY_UPLOAD, copies, ARRAY_SIZE(copies)));
	assert_int_equal(fake->stats().copies, RIG_BYTES / (2 * MIB));
	assert_int_equal(fake->calls("cuEventRecord"), 1);
}

/* It gives the right bytes, shows in the device's flags, and is logged once with its reason. */
static void expect_fallback(struct rig *rig, enum vramp_fallback fallback, const char *reason)
{
	struct vramp_device_info info = { .size = sizeof(info) };

	assert_ok(rig_round_trip(rig, 40, 100 * KIB));
	assert_ok(vramp_device_info(rig->device, &info));
	assert_int_equal(info.fallbacks, fallback);
	assert_non_null(strstr(rig->log, reason));
	assert_string_equal(strchr(rig->log, '\n'), "\n");
}

static void without_vmm_the_arena_is_allocated(void **state)
{
	static const char *const reasons[] = { "VRAMP_DEVICE_NO_VMM", "no virtual memory",
					       "cuMemAddressReserve gave" };

	for (size_t i = 0; i < ARRAY_SIZE(reasons); i++) {
		reopen(*state, (struct fake_cuda_config){ .no_vmm = i },
		       i ? 0 : VRAMP_DEVICE_NO_VMM);
		expect_fallback(*state, VRAMP_FALLBACK_NO_VMM, reasons[i]);
		assert_int_equal(fake->calls("cuMemAlloc"), 1);
		assert_int_equal(fake->stats().device_bytes, RIG_BYTES);
	}
}

static void without_batches_copies_go_singly(void **state)
{
	static const struct {
		struct fake_cuda_config config;
		uint32_t flags;
		const char *reason;
	} causes[] = {
		{ { .version = 12000 }, 0, "CUDA 12.0, has no cuMemcpyBatchAsync" },
		{ { .no_batch = 1 }, 0, "CUDA 13.0, has no cuMemcpyBatchAsync" },
		{ { .no_host_pointers = 1 }, 0, "host pointers" },
		{ { 0 }, VRAMP_DEVICE_NO_BATCH_COPY, "VRAMP_DEVICE_NO_BATCH_COPY" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(causes); i++) {
		reopen(*state, causes[i].config, causes[i].flags);
		expect_fallback(*state, VRAMP_FALLBACK_NO_BATCH_COPY, causes[i].reason);
		assert_int_equal(fake->calls("cuMemcpyBatchAsync"), 0);
	}
}

static void the_environment_turns_each_fast_path_off(void **state)
{
	static const struct {
		const char *variable;
		enum vramp_fallback fallback;
		const char *function;
	} switches[] = {
		{ "VRAMP_NO_VMM", VRAMP_FALLBACK_NO_VMM, "cuMemAddressReserve" },
		{ "VRAMP_NO_BATCH_COPY", VRAMP_FALLBACK_NO_BATCH_COPY, "cuMemcpyBatchAsync" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(switches); i++) {
		struct rig *rig;

		setenv(switches[i].variable, "1", 1);
		rig = reopen(*state, (struct fake_cuda_config){ 0 }, 0);
		expect_fallback(rig, switches[i].fallback, switches[i].variable);
		assert_int_equal(fake->calls(switches[i].function), 0);

		setenv(switches[i].variable, "0", 1);
		assert_ok(rig_round_trip(reopen(rig, (struct fake_cuda_config){ 0 }, 0), 8, KIB));
		assert_true(fake->calls(switches[i].function));
		unsetenv(switches[i].variable);
	}
}

static void a_refused_batch_is_the_last(void **state)
{
	static const int errors[] = { FAKE_CUDA_NOT_SUPPORTED, FAKE_CUDA_INVALID_VALUE };

	for (size_t i = 0; i < ARRAY_SIZE(errors); i++) {
		reopen(*state, (struct fake_cuda_config){ 0 }, 0);
		fake->fail("cuMemcpyBatchAsync", 0, errors[i]);
		expect_fallback(*state, VRAMP_FALLBACK_NO_BATCH_COPY, "cuMemcpyBatchAsync gave");
		assert_int_equal(fake->calls("cuMemcpyBatchAsync"), 1);
	}
}

static void a_bad_copy_does_not_turn_batches_off(void **state)
{
	struct rig *rig = *state;
	struct copy copies[] = { { rig->arena, rig->source, 1 },
				 { rig->arena + RIG_BYTES, rig->source, 1 } };

	assert_fails(rig_copy(rig, COPY_UPLOAD, copies, 2), EINVAL, "cuMemcpyHtoDAsync gave");
	assert_int_equal(device_fallbacks(rig->device), 0);
}

static void refused_registrations_shrink_and_then_go_pageable(void **state)
{
	struct rig *rig = *state;

	reopen(rig, (struct fake_cuda_config){ .largest_registration = MIB }, 0);
	assert_ok(rig_round_trip(rig, 2, 3 * MIB));
	assert_int_equal(fake->stats().pinned_bytes, 2 * RIG_BYTES);
	assert_int_equal(device_fallbacks(rig->device), 0);

	reopen(rig, (struct fake_cuda_config){ .most_registered = 3 * MIB }, 0);
	expect_fallback(rig, VRAMP_FALLBACK_PAGEABLE, "cuMemHostRegister gave");
	assert_int_equal(fake->stats().pinned_bytes, 3 * MIB);
	assert_true(fake->stats().pageable_copies);
}

static void a_full_gpu_leaves_the_arena_as_it_was(void **state)
{
	struct rig *rig = reopen(*state, (struct fake_cuda_config){ .memory_bytes = 64 * MIB }, 0);
	struct region *other;
	struct span span;

	assert_ok(region_open(rig->device, REGION_DEVICE, &other));
	assert_ok(region_grow(other, 48 * MIB, &span));
	assert_fails(region_grow(rig->arena_region, 32 * MIB, &span), ENOMEM,
		     "0 bytes free for the next 2097152: lower the budget");
	region_close(other);
	assert_int_equal(fake->stats().device_bytes, RIG_BYTES);
	assert_ok(rig_round_trip(rig, 3, 2 * MIB));
}

static void memory_that_is_not_ready_is_tried_again_and_then_short(void **state)
{
	struct rig *rig = *state;
	uint64_t created = fake->calls("cuMemCreate");
	struct span span;

	fake->fail("cuMemSetAccess", 1, FAKE_CUDA_NOT_READY);
	assert_ok(region_grow(rig->arena_region, RIG_BYTES + 2 * MIB, &span));
	assert_int_equal(fake->calls("cuMemCreate"), created + 1);
	assert_ok(vramp_stream_write(rig->device, VRAMP_NO_STREAM, span.address, "x", 1));

	fake->fail("cuMemSetAccess", 0, FAKE_CUDA_NOT_READY);
	assert_fails(region_grow(rig->arena_region, 2 * RIG_BYTES, &span), ENOMEM, "NOT_READY");
	assert_non_null(strstr(vramp_error_message(), "lower the budget"));
	assert_int_equal(fake->stats().device_bytes, RIG_BYTES + 2 * MIB);
	assert_ok(rig_round_trip(rig, 3, 2 * MIB));
}

static bool is_open_to(CUdevice gpu, uint64_t address)
{
	CUcontext context;
	CUresult result;
	char byte;

	assert_int_equal(cuDevicePrimaryCtxRetain(&context, gpu), 0);
	assert_int_equal(cuCtxPushCurrent(context), 0);
	result = cuMemcpyDtoH(&byte, address, 1);
	assert_int_equal(cuCtxPopCurrent(NULL), 0);
	assert_int_equal(cuDevicePrimaryCtxRelease(gpu), 0);
	return !result;
}

static void the_arena_is_open_to_the_peers_that_can_reach_it(void **state)
{
	struct rig *rig = reopen(*state, (struct fake_cuda_config){ .gpus = 3 }, 0);
	struct span span;

	assert_true(is_open_to(1, rig->arena) && is_open_to(2, rig->arena + RIG_BYTES - 1));
	fake->fail("cuMemSetAccess", 2, FAKE_CUDA_OUT_OF_MEMORY);
	assert_ok(region_grow(rig->arena_region, RIG_BYTES + 2 * MIB, &span));
	assert_true(!is_open_to(1, span.address) && is_open_to(2, span.address));
	assert_non_null(strstr(rig->log, "kernels on cuda:1 cannot use the pages of cuda:0"));

	reopen(rig, (struct fake_cuda_config){ .gpus = 2, .no_peers = 1 }, 0);
	assert_ok(rig_round_trip(rig, 2, KIB));
	assert_string_equal(rig->log, "");
}

static void a_steady_state_asks_the_driver_for_nothing(void **state)
{
	struct fake_cuda_stats before;
	struct rig *rig = *state;

	fake->reset(NULL); /* opening has loaded a kernel */
	before = fake->stats();
	for (int i = 0; i < 100; i++) {
		assert_ok(rig_round_trip(rig, 2, KIB));
		assert_ok(vramp_stream_wait(rig->device, rig->stream, 0));
	}
	assert_int_equal(fake->stats().events, before.events);
	assert_int_equal(fake->stats().memory_calls, before.memory_calls);
	assert_int_equal(fake->stats().blocking_calls, 0);
}

static void the_context_of_the_thread_is_left_alone(void **state)
{
	CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
	struct rig *rig = reopen(*state, (struct fake_cuda_config){ .gpus = 2 }, 0);
	CUcontext theirs, current;
	CUstream foreign;

	assert_int_equal(cuDevicePrimaryCtxRetain(&theirs, 1), 0);
	assert_int_equal(cuCtxPushCurrent(theirs), 0);
	assert_int_equal(cuStreamCreate(&foreign, 0), 0);
	assert_ok(rig_round_trip(rig, 2, KIB));
	assert_fails(vramp_stream_wait(rig->device, (uintptr_t)foreign, 0), EINVAL, "another GPU");
	fake->fail("cuThreadExchangeStreamCaptureMode", 1, FAKE_CUDA_INVALID_VALUE);
	assert_fails(rig_round_trip(rig, 1, KIB), EINVAL, "cuThreadExchange");
	fake->fail("cuCtxPushCurrent", 1, FAKE_CUDA_INVALID_VALUE);
	assert_fails(rig_round_trip(rig, 1, KIB), EINVAL, "cuCtxPushCurrent");

	assert_int_equal(cuStreamDestroy(foreign), 0);
	assert_int_equal(cuCtxPopCurrent(&current), 0);
	assert_ptr_equal(current, theirs);
	assert_int_equal(cuCtxPopCurrent(&current), CUDA_ERROR_INVALID_CONTEXT);
	assert_int_equal(cuThreadExchangeStreamCaptureMode(&mode), 0);
	assert_int_equal(mode, CU_STREAM_CAPTURE_MODE_GLOBAL);
	assert_int_equal(cuDevicePrimaryCtxRelease(1), 0);
}

static void streams_of_the_primary_context_are_taken(void **state)
{
	struct rig *rig = *state;
	enum stream_kind kind;
	CUcontext context;
	CUstream theirs;

	assert_int_equal(cuDevicePrimaryCtxRetain(&context, 0), 0);
	assert_int_equal(cuCtxPushCurrent(context), 0);
	assert_int_equal(cuStreamCreate(&theirs, 0), 0);
	assert_int_equal(cuCtxPopCurrent(NULL), 0);
	assert_ok(device_stream_check(rig->device, (uintptr_t)theirs, &kind));
	assert_int_equal(kind, STREAM_SHARED);
	assert_ok(device_stream_check(rig->device, (uintptr_t)CU_STREAM_PER_THREAD, &kind));
	assert_int_equal(kind, STREAM_PER_THREAD);

	/* This one blocks the legacy stream, which is out of use while it is captured. */
	fake->begin_capture((uintptr_t)theirs);
	assert_fails(vramp_stream_wait(rig->device, 0, 0), EPERM, "CAPTURE_IMPLICIT");
	assert_true(fake->end_capture((uintptr_t)theirs));
	assert_ok(vramp_stream_destroy(rig->device, (uintptr_t)theirs));
	assert_int_equal(cuDevicePrimaryCtxRelease(0), 0);
}

static void a_captured_stream_is_refused_and_all_else_goes_on(void **state)
{
	struct rig *rig = *state;
	struct span span;
	uint64_t stream;

	fake->begin_capture(rig->stream);
	assert_fails(vramp_stream_wait(rig->device, rig->stream, 0), EPERM, "pin the pages");
	assert_fails(vramp_stream_write(rig->device, rig->stream, rig->arena, "x", 1), EPERM,
		     "captured");

	assert_ok(rig_round_trip(rig, 8, KIB));
	assert_ok(vramp_stream_create(rig->device, &stream));
	assert_ok(vramp_stream_wait(rig->device, stream, VRAMP_NO_WAIT));
	assert_ok(vramp_stream_destroy(rig->device, stream));
	assert_ok(region_grow(rig->arena_region, 2 * RIG_BYTES, &span));
	assert_ok(region_shrink(rig->arena_region, RIG_BYTES));
	assert_ok(region_grow(rig->pinned_region, 3 * RIG_BYTES, &span));
	assert_ok(region_shrink(rig->pinned_region, 2 * RIG_BYTES));
	assert_true(fake->end_capture(rig->stream));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(a_gpu_is_named_by_number_or_uuid),
		RIG_TEST(auto_takes_the_host_only_where_there_is_no_gpu),
		RIG_TEST(both_signatures_carry_batches_from_pinned_memory),
		RIG_TEST(neighbours_merge_up_to_the_ends_of_chunks),
		RIG_TEST(without_vmm_the_arena_is_allocated),
		RIG_TEST(without_batches_copies_go_singly),
		RIG_TEST(the_environment_turns_each_fast_path_off),
		RIG_TEST(a_refused_batch_is_the_last),
		RIG_TEST(a_bad_copy_does_not_turn_batches_off),
		RIG_TEST(refused_registrations_shrink_and_then_go_pageable),
		RIG_TEST(a_full_gpu_leaves_the_arena_as_it_was),
		RIG_TEST(memory_that_is_not_ready_is_tried_again_and_then_short),
		RIG_TEST(the_arena_is_open_to_the_peers_that_can_reach_it),
		RIG_TEST(a_steady_state_asks_the_driver_for_nothing),
		RIG_TEST(the_context_of_the_thread_is_left_alone),
		RIG_TEST(streams_of_the_primary_context_are_taken),
		RIG_TEST(a_captured_stream_is_refused_and_all_else_goes_on),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
