/* SPDX-License-Identifier: MIT */
/* Making up packing problems, and timing their packing. */
#ifndef TOOLS_BENCH_PACKING_H
#define TOOLS_BENCH_PACKING_H

#include <stdlib.h>

#include "base/numbers.h"
#include "tools/plan/buffer_file.h"

#define HARD_CAPACITY MIB

struct attempt {
	double seconds;
	bool fits;
	struct vramp_packing_info info;
};

/* Empties the list. */
struct attempt timed_pack(struct buffer_list *list, uint64_t capacity);

static inline int64_t uniform(unsigned short random[3], int64_t least, int64_t most)
{
	return least + nrand48(random) % (most - least + 1);
}

static inline void add(struct buffer_list *list, int64_t lower, int64_t length, int64_t bytes)
{
	*buffer_list_add(list) = (struct vramp_buffer){
		.lower = lower, .upper = lower + length, .bytes = bytes, .alignment = 1
	};
}

#endif
