/* SPDX-License-Identifier: MIT */
/*
 * An array with an item for each page: it may have millions, gains one at a time and is read at
 * random. A large one grows without being copied, lies in huge pages, and takes about a
 * sixteenth more memory than it was asked for.
 */
#ifndef BASE_COLUMN_H
#define BASE_COLUMN_H

#include <stddef.h>

int column_grow(void *items_pointer, size_t *capacity, size_t wanted, size_t item_size);
void column_release(void *items, size_t bytes);

/* As array_reserve(). */
#define column_reserve(items, capacity, wanted)                                                    \
	((wanted) <= (capacity) ? 0                                                                \
				: column_grow(&(items), &(capacity), (wanted), sizeof(*(items))))

#define column_free(items, capacity) column_release((items), (capacity) * sizeof(*(items)))

#endif
