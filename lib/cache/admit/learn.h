/* SPDX-License-Identifier: MIT */
/* Learning the order from the acquires of a pass, and noticing that it has changed. */
#ifndef CACHE_ADMIT_LEARN_H
#define CACHE_ADMIT_LEARN_H

#include "cache/cache.h"

/* Notes a granted acquire. Only for a cache that has a learner. */
void learn_record(struct vramp_cache *cache, const uint32_t *pages, size_t count);
/* Gives an enum vramp_order_change, or fails with nothing changed. */
int learn_begin_pass(struct vramp_cache *cache, uint32_t model);
void learn_reset(struct vramp_cache *cache);
void learn_destroy(struct vramp_cache *cache);

#endif
