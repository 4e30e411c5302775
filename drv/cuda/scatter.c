// SPDX-License-Identifier: MIT
/* Loading, checking and launching scatter_kernel.cu. */
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/numbers.h"
#include "drv/cuda/context.h"
#include "drv/cuda/kernel.h"
#include "drv/cuda/scatter_kernel.h"
#include "drv/mapping.h"

/* They keep 128 KiB in flight to cover the link's latency, and leave most of the GPU free. */
#define BLOCKS 32
#define THREADS 256

#define CHECK_BLOCKS 3
#define CHECK_PIECES 16
#define CHECK_BYTES (32 * KIB) /* twice this is a whole number of pages */

EMBED_PTX(scatter_ptx, "drv/cuda/scatter_kernel.ptx");

/* A copy engine is faster for longer ones, the more so if the kernel must go byte by byte. */
bool cuda_suits_kernel(const struct copy *copy)
{
	return copy->bytes <= ((copy->target | copy->source) % 16 ? 4 : 28) * KIB &&
	       !(copy->source >> SCATTER_SOURCE_BITS);
}

static int launch(struct cuda *cuda, uint64_t stream, const struct copy *copies, size_t count,
		  unsigned int blocks)
{
	struct scatter_job job = { 0 };

	for (size_t i = 0; i < count; i++)
		job.pieces[i] = (struct scatter_piece){ copies[i].target, copies[i].source,
							copies[i].bytes };
	return CUDA_RUN(cuda, LaunchKernel, cuda->scatter, min_u64(count, blocks), 1, 1, THREADS, 1,
			1, 0, pointer_to(stream), (void *[]){ &job }, NULL);
}

int cuda_stream_scatter(void *state, uint64_t stream, const struct copy *copies, size_t count)
{
	int ret = 0;

	for (size_t i = 0; !ret && i < count; i += SCATTER_PIECES)
		ret = launch(state, stream, copies + i, min_u64(count - i, SCATTER_PIECES), BLOCKS);
	return ret;
}

/* From one half of pinned memory to the other, so that it takes none of the GPU's. */
static int check_kernel(struct cuda *cuda, char *memory)
{
	char *target = memory + CHECK_BYTES;
	struct copy copies[CHECK_PIECES];
	bool wrong = false;
	int ret;

	for (size_t i = 0; i < CHECK_BYTES; i++)
		memory[i] = (char)(i % 251 + 1);
	memset(target, 0, CHECK_BYTES);
	/* Aligned and not, and a last one that takes each thread several turns. */
	for (size_t i = 0; i < CHECK_PIECES; i++)
		copies[i] = (struct copy){ (uintptr_t)target + 192 * i + i % 3,
					   (uintptr_t)memory + 128 * i, 11 * i + 1 };
	copies[CHECK_PIECES - 1].bytes = 8 * KIB + 23;
	ret = launch(cuda, cuda->own_stream, copies, CHECK_PIECES, CHECK_BLOCKS)
		      ?: CUDA_RUN(cuda, StreamSynchronize, pointer_to(cuda->own_stream));
	/* It may be running yet, and its memory is about to go. */
	if (ret)
		return cuda_settle(cuda) ?: ret;
	for (const struct copy *copy = copies; copy < copies + CHECK_PIECES; copy++) {
		wrong |= !!memcmp(pointer_to(copy->target), pointer_to(copy->source), copy->bytes);
		memset(pointer_to(copy->target), 0, copy->bytes);
	}
	for (size_t i = 0; i < CHECK_BYTES; i++)
		wrong |= target[i] != 0;
	return wrong ? fail(ENOTSUP, "the kernel gave wrong bytes in its check") : 0;
}

int cuda_scatter_load(struct cuda *cuda)
{
	CUmodule module;
	char *memory;
	int ret = CUDA_RUN(cuda, ModuleLoadData, &module, scatter_ptx);

	if (ret)
		return ret;
	cuda->module = module;
	memory = aligned_alloc(mapping_page_bytes(), 2 * CHECK_BYTES);
	if (!memory)
		return fail_no_memory();
	ret = CUDA_RUN(cuda, ModuleGetFunction, &cuda->scatter, module, "scatter")
		      ?: cuda_pin(cuda, (uintptr_t)memory, 2 * CHECK_BYTES);
	if (!ret) {
		ret = check_kernel(cuda, memory);
		ret = cuda_unpin(cuda, (uintptr_t)memory) ?: ret;
	}
	free(memory);
	return ret;
}
