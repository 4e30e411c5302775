// SPDX-License-Identifier: MIT
/* Pools: slots at a base and a stride, inside the one budget. */
#include "tests/cache/rig.h"

static uint32_t make_pool(struct rig *rig, uint64_t slot_bytes, uint32_t slots, const char *letters)
{
	uint32_t pool;

	assert_ok(vramp_pool_create(rig->cache, slot_bytes, slots,
				    OPTIONS(pool, .label = "experts", .alignment = 1024), &pool));
	for (; *letters; letters++)
		assert_ok(rig_define_in(rig, *letters, slot_bytes, pool));
	return pool;
}

static struct vramp_pool_info info_of(struct rig *rig, uint32_t pool)
{
	struct vramp_pool_info info = { .size = sizeof(info) };

	assert_ok(vramp_pool_info(rig->cache, pool, &info));
	return info;
}

static void acquire_gives_the_slots_of_several_pools(void **state)
{
	struct rig *rig = *state;
	struct vramp_pool_info small, large;
	uint64_t lease, addresses[4];
	uint32_t slots[4];

	rig_open_lru(rig, 3, "Z");
	small = info_of(rig, make_pool(rig, 1000, 2, "ABC"));
	large = info_of(rig, make_pool(rig, MIB + 1, 1, "L"));
	assert_int_equal(small.stride, 1024);
	assert_int_equal(large.stride, MIB + 1024);
	assert_int_equal(large.base % 1024, 0);
	assert_int_equal(rig_stats(rig).device_bytes, 2048 + MIB + 1024);

	rig_use(rig, "AB");
	assert_ok(rig_acquire(rig, PAGES('C', 'L', 'Z', 'B'),
			      OPTIONS(acquire, .slots = slots, .stream = VRAMP_NO_STREAM), &lease,
			      addresses));
	assert_int_equal(slots[0] + slots[3], 1);
	assert_int_equal(slots[2], VRAMP_NO_SLOT);
	assert_int_equal(addresses[0], small.base + slots[0] * small.stride);
	assert_page_at(rig, 'C', addresses[0]);
	assert_page_at(rig, 'B', small.base + slots[3] * small.stride);
	assert_page_at(rig, 'L', large.base + slots[1] * large.stride);
	assert_ok(vramp_release(rig->cache, lease));
}

static void a_pool_competes_only_with_itself(void **state)
{
	struct rig *rig = *state;
	uint64_t lease;

	rig_open_lru(rig, 3, "XY");
	make_pool(rig, PAGE, 2, "ABC");
	rig_use(rig, "XABCY");
	assert_on_device(rig, "BCY");
	assert_fails(rig_acquire(rig, PAGES('A', 'B', 'C'), NULL, &lease, NULL), ENOSPC,
		     "3 pages need a slot each in the pool \"experts\", which has 2");
	assert_fails(rig_acquire(rig, PAGES('A', 'X', 'Y'), NULL, &lease, NULL), ENOSPC, "too few");
	assert_on_device(rig, "BCY");
}

static void what_does_not_fit_a_pool_is_refused(void **state)
{
	struct rig *rig = *state;
	uint32_t pool, other;

	rig_open_lru(rig, 2, "X");
	pool = make_pool(rig, 1024, 1, "");
	rig_use(rig, "X");
	assert_fails(rig_define_in(rig, 'A', 1025, pool), EINVAL, "does not fit the pool");
	assert_fails(vramp_pool_create(rig->cache, PAGE, 2, NULL, &other), ENOSPC, "too few");
	assert_fails(vramp_pool_create(rig->cache, GIB, UINT32_MAX, NULL, &other), E2BIG,
		     "largest");
	assert_fails(vramp_pool_resize(rig->cache, pool, 4097), ENOSPC, "room for 4096 slots");
	assert_on_device(rig, "X");
}

static void a_pool_is_resized_unless_it_is_in_use(void **state)
{
	struct rig *rig = *state;
	uint64_t lease;
	uint32_t pool;

	rig_open_lru(rig, 3, "");
	pool = make_pool(rig, PAGE, 1, "ABC");
	lease = rig_hold(rig, PAGES('A'));
	assert_fails(vramp_pool_resize(rig->cache, pool, 3), EBUSY, "has leased");
	assert_ok(vramp_release(rig->cache, lease));
	assert_ok(vramp_pool_resize(rig->cache, pool, 3));
	assert_ok(vramp_release(rig->cache, rig_hold(rig, PAGES('A', 'B', 'C'))));

	assert_fails(vramp_set_budget(rig->cache, VRAMP_TIER_DEVICE, 0, NULL), EBUSY, "experts");
	assert_ok(vramp_pool_resize(rig->cache, pool, 0));
	assert_ok(vramp_set_budget(rig->cache, VRAMP_TIER_DEVICE, 0, NULL));
	assert_fails(rig_acquire(rig, PAGES('A'), NULL, &lease, NULL), ENOSPC, "which has 0");
	assert_ok(vramp_set_budget(rig->cache, VRAMP_TIER_DEVICE, PAGE, NULL));
	assert_ok(vramp_pool_resize(rig->cache, pool, 1));
	rig_use(rig, "CA");
}

struct growth {
	struct vramp_cache *cache;
	uint32_t pool;
};

static void *grow_to_two_slots(void *argument)
{
	const struct growth *growth = argument;

	return vramp_pool_resize(growth->cache, growth->pool, 2) ? argument : NULL;
}

static void an_acquire_waits_for_a_pool_that_is_being_resized(void **state)
{
	struct rig *rig = *state;
	struct growth growth;
	struct caller caller;
	uint64_t lease, other;
	pthread_t resizer;
	void *failed;

	rig_open_lru(rig, 3, "Y");
	growth = (struct growth){ rig->cache, make_pool(rig, PAGE, 1, "AB") };
	rig_define(rig, "X", 2 * PAGE);
	lease = rig_hold(rig, PAGES('X'));
	/* It is in line before the pool is. */
	caller_start(&caller, rig, PAGES('A', 'Y'), 0);
	await(rig_stats(rig).waiters == 1);
	assert_int_equal(pthread_create(&resizer, NULL, grow_to_two_slots, &growth), 0);
	await(rig_stats(rig).device_bytes == 2 * PAGE);
	assert_fails(rig_acquire(rig, PAGES('B'), OPTIONS(acquire, .timeout_ms = BRIEF_MS), &other,
				 NULL),
		     ETIMEDOUT, "is being resized");
	assert_ok(vramp_release(rig->cache, lease));
	assert_int_equal(pthread_join(resizer, &failed), 0);
	assert_null(failed);
	caller_finish(&caller);
}

static void a_pool_is_destroyed_after_its_pages(void **state)
{
	struct rig *rig = *state;
	uint32_t pool;

	rig_open_lru(rig, 1, "X");
	pool = make_pool(rig, PAGE, 1, "A");
	rig_use(rig, "A");
	assert_fails(vramp_pool_destroy(rig->cache, pool), EBUSY, "1 pages");
	assert_ok(vramp_forget(rig->cache, KEY('A'), 1));
	assert_ok(vramp_pool_destroy(rig->cache, pool));
	rig_use(rig, "X");
	assert_int_not_equal(make_pool(rig, PAGE, 1, "A"), pool);
	assert_fails(vramp_pool_destroy(rig->cache, pool), EBADF, "no pool");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(acquire_gives_the_slots_of_several_pools),
		rig_test(a_pool_competes_only_with_itself),
		rig_test(what_does_not_fit_a_pool_is_refused),
		rig_test(a_pool_is_resized_unless_it_is_in_use),
		rig_test(an_acquire_waits_for_a_pool_that_is_being_resized),
		rig_test(a_pool_is_destroyed_after_its_pages),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
