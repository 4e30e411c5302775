// SPDX-License-Identifier: MIT
#include "base/numbers.h"
#include "tests/packing/outcome.h"
#include "tests/support/test.h"

static int refusal(const struct vramp_buffer *buffers, size_t count,
		   const struct vramp_pack_options *options)
{
	struct vramp_packing *packing = (void *)&packing;
	int ret = vramp_pack(buffers, count, sizeof(*buffers), options, &packing);

	assert_null(packing);
	return ret;
}

static void a_bad_buffer_is_named(void **state)
{
	static const struct vramp_gap outside = { 3, 9, 0, 0 }, wide = { 1, 2, 0, 9 };
	static const struct vramp_gap unordered[] = { { 2, 3, 0, 0 }, { 1, 2, 0, 0 } };
	static const struct {
		struct vramp_buffer buffer;
		int code;
		const char *words;
	} cases[] = {
		{ BUFFER(5, 4, 1), EINVAL, "lifetime [5, 4) is reversed" },
		{ BUFFER(0, 4, -1), EINVAL, "size, -1, is negative" },
		{ { .upper = 4, .bytes = 1, .alignment = -1 }, EINVAL, "alignment, -1," },
		{ BUFFER(0, 4, 1, .flags = 2), EINVAL, "flag" },
		{ BUFFER(0, 4, 1, .colour = VRAMP_ALL_COLOURS), EINVAL, "reserved" },
		{ BUFFER(0, 4, 1, FIXED_AT(-1)), EINVAL, "fixed offset, -1" },
		{ { .bytes = 1, .alignment = 4, FIXED_AT(6) }, EINVAL, "alignment of 4" },
		{ BUFFER(0, 4, 1, FIXED_AT(7)), EINVAL, "both take byte 7 at time 0" },
		{ BUFFER(0, 4, 1, .gap_count = 1), EINVAL, "gaps are NULL" },
		{ BUFFER(0, 4, 1, .gaps = &outside, .gap_count = 1), EINVAL, "gap [3, 9)" },
		{ BUFFER(0, 4, 1, .gaps = unordered, .gap_count = 2), EINVAL, "gap [1, 2)" },
		{ BUFFER(0, 4, 1, .gaps = &wide, .gap_count = 1), EINVAL, "bytes [0, 9)" },
		{ BUFFER(0, 4, INT64_MAX - 7), EOVERFLOW, "overflows" },
		{ BUFFER(0, 4, 1, FIXED_AT(INT64_MAX)), EOVERFLOW, "overflows" },
		{ { .bytes = 1, .alignment = INT64_MAX }, EOVERFLOW, "overflows" },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct vramp_buffer buffers[] = { BUFFER(0, 4, 8, FIXED_AT(0)), cases[i].buffer };

		buffers[1].name = "odd\033one";
		assert_fails(refusal(buffers, 2, NULL), cases[i].code, cases[i].words);
		assert_non_null(strstr(vramp_error_message(), "'odd?one'"));
	}
}

static void the_largest_sum_is_accepted(void **state)
{
	static const struct vramp_buffer buffers[] = {
		BUFFER(INT64_MIN, INT64_MAX, INT64_MAX - 8),
		BUFFER(0, 1, 8),
	};
	struct outcome *outcome = *state;

	pack(outcome, buffers, 2, (struct vramp_pack_options){ .capacity = UINT64_MAX });
	assert_ok(outcome->status);
	assert_int_equal(outcome->info.arena_bytes, INT64_MAX);
}

/* Padding keeps it above the bound, so every packer has a try, and no sum may carry over. */
static void a_large_sum_is_packed_many_times(void **state)
{
	const int64_t bytes = (INT64_C(1) << 61) + 1;
	const struct vramp_buffer buffer = { .upper = 1, .bytes = bytes, .alignment = 2 };
	const struct vramp_buffer buffers[] = { buffer, buffer };
	struct outcome *outcome = *state;

	pack(outcome, buffers, 2, (struct vramp_pack_options){ 0 });
	assert_int_equal(outcome->info.arena_bytes, 2 * bytes + 1);
}

static void bad_calls_are_refused(void **state)
{
	struct vramp_buffer buffer = BUFFER(0, 1, 1);
	struct vramp_pack_options options = { .size = sizeof(options), .algorithm = "magic" };

	(void)state;
	assert_fails(refusal(&buffer, 1, &options), EINVAL, "use portfolio, bump");
	options = (struct vramp_pack_options){ .size = sizeof(options), .flags = 2 };
	assert_fails(refusal(&buffer, 1, &options), EINVAL, "flag");
	assert_fails(refusal(NULL, 1, NULL), EINVAL, "NULL");
	assert_fails(vramp_pack(&buffer, 1, sizeof(buffer), NULL, NULL), EINVAL, "NULL");
	assert_fails(refusal(&buffer, VRAMP_MAX_BUFFERS + 1, NULL), E2BIG, "limit of 1000000");
	buffer.gap_count = VRAMP_MAX_GAPS + 1;
	assert_fails(refusal(&buffer, 1, NULL), E2BIG, "gaps");
}

static void the_checker_says_what_is_wrong(void **state)
{
	static const struct vramp_buffer buffers[] = {
		BUFFER(0, 4, 8, .name = "a", FIXED_AT(0)),
		{ .name = "b", .lower = 3, .upper = 5, .bytes = 4, .alignment = 2 },
	};
	static const struct {
		uint64_t offsets[2];
		const char *words;
	} cases[] = {
		{ { 0, 6 }, "'a' and 'b' both take byte 6 at time 3" },
		{ { 0, 9 }, "alignment is 2" },
		{ { 4, 0 }, "fixed at 0" },
		{ { 0, 18 }, "past the capacity of 20" },
		{ { 0, UINT64_MAX - 1 }, "past the capacity of 20" },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_fails(vramp_pack_check(buffers, 2, sizeof(*buffers), cases[i].offsets, 20),
			     EINVAL, cases[i].words);
	assert_fails(vramp_pack_check(buffers, 2, sizeof(*buffers), NULL, 20), EINVAL, "NULL");
}

static void combining_refuses_an_overflow(void **state)
{
	struct vramp_temporary all[] = { { .bytes = INT64_MAX }, { .bytes = 1 } };

	(void)state;
	assert_fails(vramp_pack_combine(all, 2, sizeof(*all), 0), EOVERFLOW, "temporary 1");
	assert_int_equal(all[0].allocation_bytes, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_bad_buffer_is_named),
		packing_test(the_largest_sum_is_accepted),
		packing_test(a_large_sum_is_packed_many_times),
		cmocka_unit_test(bad_calls_are_refused),
		cmocka_unit_test(the_checker_says_what_is_wrong),
		cmocka_unit_test(combining_refuses_an_overflow),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
