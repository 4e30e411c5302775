/* SPDX-License-Identifier: MIT */
/* A trace in memory, and its replay. */
#ifndef TESTS_REPLAY_REQUESTS_H
#define TESTS_REPLAY_REQUESTS_H

#include <vramp/replay.h>

#include "base/numbers.h"
#include "tests/support/test.h"

struct requests {
	struct vramp_request *items; /* to free() */
	size_t count;
	uint32_t pages; /* one more than the highest */
};

static inline void requests_add(struct requests *trace, uint32_t page, uint64_t bytes)
{
	if (!trace->count || is_power_of_two(trace->count)) {
		struct vramp_request *grown =
			reallocarray(trace->items, 2 * trace->count + 1, sizeof(*grown));

		if (!grown)
			abort();
		trace->items = grown;
	}
	trace->items[trace->count++] = (struct vramp_request){ .page = page, .bytes = bytes };
	trace->pages = max_u64(trace->pages, page + 1);
}

static inline struct vramp_replay_stats stats_of(const struct vramp_replay *replay)
{
	struct vramp_replay_stats stats = { .size = sizeof(stats) };

	assert_ok(vramp_replay_stats(replay, &stats));
	return stats;
}

static inline struct vramp_replay_stats requests_replay(const struct requests *trace,
							struct vramp_replay_options options)
{
	struct vramp_replay_stats stats;
	struct vramp_replay *replay;

	options.size = sizeof(options);
	assert_ok(vramp_replay_open(&options, &replay));
	assert_ok(vramp_replay_feed(replay, trace->items, trace->count, sizeof(*trace->items)));
	stats = stats_of(replay);
	vramp_replay_close(replay);
	return stats;
}

#endif
