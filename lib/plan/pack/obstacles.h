/* SPDX-License-Identifier: MIT */
/* The offsets that fixed items deny to each free one. */
#ifndef PLAN_PACK_OBSTACLES_H
#define PLAN_PACK_OBSTACLES_H

#include "plan/pack/problem.h"

/* Offsets [start, end). */
struct obstacle {
	uint64_t start;
	uint64_t end;
};

/* Those of item i are all[at[i]] and on, ascending and apart. With no fixed item, both are NULL. */
struct obstacles {
	struct obstacle *all;
	uint32_t *at;
};

/* Adds to `*work`. Even after a failure, the obstacles have to be destroyed. */
int obstacles_init(struct obstacles *obstacles, const struct problem *problem, uint64_t *work);
void obstacles_destroy(struct obstacles *obstacles);

/* The first aligned offset that is not denied to the item, from one that is aligned. */
static inline uint64_t obstacles_pass(const struct obstacles *obstacles, uint32_t item,
				      uint64_t alignment, uint64_t offset)
{
	if (!obstacles->at)
		return offset;
	for (uint32_t i = obstacles->at[item];
	     i < obstacles->at[item + 1] && obstacles->all[i].start <= offset; i++) {
		if (offset < obstacles->all[i].end)
			offset = round_up(obstacles->all[i].end, alignment);
	}
	return offset;
}

#endif
