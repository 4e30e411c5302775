/* SPDX-License-Identifier: MIT */
/* What a benchmark is given, and how it reports. doc/performance.md has each one's method. */
#ifndef TOOLS_BENCH_BENCH_H
#define TOOLS_BENCH_BENCH_H

#include <stdbool.h>
#include <vramp/vramp.h>

enum unit {
	UNIT_BYTES,
	UNIT_BYTES_PER_SECOND,
	UNIT_SECONDS,
	UNIT_COUNT,
	UNIT_PER_SECOND,
};

enum goal {
	NO_GOAL,
	AT_LEAST,
	AT_MOST,
};

/* A figure that could not be measured is NAN, and the note says why. */
struct result {
	const char *benchmark;
	char name[64];
	enum unit unit;
	double value;
	/* What the value is set beside, if anything. The goal is then on their ratio. */
	const char *reference_name;
	double reference;
	enum goal goal;
	double bound;
	char note[240];
};

/*
 * Each benchmark runs in a process of its own, so that it sees no other's memory, and shares only
 * this struct with the command. A result's pointers must therefore be to static strings.
 */
struct bench {
	const char *folder; /* for scratch files */
	const char *data;   /* the folder of published inputs, or NULL */
	const char *store;  /* the folder or URL for kv, or NULL */
	uint64_t seconds;   /* of its traffic; 0 is the default */
	bool quick;	    /* small sizes, which try the method and say little of speed */
	struct vramp_device *device;
	struct vramp_device_info info;
	const char *running;
	size_t result_count;
	struct result results[128];
	size_t failure_count;
	const char *failures[32]; /* benchmarks that ended early; none of their results is kept */
};

/* Adds a result, for the caller to fill. */
struct result *bench_result(struct bench *bench, const char *name_format, ...)
	__attribute__((format(printf, 2, 3)));
void result_note(struct result *result, const char *format, ...)
	__attribute__((format(printf, 2, 3)));
void result_goal(struct result *result, enum goal goal, double bound);
void result_beside(struct result *result, const char *reference_name, double reference);

/* False for the host device and the fake driver, whose "device" is this process's memory. */
bool bench_on_gpu(const struct bench *bench);

void bench_print(const struct bench *bench);
struct json_t *bench_json(const struct bench *bench);

/* For work that never waits, so that other work on the machine need not count against it. */
double processor_seconds(void);

/* Sorts them. */
double median_of(double *seconds, size_t count);

/* Ends the benchmark's process with the library's message if a call failed. */
void check(int status);

#define BENCHMARK(name, summary) void bench_##name(struct bench *bench);
#include "tools/bench/benchmarks.h"
#undef BENCHMARK

#endif
