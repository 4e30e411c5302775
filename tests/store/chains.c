// SPDX-License-Identifier: MIT
/* A folder evicts a prefix from its tail, whoever wrote it and in whatever order. */
#include "tests/store/folder_rig.h"

#define ROOM UINT64_C(32)
#define LONGEST 100
#define OTHERS 1000

static void put_link(struct rig *rig, uint64_t number, uint64_t parent)
{
	assert_ok(put_child(rig->cache, SAMPLE(number, BLOCK, 0), DISCARDABLE, KEY(parent)));
}

static void put_chain(struct rig *rig, uint64_t first, uint64_t end)
{
	put_range(rig, first, first + 1, BLOCK, DISCARDABLE);
	for (uint64_t number = first + 1; number < end; number++)
		put_link(rig, number, number - 1);
}

/* Of the chain from 0, of which the folder must have nothing else. */
static uint64_t stored_prefix(void)
{
	bool has[LONGEST];
	uint64_t count = list_store(has, LONGEST);

	for (uint64_t number = 0; number < count; number++)
		assert_true(has[number]);
	return count;
}

/* Unchained pages must get all the room in the end. */
static void press_until_gone(struct rig *rig, bool restarts)
{
	for (uint64_t number = OTHERS, before = stored_prefix(); before; number++) {
		if (restarts && number % 8 == 0)
			open_store(rig);
		put_range(rig, number, number + 1, BLOCK, DISCARDABLE);
		assert_in_range(before - stored_prefix(), 0, 1);
		before = stored_prefix();
		assert_true(number < OTHERS + 5 * ROOM);
	}
}

static void another_cache_takes_a_chain_from_its_tail(void **state)
{
	struct rig *rig = *state, *other = other_rig(rig, 0);

	open_store(rig, .store_budget = BUDGET_FOR(ROOM * BLOCK));
	open_store(other);
	put_chain(rig, 0, 24);
	press_until_gone(other, false);
}

static void so_does_a_later_run_and_a_smaller_budget(void **state)
{
	struct rig *rig = *state;

	open_store(rig, .store_budget = BUDGET_FOR(2 * ROOM * BLOCK));
	put_chain(rig, 0, 2 * ROOM);
	open_store(rig, .store_budget = BUDGET_FOR(ROOM * BLOCK));
	assert_int_equal(stored_prefix(), ROOM);
	press_until_gone(rig, true);
}

static void a_parent_may_be_named_before_it_exists(void **state)
{
	struct rig *rig = *state, *other = other_rig(rig, 0);

	open_store(rig, .store_budget = BUDGET_FOR(ROOM * BLOCK));
	open_store(other);
	for (uint64_t step = 1; step < 23; step++)
		put_link(step % 2 ? rig : other, step * 7 % 23, step * 7 % 23 - 1);
	put_range(rig, 0, 1, BLOCK, DISCARDABLE);
	assert_int_equal(stored_prefix(), 23);
	press_until_gone(rig, false);
}

static void a_hint_links_pages_that_are_stored(void **state)
{
	struct rig *rig = *state;

	open_store(rig, .store_budget = BUDGET_FOR(ROOM * BLOCK));
	put_range(rig, 0, 24, BLOCK, DISCARDABLE);
	open_store(rig);
	for (uint64_t number = 1; number < 24; number++)
		assert_ok(vramp_hint(
			rig->cache, KEY(number), 1,
			&(struct vramp_hint){ sizeof(struct vramp_hint), 0, KEY(number - 1) }));
	open_store(rig);
	press_until_gone(rig, false);
}

static void a_chain_longer_than_the_folder_keeps_its_head(void **state)
{
	struct rig *rig = *state;

	open_store(rig, .store_budget = BUDGET_FOR(ROOM * BLOCK));
	put_range(rig, OTHERS, OTHERS + ROOM, BLOCK, DISCARDABLE);
	put_chain(rig, 0, LONGEST);
	assert_int_equal(stored_prefix(), ROOM);
	assert_int_equal(rig_stats(rig).store_errors, 0);
	assert_false(rig_where(rig, ROOM) & VRAMP_IN_STORE);

	assert_ok(vramp_reset(rig->cache, 0));
	for (uint64_t number = LONGEST - 1; number; number--)
		put_link(rig, number, number - 1);
	put_range(rig, 0, 1, BLOCK, DISCARDABLE);
	assert_int_equal(stored_prefix(), ROOM);
}

static void a_write_spares_its_ancestors_beyond_a_gap(void **state)
{
	struct rig *rig = *state, *other = other_rig(rig, 0);
	bool has[LONGEST];

	open_store(rig, .store_budget = BUDGET_FOR(ROOM * BLOCK));
	open_store(other);
	put_chain(rig, 0, 10);
	await(rig_where(other, 9) & VRAMP_IN_STORE);
	assert_ok(vramp_forget(rig->cache, KEY(5), 1));
	for (uint64_t number = 10; number < LONGEST; number++)
		put_link(other, number, number - 1);
	assert_int_equal(list_store(has, ROOM + 1), ROOM);
	assert_false(has[5]);
}

static void cycles_of_parents_are_evicted_too(void **state)
{
	struct rig *rig = *state;
	bool has[ROOM];

	open_store(rig, .store_budget = BUDGET_FOR(ROOM * BLOCK));
	for (uint64_t number = 0; number < ROOM; number++) {
		/* A cache would refuse to close a cycle that it knows. */
		if (number % 4 == 3)
			open_store(rig);
		put_link(rig, number, number % 4 == 3 ? number - 3 : number + 1);
	}
	open_store(rig, .store_budget = BUDGET_FOR((ROOM - 6) * BLOCK));
	put_chain(rig, OTHERS, OTHERS + ROOM);
	assert_int_equal(list_store(has, ROOM), 0);
	assert_sound(ROOM - 6);
}

static void a_kept_pages_ancestors_go_last_and_from_the_tail(void **state)
{
	struct rig *rig = *state;

	open_store(rig, .store_budget = BUDGET_FOR(ROOM * BLOCK));
	put_chain(rig, 0, 8);
	assert_ok(put_child(rig->cache, SAMPLE(LONGEST, BLOCK, 0), KEEP, KEY(7)));
	put_range(rig, OTHERS, OTHERS + 6 * ROOM, BLOCK, DISCARDABLE);
	assert_int_equal(stored_prefix(), 8);
	for (uint64_t kept = 1; kept < ROOM; kept++) {
		assert_ok(put_child(rig->cache, SAMPLE(LONGEST + kept, BLOCK, 0), KEEP,
				    KEY(LONGEST + kept - 1)));
		assert_int_equal(stored_prefix(), min_u64(8, ROOM - 1 - kept));
	}
}

static void a_prefix_that_was_used_outlasts_newer_ones_that_were_not(void **state)
{
	struct rig *rig = *state;

	open_store(rig, .store_budget = BUDGET_FOR(ROOM * BLOCK));
	put_chain(rig, 0, 8);
	assert_range(rig, 0, 8, BLOCK, 0);
	assert_range(rig, 0, 8, BLOCK, 0);
	open_store(rig);
	for (uint64_t first = OTHERS; first < OTHERS + ROOM; first += 8)
		put_chain(rig, first, first + 8);
	assert_int_equal(stored_prefix(), 8);
}

/* Requests walk down a binary tree from its root, through any of three caches. */
static void no_page_ever_outlasts_its_parent(void **state)
{
	enum {
		NODES = 512
	};
	struct rig *rigs[] = { *state, other_rig(*state, 0), other_rig(*state, 1) };
	uint64_t random = 1, stored = 0;
	bool has[NODES];

	for (size_t i = 0; i < ARRAY_SIZE(rigs); i++)
		open_store(rigs[i], .store_budget = BUDGET_FOR(2 * ROOM * BLOCK));
	for (int request = 0; request < 300; request++) {
		struct rig *rig = rigs[random_below(&random, ARRAY_SIZE(rigs))];

		if (request % 50 == 49)
			open_store(rig);
		assert_ok(vramp_clear(rig->cache));
		for (uint64_t node = 1; node < NODES; node = 2 * node + random_below(&random, 2)) {
			struct sample sample = { node, (1 + node % 3) * BLOCK - node % 2, 0 };
			int ret = get_sample(rig->cache, sample);

			if (ret == -ENOENT)
				ret = put_child(rig->cache, sample, DISCARDABLE, KEY(node / 2));
			assert_ok(ret);
		}
		stored += list_store(has, NODES);
		for (uint64_t node = 2; node < NODES; node++)
			assert_true(!has[node] || has[node / 2]);
	}
	assert_true(stored > 300 * ROOM / 2);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		folder_test(another_cache_takes_a_chain_from_its_tail),
		folder_test(so_does_a_later_run_and_a_smaller_budget),
		folder_test(a_parent_may_be_named_before_it_exists),
		folder_test(a_hint_links_pages_that_are_stored),
		folder_test(a_chain_longer_than_the_folder_keeps_its_head),
		folder_test(a_write_spares_its_ancestors_beyond_a_gap),
		folder_test(cycles_of_parents_are_evicted_too),
		folder_test(a_kept_pages_ancestors_go_last_and_from_the_tail),
		folder_test(a_prefix_that_was_used_outlasts_newer_ones_that_were_not),
		folder_test(no_page_ever_outlasts_its_parent),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
