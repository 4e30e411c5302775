/* SPDX-License-Identifier: MIT */
/* Arrays that grow, and exit where memory runs out. They start as zeroes; free() their `at`. */
#ifndef TOOLS_LIST_H
#define TOOLS_LIST_H

#include <stddef.h>

/* Evaluates to a new element at the end of a struct with `at`, `count` and `capacity`. */
#define list_add(list)                                                                             \
	((list).at = list_reserve((list).at, &(list).capacity, (list).count, sizeof(*(list).at)),  \
	 &(list).at[(list).count++])
#define LIST(type)                                                                                 \
	struct {                                                                                   \
		type *at;                                                                          \
		size_t count, capacity;                                                            \
	}

/* Returns the array, with room for one more than `count`. */
void *list_reserve(void *at, size_t *capacity, size_t count, size_t element_bytes);

#endif
