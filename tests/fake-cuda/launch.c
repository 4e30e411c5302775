// SPDX-License-Identifier: MIT
/* Modules and kernels. PTX only says which kernels there are: what runs is kernels.c. */
#include <inttypes.h>
#include <stdio.h>

#include "tests/fake-cuda/fake.h"
#include "tests/fake-cuda/kernel.h"

#define MODULE_ALIVE UINT64_C(0x6d6f64756c65)
#define MOST_THREADS 1024
#define WINDOW_BYTES (2 * MIB)
#define WARP_THREADS 32
#define SECTOR_BYTES 32
#define SECTOR_BITS 14

/* Like streams, these two are never freed. */
struct CUmod_st {
	uint64_t magic;
	CUcontext context;
	char *text;
	CUfunction functions;
	CUmodule next;
};

struct CUfunc_st {
	CUmodule module;
	const struct kernel *kernel;
	CUfunction next;
};

/* A part of a block that the running kernel has used, and so may use again without the lock. */
struct window {
	struct block *block;
	uint64_t address;
	uint64_t bytes;
	char *data;
};

/* What the running kernel would have taken on a GPU. */
struct cost {
	uint64_t ns;
	bool polls_host;
	uint64_t link_bytes[DIRECTIONS];
	uint64_t warp;
	uint64_t *sectors; /* those that the warp has used, hashed; NULL unless the link is real */
};

_Thread_local struct dimension gridDim, blockDim, blockIdx, threadIdx;

static _Thread_local struct window windows[8];
static _Thread_local size_t windows_opened;
static _Thread_local struct cost cost;
static struct kernel *kernels;
static CUmodule modules;

void kernel_register(struct kernel *kernel)
{
	kernel->next = kernels;
	kernels = kernel;
}

static CUmodule module_of(CUmodule handle)
{
	if (!handle || handle->magic != MODULE_ALIVE)
		violation("%p is not a live module", (void *)handle);
	return handle;
}

/* A driver for CUDA 12.0 knows PTX up to 8.0, and one for 13.0 up to 9.0. */
static CUresult check_ptx(const char *text)
{
	const char *line = strstr(text, "\n.version ");
	uint64_t major, minor;
	char *rest;

	if (!line)
		return CUDA_ERROR_INVALID_IMAGE;
	major = strtoull(line + strlen("\n.version "), &rest, 10);
	minor = strtoull(rest + (*rest == '.'), NULL, 10);
	if ((major + 4) * 1000 + minor * 10 > fake.config.version)
		return CUDA_ERROR_UNSUPPORTED_PTX_VERSION;
	return CUDA_SUCCESS;
}

/* Loading may wait for every kernel that is running. */
CUresult cuModuleLoadData(CUmodule *module, const void *image)
{
	size_t bytes = strlen(image) + 1;
	CUresult error;

	ENTER("cuModuleLoadData", CONTEXT | UNSAFE | BLOCKS);
	error = check_ptx(image) ?: context_wait(current_context());
	if (error)
		return error;
	*module = must_allocate(1, sizeof(**module));
	**module =
		(struct CUmod_st){ MODULE_ALIVE, current_context(),
				   memcpy(must_allocate(bytes, 1), image, bytes), NULL, modules };
	modules = *module;
	fake.stats.resources++;
	return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule module)
{
	ENTER("cuModuleUnload", CONTEXT | UNSAFE | BLOCKS | ACTS_ANYWAY);
	module_of(module)->magic = 0;
	context_wait(module->context);
	fake.stats.resources--;
	return call.error;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name)
{
	const struct kernel *kernel = kernels;
	char entry[256];

	ENTER("cuModuleGetFunction", CONTEXT);
	snprintf(entry, sizeof(entry), ".entry %s(", name);
	if (!strstr(module_of(module)->text, entry))
		return CUDA_ERROR_NOT_FOUND;
	while (kernel && strcmp(kernel->name, name) != 0)
		kernel = kernel->next;
	if (!kernel)
		violation("the source of %s is not in tests/fake-cuda/kernels.c", name);
	*function = must_allocate(1, sizeof(**function));
	**function = (struct CUfunc_st){ module, kernel, module->functions };
	module->functions = *function;
	return CUDA_SUCCESS;
}

struct launch *launch_copy(const struct launch *launch, const void *argument)
{
	size_t bytes = launch->function->kernel->argument_bytes;
	struct launch *copy = must_allocate(1, sizeof(*copy) + bytes);

	*copy = (struct launch){ launch->function, launch->blocks, launch->threads };
	memcpy(copy->argument, argument, bytes);
	return copy;
}

void launch_submit(CUstream stream, struct launch *launch)
{
	struct work *work = must_allocate(1, sizeof(*work));
	uint64_t ns = 0;

	module_of(launch->function->module);
	*work = (struct work){ .kind = WORK_KERNEL, .owned = launch };
	if (!strcmp(launch->function->kernel->name, "scatter"))
		ns = copy_by_kernel(work, (const struct scatter_job *)launch->argument);
	engine_submit(stream, work, ns);
}

CUresult cuLaunchKernel(CUfunction function, unsigned int blocks, unsigned int blocks_y,
			unsigned int blocks_z, unsigned int threads, unsigned int threads_y,
			unsigned int threads_z, unsigned int shared_bytes, CUstream handle,
			void **arguments, void **extra)
{
	struct launch *launch;
	CUstream stream;
	CUresult error;

	ENTER("cuLaunchKernel", CONTEXT | QUEUES);
	if (blocks_y != 1 || blocks_z != 1 || threads_y != 1 || threads_z != 1 || shared_bytes ||
	    extra)
		violation("only launches in one dimension, with no shared memory, are modelled");
	if (!function || module_of(function->module)->context != current_context())
		return CUDA_ERROR_INVALID_HANDLE;
	if (!blocks || !threads || threads > MOST_THREADS || !arguments)
		return CUDA_ERROR_INVALID_VALUE;
	stream = stream_for_work(handle, &error);
	if (error)
		return error;
	launch = launch_copy(&(struct launch){ function, blocks, threads }, arguments[0]);
	if (stream)
		launch_submit(stream, launch);
	else
		capture_add(stream_of(handle),
			    (struct node){ .kind = NODE_KERNEL, .owned = launch });
	return CUDA_SUCCESS;
}

static void window_close(struct window *window)
{
	if (window->block)
		window->block->users--;
	*window = (struct window){ 0 };
}

/* Without the lock. */
static struct window *window_at(uint64_t address)
{
	uint64_t start = align_down(address, WINDOW_BYTES), end = start + WINDOW_BYTES;
	struct window *window;
	struct block *block;

	for (window = windows; window < windows + ARRAY_SIZE(windows); window++) {
		if (address - window->address < window->bytes)
			return window;
	}
	pthread_mutex_lock(&fake.lock);
	block = block_at(address);
	if (!block || !block_is_open(block))
		violation("a kernel uses %#" PRIx64 ", which its GPU cannot reach", address);
	start = max_u64(start, block->address);
	end = min_u64(end, block->address + block->bytes);
	window = &windows[windows_opened++ % ARRAY_SIZE(windows)];
	window_close(window);
	*window = (struct window){ block, start, end - start,
				   block_bytes(block, start, end - start) };
	block->users++;
	pthread_mutex_unlock(&fake.lock);
	return window;
}

/* A sector crosses the link whole, and once for all the threads of a warp. */
static void count_sectors(uint64_t address, size_t bytes, int direction)
{
	for (uint64_t at = align_down(address, SECTOR_BYTES); at < address + bytes;
	     at += SECTOR_BYTES) {
		uint64_t tag = (at + direction + (cost.warp << 48)) * UINT64_C(0x9e3779b97f4a7c15);
		uint64_t *seen = &cost.sectors[tag >> (64 - SECTOR_BITS)];

		cost.link_bytes[direction] += *seen == tag ? 0 : SECTOR_BYTES;
		*seen = tag;
	}
}

void kernel_takes(uint64_t ns)
{
	cost.ns = max_u64(cost.ns, ns);
}

void *kernel_memory(uint64_t address, size_t bytes, size_t alignment, enum kernel_access access)
{
	const struct window *window = window_at(address);
	uint64_t offset = address - window->address;

	if (address & (alignment - 1) || offset + bytes > window->bytes)
		violation("a kernel's %zu bytes at %#" PRIx64 " are misaligned, or pass an end",
			  bytes, address);
	if (access == KERNEL_POLLS)
		cost.polls_host = true;
	else if (cost.sectors && !window->block->physical)
		count_sectors(address, bytes, access == KERNEL_READS ? UPLOAD : DOWNLOAD);
	return window->data + offset;
}

/* A GPU starts threads in any order, so this takes the one that a kernel least expects. */
uint64_t launch_run(const struct launch *launch, uint64_t start)
{
	const struct kernel *kernel = launch->function->kernel;
	CUcontext context = launch->function->module->context;
	unsigned int blocks = launch->blocks - !!fake.config.lost_block;
	uint64_t end;

	cost = (struct cost){ 0 };
	if (fake.config.real_link)
		cost.sectors = must_allocate(1 << SECTOR_BITS, sizeof(*cost.sectors));
	this_thread.contexts[0] = context;
	this_thread.depth = 1;
	gridDim.x = launch->blocks;
	blockDim.x = launch->threads;
	pthread_mutex_unlock(&fake.lock);
	for (blockIdx.x = blocks; blockIdx.x--;) {
		for (threadIdx.x = blockDim.x; threadIdx.x--;) {
			kernel->run(launch->argument);
			cost.warp += threadIdx.x % WARP_THREADS == 0;
		}
	}
	pthread_mutex_lock(&fake.lock);
	for (size_t i = 0; i < ARRAY_SIZE(windows); i++)
		window_close(&windows[i]);
	free(cost.sectors);

	/* The CPU's time says nothing of a GPU's, unless the kernel has waited for the host. */
	end = max_u64(start + cost.ns, cost.polls_host ? clock_now() : 0);
	for (int direction = UPLOAD; direction <= DOWNLOAD; direction++) {
		uint64_t bytes = cost.link_bytes[direction];

		end = max_u64(end, timeline_use_link(context, direction, start,
						     timeline_link_ns(direction, bytes, !!bytes)));
	}
	return end;
}
