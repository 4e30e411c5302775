// SPDX-License-Identifier: MIT
#include "tools/list.h"

#include "base/numbers.h"
#include "tools/command.h"

void *list_reserve(void *at, size_t *capacity, size_t count, size_t element_bytes)
{
	if (count < *capacity)
		return at;
	*capacity = max_u64(16, 2 * count);
	return must(reallocarray(at, *capacity, element_bytes));
}
