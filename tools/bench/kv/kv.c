// SPDX-License-Identifier: MIT
/* KV-cache offload: the order of the parts, and put and get beside the link. */
#include "tools/bench/kv/kv.h"

#include <math.h>
#include <string.h>

#include "base/numbers.h"
#include "tools/bench/kv/blocks.h"
#include "tools/bench/kv/places.h"
#include "tools/bench/workload.h"
#include "tools/units.h"

#define BLOCK_BYTES (2 * MIB)
#define SPAN_BYTES (32 * KIB)
#define SMALL_SPAN_BYTES (4 * KIB)
#define LAYERS 64
#define LINK_ROUNDS 7

struct result *kv_rate(struct bench *bench, const char *name, const char *ceiling, double goal)
{
	struct result *result = bench_result(bench, "%s", name);

	result->unit = UNIT_BYTES_PER_SECOND;
	result->value = NAN;
	result_beside(result, ceiling, NAN);
	result_goal(result, AT_LEAST, goal);
	return result;
}

void kv_note_round(struct result *result, double rate, double ceiling)
{
	result->value = fmax(result->value, rate);
	result->reference = fmax(result->reference, ceiling);
}

static void put_and_get(struct bench *bench, struct link *link, struct vramp_cache *cache)
{
	struct result *result = kv_rate(bench, "put and get at once", "both ways", 0.90);
	uint64_t half = link->bytes / 2;
	struct blocks old, fresh;

	blocks_init(&old, bench, cache, link->destination, half, BLOCK_BYTES, BLOCK_BYTES);
	blocks_init(&fresh, bench, cache, link->destination + half, half, BLOCK_BYTES, BLOCK_BYTES);
	blocks_fill(&old);
	blocks_put(&old);
	for (int round = bench->quick ? 1 : LINK_ROUNDS; round; round--) {
		double ceiling = link_two_way_rate(link), start;
		uint64_t get, put;

		blocks_forget(&fresh);
		blocks_fill(&fresh);
		blocks_wipe(&old);
		start = seconds_now();
		get = blocks_submit(&old, vramp_get);
		put = blocks_submit(&fresh, vramp_put);
		blocks_await(&old, get);
		blocks_await(&fresh, put);
		kv_note_round(result, link->bytes / (seconds_now() - start), ceiling);
	}
	blocks_verify(&old);
	blocks_get(&fresh);
	blocks_verify(&fresh);
	blocks_destroy(&old);
	blocks_destroy(&fresh);
	result_note(result, "blocks of %s", format_size(BLOCK_BYTES).text);
}

/* Destroys the blocks afterwards. */
static void race_gets(struct bench *bench, struct link *link, struct blocks *blocks,
		      struct result *result)
{
	blocks_fill(blocks);
	blocks_put(blocks);
	for (int round = bench->quick ? 1 : LINK_ROUNDS; round; round--) {
		double ceiling = link_rate(link);

		kv_note_round(result, blocks_get(blocks), ceiling);
	}
	blocks_verify(blocks);
	blocks_destroy(blocks);
}

static void get_scattered(struct bench *bench, struct link *link, struct vramp_cache *cache)
{
	struct result *result = kv_rate(bench, "get into scattered spans", link->name, 0.80);
	struct blocks blocks;

	blocks_init(&blocks, bench, cache, link->destination, link->bytes, BLOCK_BYTES, SPAN_BYTES);
	race_gets(bench, link, &blocks, result);
	result_note(result, "spans of %s", format_size(SPAN_BYTES).text);
}

static void get_small_spans(struct bench *bench, struct link *link, struct vramp_cache *cache,
			    bool shuffled)
{
	struct result *result = kv_rate(
		bench, shuffled ? "get into shuffled 4 KiB spans" : "get into strided 4 KiB spans",
		link->name, 0.85);
	struct blocks blocks;

	blocks_init(&blocks, bench, cache, link->destination, link->bytes,
		    LAYERS * SMALL_SPAN_BYTES, SMALL_SPAN_BYTES);
	if (shuffled)
		blocks_shuffle(&blocks);
	race_gets(bench, link, &blocks, result);
	/* Elsewhere each span is a memcpy. */
	if (!bench_on_gpu(bench))
		result_goal(result, NO_GOAL, 0);
}

static void beside_the_link(struct bench *bench, struct link *link)
{
	struct vramp_cache_options options = { .size = sizeof(options),
					       .device_budget = VRAMP_NO_BUDGET,
					       .host_budget = host_budget_for(link->bytes) };
	struct vramp_cache *cache;

	check(vramp_cache_open(bench->device, &options, &cache));
	put_and_get(bench, link, cache);
	get_scattered(bench, link, cache);
	get_small_spans(bench, link, cache, false);
	get_small_spans(bench, link, cache, true);
	check(vramp_cache_close(cache));
}

void bench_kv(struct bench *bench)
{
	const char *url = bench->store && strstr(bench->store, "://") ? bench->store : NULL;
	const char *folder = bench->store && !url ? bench->store : bench->folder;
	struct temporary_folder temporary = { 0 };
	struct link *link;

	if (!bench->store)
		temporary_folder_make(&temporary, folder);
	kv_traffic(bench, bench->store ?: temporary.path);
	temporary_folder_remove(&temporary);

	link = link_open(bench);
	beside_the_link(bench, link);
	kv_folder(bench, link, folder);
	kv_server(bench, link, url);
	link->close(link);
	kv_reopen(bench, folder);
}
