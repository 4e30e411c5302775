// SPDX-License-Identifier: MIT
#include "tests/fuzz/mutate.h"

#include <stdio.h>
#include <string.h>

#include "base/numbers.h"
#include "tests/support/random.h"

static void replace(struct sample *sample, size_t at, size_t old, const void *new, size_t bytes)
{
	old = min_u64(old, sample->size - at);
	if (sample->size - old + bytes > SAMPLE_MOST_BYTES)
		return;
	memmove(sample->data + at + bytes, sample->data + at + old, sample->size - at - old);
	memcpy(sample->data + at, new, bytes);
	sample->size += bytes - old;
}

/* Within one of a power of two, where sums and counts overflow. */
static uint64_t edge_number(uint64_t *random)
{
	static const uint8_t exponents[] = { 0, 1, 8, 16, 30, 31, 32, 40, 62, 63, 63, 64 };
	unsigned exponent = exponents[random_below(random, ARRAY_SIZE(exponents))];
	uint64_t power = exponent < 64 ? UINT64_C(1) << exponent : 0;

	return power + random_below(random, 3) - 1;
}

static void replace_digits(struct sample *sample, size_t at, uint64_t number)
{
	size_t end;
	char text[24];

	while (at < sample->size && (sample->data[at] < '0' || sample->data[at] > '9'))
		at++;
	for (end = at; end < sample->size && sample->data[end] >= '0' && sample->data[end] <= '9';)
		end++;
	replace(sample, at, end - at, text,
		snprintf(text, sizeof(text), "%llu", (unsigned long long)number));
}

void mutate(struct sample *sample, const struct sample *other, uint64_t *random)
{
	size_t at = random_below(random, sample->size + 1);
	size_t from = random_below(random, other->size);
	size_t width = 1 << random_below(random, 4);
	uint64_t number = edge_number(random);
	uint8_t byte = random_below(random, 256);

	switch (random_below(random, 8)) {
	case 0:
		return replace(sample, at, 1, &byte, 1);
	case 1:
		return replace(sample, at, 1, &other->data[from], 1);
	case 2:
		return replace(sample, at, width, &number, width);
	case 3:
		return replace(sample, align_down(at, 8), 8, &number, 8);
	case 4:
		return replace(sample, at, random_below(random, 2) ? width : SAMPLE_MOST_BYTES, "",
			       0);
	case 5:
		return replace(sample, at, 0, &other->data[from],
			       min_u64(width * 8, other->size - from));
	default:
		return replace_digits(sample, at, number);
	}
}
