/* SPDX-License-Identifier: MIT */
/* Arithmetic for heuristics, in integers, so that a plan is the same on every machine. */
#ifndef PLAN_PACK_SCORE_H
#define PLAN_PACK_SCORE_H

#include <stdint.h>

/* Scores are logarithms: adding this doubles what one stands for. */
#define DOUBLING (1 << 16)

/* About log2(value) doublings, and 0 for 0. */
static inline int32_t score_of(uint64_t value)
{
	int zeros = __builtin_clzll(value | 1);

	return (63 - zeros) * DOUBLING + (int32_t)(value << zeros << 1 >> 48);
}

/* From 0 to just below `limit`. The state is any number: a linear congruential generator. */
static inline int32_t score_noise(uint64_t *state, int32_t limit)
{
	*state = *state * UINT64_C(6364136223846793005) + 1;
	return (int32_t)((*state >> 32) * limit >> 32);
}

#endif
