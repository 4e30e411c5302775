// SPDX-License-Identifier: MIT
/* A folder's budget, its evictions, and a disk that is full. */
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "tests/store/folder_rig.h"

#define SMALL (64 * KIB)

static size_t take_discarded(struct rig *rig, struct vramp_key *keys, size_t capacity)
{
	size_t count;

	assert_ok(vramp_discarded(rig->cache, keys, capacity, &count, NULL));
	return count;
}

static void the_least_recently_used_page_is_evicted_and_told(void **state)
{
	struct rig *rig = *state;
	struct vramp_key keys[4];

	open_store(rig, .store_budget = BUDGET_FOR(4 * SMALL));
	assert_int_equal(rig_stats(rig).store_budget_bytes, 4 * SMALL);
	put_range(rig, 0, 4, SMALL, DISCARDABLE);
	assert_range(rig, 0, 1, SMALL, 0);
	assert_ok(vramp_clear(rig->cache));
	put_range(rig, 4, 6, SMALL, DISCARDABLE);

	assert_int_equal(take_discarded(rig, keys, 4), 2);
	assert_int_equal(keys[0].low, 1);
	assert_int_equal(keys[1].low, 2);
	assert_range(rig, 0, 1, SMALL, 0);
	assert_range(rig, 1, 3, SMALL, -ENOENT);
	assert_range(rig, 3, 6, SMALL, 0);
	assert_sound(4);
}

static void an_evicted_page_that_is_in_memory_is_no_discard(void **state)
{
	struct rig *rig = *state;
	struct vramp_key key;

	open_store(rig, .store_budget = BUDGET_FOR(SMALL));
	put_range(rig, 0, 2, SMALL, DISCARDABLE);
	assert_int_equal(rig_where(rig, 0), VRAMP_ON_HOST);
	assert_int_equal(take_discarded(rig, &key, 1), 0);
	assert_ok(get_sample(rig->cache, SAMPLE(0, SMALL, 0)));
}

static void pages_from_before_a_restart_are_evicted_oldest_first(void **state)
{
	struct rig *rig = *state;
	struct vramp_key keys[4];

	open_store(rig, .store_budget = BUDGET_FOR(3 * SMALL));
	put_range(rig, 0, 5, SMALL, DISCARDABLE);
	open_store(rig);
	put_range(rig, 5, 7, SMALL, KEEP);
	assert_int_equal(take_discarded(rig, keys, 4), 2);
	assert_int_equal(keys[0].low, 2);
	assert_int_equal(keys[1].low, 3);
	assert_range(rig, 4, 7, SMALL, 0);
}

static void kept_pages_are_never_evicted(void **state)
{
	struct rig *rig = *state;

	open_store(rig, .store_budget = BUDGET_FOR(4 * MIB));
	put_range(rig, 0, 3, MIB, KEEP);
	put_range(rig, 10, 20, MIB, DISCARDABLE);
	put_range(rig, 3, 4, MIB, KEEP);
	assert_fails(put_sample(rig->cache, SAMPLE(4, 1, 0), KEEP), ENOSPC, "cannot be kept");
	assert_fails(put_sample(rig->cache, SAMPLE(5, 1, 0), DISCARDABLE), ENOSPC,
		     "must keep 4194304, so it cannot take 1 more");
	assert_ok(get_sample(rig->cache, SAMPLE(5, 1, 0)));
	assert_range(rig, 0, 4, MIB, 0);

	assert_ok(vramp_forget(rig->cache, KEY(0), 1));
	put_range(rig, 4, 5, MIB, KEEP);
	assert_range(rig, 1, 5, MIB, 0);
}

static void a_page_larger_than_the_store_evicts_nothing(void **state)
{
	struct rig *rig = *state;

	open_store(rig, .store_budget = BUDGET_FOR(2 * SMALL));
	put_range(rig, 0, 2, SMALL, DISCARDABLE);
	assert_fails(put_sample(rig->cache, SAMPLE(2, 2 * SMALL + 1, 0), DISCARDABLE), ENOSPC,
		     "room for 131072 bytes");
	assert_range(rig, 0, 2, SMALL, 0);
}

static void holes_between_kept_pages_take_a_large_page(void **state)
{
	struct rig *rig = *state;

	open_store(rig, .store_budget = BUDGET_FOR(200 * BLOCK));
	put_range(rig, 0, 200, BLOCK, KEEP);
	for (uint64_t number = 0; number < 200; number += 2)
		assert_ok(vramp_forget(rig->cache, KEY(number), 1));
	put_range(rig, 200, 201, 100 * BLOCK, KEEP);
	assert_int_equal(inspect_store().runs, 200);
	assert_true(disk_usage() <= BUDGET_FOR(200 * BLOCK));
	open_store(rig);
	assert_range(rig, 200, 201, 100 * BLOCK, 0);
	assert_sound(101);
}

static void churn_stays_inside_the_budget_and_in_long_runs(void **state)
{
	const uint64_t budget = 6 * MIB + 1234;
	struct rig *rig = *state;
	struct findings found;
	uint64_t random = 1;

	open_store(rig, .store_budget = budget);
	for (uint64_t number = 0; number < 1200; number++) {
		uint64_t bytes = 1 + random_below(&random, 256 * KIB >> random_below(&random, 4));

		assert_ok(put_sample(rig->cache, SAMPLE(number, bytes, 0), DISCARDABLE));
		if (number % 3 == 0)
			vramp_forget(rig->cache, KEY(number - random_below(&random, 80)), 1);
		assert_true(disk_usage() <= budget);
	}
	found = inspect_store();
	assert_int_equal(found.whole, found.info.pages);
	assert_true(rig_stats(rig).store_bytes > budget * 3 / 4);
	assert_true(found.runs < 2 * found.info.pages);
	assert_true(size_of("index") < 3 * found.info.pages * RECORD);
}

static void a_smaller_budget_keeps_the_newest_pages(void **state)
{
	const uint64_t bytes = 5 * BLOCK - 7;
	struct rig *rig = *state;

	open_store(rig, .store_budget = BUDGET_FOR(200 * BLOCK));
	put_range(rig, 100, 103, 2 * BLOCK, DISCARDABLE);
	put_range(rig, 0, 30, bytes, DISCARDABLE);
	assert_ok(vramp_forget(rig->cache, KEY(101), 1));

	/* All fit, but only once the last have moved, one of them in two parts. */
	open_store(rig, .store_budget = BUDGET_FOR(154 * BLOCK));
	assert_range(rig, 0, 30, bytes, 0);
	assert_sound(32);

	open_store(rig, .store_budget = BUDGET_FOR(53 * BLOCK));
	assert_true(disk_usage() <= BUDGET_FOR(53 * BLOCK));
	assert_range(rig, 0, 20, bytes, -ENOENT);
	assert_range(rig, 20, 30, bytes, 0);
	assert_sound(10);

	open_store(rig, .store_budget = BUDGET_FOR(4 * BLOCK));
	assert_sound(0);
}

static void a_larger_budget_keeps_every_page_and_is_remembered(void **state)
{
	struct rig *rig = *state;

	open_store(rig, .store_budget = BUDGET_FOR(2 * SMALL));
	put_range(rig, 0, 2, SMALL, DISCARDABLE);
	open_store(rig, .store_budget = BUDGET_FOR(5 * SMALL));
	open_store(rig);
	put_range(rig, 2, 5, SMALL, DISCARDABLE);
	assert_range(rig, 0, 5, SMALL, 0);
	assert_int_equal(rig_stats(rig).store_budget_bytes, 5 * SMALL);

	open_store(rig, .store_budget = VRAMP_NO_LIMIT);
	put_range(rig, 5, 9, SMALL, KEEP);
	assert_range(rig, 0, 9, SMALL, 0);
}

static void a_full_disk_fails_the_write_and_keeps_the_page(void **state)
{
	struct rig *rig = *state;

	open_store(rig, .store_budget = 64 * MIB);
	limit_files(2 * MIB);
	put_range(rig, 0, 2, MIB, KEEP);
	assert_fails(put_sample(rig->cache, SAMPLE(2, MIB, 0), KEEP), ENOSPC,
		     "free some of the disk");
	for (uint64_t number = 10; number < 14; number++)
		assert_int_equal(put_sample(rig->cache, SAMPLE(number, MIB, 0), DISCARDABLE),
				 -ENOSPC);
	assert_ok(get_sample(rig->cache, SAMPLE(13, MIB, 0)));
	assert_range(rig, 0, 3, MIB, 0);
	assert_range(rig, 10, 14, MIB, -ENOENT);
	assert_int_equal(rig_stats(rig).discards, 4);
	assert_fails(vramp_flush(rig->cache, 0), ENOSPC, "/kv/pages");
	assert_sound(2);

	assert_ok(vramp_forget(rig->cache, KEY(0), 1));
	assert_ok(vramp_flush(rig->cache, 0));
	open_store(rig);
	assert_range(rig, 1, 3, MIB, 0);
}

static void an_acquire_that_needs_the_full_disk_fails_without_spinning(void **state)
{
	struct rig *rig = *state;
	uint64_t lease;
	int ret;

	open_store(rig, .store_budget = 64 * MIB);
	limit_files(MIB);
	for (int letter = 'A'; letter <= 'C'; letter++)
		assert_ok(rig_create(rig, letter, PAGE, KEEP));
	rig_write(rig, "AB", rig->streams[0]);
	await(rig_stats(rig).store_errors);
	ret = rig_acquire(rig, PAGES('C'),
			  OPTIONS(acquire, .flags = VRAMP_ACQUIRE_WRITE, .timeout_ms = 300), &lease,
			  NULL);
	assert_fails(ret, ret == -ENOSPC ? ENOSPC : ETIMEDOUT, "the store refused a page");
	assert_true(rig_stats(rig).store_errors < 10);
	assert_int_equal(rig_stats(rig).discards, 0);

	limit_files(RLIM_INFINITY);
	assert_ok(vramp_flush(rig->cache, 0));
	rig_write(rig, "C", rig->streams[0]);
	rig_use(rig, "ABC");
}

/* As where blocks are only taken when they are written. */
static void a_write_that_comes_up_short_leaves_no_page(void **state)
{
	struct rig *rig = *state;

	for (uint32_t io = VRAMP_IO_AUTO; io <= VRAMP_IO_THREADS; io += VRAMP_IO_THREADS) {
		assert_ok(try_store_refusing(
			rig, OPTIONS(cache, .io = io),
			&(struct refusal){ .call = SYS_fallocate, .code = ENOTSUP }));
		assert_ok(put_sample(rig->cache, SAMPLE(0, BLOCK, 0), KEEP));
		limit_files(MIB / 2);
		assert_fails(put_sample(rig->cache, SAMPLE(1, MIB, 0), KEEP), ENOSPC,
			     "cannot write");
		assert_sound(1);
		limit_files(RLIM_INFINITY);
		assert_ok(vramp_flush(rig->cache, 0));
		assert_range(rig, 1, 2, MIB, 0);
		assert_ok(vramp_forget(rig->cache, KEY(0), 1));
		assert_ok(vramp_forget(rig->cache, KEY(1), 1));
	}
}

static void a_removal_that_the_disk_refuses_is_made_before_any_write(void **state)
{
	struct rig *rig = *state;
	int forgot, put, flushed;

	open_store(rig);
	put_range(rig, 0, 2, BLOCK, KEEP);
	limit_files(0);
	forgot = vramp_forget(rig->cache, KEY(1), 1);
	flushed = vramp_flush(rig->cache, 0);
	put = put_sample(rig->cache, SAMPLE(2, BLOCK, 0), KEEP);
	limit_files(RLIM_INFINITY);
	assert_int_equal(forgot, -EIO);
	assert_int_equal(flushed, -ENOSPC);
	assert_fails(put, ENOSPC, "cannot write");
	assert_int_equal(rig_where(rig, 1), VRAMP_UNKNOWN);
	assert_ok(vramp_flush(rig->cache, 0));
	open_store(rig);
	assert_range(rig, 1, 2, BLOCK, -ENOENT);
	assert_sound(2);
}

static void a_store_shrinks_where_no_new_file_fits(void **state)
{
	const struct refusal refusal = {
		.call = SYS_openat, .code = ENOSPC, .argument = 2, .bits = O_CREAT | O_EXCL
	};
	struct rig *rig = *state;

	open_store(rig);
	put_range(rig, 0, 9, SMALL, DISCARDABLE);
	assert_ok(try_store_refusing(rig, OPTIONS(cache, .store_budget = BUDGET_FOR(4 * SMALL)),
				     &refusal));
	assert_range(rig, 5, 9, SMALL, 0);
	assert_sound(4);

	/* That way a crash could lose pages, so it is not taken where one is kept. */
	put_range(rig, 9, 11, SMALL, KEEP);
	assert_ok(vramp_forget(rig->cache, KEY(9), 1));
	assert_fails(try_store_refusing(rig, OPTIONS(cache, .store_budget = BUDGET_FOR(SMALL)),
					&refusal),
		     ENOSPC, "index.new");
	assert_ok(try_store_refusing(rig, OPTIONS(cache), &refusal));
	assert_int_equal(rig_stats(rig).store_budget_bytes, 4 * SMALL);
	assert_range(rig, 10, 11, SMALL, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		folder_test(the_least_recently_used_page_is_evicted_and_told),
		folder_test(an_evicted_page_that_is_in_memory_is_no_discard),
		folder_test(pages_from_before_a_restart_are_evicted_oldest_first),
		folder_test(kept_pages_are_never_evicted),
		folder_test(a_page_larger_than_the_store_evicts_nothing),
		folder_test(holes_between_kept_pages_take_a_large_page),
		folder_test(churn_stays_inside_the_budget_and_in_long_runs),
		folder_test(a_smaller_budget_keeps_the_newest_pages),
		folder_test(a_larger_budget_keeps_every_page_and_is_remembered),
		folder_test(a_full_disk_fails_the_write_and_keeps_the_page),
		folder_test(an_acquire_that_needs_the_full_disk_fails_without_spinning),
		folder_test(a_write_that_comes_up_short_leaves_no_page),
		folder_test(a_removal_that_the_disk_refuses_is_made_before_any_write),
		folder_test(a_store_shrinks_where_no_new_file_fits),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
