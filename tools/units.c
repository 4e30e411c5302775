// SPDX-License-Identifier: MIT
#include "tools/units.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <time.h>

#include "base/decimal.h"
#include "base/numbers.h"
#include "tools/command.h"

static int too_large(const char *option, const char *text)
{
	return usage_error("%s: '%s' is too large", option, text);
}

int parse_size(const char *option, const char *text, uint64_t *bytes)
{
	int ret = decimal_size(text, bytes);

	if (ret == -EINVAL)
		return usage_error("%s: '%s' is not a size such as 512, 64K, 1.5GiB or 8GB", option,
				   text);
	return ret ? too_large(option, text) : 0;
}

int parse_duration(const char *option, const char *text, uint64_t *nanoseconds)
{
	static const char *const units[] = { "ns", "us", "ms", "s" };
	struct decimal number;
	const char *rest = decimal_read(text, &number);
	uint64_t scale = 1;

	for (size_t i = 0; rest && i < ARRAY_SIZE(units); i++, scale *= 1000) {
		if (!strcasecmp(*rest ? rest + (*rest == ' ') : "s", units[i]))
			return decimal_times(&number, scale, nanoseconds) ? too_large(option, text)
									  : 0;
	}
	return usage_error("%s: '%s' is not a time such as 2.5, 2.5s, 300ms or 40us", option, text);
}

int parse_count(const char *option, const char *text, uint64_t least, uint64_t most,
		uint64_t *count)
{
	struct decimal number;
	const char *rest = decimal_read(text, &number);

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
	rest = decimal_read(text, &number);
	if (!rest || strcmp(rest + (*rest == ' '), "%") != 0)
		return usage_error("%s: '%s' is not a percentage such as 50%% or 12.5%%", option,
				   text);
	return decimal_times(&number, AMOUNT_WHOLE / 100, &amount->value) ? too_large(option, text)
									  : 0;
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

struct key_text format_key(struct vramp_key key)
{
	struct key_text result;

	snprintf(result.text, sizeof(result.text), "%016" PRIx64 "%016" PRIx64, key.high, key.low);
	return result;
}

double seconds_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}
