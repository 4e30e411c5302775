// SPDX-License-Identifier: MIT
#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

#include "base/error.h"
#include "drv/cuda/context.h"
#include "drv/mapping.h"

/* The pauses double from a millisecond, and add up to an eighth of a second. */
#define ACCESS_RETRIES 7

static CUmemAllocationProp properties_on(const struct cuda *cuda, bool for_rdma)
{
	return (CUmemAllocationProp){
		.type = CU_MEM_ALLOCATION_TYPE_PINNED,
		.location = { .type = CU_MEM_LOCATION_TYPE_DEVICE, .id = cuda->device },
		.allocFlags.gpuDirectRDMACapable = for_rdma,
	};
}

int cuda_granularity(struct cuda *cuda, uint64_t *granularity)
{
	const struct cuda_driver *driver = &cuda->driver;
	CUmemAllocationProp properties = properties_on(cuda, false);
	int supported = 0;
	size_t bytes = 0;
	int ret = CUDA_CALL(driver, DeviceGetAttribute, &supported,
			    CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, cuda->device);

	if (ret)
		return ret;
	if (!supported)
		return fail(ENOTSUP, "the GPU has no virtual memory management");
	ret = CUDA_CALL(driver, DeviceGetAttribute, &supported,
			CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED, cuda->device);
	if (ret == -EIO)
		return ret;
	cuda->has_rdma = !ret && supported;
	ret = CUDA_CALL(driver, MemGetAllocationGranularity, &bytes, &properties,
			CU_MEM_ALLOC_GRANULARITY_MINIMUM);
	if (!ret)
		*granularity = bytes;
	return ret;
}

int cuda_free_bytes(void *state, uint64_t *bytes)
{
	size_t free_bytes = 0, total_bytes;
	int ret = CUDA_RUN(state, MemGetInfo, &free_bytes, &total_bytes);

	*bytes = free_bytes;
	return ret;
}

static int explain_shortage(struct cuda *cuda, uint64_t wanted, int ret)
{
	uint64_t free_bytes;

	if (ret != -ENOMEM || cuda_free_bytes(cuda, &free_bytes))
		return ret;
	return fail(ENOMEM,
		    "%s, with %" PRIu64 " bytes free for the next %" PRIu64
		    ": lower the budget, or see in nvidia-smi what else is using the GPU",
		    vramp_error_message(), free_bytes, wanted);
}

int cuda_reserve(void *state, uint64_t bytes, uint64_t *address)
{
	CUdeviceptr start = 0;
	int ret = CUDA_RUN(state, MemAddressReserve, &start, bytes, 0, 0, 0);

	*address = start;
	return ret;
}

void cuda_unreserve(void *state, uint64_t address, uint64_t bytes)
{
	CUDA_RUN(state, MemAddressFree, address, bytes);
}

/* Under WSL2 "not ready" means that Windows is short of memory, perhaps only for a moment. */
static int open_to(const struct cuda_driver *driver, CUdevice device, uint64_t address,
		   uint64_t bytes)
{
	CUmemAccessDesc access = { { .type = CU_MEM_LOCATION_TYPE_DEVICE, .id = device },
				   CU_MEM_ACCESS_FLAGS_PROT_READWRITE };
	CUresult result = driver->MemSetAccess(address, bytes, &access, 1);
	int ret;

	for (int i = 0; result == CUDA_ERROR_NOT_READY && i < ACCESS_RETRIES; i++) {
		usleep(1000U << i);
		result = driver->MemSetAccess(address, bytes, &access, 1);
	}
	ret = cuda_result(driver, "cuMemSetAccess", result);
	return result == CUDA_ERROR_NOT_READY ? -ENOMEM : ret;
}

/*
 * cuCtxEnablePeerAccess() does not cover mappings, so a framework that has called it would fault
 * on ours. Paging itself needs no peer, and goes on if one is refused.
 */
static int open_to_peers(struct cuda *cuda, uint64_t address, uint64_t bytes)
{
	const struct cuda_driver *driver = &cuda->driver;

	for (CUdevice peer = 0; peer < cuda->gpus; peer++) {
		int can = 0, ret = 0;

		if (peer != cuda->device)
			ret = CUDA_CALL(driver, DeviceCanAccessPeer, &can, peer, cuda->device);
		if (!ret && can)
			ret = open_to(driver, peer, address, bytes);
		if (ret == -EIO)
			return ret;
		if (ret && !atomic_exchange(&cuda->peer_was_refused, true))
			log_message(&cuda->logger, VRAMP_LOG_WARNING,
				    "kernels on cuda:%d cannot use the pages of cuda:%d: %s", peer,
				    cuda->device, vramp_error_message());
	}
	return 0;
}

static int create_mapping(struct cuda *cuda, uint64_t address, uint64_t bytes, bool for_rdma)
{
	const struct cuda_driver *driver = &cuda->driver;
	CUmemAllocationProp properties = properties_on(cuda, for_rdma);
	CUmemGenericAllocationHandle handle;
	int ret = CUDA_CALL(driver, MemCreate, &handle, bytes, &properties, 0);

	if (ret)
		return ret;
	ret = CUDA_CALL(driver, MemMap, address, bytes, 0, handle, 0);
	if (ret) {
		driver->MemRelease(handle);
		return ret;
	}
	/* The mapping now keeps the memory alive, and unmapping will free it. */
	ret = CUDA_CALL(driver, MemRelease, handle)
		      ?: open_to(driver, cuda->device, address, bytes);
	ret = ret ?: open_to_peers(cuda, address, bytes);
	if (ret)
		driver->MemUnmap(address, bytes);
	return ret;
}

/* Only an export needs memory fit for RDMA, so paging goes on without it. */
static int create_chunk(struct cuda *cuda, uint64_t address, uint64_t bytes)
{
	int ret = create_mapping(cuda, address, bytes, cuda->has_rdma);

	if (!ret || ret == -EIO || !cuda->has_rdma)
		return ret;
	ret = create_mapping(cuda, address, bytes, false);
	if (!ret)
		cuda->rdma_was_refused = true;
	return ret;
}

int cuda_map(void *state, uint64_t address, uint64_t bytes)
{
	return explain_shortage(state, bytes,
				CUDA_RELAXED(state, create_chunk(state, address, bytes)));
}

int cuda_unmap(void *state, uint64_t address, uint64_t bytes)
{
	return CUDA_RUN(state, MemUnmap, address, bytes);
}

int cuda_allocate(void *state, uint64_t bytes, uint64_t *address)
{
	CUdeviceptr start = 0;
	int ret = CUDA_RUN(state, MemAlloc, &start, bytes);

	*address = start;
	return explain_shortage(state, bytes, ret);
}

int cuda_deallocate(void *state, uint64_t address)
{
	return CUDA_RUN(state, MemFree, address);
}

static int locate(const struct cuda *cuda, uint64_t address, unsigned int *index)
{
	const struct cuda_driver *driver = &cuda->driver;
	unsigned int type = 0;
	int gpu = cuda->device;
	CUresult result =
		driver->PointerGetAttribute(&gpu, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, address);

	/* Pinned memory has the number of the GPU that it was registered with. */
	if (!result && gpu != cuda->device)
		result = driver->PointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
						     address);
	/* An address that the driver does not know is left for its copy to refuse. */
	if (result && result != CUDA_ERROR_INVALID_VALUE)
		return cuda_error(driver, "cuPointerGetAttribute", result);
	*index = (unsigned int)gpu;
	return type == CU_MEMORYTYPE_DEVICE;
}

int cuda_locate(void *state, uint64_t address, unsigned int *index)
{
	struct cuda *cuda = state;

	if (cuda->gpus == 1)
		return 0;
	return cuda_enter(cuda) ?: cuda_leave(cuda, locate(cuda, address, index));
}

/* Not the pointer's own RANGE attributes, which take in the unmapped parts of a reservation. */
static int inspect(const struct cuda_driver *driver, uint64_t address, struct address_range *range)
{
	CUdeviceptr start = 0, for_kernels = 0;
	unsigned int type = 0, access = 0;
	size_t bytes = 0;
	int ret = CUDA_CALL(driver, PointerGetAttribute, &type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
			    address);

	if (!ret)
		ret = CUDA_CALL(driver, PointerGetAttribute, &access,
				CU_POINTER_ATTRIBUTE_ACCESS_FLAGS, address);
	if (!ret)
		ret = CUDA_CALL(driver, PointerGetAttribute, &for_kernels,
				CU_POINTER_ATTRIBUTE_DEVICE_POINTER, address);
	if (!ret)
		ret = CUDA_CALL(driver, MemGetAddressRange, &start, &bytes, address);
	*range = (struct address_range){ start, start + bytes, .kind = MEMORY_OTHER };
	if (access == CU_POINTER_ATTRIBUTE_ACCESS_FLAG_READWRITE && for_kernels == address)
		range->kind = type == CU_MEMORYTYPE_DEVICE ? MEMORY_DEVICE : MEMORY_PINNED;
	return ret;
}

int cuda_inspect(void *state, uint64_t address, struct address_range *range)
{
	struct cuda *cuda = state;

	return CUDA_RELAXED(cuda, inspect(&cuda->driver, address, range));
}

/* Unlike those of cuMemHostAlloc(), our own pages are huge, and io_uring always accepts them. */
int cuda_pin(void *state, uint64_t address, uint64_t bytes)
{
	return CUDA_RUN(state, MemHostRegister, pointer_to(address), bytes,
			CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP);
}

int cuda_unpin(void *state, uint64_t address)
{
	return CUDA_RUN(state, MemHostUnregister, pointer_to(address));
}

/* Never -EINVAL, which would blame the caller. */
static int explain_unshared(const struct cuda *cuda, int ret)
{
	if (ret == -EIO || ret == -ENOMEM)
		return ret;
	return fail(
		ENOTSUP, "%s%s", vramp_error_message(),
		cuda->rdma_was_refused
			? "; the driver has refused GPUDirect RDMA for some of this GPU's memory"
			: "");
}

/* The driver takes whole pages of the host's, from any number of chunks. */
int cuda_share(void *state, uint64_t address, uint64_t bytes, struct shared_range *range)
{
	uint64_t page = mapping_page_bytes();
	struct cuda *cuda = state;
	int supported = 0;
	int ret = CUDA_CALL(&cuda->driver, DeviceGetAttribute, &supported,
			    CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED, cuda->device);

	if (ret)
		return ret;
	if (!supported)
		return fail(
			ENOTSUP,
			"the driver reports no dma-buf support for this GPU: that takes NVIDIA's "
			"open kernel modules, Linux 5.12 and a GPU with GPUDirect RDMA");
	*range = (struct shared_range){ -1, address % page, bytes };
	ret = CUDA_RUN(cuda, MemGetHandleForAddressRange, &range->fd, address - range->offset,
		       align_up(range->offset + bytes, page), CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD,
		       0);
	if (ret)
		return explain_unshared(cuda, ret);
	fcntl(range->fd, F_SETFD, FD_CLOEXEC);
	return 0;
}
