// SPDX-License-Identifier: MIT
/* Several caches on one folder, one call after another: pages, the budget, holds and resets. */
#include "tests/store/folder_rig.h"

#define SMALL (16 * KIB)
#define MOST_HOLDERS 32
#define BOARD_AT 1536
#define RING_AT 2048

static atomic_int budget_warnings;

static void count_warnings(void *context, enum vramp_log_level level, const char *message)
{
	(void)context;
	budget_warnings += level == VRAMP_LOG_WARNING && strstr(message, "keeps its budget of");
}

static struct rig *open_two(struct rig *rig, uint64_t room)
{
	open_store(rig, .store_budget = BUDGET_FOR(room));
	open_store(other_rig(rig, 0));
	return other_rig(rig, 0);
}

static void each_sees_at_once_what_the_other_has_done(void **state)
{
	struct rig *rig = *state, *other = open_two(rig, 200 * SMALL);

	for (uint64_t number = 0; number < 100; number++) {
		struct rig *writer = number % 2 ? rig : other, *reader = number % 2 ? other : rig;

		put_range(writer, number, number + 1, SMALL, number % 3 ? DISCARDABLE : KEEP);
		assert_int_equal(rig_where(reader, number), VRAMP_IN_STORE);
		assert_int_equal(rig_stats(reader).store_pages, 1);
		assert_int_equal(put_sample(reader->cache, SAMPLE(number, SMALL, 1), DISCARDABLE),
				 -EEXIST);
		assert_ok(get_sample(reader->cache, SAMPLE(number, SMALL, 0)));
		assert_ok(vramp_forget(reader->cache, KEY(number), 1));
		assert_range(writer, number, number + 1, SMALL, -ENOENT);
	}
	assert_int_equal(rig_stats(rig).store_errors + rig_stats(other).store_errors, 0);
}

static void they_evict_in_one_order_and_each_tells_of_its_own(void **state)
{
	struct rig *rig = *state, *other = open_two(rig, 4 * SMALL);
	struct vramp_key keys[4];
	size_t count;

	put_range(rig, 0, 4, SMALL, DISCARDABLE);
	assert_range(rig, 0, 1, SMALL, 0);
	put_range(other, 4, 6, SMALL, DISCARDABLE);
	assert_range(other, 1, 3, SMALL, -ENOENT);
	assert_ok(vramp_discarded(other->cache, keys, 4, &count, NULL));
	assert_int_equal(count, 2);
	assert_int_equal(keys[0].low, 1);
	assert_range(rig, 1, 3, SMALL, -ENOENT);
	assert_range(rig, 3, 6, SMALL, 0);
	assert_sound(4);
}

static void the_kept_pages_of_all_count_against_the_budget(void **state)
{
	struct rig *rig = *state, *other = open_two(rig, 4 * SMALL);

	put_range(rig, 0, 3, SMALL, KEEP);
	put_range(other, 3, 4, SMALL, DISCARDABLE);
	assert_fails(put_sample(other->cache, SAMPLE(4, SMALL + 1, 0), DISCARDABLE), ENOSPC,
		     "must keep 49152");
	assert_int_equal(put_sample(rig->cache, SAMPLE(3, SMALL, 0), KEEP), -EEXIST);
	assert_fails(put_sample(other->cache, SAMPLE(5, 1, 0), DISCARDABLE), ENOSPC, "must keep");
	assert_ok(vramp_forget(rig->cache, KEY(0), 1));
	put_range(other, 6, 7, SMALL, KEEP);
	assert_range(other, 1, 4, SMALL, 0);
}

static void the_budget_stands_while_any_cache_has_the_folder_open(void **state)
{
	struct rig *rig = *state, *other = open_two(rig, 4 * SMALL);

	put_range(rig, 0, 4, SMALL, DISCARDABLE);
	for (uint64_t pages = 2; pages <= 6; pages += 2) {
		open_store(rig, .store_budget = BUDGET_FOR(pages * SMALL), .log = count_warnings);
		assert_int_equal(rig_stats(rig).store_budget_bytes, 4 * SMALL);
	}
	assert_int_equal(budget_warnings, 2);
	assert_fails(try_store(rig, OPTIONS(cache, .store_namespace = "other")), EINVAL,
		     "namespace");
	assert_fails(vramp_store_clear(folder), EBUSY, "has a writer");
	assert_sound(4);
	close_store(other);
	open_store(rig, .store_budget = BUDGET_FOR(2 * SMALL));
	assert_sound(2);
}

static void a_hold_binds_every_cache_until_its_last_end(void **state)
{
	struct rig *rig = *state, *other = open_two(rig, 4 * SMALL), *third = other_rig(rig, 1);
	bool has[3];

	open_store(third);
	put_range(rig, 0, 4, SMALL, DISCARDABLE);
	for (uint64_t number = 0; number < 3; number++)
		assert_ok(hold_page(other->cache, number));
	assert_ok(hold_page(other->cache, 0));
	assert_ok(hold_page(third->cache, 1));
	assert_fails(put_sample(rig->cache, SAMPLE(9, SMALL + 1, 0), DISCARDABLE), ENOSPC,
		     "end some holds");
	assert_sound(4);
	put_range(rig, 10, 20, SMALL, DISCARDABLE);
	assert_int_equal(list_store(has, 3), 3);

	for (uint64_t number = 0; number < 3; number++)
		assert_ok(vramp_unhold(other->cache, KEY(number), 1));
	assert_ok(vramp_flush(other->cache, 0));
	put_range(rig, 20, 30, SMALL, DISCARDABLE);
	assert_int_equal(list_store(has, 3), 2);
	assert_false(has[2]);

	close_store(other);
	put_range(rig, 30, 40, SMALL, DISCARDABLE);
	assert_int_equal(list_store(has, 3), 1);
	assert_true(has[1]);
}

static void one_holder_too_many_holds_in_memory_until_another_closes(void **state)
{
	static struct rig holders[MOST_HOLDERS];
	struct rig *rig = *state;

	open_store(rig);
	put_range(rig, 0, 1, BLOCK, DISCARDABLE);
	for (size_t i = 0; i < MOST_HOLDERS; i++) {
		holders[i].device = rig->device;
		open_store(&holders[i]);
		assert_ok(hold_page(holders[i].cache, 0));
	}
	open_store(rig);
	assert_ok(hold_page(rig->cache, 0));
	assert_true(rig_where(rig, 0) & VRAMP_ON_HOST);
	close_store(&holders[7]);
	open_store(rig);
	assert_ok(hold_page(rig->cache, 0));
	assert_int_equal(rig_where(rig, 0), VRAMP_IN_STORE);
	for (size_t i = 0; i < MOST_HOLDERS; i++)
		close_store(&holders[i]);
}

/* More pages go in one turn than the board's ring can name. */
static void a_reset_takes_all_but_kept_pages_from_everyone(void **state)
{
	struct rig *rig = *state, *other = open_two(rig, 700 * BLOCK);

	put_range(rig, 0, 2, BLOCK, KEEP);
	put_range(rig, 2, 700, BLOCK, DISCARDABLE);
	assert_ok(hold_page(rig->cache, 2));
	assert_ok(vramp_reset(other->cache, 0));
	assert_int_equal(rig_stats(rig).store_pages, 2);
	assert_sound(2);
	assert_range(rig, 0, 2, BLOCK, 0);
	assert_range(rig, 2, 10, BLOCK, -ENOENT);
	put_range(rig, 1000, 1001, 400 * BLOCK, KEEP);
}

/* The board gives back what it has borrowed from the index's share. */
static void a_folder_fills_with_the_smallest_pages_inside_its_budget(void **state)
{
	const uint64_t pages = 1600;
	struct rig *rig = *state, *other = open_two(rig, pages * BLOCK);
	uint64_t longest = 0;

	for (uint64_t number = 0; number < pages; number++) {
		put_range(number % 3 ? rig : other, number, number + 1, BLOCK, KEEP);
		assert_true(disk_usage() <= BUDGET_FOR(pages * BLOCK));
		longest = max_u64(longest, size_of("vramp-store"));
	}
	assert_true(longest > BLOCK && size_of("vramp-store") <= BLOCK);
	assert_range(rig, 0, pages, BLOCK, 0);
	assert_sound(pages);
}

static void a_cache_that_joins_drops_damaged_records_for_all(void **state)
{
	struct rig *rig = *state, *other = other_rig(rig, 0);

	open_store(rig, .store_budget = BUDGET_FOR(3 * SMALL));
	put_range(rig, 0, 3, SMALL, KEEP);
	flip_bit("index", RECORD);
	open_store(other);
	put_range(other, 3, 4, SMALL, KEEP);
	assert_range(rig, 1, 2, SMALL, -ENOENT);
	assert_range(rig, 2, 4, SMALL, 0);
	assert_sound(3);
}

/* vramp-store(5) gives its place. The other has seldom followed the last put by then. */
static void a_damaged_board_costs_no_page(void **state)
{
	const struct {
		uint64_t at, bytes;
	} parts[] = { { BOARD_AT, BLOCK - BOARD_AT }, { RING_AT, BLOCK - RING_AT } };
	struct rig *rig = *state, *other = open_two(rig, 40 * SMALL);
	char noise[BLOCK];

	for (uint64_t seed = 0; seed < 20; seed++) {
		put_range(rig, 2 * seed, 2 * seed + 1, SMALL, KEEP);
		random_fill(seed, memset(noise, 0, BLOCK), seed / 2 % 2 ? BLOCK : 0);
		write_at("vramp-store", parts[seed % 2].at, noise, parts[seed % 2].bytes);
		put_range(other, 2 * seed + 1, 2 * seed + 2, SMALL, KEEP);
	}
	assert_range(rig, 0, 40, SMALL, 0);
	assert_range(other, 0, 40, SMALL, 0);
	assert_sound(40);
}

static void no_damaged_word_of_the_board_brings_an_old_version_back(void **state)
{
	const uint64_t ones = UINT64_MAX;
	struct rig *rig = *state, *other = open_two(rig, 4 * PAGE);

	assert_ok(rig_create(rig, 'A', PAGE, KEEP));
	for (uint64_t word = 0; word < 8; word++) {
		write_at("vramp-store", BOARD_AT + word * sizeof(ones), &ones, sizeof(ones));
		for (int rewrite = 0; rewrite < 2; rewrite++) {
			rig_write(rig, "A", rig->streams[0]);
			assert_ok(vramp_flush(rig->cache, 0));
		}
		assert_sound(1);
		assert_int_equal(rig_stats(other).store_pages, 1);
	}
	close_store(other);
	open_store(rig);
	rig_use(rig, "A");
}

/* The page comes back in the same slot, before the first cache has seen it go. */
static void keeping_a_page_does_not_pass_to_the_next_with_its_key(void **state)
{
	struct rig *rig = *state, *other = open_two(rig, SMALL);

	for (int round = 0; round < 10; round++) {
		put_range(other, 0, 1, SMALL, DISCARDABLE);
		assert_int_equal(put_sample(rig->cache, SAMPLE(0, SMALL, 0), KEEP), -EEXIST);
		assert_int_equal(inspect_store().info.kept_pages, 1);
		assert_ok(vramp_forget(other->cache, KEY(0), 1));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		folder_test(each_sees_at_once_what_the_other_has_done),
		folder_test(they_evict_in_one_order_and_each_tells_of_its_own),
		folder_test(the_kept_pages_of_all_count_against_the_budget),
		folder_test(the_budget_stands_while_any_cache_has_the_folder_open),
		folder_test(a_hold_binds_every_cache_until_its_last_end),
		folder_test(one_holder_too_many_holds_in_memory_until_another_closes),
		folder_test(a_reset_takes_all_but_kept_pages_from_everyone),
		folder_test(a_folder_fills_with_the_smallest_pages_inside_its_budget),
		folder_test(a_cache_that_joins_drops_damaged_records_for_all),
		folder_test(a_damaged_board_costs_no_page),
		folder_test(no_damaged_word_of_the_board_brings_an_old_version_back),
		folder_test(keeping_a_page_does_not_pass_to_the_next_with_its_key),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
