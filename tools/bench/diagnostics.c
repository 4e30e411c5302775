// SPDX-License-Identifier: MIT
/* What a hit pays for a trace, on and off, and what a status file costs. */
#include <math.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "base/numbers.h"
#include "tools/bench/workload.h"
#include "tools/command.h"
#include "tools/units.h"

#define PAGES 10000
#define PAGE_BYTES 512
#define RING_BYTES (64 * MIB)
/* How often an acquire and its release ask whether there is a trace, whatever their pages. */
#define TESTS_PER_LEASE 6

static void open_resident(struct workload *work, const struct bench *bench)
{
	work->pages = PAGES;
	work->page_bytes = PAGE_BYTES;
	work->options.device_budget = align_up((uint64_t)PAGES * PAGE_BYTES, 2 * MIB);
	work->options.host_budget = host_budget_for(0);
	workload_open(work, bench);
	workload_define(work);
	workload_pass(work);
}

static double thread_seconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static double time_pass(struct workload *work)
{
	double start;

	workload_shuffle(work);
	start = thread_seconds();
	workload_pass(work);
	return thread_seconds() - start;
}

/* What the process's other threads have used. */
static double other_seconds(void)
{
	return processor_seconds() - thread_seconds();
}

static uint64_t count_events(const char *path)
{
	struct vramp_trace_info info = { .size = sizeof(info) };
	struct vramp_trace *trace;

	check(vramp_trace_open(path, &trace));
	check(vramp_trace_info(trace, &info));
	vramp_trace_close(trace);
	if (info.flags & VRAMP_TRACE_STOPPED)
		exit(failure("%s has no room to grow", path));
	return info.events + info.events_lost;
}

/* Two caches take turns, so that both meet the same machine. Returns the time of a plain hit. */
static double time_events(struct bench *bench, const char *name, uint64_t ring_bytes, size_t batch)
{
	struct workload plain = { .batch = batch, .options.trace = "" };
	struct workload traced = { .batch = batch, .options.trace_ring_bytes = ring_bytes };
	struct result *result = bench_result(bench, "an event, %s, %zu a lease", name, batch);
	int rounds = bench->quick ? 2 : batch > 1 ? 400 : 100;
	double on = 0, off = 0, others;
	uint64_t events;
	char *path;

	path = must_format("%s/vramp-bench-%d.trace", bench->folder, getpid());
	traced.options.trace = path;
	open_resident(&plain, bench);
	open_resident(&traced, bench);
	events = count_events(path);
	others = other_seconds();
	for (int round = 0; round < rounds; round++) {
		off += time_pass(&plain);
		on += time_pass(&traced);
	}
	others = fmax(other_seconds() - others, 0);
	workload_close(&plain);
	workload_close(&traced);
	events = count_events(path) - events;
	unlink(path);
	free(path);

	result->unit = UNIT_SECONDS;
	result->value = fmax(on - off, 0) / (double)events;
	result_goal(result, AT_MOST, 30e-9);
	result_note(result,
		    "the caller's time: a hit takes %s with the trace and %s without; other "
		    "threads used %s an event",
		    format_seconds(on / rounds / PAGES).text,
		    format_seconds(off / rounds / PAGES).text,
		    format_seconds(others / (double)events).text);
	return off / rounds / PAGES;
}

/* One binary has no library without the tests to compare with, so they are timed by themselves. */
static void time_tests(struct bench *bench, double hit)
{
	struct result *result = bench_result(bench, "no trace: its tests, %d a lease", BATCH);
	size_t leases = bench->quick ? 100000 : 50000000;
	void *volatile recorder = NULL;
	double start = processor_seconds();

	for (size_t i = 0; i < leases * TESTS_PER_LEASE; i++) {
		if (recorder)
			abort();
	}
	result->unit = UNIT_SECONDS;
	result->value = (processor_seconds() - start) / (double)leases;
	result_beside(result, "the lease's hits", hit * BATCH);
	result_goal(result, AT_MOST, 0.01);
	result_note(result, "an estimate: %d tests of a null pointer, timed apart from the library",
		    TESTS_PER_LEASE);
}

static void time_status(struct bench *bench)
{
	struct result *result = bench_result(bench, "a status file, with %d pages leased", PAGES);
	struct vramp_acquire_options options = { .size = sizeof(options) };
	struct workload work = { .options = { .name = "bench", .trace = "" } };
	double start, used;
	uint64_t lease;

	open_resident(&work, bench);
	options.stream = work.stream;
	check(vramp_acquire(work.cache, work.keys, PAGES, &options, &lease, NULL));
	start = seconds_now();
	used = processor_seconds();
	usleep(bench->quick ? 300000 : 2000000);
	result->unit = UNIT_SECONDS;
	result->value = processor_seconds() - used;
	result_beside(result, "the time that passed", seconds_now() - start);
	result_goal(result, AT_MOST, 0.01);
	result_note(result, "the whole process's time on a processor, while it makes no call");
	check(vramp_release(work.cache, lease));
	workload_close(&work);
}

void bench_trace(struct bench *bench)
{
	double hit = time_events(bench, "whole recording", 0, BATCH);

	time_events(bench, "whole recording", 0, 1);
	time_events(bench, "ring", RING_BYTES, BATCH);
	time_events(bench, "ring", RING_BYTES, 1);
	time_tests(bench, hit);
	time_status(bench);
}
