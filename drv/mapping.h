/* SPDX-License-Identifier: MIT */
/* Host address space that is reserved once and then grows and shrinks at its top. */
#ifndef DRV_MAPPING_H
#define DRV_MAPPING_H

#include <stdbool.h>
#include <stdint.h>

#include "base/numbers.h"

#define MAPPING_HUGE_PAGE (2 * MIB)

static inline void *pointer_to(uint64_t address)
{
	return (void *)(uintptr_t)address;
}

uint64_t mapping_page_bytes(void);
uint64_t mapping_physical_bytes(void);
/* A moment's reading of what could be had without swapping. */
uint64_t mapping_available_bytes(void);
/* Whether RLIMIT_AS is set, so that even unused addresses are taken from the program. */
bool mapping_is_limited(void);

/* The range will use huge pages, from `numa_node` unless that is -1, and no child inherits it. */
int mapping_reserve(uint64_t bytes, int numa_node, uint64_t *address);
/* The same, far from other mappings, so that it can very likely be extended to `most`. */
int mapping_reserve_apart(uint64_t bytes, uint64_t most, int numa_node, uint64_t *address);
/* Reserves the addresses that follow a range, if they are free. */
int mapping_extend(uint64_t address, uint64_t bytes, int numa_node);
/* A whole range, or its top. */
void mapping_unreserve(uint64_t address, uint64_t bytes);

/* These act on the top of what is in use, which may end anywhere in a page. Neither touches it. */
int mapping_map(uint64_t address, uint64_t bytes);
int mapping_unmap(uint64_t address, uint64_t bytes);
/* Only saves time later, so a kernel before 5.14 is left to do it page by page. */
void mapping_populate(uint64_t address, uint64_t bytes);

#endif
