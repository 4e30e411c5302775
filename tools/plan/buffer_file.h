/* SPDX-License-Identifier: MIT */
/* Buffers with lifetimes, in MiniMalloc's CSV. The functions return 0 or EXIT_FAILURE. */
#ifndef TOOLS_PLAN_BUFFER_FILE_H
#define TOOLS_PLAN_BUFFER_FILE_H

#include <vramp/packing.h>

#include "tools/input.h"

/* It owns the buffers' names and gaps. All zeroes is empty. */
struct buffer_list {
	struct vramp_buffer *buffers;
	size_t count, capacity;
};

/* A buffer at the end, to be filled in. */
struct vramp_buffer *buffer_list_add(struct buffer_list *list);
void buffer_list_free(struct buffer_list *list);

/* Call input_expect_text() first, and buffer_list_free() whatever this returns. */
int buffer_file_read(struct input *input, struct buffer_list *list);

/* Refuses names, as a graph may have, that would not be read back as distinct and the same. */
int buffer_list_check_ids(const struct buffer_list *list);
int buffer_file_write(const char *path, const struct buffer_list *list, const uint64_t *offsets);

#endif
