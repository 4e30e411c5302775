// SPDX-License-Identifier: MIT
/* Any format of replay, through to the policies. */
#include "tests/fuzz/command.h"

#define REPLAY "replay " INPUT " --jobs 1 "

static void check_results(const json_t *report)
{
	const json_t *results = json_object_get(report, "results");

	require(json_array_size(results));
	for (size_t i = 0; i < json_array_size(results); i++) {
		const json_t *result = json_array_get(results, i);
		uint64_t misses = number_at(result, "misses");

		require(number_at(result, "hits") + misses == number_at(report, "requests"));
		require(misses >= number_at(report, "unique"));
	}
}

bool check_replay(struct bytes input)
{
	static const char *const options[] = {
		"--budget 30%,100% --policy lru,adaptive",
		"--budget 50% --policy optimal,s3fifo",
		"--budget 4K --page-size 1K --policy pinned-recent-fifo",
		"--budget-pages 1 --target-hit-rate 10% --policy lru",
		"--budget 50% --phase decode --policy fifo",
	};

	if (!vramp(REPLAY "--budget-pages 2 --policy adaptive,optimal --json"))
		return false;
	check_results(vramp_report());
	if (vramp(REPLAY "%s", pick(input, options))) {
		require(vramp(REPLAY "%s --json", pick(input, options)));
		check_results(vramp_report());
	}
	return true;
}
