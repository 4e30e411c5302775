/* SPDX-License-Identifier: MIT */
/* The public calls check their arguments, take the lock and call down. This is what they share. */
#ifndef CACHE_API_API_H
#define CACHE_API_API_H

#include "base/abi.h"
#include "cache/admit/written/written.h"

/* cache.c */
/* Takes the lock, unless the cache is NULL, belongs to the parent process or has failed. */
int cache_enter(struct vramp_cache *cache);
/* The same, but a failed device is no obstacle. */
int cache_enter_failed(struct vramp_cache *cache);

/* arguments.c. Only the last two need the lock. */
int check_tier(uint32_t tier);
int check_owner(const char *owner);
/* Refuses NULL keys and too many. */
int check_keys(const struct vramp_key *keys, size_t count);
/* Turns 0 into the default, and refuses what is not a power of two up to 2 MiB. */
int check_alignment(uint64_t *alignment);
/* Gives an array that the caller frees, even after a failure. */
int pages_allocate(const struct vramp_key *keys, size_t count, uint32_t **pages);
/* The same, filled by pages_find(). */
int pages_list(struct vramp_cache *cache, const struct vramp_key *keys, size_t count,
	       uint32_t **pages);

#endif
