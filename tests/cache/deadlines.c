// SPDX-License-Identifier: MIT
/* The default deadline. Each time that the waiting thread sleeps, the clock skips a second. */
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "cache/transfer/transfer.h"
#include "tests/plan/sketch.h"
#include "tests/store/folder_rig.h"

static _Atomic uint64_t skipped; /* seconds */
/* Runs before each sleep of this thread, and says whether a second is to pass. */
static _Thread_local bool (*script)(uint64_t seconds);
static uint64_t script_began;

static struct rig *rig;
static struct gate gate;
static bool gate_is_closed;
static char logged[1024];

static atomic_bool reads_are_rationed;
static atomic_int rations;

int __real_clock_gettime(clockid_t clock, struct timespec *now);
int __wrap_clock_gettime(clockid_t clock, struct timespec *now);
int __real_pthread_cond_clockwait(pthread_cond_t *condition, pthread_mutex_t *mutex,
				  clockid_t clock, const struct timespec *until);
int __wrap_pthread_cond_clockwait(pthread_cond_t *condition, pthread_mutex_t *mutex,
				  clockid_t clock, const struct timespec *until);

int __wrap_clock_gettime(clockid_t clock, struct timespec *now)
{
	int ret = __real_clock_gettime(clock, now);

	now->tv_sec += (time_t)skipped;
	return ret;
}

int __wrap_pthread_cond_clockwait(pthread_cond_t *condition, pthread_mutex_t *mutex,
				  clockid_t clock, const struct timespec *until)
{
	struct timespec real = { until->tv_sec - (time_t)skipped, until->tv_nsec };

	if (script && script(skipped - script_began)) {
		skipped++;
		real.tv_sec = 0;
	}
	return __real_pthread_cond_clockwait(condition, mutex, clock, &real);
}

/* Small reads only sample the file, to see whether it has changed. */
static void wait_for_ration(size_t bytes)
{
	for (int left = rations; reads_are_rationed && bytes > 64 * KIB; left = rations) {
		if (left && atomic_compare_exchange_strong(&rations, &left, left - 1))
			return;
		usleep(100);
	}
}

#define RATION(name)                                                                               \
	ssize_t __real_##name(int fd, void *buffer, size_t bytes, int64_t offset);                 \
	ssize_t __wrap_##name(int fd, void *buffer, size_t bytes, int64_t offset);                 \
	ssize_t __wrap_##name(int fd, void *buffer, size_t bytes, int64_t offset)                  \
	{                                                                                          \
		wait_for_ration(bytes);                                                            \
		return __real_##name(fd, buffer, bytes, offset);                                   \
	}
RATION(pread)
RATION(pread64)

static void start(bool (*function)(uint64_t seconds))
{
	script = function;
	script_began = skipped;
}

static uint64_t stop(void)
{
	script = NULL;
	return skipped - script_began;
}

static void open_gate(void)
{
	if (gate_is_closed)
		gate_open(&gate);
	gate_is_closed = false;
}

static bool run_stream_after_five_minutes(uint64_t seconds)
{
	if (seconds >= 300)
		open_gate();
	return gate_is_closed;
}

static bool let_time_pass(uint64_t seconds)
{
	assert_true(seconds < 1000);
	return true;
}

static void keep_warning(void *context, enum vramp_log_level level, const char *message)
{
	(void)context;
	if (level == VRAMP_LOG_WARNING && strstr(message, "has waited"))
		snprintf(logged, sizeof(logged), "%s", message);
}

static void open_cache(void **state, uint64_t pages, uint32_t timeout_ms)
{
	rig = *state;
	rig_open(rig,
		 OPTIONS(cache, .device_budget = pages * PAGE, .policy = "lru",
			 .io = VRAMP_IO_THREADS, .timeout_ms = timeout_ms, .log = keep_warning));
	rig_define(rig, "ABC", PAGE);
}

/* The stream waits for a slow rank, with a lease on A released behind that. */
static void stall_stream(void)
{
	uint64_t lease;

	assert_ok(rig_acquire(rig, PAGES('A'),
			      OPTIONS(acquire, .stream = rig->streams[0], .owner = "layer"), &lease,
			      NULL));
	/* The skipping clock must not overtake the upload. */
	assert_ok(vramp_stream_wait(rig->device, rig->streams[0], 0));
	gate_close(&gate, rig->device, rig->streams[0]);
	gate_is_closed = true;
	assert_ok(vramp_release(rig->cache, lease));
}

static int acquire(struct page_list pages, uint32_t timeout_ms)
{
	uint64_t lease;
	int ret = rig_acquire(rig, pages,
			      OPTIONS(acquire, .stream = VRAMP_NO_STREAM, .timeout_ms = timeout_ms),
			      &lease, NULL);

	return ret ? ret : vramp_release(rig->cache, lease);
}

static void a_wait_behind_the_callers_stream_goes_on_and_says_so(void **state)
{
	uint64_t held;

	open_cache(state, 2, 0);
	held = rig_hold(rig, PAGES('C'));
	stall_stream();
	start(run_stream_after_five_minutes);
	assert_ok(acquire(PAGES('B'), 0));
	assert_int_equal(stop(), 300);
	assert_non_null(strstr(logged, "layer released 2097152 bytes"));
	assert_ok(vramp_release(rig->cache, held));
}

static void a_timeout_that_was_named_holds(void **state)
{
	open_cache(state, 1, 100000);
	stall_stream();
	start(let_time_pass);
	assert_fails(acquire(PAGES('B'), 60000), ETIMEDOUT, "has not finished with");
	assert_in_range(stop(), 1, 60);
	start(let_time_pass);
	assert_fails(acquire(PAGES('B'), 0), ETIMEDOUT, "has not finished with");
	assert_in_range(stop(), 61, 100);
}

static void a_lease_that_nobody_releases_fails_the_wait(void **state)
{
	uint64_t held;

	open_cache(state, 2, 0);
	assert_ok(rig_acquire(rig, PAGES('C'),
			      OPTIONS(acquire, .stream = VRAMP_NO_STREAM, .owner = "forgetful"),
			      &held, NULL));
	start(let_time_pass);
	assert_fails(acquire(PAGES('A', 'B'), 0), ETIMEDOUT, "forgetful has leased");
	assert_in_range(stop(), 1, 60);

	/* A slow stream beside it is no excuse. */
	stall_stream();
	start(let_time_pass);
	assert_fails(acquire(PAGES('A', 'B'), 0), ETIMEDOUT, "forgetful has leased");
	assert_in_range(stop(), 1, 60);
	assert_ok(vramp_release(rig->cache, held));
}

/* The clock stands still from when a read is let through until the cache has counted it. */
static bool read_twice_a_minute(uint64_t seconds)
{
	static uint64_t counted, last;
	struct pipeline_stats reads;

	pipeline_stats(rig->cache->engine->pipeline, &reads);
	if (seconds > last && seconds % 30 == 0) {
		last = seconds;
		counted = reads.bytes_read;
		rations++;
	}
	return (!last || reads.bytes_read > counted) && reads.bytes_read < 3 * PAGE;
}

static void a_slow_disk_is_waited_for_and_a_dead_one_is_not(void **state)
{
	open_cache(state, 4, 0);
	reads_are_rationed = true;
	start(read_twice_a_minute);
	assert_ok(acquire(PAGES('A', 'B', 'C'), 0));
	assert_true(stop() > 60);

	rig_define(rig, "D", PAGE);
	start(let_time_pass);
	assert_fails(acquire(PAGES('D'), 0), ETIMEDOUT, "was not loaded in time");
	assert_in_range(stop(), 1, 60);
}

static void a_programs_step_outlasts_the_one_before(void **state)
{
	struct vramp_graph *graph = sketch_layers(2, MIB, KIB);
	const struct vramp_plan_options *plan = OPTIONS(plan, .budget = MIB + 2 * KIB);
	struct vramp_program *program;
	struct vramp_run *run;

	open_cache(state, 1, 0);
	for (uint64_t step = 1; step <= 2; step++) {
		struct vramp_extent extent = source_run(&rig->source, step, MIB);

		assert_ok(vramp_define(rig->cache, (struct vramp_key){ 0, step }, &extent, 1,
				       sizeof(extent), NULL));
	}
	assert_ok(vramp_program_prepare(rig->cache, (struct vramp_program_key){ .id = 1 }, graph,
					NULL, OPTIONS(program, .plan = plan), &program));
	vramp_graph_close(graph);
	assert_ok(vramp_run_begin(program, OPTIONS(run, .stream = rig->streams[0]), &run));
	assert_ok(vramp_run_step(run, 1, NULL, 0));
	gate_close(&gate, rig->device, rig->streams[0]);
	gate_is_closed = true;
	start(run_stream_after_five_minutes);
	assert_ok(vramp_run_step(run, 2, NULL, 0));
	assert_int_equal(stop(), 300);
	assert_ok(vramp_run_end(run));
	vramp_program_close(program);
}

static void a_pool_outlasts_the_work_on_its_pages(void **state)
{
	uint32_t pool;

	open_cache(state, 1, 0);
	assert_ok(vramp_forget(rig->cache, KEY('A'), 1));
	assert_ok(vramp_pool_create(rig->cache, PAGE, 1, NULL, &pool));
	assert_ok(rig_define_in(rig, 'A', PAGE, pool));
	stall_stream();
	start(run_stream_after_five_minutes);
	assert_ok(vramp_pool_resize(rig->cache, pool, 0));
	assert_int_equal(stop(), 300);
}

static void a_put_outlasts_the_work_that_makes_its_bytes(void **state)
{
	struct vramp_span span = { (uintptr_t) "bytes", 0, 5, VRAMP_TIER_HOST, 0 };
	struct vramp_item item = { key_of('P'), &span, 1, sizeof(span), 0, NULL };
	uint64_t ticket;
	int32_t status;

	rig = *state;
	rig_open(rig, OPTIONS(cache, .device_budget = PAGE, .host_budget = 8 * MIB));
	rig_define(rig, "A", PAGE);
	stall_stream();
	assert_ok(vramp_put(rig->cache, &item, 1, sizeof(item),
			    OPTIONS(transfer, .stream = rig->streams[0]), &ticket));
	start(run_stream_after_five_minutes);
	assert_ok(vramp_ticket_wait(rig->cache, ticket, VRAMP_TICKET_DONE, 0));
	assert_int_equal(stop(), 300);
	assert_ok(vramp_ticket_poll(rig->cache, ticket, NULL, &status));
	assert_int_equal(status, 0);
	assert_ok(vramp_ticket_close(rig->cache, ticket));
}

static void put_behind_a_gate(uint64_t number)
{
	struct vramp_span span = { (uintptr_t) "bytes", 0, 5, VRAMP_TIER_HOST, 0 };
	struct vramp_item item = { key_of(number), &span, 1, sizeof(span), 0, NULL };
	uint64_t ticket;

	gate_close(&gate, rig->device, rig->streams[0]);
	gate_is_closed = true;
	assert_ok(vramp_put(rig->cache, &item, 1, sizeof(item),
			    OPTIONS(transfer, .stream = rig->streams[0]), &ticket));
	start(run_stream_after_five_minutes);
}

static void a_flush_and_closing_outlast_the_stream_of_a_put(void **state)
{
	rig = *state;
	rig_open(rig, OPTIONS(cache, .device_budget = PAGE, .host_budget = 8 * MIB));
	put_behind_a_gate(0);
	open_store(rig);
	assert_int_equal(stop(), 300);

	put_behind_a_gate(1);
	assert_ok(vramp_flush(rig->cache, 0));
	assert_int_equal(stop(), 300);
	put_behind_a_gate(2);
	close_store(rig);
	assert_int_equal(stop(), 300);
	assert_sound(2);
}

static void a_reader_outlasts_a_slow_writer(void **state)
{
	uint64_t lease;

	open_cache(state, 2, 0);
	assert_ok(rig_create(rig, 'W', PAGE, VRAMP_PAGE_DISCARDABLE));
	stall_stream();
	assert_ok(rig_acquire(
		rig, PAGES('W'),
		OPTIONS(acquire, .flags = VRAMP_ACQUIRE_WRITE, .stream = rig->streams[0]), &lease,
		NULL));
	assert_ok(vramp_release(rig->cache, lease));
	start(run_stream_after_five_minutes);
	assert_ok(acquire(PAGES('W'), 0));
	assert_int_equal(stop(), 300);
}

static int tear_down(void **state)
{
	stop();
	open_gate();
	reads_are_rationed = false;
	return folder_teardown(state);
}

#define deadline_test(function) cmocka_unit_test_setup_teardown(function, folder_setup, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		deadline_test(a_wait_behind_the_callers_stream_goes_on_and_says_so),
		deadline_test(a_timeout_that_was_named_holds),
		deadline_test(a_lease_that_nobody_releases_fails_the_wait),
		deadline_test(a_slow_disk_is_waited_for_and_a_dead_one_is_not),
		deadline_test(a_programs_step_outlasts_the_one_before),
		deadline_test(a_pool_outlasts_the_work_on_its_pages),
		deadline_test(a_put_outlasts_the_work_that_makes_its_bytes),
		deadline_test(a_flush_and_closing_outlast_the_stream_of_a_put),
		deadline_test(a_reader_outlasts_a_slow_writer),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
