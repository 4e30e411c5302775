/* SPDX-License-Identifier: MIT */
/* Room that is set aside on the device, for a pool or a program's arena. */
#ifndef CACHE_RESERVATION_H
#define CACHE_RESERVATION_H

#include "cache/page.h"

struct request;

/*
 * A page with no key and no bytes that never moves. Earlier transfers may still touch its range
 * until the copy stream's newest fence passes. Waits as an acquire does, so it may drop the lock.
 */
int room_reserve(struct vramp_cache *cache, const struct page_shape *shape, uint64_t deadline,
		 uint32_t *page);
/*
 * The same, in one claim with places for the request's keys, so that the room cannot lie in their
 * way. The request names the owner and the deadline, and its lease holds those places.
 */
int room_reserve_beside(struct vramp_cache *cache, const struct page_shape *shape,
			struct request *request, uint32_t *page);
/* Only the copy stream may still be using the range. */
void room_release(struct vramp_cache *cache, uint32_t page);

#endif
