/* SPDX-License-Identifier: MIT */
/* Numbers that a seed repeats on every machine. The state is any uint64_t: SplitMix64. */
#ifndef SUPPORT_RANDOM_H
#define SUPPORT_RANDOM_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

static inline uint64_t random_next(uint64_t *state)
{
	uint64_t value = *state += UINT64_C(0x9e3779b97f4a7c15);

	value = (value ^ (value >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
	value = (value ^ (value >> 27)) * UINT64_C(0x94d049bb133111eb);
	return value ^ (value >> 31);
}

static inline uint64_t random_below(uint64_t *state, uint64_t bound)
{
	return random_next(state) % bound;
}

static inline void random_fill(uint64_t seed, void *memory, size_t bytes)
{
	unsigned char *next = memory;
	uint64_t word;

	for (; bytes >= sizeof(word); bytes -= sizeof(word), next += sizeof(word)) {
		word = random_next(&seed);
		memcpy(next, &word, sizeof(word));
	}
	word = random_next(&seed);
	if (bytes)
		memcpy(next, &word, bytes);
}

#endif
