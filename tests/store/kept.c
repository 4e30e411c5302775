// SPDX-License-Identifier: MIT
/* Kept means kept: through a flush, a close, a rewrite and a restart, or an error names the page.
 */
#include <stdio.h>

#include "tests/store/folder_rig.h"

#define SMALL (64 * KIB)

static atomic_int logged_losses;

static void count_losses(void *context, enum vramp_log_level level, const char *message)
{
	(void)context;
	logged_losses += level == VRAMP_LOG_ERROR && strstr(message, "not stored before closing");
}

static void write_new(struct rig *rig, const char *letters, uint32_t flags)
{
	for (const char *at = letters; *at; at++)
		assert_ok(rig_create(rig, *at, PAGE, flags));
	rig_write(rig, letters, rig->streams[0]);
}

static int close_failing(struct rig *rig)
{
	int ret = vramp_cache_close(rig->cache);

	rig->cache = NULL;
	return ret;
}

/* More than the folder and the host tier hold. */
static void flood(struct rig *rig)
{
	static uint64_t next = 1000;

	put_range(rig, next, next + 80, SMALL, DISCARDABLE);
	next += 80;
}

static void closing_stores_what_was_written_since_the_last_flush(void **state)
{
	struct rig *rig = *state;

	open_store(rig, .device_budget = 4 * PAGE);
	write_new(rig, "AB", KEEP);
	assert_ok(vramp_flush(rig->cache, 0));
	rig_write(rig, "A", rig->streams[1]);
	write_new(rig, "C", KEEP);
	assert_ok(rig_create(rig, 'D', PAGE, KEEP));
	open_store(rig);
	rig_use(rig, "ABC");
	assert_sound(3);
}

static void a_pin_in_the_host_tier_does_not_stop_closing(void **state)
{
	struct rig *rig = *state;

	open_store(rig);
	write_new(rig, "A", KEEP);
	rig_define(rig, "PQ", PAGE / 4);
	for (int i = 0; i < 3; i++)
		assert_ok(vramp_pin(rig->cache, KEY('P' + i % 2), 1,
				    OPTIONS(pin, .tier = VRAMP_TIER_HOST), NULL));
	open_store(rig);
	rig_use(rig, "A");
}

static void closing_names_the_pages_that_the_disk_refused(void **state)
{
	struct rig *rig = *state;

	logged_losses = 0;
	open_store(rig, .device_budget = 2 * PAGE, .host_budget = 4 * PAGE, .log = count_losses);
	write_new(rig, "A", KEEP);
	assert_ok(vramp_flush(rig->cache, 0));
	limit_files(size_of("pages"));
	for (uint64_t number = 0; put_sample(rig->cache, SAMPLE(number, BLOCK, 0), KEEP) == 0;)
		number += 1000;
	write_new(rig, "B", KEEP);
	assert_fails(vramp_flush(rig->cache, 0), ENOSPC, "\"page B\"");
	for (uint64_t number = 1; number <= 20; number++)
		assert_int_equal(put_sample(rig->cache, SAMPLE(number, BLOCK, 0), KEEP), -ENOSPC);
	assert_int_equal(put_sample(rig->cache, SAMPLE(21, BLOCK, 0), DISCARDABLE), -ENOSPC);

	assert_fails(close_failing(rig), ENOSPC, "more were not stored: cannot grow");
	assert_non_null(strstr(vramp_error_message(), "00000000000000070000000000000001"));
	assert_int_equal(logged_losses, 22);
}

static void closing_names_a_page_that_cannot_pass_the_host_tier(void **state)
{
	struct rig *rig = *state;

	open_store(rig, .device_budget = 4 * PAGE);
	assert_ok(rig_create(rig, 'A', 2 * PAGE, KEEP));
	rig_write(rig, "A", rig->streams[0]);
	write_new(rig, "B", KEEP);
	assert_fails(close_failing(rig), ENOSPC, "the page \"page A\" was not stored");
	open_store(rig);
	rig_use(rig, "B");
}

static void closing_names_a_put_that_fails_meanwhile(void **state)
{
	char *bytes = sample_bytes(SAMPLE(0, PAGE, 0));
	struct vramp_span span = { (uintptr_t)bytes, 0, PAGE, VRAMP_TIER_HOST, 0 };
	struct vramp_item item = { key_of(5), &span, 1, sizeof(span), 0, NULL };
	struct rig *rig = *state;
	struct gate gate;
	uint64_t ticket;

	open_store(rig);
	gate_close(&gate, rig->device, rig->streams[0]);
	assert_ok(vramp_put(rig->cache, &item, 1, sizeof(item),
			    OPTIONS(transfer, .stream = rig->streams[0], .timeout_ms = 1000),
			    &ticket));
	assert_fails(vramp_flush(rig->cache, VRAMP_NO_WAIT), EAGAIN, "0005 was not stored");
	await(rig_where(rig, 5) == VRAMP_UNKNOWN);
	gate_open(&gate);
	assert_fails(close_failing(rig), ETIMEDOUT, "0005 was not stored: the stream's");
	free(bytes);
}

struct releaser {
	struct rig *rig;
	uint64_t lease;
};

static void *release_soon(void *argument)
{
	const struct releaser *releaser = argument;

	for (int i = 0; i < 100; i++)
		pause_briefly();
	vramp_release(releaser->rig->cache, releaser->lease);
	return NULL;
}

static void a_flush_waits_for_a_write_lease_or_names_its_page(void **state)
{
	const struct vramp_acquire_options *writing =
		OPTIONS(acquire, .flags = VRAMP_ACQUIRE_WRITE, .owner = "the sampler");
	struct releaser releaser = { *state, 0 };
	struct rig *rig = *state;
	pthread_t thread;
	uint64_t scratch;

	open_store(rig, .device_budget = 3 * PAGE);
	write_new(rig, "AB", KEEP);
	write_new(rig, "D", DISCARDABLE);
	assert_ok(rig_acquire(rig, PAGES('D'), writing, &scratch, NULL));
	assert_ok(rig_acquire(rig, PAGES('A'), writing, &releaser.lease, NULL));
	assert_fails(vramp_flush(rig->cache, BRIEF_MS), ETIMEDOUT, "\"page A\"");
	assert_non_null(strstr(vramp_error_message(), "the sampler has leased"));

	assert_fails(vramp_flush(rig->cache, 0), ETIMEDOUT, "the page \"page A\" was not stored");
	assert_sound(1);

	assert_int_equal(pthread_create(&thread, NULL, release_soon, &releaser), 0);
	assert_ok(vramp_flush(rig->cache, 0));
	assert_sound(2);
	assert_int_equal(pthread_join(thread, NULL), 0);
	assert_ok(vramp_release(rig->cache, scratch));
}

static void *flush_caller(void *argument)
{
	struct caller *caller = argument;

	caller->result = vramp_flush(caller->rig->cache, 0);
	return NULL;
}

/* The flush ends under the second lease, since it has stored what the first wrote. */
static void a_flush_stores_a_page_that_is_written_in_every_step(void **state)
{
	const struct vramp_acquire_options *writing =
		OPTIONS(acquire, .flags = VRAMP_ACQUIRE_WRITE);
	struct caller flusher = { .rig = *state };
	struct rig *rig = *state;
	uint64_t lease, stored;

	open_store(rig, .device_budget = 2 * PAGE);
	write_new(rig, "AB", KEEP);
	assert_ok(rig_acquire(rig, PAGES('A'), writing, &lease, NULL));
	assert_int_equal(pthread_create(&flusher.thread, NULL, flush_caller, &flusher), 0);
	await(rig_where(rig, 'B') & VRAMP_IN_STORE);
	assert_ok(vramp_release(rig->cache, lease));
	assert_ok(rig_acquire(rig, PAGES('A'), writing, &lease, NULL));
	stored = rig_stats(rig).store_pages;
	assert_int_equal(pthread_join(flusher.thread, NULL), 0);
	assert_ok(vramp_release(rig->cache, lease));
	assert_int_equal(flusher.result, 0);
	assert_int_equal(stored, 2);
}

static uint64_t begin_put(struct rig *rig, uint64_t number, const char *bytes,
			  const struct vramp_transfer_options *options)
{
	struct vramp_span span = { (uintptr_t)bytes, 0, SMALL, VRAMP_TIER_HOST, 0 };
	struct vramp_item item = { key_of(number), &span, 1, sizeof(span), 0, NULL };
	uint64_t ticket;

	assert_ok(vramp_put(rig->cache, &item, 1, sizeof(item), options, &ticket));
	return ticket;
}

static int32_t await_put(struct rig *rig, uint64_t ticket)
{
	int32_t status;

	assert_ok(vramp_ticket_wait(rig->cache, ticket, VRAMP_TICKET_DONE, 0));
	assert_ok(vramp_ticket_poll(rig->cache, ticket, NULL, &status));
	return status;
}

static void a_kept_put_behind_another_ends_as_their_page_does(void **state)
{
	char *bytes = sample_bytes(SAMPLE(0, SMALL, 0));
	struct rig *rig = *state;
	const struct vramp_transfer_options *gated =
		OPTIONS(transfer, .flags = DISCARDABLE, .stream = rig->streams[0]);
	const struct vramp_transfer_options *kept = OPTIONS(transfer, .stream = VRAMP_NO_STREAM);
	uint64_t firsts[2], seconds[2];
	struct gate gate;
	int32_t early;

	open_store(rig);
	gate_close(&gate, rig->device, rig->streams[0]);
	for (uint64_t number = 0; number < 2; number++) {
		firsts[number] = begin_put(rig, number, bytes, gated);
		seconds[number] = begin_put(rig, number, bytes, kept);
	}
	assert_ok(vramp_ticket_poll(rig->cache, seconds[0], NULL, &early));
	assert_ok(vramp_ticket_close(rig->cache, firsts[1]));
	gate_open(&gate);
	assert_int_equal(early, -EINPROGRESS);
	assert_int_equal(await_put(rig, seconds[0]), -EEXIST);
	assert_int_equal(inspect_store().info.kept_pages, 1);
	assert_int_equal(await_put(rig, firsts[0]), 0);
	assert_int_equal(await_put(rig, seconds[1]), -ECANCELED);
	assert_fails(vramp_flush(rig->cache, 0), ECANCELED, "0001 was not stored");
	assert_ok(vramp_flush(rig->cache, 0));
	free(bytes);
}

static void a_kept_put_tries_a_refused_page_again(void **state)
{
	struct rig *rig = *state;
	int first, second;

	open_store(rig);
	limit_files(0);
	first = put_sample(rig->cache, SAMPLE(0, SMALL, 0), KEEP);
	second = put_sample(rig->cache, SAMPLE(0, SMALL, 0), KEEP);
	limit_files(RLIM_INFINITY);
	assert_int_equal(first, -ENOSPC);
	assert_int_equal(second, -ENOSPC);
	assert_int_equal(put_sample(rig->cache, SAMPLE(0, SMALL, 0), KEEP), -EEXIST);
	assert_sound(1);
}

static void a_version_stays_until_its_successor_is_stored(void **state)
{
	struct rig *rig = *state;

	open_store(rig, .store_budget = BUDGET_FOR(PAGE));
	write_new(rig, "A", KEEP);
	assert_ok(vramp_flush(rig->cache, 0));
	limit_files(PAGE);
	rig_write(rig, "A", rig->streams[0]);
	assert_int_equal(rig_where(rig, 'A'), VRAMP_ON_DEVICE);
	assert_fails(vramp_flush(rig->cache, 0), ENOSPC, "\"page A\" was not stored");
	rig_use(rig, "A");
	assert_fails(close_failing(rig), ENOSPC, "\"page A\" was not stored");
	limit_files(RLIM_INFINITY);

	open_store(rig);
	rig->versions['A']--;
	rig_use(rig, "A");
}

static void a_folder_that_is_full_of_kept_pages_takes_their_successors(void **state)
{
	struct rig *rig = *state;

	open_store(rig, .device_budget = 3 * PAGE, .host_budget = 2 * PAGE,
		   .store_budget = BUDGET_FOR(3 * PAGE));
	write_new(rig, "ABC", KEEP);
	for (int round = 0; round < 3; round++) {
		assert_ok(vramp_flush(rig->cache, 0));
		assert_sound(3);
		rig_write(rig, "CAB", rig->streams[0]);
	}
	open_store(rig);
	assert_sound(3);
	rig_use(rig, "ABC");
}

static void no_old_version_outlasts_forgetting_or_a_discardable_rewrite(void **state)
{
	struct rig *rig = *state;

	open_store(rig, .device_budget = 2 * PAGE);
	write_new(rig, "A", KEEP);
	write_new(rig, "D", DISCARDABLE);
	assert_ok(vramp_flush(rig->cache, 0));
	rig_write(rig, "AD", rig->streams[0]);
	assert_ok(vramp_forget(rig->cache, KEY('A'), 1));
	assert_int_equal(rig_where(rig, 'A'), VRAMP_UNKNOWN);
	close_store(rig);
	assert_sound(0);
}

static void a_kept_page_is_kept_after_a_restart(void **state)
{
	struct rig *rig = *state;

	open_store(rig, .store_budget = BUDGET_FOR(40 * SMALL));
	put_range(rig, 0, 36, SMALL, KEEP);
	for (int restart = 0; restart < 2; restart++) {
		open_store(rig);
		flood(rig);
		assert_range(rig, 0, 36, SMALL, 0);
	}
	open_store(rig);
	put_range(rig, 36, 40, SMALL, KEEP);
	assert_fails(put_sample(rig->cache, SAMPLE(40, 1, 0), KEEP), ENOSPC, "cannot be kept");
	assert_ok(vramp_forget(rig->cache, KEY(0), 1));
	put_range(rig, 40, 41, SMALL, KEEP);
	assert_int_equal(inspect_store().info.kept_pages, 40);
}

static void a_kept_put_makes_a_page_kept_wherever_it_is(void **state)
{
	struct rig *rig = *state;

	open_store(rig, .store_budget = BUDGET_FOR(PAGE + 8 * SMALL));
	put_range(rig, 0, 1, SMALL, DISCARDABLE);
	open_store(rig);
	put_range(rig, 1, 2, SMALL, DISCARDABLE);
	assert_ok(vramp_clear(rig->cache));
	put_range(rig, 2, 4, SMALL, DISCARDABLE);
	write_new(rig, "A", DISCARDABLE);
	for (uint64_t number = 0; number < 3; number++) {
		assert_fails(put_sample(rig->cache, SAMPLE(number, SMALL, 1), KEEP), EEXIST,
			     "is there already");
		assert_int_equal(inspect_store().info.kept_pages, number + 1);
	}
	assert_int_equal(put_sample(rig->cache, SAMPLE(3, SMALL, 1), DISCARDABLE), -EEXIST);
	assert_int_equal(put_sample(rig->cache, SAMPLE('A', PAGE, 1), KEEP), -EEXIST);
	flood(rig);
	open_store(rig);
	flood(rig);
	assert_range(rig, 0, 3, SMALL, 0);
	assert_range(rig, 3, 4, SMALL, -ENOENT);
	rig_use(rig, "A");
}

static void a_page_made_kept_stays_in_memory_where_there_is_no_store(void **state)
{
	struct rig *rig = *state;

	rig_open(rig, OPTIONS(cache, .device_budget = PAGE, .host_budget = PAGE));
	put_range(rig, 0, 2, SMALL, DISCARDABLE);
	assert_int_equal(put_sample(rig->cache, SAMPLE(0, SMALL, 1), KEEP), -EEXIST);
	flood(rig);
	assert_range(rig, 0, 1, SMALL, 0);
	assert_range(rig, 1, 2, SMALL, -ENOENT);
}

static void a_mark_that_the_disk_refuses_is_made_by_a_flush(void **state)
{
	struct rig *rig = *state;
	int put, flushed;

	open_store(rig);
	put_range(rig, 0, 1, SMALL, DISCARDABLE);
	limit_files(0);
	put = put_sample(rig->cache, SAMPLE(0, SMALL, 0), KEEP);
	flushed = vramp_flush(rig->cache, 0);
	limit_files(RLIM_INFINITY);
	assert_int_equal(put, -ENOSPC);
	assert_fails(flushed, ENOSPC, "0000 was not stored");
	assert_int_equal(inspect_store().info.kept_pages, 0);
	assert_ok(vramp_flush(rig->cache, 0));
	assert_int_equal(inspect_store().info.kept_pages, 1);
}

static void *put_discardable(void *cache)
{
	for (uint64_t number = 0; number < 600; number++)
		put_sample(cache, SAMPLE(number % 200 + 1000 * (number % 3), BLOCK, 0),
			   DISCARDABLE);
	return NULL;
}

/* The kept puts meet their keys absent, half put, being stored, stored and being evicted. */
static void kept_puts_that_race_with_evictions_all_hold(void **state)
{
	struct rig *rig = *state;
	pthread_t threads[2];

	open_store(rig, .store_budget = BUDGET_FOR(204 * BLOCK));
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		assert_int_equal(pthread_create(&threads[i], NULL, put_discardable, rig->cache), 0);
	for (uint64_t number = 0; number < 200; number++) {
		int ret = put_sample(rig->cache, SAMPLE(number, BLOCK, 0), KEEP);

		assert_true(!ret || ret == -EEXIST);
		if (number % 8 == 0)
			vramp_clear(rig->cache);
	}
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		assert_int_equal(pthread_join(threads[i], NULL), 0);
	open_store(rig);
	assert_int_equal(inspect_store().info.kept_pages, 200);
	assert_range(rig, 0, 200, BLOCK, 0);
}

static void a_budget_too_small_for_the_kept_pages_is_refused(void **state)
{
	const uint64_t needed = BUDGET_FOR(3 * SMALL);
	struct rig *rig = *state;
	char words[64];

	open_store(rig, .store_budget = BUDGET_FOR(9 * SMALL));
	for (uint64_t number = 0; number < 9; number++)
		put_range(rig, number, number + 1, SMALL, number % 4 ? DISCARDABLE : KEEP);
	snprintf(words, sizeof(words), "need a budget of %ju bytes", (uintmax_t)needed);
	assert_fails(try_store(rig, OPTIONS(cache, .store_budget = needed - 1)), ENOSPC, words);
	assert_sound(9);
	assert_int_equal(inspect_store().info.budget_bytes, BUDGET_FOR(9 * SMALL));

	open_store(rig, .store_budget = BUDGET_FOR(4 * SMALL));
	assert_range(rig, 7, 9, SMALL, 0);
	open_store(rig, .store_budget = needed);
	for (uint64_t number = 0; number < 9; number++)
		assert_range(rig, number, number + 1, SMALL, number % 4 ? -ENOENT : 0);
	assert_int_equal(inspect_store().info.kept_bytes, 3 * SMALL);
}

/* As a writer that is killed during a rewrite leaves it. */
static void a_folder_over_its_budget_opens_on_a_full_disk(void **state)
{
	struct rig *rig = *state;
	int ret;

	open_store(rig, .store_budget = BUDGET_FOR(100 * BLOCK));
	put_range(rig, 0, 100, BLOCK, KEEP);
	close_store(rig);
	write_at("pages", 100 * BLOCK, rig->pinned, BLOCK);
	limit_files(BLOCK);
	ret = try_store(rig, OPTIONS(cache));
	limit_files(RLIM_INFINITY);
	assert_ok(ret);
	assert_range(rig, 0, 100, BLOCK, 0);
	assert_sound(100);
}

static void clearing_empties_a_folder_that_no_cache_has_open(void **state)
{
	struct rig *rig = *state;

	assert_fails(vramp_store_clear(folder), ENOENT, "cannot open");
	assert_fails(vramp_store_clear(NULL), EINVAL, "NULL");
	open_store(rig, .store_budget = BUDGET_FOR(PAGE));
	put_range(rig, 0, 2, MIB, KEEP);
	assert_fails(vramp_store_clear(folder), EBUSY, "close that cache");
	close_store(rig);
	assert_sound(2);
	assert_ok(vramp_store_clear(folder));
	assert_int_equal(size_of("pages") + size_of("index"), 0);
	open_store(rig);
	assert_int_equal(rig_stats(rig).store_budget_bytes, PAGE);
	assert_range(rig, 0, 2, MIB, -ENOENT);
	put_range(rig, 2, 4, MIB, KEEP);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		folder_test(closing_stores_what_was_written_since_the_last_flush),
		folder_test(a_pin_in_the_host_tier_does_not_stop_closing),
		folder_test(closing_names_the_pages_that_the_disk_refused),
		folder_test(closing_names_a_page_that_cannot_pass_the_host_tier),
		folder_test(closing_names_a_put_that_fails_meanwhile),
		folder_test(a_flush_waits_for_a_write_lease_or_names_its_page),
		folder_test(a_flush_stores_a_page_that_is_written_in_every_step),
		folder_test(a_kept_put_behind_another_ends_as_their_page_does),
		folder_test(a_kept_put_tries_a_refused_page_again),
		folder_test(a_version_stays_until_its_successor_is_stored),
		folder_test(a_folder_that_is_full_of_kept_pages_takes_their_successors),
		folder_test(no_old_version_outlasts_forgetting_or_a_discardable_rewrite),
		folder_test(a_kept_page_is_kept_after_a_restart),
		folder_test(a_kept_put_makes_a_page_kept_wherever_it_is),
		folder_test(a_page_made_kept_stays_in_memory_where_there_is_no_store),
		folder_test(a_mark_that_the_disk_refuses_is_made_by_a_flush),
		folder_test(kept_puts_that_race_with_evictions_all_hold),
		folder_test(a_budget_too_small_for_the_kept_pages_is_refused),
		folder_test(a_folder_over_its_budget_opens_on_a_full_disk),
		folder_test(clearing_empties_a_folder_that_no_cache_has_open),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
