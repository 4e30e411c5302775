/* SPDX-License-Identifier: MIT */
/* Which bytes are taken in which sections, for packers that look for holes. */
#ifndef PLAN_PACK_OCCUPANCY_H
#define PLAN_PACK_OCCUPANCY_H

#include "plan/pack/problem.h"

enum hole {
	HOLE_SMALLEST,
	HOLE_LOWEST,
};

struct occupancy;

/* After `allowance` of work, only the highest holes are seen. */
int occupancy_open(uint32_t sections, uint64_t allowance, struct occupancy **occupancy);
void occupancy_close(struct occupancy *occupancy);

/* Puts an item at its fixed offset, in a hole that fits, or above all that it meets. */
int occupancy_place(struct occupancy *occupancy, const struct item *item, enum hole hole,
		    uint64_t *offset);

/* The steps spent so far. */
uint64_t occupancy_work(const struct occupancy *occupancy);

#endif
