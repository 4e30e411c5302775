// SPDX-License-Identifier: MIT
/* Requests a second through a replay, from memory and on one thread. */
#include <math.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "tools/bench/bench.h"
#include "tools/command.h"

#define ROUNDS 3
#define ZIPF 0.8

static const struct {
	const char *name;
	double goal;
} policies[] = { { "lru", 26e6 }, { "adaptive", 5e6 } };

/* As many as a large model has experts, and as a busy server has KV blocks. */
static const uint32_t page_counts[] = { 6144, 200000 };

/* Zipf's law, with the ranks scattered so that popular pages are not neighbours in memory. */
static struct vramp_request *draw_requests(size_t count, uint32_t pages)
{
	struct vramp_request *requests = must(calloc(count, sizeof(*requests)));
	unsigned short random[3] = { 0 };
	double top = pow(pages + 1, 1 - ZIPF) - 1;

	for (size_t i = 0; i < count; i++) {
		double share = erand48(random);
		uint64_t rank = (uint64_t)pow(1 + top * share, 1 / (1 - ZIPF));

		requests[i].page = rank * UINT64_C(2654435761) % pages;
	}
	return requests;
}

static void measure(struct result *result, const struct vramp_replay_options *options,
		    const struct vramp_request *requests, size_t count)
{
	struct vramp_replay_stats stats = { .size = sizeof(stats) };
	double best = INFINITY;

	for (int round = 0; round < ROUNDS; round++) {
		double start = processor_seconds();
		struct vramp_replay *replay;

		check(vramp_replay_open(options, &replay));
		check(vramp_replay_feed(replay, requests, count, sizeof(*requests)));
		check(vramp_replay_stats(replay, &stats));
		vramp_replay_close(replay);
		best = fmin(best, processor_seconds() - start);
	}
	result->unit = UNIT_PER_SECOND;
	result->value = (double)(stats.hits + stats.misses) / best;
	result_note(result, "Zipf %.1f in a budget of 10%%, where %.1f%% hit", ZIPF,
		    100 * (double)stats.hits / (double)count);
}

void bench_replay(struct bench *bench)
{
	size_t count = bench->quick ? 20000 : 4000000;

	for (size_t i = 0; i < ARRAY_SIZE(page_counts); i++) {
		struct vramp_request *requests = draw_requests(count, page_counts[i]);

		for (size_t policy = 0; policy < ARRAY_SIZE(policies); policy++) {
			struct vramp_replay_options options = {
				.size = sizeof(options),
				.flags = VRAMP_REPLAY_PAGES,
				.budget = page_counts[i] / 10,
				.policy = policies[policy].name,
			};
			struct result *result = bench_result(bench, "requests, %s, %u pages",
							     options.policy, page_counts[i]);

			measure(result, &options, requests, count);
			result_goal(result, AT_LEAST, policies[policy].goal);
		}
		free(requests);
	}
}
