/* SPDX-License-Identifier: MIT */
/* The bytes in use at each step of a loop: raise a run, or find its highest, through a tree. */
#ifndef PLAN_LEVELS_H
#define PLAN_LEVELS_H

#include <stdint.h>

#include "base/array.h"

struct level {
	int64_t highest; /* of the steps under this node, less what its ancestors are raised by */
	int64_t raised;	 /* for every one of them */
};

struct levels {
	struct level *nodes; /* in heap order */
	uint32_t steps, leaves;
};

struct highest {
	int64_t bytes;
	uint32_t step;
	uint32_t visits; /* of nodes, as a measure of the work */
};

/* A failure is left in `arrays`. */
struct levels levels_new(struct arrays *arrays, uint32_t steps);
void levels_set(struct levels *levels, const uint64_t *bytes);

/* A run may go round the end of the loop. The highest needs at least one step. */
void levels_raise(struct levels *levels, uint32_t first, uint32_t count, int64_t bytes);
struct highest levels_highest(const struct levels *levels, uint32_t first, uint32_t count);

#endif
