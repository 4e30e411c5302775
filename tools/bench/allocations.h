/* SPDX-License-Identifier: MIT */
/* Counts the heap allocations of libvramp, on any thread, and not those of a GPU's driver. */
#ifndef TOOLS_BENCH_ALLOCATIONS_H
#define TOOLS_BENCH_ALLOCATIONS_H

#include <stdint.h>

/* Lasts until the process ends. Call it before starting a cache. */
void allocations_watch(void);
uint64_t allocations_seen(void);

#endif
