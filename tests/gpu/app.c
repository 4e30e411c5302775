// SPDX-License-Identifier: MIT
#include "tests/gpu/app.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <stdio.h>

#include "drv/cuda/kernel.h"

/* One small block, which leaves the GPU free for whatever kernels the driver has for copies. */
#define THREADS 32
#define SKIPPED 77

EMBED_PTX(copy_ptx, "tests/gpu/copy.ptx");

struct app app;

const char *app_error_name(CUresult result)
{
	const char *name = NULL;

	if (app.GetErrorName)
		app.GetErrorName(result, &name);
	return name ?: "an unknown error";
}

void check_cuda(CUresult result, const char *call, const char *file, int line)
{
	if (!result)
		return;
	print_error("%s gave %s (%d)\n", call, app_error_name(result), (int)result);
	_fail(file, line);
}

static void *find(const char *name, int version)
{
	void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NODELETE), *function = NULL;
	PFN_cuGetProcAddress_v12000 get = library ? dlsym(library, "cuGetProcAddress_v2") : NULL;
	CUdriverProcAddressQueryResult status;

	if (!get || get(name, &function, version, CU_GET_PROC_ADDRESS_LEGACY_STREAM, &status) ||
	    !function)
		fail_msg("the driver has no %s", name);
	return function;
}

/* The library starts the driver, and knows which GPU a name means. */
static int start(void **state)
{
	struct vramp_device_info info = { .size = sizeof(info) };
	struct vramp_device *device = test_device_open(NULL);
	CUcontext context;

	(void)state;
	assert_ok(vramp_device_info(device, &info));
	print_message("%s is %s, with a driver for CUDA %u.%u\n", info.name, info.description,
		      info.driver_version / 1000, info.driver_version % 1000 / 10);
#define FIND(name, since) app.name = find("cu" #name, since);
	APP_FUNCTIONS(FIND)
#undef FIND
	assert_cuda(app.DeviceGet(&app.device, (int)strtol(info.name + strlen("cuda:"), NULL, 10)));
	assert_cuda(app.DevicePrimaryCtxRetain(&context, app.device));
	assert_cuda(app.CtxSetCurrent(context));
	vramp_device_close(device);

	assert_cuda(app.MemHostAlloc((void **)&app.sent, 2 * PAGE + sizeof(*app.flags),
				     CU_MEMHOSTALLOC_DEVICEMAP));
	app.seen = app.sent + PAGE;
	app.flags = memset(app.seen + PAGE, 0, sizeof(*app.flags));
	assert_cuda(app.ModuleLoadData(&app.module, copy_ptx));
	assert_cuda(app.ModuleGetFunction(&app.kernel, app.module, "copy_when_told"));
	return 0;
}

static int stop(void **state)
{
	(void)state;
	if (!app.kernel)
		return 0;
	assert_cuda(app.ModuleUnload(app.module));
	assert_cuda(app.MemFreeHost(app.sent));
	assert_cuda(app.CtxSetCurrent(NULL));
	assert_cuda(app.DevicePrimaryCtxRelease(app.device));
	return 0;
}

int app_run(const struct CMUnitTest *tests, size_t count)
{
	setvbuf(stdout, NULL, _IOLBF, 0);

	if (strncmp(test_device_name(), "cuda", strlen("cuda")) != 0)
		snprintf(app.skipped, sizeof(app.skipped), "this needs VRAMP_TEST_DEVICE=cuda");
	else if (_cmocka_run_group_tests("tests", tests, count, start, stop))
		return 1;
	if (fake_cuda())
		assert_int_equal(fake_cuda()->stats().resources, 0);
	if (!*app.skipped)
		return 0;
	printf("skipped: %s\n", app.skipped);
	return SKIPPED;
}

static void set_flag(uint32_t *flag, uint32_t value)
{
	__atomic_store_n(flag, value, __ATOMIC_SEQ_CST);
}

static bool is_set(const uint32_t *flag)
{
	return __atomic_load_n(flag, __ATOMIC_SEQ_CST);
}

int app_teardown(void **state)
{
	struct rig *rig = *state;
	CUstream stream = stream_handle(rig->streams[0]);
	CUstreamCaptureStatus status;
	CUgraph graph;

	set_flag(&app.flags->go, 1);
	if (!app.StreamIsCapturing(stream, &status) && status &&
	    !app.StreamEndCapture(stream, &graph))
		app.GraphDestroy(graph);
	assert_cuda(app.CtxSynchronize());
	return rig_teardown(state);
}

static void launch(uint64_t stream, uint64_t target, uint64_t source, uint64_t patience_ns)
{
	struct copy_job job = { target, source, PAGE, (uintptr_t)app.flags, patience_ns };

	assert_cuda(app.LaunchKernel(app.kernel, 1, 1, 1, THREADS, 1, 1, 0, stream_handle(stream),
				     (void *[]){ &job }, NULL));
}

void app_copy(uint64_t stream, uint64_t target, uint64_t source)
{
	set_flag(&app.flags->gave_up, 0);
	set_flag(&app.flags->go, 1);
	launch(stream, target, source, 0);
}

/* Asking makes a driver that defers its work start on it. */
static bool has_started(uint64_t stream)
{
	CUresult result = app.StreamQuery(stream_handle(stream));

	assert_cuda(result == CUDA_ERROR_NOT_READY ? CUDA_SUCCESS : result);
	return is_set(&app.flags->started);
}

void app_start_copy(uint64_t stream, uint64_t target, uint64_t source, uint64_t patience_ns)
{
	set_flag(&app.flags->started, 0);
	set_flag(&app.flags->gave_up, 0);
	set_flag(&app.flags->go, 0);
	launch(stream, target, source, patience_ns);
	await(has_started(stream));
}

bool app_finish_copy(uint64_t stream)
{
	set_flag(&app.flags->go, 1);
	assert_cuda(app.StreamSynchronize(stream_handle(stream)));
	return !is_set(&app.flags->gave_up);
}

void app_begin_capture(uint64_t stream)
{
	assert_cuda(app.StreamBeginCapture(stream_handle(stream), CU_STREAM_CAPTURE_MODE_GLOBAL));
}

CUgraphExec app_end_capture(uint64_t stream)
{
	CUgraphExec executable;
	CUgraph graph;

	assert_cuda(app.StreamEndCapture(stream_handle(stream), &graph));
	assert_cuda(app.GraphGetNodes(graph, NULL, &app.nodes));
	assert_cuda(app.GraphInstantiateWithFlags(&executable, graph, 0));
	assert_cuda(app.GraphDestroy(graph));
	return executable;
}

void app_launch(CUgraphExec graph, uint64_t stream)
{
	assert_cuda(app.GraphLaunch(graph, stream_handle(stream)));
}

uint64_t app_count_wrong(const char *name, const char *expected)
{
	uint64_t wrong = 0;

	if (memcmp(app.seen, expected, PAGE) != 0) {
		for (uint64_t i = 0; i < PAGE; i++)
			wrong += app.seen[i] != expected[i];
	}
	print_message("%s: %" PRIu64 " of %" PRIu64 " bytes wrong\n", name, wrong, PAGE);
	return wrong;
}
