// SPDX-License-Identifier: MIT
/* What one call costs, for pages so small that their bytes cost next to nothing. */
#include <math.h>

#include "base/numbers.h"
#include "tools/bench/developer.h"
#include "tools/bench/workload.h"
#include "tools/command.h"
#include "tools/units.h"

#define PAGE_BYTES 512
#define SAMPLE_PAGES 2048
#define SAMPLES 500

/* Seconds a page. */
struct costs {
	double define;
	double hit;
	double miss;
};

static struct workload small_pages(size_t pages, uint64_t device_bytes)
{
	return (struct workload){
		.pages = pages,
		.page_bytes = PAGE_BYTES,
		.options = { .device_budget = align_up(device_bytes, 2 * MIB),
			     .host_budget = host_budget_for(pages * PAGE_BYTES) },
	};
}

/*
 * Times are taken over samples of one length, whatever the number of pages, so that other work on
 * the machine is as likely to spoil any of them. The figure is their median.
 */
struct samples {
	size_t wanted;
	size_t count;
	double seconds[SAMPLES]; /* a page */
};

static struct samples no_samples(const struct bench *bench)
{
	return (struct samples){ .wanted = bench->quick ? 3 : SAMPLES };
}

static void take_samples(struct samples *samples, struct workload *work,
			 const struct vramp_key *keys, size_t count)
{
	if (count < SAMPLE_PAGES)
		exit(failure("%zu pages are too few for a sample", count));
	for (; count >= SAMPLE_PAGES && samples->count < samples->wanted; count -= SAMPLE_PAGES)
		samples->seconds[samples->count++] =
			workload_use(work, keys + count - SAMPLE_PAGES, SAMPLE_PAGES) /
			SAMPLE_PAGES;
}

static int compare_seconds(const void *left, const void *right)
{
	double a = *(const double *)left, b = *(const double *)right;

	return (a > b) - (a < b);
}

double median_of(double *seconds, size_t count)
{
	qsort(seconds, count, sizeof(*seconds), compare_seconds);
	return seconds[count / 2];
}

static double median(struct samples samples)
{
	return median_of(samples.seconds, samples.count);
}

/* Every page must be on the device. A new order each round keeps the CPU from learning it. */
static struct samples sample_hits(const struct bench *bench, struct workload *work)
{
	uint64_t misses = workload_stats(work).misses;
	struct samples samples = no_samples(bench);

	while (samples.count < samples.wanted) {
		workload_shuffle(work);
		take_samples(&samples, work, work->keys, work->pages);
	}
	if (workload_stats(work).misses != misses)
		exit(failure("pages that fit the budget missed"));
	return samples;
}

static uint64_t count_allocations(void)
{
	return allocations_seen ? allocations_seen() : 0;
}

void bench_hit(struct bench *bench)
{
	size_t pages = 10000;
	struct workload work = small_pages(pages, pages * PAGE_BYTES);
	struct result *time = bench_result(bench, "acquire and release, a page");
	struct result *allocations = bench_result(bench, "allocations");
	struct samples samples;
	uint64_t before;

	count_allocations();
	workload_open(&work, bench);
	workload_define(&work);
	/* Loads the pages, then lets the pools of leases and fences reach their size. */
	workload_pass(&work);
	sample_hits(bench, &work);

	before = count_allocations();
	samples = sample_hits(bench, &work);
	allocations->unit = UNIT_COUNT;
	allocations->value = before ? (double)(count_allocations() - before) : NAN;
	result_goal(allocations, AT_MOST, 0);
	time->unit = UNIT_SECONDS;
	time->value = median(samples);
	result_goal(time, AT_MOST, 100e-9);
	if (before)
		result_note(allocations, "in %zu hits; setting up made %llu",
			    samples.count * SAMPLE_PAGES, (unsigned long long)before);
	else
		result_note(allocations,
			    "only './dev bench' and the bundle count them, in a shared libvramp");
	workload_verify(&work);
	workload_close(&work);
}

/* Each round uses, once, the pages that were not on the device when it began. */
static double time_misses(const struct bench *bench, struct workload *work)
{
	struct vramp_key *absent = must(calloc(work->pages, sizeof(*absent)));
	uint32_t *where = must(calloc(work->pages, sizeof(*where)));
	struct samples samples = no_samples(bench);

	while (samples.count < samples.wanted) {
		size_t count = 0;

		workload_shuffle(work);
		check(vramp_lookup(work->cache, work->keys, work->pages, where));
		for (size_t i = 0; i < work->pages; i++) {
			if (!(where[i] & VRAMP_ON_DEVICE))
				absent[count++] = work->keys[i];
		}
		take_samples(&samples, work, absent, count);
	}
	free(where);
	free(absent);
	return median(samples);
}

/* Each round fills a new cache, so the growth of its tables is part of the cost. The best counts.
 */
static double time_definitions(const struct bench *bench, size_t pages)
{
	double best = INFINITY;

	for (int round = bench->quick ? 1 : 5; round; round--) {
		struct workload work = small_pages(pages, 1);
		double start;

		work.options.host_budget = VRAMP_NO_BUDGET;
		workload_open(&work, bench);
		start = seconds_now();
		workload_define(&work);
		best = fmin(best, (seconds_now() - start) / pages);
		workload_close(&work);
	}
	return best;
}

static struct costs measure_costs(const struct bench *bench, size_t pages)
{
	struct workload work = small_pages(pages, pages * PAGE_BYTES);
	struct costs costs = { .define = time_definitions(bench, pages) };

	workload_open(&work, bench);
	workload_define(&work);
	workload_fill_host(&work);
	workload_pass(&work);
	costs.hit = median(sample_hits(bench, &work));
	check(vramp_set_budget(work.cache, VRAMP_TIER_DEVICE,
			       max_u64(pages * PAGE_BYTES / 2, bench->info.granularity), NULL));
	costs.miss = time_misses(bench, &work);
	workload_verify(&work);
	workload_close(&work);
	return costs;
}

static void report_growth(struct bench *bench, const char *operation, size_t pages, double large,
			  double small)
{
	struct result *result = bench_result(bench, "%s among %zu pages", operation, pages);

	result->unit = UNIT_SECONDS;
	result->value = large;
	result_beside(result, "among 10000", small);
	result_goal(result, AT_MOST, 3);
}

void bench_scale(struct bench *bench)
{
	size_t many = bench->quick ? 20000 : 1000000;
	struct costs small = measure_costs(bench, 10000);
	struct costs large = measure_costs(bench, many);

	report_growth(bench, "hit", many, large.hit, small.hit);
	report_growth(bench, "miss", many, large.miss, small.miss);
	report_growth(bench, "define", many, large.define, small.define);
}
