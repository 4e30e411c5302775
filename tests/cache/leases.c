// SPDX-License-Identifier: MIT
/* Leases and pins: streams, fences, waiting in line, and who is named when time runs out. */
#include "tests/cache/rig.h"

static uint64_t lease_on(struct rig *rig, int number, int stream, uint64_t *address)
{
	uint64_t lease;

	assert_ok(rig_acquire(rig, PAGES(number),
			      OPTIONS(acquire, .stream = rig->streams[stream], .owner = "decoder"),
			      &lease, address));
	return lease;
}

static int try_briefly(struct rig *rig, int number)
{
	uint64_t lease;
	int ret = rig_acquire(rig, PAGES(number), OPTIONS(acquire, .timeout_ms = BRIEF_MS), &lease,
			      NULL);

	return ret ? ret : vramp_release(rig->cache, lease);
}

static void work_on_a_stream_sees_each_page_though_the_room_is_reused(void **state)
{
	struct rig *rig = *state;
	char *copies = test_pinned(rig->device, 6 * PAGE);

	rig_open_lru(rig, 2, "ABCDEF");
	for (int i = 0; i < 6; i++) {
		uint64_t address, lease = lease_on(rig, 'A' + i, i % 2, &address);

		assert_ok(vramp_stream_read(rig->device, rig->streams[i % 2], copies + i * PAGE,
					    address, PAGE));
		assert_ok(vramp_release(rig->cache, lease));
	}
	for (int i = 0; i < 6; i++) {
		assert_ok(vramp_stream_wait(rig->device, rig->streams[i % 2], 0));
		assert_memory_equal(copies + i * PAGE, rig_bytes(rig, 'A' + i), PAGE);
	}
	assert_ok(vramp_host_free(rig->device, copies));
}

static void a_hit_on_another_stream_follows_the_upload(void **state)
{
	struct rig *rig = *state;
	const struct fake_cuda *fake = rig_need_fake(rig, NULL);
	uint64_t first, second;

	rig_open(rig, OPTIONS(cache, .device_budget = PAGE, .host_budget = 16 * MIB));
	rig_define(rig, "A", PAGE);
	fake->hold_copies(FAKE_CUDA_UPLOADS);
	first = lease_on(rig, 'A', 0, NULL);
	second = lease_on(rig, 'A', 1, NULL);
	assert_int_equal(rig_stats(rig).hits, 1);
	assert_fails(vramp_stream_wait(rig->device, rig->streams[1], BRIEF_MS), ETIMEDOUT, "");
	assert_fails(vramp_stream_wait(rig->device, rig->streams[0], BRIEF_MS), ETIMEDOUT, "");
	fake->hold_copies(0);
	assert_ok(vramp_stream_wait(rig->device, rig->streams[1], 0));
	assert_ok(vramp_release(rig->cache, first));
	assert_ok(vramp_release(rig->cache, second));
}

static void a_further_stream_follows_the_upload(void **state)
{
	struct rig *rig = *state;
	const struct fake_cuda *fake = rig_need_fake(rig, NULL);
	uint64_t lease;

	rig_open(rig, OPTIONS(cache, .device_budget = PAGE, .host_budget = 16 * MIB));
	rig_define(rig, "A", PAGE);
	fake->hold_copies(FAKE_CUDA_UPLOADS);
	lease = lease_on(rig, 'A', 0, NULL);
	assert_ok(vramp_lease_use(rig->cache, lease, rig->streams[1]));
	assert_fails(vramp_stream_wait(rig->device, rig->streams[1], BRIEF_MS), ETIMEDOUT, "");
	fake->hold_copies(0);
	assert_ok(vramp_release(rig->cache, lease));
}

static void whatever_is_not_said_to_be_loading_is_there(void **state)
{
	struct rig *rig = *state;
	uint64_t seed = 1, early = 0;

	rig_open(rig, OPTIONS(cache, .device_budget = 4 * PAGE, .host_budget = 16 * MIB));
	rig_define(rig, "ABCDEFG", PAGE);
	for (int round = 0; round < 24; round++) {
		struct page_list pages = { .count = 3 };
		uint64_t lease, addresses[3];
		uint8_t loading[3];

		for (size_t i = 0; i < pages.count; i++) {
			seed = seed * 6364136223846793005U + 1;
			pages.numbers[i] = 'A' + (int)((seed >> 33) % 7);
		}
		assert_ok(rig_acquire(
			rig, pages, OPTIONS(acquire, .stream = VRAMP_NO_STREAM, .loading = loading),
			&lease, addresses));
		for (size_t i = 0; i < pages.count; i++) {
			early += loading[i];
			if (!loading[i])
				assert_page_at(rig, pages.numbers[i], addresses[i]);
		}
		/* Some are given up while they load. */
		for (size_t i = 0; round % 3 && i < pages.count; i++) {
			assert_ok(vramp_lease_use(rig->cache, lease, VRAMP_NO_STREAM));
			assert_page_at(rig, pages.numbers[i], addresses[i]);
		}
		assert_ok(vramp_release(rig->cache, lease));
	}
	assert_true(early > 0);
}

static void a_stream_works_on_the_hits_until_it_asks_for_the_misses(void **state)
{
	struct rig *rig = *state;
	const struct fake_cuda *fake = rig_need_fake(rig, NULL);
	uint64_t stream = rig->streams[0], lease, addresses[2];
	uint8_t loading[2];

	rig_open(rig, OPTIONS(cache, .device_budget = 2 * PAGE, .host_budget = 16 * MIB));
	rig_define(rig, "AB", PAGE);
	rig_use(rig, "B");
	assert_ok(vramp_pin(rig->cache, KEY('A'), 1, OPTIONS(pin, .tier = VRAMP_TIER_HOST), NULL));
	fake->hold_copies(FAKE_CUDA_UPLOADS);
	assert_ok(rig_acquire(rig, PAGES('A', 'B'),
			      OPTIONS(acquire, .stream = stream, .loading = loading), &lease,
			      addresses));
	assert_memory_equal(loading, "\1\0", 2);
	assert_ok(vramp_stream_wait(rig->device, stream, 0));
	assert_ok(vramp_lease_use(rig->cache, lease, stream));
	assert_fails(vramp_stream_wait(rig->device, stream, BRIEF_MS), ETIMEDOUT, "");
	fake->hold_copies(0);
	assert_ok(vramp_stream_wait(rig->device, stream, 0));
	assert_page_at(rig, 'A', addresses[0]);
	assert_ok(vramp_release(rig->cache, lease));
}

static void reuse_waits_for_the_slower_of_two_leases(void **state)
{
	struct rig *rig = *state;
	uint64_t slow, fast, address;
	struct gate gate;

	rig_open_lru(rig, 1, "AB");
	rig_use(rig, "A");
	slow = lease_on(rig, 'A', 0, &address);
	fast = lease_on(rig, 'A', 1, NULL);
	gate_close(&gate, rig->device, rig->streams[0]);
	assert_ok(vramp_release(rig->cache, slow));
	assert_ok(vramp_release(rig->cache, fast));
	assert_fails(try_briefly(rig, 'B'), ETIMEDOUT,
		     "decoder released 2097152 bytes that stream");
	gate_open(&gate);
	assert_page_at(rig, 'A', address);
	rig_use(rig, "B");
}

static void a_release_covers_every_stream_of_its_lease(void **state)
{
	struct rig *rig = *state;
	struct gate gate;
	uint64_t lease;

	rig_open_lru(rig, 1, "AB");
	rig_use(rig, "A");
	lease = lease_on(rig, 'A', 0, NULL);
	assert_ok(vramp_lease_use(rig->cache, lease, rig->streams[1]));
	gate_close(&gate, rig->device, rig->streams[1]);
	assert_ok(vramp_release(rig->cache, lease));
	assert_fails(try_briefly(rig, 'B'), ETIMEDOUT, "has not finished");
	gate_open(&gate);
	rig_use(rig, "B");
}

static void recycled_events_do_not_end_a_lease_early(void **state)
{
	struct rig *rig = *state;
	const struct fake_cuda *fake = rig_need_fake(rig, NULL);
	uint64_t lease;

	rig_open_lru(rig, 2, "AB");
	rig_use(rig, "AB");
	lease = lease_on(rig, 'A', 0, NULL);
	fake->hold_stream(rig->streams[0], true);
	fake->compute(rig->streams[0], 1);
	assert_ok(vramp_release(rig->cache, lease));
	for (int i = 0; i < 300; i++) {
		assert_ok(vramp_release(rig->cache, lease_on(rig, 'B', 1, NULL)));
		assert_ok(vramp_stream_wait(rig->device, rig->streams[1], 0));
	}
	assert_in_range(fake->stats().events, 1, 100);
	assert_ok(vramp_clear(rig->cache));
	assert_on_device(rig, "A");
	fake->hold_stream(rig->streams[0], false);
}

static void a_slow_stream_does_not_hold_up_other_misses(void **state)
{
	struct rig *rig = *state;
	const struct fake_cuda *fake = rig_need_fake(rig, NULL);
	uint64_t lease;

	rig_open_lru(rig, 2, "ABCD");
	lease = lease_on(rig, 'A', 0, NULL);
	fake->hold_stream(rig->streams[0], true);
	fake->compute(rig->streams[0], 1);
	assert_ok(vramp_release(rig->cache, lease));
	rig_use(rig, "BCD");
	assert_on_device(rig, "AD");
	fake->hold_stream(rig->streams[0], false);
}

static void a_capturing_stream_is_refused_and_unharmed(void **state)
{
	struct rig *rig = *state;
	const struct fake_cuda *fake = rig_need_fake(rig, NULL);
	uint64_t held, lease;

	rig_open_lru(rig, 2, "AB");
	held = lease_on(rig, 'A', 0, NULL);
	fake->begin_capture(rig->streams[0]);
	assert_fails(rig_acquire(rig, PAGES('B'), OPTIONS(acquire, .stream = rig->streams[0]),
				 &lease, NULL),
		     EPERM, "captur");
	assert_fails(vramp_lease_use(rig->cache, held, rig->streams[0]), EPERM, "captur");
	assert_fails(vramp_release(rig->cache, held), EPERM, "captur");
	assert_ok(vramp_release(rig->cache, lease_on(rig, 'B', 1, NULL)));
	assert_true(fake->end_capture(rig->streams[0]));
	assert_ok(vramp_release(rig->cache, held));
}

static void a_lease_given_up_in_a_capture_ends_after_it_and_its_work(void **state)
{
	struct rig *rig = *state;
	const struct fake_cuda *fake = rig_need_fake(rig, NULL);
	uint64_t stream = rig->streams[0], lease;
	struct gate gate;

	rig_open_lru(rig, 1, "AB");
	lease = lease_on(rig, 'A', 0, NULL);
	gate_close(&gate, rig->device, stream);
	fake->begin_capture(stream);
	assert_ok(vramp_release_later(rig->cache, lease));
	assert_fails(vramp_release_later(rig->cache, lease), EBADF, "released already");
	assert_fails(try_briefly(rig, 'B'), ETIMEDOUT, "decoder has leased");
	assert_fails(vramp_cache_close(rig->cache), EBUSY, "decoder has leased");
	assert_true(fake->end_capture(stream));

	assert_int_equal(rig_stats(rig).leases, 0);
	assert_fails(try_briefly(rig, 'B'), ETIMEDOUT, "has not finished with");
	gate_open(&gate);
	rig_use(rig, "B");
}

static void a_waiter_or_a_close_releases_what_was_given_up(void **state)
{
	struct rig *rig = *state;
	const struct fake_cuda *fake = rig_need_fake(rig, NULL);
	struct caller caller;
	uint64_t lease;

	rig_open_lru(rig, 1, "AB");
	assert_ok(vramp_release_later(rig->cache, lease_on(rig, 'B', 0, NULL)));
	lease = lease_on(rig, 'A', 0, NULL);
	fake->begin_capture(rig->streams[0]);
	assert_ok(vramp_release_later(rig->cache, lease));
	caller_start(&caller, rig, PAGES('B'), 0);
	await(rig_stats(rig).waiters == 1);
	assert_true(fake->end_capture(rig->streams[0]));
	caller_finish(&caller);

	lease = lease_on(rig, 'A', 0, NULL);
	fake->begin_capture(rig->streams[0]);
	assert_ok(vramp_release_later(rig->cache, lease));
	assert_true(fake->end_capture(rig->streams[0]));
	assert_ok(vramp_cache_close(rig->cache));
	rig->cache = NULL;
}

static void a_pin_given_up_in_a_capture_ends_after_it(void **state)
{
	struct rig *rig = *state;
	const struct fake_cuda *fake = rig_need_fake(rig, NULL);
	struct vramp_pin_options *options =
		OPTIONS(pin, .owner = "graph", .stream = rig->streams[0]);

	rig_open_lru(rig, 1, "AB");
	assert_ok(vramp_pin(rig->cache, KEY('A'), 1, options, NULL));
	fake->begin_capture(rig->streams[0]);
	assert_fails(vramp_unpin(rig->cache, KEY('A'), 1, options), EPERM, "captur");
	assert_ok(vramp_unpin_later(rig->cache, KEY('A'), 1, options));
	assert_fails(vramp_unpin_later(rig->cache, KEY('A'), 1, options), EINVAL, "no pin left");
	assert_fails(try_briefly(rig, 'B'), ETIMEDOUT, "graph has leased");
	assert_true(fake->end_capture(rig->streams[0]));
	rig_use(rig, "B");
	assert_int_equal(rig_stats(rig).leases + rig_stats(rig).device_pinned_bytes, 0);
}

static void a_streams_wait_for_an_upload_is_a_stall(void **state)
{
	struct rig *rig = *state;
	const struct fake_cuda *fake = rig_need_fake(rig, NULL);
	uint64_t stream = rig->streams[0], records;

	/* After opening, which loads a kernel and blocks. */
	fake->reset(&(struct fake_cuda_config){ .link_bytes_per_second = 1000 * PAGE });
	rig_open(rig, OPTIONS(cache, .device_budget = 2 * PAGE, .host_budget = 16 * MIB));
	rig_define(rig, "AB", PAGE);
	assert_ok(vramp_pin(rig->cache, (struct vramp_key[]){ key_of('A'), key_of('B') }, 2,
			    OPTIONS(pin, .tier = VRAMP_TIER_HOST), NULL));
	/* On the model's clock each upload takes 1 ms, and a kernel hides a quarter of the second.
	 */
	fake->hold_copies(FAKE_CUDA_UPLOADS);
	assert_ok(vramp_release(rig->cache, lease_on(rig, 'A', 0, NULL)));
	fake->compute(stream, 250000);
	assert_ok(vramp_release(rig->cache, lease_on(rig, 'B', 0, NULL)));
	fake->hold_copies(0);
	assert_ok(vramp_stream_wait(rig->device, stream, 0));
	assert_in_range(rig_stats(rig).stream_stall_ns, 1749000, 1751000);
	assert_true(rig_stats(rig).stall_ns > rig_stats(rig).stream_stall_ns);

	/* A hit records its fence and nothing else. */
	records = fake->calls("cuEventRecord");
	assert_ok(vramp_release(rig->cache, lease_on(rig, 'A', 0, NULL)));
	assert_int_equal(fake->calls("cuEventRecord"), records + 1);
	assert_in_range(rig_stats(rig).stream_stall_ns, 1749000, 1751000);
	assert_int_equal(fake->stats().blocking_calls, 0);
}

static void a_timeout_names_the_holders(void **state)
{
	struct rig *rig = *state;
	uint64_t held, lease;

	rig_open(rig, OPTIONS(cache, .device_budget = 2 * PAGE, .name = "experts"));
	rig_define(rig, "ABC", PAGE);
	assert_ok(vramp_pin(rig->cache, KEY('B'), 1, OPTIONS(pin, .owner = "graph"), NULL));
	held = lease_on(rig, 'A', 0, NULL);
	assert_fails(try_briefly(rig, 'C'), ETIMEDOUT, "decoder has leased 2097152 bytes for");
	assert_fails(rig_acquire(rig, PAGES('C'), OPTIONS(acquire, .timeout_ms = VRAMP_NO_WAIT),
				 &lease, NULL),
		     EAGAIN, "graph has pinned 2097152 bytes (cache experts)");
	assert_int_equal(rig_stats(rig).leases, 1);
	assert_true(rig_stats(rig).stall_ns > 0);
	assert_fails(vramp_cache_close(rig->cache), EBUSY, "decoder has leased");
	assert_ok(vramp_release(rig->cache, held));
}

static void stale_and_foreign_leases_harm_no_other(void **state)
{
	struct rig *rig = *state;
	struct vramp_cache *other;
	uint64_t stale, live, foreign;

	rig_open_lru(rig, 1, "AB");
	stale = rig_hold(rig, PAGES('A'));
	assert_ok(vramp_release(rig->cache, stale));
	live = rig_hold(rig, PAGES('B'));
	assert_ok(vramp_cache_open(rig->device, OPTIONS(cache, .host_budget = MIB), &other));
	assert_ok(vramp_acquire(other, NULL, 0, NULL, &foreign, NULL));

	assert_fails(vramp_release(rig->cache, stale), EBADF, "released already");
	assert_fails(vramp_lease_use(rig->cache, stale, rig->streams[0]), EBADF, "released");
	assert_fails(vramp_release(rig->cache, foreign), EBADF, "not this cache's");
	assert_fails(vramp_release(rig->cache, 0), EBADF, "");
	assert_fails(try_briefly(rig, 'A'), ETIMEDOUT, "has leased");

	assert_ok(vramp_release(other, foreign));
	assert_ok(vramp_cache_close(other));
	assert_ok(vramp_release(rig->cache, live));
}

static void waiters_hold_nothing_and_share_their_loads(void **state)
{
	struct rig *rig = *state;
	struct caller one, two;
	uint64_t lease;

	rig_open_lru(rig, 2, "AXY");
	lease = rig_hold(rig, PAGES('A'));
	caller_start(&one, rig, PAGES('X', 'Y'), 0);
	caller_start(&two, rig, PAGES('Y', 'X'), 0);
	await(rig_stats(rig).waiters == 2);
	assert_int_equal(rig_stats(rig).device_bytes, PAGE);
	assert_ok(vramp_release(rig->cache, lease));
	caller_finish(&one);
	caller_finish(&two);
	assert_int_equal(rig_stats(rig).bytes_uploaded, 3 * PAGE);
}

static void the_oldest_waiter_goes_first_but_a_holder_gets_on(void **state)
{
	struct rig *rig = *state;
	struct caller large, small;
	uint64_t lease;

	rig_open_lru(rig, 2, "AB");
	rig_define(rig, "L", 2 * PAGE);
	lease = rig_hold(rig, PAGES('A'));
	caller_start(&large, rig, PAGES('L'), 0);
	await(rig_stats(rig).waiters == 1);
	caller_start(&small, rig, PAGES('A'), 0);
	await(rig_stats(rig).waiters == 2);
	rig_use(rig, "B");
	assert_ok(vramp_release(rig->cache, lease));
	await(large.done);
	assert_false(small.done);
	caller_finish(&large);
	caller_finish(&small);
}

static void pins_are_counted_for_each_owner(void **state)
{
	struct rig *rig = *state;
	struct vramp_key twice[] = { key_of('A'), key_of('A') };
	uint64_t addresses[2];

	rig_open_lru(rig, 2, "ABC");
	assert_ok(vramp_pin(rig->cache, twice, 2, OPTIONS(pin, .owner = "one"), addresses));
	assert_ok(vramp_pin(rig->cache, twice, 1, OPTIONS(pin, .owner = "two"), NULL));
	assert_int_equal(rig_stats(rig).device_pinned_bytes, PAGE);
	assert_fails(vramp_unpin(rig->cache, twice, 2, OPTIONS(pin, .owner = "two")), EINVAL,
		     "\"two\" has no pin left on the page \"page A\"");
	assert_fails(vramp_unpin(rig->cache, twice, 1, NULL), EINVAL, "no pin");
	assert_ok(vramp_unpin(rig->cache, twice, 2, OPTIONS(pin, .owner = "one")));
	assert_fails(vramp_forget(rig->cache, twice, 1), EBUSY, "two has pinned");
	rig_use(rig, "BCB");
	assert_ok(vramp_clear(rig->cache));
	assert_page_at(rig, 'A', addresses[1]);
	assert_ok(vramp_unpin(rig->cache, twice, 1, OPTIONS(pin, .owner = "two")));
	assert_int_equal(rig_stats(rig).device_pinned_bytes, 0);
	assert_ok(vramp_release(rig->cache, rig_hold(rig, PAGES('B', 'C'))));
}

static void an_unpin_outlasts_its_stream(void **state)
{
	struct rig *rig = *state;
	struct gate gate;

	rig_open_lru(rig, 1, "AB");
	assert_ok(vramp_pin(rig->cache, KEY('A'), 1, NULL, NULL));
	gate_close(&gate, rig->device, rig->streams[0]);
	assert_ok(vramp_unpin(rig->cache, KEY('A'), 1, OPTIONS(pin, .stream = rig->streams[0])));
	assert_fails(try_briefly(rig, 'B'), ETIMEDOUT, "has not finished");
	gate_open(&gate);
	rig_use(rig, "B");
}

static void a_host_pin_gives_a_pointer_that_stays(void **state)
{
	struct rig *rig = *state;
	uint64_t address;
	const char *pointer;

	rig_open(rig, OPTIONS(cache, .device_budget = PAGE, .host_budget = 10 * MIB));
	rig_define(rig, "ABCD", PAGE);
	assert_ok(vramp_pin(rig->cache, KEY('A'), 1, OPTIONS(pin, .tier = VRAMP_TIER_HOST),
			    &address));
	assert_int_equal(rig_where(rig, 'A'), VRAMP_ON_HOST);
	rig_use(rig, "BCDA");
	memcpy((void *)&pointer, &address, sizeof(pointer));
	assert_memory_equal(pointer, rig_bytes(rig, 'A'), PAGE);
	assert_int_equal(rig_stats(rig).host_hits, 1);
}

static void pins_that_split_the_room_are_named_before_any_eviction(void **state)
{
	struct rig *rig = *state;
	uint64_t lease;

	rig_open_lru(rig, 3, "ABC");
	rig_define(rig, "L", 2 * PAGE);
	rig_use(rig, "ABC");
	assert_ok(vramp_pin(rig->cache, KEY('B'), 1, OPTIONS(pin, .owner = "graph"), NULL));
	assert_fails(rig_acquire(rig, PAGES('L'), NULL, &lease, NULL), ENOSPC,
		     "holes of at most 2097152");
	assert_non_null(strstr(vramp_error_message(), "graph has pinned"));
	assert_on_device(rig, "ABC");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(work_on_a_stream_sees_each_page_though_the_room_is_reused),
		rig_test(a_hit_on_another_stream_follows_the_upload),
		rig_test(a_further_stream_follows_the_upload),
		rig_test(whatever_is_not_said_to_be_loading_is_there),
		rig_test(a_stream_works_on_the_hits_until_it_asks_for_the_misses),
		rig_test(reuse_waits_for_the_slower_of_two_leases),
		rig_test(a_release_covers_every_stream_of_its_lease),
		rig_test(recycled_events_do_not_end_a_lease_early),
		rig_test(a_slow_stream_does_not_hold_up_other_misses),
		rig_test(a_capturing_stream_is_refused_and_unharmed),
		rig_test(a_lease_given_up_in_a_capture_ends_after_it_and_its_work),
		rig_test(a_waiter_or_a_close_releases_what_was_given_up),
		rig_test(a_pin_given_up_in_a_capture_ends_after_it),
		rig_test(a_streams_wait_for_an_upload_is_a_stall),
		rig_test(a_timeout_names_the_holders),
		rig_test(stale_and_foreign_leases_harm_no_other),
		rig_test(waiters_hold_nothing_and_share_their_loads),
		rig_test(the_oldest_waiter_goes_first_but_a_holder_gets_on),
		rig_test(pins_are_counted_for_each_owner),
		rig_test(an_unpin_outlasts_its_stream),
		rig_test(a_host_pin_gives_a_pointer_that_stays),
		rig_test(pins_that_split_the_room_are_named_before_any_eviction),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
