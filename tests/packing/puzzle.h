/* SPDX-License-Identifier: MIT */
/* Packing problems so small that each moment's bytes are the bits of a word, and brute force. */
#ifndef PACKING_PUZZLE_H
#define PACKING_PUZZLE_H

#include <stdbool.h>
#include <vramp/packing.h>

#define PUZZLE_TIMES 64
#define PUZZLE_BYTES 63
#define PUZZLE_BUFFERS 400

enum twist {
	TWIST_ALIGNMENT = 1 << 0,
	TWIST_FIXED = 1 << 1,
	TWIST_GAPS = 1 << 2,
	TWIST_OVERHANGS = 1 << 3, /* gaps that leave a buffer's first bytes free */
};

struct shape {
	uint32_t times;
	uint32_t bytes;
	uint32_t buffers; /* at most */
	uint32_t longest;
	uint32_t largest;
	uint32_t twists;
};

struct puzzle {
	size_t count;
	struct vramp_buffer buffers[PUZZLE_BUFFERS];
	struct vramp_gap gaps[PUZZLE_BUFFERS][2];
};

/* Scatters buffers over the shape's times and bytes without overlap, so they are known to fit. */
void puzzle_make(struct puzzle *puzzle, struct shape shape, uint64_t *random);

/* Judges a plan byte by byte. */
bool puzzle_is_solved(const struct puzzle *puzzle, const uint64_t *offsets, uint64_t capacity);

/* Tries every offset for every buffer. */
bool puzzle_can_fit(const struct puzzle *puzzle, uint64_t capacity);

#endif
