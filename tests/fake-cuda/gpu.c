// SPDX-License-Identifier: MIT
#include "tests/fake-cuda/gpu.h"

const CUmemAllocationProp gpu_properties = {
	.type = CU_MEM_ALLOCATION_TYPE_PINNED,
	.location = { .type = CU_MEM_LOCATION_TYPE_DEVICE },
};

int gpu_set_up(void **state)
{
	static struct gpu gpu;

	fake_cuda_control.reset(&(struct fake_cuda_config){ .order = FAKE_CUDA_LAZY, .gpus = 2 });
	assert_cuda(cuInit(0));
	assert_cuda(cuDevicePrimaryCtxRetain(&gpu.context, 0));
	assert_cuda(cuCtxPushCurrent(gpu.context));
	for (size_t i = 0; i < ARRAY_SIZE(gpu.streams); i++)
		assert_cuda(cuStreamCreate(&gpu.streams[i], CU_STREAM_NON_BLOCKING));
	assert_cuda(cuEventCreate(&gpu.event, CU_EVENT_DISABLE_TIMING));
	assert_cuda(cuMemAlloc(&gpu.memory, GPU_BYTES));
	assert_cuda(cuMemHostAlloc((void **)&gpu.pinned, GPU_BYTES, 0));
	*state = &gpu;
	return 0;
}

int gpu_tear_down(void **state)
{
	struct gpu *gpu = *state;

	fake_cuda_control.reset(&(struct fake_cuda_config){ 0 });
	assert_cuda(cuCtxSynchronize());
	assert_cuda(cuMemFreeHost(gpu->pinned));
	assert_cuda(cuMemFree(gpu->memory));
	assert_cuda(cuEventDestroy(gpu->event));
	for (size_t i = 0; i < ARRAY_SIZE(gpu->streams); i++)
		assert_cuda(cuStreamDestroy(gpu->streams[i]));
	assert_cuda(cuCtxPopCurrent(NULL));
	assert_cuda(cuDevicePrimaryCtxRelease(0));
	assert_int_equal(fake_cuda_control.stats().resources, 0);
	return 0;
}

CUdeviceptr gpu_map(size_t chunks)
{
	CUmemGenericAllocationHandle handle;
	CUdeviceptr address;

	assert_cuda(cuMemAddressReserve(&address, chunks * GPU_CHUNK, 0, 0, 0));
	for (size_t i = 0; i < chunks; i++) {
		assert_cuda(cuMemCreate(&handle, GPU_CHUNK, &gpu_properties, 0));
		assert_cuda(cuMemMap(address + i * GPU_CHUNK, GPU_CHUNK, 0, handle, 0));
		assert_cuda(cuMemRelease(handle));
	}
	return address;
}

void gpu_grant(CUdeviceptr address, size_t chunks)
{
	CUmemAccessDesc access = { gpu_properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE };

	assert_cuda(cuMemSetAccess(address, chunks * GPU_CHUNK, &access, 1));
}

void gpu_unmap(CUdeviceptr address, size_t chunks)
{
	assert_cuda(cuMemUnmap(address, chunks * GPU_CHUNK));
	assert_cuda(cuMemAddressFree(address, chunks * GPU_CHUNK));
}

CUresult gpu_batch(struct gpu *gpu, CUdeviceptr first, CUdeviceptr second, CUstream stream)
{
	CUmemcpyAttributes attributes = { .srcAccessOrder = CU_MEMCPY_SRC_ACCESS_ORDER_STREAM };
	CUdeviceptr sources[] = { (uintptr_t)gpu->pinned, (uintptr_t)gpu->pinned };
	CUdeviceptr targets[] = { first, second };
	size_t sizes[] = { 1, 1 }, start = 0;

	return cuMemcpyBatchAsync(targets, sources, sizes, 2, &attributes, &start, 1, stream);
}

CUgraphExec gpu_instantiate(CUstream stream)
{
	CUgraphExec executable;
	CUgraph graph;

	assert_cuda(cuStreamEndCapture(stream, &graph));
	assert_cuda(cuGraphInstantiateWithFlags(&executable, graph, 0));
	assert_cuda(cuGraphDestroy(graph));
	return executable;
}

unsigned char gpu_peek(CUdeviceptr address)
{
	unsigned char byte = 0;

	assert_cuda(cuMemcpyDtoH(&byte, address, 1));
	return byte;
}
