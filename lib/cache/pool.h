/* SPDX-License-Identifier: MIT */
/* Pools, which divide room that is set aside into equal slots. */
#ifndef CACHE_POOL_H
#define CACHE_POOL_H

#include "cache/page.h"

struct pool {
	uint32_t id; /* a serial number above its zone */
	uint32_t slots;
	uint64_t stride;
	uint64_t alignment;
	uint32_t room; /* its reservation, or NO_PAGE */
	bool changing;
	char label[64];
	struct written_list dirty;
};

/* Checks that a page fits the pool, if it names one, and sets its zone. */
int pool_accepts(struct vramp_cache *cache, uint32_t id, struct page_shape *shape);
/* The pool of one of the pages that has left its old room and waits for the new; or NULL. */
const struct pool *pool_between_rooms(struct vramp_cache *cache, const uint32_t *pages,
				      size_t count);
/* The page has a place. */
uint32_t pool_slot(struct vramp_cache *cache, uint32_t page);
void pools_destroy(struct vramp_cache *cache);

#endif
