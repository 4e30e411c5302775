/* SPDX-License-Identifier: MIT */
/* A level for each section, which is first raised span by span and then read span by span. */
#ifndef PLAN_PACK_PROFILE_H
#define PLAN_PACK_PROFILE_H

#include "plan/pack/problem.h"

/* A heap-ordered tree, whose leaves follow its `width` inner nodes. */
struct profile {
	uint64_t *tree;
	size_t width;
};

/* All at 0. `memory` has room for twice the width. */
struct profile profile_start(uint64_t *memory, size_t width);
void profile_raise(struct profile profile, struct span span, uint64_t level);
/* Returns the sections' levels. */
uint64_t *profile_finish(struct profile profile);
uint64_t profile_highest(struct profile profile, struct span span);

#endif
