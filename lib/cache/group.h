/* SPDX-License-Identifier: MIT */
/* Groups of pages, which leave the device together. */
#ifndef CACHE_GROUP_H
#define CACHE_GROUP_H

#include "cache/cache.h"

void groups_init(struct vramp_cache *cache, size_t most);
void groups_destroy(struct vramp_cache *cache);

/* The page is about to be forgotten. */
void groups_end(struct vramp_cache *cache, uint32_t page);

/* The page is leaving the device, which breaks its groups. */
void groups_note_eviction(struct vramp_cache *cache, uint32_t page);
/* The device tier's `first_victim` callback: what is left of a broken group. */
uint32_t groups_first_victim(void *context, const struct zone *zone);
/* Evicts all that is left of the broken groups. The tier's moves have been made. */
void groups_sweep(struct vramp_cache *cache);

#endif
