// SPDX-License-Identifier: MIT
#include "tools/units.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <time.h>

#include "base/numbers.h"
#include "tools/command.h"

#define MOST_DECIMALS UINT64_C(1000000000000000000)

/* whole + fraction / scale, kept apart so that 1.1GB is exact. */
struct decimal {
	unsigned __int128 whole; /* stops growing once it is too large */
	uint64_t fraction;
	uint64_t scale;
};

/* Returns what follows the number, or NULL if there is none. */
static const char *read_decimal(const char *text, struct decimal *number)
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

static int scale_decimal(const char *option, const char *text, const struct decimal *number,
			 uint64_t unit, uint64_t *result)
{
	unsigned __int128 product =
		number->whole * unit + (unsigned __int128)number->fraction * unit / number->scale;

	if (product > INT64_MAX)
		return usage_error("%s: '%s' is too large", option, text);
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

int parse_size(const char *option, const char *text, uint64_t *bytes)
{
	struct decimal number;
	const char *rest = read_decimal(text, &number);
	uint64_t unit = rest ? unit_bytes(rest + (*rest == ' ')) : 0;

	if (!unit || (unit == 1 && number.fraction))
		return usage_error("%s: '%s' is not a size such as 512, 64K, 1.5GiB or 8GB", option,
				   text);
	return scale_decimal(option, text, &number, unit, bytes);
}

int parse_duration(const char *option, const char *text, uint64_t *nanoseconds)
{
	static const char *const units[] = { "ns", "us", "ms", "s" };
	struct decimal number;
	const char *rest = read_decimal(text, &number);
	uint64_t scale = 1;

	for (size_t i = 0; rest && i < ARRAY_SIZE(units); i++, scale *= 1000) {
		if (!strcasecmp(*rest ? rest + (*rest == ' ') : "s", units[i]))
			return scale_decimal(option, text, &number, scale, nanoseconds);
	}
	return usage_error("%s: '%s' is not a time such as 2.5, 2.5s, 300ms or 40us", option, text);
}

int parse_count(const char *option, const char *text, uint64_t least, uint64_t most,
		uint64_t *count)
{
	struct decimal number;
	const char *rest = read_decimal(text, &number);

	most = min_u64(most, INT64_MAX);
	if (!rest || *rest || number.scale > 1 || number.whole < least || number.whole > most)
		return usage_error("%s: '%s' is not a whole number from %" PRIu64 " to %" PRIu64,
				   option, text, least, most);
	*count = number.whole;
	return 0;
}

int parse_amount(const char *option, const char *text, struct amount *amount)
{
	struct decimal number;
	const char *rest;

	amount->is_share = strchr(text, '%');
	if (!amount->is_share)
		return parse_size(option, text, &amount->value);
	rest = read_decimal(text, &number);
	if (!rest || strcmp(rest + (*rest == ' '), "%") != 0)
		return usage_error("%s: '%s' is not a percentage such as 50%% or 12.5%%", option,
				   text);
	return scale_decimal(option, text, &number, AMOUNT_WHOLE / 100, &amount->value);
}

uint64_t amount_of(struct amount amount, uint64_t whole)
{
	unsigned __int128 bytes = amount.value;

	if (amount.is_share)
		bytes = bytes * whole / AMOUNT_WHOLE;
	return bytes > INT64_MAX ? INT64_MAX : (uint64_t)bytes;
}

/* Three significant digits, in the largest of the units that leaves at least one whole. */
static struct figure format_scaled(double value, double step, const char *const *units)
{
	struct figure figure;
	int decimals;

	for (; value >= step - 0.5 && units[1]; units++)
		value /= step;
	decimals = (value < 9.995) + (value < 99.95);
	snprintf(figure.text, sizeof(figure.text), "%.*f %s", decimals, value, *units);
	return figure;
}

struct figure format_size(uint64_t bytes)
{
	static const char *const units[] = { "B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB", NULL };
	struct figure figure;

	if (bytes >= KIB)
		return format_scaled((double)bytes, KIB, units);
	snprintf(figure.text, sizeof(figure.text), "%" PRIu64 " B", bytes);
	return figure;
}

struct figure format_rate(double bytes_per_second)
{
	static const char *const units[] = { "B/s", "kB/s", "MB/s", "GB/s", "TB/s", NULL };

	return format_scaled(bytes_per_second, 1000, units);
}

struct figure format_seconds(double seconds)
{
	static const char *const units[] = { "ns", "us", "ms", "s", NULL };

	return format_scaled(seconds * 1e9, 1000, units);
}

double seconds_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}
