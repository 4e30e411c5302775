// SPDX-License-Identifier: MIT
/* The replay's own rules: its units, its odd requests and its refusals. */
#include <vramp/page.h>

#include "tests/replay/requests.h"

#define UNIT VRAMP_PAGE_ALIGNMENT

static int open_replay(struct vramp_replay_options options, struct vramp_replay **replay)
{
	options.size = sizeof(options);
	return vramp_replay_open(&options, replay);
}

static int open_lru(void **state)
{
	return open_replay((struct vramp_replay_options){ .budget = 5 * UNIT - 1, .policy = "lru" },
			   (struct vramp_replay **)state);
}

static int close_replay(void **state)
{
	vramp_replay_close(*state);
	return 0;
}

#define replay_test(function) cmocka_unit_test_setup_teardown(function, open_lru, close_replay)

static int feed(struct vramp_replay *replay, struct vramp_request request)
{
	return vramp_replay_feed(replay, &request, 1, sizeof(request));
}

static bool hits(struct vramp_replay *replay, uint32_t page, uint64_t bytes)
{
	uint64_t before = stats_of(replay).hits;

	assert_ok(feed(replay, (struct vramp_request){ .page = page, .bytes = bytes }));
	return stats_of(replay).hits > before;
}

static void test_pages_round_up_and_the_budget_down(void **state)
{
	assert_false(hits(*state, 0, 0));
	assert_false(hits(*state, 1, UNIT + 1));
	assert_false(hits(*state, 2, UNIT));
	assert_int_equal(stats_of(*state).evictions, 0);
	assert_false(hits(*state, 3, 1));
	assert_int_equal(stats_of(*state).evictions, 1);
	assert_int_equal(stats_of(*state).bytes_uploaded, 2 * UNIT + 2);
	assert_int_equal(stats_of(*state).least_resident, 4 * UNIT);
}

static void test_an_oversized_page_evicts_nothing(void **state)
{
	assert_false(hits(*state, 0, 4 * UNIT));
	assert_false(hits(*state, 1, 4 * UNIT + 1));
	assert_true(hits(*state, 0, 4 * UNIT));
	assert_int_equal(stats_of(*state).misses, 2);
	assert_int_equal(stats_of(*state).misses_oversized, 1);
}

static void test_a_new_padded_size_is_a_miss(void **state)
{
	assert_false(hits(*state, 9, 1));
	assert_true(hits(*state, 9, UNIT));
	assert_false(hits(*state, 9, 4 * UNIT));
	assert_true(hits(*state, 9, 4 * UNIT));
	assert_int_equal(stats_of(*state).misses_resized, 1);
	assert_int_equal(stats_of(*state).evictions, 0);
}

static void test_requests_of_a_later_release(void **state)
{
	struct {
		struct vramp_request known;
		uint64_t unknown;
	} requests[3] = { [2].unknown = 1 };

	assert_true(vramp_replay_feed(*state, &requests->known, 3, sizeof(*requests)) < 0);
	assert_int_equal(stats_of(*state).misses, 1);
	assert_int_equal(stats_of(*state).hits, 1);
}

static void test_refusals(void **state)
{
	struct vramp_replay *replay = *state;

	assert_fails(feed(replay, (struct vramp_request){ .page = VRAMP_REPLAY_MAX_PAGES }), E2BIG,
		     "densely");
	assert_fails(feed(replay, (struct vramp_request){ .flags = VRAMP_REQUEST_PARENT,
							  .parent = UINT32_MAX }),
		     E2BIG, "densely");
	assert_fails(feed(replay, (struct vramp_request){ .bytes = VRAMP_PAGE_MAX_BYTES + 1 }),
		     E2BIG, "above the limit");
	assert_fails(feed(replay, (struct vramp_request){ .flags = 4 }), EINVAL, "flag");
	assert_fails(vramp_replay_feed(replay, NULL, 1, sizeof(struct vramp_request)), EINVAL,
		     "NULL");
	assert_int_equal(stats_of(replay).misses, 0);

	assert_fails(open_replay((struct vramp_replay_options){ .policy = "schedule" }, &replay),
		     EINVAL, "live cache only");
	assert_null(replay);
	assert_fails(open_replay((struct vramp_replay_options){ .flags = 2 }, &replay), EINVAL,
		     "flag");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		replay_test(test_pages_round_up_and_the_budget_down),
		replay_test(test_an_oversized_page_evicts_nothing),
		replay_test(test_a_new_padded_size_is_a_miss),
		replay_test(test_requests_of_a_later_release),
		replay_test(test_refusals),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
