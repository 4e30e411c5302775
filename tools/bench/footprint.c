// SPDX-License-Identifier: MIT
/* Memory as the kernel counts it, which takes in the allocator's waste and tables' spare room. */
#include <malloc.h>
#include <stdio.h>
#include <string.h>

#include "base/kernel_file.h"
#include "base/numbers.h"
#include "tools/bench/disk.h"
#include "tools/bench/workload.h"
#include "tools/command.h"
#include "tools/units.h"

#define BYTES_A_PAGE_GOAL 256

/* A line of /proc/self/status, such as "VmRSS:", in bytes. */
static double status_bytes(const char *field)
{
	double kibibytes = kernel_number(-1, field, "/proc/self/status");

	if (kibibytes < 0)
		exit(failure("/proc/self/status does not give %s", field));
	return kibibytes * KIB;
}

static void check_in_both_tiers(struct workload *work)
{
	for (size_t page = 0; page < work->pages; page++) {
		uint32_t where;

		check(vramp_lookup(work->cache, &work->keys[page], 1, &where));
		if (where != (VRAMP_ON_DEVICE | VRAMP_ON_HOST))
			exit(failure("page %zu fits both tiers, and is not in both", page));
	}
}

/* How far the process grows when both tiers are filled with `bytes` in pages of this size. */
static double growth(struct bench *bench, uint64_t bytes, uint64_t page_bytes)
{
	struct workload work = {
		.pages = bytes / page_bytes,
		.page_bytes = page_bytes,
		.batch = page_bytes < 4 * KIB ? BATCH : 1,
		.options = { .device_budget = align_up(bytes / 2, 2 * MIB),
			     .host_budget = host_budget_for(bytes) },
	};
	double before, after;

	workload_open(&work, bench);
	malloc_trim(0);
	before = status_bytes("VmRSS:");
	workload_define(&work);
	/* Pages that do not all fit the device are kept on the host as they pass. */
	workload_pass(&work);
	check(vramp_set_budget(work.cache, VRAMP_TIER_DEVICE, align_up(bytes, 2 * MIB), NULL));
	workload_pass(&work);
	after = status_bytes("VmRSS:");
	check_in_both_tiers(&work);
	workload_verify(&work);
	workload_close(&work);
	return after - before;
}

static void bookkeeping(struct bench *bench, size_t pages)
{
	struct result *result = bench_result(bench, "a page, of %zu", pages);
	uint64_t bytes = pages * VRAMP_PAGE_ALIGNMENT;
	/* The same bytes as a few large pages touch as much of the tiers, with no bookkeeping. */
	double tiers = growth(bench, bytes, bytes / 100);

	result->unit = UNIT_BYTES;
	result->value = (growth(bench, bytes, VRAMP_PAGE_ALIGNMENT) - tiers) / pages;
	result_goal(result, AT_MOST, BYTES_A_PAGE_GOAL);
}

void bench_bookkeeping(struct bench *bench)
{
	if (bench->quick) {
		bookkeeping(bench, 10000);
		return;
	}
	/* The key table doubles, so one count would show only one state of it. */
	bookkeeping(bench, 400000);
	bookkeeping(bench, 1000000);
}

static void peak(struct bench *bench, struct vramp_file *file, uint64_t device_budget,
		 uint64_t host_budget, double driver_bytes)
{
	struct workload work = {
		.pages = (device_budget + host_budget) / MIB * 3 / 2,
		.page_bytes = MIB,
		.batch = 2,
		.file = file,
		.options = { .device_budget = device_budget, .host_budget = host_budget },
	};
	struct result *result = bench_result(bench, "over %llu + %llu MiB",
					     (unsigned long long)(device_budget / MIB),
					     (unsigned long long)(host_budget / MIB));
	uint64_t allowed = host_budget + work.pages * BYTES_A_PAGE_GOAL;
	struct vramp_stats stats;
	double bytes;

	if (!bench_on_gpu(bench))
		allowed += device_budget;
	workload_open(&work, bench);
	workload_define(&work);
	for (int pass = 0; pass < 3; pass++) {
		workload_shuffle(&work);
		workload_pass(&work);
	}
	bytes = status_bytes("VmHWM:") - driver_bytes;
	stats = workload_stats(&work);
	workload_verify(&work);
	workload_close(&work);

	result->unit = UNIT_BYTES;
	result->value = bytes - allowed;
	result_goal(result, AT_MOST, 64 * MIB);
	result_note(result, "a peak of %s, with %s on the device and %s on the host",
		    format_size(bytes).text, format_size(stats.peak_device_bytes).text,
		    format_size(stats.peak_host_bytes).text);
}

void bench_memory(struct bench *bench)
{
	/* Just past powers of two, where rounding up would cost most. The peak only ever rises. */
	static const uint64_t budgets[][2] = {
		{ 9 * MIB + 1, 3 * MIB + 1 },
		{ 257 * MIB + 1, 129 * MIB + 1 },
		{ 1025 * MIB + 1, 513 * MIB + 1 },
	};
	double driver_bytes = bench_on_gpu(bench) ? status_bytes("VmRSS:") : 0;
	struct scratch scratch;

	scratch_create(&scratch, bench->folder, bench->quick ? 4 * MIB : 64 * MIB);
	for (size_t i = 0; i < (bench->quick ? 1 : ARRAY_SIZE(budgets)); i++)
		peak(bench, scratch.file, budgets[i][0], budgets[i][1], driver_bytes);
	scratch_close(&scratch);
}
