// SPDX-License-Identifier: MIT
/* Starting the driver, its GPUs and their primary contexts. */
#include <stdio.h>
#include <unistd.h>

#include "tests/fake-cuda/fake.h"

#define ENTER_DEVICE(name, device)                                                                 \
	ENTER(name, 0);                                                                            \
	if ((device) < 0 || (uint64_t)(device) >= fake.config.gpus)                                \
	return CUDA_ERROR_INVALID_DEVICE

CUcontext current_context(void)
{
	return this_thread.depth ? this_thread.contexts[this_thread.depth - 1] : NULL;
}

CUresult cuInit(unsigned int flags)
{
	ENTER("cuInit", BEFORE_INIT);
	if (flags)
		return CUDA_ERROR_INVALID_VALUE;
	fake.owner = getpid();
	return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *version)
{
	ENTER("cuDriverGetVersion", BEFORE_INIT);
	*version = (int)fake.config.version;
	return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count)
{
	ENTER("cuDeviceGetCount", 0);
	*count = (int)fake.config.gpus;
	return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
	ENTER_DEVICE("cuDeviceGet", ordinal);
	*device = ordinal;
	return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int length, CUdevice device)
{
	ENTER_DEVICE("cuDeviceGetName", device);
	snprintf(name, length, "fake GPU %d (a test double)", device);
	return CUDA_SUCCESS;
}

CUresult cuDeviceGetPCIBusId(char *address, int length, CUdevice device)
{
	ENTER_DEVICE("cuDeviceGetPCIBusId", device);
	snprintf(address, length, "FA4E:%02X:00.0", device);
	return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device)
{
	ENTER_DEVICE("cuDeviceGetUuid", device);
	for (size_t i = 0; i < sizeof(uuid->bytes); i++)
		uuid->bytes[i] = (char)(i ? 0xf0 + i : (size_t)device);
	return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice device)
{
	ENTER_DEVICE("cuDeviceTotalMem", device);
	*bytes = fake.config.memory_bytes;
	return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device)
{
	ENTER_DEVICE("cuDeviceGetAttribute", device);
	if (attribute == CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED)
		*value = fake.config.no_vmm != 1;
	else if (attribute == CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM)
		*value = !fake.config.no_host_pointers;
	else if (attribute == CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED ||
		 attribute == CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED)
		*value = fake.config.no_dma_buf != 1;
	else if (attribute == CU_DEVICE_ATTRIBUTE_INTEGRATED)
		*value = !!fake.config.integrated;
	else
		violation("attribute %d is not modelled", attribute);
	return CUDA_SUCCESS;
}

CUresult cuDeviceCanAccessPeer(int *can, CUdevice device, CUdevice peer)
{
	ENTER_DEVICE("cuDeviceCanAccessPeer", device);
	if ((uint64_t)peer >= fake.config.gpus)
		return CUDA_ERROR_INVALID_DEVICE;
	*can = device != peer && !fake.config.no_peers;
	return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device)
{
	ENTER_DEVICE("cuDevicePrimaryCtxRetain", device);
	if (fake.sticky)
		return fake.sticky;
	*context = &fake.contexts[device];
	(*context)->retained++;
	fake.stats.resources++;
	return CUDA_SUCCESS;
}

/* What the last release would destroy stays counted, so that a test sees the leak. */
CUresult cuDevicePrimaryCtxRelease(CUdevice device)
{
	CUcontext context;

	ENTER("cuDevicePrimaryCtxRelease", ACTS_ANYWAY);
	if (device < 0 || device >= MOST_GPUS || !fake.contexts[device].retained)
		violation("the context of GPU %d is released more often than retained", device);
	context = &fake.contexts[device];
	fake.stats.resources--;
	if (!--context->retained) {
		context->closing = true;
		engine_wake();
		context_wait(context);
		context->closing = false;
	}
	return call.error;
}

static CUresult push(CUcontext context)
{
	if (context < fake.contexts || context >= fake.contexts + MOST_GPUS || !context->retained)
		return CUDA_ERROR_INVALID_CONTEXT;
	if (this_thread.depth == ARRAY_SIZE(this_thread.contexts))
		violation("contexts are pushed and never popped");
	this_thread.contexts[this_thread.depth++] = context;
	return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context)
{
	ENTER("cuCtxPushCurrent", THREAD_ONLY);
	return push(context);
}

CUresult cuCtxPopCurrent(CUcontext *context)
{
	ENTER("cuCtxPopCurrent", THREAD_ONLY | ACTS_ANYWAY);
	if (!this_thread.depth)
		return CUDA_ERROR_INVALID_CONTEXT;
	if (context)
		*context = current_context();
	this_thread.depth--;
	return call.error;
}

CUresult cuCtxSetCurrent(CUcontext context)
{
	ENTER("cuCtxSetCurrent", THREAD_ONLY);
	this_thread.depth -= !!this_thread.depth;
	return context ? push(context) : CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context)
{
	ENTER("cuCtxGetCurrent", THREAD_ONLY);
	*context = current_context();
	return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void)
{
	ENTER("cuCtxSynchronize", CONTEXT | UNSAFE | BLOCKS);
	/* In any mode, since it would wait for a stream that is being captured. */
	if (captures_spoil(current_context()))
		return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
	fake.stats.context_syncs++;
	return context_wait(current_context());
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode)
{
	CUstreamCaptureMode before = this_thread.mode;

	ENTER("cuThreadExchangeStreamCaptureMode", THREAD_ONLY);
	this_thread.mode = *mode;
	*mode = before;
	return CUDA_SUCCESS;
}
