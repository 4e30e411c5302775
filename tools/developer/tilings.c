// SPDX-License-Identifier: MIT
/* Packing problems that have an exact fit, by which to tune the search. */
#include "tools/bench/developer.h"
#include "tools/bench/packing.h"
#include "tools/units.h"

#define TILE_GRID 1024
#define TILINGS 7

/* Cuts a full square into pieces, and drops one in twenty so that few edges show the way. */
static void tile(struct buffer_list *list, size_t count, unsigned short random[3])
{
	add(list, 0, TILE_GRID, TILE_GRID);
	while (list->count < count) {
		struct vramp_buffer *piece =
			&list->buffers[uniform(random, 0, (int64_t)list->count - 1)];
		int64_t length = piece->upper - piece->lower, cut;

		if (length * piece->bytes < uniform(random, 1, TILE_GRID * TILE_GRID / 16))
			continue;
		if (uniform(random, 0, 1) && length > 1) {
			cut = uniform(random, 1, length - 1);
			piece->upper -= cut;
			add(list, piece->upper, cut, piece->bytes);
		} else if (piece->bytes > 1) {
			cut = uniform(random, 1, piece->bytes - 1);
			piece->bytes -= cut;
			add(list, piece->lower, length, cut);
		}
	}
	for (size_t i = 0; i < count; i++)
		list->buffers[i].bytes *= uniform(random, 0, 19) ? HARD_CAPACITY / TILE_GRID : 0;
}

void bench_tilings(struct bench *bench, unsigned short random[3])
{
	struct result *result = bench_result(bench, "cut squares fitted, of %d", TILINGS);
	struct buffer_list list = { 0 };
	double seconds = 0;

	result->unit = UNIT_COUNT;
	for (size_t i = 0; i < TILINGS; i++) {
		struct attempt attempt;

		tile(&list, (150 + 50 * i) / (bench->quick ? 10 : 1), random);
		attempt = timed_pack(&list, HARD_CAPACITY);
		result->value += attempt.fits;
		seconds += attempt.fits ? attempt.seconds : 0;
	}
	result_note(result, "those took %s together", format_seconds(seconds).text);
}
