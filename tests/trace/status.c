// SPDX-License-Identifier: MIT
/* A cache's status, read in its own process. tests/command/top.sh reads it from outside. */
#include <stdio.h>
#include <unistd.h>

#include "tests/trace/recording.h"

struct sighting {
	struct vramp_status *status;
	struct vramp_status_cache cache;
	struct vramp_stats stats;
};

/* Returns the number of caches. */
static size_t look(struct sighting *seen)
{
	size_t count;

	vramp_status_close(seen->status);
	seen->cache.size = sizeof(seen->cache);
	seen->stats.size = sizeof(seen->stats);
	assert_ok(vramp_status_open(NULL, &seen->status, &count));
	if (!count)
		return 0;
	assert_ok(vramp_status_cache(seen->status, 0, &seen->cache, &seen->stats));
	assert_int_equal(seen->cache.state, VRAMP_STATUS_RUNNING);
	usleep(10000);
	return count;
}

static struct vramp_status_owner owner_at(const struct sighting *seen, size_t index)
{
	struct vramp_status_owner owner = { .size = sizeof(owner) };

	assert_ok(vramp_status_owner(seen->status, 0, index, &owner));
	return owner;
}

static uint64_t lease_as(struct rig *rig, const char *owner, struct page_list pages)
{
	uint64_t lease;

	assert_ok(rig_acquire(rig, pages, OPTIONS(acquire, .owner = owner), &lease, NULL));
	return lease;
}

static void test_only_a_named_cache_is_published(void **state)
{
	struct sighting seen = { 0 };

	rig_open_lru(*state, 1, "");
	assert_int_equal(look(&seen), 0);
	rig_open(*state, OPTIONS(cache, .name = "kv"));
	assert_int_equal(look(&seen), 1);
	assert_string_equal(seen.cache.name, "kv");
	assert_int_equal(seen.stats.device_budget_bytes, VRAMP_NO_LIMIT);
	close_cache(*state);
	assert_int_equal(look(&seen), 0);
	vramp_status_close(seen.status);
}

static void test_owners_and_waits(void **state)
{
	struct rig *rig = *state;
	struct sighting seen = { 0 };
	struct caller waiter;
	uint64_t leases[42], waited, stalled;
	uint32_t pool;

	rig_open(rig, OPTIONS(cache, .name = "busy", .device_budget = 2 * PAGE));
	assert_ok(vramp_pool_create(rig->cache, PAGE / 2, 2, OPTIONS(pool, .label = "experts"),
				    &pool));
	rig_define(rig, "AB", 1000);
	rig_define(rig, "C", PAGE);
	leases[0] = lease_as(rig, "twice", PAGES('A', 'A'));
	leases[1] = lease_as(rig, "twice", PAGES('A', 'B'));
	for (size_t i = 2; i < ARRAY_SIZE(leases); i++) {
		char owner[16];

		snprintf(owner, sizeof(owner), "request %zu", i);
		leases[i] = lease_as(rig, owner, PAGES('B'));
	}
	caller_start(&waiter, rig, PAGES('C'), 0);
	await(look(&seen) && seen.stats.waiters && seen.cache.longest_wait_ns);

	assert_int_equal(seen.cache.owners, VRAMP_STATUS_MAX_OWNERS);
	assert_string_equal(owner_at(&seen, 0).name, "the pool \"experts\"");
	assert_int_equal(owner_at(&seen, 0).reserved_bytes, PAGE);
	assert_string_equal(owner_at(&seen, 1).name, "twice");
	assert_int_equal(owner_at(&seen, 1).leased_bytes, 2 * 1024);
	assert_int_equal(owner_at(&seen, 31).owners, 11);
	assert_int_equal(owner_at(&seen, 31).leased_bytes, 11 * 1024);
	assert_string_equal(seen.cache.oldest_lease_owner, "twice");
	assert_true(seen.cache.oldest_lease_ns >= seen.cache.longest_wait_ns);
	waited = seen.cache.longest_wait_ns;
	stalled = seen.stats.stall_ns;
	await(look(&seen) && seen.cache.longest_wait_ns > waited);
	assert_true(seen.stats.stall_ns > stalled && seen.stats.stall_ns >= waited);
	assert_true(seen.cache.recent.stall_ns > 0);
	for (size_t i = 0; i < ARRAY_SIZE(leases); i++)
		assert_ok(vramp_release(rig->cache, leases[i]));
	caller_finish(&waiter);

	await(look(&seen) && seen.stats.misses == 3 && !seen.stats.leases);
	assert_int_equal(seen.cache.owners, 1);
	assert_in_range(seen.cache.recent.bytes_uploaded, PAGE, PAGE + 2000);
	vramp_status_close(seen.status);
}

static bool is_running(void)
{
	struct vramp_status_cache cache = { .size = sizeof(cache) };
	struct vramp_stats stats = { .size = sizeof(stats) };
	struct vramp_status *status;
	size_t count;

	assert_ok(vramp_status_open(NULL, &status, &count));
	if (count)
		assert_ok(vramp_status_cache(status, 0, &cache, &stats));
	vramp_status_close(status);
	usleep(10000);
	return count && cache.state == VRAMP_STATUS_RUNNING;
}

static void test_a_truncated_or_deleted_file_comes_back(void **state)
{
	static const off_t lengths[] = { 0, 5, 100, 10000 };
	struct sighting seen = { 0 };

	rig_open(*state, OPTIONS(cache, .name = "kv"));
	assert_int_equal(look(&seen), 1);
	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		assert_int_equal(truncate(seen.cache.path, lengths[i]), 0);
		await(is_running());
	}
	assert_int_equal(unlink(seen.cache.path), 0);
	await(is_running());
	vramp_status_close(seen.status);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(test_only_a_named_cache_is_published),
		rig_test(test_owners_and_waits),
		rig_test(test_a_truncated_or_deleted_file_comes_back),
	};

	setenv("VRAMP_STATUS_DIR", ".", 1);
	return cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
}
