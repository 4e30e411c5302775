/* SPDX-License-Identifier: MIT */
/* The public calls check their arguments, take the lock and call down. This is what they share. */
#ifndef CACHE_API_API_H
#define CACHE_API_API_H

#include "base/abi.h"
#include "cache/admit/written/written.h"

/* Takes the lock, unless the cache is NULL, belongs to the parent process or has failed. */
int cache_enter(struct vramp_cache *cache);
/* The same, but a failed device is no obstacle. */
int cache_enter_failed(struct vramp_cache *cache);

/* A call's hold on the lock and its list of pages, which both end with its scope. */
struct call {
	struct vramp_cache *cache; /* NULL until it has entered */
	uint32_t *pages;
};

#define SCOPED_CALL(name) struct call name __attribute__((cleanup(call_end))) = { 0 }

int call_enter(struct call *call, struct vramp_cache *cache);
int call_enter_failed(struct call *call, struct vramp_cache *cache);
/* order.c. Enters, and splits the order anew if that is due. */
int call_enter_order(struct call *call, struct vramp_cache *cache);
/* Checks the keys and allocates `pages` for them. */
int call_allocate(struct call *call, const struct vramp_key *keys, size_t count);
/* The same, and fills it by pages_find(). */
int call_list(struct call *call, const struct vramp_key *keys, size_t count);
void call_end(struct call *call);

/* pool.c. As vramp_pool_resize(), but placed by budget_place_low(). It takes the lock. */
int pool_resize_low(struct vramp_cache *cache, uint32_t id, uint32_t slots);
/* residency.c. Stops prefetching, and gives the loads that are under way the time to end. */
void loads_drain(struct vramp_cache *cache, struct wait *wait);

/* page.c. -EBUSY, which names the holders, if the page is leased or pinned. */
int check_unheld(struct vramp_cache *cache, uint32_t page);

int check_tier(uint32_t tier);
int check_owner(const char *owner);
/* Refuses NULL keys and too many. */
int check_keys(const struct vramp_key *keys, size_t count);
/* Turns 0 into the default, and refuses what is not a power of two up to 2 MiB. */
int check_alignment(uint64_t *alignment);
/* Refuses a NULL place for a result, which the message names. A macro, as fail() is. */
#define check_place(is_given, what)                                                                \
	((is_given) ? 0 : fail(EINVAL, "the place for " what " is NULL"))

#endif
