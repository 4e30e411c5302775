// SPDX-License-Identifier: MIT
/* How fast bytes move, and how many of them must. Ceilings and vramp take turns, round by round. */
#include <math.h>
#include <unistd.h>

#include "base/numbers.h"
#include "tools/bench/disk.h"
#include "tools/bench/link.h"
#include "tools/bench/workload.h"
#include "tools/units.h"

#define LAYERS 128
#define OVERTAKE_ROUNDS 21

/* The best of each over the rounds, in bytes a second. */
struct rates {
	double vramp;
	double link;
};

static int rounds(const struct bench *bench, int full)
{
	return bench->quick ? 1 : full;
}

/* Only bytes that were uploaded count, so a hit cannot pass for speed. */
static void race(struct workload *work, struct link *link, struct rates *best)
{
	uint64_t before;
	double seconds;

	best->link = fmax(best->link, link_rate(link));
	before = workload_stats(work).bytes_uploaded;
	seconds = workload_pass(work);
	best->vramp = fmax(best->vramp, (workload_stats(work).bytes_uploaded - before) / seconds);
}

static void report_rates(struct result *result, const struct link *link, struct rates best)
{
	result->unit = UNIT_BYTES_PER_SECOND;
	result->value = best.vramp;
	result_beside(result, link->name, best.link);
}

static void scatter(struct bench *bench, struct link *link, uint64_t page_bytes, double goal)
{
	uint64_t bytes = bench->quick ? 8 * MIB : GIB, budget = bytes / 4;
	struct workload work = {
		.pages = bytes / page_bytes,
		.page_bytes = page_bytes,
		.batch = min_u64(BATCH, max_u64(budget / 4 / page_bytes, 1)),
		/* Under LRU every page of a loop misses, and evicts another. */
		.options = { .device_budget = budget,
			     .host_budget = host_budget_for(bytes),
			     .policy = "lru" },
	};
	struct result *result = bench_result(bench, "%s pages", format_size(page_bytes).text);
	struct rates best = { 0 };

	workload_open(&work, bench);
	workload_define(&work);
	workload_fill_host(&work);
	workload_shuffle(&work);
	workload_pass(&work);
	for (int round = rounds(bench, 7); round; round--)
		race(&work, link, &best);
	workload_verify(&work);
	workload_close(&work);
	report_rates(result, link, best);
	result_goal(result, AT_LEAST, goal);
}

void bench_scatter(struct bench *bench)
{
	struct link *link = link_open(bench);

	scatter(bench, link, 64 * KIB, 0.85);
	scatter(bench, link, MIB, 0.95);
	if (!bench->quick)
		scatter(bench, link, 16 * MIB, 0.95);
	link->close(link);
}

static void race_cold(struct bench *bench, const struct scratch *scratch, struct result *result)
{
	struct workload work = {
		.pages = LAYERS,
		.page_bytes = scratch->bytes / LAYERS,
		.batch = 1,
		.file = scratch->file,
		.options = { .device_budget = scratch->bytes },
	};
	struct link *link = link_open(bench);
	struct rates best = { 0 };
	struct vramp_stats stats;
	double disk = NAN;

	workload_open(&work, bench);
	workload_define(&work);
	for (int round = rounds(bench, 5); round; round--) {
		disk = fmax(disk, fio_rate(scratch, result));
		check(vramp_set_order(work.cache, NULL, NULL, 0));
		check(vramp_clear(work.cache));
		scratch_chill(scratch);
		workload_set_order(&work);
		race(&work, link, &best);
	}
	workload_verify(&work);
	stats = workload_stats(&work);
	workload_close(&work);

	report_rates(result, link, best);
	if (isnan(disk) || disk < best.link)
		result_beside(result, "fio", disk);
	if (!isnan(disk))
		result_note(result, "fio %s, link %s; read by %s, %.0f%% of it with O_DIRECT",
			    format_rate(disk).text, format_rate(best.link).text,
			    stats.io == VRAMP_IO_URING ? "io_uring" : "threads",
			    100.0 * stats.bytes_read_direct / stats.bytes_read);
	link->close(link);
}

void bench_cold(struct bench *bench)
{
	struct result *result = bench_result(bench, "file to device");
	struct scratch scratch;

	result->unit = UNIT_BYTES_PER_SECOND;
	result->value = NAN;
	result_beside(result, "fio", NAN);
	result_goal(result, AT_LEAST, 0.90);
	scratch_create(&scratch, bench->folder, bench->quick ? 8 * MIB : 2 * GIB);
	if (scratch_chill(&scratch))
		race_cold(bench, &scratch, result);
	else
		result_note(result,
			    "files stay in memory in %s; name a folder on a disk with --dir",
			    bench->folder);
	scratch_close(&scratch);
}

/* Empties the device and prefetches every page but the last. Pins keep them in the host tier. */
static void prefetch_anew(struct workload *work)
{
	check(vramp_clear(work->cache));
	check(vramp_prefetch(work->cache, work->keys, work->pages - 1, NULL));
}

static double time_prefetch(struct workload *work)
{
	const struct vramp_key *last = &work->keys[work->pages - 2];
	uint32_t where = 0;
	double start;

	check(vramp_clear(work->cache));
	start = seconds_now();
	for (prefetch_anew(work); !(where & VRAMP_ON_DEVICE); usleep(200))
		check(vramp_lookup(work->cache, last, 1, &where));
	workload_use(work, last, 1);
	return seconds_now() - start;
}

void bench_overtake(struct bench *bench)
{
	uint64_t bytes = bench->quick ? 8 * MIB : 256 * MIB;
	struct workload work = {
		.pages = bytes / (256 * KIB),
		.page_bytes = 256 * KIB,
		.batch = BATCH,
		.options = { .device_budget = bytes, .host_budget = host_budget_for(bytes) },
	};
	struct vramp_pin_options on_host = { .size = sizeof(on_host), .tier = VRAMP_TIER_HOST };
	struct result *wait = bench_result(bench, "a miss's wait behind prefetches");
	double alone[OVERTAKE_ROUNDS], behind[OVERTAKE_ROUNDS];
	int count = rounds(bench, OVERTAKE_ROUNDS);
	struct link *link = link_open(bench);
	struct rates best = { 0 };

	workload_open(&work, bench);
	workload_define(&work);
	check(vramp_pin(work.cache, work.keys, work.pages, &on_host, NULL));
	for (int round = rounds(bench, 3); round; round--) {
		best.link = fmax(best.link, link_rate(link));
		best.vramp = fmax(best.vramp, (bytes - work.page_bytes) / time_prefetch(&work));
	}
	for (int round = 0; round < count; round++) {
		check(vramp_clear(work.cache));
		alone[round] = workload_use(&work, &work.keys[work.pages - 1], 1);
		prefetch_anew(&work);
		usleep(1000 + 100 * round);
		behind[round] = workload_use(&work, &work.keys[work.pages - 1], 1);
	}
	workload_verify(&work);
	workload_close(&work);
	wait->unit = UNIT_SECONDS;
	wait->value = fmax(median_of(behind, count) - median_of(alone, count), 0);
	result_goal(wait, AT_MOST, 1e-3);
	report_rates(bench_result(bench, "prefetches from the host tier"), link, best);
	link->close(link);
}

static struct result *steady(struct bench *bench, const char *policy)
{
	uint64_t bytes = bench->quick ? 8 * MIB : GIB, before;
	struct workload work = {
		.pages = LAYERS,
		.page_bytes = bytes / LAYERS,
		.batch = 1,
		.options = { .device_budget = bytes / 2,
			     .host_budget = host_budget_for(bytes),
			     .policy = policy },
	};
	struct result *result = bench_result(bench, "uploads a pass, %s", policy);
	const int passes = 8;

	workload_open(&work, bench);
	workload_define(&work);
	workload_set_order(&work);
	workload_pass(&work);
	workload_pass(&work);
	before = workload_stats(&work).bytes_uploaded;
	for (int pass = 0; pass < passes; pass++)
		workload_pass(&work);
	result->unit = UNIT_BYTES;
	result->value = (double)(workload_stats(&work).bytes_uploaded - before) / passes;
	result_beside(result, "the model", bytes);
	workload_verify(&work);
	workload_close(&work);
	return result;
}

void bench_steady(struct bench *bench)
{
	result_goal(steady(bench, "schedule"), AT_MOST, 0.55);
	steady(bench, "lru");
}
