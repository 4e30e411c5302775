/* SPDX-License-Identifier: MIT */
/* Pools: equal slots at `base + i * stride` inside the device budget, as grouped kernels need. */
#ifndef VRAMP_POOL_H
#define VRAMP_POOL_H

#include <vramp/cache.h>

#define VRAMP_NO_SLOT UINT32_MAX
#define VRAMP_MAX_POOLS 4096

struct vramp_pool_options {
	uint32_t size;
	uint32_t timeout_ms;
	uint64_t alignment; /* of the base and stride: a power of two up to 2 MiB */
	const char *label;
};

/*
 * Sets room aside, evicting and blocking as vramp_acquire() does. A page defined with this pool
 * takes one slot, and competes only with the pool's other pages. A pool is never 0, and any call
 * gives -EBADF for a number that is no pool of this cache.
 */
VRAMP_API int vramp_pool_create(struct vramp_cache *cache, uint64_t slot_bytes, uint32_t slots,
				const struct vramp_pool_options *options, uint32_t *pool);

/*
 * Evicts the pool's pages and sets room aside anew, so the base may change. With no slots it gives
 * its room back, which lets the budget shrink. Blocks for released leases' work. On failure the
 * pool keeps its slots, unless another thread took the room: then it has none.
 * Meanwhile acquires of its pages wait, and other calls that name the pool give -EBUSY.
 * -EBUSY: one of its pages is leased or pinned. -ENOSPC.
 */
VRAMP_API int vramp_pool_resize(struct vramp_cache *cache, uint32_t pool, uint32_t slots);

/* Blocks for released leases' work. -EBUSY: pages are still defined with it. */
VRAMP_API int vramp_pool_destroy(struct vramp_cache *cache, uint32_t pool);

struct vramp_pool_info {
	uint32_t size;
	uint32_t slots;
	uint64_t base;
	uint64_t stride;
};

VRAMP_API int vramp_pool_info(struct vramp_cache *cache, uint32_t pool,
			      struct vramp_pool_info *info);

#endif
