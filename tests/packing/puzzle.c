// SPDX-License-Identifier: MIT
#include "tests/packing/puzzle.h"

#include "base/numbers.h"
#include "tests/support/random.h"

struct grid {
	uint64_t taken[PUZZLE_TIMES];
};

static uint64_t bytes_at(const struct vramp_buffer *buffer, int64_t time)
{
	for (uint32_t i = 0; i < buffer->gap_count; i++) {
		const struct vramp_gap *gap = &buffer->gaps[i];

		if (gap->lower <= time && time < gap->upper)
			return (UINT64_C(1) << gap->to) - (UINT64_C(1) << gap->from);
	}
	return (UINT64_C(1) << buffer->bytes) - 1;
}

static bool may_lie_at(const struct grid *grid, const struct vramp_buffer *buffer, uint64_t offset,
		       uint64_t capacity)
{
	if (offset + buffer->bytes > capacity || offset % buffer->alignment ||
	    (buffer->flags & VRAMP_BUFFER_FIXED && offset != (uint64_t)buffer->offset))
		return false;
	for (int64_t time = buffer->lower; time < buffer->upper; time++) {
		if (grid->taken[time] & bytes_at(buffer, time) << offset)
			return false;
	}
	return true;
}

static void toggle(struct grid *grid, const struct vramp_buffer *buffer, uint64_t offset)
{
	for (int64_t time = buffer->lower; time < buffer->upper; time++)
		grid->taken[time] ^= bytes_at(buffer, time) << offset;
}

static int64_t between(uint64_t *random, int64_t least, int64_t most)
{
	return least + (int64_t)random_below(random, most - least + 1);
}

static void add_gaps(struct vramp_buffer *buffer, struct vramp_gap *gaps, bool overhangs,
		     uint64_t *random)
{
	buffer->gaps = gaps;
	for (int64_t time = buffer->lower; buffer->gap_count < 2 && random_below(random, 2);) {
		struct vramp_gap *gap = &gaps[buffer->gap_count++];

		gap->lower = between(random, time, buffer->upper);
		gap->upper = time = between(random, gap->lower, buffer->upper);
		gap->to = between(random, 0, buffer->bytes);
		gap->from = overhangs ? between(random, 0, gap->to) : 0;
	}
}

void puzzle_make(struct puzzle *puzzle, struct shape shape, uint64_t *random)
{
	uint32_t attempts = 40 * shape.buffers;
	int64_t common_alignment = between(random, 1, 3);
	struct grid grid = { 0 };

	puzzle->count = 0;
	while (attempts-- && puzzle->count < shape.buffers) {
		struct vramp_buffer buffer = { .alignment = 1 };

		buffer.lower = between(random, 0, shape.times - 1);
		buffer.upper = buffer.lower + between(random, 1, shape.longest);
		buffer.upper = (int64_t)min_u64(buffer.upper, shape.times);
		buffer.bytes = between(random, 1, shape.largest);
		if (shape.twists & TWIST_ALIGNMENT)
			buffer.alignment =
				random_below(random, 4) ? common_alignment : between(random, 1, 4);
		if (shape.twists & (TWIST_GAPS | TWIST_OVERHANGS))
			add_gaps(&buffer, puzzle->gaps[puzzle->count],
				 shape.twists & TWIST_OVERHANGS, random);
		while (buffer.offset < shape.bytes &&
		       !may_lie_at(&grid, &buffer, buffer.offset, shape.bytes))
			buffer.offset++;
		if (buffer.offset == shape.bytes)
			continue;
		if (shape.twists & TWIST_FIXED && !random_below(random, 5))
			buffer.flags = VRAMP_BUFFER_FIXED;
		toggle(&grid, &buffer, buffer.offset);
		puzzle->buffers[puzzle->count++] = buffer;
	}
	/* The order of their making would give the answer away. */
	for (size_t i = 1; i < puzzle->count; i++) {
		size_t other = random_below(random, i + 1);
		struct vramp_buffer buffer = puzzle->buffers[other];

		puzzle->buffers[other] = puzzle->buffers[i];
		puzzle->buffers[i] = buffer;
	}
}

bool puzzle_is_solved(const struct puzzle *puzzle, const uint64_t *offsets, uint64_t capacity)
{
	struct grid grid = { 0 };

	for (size_t i = 0; i < puzzle->count; i++) {
		if (!may_lie_at(&grid, &puzzle->buffers[i], offsets[i], capacity))
			return false;
		toggle(&grid, &puzzle->buffers[i], offsets[i]);
	}
	return true;
}

/* Goes on with the buffer of `left`, a set of bits, that has the fewest offsets open to it. */
static bool fill(struct grid *grid, const struct puzzle *puzzle, uint64_t left, uint64_t capacity)
{
	uint64_t fewest = UINT64_MAX;
	size_t next = 0;

	if (!left)
		return true;
	for (size_t i = 0; i < puzzle->count; i++) {
		uint64_t open = 0;

		if (!(left >> i & 1))
			continue;
		for (uint64_t offset = 0; offset < capacity; offset++)
			open |= (uint64_t)may_lie_at(grid, &puzzle->buffers[i], offset, capacity)
				<< offset;
		if (__builtin_popcountll(open) < __builtin_popcountll(fewest)) {
			fewest = open;
			next = i;
		}
	}
	for (; fewest; fewest &= fewest - 1) {
		toggle(grid, &puzzle->buffers[next], __builtin_ctzll(fewest));
		if (fill(grid, puzzle, left ^ UINT64_C(1) << next, capacity))
			return true;
		toggle(grid, &puzzle->buffers[next], __builtin_ctzll(fewest));
	}
	return false;
}

bool puzzle_can_fit(const struct puzzle *puzzle, uint64_t capacity)
{
	struct grid grid = { 0 };

	return fill(&grid, puzzle, (UINT64_C(1) << puzzle->count) - 1, capacity);
}
