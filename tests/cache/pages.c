// SPDX-License-Identifier: MIT
/* Defining, finding and forgetting pages. */
#include "tests/cache/rig.h"
#include "tests/support/random.h"

#define EXTENT sizeof(struct vramp_extent)
#define MANY (1 << 16)

static void assert_page_is(struct rig *rig, int number, const void *expected, uint64_t bytes)
{
	uint64_t lease, address;

	assert_ok(rig_acquire(rig, PAGES(number), OPTIONS(acquire, .stream = VRAMP_NO_STREAM),
			      &lease, &address));
	assert_true(rig_device_has(rig, address, expected, bytes));
	assert_ok(vramp_release(rig->cache, lease));
}

static void defaults_need_no_options(void **state)
{
	struct rig *rig = *state;
	struct vramp_extent extent = { .memory = "bytes", .bytes = 5 };
	uint64_t lease, address;

	assert_ok(vramp_cache_open(rig->device, NULL, &rig->cache));
	assert_ok(vramp_define(rig->cache, key_of(1), &extent, 1, EXTENT, NULL));
	assert_ok(vramp_acquire(rig->cache, KEY(1), 1, NULL, &lease, &address));
	assert_ok(vramp_stream_wait(rig->device, 0, 0));
	assert_true(rig_device_has(rig, address, "bytes", 5));
	assert_ok(vramp_release(rig->cache, lease));
	assert_int_equal(rig_stats(rig).device_budget_bytes, VRAMP_NO_LIMIT);
	assert_int_equal(rig_stats(rig).host_budget_bytes, 256 * MIB);
}

static void extents_come_in_any_order_and_gaps_are_zero(void **state)
{
	struct rig *rig = *state;
	struct vramp_extent extents[] = {
		{ .memory = "a-b-c", .bytes = 1, .rows = 3, .stride = 2, .page_offset = 6 },
		{ .memory = "..xyz", .offset = 2, .bytes = 3, .page_offset = 1 },
	};

	rig_open(rig, OPTIONS(cache, .device_budget = PAGE));
	rig_define(rig, "A", PAGE);
	rig_use(rig, "A");
	assert_ok(vramp_define(rig->cache, key_of(1), extents, 2, EXTENT, NULL));
	assert_page_is(rig, 1, "\0xyz\0\0abc", 9);
}

/* Returns the page's size. */
static uint64_t define_at_random(struct rig *rig, uint64_t *seed, int number, char *expected)
{
	struct vramp_extent extents[4];
	size_t count = 1 + random_below(seed, ARRAY_SIZE(extents));
	uint64_t end = 0;

	memset(expected, 0, PAGE);
	for (size_t i = 0; i < count; i++) {
		struct vramp_extent *extent = &extents[count - 1 - i];
		uint64_t rows = random_below(seed, 2) ? 1 : 1 + random_below(seed, 40);
		uint64_t bytes =
			1 + random_below(seed, (400 * KIB >> random_below(seed, 8)) / rows);

		*extent = source_run(&rig->source, random_below(seed, MIB), bytes);
		extent->rows = rows;
		extent->stride += random_below(seed, 9000);
		extent->page_offset = end + random_below(seed, 2) * random_below(seed, 5000);
		for (uint64_t row = 0; row < rows; row++)
			memcpy(expected + extent->page_offset + row * bytes,
			       rig->source.bytes + extent->offset + row * extent->stride, bytes);
		end = extent->page_offset + rows * bytes;
		if (!random_below(seed, 3)) {
			extent->file = NULL;
			extent->memory = rig->source.bytes;
		}
	}
	assert_ok(vramp_define(rig->cache, key_of(number), extents, count, EXTENT, NULL));
	return end;
}

static void random_pages_are_right_from_the_source_and_from_the_host(void **state)
{
	struct rig *rig = *state;
	char *expected = test_malloc(PAGE);
	uint64_t seed = 5;

	rig_open(rig, OPTIONS(cache, .device_budget = PAGE, .host_budget = 16 * MIB));
	rig_define(rig, "Z", PAGE);
	for (int number = 0; number < 40; number++) {
		uint64_t bytes = define_at_random(rig, &seed, number, expected);

		if (number % 2)
			source_chill(&rig->source, 0, 0);
		assert_page_is(rig, number, expected, bytes);
		rig_use(rig, "Z");
		assert_int_equal(rig_where(rig, number), VRAMP_ON_HOST);
		assert_page_is(rig, number, expected, bytes);
		assert_ok(vramp_forget(rig->cache, KEY(number), 1));
	}
	test_free(expected);
}

static void empty_pages_and_batches_are_ordinary(void **state)
{
	struct rig *rig = *state;
	uint64_t lease, addresses[2];

	rig_open_lru(rig, 1, "");
	assert_ok(vramp_define(rig->cache, key_of(1), NULL, 0, EXTENT, NULL));
	rig_define(rig, "A", 0);
	assert_ok(rig_acquire(rig, PAGES(1, 'A'), NULL, &lease, addresses));
	assert_true(addresses[0] && addresses[1] && addresses[0] != addresses[1]);
	assert_ok(vramp_release(rig->cache, lease));
	assert_ok(vramp_acquire(rig->cache, NULL, 0, NULL, &lease, NULL));
	assert_ok(vramp_release(rig->cache, lease));
	assert_int_equal(rig_stats(rig).bytes_uploaded, 0);
}

static void alignment_is_honoured(void **state)
{
	struct rig *rig = *state;
	struct vramp_extent extent = { .memory = "x", .bytes = 1 };
	uint64_t lease, address;

	rig_open_lru(rig, 4, "");
	for (int shift = 0; shift <= 21; shift++) {
		assert_ok(vramp_define(rig->cache, key_of(shift), &extent, 1, EXTENT,
				       OPTIONS(page, .alignment = UINT64_C(1) << shift)));
		assert_ok(rig_acquire(rig, PAGES(shift), NULL, &lease, &address));
		assert_int_equal(address % max_u64(UINT64_C(1) << shift, VRAMP_PAGE_ALIGNMENT), 0);
		assert_ok(vramp_release(rig->cache, lease));
	}
}

static void bad_definitions_are_refused(void **state)
{
	struct rig *rig = *state;
	struct vramp_file *file = rig->source.file;
	const struct {
		struct vramp_extent extents[2];
		int code;
		const char *words;
	} cases[] = {
		{ { { .file = file, .offset = SOURCE_BYTES, .bytes = 1 } }, ERANGE, "io-source" },
		{ { { .file = file, .offset = UINT64_MAX, .bytes = 2 } }, ERANGE, "64 bits" },
		{ { { .file = file, .bytes = MIB, .rows = UINT64_MAX } }, E2BIG, "largest size" },
		{ { { .file = file, .bytes = 4, .rows = 2, .stride = 3 } },
		  EINVAL,
		  "3 bytes apart" },
		{ { { .file = file, .memory = "x", .bytes = 1 } }, EINVAL, "either" },
		{ { { .bytes = 1 } }, EINVAL, "either" },
		{ { { .file = file, .bytes = 9 }, { .file = file, .bytes = 1, .page_offset = 8 } },
		  EINVAL,
		  "overlap at byte 8" },
	};

	rig_open_lru(rig, 1, "A");
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_fails(vramp_define(rig->cache, key_of(1), cases[i].extents, 2, EXTENT, NULL),
			     cases[i].code, cases[i].words);
	assert_fails(rig_define_in(rig, 'A', PAGE, 0), EEXIST, "page A");
	assert_fails(rig_define_in(rig, 'B', 1, 9), EBADF, "no pool 9");
	assert_fails(
		vramp_define(rig->cache, key_of(1), NULL, 0, EXTENT, OPTIONS(page, .alignment = 3)),
		EINVAL, "power of two");
	assert_int_equal(rig_stats(rig).pages, 1);
}

static void bad_arguments_are_refused(void **state)
{
	struct rig *rig = *state;
	char owner[VRAMP_OWNER_MAX + 2] = "";
	struct vramp_cache *cache;
	uint64_t lease;

	assert_fails(vramp_cache_open(rig->device, OPTIONS(cache, .policy = "mru"), &cache), EINVAL,
		     "lru");
	assert_fails(vramp_cache_open(rig->device, OPTIONS(cache, .policy = "optimal"), &cache),
		     EINVAL, "replay");
	assert_fails(vramp_cache_open(rig->device, OPTIONS(cache, .flags = 1U << 30), &cache),
		     EINVAL, "flag");
	assert_fails(vramp_acquire(NULL, KEY('A'), 1, NULL, &lease, NULL), EINVAL, "NULL");
	rig_open_lru(rig, 1, "A");
	assert_fails(vramp_acquire(rig->cache, NULL, 1, NULL, &lease, NULL), EINVAL, "NULL");
	assert_fails(vramp_acquire(rig->cache, KEY('A'), SIZE_MAX, NULL, &lease, NULL), E2BIG,
		     "at most");
	memset(owner, 'o', VRAMP_OWNER_MAX + 1);
	assert_fails(rig_acquire(rig, PAGES('A'), OPTIONS(acquire, .owner = owner), &lease, NULL),
		     E2BIG, "at most 47 bytes");
	assert_fails(vramp_pin(rig->cache, KEY('A'), 1, OPTIONS(pin, .owner = owner), NULL), E2BIG,
		     "at most 47 bytes");
	assert_fails(
		rig_acquire(rig, PAGES('A'), OPTIONS(acquire, .flags = 1U << 30), &lease, NULL),
		EINVAL, "flag");
	assert_fails(rig_acquire(rig, PAGES('A', 'B'), NULL, &lease, NULL), ENOENT,
		     "00000000000000070000000000000042");
	assert_on_device(rig, "");
}

static void a_key_is_known_only_to_its_own_cache(void **state)
{
	struct rig *rig = *state;
	struct vramp_key keys[] = { key_of('A'), { 8, 'A' } };
	struct vramp_cache *other;
	uint32_t where[2];

	rig_open_lru(rig, 1, "A");
	assert_ok(vramp_lookup(rig->cache, keys, 2, where));
	assert_int_equal(where[0], 0);
	assert_int_equal(where[1], VRAMP_UNKNOWN);
	assert_ok(vramp_cache_open(rig->device, OPTIONS(cache, .host_budget = MIB), &other));
	assert_ok(vramp_lookup(other, keys, 1, where));
	assert_int_equal(where[0], VRAMP_UNKNOWN);
	assert_ok(vramp_cache_close(other));
}

static void forgetting_is_all_or_nothing(void **state)
{
	struct rig *rig = *state;
	struct vramp_key keys[] = { key_of('A'), key_of('B'), key_of('A'), key_of('C') };
	uint64_t lease;

	rig_open_lru(rig, 2, "AB");
	rig_use(rig, "A");
	lease = rig_hold(rig, PAGES('B'));
	assert_fails(vramp_forget(rig->cache, keys, 2), EBUSY, "page B");
	assert_ok(vramp_release(rig->cache, lease));
	assert_fails(vramp_forget(rig->cache, keys, 4), ENOENT, "not defined");
	assert_on_device(rig, "AB");
	assert_ok(vramp_forget(rig->cache, keys, 3));
	assert_int_equal(rig_where(rig, 'A'), VRAMP_UNKNOWN);
	assert_int_equal(rig_stats(rig).device_bytes, 0);
	assert_int_equal(rig_stats(rig).evictions, 0);
}

static void keys_survive_random_defining_and_forgetting(void **state)
{
	struct rig *rig = *state;
	bool defined[MOST_PAGES] = { false };
	uint64_t seed = 9;

	rig_open_lru(rig, 1, "");
	for (int round = 0; round < 20000; round++) {
		int number = (int)random_below(&seed, MOST_PAGES);

		assert_int_equal(rig_where(rig, number), defined[number] ? 0 : VRAMP_UNKNOWN);
		assert_ok(defined[number] ? vramp_forget(rig->cache, KEY(number), 1)
					  : rig_define_in(rig, number, 1, 0));
		defined[number] = !defined[number];
	}
}

/* Counts the known ones among MANY keys that count up from `first` in one half. */
static size_t count_known(struct rig *rig, bool high, uint64_t first, bool define)
{
	static struct vramp_key keys[MANY];
	static uint32_t where[MANY];
	size_t known = 0;

	for (uint64_t i = 0; i < MANY; i++) {
		keys[i] = high ? (struct vramp_key){ first + i, 7 } : key_of(first + i);
		if (define)
			assert_ok(vramp_define(rig->cache, keys[i], NULL, 0, EXTENT, NULL));
	}
	assert_ok(vramp_lookup(rig->cache, keys, MANY, where));
	for (size_t i = 0; i < MANY; i++)
		known += where[i] != VRAMP_UNKNOWN;
	return known;
}

/* Of 2^35 pairs of a defined key and another, about eight share any hash of 32 bits. */
static void keys_that_hash_alike_stay_apart(void **state)
{
	struct rig *rig = *state;

	for (int high = 0; high <= 1; high++) {
		rig_open_lru(rig, 1, "");
		assert_int_equal(count_known(rig, high, 0, true), MANY);
		for (uint64_t round = 1; round <= 8; round++)
			assert_int_equal(count_known(rig, high, round * MANY, false), 0);
	}
}

static void clearing_keeps_definitions_and_what_is_held(void **state)
{
	struct rig *rig = *state;
	uint64_t lease;

	rig_open(rig, OPTIONS(cache, .device_budget = 2 * PAGE, .host_budget = 16 * MIB));
	rig_define(rig, "ABC", PAGE);
	rig_use(rig, "A");
	lease = rig_hold(rig, PAGES('B'));
	assert_ok(vramp_clear(rig->cache));
	assert_on_device(rig, "B");
	assert_string_equal(rig_letters(rig, VRAMP_ON_HOST), "");
	assert_ok(vramp_release(rig->cache, lease));
	rig_use(rig, "A");
	assert_int_equal(rig_stats(rig).misses, 3);
}

static void prefetching_loads_what_has_room(void **state)
{
	struct rig *rig = *state;
	struct vramp_key keys[] = { key_of('A'), key_of('B'), key_of('C') };

	rig_open(rig, OPTIONS(cache, .device_budget = 2 * PAGE, .host_budget = 16 * MIB));
	rig_define(rig, "ABC", PAGE);
	assert_ok(vramp_prefetch(rig->cache, keys, 3, NULL));
	assert_ok(vramp_prefetch(rig->cache, KEY('C'), 1,
				 OPTIONS(prefetch, .tier = VRAMP_TIER_HOST)));
	await(!*rig_letters(rig, VRAMP_PENDING));
	assert_on_device(rig, "AB");
	assert_int_equal(rig_where(rig, 'C'), VRAMP_ON_HOST);
	assert_int_equal(rig_stats(rig).prefetches_dropped, 1);
	rig_use(rig, "ABC");
	assert_int_equal(rig_stats(rig).misses, 3);
	assert_int_equal(rig_stats(rig).misses_prefetched, 2);
	assert_int_equal(rig_stats(rig).bytes_read, 3 * PAGE);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(defaults_need_no_options),
		rig_test(extents_come_in_any_order_and_gaps_are_zero),
		rig_test(random_pages_are_right_from_the_source_and_from_the_host),
		rig_test(empty_pages_and_batches_are_ordinary),
		rig_test(alignment_is_honoured),
		rig_test(bad_definitions_are_refused),
		rig_test(bad_arguments_are_refused),
		rig_test(a_key_is_known_only_to_its_own_cache),
		rig_test(forgetting_is_all_or_nothing),
		rig_test(keys_survive_random_defining_and_forgetting),
		rig_test(keys_that_hash_alike_stay_apart),
		rig_test(clearing_keeps_definitions_and_what_is_held),
		rig_test(prefetching_loads_what_has_room),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
