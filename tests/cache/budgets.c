// SPDX-License-Identifier: MIT
/* Changing a budget while the cache is in use. */
#include "tests/cache/rig.h"

static int set_room(struct rig *rig, uint64_t pages)
{
	return vramp_set_budget(rig->cache, VRAMP_TIER_DEVICE, pages * PAGE, NULL);
}

static void growth_keeps_leases_in_place_and_wakes_a_waiter(void **state)
{
	struct rig *rig = *state;
	struct caller caller;
	uint64_t lease, address;

	rig_open_lru(rig, 1, "AB");
	assert_ok(rig_acquire(rig, PAGES('A'), OPTIONS(acquire, .stream = VRAMP_NO_STREAM), &lease,
			      &address));
	caller_start(&caller, rig, PAGES('B'), 0);
	await(rig_stats(rig).waiters == 1);
	assert_ok(set_room(rig, 2));
	caller_finish(&caller);
	assert_page_at(rig, 'A', address);
	assert_ok(vramp_release(rig->cache, lease));
}

static void a_shrink_keeps_what_the_policy_values(void **state)
{
	struct rig *rig = *state;

	rig_open_lru(rig, 4, "ABCD");
	rig_use(rig, "ABCDBD");
	assert_ok(set_room(rig, 2));
	assert_on_device(rig, "BD");
	assert_int_equal(rig_stats(rig).device_arena_bytes, 2 * PAGE);
	rig_use(rig, "BD");
	assert_int_equal(rig_stats(rig).misses, 4);
}

static void an_idle_model_gives_up_the_device_and_wakes_from_the_host(void **state)
{
	struct rig *rig = *state;

	rig_open(rig, OPTIONS(cache, .device_budget = 3 * PAGE, .host_budget = 16 * MIB));
	rig_define(rig, "ABC", PAGE - 5);
	rig_use(rig, "ABC");
	assert_ok(set_room(rig, 0));
	assert_int_equal(rig_stats(rig).device_arena_bytes, 0);
	if (fake_cuda())
		assert_int_equal(fake_cuda()->stats().device_bytes, 0);
	assert_string_equal(rig_letters(rig, VRAMP_ON_HOST), "ABC");
	assert_ok(set_room(rig, 3));
	rig_use(rig, "ABC");
	assert_int_equal(rig_stats(rig).bytes_read, 3 * (PAGE - 5));
}

static void a_shrink_that_has_begun_outlasts_its_timeout(void **state)
{
	struct rig *rig = *state;

	rig_open(rig, OPTIONS(cache, .device_budget = 3 * PAGE, .host_budget = 16 * MIB));
	rig_define(rig, "ABC", PAGE - 5);
	rig_use(rig, "ABC");
	assert_ok(vramp_set_budget(rig->cache, VRAMP_TIER_DEVICE, 0,
				   OPTIONS(budget, .timeout_ms = VRAMP_NO_WAIT)));
	assert_string_equal(rig_letters(rig, VRAMP_ON_HOST), "ABC");
	assert_int_equal(rig_stats(rig).failed_loads, 0);
}

static void the_host_tier_goes_to_nothing_and_back(void **state)
{
	const uint64_t budgets[] = { 10 * MIB, 0, 5 * MIB, VRAMP_NO_LIMIT, 7 * MIB, 16 * MIB };
	struct rig *rig = *state;

	rig_open(rig, OPTIONS(cache, .device_budget = PAGE, .host_budget = 16 * MIB));
	rig_define(rig, "ABC", PAGE);
	for (size_t i = 0; i < ARRAY_SIZE(budgets); i++) {
		rig_use(rig, "ABC");
		assert_ok(vramp_set_budget(rig->cache, VRAMP_TIER_HOST, budgets[i], NULL));
		assert_int_equal(rig_stats(rig).host_budget_bytes, budgets[i]);
		assert_true(rig_stats(rig).host_arena_bytes <= budgets[i]);
		if (fake_cuda())
			assert_int_equal(fake_cuda()->stats().pinned_bytes,
					 RIG_PINNED_BYTES + rig_stats(rig).host_arena_bytes);
	}
	rig_use(rig, "ABC");
}

static void a_shrink_that_leases_block_changes_nothing(void **state)
{
	struct rig *rig = *state;
	uint64_t lease;

	rig_open_lru(rig, 3, "ABC");
	rig_use(rig, "ABC");
	lease = rig_hold(rig, PAGES('A', 'C'));
	assert_fails(vramp_set_budget(rig->cache, VRAMP_TIER_DEVICE, PAGE,
				      OPTIONS(budget, .timeout_ms = BRIEF_MS)),
		     EBUSY, "has leased 4194304 bytes");
	assert_int_equal(rig_stats(rig).device_budget_bytes, 3 * PAGE);
	assert_on_device(rig, "ABC");
	assert_ok(vramp_release(rig->cache, lease));
	assert_ok(set_room(rig, 1));
}

static void a_shrink_waits_for_fences(void **state)
{
	struct rig *rig = *state;
	struct gate gate;
	uint64_t lease;

	rig_open_lru(rig, 1, "A");
	rig_use(rig, "A");
	assert_ok(rig_acquire(rig, PAGES('A'), OPTIONS(acquire, .stream = rig->streams[0]), &lease,
			      NULL));
	gate_close(&gate, rig->device, rig->streams[0]);
	assert_ok(vramp_release(rig->cache, lease));
	assert_fails(vramp_set_budget(rig->cache, VRAMP_TIER_DEVICE, 0,
				      OPTIONS(budget, .timeout_ms = BRIEF_MS)),
		     EBUSY, "has not finished");
	gate_open(&gate);
	assert_ok(set_room(rig, 0));
}

static void *shrink_to_one(void *rig)
{
	return set_room(rig, 1) ? rig : NULL;
}

static void a_shrink_fails_the_waiter_that_it_makes_impossible(void **state)
{
	struct rig *rig = *state;
	struct caller caller;
	pthread_t shrinker;
	uint64_t lease;
	void *failed;

	rig_open_lru(rig, 2, "AB");
	rig_define(rig, "L", 2 * PAGE);
	lease = rig_hold(rig, PAGES('A', 'B'));
	assert_int_equal(pthread_create(&shrinker, NULL, shrink_to_one, rig), 0);
	await(rig_stats(rig).waiters == 1);
	caller_start(&caller, rig, PAGES('L'), 0);
	await(rig_stats(rig).waiters == 2);
	assert_ok(vramp_release(rig->cache, lease));
	assert_int_equal(pthread_join(shrinker, &failed), 0);
	assert_null(failed);
	assert_int_equal(caller_join(&caller), -ENOSPC);
}

static void a_shrink_does_not_queue_behind_a_waiter_for_free_memory(void **state)
{
	struct rig *rig = *state;
	struct caller caller;
	uint64_t lease;

	rig_open_lru(rig, 2, "A");
	rig_define(rig, "L", 2 * PAGE);
	lease = rig_hold(rig, PAGES('A'));
	caller_start(&caller, rig, PAGES('L'), 0);
	await(rig_stats(rig).waiters == 1);
	assert_ok(set_room(rig, 1));
	assert_int_equal(caller_join(&caller), -ENOSPC);
	assert_ok(vramp_release(rig->cache, lease));
}

static void a_growth_that_fails_midway_is_undone(void **state)
{
	struct rig *rig = *state;
	/* With dma-bufs, a chunk would get a second try. */
	struct fake_cuda_config config = { .memory_bytes = 64 * MIB, .no_dma_buf = 1 };
	const struct fake_cuda *fake = rig_need_fake(rig, &config);

	rig_open_lru(rig, 2, "ABC");
	rig_use(rig, "AB");
	(fake->fail)("cuMemCreate", 2, FAKE_CUDA_OUT_OF_MEMORY);
	assert_fails(set_room(rig, 16), ENOMEM, "");
	assert_fails(set_room(rig, 33), ENOMEM, "");
	assert_int_equal(fake->stats().device_bytes, 2 * PAGE);
	assert_int_equal(rig_stats(rig).device_budget_bytes, 2 * PAGE);
	assert_ok(set_room(rig, 16));
	rig_use(rig, "ABC");
	assert_int_equal(rig_stats(rig).hits, 2);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(growth_keeps_leases_in_place_and_wakes_a_waiter),
		rig_test(a_shrink_keeps_what_the_policy_values),
		rig_test(an_idle_model_gives_up_the_device_and_wakes_from_the_host),
		rig_test(a_shrink_that_has_begun_outlasts_its_timeout),
		rig_test(the_host_tier_goes_to_nothing_and_back),
		rig_test(a_shrink_that_leases_block_changes_nothing),
		rig_test(a_shrink_waits_for_fences),
		rig_test(a_shrink_fails_the_waiter_that_it_makes_impossible),
		rig_test(a_shrink_does_not_queue_behind_a_waiter_for_free_memory),
		rig_test(a_growth_that_fails_midway_is_undone),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
