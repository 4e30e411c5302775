/* SPDX-License-Identifier: MIT */
/* What storage.c, removal.c and flush.c share. The rest of the cache needs only courier.h. */
#ifndef CACHE_WRITTEN_STORAGE_H
#define CACHE_WRITTEN_STORAGE_H

#include "cache/written/courier.h"
#include "store/store.h"

/* An operation and whom it is for. All of these are NULL or NO_PAGE once nobody waits for it. */
struct store_call {
	struct store_op op;
	uint32_t page; /* whose host slot a write holds */
	struct written *written;
	struct page_load *load;
	struct item *item;
	struct error *flush; /* receives the result, and its code stays positive until then */
	uint64_t serial;     /* of a removal */
	TAILQ_ENTRY(store_call) link;
};

/* storage.c. NULL, with no message, if memory has run out. */
struct store_call *store_call_new(enum store_action action, struct vramp_key key);

/* removal.c */
/* Takes note of any finished operation, and makes a miss of one that found a forgotten page. */
void removals_observe(struct vramp_cache *cache, struct store_op *op);
/* A failure has its message. */
void removal_finish(struct vramp_cache *cache, struct store_call *call);
/* Tries again all that a server has failed. */
void removals_retry_all(struct vramp_cache *cache);
/* Until those so far have finished. -ETIMEDOUT or -EAGAIN, with no message. */
int removals_wait(struct vramp_cache *cache, uint64_t deadline);
/* Fails, and names them, while a server may still have forgotten pages. */
int removals_check(struct vramp_cache *cache);

/* flush.c. The wait for a page to be stored is over. A failure has its message. */
void flush_conclude(struct vramp_cache *cache, struct written *written, int status);

#endif
