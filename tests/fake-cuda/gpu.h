/* SPDX-License-Identifier: MIT */
/* For suites that link to the fake driver and call it as an application would. */
#ifndef FAKE_CUDA_GPU_H
#define FAKE_CUDA_GPU_H

#include <cuda.h>
#include <cudaTypedefs.h>
#include <sys/mman.h>

#include "base/numbers.h"
#include "tests/fake-cuda/control.h"
#include "tests/support/test.h"

#define GPU_BYTES (64 * KIB)
#define GPU_CHUNK (2 * MIB)

#define assert_cuda(call) assert_int_equal(call, CUDA_SUCCESS)

/* GPU 0's context, which is current, and something of each kind in it. No work runs unasked. */
struct gpu {
	CUcontext context;
	CUstream streams[2];
	CUevent event;
	CUdeviceptr memory; /* GPU_BYTES of each */
	unsigned char *pinned;
};

extern const CUmemAllocationProp gpu_properties;

/* As CMocka's fixtures. The second checks that nothing is left. */
int gpu_set_up(void **state);
int gpu_tear_down(void **state);
#define GPU_TEST(test) cmocka_unit_test_setup_teardown(test, gpu_set_up, gpu_tear_down)

/* Gives the start of so many chunks of addresses, all mapped, but with no access yet. */
CUdeviceptr gpu_map(size_t chunks);
void gpu_grant(CUdeviceptr address, size_t chunks);
void gpu_unmap(CUdeviceptr address, size_t chunks);

/* Uploads the first byte of `pinned` to each of two targets, in one batch. */
CUresult gpu_batch(struct gpu *gpu, CUdeviceptr first, CUdeviceptr second, CUstream stream);

/* Ends the capture that the stream began, which must be valid. */
CUgraphExec gpu_instantiate(CUstream stream);

unsigned char gpu_peek(CUdeviceptr address);

#endif
