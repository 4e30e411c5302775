// SPDX-License-Identifier: MIT
/* A cache and a replay take the same requests, and must decide each of them alike. */
#include <inttypes.h>

#include "tests/cache/rig.h"
#include "tests/replay/requests.h"
#include "tests/support/random.h"

#define BUDGET PAGE
#define SEED 11
#define CHAIN 4 /* pages in a prefix chain */

static const char *const policies[] = { "fifo",	  "lru",      "pinned-recent-fifo",
					"s3fifo", "adaptive", "schedule" };

struct workload {
	uint32_t pages;
	uint64_t smallest, largest;
	size_t requests;
	uint32_t spared_pages;
	bool chained;
};

struct pair {
	struct rig *rig;
	struct vramp_replay *replay;
	const struct workload *workload;
	const char *policy;
};

static bool has_parent(const struct pair *pair, uint32_t page)
{
	return pair->workload->chained && page % CHAIN;
}

static void open_pair(struct pair *pair)
{
	const struct workload *workload = pair->workload;
	struct rig *rig = pair->rig;
	uint64_t random = SEED;

	rig_open(rig, OPTIONS(cache, .device_budget = BUDGET, .policy = pair->policy, .seed = SEED,
			      .spared_pages = workload->spared_pages));
	/* With no order to follow, "schedule" is "adaptive", and both are the defaults. */
	assert_ok(vramp_replay_open(
		OPTIONS(replay, .budget = BUDGET, .seed = SEED,
			.policy = strcmp(pair->policy, "schedule") ? pair->policy : NULL,
			.spared_pages = workload->spared_pages),
		&pair->replay));
	for (uint32_t page = 0; page < workload->pages; page++) {
		struct vramp_extent extent = { .memory = rig_bytes(rig, page) };
		struct vramp_hint hint = { .size = sizeof(hint), .parent = KEY(page - 1) };

		extent.bytes = workload->smallest +
			       random_below(&random, workload->largest - workload->smallest + 1);
		rig->sizes[page] = extent.bytes;
		assert_ok(vramp_define(rig->cache, key_of(page), &extent, 1, sizeof(extent), NULL));
		if (has_parent(pair, page))
			assert_ok(vramp_hint(rig->cache, KEY(page), 1, &hint));
	}
}

static void request_page(struct pair *pair, size_t position, uint32_t page)
{
	struct vramp_request request = { .page = page, .bytes = pair->rig->sizes[page] };
	struct vramp_replay_stats replayed;
	struct vramp_stats live;
	uint64_t lease;

	if (has_parent(pair, page)) {
		request.flags = VRAMP_REQUEST_PARENT;
		request.parent = page - 1;
	}
	assert_ok(vramp_replay_feed(pair->replay, &request, 1, sizeof(request)));
	assert_ok(rig_acquire(pair->rig, PAGES(page), NULL, &lease, NULL));
	assert_ok(vramp_release(pair->rig->cache, lease));

	replayed = stats_of(pair->replay);
	live = rig_stats(pair->rig);
	if (live.hits != replayed.hits || live.misses != replayed.misses ||
	    live.evictions != replayed.evictions ||
	    live.bytes_moved_on_device != replayed.bytes_moved_on_device)
		fail_msg("%s, request %zu, live and replayed: %" PRIu64 " and %" PRIu64
			 " hits, %" PRIu64 " and %" PRIu64 " evictions, %" PRIu64 " and %" PRIu64
			 " bytes moved",
			 pair->policy, position, live.hits, replayed.hits, live.evictions,
			 replayed.evictions, live.bytes_moved_on_device,
			 replayed.bytes_moved_on_device);
}

static void compare(struct rig *rig, const struct workload *workload)
{
	for (size_t i = 0; i < ARRAY_SIZE(policies); i++) {
		struct pair pair = { .rig = rig, .workload = workload, .policy = policies[i] };
		struct vramp_replay_stats stats;
		uint64_t random = SEED;

		open_pair(&pair);
		for (size_t position = 0; position < workload->requests; position++) {
			/* Popular pages, among the steps of a loop. */
			uint64_t range = 1 + random_below(&random, workload->pages);

			request_page(&pair, position,
				     position % 3 ? random_below(&random, range)
						  : position / 3 % workload->pages);
		}
		stats = stats_of(pair.replay);
		assert_true(stats.hits > workload->requests / 10);
		assert_true(stats.evictions > workload->requests / 10);
		assert_int_equal(stats.bytes_moved_on_device > 0,
				 workload->smallest != workload->largest);
		assert_int_equal(stats.bytes_uploaded, rig_stats(rig).bytes_uploaded);
		vramp_replay_close(pair.replay);
	}
}

static void test_equal_sizes(void **state)
{
	compare(*state, &(struct workload){ 400, 16 * KIB, 16 * KIB, 2000, .spared_pages = 8 });
}

static void test_prefix_chains(void **state)
{
	compare(*state, &(struct workload){ 200, 30000, 30000, 1000, .chained = true });
}

static void test_mixed_sizes(void **state)
{
	compare(*state, &(struct workload){ 300, 1, 40 * KIB, 1500, .spared_pages = 8 });
}

/* So few fit that the spared pages stand in the way, and must sometimes go. */
static void test_few_large_pages(void **state)
{
	compare(*state, &(struct workload){ 40, 4 * KIB, BUDGET / 8, 400, .spared_pages = 14 });
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(test_equal_sizes),
		rig_test(test_prefix_chains),
		rig_test(test_mixed_sizes),
		rig_test(test_few_large_pages),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
