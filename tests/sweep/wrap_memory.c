// SPDX-License-Identifier: MIT
/* Allocations and mappings: failing them, and counting those that are alive. */
#include <errno.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/numbers.h"
#include "tests/sweep/fault.h"

#define MOST_BLOCKS 8192
#define REFUSED(call) fault_strikes(FAULT_MEMORY, call, ENOMEM)
#define MAPPING_REFUSED(call) (REFUSED(call) || fault_strikes(FAULT_MAPPING, call, ENOMEM))

/* A set, since the library also frees what the C library made. Inverted, so as to hide no leak. */
static _Atomic uintptr_t blocks[MOST_BLOCKS];
static _Atomic int64_t mapped_bytes;

static bool replace(const void *near, uintptr_t old, uintptr_t new)
{
	for (size_t i = 0; i < MOST_BLOCKS; i++) {
		_Atomic uintptr_t *slot = &blocks[((uintptr_t)near / 16 + i) % MOST_BLOCKS];
		uintptr_t seen = atomic_load_explicit(slot, memory_order_relaxed);

		if (seen == old &&
		    atomic_compare_exchange_strong_explicit(slot, &seen, new, memory_order_relaxed,
							    memory_order_relaxed))
			return true;
	}
	return false;
}

static void *remember(void *block)
{
	if (block && !replace(block, 0, ~(uintptr_t)block))
		abort();
	return block;
}

static void forget(void *block)
{
	if (block)
		replace(block, ~(uintptr_t)block, 0);
}

int64_t live_blocks(void)
{
	int64_t count = 0;

	for (size_t i = 0; i < MOST_BLOCKS; i++)
		count += !!atomic_load_explicit(&blocks[i], memory_order_relaxed);
	return count;
}

int64_t live_mapped_bytes(void)
{
	return mapped_bytes;
}

WRAP(void *, malloc, size_t bytes)
{
	return REFUSED("malloc") ? NULL : remember(real_malloc(bytes));
}

WRAP(void *, calloc, size_t count, size_t bytes)
{
	return REFUSED("calloc") ? NULL : remember(real_calloc(count, bytes));
}

WRAP(void *, realloc, void *block, size_t bytes)
{
	if (REFUSED("realloc"))
		return NULL;
	forget(block);
	return remember(real_realloc(block, bytes));
}

WRAP(void *, reallocarray, void *block, size_t count, size_t bytes)
{
	if (REFUSED("reallocarray"))
		return NULL;
	forget(block);
	return remember(real_reallocarray(block, count, bytes));
}

WRAP(void *, aligned_alloc, size_t alignment, size_t bytes)
{
	return REFUSED("aligned_alloc") ? NULL : remember(real_aligned_alloc(alignment, bytes));
}

WRAP(int, posix_memalign, void **block, size_t alignment, size_t bytes)
{
	int ret = REFUSED("posix_memalign") ? ENOMEM : real_posix_memalign(block, alignment, bytes);

	if (!ret)
		remember(*block);
	return ret;
}

WRAP(char *, strdup, const char *text)
{
	return REFUSED("strdup") ? NULL : remember(real_strdup(text));
}

WRAP(char *, strndup, const char *text, size_t most)
{
	return REFUSED("strndup") ? NULL : remember(real_strndup(text, most));
}

WRAP(void, free, void *block)
{
	forget(block);
	real_free(block);
}

WRAP64(void *, mmap, void *at, size_t bytes, int access, int flags, int fd, off_t offset)
{
	void *start = MAPPING_REFUSED("mmap") ? MAP_FAILED
					      : real_mmap(at, bytes, access, flags, fd, offset);

	if (start != MAP_FAILED && !(flags & MAP_FIXED))
		mapped_bytes += (int64_t)align_up(bytes, getpagesize());
	return start;
}

/* The library moves a mapping only onto one of the new length, which it has made and counted. */
WRAP(void *, mremap, void *start, size_t bytes, size_t new_bytes, int flags, ...)
{
	va_list rest;
	void *target;

	va_start(rest, flags);
	target = va_arg(rest, void *);
	va_end(rest);
	target = MAPPING_REFUSED("mremap") ? MAP_FAILED
					   : real_mremap(start, bytes, new_bytes, flags, target);
	if (target != MAP_FAILED)
		mapped_bytes -= (int64_t)align_up(bytes, getpagesize());
	return target;
}

WRAP(int, munmap, void *start, size_t bytes)
{
	mapped_bytes -= (int64_t)align_up(bytes, getpagesize());
	return real_munmap(start, bytes);
}

WRAP(int, mprotect, void *start, size_t bytes, int access)
{
	return access & PROT_WRITE && REFUSED("mprotect") ? -1
							  : real_mprotect(start, bytes, access);
}
