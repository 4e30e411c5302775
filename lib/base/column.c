// SPDX-License-Identifier: MIT
/*
 * A large column is a mapping of its own, at a multiple of a huge page so that moving it moves only
 * page tables. The kernel gives no huge page that the mapping's end would cut, so a short mapping
 * is what bounds the waste.
 */
#include "base/column.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/array.h"
#include "base/error.h"
#include "base/numbers.h"

#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25
#endif

#define HUGE_PAGE (2 * MIB)
#define SMALLEST_MAPPED (256 * KIB)
#define SPARE_DIVISOR 16

/* Items are smaller than a page, so a capacity's bytes give back the length that it came from. */
static size_t mapped_bytes(size_t bytes)
{
	return align_up(bytes, getpagesize());
}

static size_t length_for(size_t bytes)
{
	size_t most = mapped_bytes(bytes + bytes / SPARE_DIVISOR);

	return align_down(most, HUGE_PAGE) >= bytes ? align_down(most, HUGE_PAGE) : most;
}

static char *map_aligned(size_t length)
{
	char *wide = mmap(NULL, length + HUGE_PAGE, PROT_READ | PROT_WRITE,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	size_t skipped = -(uintptr_t)wide % HUGE_PAGE;

	if (wide == MAP_FAILED)
		return NULL;
	if (skipped)
		munmap(wide, skipped);
	munmap(wide + skipped + length, HUGE_PAGE - skipped);
	return wide + skipped;
}

/* NULL, with the items where they were, when memory runs out. */
static char *remap(char *items, size_t bytes, size_t length)
{
	char *grown = map_aligned(length);

	if (!grown)
		return NULL;
	if (bytes < SMALLEST_MAPPED) {
		madvise(grown, length, MADV_HUGEPAGE);
		if (items)
			memcpy(grown, items, bytes);
		free(items);
	} else if (mremap(items, mapped_bytes(bytes), length, MREMAP_MAYMOVE | MREMAP_FIXED,
			  grown) == MAP_FAILED) {
		munmap(grown, length);
		return NULL;
	}
	/* The old end was in small pages. Before Linux 6.1 they are joined in the background. */
	if (align_up(bytes, HUGE_PAGE) <= length && mapped_bytes(bytes) % HUGE_PAGE)
		madvise(grown + align_down(bytes, HUGE_PAGE), HUGE_PAGE, MADV_COLLAPSE);
	return grown;
}

int column_grow(void *items_pointer, size_t *capacity, size_t wanted, size_t item_size)
{
	size_t length;
	char *items;

	if (wanted > SIZE_MAX / 4 / item_size)
		return fail_no_memory();
	/* An array grows by half at most, unless more is wanted. */
	if (2 * wanted * item_size < SMALLEST_MAPPED)
		return array_grow(items_pointer, capacity, wanted, item_size);
	length = length_for(max_u64(wanted * item_size, 2 * SMALLEST_MAPPED));
	memcpy(&items, items_pointer, sizeof(items));
	items = remap(items, *capacity * item_size, length);
	if (!items)
		return fail_no_memory();
	memcpy(items_pointer, &items, sizeof(items));
	*capacity = length / item_size;
	return 0;
}

void column_release(void *items, size_t bytes)
{
	if (bytes < SMALLEST_MAPPED)
		free(items);
	else
		munmap(items, mapped_bytes(bytes));
}
