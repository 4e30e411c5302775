// SPDX-License-Identifier: MIT
#include "tools/bench/kv/blocks.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/numbers.h"
#include "tools/bench/workload.h"
#include "tools/command.h"
#include "tools/units.h"

#define STRETCH MIB
#define PATIENCE_MS 600000

void blocks_init(struct blocks *blocks, const struct bench *bench, struct vramp_cache *cache,
		 uint64_t address, uint64_t bytes, uint64_t block_bytes, uint64_t span_bytes)
{
	size_t count = bytes / block_bytes, layers = block_bytes / span_bytes;

	*blocks = (struct blocks){ .device = bench->device,
				   .cache = cache,
				   .address = address,
				   .bytes = bytes,
				   .count = count,
				   .items = must(calloc(count, sizeof(*blocks->items))),
				   .spans = must(calloc(count * layers, sizeof(*blocks->spans))) };
	for (size_t block = 0; block < count; block++) {
		struct vramp_span *spans = &blocks->spans[block * layers];

		blocks->items[block] = (struct vramp_item){ .spans = spans,
							    .span_count = layers,
							    .span_size = sizeof(*spans) };
		for (size_t layer = 0; layer < layers; layer++)
			spans[layer] = (struct vramp_span){
				.address = address + (layer * count + block) * span_bytes,
				.page_offset = layer * span_bytes,
				.bytes = span_bytes,
				.tier = VRAMP_TIER_DEVICE,
			};
	}
}

void blocks_shuffle(struct blocks *blocks)
{
	for (size_t left = blocks->count * blocks->items->span_count; left > 1; left--) {
		uint64_t address = blocks->spans[left - 1].address, chosen;

		fill_noise(&chosen, left * sizeof(chosen), sizeof(chosen));
		blocks->spans[left - 1].address = blocks->spans[chosen % left].address;
		blocks->spans[chosen % left].address = address;
	}
}

void blocks_destroy(struct blocks *blocks)
{
	blocks_forget(blocks);
	free(blocks->items);
	free(blocks->spans);
}

static void write_memory(struct blocks *blocks, bool with_noise)
{
	void *stretch = must(calloc(1, STRETCH));

	for (uint64_t at = 0; at < blocks->bytes; at += STRETCH) {
		if (with_noise)
			fill_noise(stretch, blocks->noise + at, STRETCH);
		check(vramp_stream_write(blocks->device, VRAMP_NO_STREAM, blocks->address + at,
					 stretch, STRETCH));
	}
	free(stretch);
}

void blocks_fill(struct blocks *blocks)
{
	/* Other runs may be using the same server. */
	double occasion[] = { seconds_now(), getpid() };
	uint64_t series = vramp_key_from(occasion, sizeof(occasion)).low;

	blocks->noise = align_down(series / 2, sizeof(uint64_t));
	for (size_t block = 0; block < blocks->count; block++)
		blocks->items[block].key = (struct vramp_key){ series, block };
	write_memory(blocks, true);
}

void blocks_wipe(struct blocks *blocks)
{
	write_memory(blocks, false);
}

void blocks_verify(struct blocks *blocks)
{
	char *found = must(malloc(2 * STRETCH)), *expected = found + STRETCH;

	for (uint64_t at = 0; at < blocks->bytes; at += STRETCH) {
		check(vramp_stream_read(blocks->device, VRAMP_NO_STREAM, found,
					blocks->address + at, STRETCH));
		fill_noise(expected, blocks->noise + at, STRETCH);
		if (memcmp(found, expected, STRETCH) != 0)
			exit(failure("a block came back with wrong bytes"));
	}
	free(found);
}

void blocks_forget(struct blocks *blocks)
{
	struct vramp_key *keys = must(calloc(blocks->count, sizeof(*keys)));

	for (size_t block = 0; block < blocks->count; block++)
		keys[block] = blocks->items[block].key;
	if (blocks->are_put)
		check(vramp_forget(blocks->cache, keys, blocks->count));
	blocks->are_put = false;
	free(keys);
}

uint64_t blocks_submit(struct blocks *blocks, __typeof__(vramp_put) *submit)
{
	struct vramp_transfer_options options = {
		.size = sizeof(options),
		.flags = submit == vramp_put ? VRAMP_PAGE_DISCARDABLE : 0,
		.stream = VRAMP_NO_STREAM,
		.timeout_ms = PATIENCE_MS,
	};
	uint64_t ticket;

	check(submit(blocks->cache, blocks->items, blocks->count, sizeof(*blocks->items), &options,
		     &ticket));
	blocks->are_put = true;
	return ticket;
}

void finish_ticket(struct vramp_cache *cache, uint64_t ticket, int32_t *statuses)
{
	struct vramp_ticket_info info = { .size = sizeof(info) };

	check(vramp_ticket_wait(cache, ticket, VRAMP_TICKET_DONE, PATIENCE_MS));
	check(vramp_ticket_poll(cache, ticket, &info, statuses));
	check(vramp_ticket_close(cache, ticket));
	for (uint64_t i = 0; statuses && i < info.items; i++)
		info.failed -= statuses[i] == -ENOENT;
	if (info.failed)
		exit(failure("%s", info.message));
}

void blocks_await(struct blocks *blocks, uint64_t ticket)
{
	finish_ticket(blocks->cache, ticket, NULL);
}

static double transfer(struct blocks *blocks, __typeof__(vramp_put) *submit)
{
	double start = seconds_now();

	blocks_await(blocks, blocks_submit(blocks, submit));
	return blocks->bytes / (seconds_now() - start);
}

double blocks_put(struct blocks *blocks)
{
	return transfer(blocks, vramp_put);
}

double blocks_get(struct blocks *blocks)
{
	blocks_wipe(blocks);
	return transfer(blocks, vramp_get);
}
