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

enum kernel_access {
	KERNEL_WRITES,
	KERNEL_READS,
	KERNEL_POLLS,
};

extern _Thread_local struct dimension gridDim, blockDim, blockIdx, threadIdx;

void kernel_register(struct kernel *kernel);
/* Aborts where a GPU would fault. */
void *kernel_memory(uint64_t address, size_t bytes, size_t alignment, enum kernel_access access);
/* In place of a loop that waits for the clock: the kernel lasts so long, and the CPU sleeps. */
void kernel_takes(uint64_t ns);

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

/* Host memory takes the link's time: as an upload if the type is const, or else as a download. */
#define AT(type, address)                                                                          \
	(*(type *)kernel_memory(                                                                   \
		address, sizeof(type), _Alignof(type),                                             \
		__builtin_types_compatible_p(__typeof__(type) *, __typeof__(type) const *)         \
			? KERNEL_READS                                                             \
			: KERNEL_WRITES))

#define __device__ // NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

static inline uint64_t clock_ns(void)
{
	return clock_now();
}

static inline uint32_t flag_load(uint64_t address)
{
	sched_yield();
	return __atomic_load_n((uint32_t *)kernel_memory(address, 4, 4, KERNEL_POLLS),
			       __ATOMIC_SEQ_CST);
}

static inline void flag_store(uint64_t address, uint32_t value)
{
	__atomic_store_n(&AT(uint32_t, address), value, __ATOMIC_SEQ_CST);
}

#endif
