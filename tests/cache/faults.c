// SPDX-License-Identifier: MIT
/* Sources that change, loads that stall or fail, devices that die, and forks. */
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/cache/rig.h"

/* With uploads held, a load this large fills the staging and cannot finish. */
#define STALLING (4 * PAGE)

static const struct fake_cuda *open_stalled(struct rig *rig)
{
	const struct fake_cuda *fake = rig_need_fake(rig, NULL);

	rig_open(rig, OPTIONS(cache, .device_budget = STALLING + PAGE, .host_budget = 4 * MIB));
	rig_define(rig, "ST", STALLING);
	rig_define(rig, "A", PAGE);
	fake->hold_copies(FAKE_CUDA_UPLOADS);
	return fake;
}

static void keep_message(void *context, enum vramp_log_level level, const char *message)
{
	if (level == VRAMP_LOG_ERROR)
		snprintf(context, 256, "%s", message);
}

static void a_rewritten_source_fails_the_call_and_is_logged(void **state)
{
	struct rig *rig = *state;
	static char logged[256];
	uint64_t lease;

	rig_open(rig, OPTIONS(cache, .device_budget = 2 * PAGE, .host_budget = 16 * MIB,
			      .log = keep_message, .log_context = logged));
	rig_define(rig, "ABC", PAGE);
	rig_use(rig, "A");
	assert_int_equal(pwrite(rig->source.fd, "x", 1, MIB), 1);
	assert_fails(rig_acquire(rig, PAGES('A', 'B'), NULL, &lease, NULL), ESTALE,
		     rig->source.path);
	assert_non_null(strstr(logged, "cannot load the page \"page B\""));
	assert_int_equal(rig_where(rig, 'B'), 0);
	assert_int_equal(rig_stats(rig).leases, 0);
	assert_int_equal(rig_stats(rig).failed_loads, 1);
	rig_use(rig, "A");
}

static void a_truncated_source_fails_the_call(void **state)
{
	struct rig *rig = *state;
	uint64_t lease;

	rig_open_lru(rig, 1, "A");
	assert_int_equal(ftruncate(rig->source.fd, MIB), 0);
	assert_fails(rig_acquire(rig, PAGES('A'), NULL, &lease, NULL), ESTALE, rig->source.path);
}

static void a_load_that_fails_after_its_lease_was_given_fails_each_use(void **state)
{
	struct rig *rig = *state;
	uint64_t lease, addresses[2];
	uint8_t loading[2];

	rig_open_lru(rig, 2, "AB");
	rig_use(rig, "A");
	assert_int_equal(pwrite(rig->source.fd, "x", 1, MIB), 1);
	assert_ok(rig_acquire(rig, PAGES('A', 'B'), OPTIONS(acquire, .loading = loading), &lease,
			      addresses));
	assert_memory_equal(loading, "\0\1", 2);
	await(rig_stats(rig).failed_loads == 1);
	for (int i = 0; i < 2; i++)
		assert_fails(vramp_lease_use(rig->cache, lease, rig->streams[i]), ESTALE, "page B");
	assert_ok(vramp_release(rig->cache, lease));
	lease = rig_hold(rig, PAGES('A'));
	assert_ok(vramp_lease_use(rig->cache, lease, rig->streams[0]));
	assert_ok(vramp_release(rig->cache, lease));
}

static void a_source_that_is_replaced_and_closed_still_serves(void **state)
{
	struct rig *rig = *state;
	struct source other;

	rig_open_lru(rig, 1, "A");
	source_make(&other, 2, MIB);
	assert_int_equal(rename(other.path, rig->source.path), 0);
	source_reopen(&rig->source);
	rig_use(rig, "A");
	source_remove(&other);
}

static void a_shared_load_outlives_the_caller_that_began_it(void **state)
{
	struct rig *rig = *state;
	const struct fake_cuda *fake = open_stalled(rig);
	struct caller impatient, patient;

	caller_start(&impatient, rig, PAGES('S'), BRIEF_MS);
	await(rig_where(rig, 'S') == VRAMP_PENDING);
	caller_start(&patient, rig, PAGES('S'), 0);
	assert_int_equal(caller_join(&impatient), -ETIMEDOUT);
	assert_non_null(strstr(impatient.message, "the load goes on"));
	fake->hold_copies(0);
	caller_finish(&patient);
	assert_int_equal(rig_stats(rig).bytes_read, STALLING);
}

static void *use_the_lease(void *argument)
{
	struct caller *caller = argument;

	caller->result = vramp_lease_use(caller->rig->cache, caller->lease, VRAMP_NO_STREAM);
	return NULL;
}

static void a_lease_may_end_while_another_thread_waits_for_its_loads(void **state)
{
	struct rig *rig = *state;
	const struct fake_cuda *fake = open_stalled(rig);
	struct caller user = { .rig = rig };
	uint8_t loading;

	assert_ok(rig_acquire(rig, PAGES('S'), OPTIONS(acquire, .loading = &loading), &user.lease,
			      NULL));
	assert_int_equal(loading, 1);
	assert_ok(pthread_create(&user.thread, NULL, use_the_lease, &user));
	await(rig_stats(rig).stall_ns > 0);
	assert_ok(vramp_release(rig->cache, user.lease));
	assert_int_equal(caller_join(&user), -EBADF);
	fake->hold_copies(0);
	rig_use(rig, "S");
}

static void *free_uploads_for_a_lease(void *argument)
{
	struct vramp_stats stats = { .size = sizeof(stats) };
	struct rig *rig = argument;

	while (!vramp_stats(rig->cache, &stats) && !stats.leases)
		pause_briefly();
	fake_cuda()->hold_copies(0);
	return NULL;
}

/* The load has no last fence yet when the stream joins it, only those of its first pieces. */
static void a_stream_that_joins_a_load_follows_its_last_upload(void **state)
{
	struct rig *rig = *state;
	const struct fake_cuda *fake = open_stalled(rig);
	char *seen = test_pinned(rig->device, KIB);
	uint64_t lease, address;
	pthread_t thread;

	assert_ok(vramp_prefetch(rig->cache, KEY('S'), 1, NULL));
	await(fake->stats().queued);
	assert_int_equal(pthread_create(&thread, NULL, free_uploads_for_a_lease, rig), 0);
	assert_ok(rig_acquire(rig, PAGES('S'), OPTIONS(acquire, .stream = rig->streams[0]), &lease,
			      &address));
	assert_ok(vramp_stream_read(rig->device, rig->streams[0], seen, address + STALLING - KIB,
				    KIB));
	assert_ok(vramp_stream_wait(rig->device, rig->streams[0], 0));
	assert_int_equal(pthread_join(thread, NULL), 0);
	assert_memory_equal(seen, rig_bytes(rig, 'S') + STALLING - KIB, KIB);
	assert_int_equal(rig_stats(rig).bytes_read, STALLING);
	assert_ok(vramp_release(rig->cache, lease));
	assert_ok(vramp_host_free(rig->device, seen));
}

static void a_failed_load_reaches_every_caller_and_can_be_retried(void **state)
{
	struct rig *rig = *state;
	const struct fake_cuda *fake = open_stalled(rig);
	struct caller one, two;

	caller_start(&one, rig, PAGES('S'), 0);
	caller_start(&two, rig, PAGES('S'), 0);
	await(rig_stats(rig).leases == 2);
	(fake->fail)("cuMemcpyHtoDAsync", 0, FAKE_CUDA_INVALID_VALUE);
	fake->hold_copies(0);
	assert_int_not_equal(caller_join(&one), 0);
	assert_int_equal(caller_join(&two), one.result);
	assert_non_null(strstr(two.message, "cannot load the page \"page S\""));
	(fake->fail)(NULL, 0, 0);
	rig_use(rig, "S");
}

static void an_abandoned_load_keeps_its_room_until_it_ends(void **state)
{
	struct rig *rig = *state;
	const struct fake_cuda *fake = open_stalled(rig);
	struct caller caller;

	caller_start(&caller, rig, PAGES('S'), BRIEF_MS);
	assert_int_equal(caller_join(&caller), -ETIMEDOUT);
	assert_int_equal(rig_stats(rig).leases, 0);
	assert_int_equal(rig_stats(rig).device_bytes, STALLING);
	caller_start(&caller, rig, PAGES('T'), BRIEF_MS);
	assert_int_equal(caller_join(&caller), -ETIMEDOUT);
	assert_non_null(strstr(caller.message, "8388608 bytes are being loaded"));
	fake->hold_copies(0);
	rig_use(rig, "T");
}

static void a_failed_batch_keeps_the_room_of_its_running_loads(void **state)
{
	struct rig *rig = *state;
	const struct fake_cuda *fake = open_stalled(rig);
	struct vramp_extent extent;
	struct source doomed;
	uint64_t lease;

	source_make(&doomed, 2, KIB);
	extent = source_run(&doomed, 0, KIB);
	assert_ok(vramp_define(rig->cache, key_of('D'), &extent, 1, sizeof(extent), NULL));
	assert_int_equal(ftruncate(doomed.fd, 0), 0);
	assert_fails(rig_acquire(rig, PAGES('D', 'S'), NULL, &lease, NULL), ESTALE, doomed.path);
	assert_int_equal(rig_stats(rig).leases, 0);
	assert_int_equal(rig_where(rig, 'S'), VRAMP_PENDING);
	assert_int_equal(rig_stats(rig).device_bytes, STALLING);
	assert_fails(rig_acquire(rig, PAGES('T'), OPTIONS(acquire, .timeout_ms = BRIEF_MS), &lease,
				 NULL),
		     ETIMEDOUT, "8388608 bytes are being loaded");
	fake->hold_copies(0);
	rig_use(rig, "T");
	source_remove(&doomed);
}

static void a_host_slot_is_not_refilled_under_the_copy_of_a_failed_load(void **state)
{
	const struct vramp_pin_options *briefly =
		OPTIONS(pin, .tier = VRAMP_TIER_HOST, .timeout_ms = BRIEF_MS);
	const struct vramp_pin_options *patiently =
		OPTIONS(pin, .tier = VRAMP_TIER_HOST, .timeout_ms = 30000);
	struct rig *rig = *state;
	const struct fake_cuda *fake = rig_need_fake(rig, NULL);
	uint64_t lease, address;
	const char *pointer;

	rig_open(rig, OPTIONS(cache, .device_budget = 2 * PAGE, .host_budget = 16 * MIB,
			      .timeout_ms = 10 * BRIEF_MS));
	rig_define(rig, "A", PAGE);
	assert_ok(
		rig_acquire(rig, PAGES('A'), OPTIONS(acquire, .timeout_ms = 30000), &lease, NULL));
	assert_ok(vramp_release(rig->cache, lease));
	fake->hold_copies(FAKE_CUDA_DOWNLOADS);
	assert_int_equal(vramp_set_budget(rig->cache, VRAMP_TIER_DEVICE, 0, NULL), -EBUSY);
	assert_fails(vramp_pin(rig->cache, KEY('A'), 1, briefly, NULL), ETIMEDOUT,
		     "still has a copy queued");
	fake->hold_copies(0);
	assert_ok(vramp_pin(rig->cache, KEY('A'), 1, patiently, &address));
	memcpy((void *)&pointer, &address, sizeof(pointer));
	assert_memory_equal(pointer, rig_bytes(rig, 'A'), PAGE);
	assert_ok(vramp_unpin(rig->cache, KEY('A'), 1, patiently));
}

static void a_demand_hurries_its_own_prefetch_past_a_stalled_one(void **state)
{
	struct rig *rig = *state;
	const struct fake_cuda *fake = open_stalled(rig);
	uint64_t lease, address;

	rig_define(rig, "B", 50 * KIB);
	assert_ok(vramp_prefetch(rig->cache, KEY('S'), 1, NULL));
	await(fake->stats().queued);
	assert_ok(vramp_prefetch(rig->cache, KEY('B'), 1, NULL));
	assert_ok(rig_acquire(rig, PAGES('B'), OPTIONS(acquire, .stream = rig->streams[0]), &lease,
			      &address));
	assert_int_equal(rig_where(rig, 'S'), VRAMP_PENDING);
	assert_int_equal(rig_stats(rig).misses_prefetched, 1);
	fake->hold_copies(0);
	assert_ok(vramp_stream_wait(rig->device, rig->streams[0], 0));
	assert_page_at(rig, 'B', address);
	assert_ok(vramp_release(rig->cache, lease));
	rig_use(rig, "S");
	assert_int_equal(rig_stats(rig).bytes_read, STALLING + 50 * KIB);
}

static void a_demand_takes_the_room_of_queued_prefetches(void **state)
{
	struct rig *rig = *state;
	const struct fake_cuda *fake = open_stalled(rig);
	struct caller caller;

	rig_define(rig, "B", PAGE);
	assert_ok(vramp_prefetch(rig->cache, KEY('S'), 1, NULL));
	await(fake->stats().queued);
	assert_ok(vramp_prefetch(rig->cache, KEY('A'), 1, NULL));
	caller_start(&caller, rig, PAGES('B'), 0);
	await(rig_where(rig, 'B'));
	assert_int_equal(rig_where(rig, 'A'), 0);
	assert_int_equal(rig_stats(rig).prefetches_dropped, 1);
	fake->hold_copies(0);
	caller_finish(&caller);
}

static void an_old_load_never_fills_a_redefined_page(void **state)
{
	struct rig *rig = *state;
	struct vramp_extent extent = source_run(&rig->source, 0, PAGE);

	rig_open(rig, OPTIONS(cache, .device_budget = PAGE, .host_budget = 16 * MIB));
	for (int round = 0; round < 20; round++) {
		assert_ok(vramp_define(rig->cache, key_of('A'), &extent, 1, sizeof(extent), NULL));
		assert_ok(vramp_prefetch(rig->cache, KEY('A'), 1, NULL));
		usleep(round * 50);
		assert_ok(vramp_forget(rig->cache, KEY('A'), 1));
		rig_define(rig, "A", PAGE);
		rig_use(rig, "A");
		assert_ok(vramp_forget(rig->cache, KEY('A'), 1));
	}
}

static void *forget_s(void *rig)
{
	return vramp_forget(((struct rig *)rig)->cache, KEY('S'), 1) ? rig : NULL;
}

static void a_key_is_free_only_once_its_stalled_load_has_ended(void **state)
{
	struct rig *rig = *state;
	const struct fake_cuda *fake = open_stalled(rig);
	struct vramp_extent extent = { .bytes = STALLING };
	pthread_t forgetter;
	void *failed;
	int early;

	assert_ok(vramp_prefetch(rig->cache, KEY('S'), 1, NULL));
	await(fake->stats().queued);
	assert_int_equal(pthread_create(&forgetter, NULL, forget_s, rig), 0);
	usleep(BRIEF_MS * 1000);
	early = rig_define_in(rig, 'S', STALLING, 0);
	fake->hold_copies(0);
	assert_int_equal(pthread_join(forgetter, &failed), 0);
	assert_null(failed);
	assert_int_equal(early, -EEXIST);

	rig->versions['S']++;
	extent.memory = rig_bytes(rig, 'S');
	assert_ok(vramp_define(rig->cache, key_of('S'), &extent, 1, sizeof(extent), NULL));
	rig_use(rig, "S");
}

static void a_forgotten_page_keeps_its_bytes_for_a_slow_stream(void **state)
{
	struct rig *rig = *state;
	uint64_t lease;
	struct gate gate;

	rig_open_lru(rig, 1, "A");
	rig_use(rig, "A");
	assert_ok(rig_acquire(rig, PAGES('A'), OPTIONS(acquire, .stream = rig->streams[0]), &lease,
			      NULL));
	gate_close(&gate, rig->device, rig->streams[0]);
	assert_ok(vramp_release(rig->cache, lease));
	assert_ok(vramp_forget(rig->cache, KEY('A'), 1));
	rig_define(rig, "A", PAGE - 1);
	assert_fails(rig_acquire(rig, PAGES('A'), OPTIONS(acquire, .timeout_ms = BRIEF_MS), &lease,
				 NULL),
		     ETIMEDOUT, "has not finished");
	gate_open(&gate);
	rig_use(rig, "A");
}

static void a_device_error_wakes_everyone_and_stays(void **state)
{
	struct rig *rig = *state;
	const struct fake_cuda *fake = open_stalled(rig);
	struct caller loading, waiting;
	uint64_t lease;

	caller_start(&loading, rig, PAGES('S'), 0);
	await(rig_where(rig, 'S') == VRAMP_PENDING);
	caller_start(&waiting, rig, PAGES('T'), 0);
	await(rig_stats(rig).waiters == 1);
	fake->crash();
	assert_int_equal(caller_join(&loading), -EIO);
	assert_int_equal(caller_join(&waiting), -EIO);
	assert_fails(rig_acquire(rig, PAGES('A'), NULL, &lease, NULL), EIO, "ILLEGAL_ADDRESS");
	assert_int_equal(rig_stats(rig).leases, 0);
	assert_fails(vramp_cache_close(rig->cache), EIO, "ILLEGAL_ADDRESS");
	rig->cache = NULL;
}

/* A load's failure is logged under the cache's lock. */
static void stall_in_the_log(void *context, enum vramp_log_level level, const char *message)
{
	atomic_bool *stalled = context;

	(void)message;
	if (level != VRAMP_LOG_ERROR)
		return;
	for (*stalled = true; *stalled;)
		pause_briefly();
}

/* The position of the first call that is not refused, or 0. One that took the lock would hang. */
static int try_calls_in_a_child(struct vramp_cache *cache, uint64_t lease)
{
	struct vramp_programs_stats programs = { .size = sizeof(programs) };
	struct vramp_stats stats = { .size = sizeof(stats) };
	struct vramp_extent extent = { .memory = "x", .bytes = 1 };
	struct vramp_item item = { .key = key_of('A') };
	uint64_t handle;
	uint32_t number;
	size_t count;
	int fd;
	const int results[] = {
		vramp_acquire(cache, KEY('A'), 1, NULL, &handle, NULL),
		vramp_lease_use(cache, lease, 0),
		vramp_release(cache, lease),
		vramp_pin(cache, KEY('A'), 1, NULL, NULL),
		vramp_unpin(cache, KEY('A'), 1, NULL),
		vramp_define(cache, key_of('N'), &extent, 1, sizeof(extent), NULL),
		vramp_create(cache, key_of('N'), 1, NULL),
		vramp_seal(cache, key_of('A')),
		vramp_forget(cache, KEY('B'), 1),
		vramp_clear(cache),
		vramp_lookup(cache, KEY('A'), 1, &number),
		vramp_prefetch(cache, KEY('A'), 1, NULL),
		vramp_set_order(cache, KEY('A'), NULL, 1),
		vramp_set_budget(cache, VRAMP_TIER_DEVICE, 0, NULL),
		vramp_pool_create(cache, KIB, 1, NULL, &number),
		vramp_group_add(cache, key_of(1), 1, KEY('A'), 1, NULL),
		vramp_get(cache, &item, 1, sizeof(item), NULL, &handle),
		vramp_ticket_fd(cache, &fd),
		vramp_flush(cache, 0),
		vramp_discarded(cache, NULL, 0, &count, NULL),
		vramp_programs_stats(cache, &programs),
		vramp_stats(cache, &stats),
		vramp_cache_close(cache),
	};

	for (size_t i = 0; i < ARRAY_SIZE(results); i++) {
		if (results[i] != -ECHILD)
			return (int)i + 1;
	}
	return 0;
}

static void a_child_is_refused_though_the_lock_was_held_and_harms_nothing(void **state)
{
	static atomic_bool stalled;
	struct rig *rig = *state;
	struct caller failing;
	uint64_t lease;
	int status;
	pid_t child;

	rig_open(rig, OPTIONS(cache, .device_budget = 2 * PAGE, .log = stall_in_the_log,
			      .log_context = &stalled));
	rig_define(rig, "AB", PAGE);
	lease = rig_hold(rig, PAGES('A'));
	assert_int_equal(ftruncate(rig->source.fd, 0), 0);
	caller_start(&failing, rig, PAGES('B'), 0);
	await(stalled);
	child = fork();
	if (!child) {
		alarm(60);
		_exit(try_calls_in_a_child(rig->cache, lease));
	}
	stalled = false;
	assert_int_equal(caller_join(&failing), -ESTALE);
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_int_equal(status, 0);
	assert_ok(vramp_release(rig->cache, lease));
	rig_use(rig, "A");
	assert_ok(rig_create(rig, 'W', 2 * PAGE, 0));
	rig_write(rig, "W", rig->streams[0]);
	rig_use(rig, "W");
}

static void *prefetch_and_exit(void *argument)
{
	struct vramp_key keys[] = { key_of('A'), key_of('B'), key_of('C') };
	struct rig *rig = argument;

	return vramp_prefetch(rig->cache, keys, 3, NULL) ? rig : NULL;
}

static void loads_outlive_their_thread_and_closing_drains_them(void **state)
{
	struct rig *rig = *state;
	pthread_t thread;
	void *failed;

	for (int round = 0; round < 4; round++) {
		rig_open_lru(rig, 3, "ABC");
		source_chill(&rig->source, 0, 0);
		assert_int_equal(pthread_create(&thread, NULL, prefetch_and_exit, rig), 0);
		assert_int_equal(pthread_join(thread, &failed), 0);
		assert_null(failed);
	}
	rig_use(rig, "ABC");
	assert_int_equal(rig_stats(rig).misses_prefetched, 3);
}

/* In a child, so that the leak, which is the right outcome, ends with it. */
static int close_behind_a_stuck_stream(void)
{
	struct vramp_device *device;
	struct vramp_cache *cache;
	uint64_t stream, lease;
	struct gate gate;

	if (vramp_device_open("host", NULL, &device) || vramp_stream_create(device, &stream) ||
	    vramp_cache_open(device, OPTIONS(cache, .timeout_ms = BRIEF_MS, .host_budget = MIB),
			     &cache) ||
	    vramp_acquire(cache, NULL, 0, OPTIONS(acquire, .stream = stream), &lease, NULL))
		return 1;
	gate_close(&gate, device, stream);
	return vramp_release(cache, lease) || vramp_cache_close(cache) != -ETIMEDOUT ||
	       !strstr(vramp_error_message(), "leaked");
}

static void closing_gives_up_on_work_that_never_ends(void **state)
{
	int status;
	pid_t child = fork();

	(void)state;
	if (!child)
		_exit(close_behind_a_stuck_stream());
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_int_equal(status, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		/* First, since it forks and then starts threads. */
		cmocka_unit_test(closing_gives_up_on_work_that_never_ends),
		rig_test(a_rewritten_source_fails_the_call_and_is_logged),
		rig_test(a_truncated_source_fails_the_call),
		rig_test(a_load_that_fails_after_its_lease_was_given_fails_each_use),
		rig_test(a_source_that_is_replaced_and_closed_still_serves),
		rig_test(a_shared_load_outlives_the_caller_that_began_it),
		rig_test(a_lease_may_end_while_another_thread_waits_for_its_loads),
		rig_test(a_stream_that_joins_a_load_follows_its_last_upload),
		rig_test(a_failed_load_reaches_every_caller_and_can_be_retried),
		rig_test(an_abandoned_load_keeps_its_room_until_it_ends),
		rig_test(a_failed_batch_keeps_the_room_of_its_running_loads),
		rig_test(a_host_slot_is_not_refilled_under_the_copy_of_a_failed_load),
		rig_test(a_demand_hurries_its_own_prefetch_past_a_stalled_one),
		rig_test(a_demand_takes_the_room_of_queued_prefetches),
		rig_test(an_old_load_never_fills_a_redefined_page),
		rig_test(a_key_is_free_only_once_its_stalled_load_has_ended),
		rig_test(a_forgotten_page_keeps_its_bytes_for_a_slow_stream),
		rig_test(a_device_error_wakes_everyone_and_stays),
		rig_test(a_child_is_refused_though_the_lock_was_held_and_harms_nothing),
		rig_test(loads_outlive_their_thread_and_closing_drains_them),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
