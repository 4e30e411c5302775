// SPDX-License-Identifier: MIT
/*
 * Kernels that are still running when their lease is released. Each waits for the host's word, and
 * the host first gives a rival every chance to get at its page, so no result rests on a race.
 */
#include <stdio.h>

#include "tests/gpu/app.h"

#define PATIENCE_NS (20 * SECOND)
#define PROBE_PATIENCE_NS (5 * SECOND)

enum trial {
	/* The kernel ends first. What the driver sets up on first use may wait for kernels. */
	REHEARSAL,
	FENCED,
	FENCED_LATER, /* by vramp_lease_use() */
	CONTROL,      /* the lease never hears of the kernel's stream */
};

static const char *const trial_names[] = { "rehearsal", "fenced", "fenced later",
					   "unfenced control" };

/* Leaves a kernel on stream 0 that reads or writes the page, under a lease that has ended. */
static void start_kernel(struct rig *rig, enum trial trial, int page, uint32_t flags)
{
	uint64_t lease, address, target, source, stream = rig->streams[0];

	assert_ok(rig_acquire(rig, PAGES(page),
			      OPTIONS(acquire, .flags = flags,
				      .stream = trial <= FENCED ? stream : VRAMP_NO_STREAM),
			      &lease, &address));
	if (trial == FENCED_LATER)
		assert_ok(vramp_lease_use(rig->cache, lease, stream));
	target = flags & VRAMP_ACQUIRE_WRITE ? address : (uintptr_t)app.seen;
	source = flags & VRAMP_ACQUIRE_WRITE ? (uintptr_t)app.sent : address;
	app_start_copy(stream, target, source, trial == REHEARSAL ? 0 : PATIENCE_NS);
	if (trial == REHEARSAL)
		app_finish_copy(stream);
	assert_ok(vramp_release(rig->cache, lease));
}

/* A fence keeps the rival waiting for all of this. A slow machine needs more to get past none. */
static uint32_t rival_timeout_ms(enum trial trial)
{
	const char *ms = getenv("VRAMP_TEST_RIVAL_MS") ?: "100";

	return trial == FENCED || trial == FENCED_LATER ? strtoul(ms, NULL, 10) : 0;
}

/* `rival` is the result of the call that wanted the page, or its room. */
static void finish_kernel(struct rig *rig, enum trial trial, int rival)
{
	if (rival != -ETIMEDOUT || !rival_timeout_ms(trial))
		assert_ok(rival);
	if (!app_finish_copy(rig->streams[0]) && trial != REHEARSAL)
		fail_msg("%s: a call waited until the kernel gave up", trial_names[trial]);
}

/* The only room goes to page I, whose bytes are there on success. */
static int intrude(struct rig *rig, uint32_t timeout_ms)
{
	uint64_t lease;

	return rig_acquire(rig, PAGES('I'),
			   OPTIONS(acquire, .stream = VRAMP_NO_STREAM, .timeout_ms = timeout_ms),
			   &lease, NULL)
		       ?: vramp_release(rig->cache, lease);
}

/* Into `app.seen`, on stream 1. It may time out with the copy still queued. */
static int read_page(struct rig *rig, int page, uint32_t timeout_ms)
{
	uint64_t lease, address, stream = rig->streams[1];

	assert_ok(rig_acquire(rig, PAGES(page), OPTIONS(acquire, .stream = stream), &lease,
			      &address));
	assert_ok(vramp_stream_read(rig->device, stream, app.seen, address, PAGE));
	assert_ok(vramp_release(rig->cache, lease));
	return vramp_stream_wait(rig->device, stream, timeout_ms);
}

/* Gives page W old bytes, and leaves a kernel that will write the ones in rig_bytes(). */
static void start_writer(struct rig *rig, enum trial trial)
{
	rig_write(rig, "W", rig->streams[0]);
	assert_ok(vramp_stream_wait(rig->device, rig->streams[0], 0));
	rig->versions['W']++;
	memcpy(app.sent, rig_bytes(rig, 'W'), PAGE);
	start_kernel(rig, trial, 'W', VRAMP_ACQUIRE_WRITE);
}

static void read_under_eviction(struct rig *rig, enum trial trial)
{
	start_kernel(rig, trial, 'R', 0);
	finish_kernel(rig, trial, intrude(rig, rival_timeout_ms(trial)));
	rig_use(rig, "I");
}

static void write_before_write_back(struct rig *rig, enum trial trial)
{
	uint64_t write_backs = rig_stats(rig).write_backs;

	start_writer(rig, trial);
	finish_kernel(rig, trial, intrude(rig, rival_timeout_ms(trial)));
	assert_ok(intrude(rig, 0));
	assert_int_equal(rig_where(rig, 'W'), VRAMP_ON_HOST);
	assert_true(rig_stats(rig).write_backs > write_backs);
	assert_ok(read_page(rig, 'W', 0));
}

static void write_before_another_stream(struct rig *rig, enum trial trial)
{
	start_writer(rig, trial);
	finish_kernel(rig, trial, read_page(rig, 'W', rival_timeout_ms(trial)));
	assert_ok(vramp_stream_wait(rig->device, rig->streams[1], 0));
}

/* A scenario leaves in `app.seen` what should be the bytes of the page. */
static void play(struct rig *rig, void (*scenario)(struct rig *, enum trial), int page,
		 uint64_t host_budget)
{
	rig_open(rig, OPTIONS(cache, .device_budget = PAGE, .host_budget = host_budget));
	rig_define(rig, "RI", PAGE);
	if (page == 'W')
		assert_ok(rig_create(rig, 'W', PAGE, 0));
	for (enum trial trial = REHEARSAL; trial <= CONTROL; trial++) {
		uint64_t wrong;

		memset(app.seen, 0, PAGE);
		scenario(rig, trial);
		wrong = app_count_wrong(trial_names[trial], rig_bytes(rig, page));
		if (trial == CONTROL && !wrong)
			fail_msg("the control went right, so this cannot see a missing fence");
		if (trial != CONTROL && wrong)
			fail_msg("the lease did not protect the kernel's work");
		if (*app.skipped)
			skip();
	}
}

/* With the driver alone. A debugger or a sanitizer may run one thing at a time. */
static void the_gpu_copies_while_a_kernel_runs(void **state)
{
	struct rig *rig = *state;
	CUstream other = stream_handle(rig->streams[1]);
	bool waited = false;
	CUdeviceptr memory;

	assert_cuda(app.MemAlloc(&memory, 2 * PAGE));
	for (int round = 0; round < 2; round++) {
		app_start_copy(rig->streams[0], memory, (uintptr_t)app.sent,
			       round ? PROBE_PATIENCE_NS : 0);
		assert_cuda(app.MemcpyDtoHAsync(app.seen, memory + PAGE, PAGE, other));
		assert_cuda(app.StreamSynchronize(other));
		waited = app_finish_copy(rig->streams[0]);
	}
	assert_cuda(app.MemFree(memory));
	if (waited)
		return;
	snprintf(app.skipped, sizeof(app.skipped),
		 "no copy runs beside a kernel here, so only the rehearsals ran");
	skip();
}

static void a_slow_reader_is_safe_from_a_load_from_a_file(void **state)
{
	play(*state, read_under_eviction, 'R', 4 * MIB);
	assert_int_equal(rig_stats(*state).host_hits, 0);
}

static void a_slow_reader_is_safe_from_a_load_from_the_host_tier(void **state)
{
	play(*state, read_under_eviction, 'R', 16 * MIB);
	assert_true(rig_stats(*state).host_hits);
}

static void a_slow_writer_ends_before_its_page_is_written_back(void **state)
{
	play(*state, write_before_write_back, 'W', 16 * MIB);
}

/* With no host tier, no write-back races with the control's kernel. */
static void a_slow_writer_ends_before_another_stream_reads(void **state)
{
	play(*state, write_before_another_stream, 'W', VRAMP_NO_BUDGET);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		app_test(the_gpu_copies_while_a_kernel_runs),
		app_test(a_slow_reader_is_safe_from_a_load_from_a_file),
		app_test(a_slow_reader_is_safe_from_a_load_from_the_host_tier),
		app_test(a_slow_writer_ends_before_its_page_is_written_back),
		app_test(a_slow_writer_ends_before_another_stream_reads),
	};

	return app_run(tests, ARRAY_SIZE(tests));
}
