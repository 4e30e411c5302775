// SPDX-License-Identifier: MIT
#include "drv/mapping.h"

#include <inttypes.h>
#include <limits.h>
#include <numaif.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>
#include <vramp/common.h>

#include "base/error.h"

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23 /* glibc has it from 2.35 on */
#endif

#define LONG_BITS (sizeof(long) * CHAR_BIT)
#define MOST_NUMA_NODES 1024
#define MOST_PLACES 256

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

bool mapping_is_limited(void)
{
	struct rlimit limit;

	return !getrlimit(RLIMIT_AS, &limit) && limit.rlim_cur != RLIM_INFINITY;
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

static char *map_nothing(uint64_t hint, uint64_t length)
{
	return mmap(pointer_to(hint), length, PROT_NONE,
		    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
}

static int fail_to_reserve(uint64_t bytes)
{
	return fail(ENOMEM, "cannot reserve %" PRIu64 " bytes of addresses: %m; check ulimit -v",
		    bytes);
}

static void advise(void *start, uint64_t length, int numa_node)
{
	/* A fork would make the pages copy-on-write, and part them from the DMA aimed at them. */
	madvise(start, length, MADV_DONTFORK);
	madvise(start, length, MADV_HUGEPAGE);
	prefer_node(start, length, numa_node);
}

int mapping_reserve(uint64_t bytes, int numa_node, uint64_t *address)
{
	uint64_t length = page_end(bytes), head;
	char *start = map_nothing(0, length + MAPPING_HUGE_PAGE);

	if (start == MAP_FAILED)
		return fail_to_reserve(bytes);
	head = align_up((uintptr_t)start, MAPPING_HUGE_PAGE) - (uintptr_t)start;
	if (head)
		munmap(start, head);
	start += head;
	munmap(start + length, MAPPING_HUGE_PAGE - head);
	advise(start, length, numa_node);
	*address = (uintptr_t)start;
	return 0;
}

/* False, with errno, if the addresses are refused or taken. */
static bool reserve_at(uint64_t address, uint64_t length, int numa_node)
{
	char *start = map_nothing(address, length);

	if (start == pointer_to(address)) {
		advise(start, length, numa_node);
		return true;
	}
	if (start != MAP_FAILED) {
		munmap(start, length);
		errno = EEXIST;
	}
	return false;
}

/*
 * The kernel hands addresses out downwards from near the stack. Halfway down to 0 nothing is in use
 * but other such ranges, each at a multiple of the stride.
 */
int mapping_reserve_apart(uint64_t bytes, uint64_t most, int numa_node, uint64_t *address)
{
	uint64_t stride = align_up(max_u64(most, mapping_physical_bytes()), GIB);
	uint64_t place = (uintptr_t)__builtin_frame_address(0) / 2 / stride;

	for (int tries = 0; place && tries < MOST_PLACES; tries++, place--) {
		if (reserve_at(place * stride, page_end(bytes), numa_node)) {
			*address = place * stride;
			return 0;
		}
		if (errno != EEXIST)
			return fail_to_reserve(bytes);
	}
	return mapping_reserve(bytes, numa_node, address);
}

int mapping_extend(uint64_t address, uint64_t bytes, int numa_node)
{
	uint64_t start = page_end(address), length = page_end(address + bytes) - start;

	return !length || reserve_at(start, length, numa_node) ? 0 : fail_to_reserve(bytes);
}

void mapping_unreserve(uint64_t address, uint64_t bytes)
{
	uint64_t start = page_end(address), length = page_end(address + bytes) - start;

	if (length)
		munmap(pointer_to(start), length);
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

void mapping_populate(uint64_t address, uint64_t bytes)
{
	madvise(pointer_to(address), bytes, MADV_POPULATE_WRITE);
}
