/* SPDX-License-Identifier: MIT */
/*
 * The application's side of a GPU: the driver, called directly, and a kernel. It shares only the
 * primary context with the library.
 */
#ifndef GPU_APP_H
#define GPU_APP_H

#include <cuda.h>
#include <cudaTypedefs.h>

#include "base/clock.h"
#include "tests/cache/rig.h"
#include "tests/gpu/copy.h"

#define APP_FUNCTIONS(X)                                                                           \
	X(GetErrorName, 6000)                                                                      \
	X(DeviceGet, 2000)                                                                         \
	X(DeviceGetAttribute, 2000)                                                                \
	X(DevicePrimaryCtxRelease, 11000)                                                          \
	X(DevicePrimaryCtxRetain, 7000)                                                            \
	X(CtxSetCurrent, 4000)                                                                     \
	X(CtxSynchronize, 2000)                                                                    \
	X(GraphDestroy, 10000)                                                                     \
	X(GraphExecDestroy, 10000)                                                                 \
	X(GraphGetNodes, 10000)                                                                    \
	X(GraphInstantiateWithFlags, 11040)                                                        \
	X(GraphLaunch, 10000)                                                                      \
	X(LaunchKernel, 4000)                                                                      \
	X(MemAlloc, 3020)                                                                          \
	X(MemFree, 3020)                                                                           \
	X(MemFreeHost, 2000)                                                                       \
	X(MemGetHandleForAddressRange, 11070)                                                      \
	X(MemHostAlloc, 2020)                                                                      \
	X(MemcpyDtoHAsync, 3020)                                                                   \
	X(MemcpyHtoDAsync, 3020)                                                                   \
	X(ModuleGetFunction, 2000)                                                                 \
	X(ModuleLoadData, 2000)                                                                    \
	X(ModuleUnload, 2000)                                                                      \
	X(StreamBeginCapture, 10010)                                                               \
	X(StreamEndCapture, 10000)                                                                 \
	X(StreamIsCapturing, 10000)                                                                \
	X(StreamQuery, 2000)                                                                       \
	X(StreamSynchronize, 2000)

struct app {
#define DECLARE(name, since) PFN_cu##name##_v##since name;
	APP_FUNCTIONS(DECLARE)
#undef DECLARE
	CUdevice device;
	CUmodule module;
	CUfunction kernel;
	/* Pinned, and at the same addresses for a kernel. Two are of PAGE bytes. */
	struct copy_flags *flags;
	char *sent;
	char *seen;
	size_t nodes;	   /* of the last graph */
	char skipped[256]; /* why the program cannot check all that it is for */
};

extern struct app app;

#define stream_handle(stream) ((CUstream)(uintptr_t)(stream))

const char *app_error_name(CUresult result);
void check_cuda(CUresult result, const char *call, const char *file, int line);
#define assert_cuda(call) check_cuda(call, #call, __FILE__, __LINE__)

/* Gives the exit status: 0, 1, or 77 after a last line with the reason. */
int app_run(const struct CMUnitTest *tests, size_t count);

/* The state is a struct rig. Tearing down ends what a failure has left running or capturing. */
int app_teardown(void **state);
#define app_test(function) cmocka_unit_test_setup_teardown(function, rig_setup, app_teardown)

/* Queues a kernel that copies PAGE bytes at once. */
void app_copy(uint64_t stream, uint64_t target, uint64_t source);
/* Starts one that is running on return, and copies only after app_finish() or its patience. */
void app_start_copy(uint64_t stream, uint64_t target, uint64_t source, uint64_t patience_ns);
/* Lets it copy, and waits for that. False if it had not waited to be told. */
bool app_finish_copy(uint64_t stream);

/* In the global mode, which forbids the most. */
void app_begin_capture(uint64_t stream);
/* The capture must be valid. It sets `app.nodes`. */
CUgraphExec app_end_capture(uint64_t stream);
void app_launch(CUgraphExec graph, uint64_t stream);

/* Prints and gives how many of the PAGE bytes in `app.seen` differ. */
uint64_t app_count_wrong(const char *name, const char *expected);

#endif
