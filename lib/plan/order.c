// SPDX-License-Identifier: MIT
#include "plan/order.h"

#include <stdlib.h>

#include "base/numbers.h"

static int compare_keyed(const void *left, const void *right)
{
	const struct keyed *a = left, *b = right;

	return compare_u64(a->major, b->major) ?: compare_u64(a->minor, b->minor)
		?: compare_u64(a->index, b->index);
}

void order_sort(struct keyed *entries, size_t count)
{
	qsort(entries, count, sizeof(*entries), compare_keyed);
}

int order_compare_u32(const void *a, const void *b)
{
	return compare_u64(*(const uint32_t *)a, *(const uint32_t *)b);
}
