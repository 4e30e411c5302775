// SPDX-License-Identifier: MIT
/* Pages on their way to a folder and back. */
#include "tests/store/folder_rig.h"

static void create_letters(struct rig *rig, const char *letters, uint32_t flags)
{
	for (; *letters; letters++)
		assert_ok(rig_create(rig, *letters, PAGE, flags));
}

static void created_pages_go_down_and_come_back(void **state)
{
	struct rig *rig = *state;

	open_store(rig, .store_budget = BUDGET_FOR(5 * PAGE));
	create_letters(rig, "ABCDE", KEEP);
	rig_write(rig, "ABCDE", rig->streams[0]);
	assert_int_equal(rig_where(rig, 'A'), VRAMP_IN_STORE);
	rig_use(rig, "ABCDE");
	rig_write(rig, "DBA", rig->streams[1]);
	rig_use(rig, "EDCBA");
	assert_true(rig_stats(rig).store_hits >= 8);
	assert_int_equal(rig_stats(rig).discards, 0);
	assert_int_equal(rig_stats(rig).store_errors, 0);
}

static void pages_of_any_size_outlast_the_cache(void **state)
{
	static const uint64_t sizes[] = { 1,	    241, BLOCK - 1, BLOCK,	BLOCK + 1,
					  65 * KIB, MIB, MIB + 1,   5 * MIB + 3 };
	struct rig *rig = *state;
	uint64_t padded = 0;

	for (uint32_t io = VRAMP_IO_AUTO; io <= VRAMP_IO_THREADS; io += VRAMP_IO_THREADS) {
		open_store(rig, .host_budget = 8 * MIB, .io = io);
		for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
			assert_ok(put_sample(rig->cache, SAMPLE(i, sizes[i], io), KEEP));
			padded += align_up(sizes[i], BLOCK);
		}
		assert_int_equal(rig_stats(rig).store_bytes, padded);
		assert_sound(ARRAY_SIZE(sizes));

		open_store(rig, .host_budget = 8 * MIB, .io = io);
		assert_int_equal(rig_stats(rig).store_pages, ARRAY_SIZE(sizes));
		for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
			assert_ok(get_sample(rig->cache, SAMPLE(i, sizes[i], io)));
			assert_ok(vramp_forget(rig->cache, KEY(i), 1));
			padded -= align_up(sizes[i], BLOCK);
		}
	}
}

static void a_stored_key_is_known_after_a_restart(void **state)
{
	struct rig *rig = *state;

	open_store(rig);
	put_range(rig, 0, 2, BLOCK, DISCARDABLE);
	open_store(rig);
	assert_int_equal(rig_where(rig, 0), VRAMP_IN_STORE);
	assert_int_equal(rig_where(rig, 2), VRAMP_UNKNOWN);
	assert_int_equal(put_sample(rig->cache, SAMPLE(0, BLOCK, 1), KEEP), -EEXIST);
	assert_int_equal(vramp_create(rig->cache, key_of(1), BLOCK, NULL), -EEXIST);
	assert_int_equal(get_sample(rig->cache, SAMPLE(0, BLOCK + 1, 0)), -ERANGE);
	assert_range(rig, 0, 2, BLOCK, 0);
	assert_range(rig, 2, 3, BLOCK, -ENOENT);
}

static void a_flush_stores_what_is_only_on_the_device(void **state)
{
	struct rig *rig = *state;
	struct gate gate;

	open_store(rig, .device_budget = 4 * PAGE);
	create_letters(rig, "ABC", KEEP);
	rig_write(rig, "A", rig->streams[0]);
	assert_ok(vramp_flush(rig->cache, 0));
	assert_sound(1);

	gate_close(&gate, rig->device, rig->streams[0]);
	rig_write(rig, "B", rig->streams[0]);
	assert_fails(vramp_flush(rig->cache, BRIEF_MS), ETIMEDOUT, "\"page B\" was not stored");
	gate_open(&gate);
	assert_ok(vramp_flush(rig->cache, 0));
	assert_sound(2);

	open_store(rig);
	rig_use(rig, "AB");
	assert_int_equal(rig_where(rig, 'C'), VRAMP_UNKNOWN);
}

/* Whether a stalled read of page R gets its bytes, though another page wants the only room. */
static bool read_survives(struct rig *rig, int intruder, uint64_t leased_on)
{
	uint64_t lease, address, stream = rig->streams[0];
	char *seen = test_pinned(rig->device, KIB);
	struct caller caller;
	bool survived;

	rig_use(rig, "R");
	assert_ok(rig_acquire(rig, PAGES('R'), OPTIONS(acquire, .stream = leased_on), &lease,
			      &address));
	fake_cuda()->hold_stream(stream, true);
	assert_ok(vramp_stream_read(rig->device, stream, seen, address, KIB));
	assert_ok(vramp_release(rig->cache, lease));
	caller_start(&caller, rig, PAGES(intruder), 0);
	await(caller.done || rig_stats(rig).waiters);
	fake_cuda()->hold_stream(stream, false);
	assert_ok(vramp_stream_wait(rig->device, stream, 0));
	caller_finish(&caller);
	survived = !memcmp(seen, rig_bytes(rig, 'R'), KIB);
	assert_ok(vramp_host_free(rig->device, seen));
	return survived;
}

static void a_slow_reader_is_safe_from_a_load_out_of_any_tier(void **state)
{
	struct rig *rig = *state;

	rig_need_fake(rig, NULL);
	open_store(rig, .host_budget = 4 * PAGE);
	create_letters(rig, "S", KEEP);
	rig_write(rig, "S", rig->streams[0]);
	assert_ok(vramp_flush(rig->cache, 0));
	open_store(rig, .host_budget = 4 * PAGE);
	rig_define(rig, "RF", PAGE);

	assert_int_equal(rig_where(rig, 'S'), VRAMP_IN_STORE);
	assert_true(read_survives(rig, 'S', rig->streams[0]));
	assert_int_equal(rig_where(rig, 'F'), 0);
	assert_true(read_survives(rig, 'F', rig->streams[0]));
	assert_true(rig_where(rig, 'F') & VRAMP_ON_HOST);
	assert_true(read_survives(rig, 'F', rig->streams[0]));
	assert_int_equal(rig_where(rig, 'S'), VRAMP_IN_STORE | VRAMP_ON_HOST);
	assert_true(read_survives(rig, 'S', rig->streams[0]));
	/* The control: the lease does not name the stream. */
	assert_false(read_survives(rig, 'F', VRAMP_NO_STREAM));
}

static void a_page_rewritten_while_it_is_stored_ends_with_its_last_bytes(void **state)
{
	struct rig *rig = *state;
	uint64_t random = 1;

	open_store(rig, .device_budget = 2 * PAGE, .host_budget = 4 * PAGE,
		   .store_budget = BUDGET_FOR(PAGE));
	create_letters(rig, "A", KEEP);
	for (int round = 0; round < 40; round++) {
		rig_write(rig, "A", rig->streams[round % 2]);
		vramp_flush(rig->cache, VRAMP_NO_WAIT);
		await(rig_where(rig, 'A') & VRAMP_ON_HOST);
		for (uint64_t pauses = random_below(&random, 4); pauses; pauses--)
			pause_briefly();
	}
	assert_ok(vramp_flush(rig->cache, 0));
	assert_int_equal(rig_stats(rig).store_errors, 0);
	open_store(rig);
	assert_sound(1);
	rig_use(rig, "A");
}

static void closing_stores_what_was_put_or_sealed(void **state)
{
	struct rig *rig = *state;
	char *bytes = sample_bytes(SAMPLE(0, MIB, 0));
	struct vramp_span span = { (uintptr_t)bytes, 0, MIB, VRAMP_TIER_HOST, 0 };
	struct vramp_item item = { key_of(0), &span, 1, sizeof(span), 0, NULL };
	uint64_t ticket;

	open_store(rig);
	create_letters(rig, "A", KEEP);
	rig_write(rig, "A", rig->streams[0]);
	assert_ok(vramp_seal(rig->cache, key_of('A')));
	assert_ok(vramp_put(rig->cache, &item, 1, sizeof(item), NULL, &ticket));
	open_store(rig);
	free(bytes);
	assert_range(rig, 0, 1, MIB, 0);
	rig_use(rig, "A");
}

static void a_forgotten_page_has_left_the_folder(void **state)
{
	struct rig *rig = *state;

	open_store(rig);
	put_range(rig, 0, 20, BLOCK, KEEP);
	open_store(rig);
	for (uint64_t number = 0; number < 10; number++) {
		assert_ok(vramp_forget(rig->cache, KEY(number), 1));
		assert_int_equal(rig_stats(rig).store_pages, 19 - number);
		assert_sound(19 - number);
	}
	assert_ok(put_sample(rig->cache, SAMPLE(0, 3 * BLOCK, 1), KEEP));
	open_store(rig);
	assert_ok(get_sample(rig->cache, SAMPLE(0, 3 * BLOCK, 1)));
	assert_range(rig, 1, 10, BLOCK, -ENOENT);
	assert_range(rig, 10, 20, BLOCK, 0);
}

static void a_page_forgotten_on_its_way_down_never_arrives(void **state)
{
	struct rig *rig = *state;

	open_store(rig, .host_budget = 4 * PAGE);
	for (int round = 0; round < 20; round++) {
		create_letters(rig, "A", KEEP);
		rig_write(rig, "A", rig->streams[0]);
		assert_ok(vramp_seal(rig->cache, key_of('A')));
		await(rig_where(rig, 'A') & VRAMP_ON_HOST);
		assert_ok(vramp_forget(rig->cache, KEY('A'), 1));
		assert_int_equal(rig_where(rig, 'A'), VRAMP_UNKNOWN);
		assert_int_equal(rig_stats(rig).store_pages, 0);
	}
	close_store(rig);
	assert_sound(0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		folder_test(created_pages_go_down_and_come_back),
		folder_test(pages_of_any_size_outlast_the_cache),
		folder_test(a_stored_key_is_known_after_a_restart),
		folder_test(a_flush_stores_what_is_only_on_the_device),
		folder_test(a_slow_reader_is_safe_from_a_load_out_of_any_tier),
		folder_test(a_page_rewritten_while_it_is_stored_ends_with_its_last_bytes),
		folder_test(closing_stores_what_was_put_or_sealed),
		folder_test(a_forgotten_page_has_left_the_folder),
		folder_test(a_page_forgotten_on_its_way_down_never_arrives),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
