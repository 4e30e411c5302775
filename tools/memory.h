/* SPDX-License-Identifier: MIT */
#ifndef TOOLS_MEMORY_H
#define TOOLS_MEMORY_H

#include <stdint.h>

/*
 * The host memory that this process could take now: the least of the system's and of what each
 * cgroup above it has left. The page cache counts as free. UINT64_MAX if nothing says.
 */
uint64_t memory_available(void);

#endif
