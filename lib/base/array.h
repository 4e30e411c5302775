/* SPDX-License-Identifier: MIT */
/* Arrays that grow, which are released with free(), and sets of arrays that do not. */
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

/* Adds an item after the first `count` and counts it, or fails likewise. */
#define array_append(items, count, capacity, item)                                                 \
	(array_reserve(items, capacity, (count) + 1) ?: ((items)[(count)++] = (item), 0))

/* Arrays of fixed length that are freed together. All zeroes is an empty set. */
struct arrays {
	void **all;
	size_t count, capacity;
	int error; /* of the first that failed, so that one check serves several */
};

/* A zeroed array, which may be empty. NULL only if the set has an `error`. */
void *arrays_add(struct arrays *arrays, size_t count, size_t item_size);
void arrays_free(struct arrays *arrays);

/* Declares a set that is freed when it goes out of scope. */
#define SCOPED_ARRAYS(name) struct arrays name __attribute__((cleanup(arrays_free))) = { 0 }

#endif
