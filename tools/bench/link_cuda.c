// SPDX-License-Identifier: MIT
/* Opens the driver for itself: a ceiling that shared the library's code would share its faults. */
#include <cudaTypedefs.h>
#include <dlfcn.h>
#include <string.h>

#include "tools/bench/link.h"
#include "tools/command.h"

struct cuda_link {
	struct link link;
	PFN_cuGetProcAddress_v12000 find;
	CUdevice device;
	CUstream stream, back_stream;
	void *source;
};

static void check_driver(const char *call, CUresult result)
{
	if (result != CUDA_SUCCESS)
		exit(failure("cannot measure the link: %s gave CUDA error %d", call, result));
}

static void *find(const struct cuda_link *cuda, const char *name, int version)
{
	void *function = NULL;

	check_driver(name,
		     cuda->find(name, &function, version, CU_GET_PROC_ADDRESS_LEGACY_STREAM, NULL));
	if (!function)
		exit(failure("cannot measure the link: the driver has no %s", name));
	return function;
}

#define CALL(cuda, name, version, ...)                                                             \
	check_driver(#name, ((PFN_##name##_v##version)find(cuda, #name, version))(__VA_ARGS__))

static void cuda_copy(struct link *link)
{
	struct cuda_link *cuda = (struct cuda_link *)link;

	CALL(cuda, cuMemcpyHtoDAsync, 3020, link->destination, cuda->source, link->bytes,
	     cuda->stream);
	CALL(cuda, cuStreamSynchronize, 2000, cuda->stream);
}

static void cuda_copy_both_ways(struct link *link)
{
	struct cuda_link *cuda = (struct cuda_link *)link;
	uint64_t half = link->bytes / 2;

	CALL(cuda, cuMemcpyHtoDAsync, 3020, link->destination, cuda->source, half, cuda->stream);
	CALL(cuda, cuMemcpyDtoHAsync, 3020, (char *)cuda->source + half, link->destination + half,
	     half, cuda->back_stream);
	CALL(cuda, cuStreamSynchronize, 2000, cuda->stream);
	CALL(cuda, cuStreamSynchronize, 2000, cuda->back_stream);
}

static void cuda_close(struct link *link)
{
	struct cuda_link *cuda = (struct cuda_link *)link;
	CUcontext context;

	CALL(cuda, cuMemFreeHost, 2000, cuda->source);
	CALL(cuda, cuMemFree, 3020, link->destination);
	CALL(cuda, cuStreamDestroy, 4000, cuda->stream);
	CALL(cuda, cuStreamDestroy, 4000, cuda->back_stream);
	CALL(cuda, cuCtxPopCurrent, 4000, &context);
	CALL(cuda, cuDevicePrimaryCtxRelease, 11000, cuda->device);
	free(cuda);
}

struct link *cuda_link_open(int ordinal, uint64_t bytes)
{
	struct cuda_link *cuda = must(calloc(1, sizeof(*cuda)));
	void *driver = dlopen("libcuda.so.1", RTLD_NOW);
	CUdeviceptr destination;
	CUcontext context;

	cuda->link =
		(struct link){ "one copy", bytes, 0, cuda_copy, cuda_copy_both_ways, cuda_close };
	cuda->find = driver ? dlsym(driver, "cuGetProcAddress_v2") : NULL;
	if (!cuda->find)
		exit(failure("cannot measure the link: %s", dlerror()));
	CALL(cuda, cuInit, 2000, 0);
	CALL(cuda, cuDeviceGet, 2000, &cuda->device, ordinal);
	CALL(cuda, cuDevicePrimaryCtxRetain, 7000, &context, cuda->device);
	CALL(cuda, cuCtxPushCurrent, 4000, context);
	CALL(cuda, cuStreamCreate, 2000, &cuda->stream, CU_STREAM_NON_BLOCKING);
	CALL(cuda, cuStreamCreate, 2000, &cuda->back_stream, CU_STREAM_NON_BLOCKING);
	CALL(cuda, cuMemAlloc, 3020, &destination, bytes);
	cuda->link.destination = destination;
	CALL(cuda, cuMemHostAlloc, 2020, &cuda->source, bytes, 0);
	memset(cuda->source, 1, bytes);
	return &cuda->link;
}
