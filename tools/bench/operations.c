// SPDX-License-Identifier: MIT
/* What one call costs, for pages so small that their bytes cost next to nothing. */
#include <math.h>

#include "base/numbers.h"
#include "tools/bench/allocations.h"
#include "tools/bench/workload.h"
#include "tools/command.h"
#include "tools/units.h"

#define PAGE_BYTES 512

/* The best seconds a page over the rounds. */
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

/* Enough passes to steady the figure, however few the pages. */
static size_t rounds(const struct bench *bench, size_t pages)
{
	return bench->quick ? 1 : min_u64(max_u64(2000000 / pages, 3), 100);
}

/* Every page must be on the device. A new order each round keeps the CPU from learning it. */
static double time_hits(const struct bench *bench, struct workload *work)
{
	uint64_t misses = workload_stats(work).misses;
	double best = INFINITY;

	for (size_t round = rounds(bench, work->pages); round; round--) {
		workload_shuffle(work);
		best = fmin(best, workload_pass(work) / work->pages);
	}
	if (workload_stats(work).misses != misses)
		exit(failure("pages that fit the budget missed"));
	return best;
}

void bench_hit(struct bench *bench)
{
	size_t pages = bench->quick ? 1024 : 10240;
	struct workload work = small_pages(pages, pages * PAGE_BYTES);
	struct result *time = bench_result(bench, "acquire and release, a page");
	struct result *allocations = bench_result(bench, "allocations");
	uint64_t before;

	allocations_watch();
	workload_open(&work, bench);
	workload_define(&work);
	/* Loads the pages, then lets the pools of leases and fences reach their size. */
	workload_pass(&work);
	time_hits(bench, &work);

	before = allocations_seen();
	time->unit = UNIT_SECONDS;
	time->value = time_hits(bench, &work);
	result_goal(time, AT_MOST, 100e-9);
	allocations->unit = UNIT_COUNT;
	allocations->value = before ? (double)(allocations_seen() - before) : NAN;
	result_goal(allocations, AT_MOST, 0);
	if (before)
		result_note(allocations, "in %zu hits; setting up made %llu",
			    pages * rounds(bench, pages), (unsigned long long)before);
	else
		result_note(allocations, "they can be counted only in a shared libvramp");
	workload_verify(&work);
	workload_close(&work);
}

/* Each round uses, once, the pages that were not on the device when it began. */
static double time_misses(const struct bench *bench, struct workload *work)
{
	struct vramp_key *absent = must(calloc(work->pages, sizeof(*absent)));
	uint32_t *where = must(calloc(work->pages, sizeof(*where)));
	double best = INFINITY;

	for (size_t round = rounds(bench, work->pages); round; round--) {
		size_t count = 0;

		workload_shuffle(work);
		check(vramp_lookup(work->cache, work->keys, work->pages, where));
		for (size_t i = 0; i < work->pages; i++) {
			if (!(where[i] & VRAMP_ON_DEVICE))
				absent[count++] = work->keys[i];
		}
		best = fmin(best, workload_use(work, absent, count) / count);
	}
	free(where);
	free(absent);
	return best;
}

/* Each round fills a new cache, so the growth of its tables is part of the cost. */
static double time_definitions(const struct bench *bench, size_t pages)
{
	double best = INFINITY;

	for (size_t round = min_u64(rounds(bench, pages), 10); round; round--) {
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
	costs.hit = time_hits(bench, &work);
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
	result_beside(result, bench->quick ? "among 5000" : "among 10000", small);
	result_goal(result, AT_MOST, 3);
}

void bench_scale(struct bench *bench)
{
	size_t many = bench->quick ? 10000 : 1000000;
	struct costs small = measure_costs(bench, bench->quick ? 5000 : 10000);
	struct costs large = measure_costs(bench, many);

	report_growth(bench, "hit", many, large.hit, small.hit);
	report_growth(bench, "miss", many, large.miss, small.miss);
	report_growth(bench, "define", many, large.define, small.define);
}
