/* SPDX-License-Identifier: MIT */
/* Pools, which divide a reservation into equal slots. */
#ifndef CACHE_STATE_POOL_H
#define CACHE_STATE_POOL_H

#include "cache/state/written.h"

struct pool {
	uint32_t id; /* a serial number above its zone */
	uint32_t slots;
	uint64_t stride;
	uint64_t alignment;
	uint32_t reservation; /* or NO_PAGE */
	bool changing;
	char label[64];
	struct written_list dirty;
};

struct pools {
	struct pool **by_zone;
	size_t capacity;
	uint16_t serial;
};

#define POOL_ZONE_BITS 16

static inline uint16_t zone_of(uint32_t id)
{
	return id & ((1U << POOL_ZONE_BITS) - 1);
}

/* -EBADF, or -EBUSY while another thread changes it. */
int pool_find(struct vramp_cache *cache, uint32_t id, struct pool **pool);
/* Checks that a page fits the pool, if it names one, and sets its zone. */
int pool_accepts(struct vramp_cache *cache, uint32_t id, struct page_shape *shape);
/* The pool of one of the pages that has left its old place and waits for the new; or NULL. */
const struct pool *pool_being_resized(struct vramp_cache *cache, const uint32_t *pages,
				      size_t count);
/* The page has a place. */
uint32_t pool_slot(struct vramp_cache *cache, uint32_t page);
void pools_destroy(struct vramp_cache *cache);

#endif
