/* SPDX-License-Identifier: MIT */
/* The caller's buffers, copied and found sound. */
#ifndef PLAN_PACK_INPUT_H
#define PLAN_PACK_INPUT_H

#include <vramp/packing.h>

/* `*buffers` is released with free(). Names and gaps stay the caller's. */
int input_read(const struct vramp_buffer *theirs, size_t count, size_t buffer_size,
	       struct vramp_buffer **buffers);

struct label {
	char text[80];
};

/* How a message names a buffer: quoted, cut short and free of control characters. */
struct label input_label(const struct vramp_buffer *buffers, size_t index);

#endif
