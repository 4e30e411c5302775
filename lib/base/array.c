// SPDX-License-Identifier: MIT
#include "base/array.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/error.h"
#include "base/numbers.h"

#define HUGE_PAGE (2 * MIB)
#define CACHE_LINE 64
#define SMALLEST_RETURNED MIB

void *array_alloc(size_t count, size_t item_size)
{
	size_t bytes;
	void *items;

	if (__builtin_mul_overflow(count, item_size, &bytes) ||
	    posix_memalign(&items, bytes < 2 * HUGE_PAGE ? CACHE_LINE : HUGE_PAGE, bytes))
		return NULL;
	if (bytes >= 2 * HUGE_PAGE)
		madvise(items, align_down(bytes, HUGE_PAGE), MADV_HUGEPAGE);
	return items;
}

void array_discard(void *items, size_t bytes)
{
	uintptr_t start = align_up((uintptr_t)items, getpagesize());
	uintptr_t end = align_down((uintptr_t)items + bytes, getpagesize());

	if (bytes >= SMALLEST_RETURNED)
		madvise((void *)start, end - start, MADV_DONTNEED);
	free(items);
}

int array_grow(void *items_pointer, size_t *capacity, size_t wanted, size_t item_size)
{
	size_t count = max_u64(max_u64(wanted, 8), *capacity + *capacity / 2);
	void *grown = array_alloc(count, item_size);
	void *items;

	if (!grown)
		return fail_no_memory();
	memcpy(&items, items_pointer, sizeof(items));
	if (items)
		memcpy(grown, items, *capacity * item_size);
	array_discard(items, *capacity * item_size);
	memcpy(items_pointer, &grown, sizeof(grown));
	*capacity = count;
	return 0;
}

void *arrays_add(struct arrays *arrays, size_t count, size_t item_size)
{
	void *items = NULL;

	if (!arrays->error && !array_reserve(arrays->all, arrays->capacity, arrays->count + 1))
		items = calloc(max_u64(count, 1), item_size);
	if (items)
		arrays->all[arrays->count++] = items;
	else
		arrays->error = fail_no_memory();
	return items;
}

void arrays_free(struct arrays *arrays)
{
	while (arrays->count)
		free(arrays->all[--arrays->count]);
	free((void *)arrays->all);
}
