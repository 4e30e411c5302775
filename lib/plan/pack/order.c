// SPDX-License-Identifier: MIT
#include "plan/pack/order.h"

#include <stdlib.h>

#include "base/numbers.h"

static int compare_keyed(const void *left, const void *right)
{
	const struct keyed *a = left, *b = right;

	if (a->major != b->major)
		return compare_u64(a->major, b->major);
	if (a->minor != b->minor)
		return compare_u64(a->minor, b->minor);
	return compare_u64(a->index, b->index);
}

void order_sort(struct keyed *entries, size_t count)
{
	qsort(entries, count, sizeof(*entries), compare_keyed);
}
