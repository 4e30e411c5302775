/* SPDX-License-Identifier: MIT */
/* What only tools/developer/vramp has. In the installed command each of these functions is NULL. */
#ifndef TOOLS_BENCH_DEVELOPER_H
#define TOOLS_BENCH_DEVELOPER_H

#include "tools/bench/bench.h"

/*
 * libvramp's heap allocations since the first call, on any thread, and not those of a GPU's driver.
 * Make the first call before starting a cache.
 */
uint64_t allocations_seen(void) __attribute__((weak));

/* Adds the result for problems that are made to be hard for the packer's search. */
void bench_tilings(struct bench *bench, unsigned short random[3]) __attribute__((weak));

#endif
