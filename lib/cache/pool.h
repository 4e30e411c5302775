/* SPDX-License-Identifier: MIT */
/* Room that is set aside on the device, and the pools that divide such room into slots. */
#ifndef CACHE_POOL_H
#define CACHE_POOL_H

#include "cache/page.h"

struct request;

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

/*
 * A page with no key and no bytes that never moves. Earlier transfers may still touch its range
 * until the lane's newest fence passes. Waits as an acquire does, so it may drop the lock.
 */
int room_reserve(struct vramp_cache *cache, const struct page_shape *shape, uint64_t deadline,
		 uint32_t *page);
/*
 * The same, in one claim with places for the request's keys, so that the room cannot lie in their
 * way. The request names the owner and the deadline, and its lease holds those places.
 */
int room_reserve_beside(struct vramp_cache *cache, const struct page_shape *shape,
			struct request *request, uint32_t *page);
/* Only the lane may still be using the range. */
void room_release(struct vramp_cache *cache, uint32_t page);

/* Checks that a page fits the pool, if it names one, and sets its zone. */
int pool_accepts(struct vramp_cache *cache, uint32_t id, struct page_shape *shape);
/* The pool of one of the pages that has left its old room and waits for the new; or NULL. */
const struct pool *pool_between_rooms(struct vramp_cache *cache, const uint32_t *pages,
				      size_t count);
/* The page has a place. */
uint32_t pool_slot(struct vramp_cache *cache, uint32_t page);
void pools_destroy(struct vramp_cache *cache);

#endif
