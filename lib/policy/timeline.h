/* SPDX-License-Identifier: MIT */
/*
 * Time in "adaptive" is a count of uses that wraps around, so times are only ever subtracted.
 * A timeline cuts the past into spans, given by their first times in order.
 */
#ifndef POLICY_TIMELINE_H
#define POLICY_TIMELINE_H

#include <stdbool.h>
#include <stdint.h>

/* Older spans are dropped, long before their times come round again. */
#define TIMELINE_MAX_AGE (UINT32_C(1) << 30)

static inline bool timeline_covers(const uint32_t *starts, uint32_t now, uint32_t time)
{
	return now - time <= now - starts[0];
}

/* The span that holds a covered time. The steps do not branch, since they cannot be predicted. */
static inline uint32_t timeline_find(const uint32_t *starts, uint32_t count, uint32_t time)
{
	uint32_t span = 0;

	while (count > 1) {
		uint32_t half = count / 2;

		span += (int32_t)(time - starts[span + half]) >= 0 ? half : 0;
		count -= half;
	}
	return span;
}

#endif
