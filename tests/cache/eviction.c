// SPDX-License-Identifier: MIT
/* Which pages go, what is counted, and what never happens to make room. */
#include <stdio.h>

#include "tests/cache/rig.h"

static void lru_evicts_the_least_recent(void **state)
{
	struct rig *rig = *state;
	struct vramp_stats stats;

	rig_open_lru(rig, 2, "ABC");
	rig_use(rig, "ABAC");
	assert_on_device(rig, "AC");
	stats = rig_stats(rig);
	assert_int_equal(stats.hits, 1);
	assert_int_equal(stats.misses, 3);
	assert_int_equal(stats.evictions, 1);
	assert_int_equal(stats.bytes_evicted, PAGE);
	assert_int_equal(stats.bytes_uploaded, 3 * PAGE);
	assert_int_equal(stats.peak_device_bytes, 2 * PAGE);
}

static void the_fifos_evict_the_oldest(void **state)
{
	const char *policies[] = { "fifo", "pinned-recent-fifo" };
	struct rig *rig = *state;

	for (size_t i = 0; i < ARRAY_SIZE(policies); i++) {
		rig_open(rig, OPTIONS(cache, .device_budget = 2 * PAGE, .policy = policies[i]));
		rig_define(rig, "ABC", PAGE);
		rig_use(rig, "ABAC");
		assert_on_device(rig, "BC");
		assert_int_equal(rig_stats(rig).evictions, 1);
	}
}

static void spared_pages_go_when_nothing_else_can(void **state)
{
	struct rig *rig = *state;

	rig_open(rig, OPTIONS(cache, .device_budget = 2 * PAGE, .policy = "pinned-recent-fifo",
			      .spared_pages = 5));
	rig_define(rig, "ABC", PAGE);
	rig_use(rig, "ABC");
	assert_on_device(rig, "BC");
}

static void spared_pages_are_worth_waiting_for_a_fence(void **state)
{
	struct rig *rig = *state;
	struct caller caller;
	struct gate gate;
	uint64_t lease;

	rig_open(rig, OPTIONS(cache, .device_budget = 3 * PAGE, .policy = "pinned-recent-fifo",
			      .spared_pages = 2));
	rig_define(rig, "ABCD", PAGE);
	rig_use(rig, "ABC");
	assert_ok(rig_acquire(rig, PAGES('A'), OPTIONS(acquire, .stream = rig->streams[0]), &lease,
			      NULL));
	gate_close(&gate, rig->device, rig->streams[0]);
	assert_ok(vramp_release(rig->cache, lease));
	caller_start(&caller, rig, PAGES('D'), 0);
	await(rig_stats(rig).waiters == 1);
	gate_open(&gate);
	caller_finish(&caller);
	assert_on_device(rig, "BCD");
}

static void what_can_never_fit_fails_and_evicts_nothing(void **state)
{
	struct rig *rig = *state;
	uint64_t lease = 1;

	rig_open_lru(rig, 2, "ABCD");
	rig_define(rig, "Z", 2 * PAGE + 1);
	rig_use(rig, "A");
	assert_fails(rig_acquire(rig, PAGES('Z'), NULL, &lease, NULL), ENOSPC,
		     "\"page Z\" needs 4194560 bytes; the device tier has 4194304: 256 too few");
	assert_fails(rig_acquire(rig, PAGES('B', 'C', 'D', 'B'), NULL, &lease, NULL), ENOSPC,
		     "3 pages need 6291456 bytes");
	assert_fails(rig_acquire(rig, PAGES('A', 'B', 'C'), NULL, &lease, NULL), ENOSPC,
		     "2097152 too few");
	assert_int_equal(lease, 0);
	assert_on_device(rig, "A");
	assert_int_equal(rig_stats(rig).evictions, 0);
}

static void a_repeated_key_loads_once(void **state)
{
	struct rig *rig = *state;

	rig_open_lru(rig, 1, "AB");
	assert_ok(vramp_release(rig->cache, rig_hold(rig, PAGES('A', 'A', 'A'))));
	assert_int_equal(rig_stats(rig).bytes_uploaded, PAGE);
	assert_int_equal(rig_stats(rig).device_bytes, PAGE);
	rig_use(rig, "B");
}

static void a_miss_never_evicts_a_hit_of_its_batch(void **state)
{
	struct rig *rig = *state;

	rig_open_lru(rig, 2, "ABC");
	rig_use(rig, "AB");
	assert_ok(vramp_release(rig->cache, rig_hold(rig, PAGES('C', 'A'))));
	assert_on_device(rig, "AC");
	assert_int_equal(rig_stats(rig).bytes_uploaded, 3 * PAGE);
}

static void the_driver_never_sees_more_than_the_budgets(void **state)
{
	struct rig *rig = *state;
	const struct fake_cuda *fake = rig_need_fake(rig, NULL);
	struct fake_cuda_stats before;

	rig_open(rig, OPTIONS(cache, .device_budget = 2 * PAGE + 12345, .host_budget = 9 * MIB));
	rig_define(rig, "ABCDE", PAGE - 1);
	before = fake->stats();
	rig_use(rig, "ABCDEABCDE");
	assert_int_equal(rig_stats(rig).device_budget_bytes, 2 * PAGE);
	assert_int_equal(fake->stats().peak_device_bytes, 2 * PAGE);
	assert_int_equal(fake->stats().peak_pinned_bytes, RIG_PINNED_BYTES + 9 * MIB);
	assert_int_equal(fake->stats().memory_calls, before.memory_calls);
	assert_int_equal(fake->stats().context_syncs, 0);
}

/* Only the tiers are kept from a child, which tells them from the rest of the process. */
static uint64_t resident_in_tiers(void)
{
	FILE *maps = fopen("/proc/self/smaps", "re");
	uint64_t sum = 0, resident = 0;
	char line[512];

	assert_non_null(maps);
	while (fgets(line, sizeof(line), maps)) {
		if (!strncmp(line, "Rss:", strlen("Rss:")))
			resident = strtoull(line + strlen("Rss:"), NULL, 10) * KIB;
		else if (!strncmp(line, "VmFlags:", strlen("VmFlags:")) && strstr(line, " dc"))
			sum += resident;
	}
	fclose(maps);
	return sum;
}

/* Just past a huge page and past a power of two, where rounding up would cost the most. */
static void the_kernel_never_sees_more_than_an_awkward_host_budget(void **state)
{
	const uint64_t budgets[] = { 4 * MIB + 1, 6 * MIB + 64 * KIB, 9 * MIB - 1,
				     16 * MIB + 70000 };
	struct rig *rig = *state;
	uint64_t before = resident_in_tiers();

	if (!fake_cuda() && strcmp(test_device_name(), "host") != 0) {
		print_message("a real driver's own mappings would be counted\n");
		skip();
	}
	for (size_t i = 0; i < ARRAY_SIZE(budgets); i++) {
		rig_open(rig, OPTIONS(cache, .device_budget = VRAMP_NO_BUDGET,
				      .host_budget = budgets[i]));
		for (int page = 0; page < 80; page++) {
			assert_ok(rig_define_in(rig, page, 256 * KIB + 1, 0));
			assert_ok(vramp_pin(rig->cache, KEY(page), 1,
					    OPTIONS(pin, .tier = VRAMP_TIER_HOST), NULL));
			assert_ok(vramp_unpin(rig->cache, KEY(page), 1,
					      OPTIONS(pin, .tier = VRAMP_TIER_HOST)));
		}
		assert_true(rig_stats(rig).host_evictions > 0);
		assert_in_range(resident_in_tiers() - before, budgets[i] / 3, budgets[i]);
	}
}

static void the_host_tier_saves_reads(void **state)
{
	struct rig *rig = *state;

	rig_open(rig, OPTIONS(cache, .device_budget = PAGE, .host_budget = 16 * MIB));
	rig_define(rig, "ABC", PAGE);
	rig_use(rig, "ABCABC");
	assert_int_equal(rig_stats(rig).bytes_read, 3 * PAGE);
	assert_int_equal(rig_stats(rig).host_hits, 3);
	assert_int_equal(rig_stats(rig).bytes_uploaded, 6 * PAGE);
}

static void the_host_tier_evicts_within_its_budget(void **state)
{
	struct rig *rig = *state;

	rig_open(rig,
		 OPTIONS(cache, .device_budget = PAGE, .host_budget = 10 * MIB, .policy = "lru"));
	rig_define(rig, "ABCD", PAGE);
	assert_ok(rig_define_in(rig, 0, 5 * MIB, 0));
	assert_ok(vramp_pin(rig->cache, KEY(0), 1, OPTIONS(pin, .tier = VRAMP_TIER_HOST), NULL));
	/* Read straight into the tier, so that no staging comes and goes. */
	for (char letter[] = "A"; *letter <= 'D'; ++*letter) {
		assert_ok(vramp_prefetch(rig->cache, KEY(*letter), 1,
					 OPTIONS(prefetch, .tier = VRAMP_TIER_HOST)));
		await(rig_where(rig, *letter) == VRAMP_ON_HOST);
		rig_use(rig, letter);
	}
	assert_string_equal(rig_letters(rig, VRAMP_ON_HOST), "CD");
	assert_int_equal(rig_stats(rig).host_evictions, 2);
	assert_in_range(rig_stats(rig).peak_host_bytes, 9 * MIB, 10 * MIB);
}

static void with_no_limit_nothing_is_evicted(void **state)
{
	struct rig *rig = *state;

	rig_open(rig, OPTIONS(cache, .device_budget = VRAMP_NO_LIMIT));
	for (char letter[2] = "A"; *letter <= 'H'; ++*letter) {
		rig_define(rig, letter, (uint64_t)(*letter - 'A') * 700001);
		rig_use(rig, letter);
	}
	assert_on_device(rig, "ABCDEFGH");
	assert_int_equal(rig_stats(rig).evictions, 0);
}

static void hint(struct rig *rig, int number, enum vramp_priority priority)
{
	struct vramp_hint hint = { .size = sizeof(hint), .priority = priority };

	assert_ok(vramp_hint(rig->cache, KEY(number), 1, &hint));
}

static void priorities_outrank_the_policy(void **state)
{
	struct rig *rig = *state;

	rig_open_lru(rig, 3, "ABCDE");
	hint(rig, 'A', VRAMP_PRIORITY_HIGH);
	rig_use(rig, "ABC");
	hint(rig, 'C', VRAMP_PRIORITY_LOW);
	rig_use(rig, "D");
	assert_on_device(rig, "ABD");
	rig_use(rig, "E");
	assert_on_device(rig, "ADE");
}

static void pages_used_once_do_not_flush_the_others(void **state)
{
	struct rig *rig = *state;
	uint64_t lease;

	rig_open_lru(rig, 3, "ABCDEF");
	rig_use(rig, "AB");
	for (int letter = 'A'; letter <= 'F'; letter++) {
		assert_ok(rig_acquire(
			rig, PAGES(letter),
			OPTIONS(acquire, .flags = VRAMP_ACQUIRE_ONCE, .stream = VRAMP_NO_STREAM),
			&lease, NULL));
		assert_ok(vramp_release(rig->cache, lease));
	}
	assert_on_device(rig, "ABF");
}

/* Z fits only once B has slid over itself. */
static void leave_holes_around_b(struct rig *rig)
{
	struct vramp_key gaps[] = { key_of('A'), key_of('C') };

	rig_open_lru(rig, 2, "Z");
	rig_define(rig, "AC", PAGE / 2);
	rig_define(rig, "B", PAGE);
	rig_use(rig, "ABC");
	assert_ok(vramp_forget(rig->cache, gaps, 2));
}

static void holes_are_joined_with_every_byte_right(void **state)
{
	struct rig *rig = *state;

	leave_holes_around_b(rig);
	assert_ok(vramp_release(rig->cache, rig_hold(rig, PAGES('B', 'Z'))));
	assert_int_equal(rig_stats(rig).bytes_moved_on_device, PAGE);
	assert_int_equal(rig_stats(rig).evictions, 0);
}

static void a_hit_on_a_moving_page_follows_the_move(void **state)
{
	struct rig *rig = *state;
	const struct fake_cuda *fake = rig_need_fake(rig, NULL);
	uint64_t lease, address;
	struct caller mover;

	leave_holes_around_b(rig);
	fake->hold_copies(FAKE_CUDA_MOVES);
	caller_start(&mover, rig, PAGES('Z'), 0);
	await(fake->stats().queued);
	assert_ok(rig_acquire(rig, PAGES('B'), OPTIONS(acquire, .stream = rig->streams[0]), &lease,
			      &address));
	assert_fails(vramp_stream_wait(rig->device, rig->streams[0], BRIEF_MS), ETIMEDOUT, "");
	fake->hold_copies(0);
	assert_ok(vramp_stream_wait(rig->device, rig->streams[0], 0));
	assert_page_at(rig, 'B', address);
	caller_finish(&mover);
	assert_ok(vramp_release(rig->cache, lease));
	assert_int_equal(rig_stats(rig).bytes_moved_on_device, PAGE);
	assert_int_equal(rig_stats(rig).evictions, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(lru_evicts_the_least_recent),
		rig_test(the_fifos_evict_the_oldest),
		rig_test(spared_pages_go_when_nothing_else_can),
		rig_test(spared_pages_are_worth_waiting_for_a_fence),
		rig_test(what_can_never_fit_fails_and_evicts_nothing),
		rig_test(a_repeated_key_loads_once),
		rig_test(a_miss_never_evicts_a_hit_of_its_batch),
		rig_test(the_driver_never_sees_more_than_the_budgets),
		rig_test(the_kernel_never_sees_more_than_an_awkward_host_budget),
		rig_test(the_host_tier_saves_reads),
		rig_test(the_host_tier_evicts_within_its_budget),
		rig_test(with_no_limit_nothing_is_evicted),
		rig_test(priorities_outrank_the_policy),
		rig_test(pages_used_once_do_not_flush_the_others),
		rig_test(holes_are_joined_with_every_byte_right),
		rig_test(a_hit_on_a_moving_page_follows_the_move),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
