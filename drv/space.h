/* SPDX-License-Identifier: MIT */
/* Host address space that is reserved once and then grows and shrinks at its top. */
#ifndef DRV_SPACE_H
#define DRV_SPACE_H

#include <stdint.h>

#include "base/numbers.h"

#define SPACE_HUGE_PAGE (2 * MIB)

static inline void *pointer_to(uint64_t address)
{
	return (void *)(uintptr_t)address; /* NOLINT(performance-no-int-to-ptr) */
}

uint64_t space_page_bytes(void);
uint64_t space_physical_bytes(void);

/* The range will use huge pages, from `numa_node` unless that is -1, and no child inherits it. */
int space_reserve(uint64_t bytes, int numa_node, uint64_t *address);
void space_unreserve(uint64_t address, uint64_t bytes);

/* These act on the top of what is in use, which may end anywhere in a page. Neither touches it. */
int space_map(uint64_t address, uint64_t bytes);
int space_unmap(uint64_t address, uint64_t bytes);

#endif
