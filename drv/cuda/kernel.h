/* SPDX-License-Identifier: MIT */
/*
 * What a kernel's source may use, so that it compiles both as CUDA C and, for the fake driver, as
 * C. tests/fake-cuda/kernel.h is the other half, and doc/kernels.md has the rules.
 */
#ifndef DRV_CUDA_KERNEL_H
#define DRV_CUDA_KERNEL_H

#include <stdint.h>

/* Puts a committed PTX file, named from the top of the tree, into a C program as a string. */
#define EMBED_PTX(name, path)                                                                      \
	__asm__(".pushsection .rodata\n" #name ":\n.incbin \"" path "\"\n.byte 0\n.popsection");   \
	extern const char(name)[] __attribute__((visibility("hidden")))

#ifdef __CUDACC__

/* A kernel takes one argument, by value. */
#define KERNEL(name, type, argument) extern "C" __global__ void name(const type argument)

/* What lies at a device address. */
#define AT(type, address) (*(type *)(address))

static inline __device__ uint64_t clock_ns(void)
{
	uint64_t ns;

	asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(ns));
	return ns;
}

/* A word that the host uses while the kernel runs. Later reads do not pass a load. */
static inline __device__ uint32_t flag_load(uint64_t address)
{
	uint32_t value = AT(volatile uint32_t, address);

	__threadfence_system();
	return value;
}

static inline __device__ void flag_store(uint64_t address, uint32_t value)
{
	__threadfence_system();
	AT(volatile uint32_t, address) = value;
	__threadfence_system();
}

#endif

#endif
