/* SPDX-License-Identifier: MIT */
/* A cache of equal pages, used through the public API. Any failure ends the benchmark. */
#ifndef TOOLS_BENCH_WORKLOAD_H
#define TOOLS_BENCH_WORKLOAD_H

#include "tools/bench/bench.h"

/* The most pages that one acquire takes. */
#define BATCH 64

struct workload {
	/* Set by the caller. */
	size_t pages;
	uint64_t page_bytes;
	size_t batch;		 /* default BATCH */
	struct vramp_file *file; /* of noise, which pages cover in turn; default, memory */
	struct vramp_cache_options options;

	struct vramp_device *device;
	struct vramp_cache *cache;
	uint64_t stream;
	struct vramp_key *keys; /* in the order of their definition, until shuffled */
	void *memory;
	uint64_t shuffles;
};

/* The bytes at `offset` of one endless, incompressible sequence. Both are multiples of 8. */
void fill_noise(void *buffer, uint64_t offset, uint64_t bytes);

/* A host budget that holds this many bytes of pages beside its staging. */
uint64_t host_budget_for(uint64_t bytes);

/* Opens the cache, and makes the keys and the pages' sources. */
void workload_open(struct workload *work, const struct bench *bench);
void workload_close(struct workload *work);

void workload_define(struct workload *work);
void workload_shuffle(struct workload *work);
/* Loads every page into the host tier, whose budget must hold them all. */
void workload_fill_host(struct workload *work);
/* Declares the keys' present order as a loop, one page a step. */
void workload_set_order(struct workload *work);

/* Acquires and releases keys in batches, and waits for the stream. Returns the seconds taken. */
double workload_use(struct workload *work, const struct vramp_key *keys, size_t count);
/* The same for every page. */
double workload_pass(struct workload *work);

/* Reads back a sample of the pages that are on the device: speed with wrong bytes is no result. */
void workload_verify(struct workload *work);

struct vramp_stats workload_stats(struct workload *work);

#endif
