// SPDX-License-Identifier: MIT
/* A known order: what a pass uploads, prefetching, and departures from it. */
#include "tests/cache/rig.h"
#include "tests/support/random.h"

#define LAYER (64 * KIB)

static void define_loop(struct rig *rig, int count)
{
	struct vramp_key keys[MOST_PAGES];

	for (int i = 0; i < count; i++) {
		assert_ok(rig_define_in(rig, i, rig->sizes[i] ? rig->sizes[i] : LAYER, 0));
		keys[i] = key_of(i);
	}
	assert_ok(vramp_set_order(rig->cache, keys, NULL, count));
}

static void step(struct rig *rig, int number)
{
	assert_ok(vramp_release(rig->cache, rig_hold(rig, PAGES(number))));
}

static uint64_t misses_of_a_pass(struct rig *rig, int count)
{
	uint64_t before = rig_stats(rig).misses;

	for (int i = 0; i < count; i++)
		step(rig, i);
	return rig_stats(rig).misses - before;
}

static struct vramp_order_info order_info(struct rig *rig)
{
	struct vramp_order_info info = { .size = sizeof(info) };

	assert_ok(vramp_order_info(rig->cache, &info));
	return info;
}

static void half_a_budget_uploads_little_over_half_where_lru_uploads_all(void **state)
{
	struct rig *rig = *state;

	rig_open(rig, OPTIONS(cache, .device_budget = 64 * LAYER, .policy = "lru"));
	define_loop(rig, 128);
	misses_of_a_pass(rig, 128);
	assert_int_equal(misses_of_a_pass(rig, 128), 128);

	rig_open(rig, OPTIONS(cache, .device_budget = 64 * LAYER));
	define_loop(rig, 128);
	assert_int_equal(misses_of_a_pass(rig, 128), 128);
	for (int pass = 0; pass < 3; pass++)
		assert_int_equal(misses_of_a_pass(rig, 128), 67);
	assert_int_equal(order_info(rig).streamed_bytes, 67 * LAYER);
	assert_int_equal(rig_stats(rig).misses_prefetched, rig_stats(rig).misses - 1);
	assert_int_equal(rig_stats(rig).bytes_moved_on_device, 0);
}

static void a_loop_that_fits_is_loaded_once(void **state)
{
	struct rig *rig = *state;

	rig_open(rig, OPTIONS(cache, .device_budget = 32 * LAYER, .host_budget = 16 * MIB));
	define_loop(rig, 32);
	misses_of_a_pass(rig, 32);
	assert_int_equal(misses_of_a_pass(rig, 32), 0);
	assert_int_equal(rig_stats(rig).evictions, 0);
	assert_int_equal(rig_where(rig, 5), VRAMP_ON_DEVICE);
}

static void the_kept_pages_can_be_pinned_and_skipped(void **state)
{
	struct rig *rig = *state;
	struct vramp_key keys[128];
	uint8_t kept[128];
	uint64_t pinned = 0, before = 0;

	rig_open(rig, OPTIONS(cache, .device_budget = 64 * LAYER));
	define_loop(rig, 128);
	for (int i = 0; i < 128; i++)
		keys[i] = key_of(i);
	assert_ok(vramp_order_keeps(rig->cache, keys, 128, kept));
	for (int i = 0; i < 128; i++) {
		assert_ok(vramp_pin(rig->cache, &keys[i], kept[i], NULL, NULL));
		pinned += kept[i];
	}
	assert_int_equal(pinned * LAYER, order_info(rig).resident_bytes);

	for (int pass = 0; pass < 3; pass++) {
		before = rig_stats(rig).misses_prefetched;
		for (int i = 0; i < 128; i++) {
			if (!kept[i])
				step(rig, i);
		}
	}
	assert_int_equal(rig_stats(rig).misses_prefetched - before, 128 - pinned);
	assert_int_equal(vramp_order_keeps(rig->cache, KEY(128), 1, kept), -ENOENT);
}

/* Page 0 is the first step and the last, and too few can stay for it to be among them. */
static void a_tied_page_that_streams_is_loaded_once_a_pass(void **state)
{
	struct rig *rig = *state;
	struct vramp_key keys[17];

	rig_open(rig, OPTIONS(cache, .device_budget = 2 * PAGE));
	for (int i = 0; i < 17; i++) {
		if (i < 16)
			assert_ok(rig_define_in(rig, i, PAGE, 0));
		keys[i] = key_of(i % 16);
	}
	assert_ok(vramp_set_order(rig->cache, keys, NULL, 17));
	for (int pass = 0; pass < 4; pass++) {
		for (int i = 0; i < 17; i++)
			step(rig, i % 16);
	}
	assert_int_equal(rig_stats(rig).misses, 4 * 16 + 1);
	assert_int_equal(rig_stats(rig).misses_prefetched, 4 * 16);
}

static void prefetching_recovers_from_an_intruder(void **state)
{
	struct rig *rig = *state;
	uint64_t before;

	rig_open(rig, OPTIONS(cache, .device_budget = 2 * PAGE));
	for (int i = 0; i < 17; i++)
		rig->sizes[i] = PAGE;
	define_loop(rig, 16);
	assert_ok(rig_define_in(rig, 16, PAGE, 0));
	for (int i = 0; i < 16; i++) {
		step(rig, i);
		if (i == 5)
			step(rig, 16);
	}
	before = rig_stats(rig).misses_prefetched;
	assert_int_equal(misses_of_a_pass(rig, 16), 16);
	assert_int_equal(rig_stats(rig).misses_prefetched - before, 16);
}

static void an_outsized_page_stays(void **state)
{
	struct rig *rig = *state;

	rig_open(rig, OPTIONS(cache, .device_budget = 32 * LAYER));
	rig->sizes[40] = 20 * LAYER;
	define_loop(rig, 64);
	misses_of_a_pass(rig, 64);
	misses_of_a_pass(rig, 64);
	assert_true(rig_where(rig, 40) & VRAMP_ON_DEVICE);
	assert_in_range(order_info(rig).window_bytes, 2 * LAYER, 3 * LAYER);
}

static void prefetching_runs_across_the_end_of_a_pass(void **state)
{
	struct rig *rig = *state;

	rig_open(rig, OPTIONS(cache, .device_budget = 32 * LAYER));
	define_loop(rig, 128);
	misses_of_a_pass(rig, 128);
	await((rig_where(rig, 0) & rig_where(rig, 1) & rig_where(rig, 2)) == VRAMP_ON_DEVICE);
}

static void the_host_budget_that_it_asks_for_saves_every_read(void **state)
{
	struct rig *rig = *state;
	uint64_t bytes_read;

	rig_open(rig, OPTIONS(cache, .device_budget = 32 * LAYER));
	define_loop(rig, 128);
	assert_ok(vramp_set_budget(rig->cache, VRAMP_TIER_HOST, order_info(rig).host_budget_bytes,
				   NULL));
	misses_of_a_pass(rig, 128);
	bytes_read = rig_stats(rig).bytes_read;
	misses_of_a_pass(rig, 128);
	assert_int_equal(bytes_read, 128 * LAYER);
	assert_int_equal(rig_stats(rig).bytes_read, bytes_read);
}

static void a_new_budget_splits_the_order_anew(void **state)
{
	const uint64_t rooms[] = { 96, 32, 0, 128, 64 };
	struct rig *rig = *state;

	rig_open(rig, OPTIONS(cache, .device_budget = 64 * LAYER, .host_budget = 8 * MIB));
	define_loop(rig, 128);
	for (size_t i = 0; i < ARRAY_SIZE(rooms); i++) {
		assert_ok(vramp_set_budget(rig->cache, VRAMP_TIER_DEVICE, rooms[i] * LAYER, NULL));
		if (!rooms[i])
			continue;
		misses_of_a_pass(rig, 128);
		assert_in_range(misses_of_a_pass(rig, 128), 128 - rooms[i], 128 - rooms[i] + 3);
	}
}

static void forgetting_a_page_ends_the_order(void **state)
{
	struct rig *rig = *state;

	rig_open(rig, OPTIONS(cache, .device_budget = 32 * LAYER));
	define_loop(rig, 64);
	step(rig, 0);
	assert_fails(vramp_set_order(rig->cache, KEY(64), NULL, 1), ENOENT, "not defined");
	assert_int_not_equal(order_info(rig).streamed_bytes, 0);
	assert_ok(vramp_forget(rig->cache, KEY(63), 1));
	assert_int_equal(order_info(rig).streamed_bytes, 0);
	misses_of_a_pass(rig, 63);
}

static void uploads_hide_behind_compute(void **state)
{
	const uint64_t upload_ns = 100000, compute_ns = 80000, steps = 4 * UINT64_C(64);
	struct rig *rig = *state;
	const struct fake_cuda *fake = rig_need_fake(
		rig, &(struct fake_cuda_config){ .link_bytes_per_second = LAYER * 10000 });
	struct fake_cuda_stats before, after;

	rig_open(rig, OPTIONS(cache, .device_budget = 32 * LAYER, .host_budget = 16 * MIB));
	define_loop(rig, 64);
	misses_of_a_pass(rig, 64);
	before = fake->stats();
	for (uint64_t i = 0; i < steps; i++) {
		uint64_t lease;

		assert_ok(vramp_acquire(rig->cache, KEY(i % 64), 1,
					OPTIONS(acquire, .stream = rig->streams[0]), &lease, NULL));
		fake->compute(rig->streams[0], compute_ns);
		assert_ok(vramp_release(rig->cache, lease));
	}
	assert_ok(vramp_stream_wait(rig->device, rig->streams[0], 0));
	after = fake->stats();
	/* One after the other they would take 1.6 times as long as the compute alone. */
	assert_true(after.upload_ns - before.upload_ns >= steps / 2 * upload_ns);
	assert_in_range(after.model_ns - before.model_ns, steps * compute_ns * 99 / 100,
			steps * compute_ns * 115 / 100);
}

/* Pages of any size, steps of several, pages shared between steps, and a caller that strays. */
static void run_random_loop(struct rig *rig, uint64_t seed)
{
	struct page_list steps[24];
	struct vramp_key keys[ARRAY_SIZE(steps) * 3];
	size_t sizes[ARRAY_SIZE(steps)], count = 0;

	rig_open(rig, OPTIONS(cache, .device_budget = PAGE, .host_budget = (seed % 3) * 3 * MIB));
	for (int i = 0; i < 50; i++)
		assert_ok(rig_define_in(
			rig, i, random_below(&seed, PAGE / 3 >> random_below(&seed, 5)), 0));
	for (size_t i = 0; i < ARRAY_SIZE(steps); i++) {
		sizes[i] = steps[i].count = random_below(&seed, 4);
		for (size_t j = 0; j < sizes[i]; j++) {
			steps[i].numbers[j] = (int)random_below(&seed, 45);
			keys[count++] = key_of(steps[i].numbers[j]);
		}
	}
	assert_ok(vramp_set_order(rig->cache, keys, sizes, ARRAY_SIZE(steps)));
	for (size_t i = 0; i < 3 * ARRAY_SIZE(steps); i++) {
		if (!random_below(&seed, 16))
			step(rig, (int)random_below(&seed, 50));
		if (random_below(&seed, 16))
			assert_ok(vramp_release(rig->cache,
						rig_hold(rig, steps[i % ARRAY_SIZE(steps)])));
	}
}

static void any_loop_and_any_departure_give_the_right_bytes(void **state)
{
	for (uint64_t seed = 0; seed < 12; seed++)
		run_random_loop(*state, seed);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(half_a_budget_uploads_little_over_half_where_lru_uploads_all),
		rig_test(a_loop_that_fits_is_loaded_once),
		rig_test(the_kept_pages_can_be_pinned_and_skipped),
		rig_test(a_tied_page_that_streams_is_loaded_once_a_pass),
		rig_test(prefetching_recovers_from_an_intruder),
		rig_test(an_outsized_page_stays),
		rig_test(prefetching_runs_across_the_end_of_a_pass),
		rig_test(the_host_budget_that_it_asks_for_saves_every_read),
		rig_test(a_new_budget_splits_the_order_anew),
		rig_test(forgetting_a_page_ends_the_order),
		rig_test(uploads_hide_behind_compute),
		rig_test(any_loop_and_any_departure_give_the_right_bytes),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
