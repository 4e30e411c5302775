// SPDX-License-Identifier: MIT
/* Device addresses are mapped with no access, and their bytes are kept elsewhere. */
#include <inttypes.h>
#include <search.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/fake-cuda/fake.h"

#define ADDRESS_CALL (CONTEXT | UNSAFE | MEMORY)
#define MEMORY_CALL (ADDRESS_CALL | MAY_WAIT)
#define ADDRESS_ALIGNMENT (2 * MIB)
/* Memory is poisoned this much at a time when first used, so that an idle arena costs nothing. */
#define POISON_BYTES (64 * KIB)

struct physical {
	CUcontext context;
	uint64_t bytes;
	char *data;
	bool *poisoned;
	unsigned int references;
};

/* Trees for tsearch(). */
static void *reservations, *blocks, *handles;

static int compare_ranges(const void *left, const void *right)
{
	const struct block *a = left, *b = right;

	return (a->address >= b->address + b->bytes) - (b->address >= a->address + a->bytes);
}

static int compare_pointers(const void *left, const void *right)
{
	return compare_u64((uintptr_t)left, (uintptr_t)right);
}

static struct block *overlapping(void *const *tree, uint64_t address, uint64_t bytes)
{
	struct block key = { .address = address, .bytes = bytes };
	struct block **found = tfind(&key, tree, compare_ranges);

	return found ? *found : NULL;
}

struct block *block_at(uint64_t address)
{
	return overlapping(&blocks, address, 1);
}

bool block_is_open(const struct block *block)
{
	return block->open_to >> (current_context() - fake.contexts) & 1;
}

bool is_known_memory(uint64_t address, uint64_t bytes)
{
	return overlapping(&blocks, address, bytes) || overlapping(&reservations, address, bytes);
}

char *block_bytes(struct block *block, uint64_t address, uint64_t bytes)
{
	struct physical *physical = block->physical;
	uint64_t offset = address - block->address;

	if (!physical)
		return (char *)address;
	for (uint64_t i = offset / POISON_BYTES; i * POISON_BYTES < offset + bytes; i++) {
		if (!physical->poisoned[i])
			memset(physical->data + i * POISON_BYTES, FAKE_CUDA_POISON,
			       min_u64(POISON_BYTES, physical->bytes - i * POISON_BYTES));
		physical->poisoned[i] = true;
	}
	return physical->data + offset;
}

static char *map_aligned(uint64_t bytes, int protection)
{
	uint64_t length = align_up(bytes, ADDRESS_ALIGNMENT), head;
	char *start = mmap(NULL, length + ADDRESS_ALIGNMENT, protection,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (start == MAP_FAILED)
		violation("the system has no addresses for %" PRIu64 " bytes", bytes);
	head = -(uintptr_t)start % ADDRESS_ALIGNMENT;
	if (head)
		munmap(start, head);
	munmap(start + head + length, ADDRESS_ALIGNMENT - head);
	if (bytes >= ADDRESS_ALIGNMENT)
		madvise(start + head, length, MADV_HUGEPAGE);
	return start + head;
}

static void unmap_aligned(uint64_t address, uint64_t bytes)
{
	munmap((void *)address, align_up(bytes, ADDRESS_ALIGNMENT));
}

static void charge(uint64_t *now, uint64_t *peak, uint64_t bytes)
{
	*now += bytes;
	*peak = max_u64(*peak, *now);
}

static struct physical *physical_create(CUcontext context, uint64_t bytes)
{
	struct physical *physical;

	if (bytes > fake.config.memory_bytes - context->device_bytes)
		return NULL;
	physical = must_allocate(1, sizeof(*physical));
	*physical = (struct physical){ context, bytes, map_aligned(bytes, PROT_READ | PROT_WRITE),
				       must_allocate(bytes / POISON_BYTES + 1, sizeof(bool)), 1 };
	context->device_bytes += bytes;
	charge(&fake.stats.device_bytes, &fake.stats.peak_device_bytes, bytes);
	return physical;
}

static void physical_drop(struct physical *physical)
{
	if (--physical->references)
		return;
	physical->context->device_bytes -= physical->bytes;
	fake.stats.device_bytes -= physical->bytes;
	unmap_aligned((uintptr_t)physical->data, physical->bytes);
	free(physical->poisoned);
	free(physical);
}

static void **tree_of(enum block_kind kind)
{
	return kind == RESERVED ? &reservations : &blocks;
}

static uint64_t block_add(enum block_kind kind, void *start, uint64_t bytes,
			  struct physical *physical)
{
	struct block *block = must_allocate(1, sizeof(*block));

	*block = (struct block){ kind,	   (uintptr_t)start,	     bytes,
				 physical, kind == MAPPED ? 0 : ~0U, 0 };
	if (*(struct block **)tsearch(block, tree_of(kind), compare_ranges) != block)
		violation("memory at %p was given back to the system while registered", start);
	if (kind == HOST_ALLOCATED || kind == REGISTERED)
		charge(&fake.stats.pinned_bytes, &fake.stats.peak_pinned_bytes, bytes);
	fake.stats.resources++;
	return (uintptr_t)start;
}

static struct block *block_starting(enum block_kind kind, uint64_t address)
{
	struct block *block = overlapping(tree_of(kind), address, 1);

	return block && block->kind == kind && block->address == address ? block : NULL;
}

static void block_remove(struct block *block)
{
	if (block->users)
		violation("memory at %#" PRIx64
			  " is freed while a queued copy uses it, or a kernel does",
			  block->address);
	tdelete(block, tree_of(block->kind), compare_ranges);
	if (block->physical)
		physical_drop(block->physical);
	else if (block->kind != RESERVED)
		fake.stats.pinned_bytes -= block->bytes;
	if (block->kind != MAPPED && block->kind != REGISTERED)
		unmap_aligned(block->address, block->bytes);
	fake.stats.resources--;
	free(block);
}

static void free_block(enum block_kind kind, uint64_t address)
{
	struct block *block = block_starting(kind, address);

	if (!block)
		violation("%#" PRIx64 " is freed, but is not what this call frees", address);
	block_remove(block);
}

CUresult cuMemGetInfo(size_t *free_bytes, size_t *total_bytes)
{
	ENTER("cuMemGetInfo", CONTEXT);
	*total_bytes = fake.config.memory_bytes;
	*free_bytes = *total_bytes - current_context()->device_bytes;
	return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes)
{
	struct physical *physical;

	ENTER("cuMemAlloc", MEMORY_CALL);
	if (!bytes)
		return CUDA_ERROR_INVALID_VALUE;
	physical = physical_create(current_context(), bytes);
	if (!physical)
		return CUDA_ERROR_OUT_OF_MEMORY;
	*address = block_add(ALLOCATED, map_aligned(bytes, PROT_NONE), bytes, physical);
	return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr address)
{
	ENTER("cuMemFree", MEMORY_CALL | ACTS_ANYWAY);
	free_block(ALLOCATED, address);
	return call.error;
}

CUresult cuMemHostAlloc(void **memory, size_t bytes, unsigned int flags)
{
	ENTER("cuMemHostAlloc", MEMORY_CALL);
	if (!bytes || flags & ~(CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP))
		return CUDA_ERROR_INVALID_VALUE;
	*memory = memset(map_aligned(bytes, PROT_READ | PROT_WRITE), FAKE_CUDA_POISON, bytes);
	block_add(HOST_ALLOCATED, *memory, bytes, NULL);
	return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void *memory)
{
	ENTER("cuMemFreeHost", MEMORY_CALL | ACTS_ANYWAY);
	free_block(HOST_ALLOCATED, (uintptr_t)memory);
	return call.error;
}

static bool is_writable(uint64_t address, uint64_t bytes)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	uint64_t wanted_end = address + bytes;
	size_t capacity = 0;
	char *line = NULL;

	if (!maps)
		violation("cannot read /proc/self/maps: %m");
	while (address < wanted_end && getline(&line, &capacity, maps) > 0) {
		char *rest;
		uint64_t start = strtoull(line, &rest, 16), end = strtoull(rest + 1, &rest, 16);

		if (start <= address && address < end && !strncmp(rest, " rw", strlen(" rw")))
			address = end;
	}
	free(line);
	fclose(maps);
	return address >= wanted_end;
}

CUresult cuMemHostRegister(void *memory, size_t bytes, unsigned int flags)
{
	const struct fake_cuda_config *config = &fake.config;

	ENTER("cuMemHostRegister", MEMORY_CALL);
	if (!bytes || flags & ~(CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP))
		return CUDA_ERROR_INVALID_VALUE;
	if (is_known_memory((uintptr_t)memory, bytes))
		return CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
	if (!is_writable((uintptr_t)memory, bytes))
		return CUDA_ERROR_INVALID_VALUE;
	if ((config->largest_registration && bytes > config->largest_registration) ||
	    (config->most_registered && fake.stats.pinned_bytes + bytes > config->most_registered))
		return CUDA_ERROR_OUT_OF_MEMORY;
	block_add(REGISTERED, memory, bytes, NULL);
	return CUDA_SUCCESS;
}

CUresult cuMemHostUnregister(void *memory)
{
	struct block *block;

	ENTER("cuMemHostUnregister", MEMORY_CALL | ACTS_ANYWAY);
	block = block_starting(REGISTERED, (uintptr_t)memory);
	if (!block)
		return CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED;
	block_remove(block);
	return call.error;
}

static bool is_granular(uint64_t value)
{
	return value % fake.config.granularity == 0;
}

static CUresult check_properties(const CUmemAllocationProp *properties)
{
	if (fake.config.no_vmm == 1)
		return CUDA_ERROR_NOT_SUPPORTED;
	if (properties->type != CU_MEM_ALLOCATION_TYPE_PINNED ||
	    properties->location.type != CU_MEM_LOCATION_TYPE_DEVICE ||
	    (uint64_t)properties->location.id >= fake.config.gpus ||
	    (properties->allocFlags.gpuDirectRDMACapable && fake.config.no_dma_buf))
		return CUDA_ERROR_INVALID_VALUE;
	return CUDA_SUCCESS;
}

CUresult cuMemGetAllocationGranularity(size_t *granularity, const CUmemAllocationProp *properties,
				       CUmemAllocationGranularity_flags option)
{
	ENTER("cuMemGetAllocationGranularity", 0);
	(void)option;
	*granularity = fake.config.granularity;
	return check_properties(properties);
}

CUresult cuMemAddressReserve(CUdeviceptr *address, size_t bytes, size_t alignment, CUdeviceptr hint,
			     unsigned long long flags)
{
	ENTER("cuMemAddressReserve", ADDRESS_CALL);
	if (fake.config.no_vmm)
		return CUDA_ERROR_NOT_SUPPORTED;
	if (!bytes || !is_granular(bytes | hint) || alignment > ADDRESS_ALIGNMENT || flags)
		return CUDA_ERROR_INVALID_VALUE;
	*address = block_add(RESERVED, map_aligned(bytes, PROT_NONE), bytes, NULL);
	return CUDA_SUCCESS;
}

CUresult cuMemAddressFree(CUdeviceptr address, size_t bytes)
{
	struct block *reservation;

	ENTER("cuMemAddressFree", ADDRESS_CALL | ACTS_ANYWAY);
	reservation = block_starting(RESERVED, address);
	if (!reservation || reservation->bytes != bytes || overlapping(&blocks, address, bytes))
		violation("%#llx is not a whole reservation with nothing mapped in it", address);
	block_remove(reservation);
	return call.error;
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t bytes,
		     const CUmemAllocationProp *properties, unsigned long long flags)
{
	struct physical *physical;
	CUresult error;

	ENTER("cuMemCreate", MEMORY_CALL);
	error = check_properties(properties);
	if (error || !bytes || !is_granular(bytes) || flags)
		return error ? error : CUDA_ERROR_INVALID_VALUE;
	physical = physical_create(&fake.contexts[properties->location.id], bytes);
	if (!physical)
		return CUDA_ERROR_OUT_OF_MEMORY;
	tsearch(physical, &handles, compare_pointers);
	fake.stats.resources++;
	*handle = (uintptr_t)physical;
	return CUDA_SUCCESS;
}

static struct physical *physical_of(CUmemGenericAllocationHandle handle)
{
	if (!tfind((void *)handle, &handles, compare_pointers))
		violation("%#llx is not a live handle of memory", handle);
	return (struct physical *)handle;
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle)
{
	struct physical *physical;

	ENTER("cuMemRelease", MEMORY_CALL | ACTS_ANYWAY);
	physical = physical_of(handle);
	tdelete(physical, &handles, compare_pointers);
	physical_drop(physical);
	fake.stats.resources--;
	return call.error;
}

CUresult cuMemMap(CUdeviceptr address, size_t bytes, size_t offset,
		  CUmemGenericAllocationHandle handle, unsigned long long flags)
{
	struct physical *physical;
	struct block *reservation;

	ENTER("cuMemMap", MEMORY_CALL);
	physical = physical_of(handle);
	reservation = overlapping(&reservations, address, 1);
	if (offset || flags || !is_granular(address) || bytes != physical->bytes || !reservation ||
	    address + bytes > reservation->address + reservation->bytes ||
	    overlapping(&blocks, address, bytes))
		return CUDA_ERROR_INVALID_VALUE;
	physical->references++;
	block_add(MAPPED, (void *)address, bytes, physical);
	return CUDA_SUCCESS;
}

static bool is_whole_mappings(uint64_t address, uint64_t bytes)
{
	uint64_t end = address + bytes;
	struct block *block;

	while (address < end && (block = block_starting(MAPPED, address)))
		address += block->bytes;
	return bytes && address == end;
}

static CUresult set_access(struct block *block, const CUmemAccessDesc *access)
{
	uint64_t gpu = access->location.id;

	if (access->location.type != CU_MEM_LOCATION_TYPE_DEVICE)
		return CUDA_ERROR_INVALID_VALUE;
	if (gpu >= fake.config.gpus ||
	    (fake.config.no_peers && &fake.contexts[gpu] != block->physical->context))
		return CUDA_ERROR_INVALID_DEVICE;
	block->open_to &= ~(1U << gpu);
	block->open_to |= (access->flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE) << gpu;
	return CUDA_SUCCESS;
}

CUresult cuMemSetAccess(CUdeviceptr address, size_t bytes, const CUmemAccessDesc *access,
			size_t count)
{
	ENTER("cuMemSetAccess", MEMORY_CALL);
	if (!count || !is_whole_mappings(address, bytes))
		return CUDA_ERROR_INVALID_VALUE;
	for (uint64_t end = address + bytes; address < end;) {
		struct block *block = block_at(address);

		for (size_t i = 0; i < count; i++) {
			CUresult error = set_access(block, &access[i]);

			if (error)
				return error;
		}
		address += block->bytes;
	}
	return CUDA_SUCCESS;
}

CUresult cuMemUnmap(CUdeviceptr address, size_t bytes)
{
	ENTER("cuMemUnmap", MEMORY_CALL | ACTS_ANYWAY);
	if (!is_whole_mappings(address, bytes))
		violation("what is unmapped at %#llx is not whole mappings", address);
	for (uint64_t end = address + bytes; address < end;) {
		struct block *block = block_at(address);

		address += block->bytes;
		block_remove(block);
	}
	return call.error;
}

CUresult cuPointerGetAttribute(void *value, CUpointer_attribute attribute, CUdeviceptr address)
{
	struct block *block;

	ENTER("cuPointerGetAttribute", 0);
	block = block_at(address);
	if (!block)
		return CUDA_ERROR_INVALID_VALUE;
	if (attribute == CU_POINTER_ATTRIBUTE_MEMORY_TYPE)
		*(unsigned int *)value =
			block->physical ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST;
	else if (attribute == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL)
		*(int *)value =
			block->physical ? (int)(block->physical->context - fake.contexts) : 0;
	else if (attribute != CU_POINTER_ATTRIBUTE_ACCESS_FLAGS &&
		 attribute != CU_POINTER_ATTRIBUTE_DEVICE_POINTER)
		violation("attribute %d of a pointer is not modelled", attribute);
	else if (!current_context())
		return CUDA_ERROR_INVALID_CONTEXT;
	else if (attribute == CU_POINTER_ATTRIBUTE_ACCESS_FLAGS)
		*(unsigned int *)value =
			block_is_open(block) ? CU_POINTER_ATTRIBUTE_ACCESS_FLAG_READWRITE : 0;
	else if (block_is_open(block))
		*(CUdeviceptr *)value = address;
	else
		return CUDA_ERROR_INVALID_VALUE;
	return CUDA_SUCCESS;
}

/* Of one mapping, and not of its reservation. */
CUresult cuMemGetAddressRange(CUdeviceptr *start, size_t *bytes, CUdeviceptr address)
{
	struct block *block;

	ENTER("cuMemGetAddressRange", CONTEXT);
	block = block_at(address);
	if (!block)
		return CUDA_ERROR_NOT_FOUND;
	*start = block->address;
	*bytes = block->bytes;
	return CUDA_SUCCESS;
}

/* A memfd with the bytes as they are now stands in for the dma-buf. */
CUresult cuMemGetHandleForAddressRange(void *handle, CUdeviceptr address, size_t bytes,
				       CUmemRangeHandleType type, unsigned long long flags)
{
	int fd;

	ENTER("cuMemGetHandleForAddressRange", CONTEXT | UNSAFE);
	if (fake.config.no_dma_buf)
		return fake.config.no_dma_buf == 1 ? CUDA_ERROR_NOT_SUPPORTED
						   : CUDA_ERROR_INVALID_VALUE;
	if (type != CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD || flags || !bytes ||
	    (address | bytes) % (uint64_t)getpagesize())
		return CUDA_ERROR_INVALID_VALUE;
	fd = memfd_create("fake-dma-buf", 0);
	for (uint64_t end = address + bytes; address < end; address += bytes) {
		struct block *block = block_at(address);

		if (!block || !block->physical) {
			close(fd);
			return CUDA_ERROR_INVALID_VALUE;
		}
		bytes = min_u64(end, block->address + block->bytes) - address;
		if (write(fd, block_bytes(block, address, bytes), bytes) != (ssize_t)bytes)
			violation("cannot fill a memfd: %m");
	}
	*(int *)handle = fd;
	return CUDA_SUCCESS;
}
