// SPDX-License-Identifier: MIT
/*
 * On a GPU the time is a kernel's. A host function would add two trips between the GPU and a
 * driver's thread to every step, and the scheduler's delays.
 */
#include <cudaTypedefs.h>
#include <dlfcn.h>

#include "base/numbers.h"
#include "drv/cuda/kernel.h"
#include "tools/command.h"
#include "tools/stream/busy.h"
#include "tools/stream/compute.h"
#include "tools/stream/progress.h"
#include "tools/units.h"

/* A GPU that drives a display ends a kernel that runs for seconds. */
#define LONGEST_KERNEL (SECOND / 4)

EMBED_PTX(busy_ptx, "tools/stream/busy.ptx");

#define DRIVER_FUNCTIONS(X)                                                                        \
	X(DeviceGet, 2000)                                                                         \
	X(DevicePrimaryCtxRetain, 7000)                                                            \
	X(DevicePrimaryCtxRelease, 11000)                                                          \
	X(CtxSetCurrent, 4000)                                                                     \
	X(ModuleLoadData, 2000)                                                                    \
	X(ModuleGetFunction, 2000)                                                                 \
	X(ModuleUnload, 2000)                                                                      \
	X(LaunchKernel, 4000)

struct busy_kernel {
#define DECLARE(name, since) PFN_cu##name##_v##since name;
	DRIVER_FUNCTIONS(DECLARE)
	CUdevice device;
	CUcontext context;
	CUmodule module;
	CUfunction function;
};

static int check_call(const char *name, CUresult result)
{
	if (result == CUDA_SUCCESS)
		return 0;
	progress_erase();
	return failure("--compute: cu%s gave CUDA error %d", name, result);
}

#define CALL(kernel, name, ...) check_call(#name, (kernel)->name(__VA_ARGS__))

/* The library has loaded and started the driver. */
static int find_functions(struct busy_kernel *kernel)
{
	void *driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NODELETE);
	PFN_cuGetProcAddress_v12000 find = driver ? dlsym(driver, "cuGetProcAddress_v2") : NULL;

	if (!find)
		return failure("--compute: %s", dlerror());
#define FIND(name, since)                                                                          \
	if (find("cu" #name, (void **)&kernel->name, since, CU_GET_PROC_ADDRESS_LEGACY_STREAM,     \
		 NULL) ||                                                                          \
	    !kernel->name)                                                                         \
		return failure("--compute: the driver has no cu" #name);
	DRIVER_FUNCTIONS(FIND)
	return 0;
}

int busy_kernel_load(int ordinal, struct busy_kernel **result)
{
	struct busy_kernel *kernel = *result = must(calloc(1, sizeof(*kernel)));

	if (find_functions(kernel) || CALL(kernel, DeviceGet, &kernel->device, ordinal) ||
	    CALL(kernel, DevicePrimaryCtxRetain, &kernel->context, kernel->device) ||
	    CALL(kernel, CtxSetCurrent, kernel->context) ||
	    CALL(kernel, ModuleLoadData, &kernel->module, busy_ptx))
		return EXIT_FAILURE;
	return CALL(kernel, ModuleGetFunction, &kernel->function, kernel->module, "stay_busy");
}

void busy_kernel_free(struct busy_kernel *kernel)
{
	if (kernel && kernel->module)
		kernel->ModuleUnload(kernel->module);
	if (kernel && kernel->context) {
		kernel->CtxSetCurrent(NULL);
		kernel->DevicePrimaryCtxRelease(kernel->device);
	}
	free(kernel);
}

/* One thread, which leaves the GPU free for whatever kernels make copies. */
int busy_kernel_launch(struct busy_kernel *kernel, uint64_t stream, uint64_t ns)
{
	for (struct busy_job job; ns; ns -= job.ns) {
		job.ns = min_u64(ns, LONGEST_KERNEL);
		if (CALL(kernel, LaunchKernel, kernel->function, 1, 1, 1, 1, 1, 1, 0,
			 (CUstream)stream, (void *[]){ &job }, NULL))
			return EXIT_FAILURE;
	}
	return 0;
}
