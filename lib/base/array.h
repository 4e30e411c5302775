/* SPDX-License-Identifier: MIT */
/* Arrays that grow. They are released with free(). */
#ifndef BASE_ARRAY_H
#define BASE_ARRAY_H

#include <stddef.h>

/* Uninitialised memory; in huge pages when large, since big tables are read at random. */
void *array_alloc(size_t count, size_t item_size);

/* Frees an outgrown array. Its memory goes back to the system, where the heap would keep it. */
void array_discard(void *items, size_t bytes);

int array_grow(void *items_pointer, size_t *capacity, size_t wanted, size_t item_size);

/* Makes room for `wanted` items, or fails with the array as it was. New items are uninitialised. */
#define array_reserve(items, capacity, wanted)                                                     \
	((wanted) <= (capacity) ? 0 : array_grow(&(items), &(capacity), (wanted), sizeof(*(items))))

#endif
