/* SPDX-License-Identifier: MIT */
/* The bytes in use at each step of a loop: raise a run, or find its highest, in O(log n). */
#ifndef PLAN_LEVELS_H
#define PLAN_LEVELS_H

#include <stddef.h>
#include <stdint.h>

struct levels {
	uint32_t steps;
	size_t leaves;
	uint64_t *highest; /* under each node of the tree, with its own `raised` */
	uint64_t *raised;  /* for all of the node's steps */
};

int levels_init(struct levels *levels, uint32_t steps);
void levels_free(struct levels *levels);
void levels_set(struct levels *levels, const uint64_t *bytes);

/* A run may go round the end of the loop. */
void levels_raise(struct levels *levels, uint32_t first, uint32_t count, uint64_t bytes);
uint64_t levels_highest(const struct levels *levels, uint32_t first, uint32_t count);

#endif
