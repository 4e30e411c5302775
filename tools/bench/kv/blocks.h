/* SPDX-License-Identifier: MIT */
/* Blocks in an engine's own device memory, put and got under one ticket. A failure is the end. */
#ifndef TOOLS_BENCH_KV_BLOCKS_H
#define TOOLS_BENCH_KV_BLOCKS_H

#include "tools/bench/bench.h"

struct blocks {
	struct vramp_device *device;
	struct vramp_cache *cache;
	uint64_t address, bytes;
	size_t count;
	struct vramp_item *items;
	struct vramp_span *spans;
	uint64_t noise; /* where their bytes start in that of workload.h */
	bool are_put;
};

/* Each block has one span in each layer, and the layers follow each other, as engines have it. */
void blocks_init(struct blocks *blocks, const struct bench *bench, struct vramp_cache *cache,
		 uint64_t address, uint64_t bytes, uint64_t block_bytes, uint64_t span_bytes);
/* Deals the spans' addresses out at random, so that none is evenly spaced. */
void blocks_shuffle(struct blocks *blocks);
/* Forgets them too. */
void blocks_destroy(struct blocks *blocks);

/* Gives them new keys, and the memory new bytes. */
void blocks_fill(struct blocks *blocks);
void blocks_wipe(struct blocks *blocks);
void blocks_verify(struct blocks *blocks);
void blocks_forget(struct blocks *blocks);

uint64_t blocks_submit(struct blocks *blocks, __typeof__(vramp_put) *submit);
void blocks_await(struct blocks *blocks, uint64_t ticket);
/* Each gives bytes a second. The get wipes the memory first. */
double blocks_put(struct blocks *blocks);
double blocks_get(struct blocks *blocks);

/* Waits until it is done, and closes it. A failed item is the end, but for a miss with `statuses`.
 */
void finish_ticket(struct vramp_cache *cache, uint64_t ticket, int32_t *statuses);

#endif
