/* SPDX-License-Identifier: MIT */
/* The checker. It works from the buffers alone, and shares no logic with the packers. */
#ifndef PLAN_PACK_CHECK_H
#define PLAN_PACK_CHECK_H

#include <vramp/packing.h>

/* -EINVAL names the fault. */
int check_plan(const struct vramp_buffer *buffers, size_t count, const uint64_t *offsets,
	       uint64_t capacity);

/* -EINVAL names two buffers whose fixed offsets clash. */
int check_fixed(const struct vramp_buffer *buffers, size_t count);

#endif
