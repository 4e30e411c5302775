/* SPDX-License-Identifier: MIT */
/* Sorting by keys. The index breaks ties, so that no order depends on the C library. */
#ifndef PLAN_ORDER_H
#define PLAN_ORDER_H

#include <stddef.h>
#include <stdint.h>

struct keyed {
	uint64_t major;
	uint64_t minor;
	uint32_t index;
};

/* Ascending. For a key that descends, give its complement. */
void order_sort(struct keyed *entries, size_t count);

/* For qsort() and bsearch(). */
int order_compare_u32(const void *a, const void *b);

/* An unsigned key that sorts as the signed time does. */
static inline uint64_t order_time(int64_t time)
{
	return (uint64_t)time ^ (UINT64_C(1) << 63);
}

#endif
