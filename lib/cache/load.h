/* SPDX-License-Identifier: MIT */
/* The tiers' actions, carried out: uploads from the host tier, and loads from sources. */
#ifndef CACHE_LOAD_H
#define CACHE_LOAD_H

#include "cache/cache.h"

/* Someone of the courier's who needs a page in the host tier. It starts as zeroes and the page. */
struct host_wait {
	uint32_t page;
	bool holds;
	int status;	     /* of a load that failed */
	struct error *error; /* why, unless memory ran out */
	LIST_ENTRY(host_wait) link;
};

/* One page's way into one tier or both. It holds every slot that it touches. */
struct page_load {
	struct load load;
	struct vramp_extent extent;
	uint32_t page;
	uint64_t bytes;
	uint64_t since; /* set only for a trace */
	bool fills[TIER_COUNT];
	struct delivery *delivery; /* whose place it fills instead of the device slot; or NULL */
	bool in_pipeline;
	bool wanted;   /* a caller waits for it, so it starts again if it was dropped */
	bool draining; /* it failed, and keeps its host slot empty until its fence has passed */
	TAILQ_ENTRY(page_load) link;

	/* For a written page. */
	struct host_wait host_wait;
	TAILQ_ENTRY(page_load) errand;
};

struct load_chain {
	struct load *first;
	struct load *last;
};

/* Loads that were claimed, to be started together before the lock is dropped. Starts as zeroes. */
struct load_batch {
	struct load_chain from_host;
	struct load_chain from_source;
	int failure; /* with this thread's message: a page of a claim will not get its bytes */
};

/* tier_claim(), with its moves made and its loads added to the batch. */
int loads_claim(struct vramp_cache *cache, enum vramp_tier tier, const uint32_t *pages,
		size_t count, const struct claim *claim, struct load_batch *batch);
/*
 * Claims one page ahead of its use, if there is room at no protected page's cost. -ENODATA: it is
 * a written page that is not to be read now.
 */
int loads_prefetch(struct vramp_cache *cache, enum vramp_tier tier, uint32_t page,
		   struct load_batch *batch);
/* Adds a load of the page to an address in a workspace. */
int loads_deliver(struct vramp_cache *cache, uint32_t page, uint64_t address,
		  struct delivery *delivery, struct load_batch *batch);
/* A held place in the host tier, for bytes that the caller brings. */
int loads_claim_blank(struct vramp_cache *cache, uint32_t page);
/* Adds a load to the device whose page it now holds in the host tier. */
void load_from_host(struct vramp_cache *cache, struct page_load *load, struct load_batch *batch);
/* Tells the loads of these pages that a caller waits. */
void loads_hurry(struct vramp_cache *cache, enum vramp_tier tier, const uint32_t *pages,
		 size_t count);
/* May drop the lock. */
void loads_start(struct vramp_cache *cache, struct load_batch *batch);

/* Saves an evicted device page in the host tier. NULL if it has no room or needs no saving. */
struct page_load *load_for_demotion(struct vramp_cache *cache, uint32_t page);
/* Its `fence` is set. A failure's cause is this thread's message. */
void load_finish(struct vramp_cache *cache, struct page_load *load, int status);

/* 1, 0, or the error of a device that has failed. A query that merely failed proves nothing. */
int copy_has_landed(struct vramp_cache *cache, struct copy_stream *queue, uint64_t fence);

/* The pipeline's callback, without the lock. */
void loads_finished(void *context, struct load *loads);
/* Lets go of host slots that the copy stream is done with, and returns whether there were any. */
bool loads_retire(struct vramp_cache *cache);
void loads_destroy(struct vramp_cache *cache);

#endif
