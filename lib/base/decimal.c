// SPDX-License-Identifier: MIT
#include "base/decimal.h"

#include <ctype.h>
#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <strings.h>

#define MOST_DECIMALS UINT64_C(1000000000000000000)

const char *decimal_read(const char *text, struct decimal *number)
{
	bool any = false;

	*number = (struct decimal){ .scale = 1 };
	for (; isdigit((unsigned char)*text); text++, any = true) {
		if (number->whole <= INT64_MAX)
			number->whole = number->whole * 10 + (*text - '0');
	}
	if (*text != '.')
		return any ? text : NULL;
	for (text++, any = false; isdigit((unsigned char)*text); text++, any = true) {
		if (number->scale < MOST_DECIMALS) {
			number->fraction = number->fraction * 10 + (*text - '0');
			number->scale *= 10;
		}
	}
	return any ? text : NULL;
}

int decimal_times(const struct decimal *number, uint64_t unit, uint64_t *result)
{
	unsigned __int128 product =
		number->whole * unit + (unsigned __int128)number->fraction * unit / number->scale;

	if (product > INT64_MAX)
		return -ERANGE;
	*result = product;
	return 0;
}

/* The bytes in a unit, or 0 if it is none. */
static uint64_t unit_bytes(const char *unit)
{
	uint64_t binary = 1, decimal = 1;

	if (!*unit || !strcasecmp(unit, "b"))
		return 1;
	for (const char *prefix = "kmgtp"; *prefix; prefix++) {
		binary *= 1024;
		decimal *= 1000;
		if (tolower((unsigned char)*unit) != *prefix)
			continue;
		if (!unit[1] || !strcasecmp(unit + 1, "i") || !strcasecmp(unit + 1, "ib"))
			return binary;
		return strcasecmp(unit + 1, "b") ? 0 : decimal;
	}
	return 0;
}

int decimal_size(const char *text, uint64_t *bytes)
{
	struct decimal number;
	const char *rest = decimal_read(text, &number);
	uint64_t unit = rest ? unit_bytes(rest + (*rest == ' ')) : 0;

	if (!unit || (unit == 1 && number.fraction))
		return -EINVAL;
	return decimal_times(&number, unit, bytes);
}
