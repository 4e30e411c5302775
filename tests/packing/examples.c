// SPDX-License-Identifier: MIT
#include "base/numbers.h"
#include "tests/packing/outcome.h"
#include "tests/support/random.h"
#include "tests/support/test.h"

#define PACK(outcome, buffers, ...)                                                                \
	pack(outcome, buffers, ARRAY_SIZE(buffers), (struct vramp_pack_options){ __VA_ARGS__ })

/* The example in the tests of PyTorch's nativert planners, with the upper ends made exclusive. */
static const struct vramp_buffer nativert[] = {
	BUFFER(0, 2, 32), BUFFER(1, 5, 28), BUFFER(2, 6, 36), BUFFER(3, 6, 16),
	BUFFER(4, 6, 8),  BUFFER(5, 8, 64), BUFFER(6, 9, 10), BUFFER(7, 9, 40),
};

static void one_pass_packers_give_the_known_offsets(void **state)
{
	static const struct {
		const char *algorithm;
		uint64_t height;
		uint64_t offsets[ARRAY_SIZE(nativert)];
	} known[] = {
		{ "bump", 234, { 0, 32, 60, 96, 112, 120, 184, 194 } },
		{ "greedy", 124, { 0, 32, 64, 100, 116, 0, 104, 64 } },
		{ "groups", 150, { 0, 36, 0, 100, 140, 36, 140, 100 } },
	};
	struct outcome *outcome = *state;

	for (size_t i = 0; i < ARRAY_SIZE(known); i++) {
		PACK(outcome, nativert, .algorithm = known[i].algorithm);
		assert_memory_equal(outcome->offsets, known[i].offsets, sizeof(known[i].offsets));
		assert_int_equal(outcome->info.arena_bytes, known[i].height);
		assert_int_equal(outcome->info.lower_bound_bytes, 124);
		assert_int_equal(outcome->info.optimal, known[i].height == 124);
	}
}

static void too_many_live_bytes_blame_the_fullest_moment(void **state)
{
	static const uint32_t blame[] = { 2, 3, 4, 5 };
	struct outcome *outcome = *state;

	PACK(outcome, nativert, .capacity = 123);
	assert_fails(outcome->status, ENOSPC, "at least 124, and 124 are enough; to blame: #2, #3");
	assert_int_equal(outcome->blamed, ARRAY_SIZE(blame));
	assert_memory_equal(outcome->blame, blame, sizeof(blame));
}

static void giving_up_is_not_a_proof(void **state)
{
	struct outcome *outcome = *state;

	PACK(outcome, nativert, .capacity = 124, .algorithm = "groups");
	assert_fails(outcome->status, ETIME, "use the portfolio");
	assert_int_equal(outcome->info.arena_bytes, 150);
}

static void a_search_proves_what_the_bound_cannot(void **state)
{
	static const struct vramp_buffer buffers[] = {
		BUFFER(0, 9, 1, .name = "post", FIXED_AT(2)),
		BUFFER(1, 3, 2, .name = "small"),
		BUFFER(4, 6, 3, .name = "large"),
	};
	struct outcome *outcome = *state;

	PACK(outcome, buffers, .capacity = 5);
	assert_fails(outcome->status, ENOSPC, "to blame: 'post', 'large'");
	assert_int_equal(outcome->blamed, 2);
	PACK(outcome, buffers, .capacity = 5, .work_limit = 1);
	assert_fails(outcome->status, ETIME, "the work limit");
	assert_false(outcome->info.optimal);
	PACK(outcome, buffers, 0);
	assert_int_equal(outcome->info.lower_bound_bytes, 4);
	assert_int_equal(outcome->info.arena_bytes, 6);
	assert_true(outcome->info.optimal);
}

static void a_gap_lends_its_bytes(void **state)
{
	static const struct vramp_gap absent = { 2, 5, 0, 0 };
	static const struct vramp_gap low_half = { 0, 5, 0, 1 }, high_half = { 5, 10, 1, 2 };
	static const struct vramp_buffer lent[] = {
		BUFFER(0, 9, 8, .gaps = &absent, .gap_count = 1),
		BUFFER(2, 5, 8),
	};
	static const struct vramp_buffer interlocked[] = {
		BUFFER(0, 10, 2, .gaps = &low_half, .gap_count = 1),
		BUFFER(0, 10, 2, .gaps = &high_half, .gap_count = 1),
	};
	struct outcome *outcome = *state;

	PACK(outcome, lent, 0);
	assert_int_equal(outcome->info.arena_bytes, 8);
	PACK(outcome, interlocked, 0);
	assert_int_equal(outcome->info.arena_bytes, 3);
}

static void each_colour_has_an_arena(void **state)
{
	static const struct vramp_buffer buffers[] = {
		BUFFER(0, 4, 10, .colour = 7),
		BUFFER(0, 4, 5),
		BUFFER(2, 6, 20, .colour = 7),
	};
	struct vramp_packing_info info = { .size = sizeof(info) };
	struct outcome *outcome = *state;
	const uint32_t *colours;
	size_t count;

	PACK(outcome, buffers, .capacity = 30);
	assert_ok(outcome->status);
	assert_int_equal(outcome->info.arena_bytes, 35);
	colours = vramp_packing_colours(outcome->packing, &count);
	assert_int_equal(count, 2);
	assert_int_equal(colours[1], 7);
	assert_ok(vramp_packing_info(outcome->packing, 7, &info));
	assert_int_equal(info.arena_bytes, 30);
	assert_fails(vramp_packing_info(outcome->packing, 1, &info), ENOENT, "colour 1");
	PACK(outcome, buffers, .capacity = 29);
	assert_fails(outcome->status, ENOSPC, "#0, #2");
}

static void idle_buffers_still_lie_in_the_arena(void **state)
{
	static const struct vramp_buffer buffers[] = {
		BUFFER(0, 4, 0),
		BUFFER(3, 3, 9),
		BUFFER(0, 4, 2),
	};
	struct outcome *outcome = *state;

	PACK(outcome, buffers, 0);
	assert_int_equal(outcome->info.arena_bytes, 9);
	PACK(outcome, buffers, .capacity = VRAMP_NO_BUDGET);
	assert_fails(outcome->status, ENOSPC, "to blame: #1");
	pack(outcome, NULL, 0, (struct vramp_pack_options){ .capacity = VRAMP_NO_BUDGET });
	assert_ok(outcome->status);
	assert_int_equal(outcome->info.arena_bytes, 0);
}

static void scatter(struct vramp_buffer *buffers, size_t count, uint64_t longest)
{
	uint64_t random = 1;

	for (size_t i = 0; i < count; i++) {
		buffers[i] = (struct vramp_buffer)BUFFER(0, 0, 0);
		buffers[i].lower = (int64_t)random_below(&random, count);
		buffers[i].upper = buffers[i].lower + 1 + (int64_t)random_below(&random, longest);
		buffers[i].bytes = 1 + (int64_t)random_below(&random, MIB);
	}
}

static void the_work_limit_holds_and_repeats(void **state)
{
	static struct vramp_buffer buffers[3000];
	static uint64_t first[ARRAY_SIZE(buffers)];
	const uint64_t limit = 100000000;
	struct outcome *outcome = *state;
	uint64_t quick;

	scatter(buffers, ARRAY_SIZE(buffers), 100);
	PACK(outcome, buffers, .work_limit = 1);
	quick = outcome->info.arena_bytes;
	PACK(outcome, buffers, .work_limit = limit);
	assert_true(outcome->info.arena_bytes < quick);
	assert_in_range(outcome->info.work, 1, limit + limit / 10);
	memcpy(first, outcome->offsets, sizeof(first));
	PACK(outcome, buffers, .work_limit = limit);
	assert_memory_equal(outcome->offsets, first, sizeof(first));
}

static void a_long_problem_reaches_its_bound_peak_by_peak(void **state)
{
	static struct vramp_buffer buffers[20000];
	struct outcome *outcome = *state;

	scatter(buffers, ARRAY_SIZE(buffers), 30);
	PACK(outcome, buffers, .work_limit = 1);
	assert_false(outcome->info.optimal);
	PACK(outcome, buffers, 0);
	assert_int_equal(outcome->info.arena_bytes, outcome->info.lower_bound_bytes);
}

static void temporaries_combine_by_colour(void **state)
{
	struct vramp_temporary all[] = {
		{ .bytes = 100, .alignment = 64 },
		{ .bytes = 50, .colour = 1, .flags = VRAMP_TEMPORARY_OVERLAID },
		{ .bytes = 30, .alignment = 64 },
		{ .bytes = 20, .colour = 1, .flags = VRAMP_TEMPORARY_OVERLAID },
		{ .bytes = 64, .alignment = 64 },
	};

	(void)state;
	assert_ok(vramp_pack_combine(all, ARRAY_SIZE(all), sizeof(*all), 0));
	assert_int_equal(all[2].base, 128);
	assert_int_equal(all[4].base, 192);
	assert_int_equal(all[0].allocation_bytes, 256);
	assert_int_equal(all[3].allocation, 1);
	assert_int_equal(all[3].base, 0);
	assert_int_equal(all[3].allocation_bytes, 50);

	assert_ok(vramp_pack_combine(all, ARRAY_SIZE(all), sizeof(*all), 200));
	assert_int_equal(all[2].allocation_bytes, 158);
	assert_int_equal(all[4].allocation, 2);
	assert_int_equal(all[4].base, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		packing_test(one_pass_packers_give_the_known_offsets),
		packing_test(too_many_live_bytes_blame_the_fullest_moment),
		packing_test(giving_up_is_not_a_proof),
		packing_test(a_search_proves_what_the_bound_cannot),
		packing_test(a_gap_lends_its_bytes),
		packing_test(each_colour_has_an_arena),
		packing_test(idle_buffers_still_lie_in_the_arena),
		packing_test(the_work_limit_holds_and_repeats),
		packing_test(a_long_problem_reaches_its_bound_peak_by_peak),
		packing_test(temporaries_combine_by_colour),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
