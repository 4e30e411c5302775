/* SPDX-License-Identifier: MIT */
/* Explains why buffers cannot fit, by leaving out those that make no difference. */
#ifndef PLAN_PACK_BLAME_H
#define PLAN_PACK_BLAME_H

#include "plan/pack/search.h"

/*
 * `culprits` holds indexes of buffers that are proved not to fit. It is left with fewer, ascending,
 * of which that is proved too. If the effort suffices, the others fit without any one of them.
 */
int blame_narrow(const struct vramp_buffer *buffers, uint64_t capacity, struct effort *effort,
		 uint32_t *culprits, uint32_t *count);

#endif
