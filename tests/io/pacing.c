// SPDX-License-Identifier: MIT
/* The window of background uploads, on a simulated link and clock. */
#include "drv/link_window.h"
#include "tests/io/rig.h"

#define POLL (100 * MICROSECOND)
#define MOST_QUEUED 64

struct link {
	struct link_window window;
	uint64_t now;
	struct {
		uint64_t end_ns;
		uint64_t total;
	} queue[MOST_QUEUED];
	size_t submitted;
	size_t passed;
	uint64_t idle_at;

	/* Of the last run. */
	uint64_t longest_wait;
	uint64_t idle_ns;
};

static void poll_link(struct link *link)
{
	for (; link->passed < link->submitted; link->passed++) {
		uint64_t total = link->queue[link->passed % MOST_QUEUED].total;

		if (link->queue[link->passed % MOST_QUEUED].end_ns > link->now) {
			link_window_busy(&link->window, POLL, total, link->now);
			return;
		}
		link_window_passed(&link->window, total, link->now);
	}
	link_window_restart(&link->window, link->now);
}

/* Submits all that is allowed at every poll. */
static void run(struct link *link, uint64_t bytes_per_second, uint64_t ns)
{
	link->longest_wait = link->idle_ns = 0;
	for (uint64_t end = link->now + ns, bytes; link->now < end; link->now += POLL) {
		poll_link(link);
		while ((bytes = link_window_allowance(&link->window))) {
			link->idle_ns += link->now - min_u64(link->now, link->idle_at);
			link->idle_at = max_u64(link->idle_at, link->now) +
					bytes * SECOND / bytes_per_second;
			link->window.submitted += bytes;
			link->queue[link->submitted % MOST_QUEUED].end_ns = link->idle_at;
			link->queue[link->submitted++ % MOST_QUEUED].total = link->window.submitted;
			link->longest_wait = max_u64(link->longest_wait, link->idle_at - link->now);
		}
	}
}

static void expect_full_link_and_short_waits(struct link *link, uint64_t bytes_per_second)
{
	run(link, bytes_per_second, 200 * MILLISECOND);
	assert_in_range(link->longest_wait, 700 * MICROSECOND, MILLISECOND);
	assert_int_equal(link->idle_ns, 0);
}

static void any_link_is_full_within_2_ms_and_never_holds_1_ms(void **state)
{
	(void)state;
	for (uint64_t rate = 100000000; rate < 500 * GIB; rate += rate / 3) {
		struct link link = { 0 };

		run(&link, rate, 2 * MILLISECOND);
		assert_true(link.longest_wait <= MILLISECOND);
		expect_full_link_and_short_waits(&link, rate);
	}
}

static void the_window_follows_a_link_whose_rate_changes(void **state)
{
	static const uint64_t rates[] = { 50 * GIB, 5 * GIB, 25 * GIB, 12 * GIB, 50 * GIB };
	struct link link = { 0 };

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(rates); i++) {
		run(&link, rates[i], 100 * MILLISECOND);
		expect_full_link_and_short_waits(&link, rates[i]);
	}
}

static void moves_within_the_device_are_not_link_bytes(void **state)
{
	struct rig *rig = *state;
	struct copy move = { rig->arena, rig->arena + 8 * MIB, 8 * MIB };
	uint64_t fence;

	assert_ok(copy_stream_submit(rig->queue, COPY_WITHIN, &move, 1, &fence));
	assert_int_equal(copy_stream_allowance(rig->queue), LEAST_WINDOW);
	assert_ok(copy_stream_wait(rig->queue, fence, clock_deadline(0)));
	assert_int_equal(copy_stream_allowance(rig->queue), LEAST_WINDOW);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(any_link_is_full_within_2_ms_and_never_holds_1_ms),
		cmocka_unit_test(the_window_follows_a_link_whose_rate_changes),
		rig_test(moves_within_the_device_are_not_link_bytes),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
