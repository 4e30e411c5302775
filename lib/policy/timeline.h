/* SPDX-License-Identifier: MIT */
/*
 * Time in "adaptive" is a count of uses that wraps around, so times are only ever subtracted.
 * A timeline cuts the past into spans, given by their first times in order.
 */
#ifndef POLICY_TIMELINE_H
#define POLICY_TIMELINE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Older spans are dropped, long before their times come round again. */
#define TIMELINE_MAX_AGE (UINT32_C(1) << 30)
#define TIMELINE_MAX_SPANS 128

static inline bool timeline_covers(const uint32_t *starts, uint32_t now, uint32_t time)
{
	return now - time <= now - starts[0];
}

static inline const uint32_t *timeline_step(const uint32_t *span, size_t step, uint32_t time)
{
	return (int32_t)(time - span[step]) >= 0 ? span + step : span;
}

/* The span that holds a covered time. The steps do not branch, since they cannot be predicted. */
static inline uint32_t timeline_find(const uint32_t *starts, uint32_t count, uint32_t time)
{
	const uint32_t *span = starts;
	uint32_t left = 1U << (31 - __builtin_clz(count));

	/* The first step leaves a power of two, so that the others are constants. */
	span = timeline_step(span, count - left, time);
#pragma GCC unroll 8
	for (uint32_t step = TIMELINE_MAX_SPANS / 2; step; step /= 2) {
		if (step < left)
			span = timeline_step(span, step, time);
	}
	return (uint32_t)(span - starts);
}

#endif
