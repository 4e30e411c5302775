/* SPDX-License-Identifier: MIT */
/* The CPU's half of drv/cuda/kernel.h. A kernel runs without the lock, one thread after another. */
#ifndef FAKE_CUDA_KERNEL_H
#define FAKE_CUDA_KERNEL_H

#include <sched.h>
#include <stddef.h>
#include <stdint.h>

#include "base/clock.h"

struct kernel {
	const char *name;
	void (*run)(const void *argument);
	size_t argument_bytes;
	struct kernel *next;
};

struct dimension {
	unsigned int x;
};

extern _Thread_local struct dimension gridDim, blockDim, blockIdx, threadIdx;

void kernel_register(struct kernel *kernel);
/* Aborts where a GPU would fault. */
void *kernel_memory(uint64_t address, size_t bytes, size_t alignment);

#define KERNEL(name, type, argument)                                                               \
	static void name(type argument);                                                           \
	static void run_##name(const void *bytes)                                                  \
	{                                                                                          \
		name(*(const type *)bytes);                                                        \
	}                                                                                          \
	__attribute__((constructor)) static void register_##name(void)                             \
	{                                                                                          \
		static struct kernel kernel = { #name, run_##name, sizeof(type), NULL };           \
                                                                                                   \
		kernel_register(&kernel);                                                          \
	}                                                                                          \
	static void name(const type argument)

#define AT(type, address) (*(type *)kernel_memory(address, sizeof(type), _Alignof(type)))

#define __device__ // NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

static inline uint64_t clock_ns(void)
{
	return clock_now();
}

static inline uint32_t flag_load(uint64_t address)
{
	sched_yield();
	return __atomic_load_n(&AT(uint32_t, address), __ATOMIC_SEQ_CST);
}

static inline void flag_store(uint64_t address, uint32_t value)
{
	__atomic_store_n(&AT(uint32_t, address), value, __ATOMIC_SEQ_CST);
}

#endif
