// SPDX-License-Identifier: MIT
#include "tools/bench/workload.h"

#include <string.h>

#include "base/numbers.h"
#include "base/staging.h"
#include "tools/command.h"
#include "tools/units.h"

#define VERIFIED_PAGES 16

/* SplitMix64. */
static uint64_t noise(uint64_t index)
{
	uint64_t value = (index + 1) * UINT64_C(0x9e3779b97f4a7c15);

	value = (value ^ (value >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
	value = (value ^ (value >> 27)) * UINT64_C(0x94d049bb133111eb);
	return value ^ (value >> 31);
}

void fill_noise(void *buffer, uint64_t offset, uint64_t bytes)
{
	uint64_t *words = buffer;

	for (uint64_t i = 0; i < bytes / sizeof(*words); i++)
		words[i] = noise(offset / sizeof(*words) + i);
}

uint64_t host_budget_for(uint64_t bytes)
{
	uint64_t pages = align_up(bytes, 2 * MIB) + 2 * MIB;

	return pages + min_u64(pages, MOST_STAGING);
}

static struct vramp_key key_of(uint64_t page)
{
	return vramp_key_from(&page, sizeof(page));
}

/* Pages in memory start a word apart: each differs from the rest, and the source stays small. */
static uint64_t offset_of(const struct workload *work, uint64_t page)
{
	if (!work->file)
		return page * sizeof(uint64_t);
	return page % (vramp_file_bytes(work->file) / work->page_bytes) * work->page_bytes;
}

void workload_open(struct workload *work, const struct bench *bench)
{
	work->batch = work->batch ?: BATCH;
	work->device = bench->device;
	work->options.size = sizeof(work->options);
	check(vramp_cache_open(work->device, &work->options, &work->cache));
	check(vramp_stream_create(work->device, &work->stream));
	work->keys = must(calloc(work->pages, sizeof(*work->keys)));
	for (size_t page = 0; page < work->pages; page++)
		work->keys[page] = key_of(page);
	if (!work->file) {
		uint64_t bytes = offset_of(work, work->pages) + work->page_bytes;

		work->memory = must(malloc(bytes));
		fill_noise(work->memory, 0, bytes);
	}
}

void workload_close(struct workload *work)
{
	check(vramp_cache_close(work->cache));
	check(vramp_stream_destroy(work->device, work->stream));
	free(work->keys);
	free(work->memory);
}

void workload_define(struct workload *work)
{
	struct vramp_extent extent = {
		.file = work->file,
		.memory = work->memory,
		.bytes = work->page_bytes,
	};

	for (size_t page = 0; page < work->pages; page++) {
		extent.offset = offset_of(work, page);
		check(vramp_define(work->cache, work->keys[page], &extent, 1, sizeof(extent),
				   NULL));
	}
}

void workload_shuffle(struct workload *work)
{
	for (size_t left = work->pages; left > 1; left--) {
		struct vramp_key *chosen = &work->keys[noise(work->shuffles++) % left];
		struct vramp_key key = *chosen;

		*chosen = work->keys[left - 1];
		work->keys[left - 1] = key;
	}
}

static const struct vramp_pin_options on_host = {
	.size = sizeof(on_host),
	.tier = VRAMP_TIER_HOST,
};

void workload_fill_host(struct workload *work)
{
	for (size_t done = 0; done < work->pages; done += work->batch) {
		size_t count = min_u64(work->batch, work->pages - done);

		check(vramp_pin(work->cache, work->keys + done, count, &on_host, NULL));
		check(vramp_unpin(work->cache, work->keys + done, count, &on_host));
	}
	if (workload_stats(work).host_evictions)
		exit(failure("pages that fit the host budget were evicted"));
}

void workload_set_order(struct workload *work)
{
	check(vramp_set_order(work->cache, work->keys, NULL, work->pages));
}

double workload_use(struct workload *work, const struct vramp_key *keys, size_t count)
{
	struct vramp_acquire_options options = { .size = sizeof(options), .stream = work->stream };
	uint64_t lease, addresses[BATCH];
	double start = seconds_now();

	for (size_t done = 0; done < count; done += work->batch) {
		check(vramp_acquire(work->cache, keys + done, min_u64(work->batch, count - done),
				    &options, &lease, addresses));
		check(vramp_release(work->cache, lease));
	}
	check(vramp_stream_wait(work->device, work->stream, 0));
	return seconds_now() - start;
}

double workload_pass(struct workload *work)
{
	return workload_use(work, work->keys, work->pages);
}

static void verify_page(struct workload *work, size_t page)
{
	struct vramp_acquire_options options = { .size = sizeof(options), .stream = work->stream };
	char *wanted = must(malloc(2 * work->page_bytes)), *found = wanted + work->page_bytes;
	struct vramp_key key = key_of(page);
	uint64_t lease, address;

	check(vramp_acquire(work->cache, &key, 1, &options, &lease, &address));
	check(vramp_stream_read(work->device, work->stream, found, address, work->page_bytes));
	check(vramp_stream_wait(work->device, work->stream, 0));
	check(vramp_release(work->cache, lease));
	fill_noise(wanted, offset_of(work, page), work->page_bytes);
	if (memcmp(wanted, found, work->page_bytes) != 0)
		exit(failure("page %zu has wrong bytes on the device", page));
	free(wanted);
}

void workload_verify(struct workload *work)
{
	size_t verified = 0;

	for (size_t page = 0; page < work->pages && verified < VERIFIED_PAGES; page++) {
		struct vramp_key key = key_of(page);
		uint32_t where;

		check(vramp_lookup(work->cache, &key, 1, &where));
		if (where & VRAMP_ON_DEVICE) {
			verify_page(work, page);
			verified++;
		}
	}
	if (!verified)
		exit(failure("no page reached the device"));
}

struct vramp_stats workload_stats(struct workload *work)
{
	struct vramp_stats stats = { .size = sizeof(stats) };

	check(vramp_stats(work->cache, &stats));
	return stats;
}
