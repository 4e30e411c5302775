// SPDX-License-Identifier: MIT
#include "drv/cuda/driver.h"

#include <dlfcn.h>
#include <stddef.h>
#include <string.h>
#include <vramp/common.h>

#include "base/error.h"
#include "base/numbers.h"

#define UPDATE_THE_DRIVER "update the NVIDIA driver to release 525 or later"

static const struct {
	const char *name;
	int version;
	size_t offset;
} functions[] = {
#define DESCRIBE(name, since) { "cu" #name, since, offsetof(struct cuda_driver, name) },
	CUDA_FUNCTIONS(DESCRIBE)
#undef DESCRIBE
};

static int errno_of(int result)
{
	switch (result) {
	case CUDA_ERROR_OUT_OF_MEMORY:
		return ENOMEM;
	case CUDA_ERROR_NOT_SUPPORTED:
	case CUDA_ERROR_CALL_REQUIRES_NEWER_DRIVER:
		return ENOTSUP;
	case CUDA_ERROR_DEVICE_UNAVAILABLE:
		return EBUSY;
	case CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED ... CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD:
		return EPERM;
	case CUDA_ERROR_DEINITIALIZED:
	case CUDA_ERROR_ECC_UNCORRECTABLE:
	case CUDA_ERROR_NVLINK_UNCORRECTABLE:
	case CUDA_ERROR_CONTAINED:
	case CUDA_ERROR_ILLEGAL_ADDRESS:
	case CUDA_ERROR_LAUNCH_TIMEOUT:
	case CUDA_ERROR_CONTEXT_IS_DESTROYED:
	case CUDA_ERROR_ASSERT:
	case CUDA_ERROR_HARDWARE_STACK_ERROR ... CUDA_ERROR_LAUNCH_FAILED:
	case CUDA_ERROR_TENSOR_MEMORY_LEAK:
	case CUDA_ERROR_MPS_CLIENT_TERMINATED:
	case CUDA_ERROR_EXTERNAL_DEVICE:
		return EIO;
	default:
		return EINVAL;
	}
}

int cuda_error(const struct cuda_driver *driver, const char *function, CUresult result)
{
	const char *name = NULL, *text = NULL;
	int code = errno_of((int)result);

	driver->GetErrorName(result, &name);
	driver->GetErrorString(result, &text);
	return fail(code, "%s gave %s (%d): %s%s", function, name ? name : "an unknown error",
		    (int)result, text ? text : "the driver has no words for it",
		    code == EIO ? "; the CUDA context is unusable until the process restarts" : "");
}

/* A symbol that is missing gives success and NULL. */
static void *find(PFN_cuGetProcAddress_v12000 get, const char *name, int version, CUresult *result)
{
	CUdriverProcAddressQueryResult status;
	void *function = NULL;

	*result = get(name, &function, version, CU_GET_PROC_ADDRESS_LEGACY_STREAM, &status);
	return *result ? NULL : function;
}

static const char *remedy_for(CUresult result)
{
	switch (result) {
	case CUDA_ERROR_STUB_LIBRARY:
		return "take the toolkit's stubs folder out of LD_LIBRARY_PATH";
	case CUDA_ERROR_NO_DEVICE:
		return "check CUDA_VISIBLE_DEVICES, and in a container that it was given a GPU";
	case CUDA_ERROR_SYSTEM_DRIVER_MISMATCH:
		return "reboot, so that the kernel module is the library's version";
	case CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE:
		return "take CUDA's compat folder out of the library path";
	case CUDA_ERROR_SYSTEM_NOT_READY:
		return "check that nvidia-fabricmanager is running";
	case CUDA_ERROR_NOT_INITIALIZED:
		return "after a fork, CUDA needs an exec";
	default:
		return "check that nvidia-smi works";
	}
}

static bool is_fault(CUresult result)
{
	return result && result != CUDA_ERROR_NO_DEVICE && result != CUDA_ERROR_STUB_LIBRARY;
}

static int start(struct cuda_driver *driver, void *library)
{
	PFN_cuGetProcAddress_v12000 get = dlsym(library, "cuGetProcAddress_v2");
	CUresult result;

	if (!get)
		return fail(ENODEV, "libcuda.so.1 is older than CUDA 12: " UPDATE_THE_DRIVER);
	for (size_t i = 0; i < ARRAY_SIZE(functions); i++) {
		void *function = find(get, functions[i].name, functions[i].version, &result);

		driver->is_faulty = is_fault(result);
		/* The functions that name an error are among those being looked up. */
		if (result)
			return fail(ENODEV, "cuGetProcAddress gave an error (%d) for %s; %s",
				    (int)result, functions[i].name, remedy_for(result));
		if (!function)
			return fail(ENODEV,
				    "libcuda.so.1 has no %s: if it is the toolkit's stub, %s; if "
				    "not, " UPDATE_THE_DRIVER,
				    functions[i].name, remedy_for(CUDA_ERROR_STUB_LIBRARY));
		memcpy((char *)driver + functions[i].offset, &function, sizeof(function));
	}
	result = driver->DriverGetVersion(&driver->version);
	driver->is_faulty = is_fault(result);
	if (cuda_result(driver, "cuDriverGetVersion", result))
		return -ENODEV;
	/* Asked for the newer signature, a driver for 12.9 hands out the older without a word. */
	driver->batch_version = driver->version < 13000 ? 12080 : 13000;
	driver->batch_copy = find(get, "cuMemcpyBatchAsync", driver->batch_version, &result);
	driver->EventElapsedTime =
		find(get, "cuEventElapsedTime", driver->version < 12080 ? 2000 : 12080, &result);
	driver->StreamGetCaptureInfo = find(get, "cuStreamGetCaptureInfo", 10010, &result);

	result = driver->Init(0);
	driver->is_faulty = is_fault(result);
	if (cuda_result(driver, "cuInit", result))
		return fail(ENODEV, "%s; %s", vramp_error_message(), remedy_for(result));
	return 0;
}

int cuda_driver_load(struct cuda_driver *driver)
{
	/* It has threads and exit handlers of its own, so it must never be unmapped. */
	void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
	int ret;

	if (!library)
		return fail(
			ENODEV,
			"there is no NVIDIA driver (%s): install it, or in a container pass the "
			"GPU in (docker run --gpus all); the device 'host' needs none",
			dlerror());
	ret = start(driver, library);
	dlclose(library);
	return ret;
}
