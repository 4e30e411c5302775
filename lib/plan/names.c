// SPDX-License-Identifier: MIT
#include "plan/names.h"

#include <string.h>

#include "base/array.h"
#include "base/error.h"

int names_add(struct names *names, const char *name, uint32_t *offset)
{
	size_t bytes;

	*offset = NO_NAME;
	if (!name)
		return 0;
	bytes = strlen(name) + 1;
	if (bytes >= NO_NAME - names->bytes)
		return fail(E2BIG, "the names take more than 4 GiB together");
	if (array_reserve(names->text, names->capacity, names->bytes + bytes))
		return -ENOMEM;
	memcpy(names->text + names->bytes, name, bytes);
	*offset = names->bytes;
	names->bytes += bytes;
	return 0;
}
