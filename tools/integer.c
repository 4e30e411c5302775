// SPDX-License-Identifier: MIT
#include "tools/integer.h"

#include <float.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/numbers.h"

static const char *why_not_digits(const char *rest)
{
	if (strpbrk(rest, "eE") && !rest[strspn(rest, "0123456789.,eE+-")])
		return "has an exponent, so digits may have been lost: write it in full";
	if (!rest[strspn(rest, "0123456789.,' _\xc2\xa0\xe2\x80\xaf")])
		return "has a fraction or a thousands separator: write a whole number in plain "
		       "digits";
	return "is not a whole number";
}

/* As numpy.savetxt() writes 3200: 3.200000e+03. Every digit must be there, and fit a double. */
static bool parse_scientific(const char *text, int64_t *value)
{
	const char *fraction = text + 1 + (text[1] == '.' || text[1] == ',');
	size_t digits = fraction > text + 1 ? strspn(fraction, DIGITS) : 0;
	const char *exponent = fraction + digits;
	size_t shift;

	if (strncasecmp(exponent, "e+", 2) != 0 || strspn(exponent + 2, DIGITS) != 2 || exponent[4])
		return false;
	shift = strtoul(exponent + 2, NULL, 10);
	if (shift > min_u64(digits, DBL_DIG - 1) || strspn(fraction + shift, "0") < digits - shift)
		return false;
	*value = *text - '0';
	for (size_t i = 0; i < shift; i++)
		*value = 10 * *value + (fraction[i] - '0');
	return true;
}

const char *parse_integer(const char *text, int64_t *value)
{
	bool negative = *text == '-';
	const char *first = text + (negative || *text == '+'), *digit = first;
	int64_t sum = 0;

	if (*digit < '0' || *digit > '9')
		return *text ? "is not a whole number" : "is empty";
	for (; *digit >= '0' && *digit <= '9'; digit++) {
		if (__builtin_mul_overflow(sum, 10, &sum) ||
		    __builtin_add_overflow(sum, negative ? '0' - *digit : *digit - '0', &sum))
			return "overflows a signed 64-bit integer";
	}
	/* Three zeros could be thousands. */
	if ((*digit == '.' || *digit == ',') && digit[1] == '0')
		digit += !digit[2] ? 2 : !strcmp(digit + 2, "0") ? 3 : 0;
	if (*digit && !parse_scientific(first, &sum))
		return why_not_digits(digit);
	*value = *digit && negative ? -sum : sum;
	return NULL;
}
