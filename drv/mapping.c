// SPDX-License-Identifier: MIT
#include "drv/mapping.h"

#include <inttypes.h>
#include <limits.h>
#include <numaif.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <vramp/common.h>

#include "base/error.h"

#define LONG_BITS (sizeof(long) * CHAR_BIT)
#define MOST_NUMA_NODES 1024

uint64_t mapping_page_bytes(void)
{
	return (uint64_t)sysconf(_SC_PAGESIZE);
}

uint64_t mapping_physical_bytes(void)
{
	return (uint64_t)sysconf(_SC_PHYS_PAGES) * mapping_page_bytes();
}

uint64_t mapping_available_bytes(void)
{
	return min_u64(mapping_physical_bytes(), vramp_available_memory());
}

static uint64_t page_end(uint64_t address)
{
	return align_up(address, mapping_page_bytes());
}

/* Only a preference, which containers often forbid: far memory is slower, but it works. */
static void prefer_node(void *start, uint64_t bytes, int node)
{
	unsigned long mask[MOST_NUMA_NODES / LONG_BITS] = { 0 };

	if (node < 0 || node >= MOST_NUMA_NODES - 1)
		return;
	mask[node / LONG_BITS] = 1UL << (node % LONG_BITS);
	mbind(start, bytes, MPOL_PREFERRED, mask, MOST_NUMA_NODES, 0);
}

int mapping_reserve(uint64_t bytes, int numa_node, uint64_t *address)
{
	uint64_t length = page_end(bytes), head;
	char *start = mmap(NULL, length + MAPPING_HUGE_PAGE, PROT_NONE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (start == MAP_FAILED)
		return fail(ENOMEM,
			    "cannot reserve %" PRIu64 " bytes of addresses: %m; check ulimit -v",
			    bytes);
	head = align_up((uintptr_t)start, MAPPING_HUGE_PAGE) - (uintptr_t)start;
	if (head)
		munmap(start, head);
	start += head;
	munmap(start + length, MAPPING_HUGE_PAGE - head);

	/* A fork would make the pages copy-on-write, and part them from the DMA aimed at them. */
	madvise(start, length, MADV_DONTFORK);
	madvise(start, length, MADV_HUGEPAGE);
	prefer_node(start, length, numa_node);
	*address = (uintptr_t)start;
	return 0;
}

void mapping_unreserve(uint64_t address, uint64_t bytes)
{
	munmap(pointer_to(address), page_end(bytes));
}

int mapping_map(uint64_t address, uint64_t bytes)
{
	uint64_t start = page_end(address);

	if (mprotect(pointer_to(start), page_end(address + bytes) - start, PROT_READ | PROT_WRITE))
		return fail(ENOMEM,
			    "the system refused %" PRIu64 " bytes of memory: %m; lower the budget",
			    bytes);
	return 0;
}

int mapping_unmap(uint64_t address, uint64_t bytes)
{
	uint64_t start = page_end(address);
	uint64_t length = page_end(address + bytes) - start;

	/* Under mlockall() the kernel keeps pages until they are unlocked. */
	munlock(pointer_to(start), length);
	if (madvise(pointer_to(start), length, MADV_DONTNEED) ||
	    mprotect(pointer_to(start), length, PROT_NONE))
		return fail(ENOMEM, "cannot give %" PRIu64 " bytes back to the system: %m", bytes);
	return 0;
}
