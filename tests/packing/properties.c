// SPDX-License-Identifier: MIT
/* Seeded problems against brute force and planted plans. VRAMP_TEST_ROUNDS multiplies their count.
 */
#include "base/numbers.h"
#include "tests/packing/outcome.h"
#include "tests/packing/puzzle.h"
#include "tests/support/random.h"
#include "tests/support/test.h"

#define EXACT_TWISTS (TWIST_ALIGNMENT | TWIST_FIXED | TWIST_GAPS)
#define ALL_TWISTS (EXACT_TWISTS | TWIST_OVERHANGS)

static struct puzzle puzzle, part;

static uint64_t rounds(uint64_t usual)
{
	const char *factor = getenv("VRAMP_TEST_ROUNDS");

	return usual * (factor ? strtoul(factor, NULL, 10) : 1);
}

static void make_small(uint64_t seed, uint32_t twists)
{
	struct shape shape = { .bytes = 12, .longest = 5, .largest = 4, .twists = seed & twists };

	shape.times = 2 + random_below(&seed, 9);
	shape.buffers = 3 + random_below(&seed, 8);
	puzzle_make(&puzzle, shape, &seed);
}

/* The blamed cannot fit. Where it took a search to tell, they can without any one of them. */
static void check_blame(const struct outcome *outcome, uint64_t capacity, bool minimal)
{
	for (size_t spared = minimal ? 0 : outcome->blamed; spared <= outcome->blamed; spared++) {
		part.count = 0;
		for (size_t i = 0; i < outcome->blamed; i++) {
			assert_true(!i || outcome->blame[i - 1] < outcome->blame[i]);
			if (i != spared)
				part.buffers[part.count++] = puzzle.buffers[outcome->blame[i]];
		}
		assert_int_equal(puzzle_can_fit(&part, capacity), spared < outcome->blamed);
	}
}

static void small_problems_get_their_true_optimum(void **state)
{
	struct outcome *outcome = *state;
	uint64_t above_bound = 0;

	for (uint64_t seed = 0; seed < rounds(1500); seed++) {
		uint64_t height;

		make_small(seed, EXACT_TWISTS);
		pack(outcome, puzzle.buffers, puzzle.count, (struct vramp_pack_options){ 0 });
		height = outcome->info.arena_bytes;
		assert_true(outcome->info.optimal);
		assert_true(puzzle_is_solved(&puzzle, outcome->offsets, height));
		assert_in_range(outcome->info.lower_bound_bytes, 1, height);
		if (height == outcome->info.lower_bound_bytes)
			continue;
		above_bound++;
		assert_false(puzzle_can_fit(&puzzle, height - 1));
		pack(outcome, puzzle.buffers, puzzle.count,
		     (struct vramp_pack_options){ .capacity = height - 1 });
		assert_fails(outcome->status, ENOSPC, "cannot fit");
		check_blame(outcome, height - 1, true);
	}
	assert_true(above_bound > rounds(100));
}

static void claims_about_overhangs_are_true(void **state)
{
	struct outcome *outcome = *state;
	uint64_t refused = 0;

	for (uint64_t seed = 0; seed < rounds(500); seed++) {
		uint64_t height;

		make_small(seed | TWIST_OVERHANGS | seed << 4, ALL_TWISTS);
		pack(outcome, puzzle.buffers, puzzle.count, (struct vramp_pack_options){ 0 });
		height = outcome->info.arena_bytes;
		assert_true(puzzle_is_solved(&puzzle, outcome->offsets, height));
		if (outcome->info.optimal && height > outcome->info.lower_bound_bytes)
			assert_false(puzzle_can_fit(&puzzle, height - 1));
		pack(outcome, puzzle.buffers, puzzle.count,
		     (struct vramp_pack_options){ .capacity = height - 1 ?: VRAMP_NO_BUDGET });
		if (outcome->status == -ENOSPC && outcome->blamed < 7) {
			check_blame(outcome, height - 1, false);
			refused++;
		}
	}
	assert_true(refused > rounds(100));
}

/* Too large for brute force, and so tight that the search has to jump back often. */
static void planted_plans_are_never_denied(void **state)
{
	struct outcome *outcome = *state;
	uint64_t found = 0;

	for (uint64_t seed = 0; seed < rounds(200); seed++) {
		struct shape shape = { .longest = 8, .largest = 7, .twists = seed & EXACT_TWISTS };
		uint64_t random = seed;

		shape.times = 8 + random_below(&random, 40);
		shape.bytes = 10 + random_below(&random, 20);
		shape.buffers = shape.times * shape.bytes / 9;
		puzzle_make(&puzzle, shape, &random);
		pack(outcome, puzzle.buffers, puzzle.count,
		     (struct vramp_pack_options){ .capacity = shape.bytes,
						  .work_limit = 20000000 });
		assert_int_not_equal(outcome->status, -ENOSPC);
		assert_true(puzzle_is_solved(&puzzle, outcome->offsets,
					     outcome->status ? outcome->info.arena_bytes
							     : shape.bytes));
		found += !outcome->status;
	}
	assert_true(found >= rounds(175));
}

static void every_algorithm_is_right_and_the_portfolio_is_lowest(void **state)
{
	static const char *const algorithms[] = { "portfolio", "greedy", "groups", "bump" };
	struct outcome *outcome = *state;

	for (uint64_t seed = 0; seed < rounds(300); seed++) {
		uint64_t lowest = 0;

		make_small(seed, ALL_TWISTS);
		for (size_t i = 0; i < ARRAY_SIZE(algorithms); i++) {
			pack(outcome, puzzle.buffers, puzzle.count,
			     (struct vramp_pack_options){ .algorithm = algorithms[i] });
			if (outcome->info.arena_bytes <= PUZZLE_BYTES)
				assert_true(puzzle_is_solved(&puzzle, outcome->offsets,
							     outcome->info.arena_bytes));
			lowest = i ? lowest : outcome->info.arena_bytes;
			assert_true(outcome->info.arena_bytes >= lowest);
		}
	}
}

static void the_checker_agrees_with_a_look_at_every_byte(void **state)
{
	uint64_t offsets[PUZZLE_BUFFERS], valid = 0;

	(void)state;
	for (uint64_t seed = 0; seed < rounds(2000); seed++) {
		uint64_t random = seed;
		bool solved;

		make_small(seed, ALL_TWISTS);
		for (size_t i = 0; i < puzzle.count; i++)
			offsets[i] = puzzle.buffers[i].offset;
		offsets[random_below(&random, puzzle.count)] = random_below(&random, 12);
		solved = puzzle_is_solved(&puzzle, offsets, 12);
		assert_int_equal(vramp_pack_check(puzzle.buffers, puzzle.count,
						  sizeof(*puzzle.buffers), offsets, 12),
				 solved ? 0 : -EINVAL);
		valid += solved;
	}
	assert_in_range(valid, rounds(200), rounds(1800));
}

/* Scaled until they nearly overflow, the same problems have the same answers. */
static void huge_sizes_and_times_change_nothing(void **state)
{
	const int64_t scale = (INT64_C(1) << 56) + 1;
	struct outcome *outcome = *state;

	for (uint64_t seed = 0; seed < rounds(300); seed++) {
		uint64_t height;

		make_small(seed, TWIST_ALIGNMENT | TWIST_FIXED);
		pack(outcome, puzzle.buffers, puzzle.count, (struct vramp_pack_options){ 0 });
		height = outcome->info.arena_bytes;
		for (size_t i = 0; i < puzzle.count; i++) {
			struct vramp_buffer *buffer = &puzzle.buffers[i];

			buffer->bytes *= scale;
			buffer->alignment *= scale;
			buffer->offset *= scale;
			buffer->lower = (buffer->lower - 5) * (INT64_MAX / 5);
			buffer->upper = (buffer->upper - 5) * (INT64_MAX / 5);
		}
		pack(outcome, puzzle.buffers, puzzle.count,
		     (struct vramp_pack_options){ .work_limit = 100000000 });
		assert_int_equal(outcome->info.arena_bytes, height * scale);
		assert_true(outcome->info.optimal);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		packing_test(small_problems_get_their_true_optimum),
		packing_test(claims_about_overhangs_are_true),
		packing_test(planted_plans_are_never_denied),
		packing_test(every_algorithm_is_right_and_the_portfolio_is_lowest),
		packing_test(the_checker_agrees_with_a_look_at_every_byte),
		packing_test(huge_sizes_and_times_change_nothing),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
