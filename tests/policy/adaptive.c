// SPDX-License-Identifier: MIT
/* Floors under the hit rate of "adaptive", on seeded traces that are mostly short. */
#include <inttypes.h>
#include <vramp/page.h>

#include "tests/policy/workloads.h"

#define MOST_POINTS_BEHIND 1.5
#define ANY_SHARE (-1)

/* Checks its distance from LRU, and the percentage of LRU's gap to the optimum that it closes. */
static void assert_closes(struct requests *trace, uint64_t room, double least_share)
{
	double lru, gain, gap;

	fill_next_uses(trace);
	lru = (double)count_hits(trace, "lru", room, 0);
	gain = (double)count_hits(trace, "adaptive", room, 0) - lru;
	gap = (double)count_hits(trace, "optimal", room, 0) - lru;
	print_message("%zu requests in %" PRIu64 " pages: %+.0f hits, of a gap of %.0f\n",
		      trace->count, room, gain, gap);
	assert_true(100 * gain >= -MOST_POINTS_BEHIND * (double)trace->count);
	if (least_share != ANY_SHARE)
		assert_true(gap > 0 && 100 * gain >= least_share * gap);
}

static int trace_setup(void **state)
{
	*state = calloc(1, sizeof(struct requests));
	return !*state;
}

static void trace_clear(struct requests *trace)
{
	free(trace->items);
	*trace = (struct requests){ 0 };
}

static int trace_teardown(void **state)
{
	trace_clear(*state);
	free(*state);
	return 0;
}

static void it_keeps_part_of_a_loop(void **state)
{
	static const uint32_t lengths[] = { 20, 150, 1000 };

	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		trace_clear(*state);
		add_loop(*state, 0, lengths[i], (int)max_u64(50, 4000 / lengths[i]));
		assert_closes(*state, lengths[i] / 2, 95);
		assert_closes(*state, lengths[i] * 9 / 10, 95);
	}
}

static void it_keeps_popular_pages(void **state)
{
	uint64_t random = 1;

	add_popular(*state, &random, 0, 2000, 4000);
	assert_closes(*state, 20, 25);
	assert_closes(*state, 200, 15);
}

static void it_keeps_experts_when_a_token_does_not_fit(void **state)
{
	uint64_t random = 2;

	add_tokens(*state, &random, 150);
	assert_closes(*state, 12, 35);
	assert_closes(*state, 100, 30);
}

static void scans_pass_by_the_hot_set(void **state)
{
	struct requests *trace = *state;
	uint64_t random = 3;

	for (int round = 0; round < 10; round++) {
		add_popular(trace, &random, 0, 100, 200);
		add_run(trace, max_u64(trace->pages, 100), 200);
	}
	assert_closes(trace, 80, 60);
}

static void a_write_after_a_read_is_not_popularity(void **state)
{
	uint64_t random = 4;

	add_block_io(*state, &random, 2500);
	assert_closes(*state, 30, 40);
	assert_closes(*state, 150, 40);
}

static void it_lets_go_of_an_earlier_phase(void **state)
{
	uint64_t random = 5;

	for (uint32_t phase = 0; phase < 6; phase++) {
		if (phase % 3 == 1)
			add_loop(*state, phase * 1000, 150, 15);
		else
			add_popular(*state, &random, phase * 1000, 400, 2000);
	}
	assert_closes(*state, 100, 45);
	assert_closes(*state, 300, ANY_SHARE);
}

static void it_stays_near_lru_where_lru_is_best(void **state)
{
	for (uint64_t seed = 0; seed < 3; seed++) {
		uint32_t pages = 100 << 2 * seed;
		uint64_t random = seed;

		trace_clear(*state);
		add_sawtooth(*state, pages, 10);
		assert_closes(*state, pages / 10, ANY_SHARE);
		assert_closes(*state, pages / 2, ANY_SHARE);
		trace_clear(*state);
		add_bursts(*state, &random, 4000);
		assert_closes(*state, pages / 4, ANY_SHARE);
	}
}

/* A call's latency is most of the cost of a small page, so its room earns more. */
static void small_pages_are_worth_more_for_their_size(void **state)
{
	struct vramp_replay_options options = { .budget = 8 * MIB, .policy = "lru" };
	struct vramp_replay_stats lru, adaptive;
	uint64_t random = 6;

	for (int i = 0; i < 8000; i++) {
		uint32_t page = random_below(&random, 200);

		requests_add(*state, page, page % 2 ? 256 * KIB : 16 * KIB);
	}
	lru = requests_replay(*state, options);
	options.policy = "adaptive";
	adaptive = requests_replay(*state, options);
	assert_true(adaptive.hits > lru.hits * 3 / 2);
	assert_true(adaptive.bytes_uploaded < lru.bytes_uploaded * 103 / 100);
}

static void the_seed_decides_every_choice(void **state)
{
	uint64_t random = 7, first;
	int different = 0;

	add_tokens(*state, &random, 200);
	first = count_hits(*state, "adaptive", 200, 0);
	assert_int_equal(count_hits(*state, NULL, 200, 0), first);
	for (uint64_t seed = 1; seed < 4; seed++) {
		uint64_t hits = count_hits(*state, "adaptive", 200, seed);

		assert_int_equal(count_hits(*state, "adaptive", 200, seed), hits);
		different += hits != first;
	}
	assert_true(different);
}

/* Pages that are each other's parents must not hold their room for ever. */
static void circles_of_parents_can_be_evicted(void **state)
{
	struct requests *trace = *state;
	const uint32_t room = 60;

	for (uint32_t length = 1; length <= 10; length++) {
		uint32_t first = trace->pages;

		add_run(trace, first, length);
		for (uint32_t i = 0; i < length; i++) {
			trace->items[first + i].flags = VRAMP_REQUEST_PARENT;
			trace->items[first + i].parent = first + (i + 1) % length;
		}
	}
	add_loop(trace, trace->pages, room, 50);
	assert_true(count_hits(trace, "adaptive", room, 0) >= (uint64_t)room * 45);
}

#define trace_test(function) cmocka_unit_test_setup_teardown(function, trace_setup, trace_teardown)

int main(void)
{
	const struct CMUnitTest tests[] = {
		trace_test(it_keeps_part_of_a_loop),
		trace_test(it_keeps_popular_pages),
		trace_test(it_keeps_experts_when_a_token_does_not_fit),
		trace_test(scans_pass_by_the_hot_set),
		trace_test(a_write_after_a_read_is_not_popularity),
		trace_test(it_lets_go_of_an_earlier_phase),
		trace_test(it_stays_near_lru_where_lru_is_best),
		trace_test(small_pages_are_worth_more_for_their_size),
		trace_test(the_seed_decides_every_choice),
		trace_test(circles_of_parents_can_be_evicted),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
