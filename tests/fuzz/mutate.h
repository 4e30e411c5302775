/* SPDX-License-Identifier: MIT */
/* Random changes to an input, which favour the numbers that overflow, in binary and as text. */
#ifndef TESTS_FUZZ_MUTATE_H
#define TESTS_FUZZ_MUTATE_H

#include <stddef.h>
#include <stdint.h>

#define SAMPLE_MOST_BYTES 8192

struct sample {
	size_t size;
	uint8_t data[SAMPLE_MOST_BYTES];
};

/* Makes one change. Pieces may be taken from `other`, which is not empty. */
void mutate(struct sample *sample, const struct sample *other, uint64_t *random);

#endif
