/* SPDX-License-Identifier: MIT */
/* A known loop of acquires: what stays resident, and prefetching what does not. */
#ifndef CACHE_ORDER_H
#define CACHE_ORDER_H

#include "cache/cache.h"

/* As vramp_set_order(). A failure changes nothing. */
int order_replace(struct vramp_cache *cache, const uint32_t *pages, size_t count,
		  const size_t *step_sizes, size_t steps);

/* The others do nothing when there is no order. */

size_t order_unpinned_pages(struct vramp_cache *cache);
/* Notes that these pages are about to be claimed. */
void order_follow(struct vramp_cache *cache, const uint32_t *pages, size_t count);
/* Prefetches as far as there is room. May drop the lock. */
void order_prefetch(struct vramp_cache *cache);
/* The pipeline's callback, without the lock. */
bool order_poll(void *context);

/* The room has changed a little: split the order anew when the next pass starts. */
void order_invalidate(struct vramp_cache *cache);
/* It has changed a lot: stop prefetching, and split it anew at the next acquire. */
void order_restart(struct vramp_cache *cache);
void order_end(struct vramp_cache *cache);

#endif
