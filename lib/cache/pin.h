/* SPDX-License-Identifier: MIT */
/* A pin is a hold with an owner's name on it. */
#ifndef CACHE_PIN_H
#define CACHE_PIN_H

#include <vramp/lease.h>

#include "cache/cache.h"

/* Lives for as long as it has a pin. */
struct pin_owner {
	char name[VRAMP_OWNER_MAX + 1];
	enum vramp_tier tier;
	bool own;   /* the cache's, so no caller can undo its pins */
	void *pins; /* a tree, for tsearch() */
	uint64_t bytes;
	uint64_t size; /* in units of its tier */
	LIST_ENTRY(pin_owner) link;
};

bool has_pinned(const struct pin_owner *owner, uint32_t page);

/* A pin of the cache's own on a device page that is ready, with a hold of its own. */
int pin_own(struct vramp_cache *cache, const char *name, uint32_t page);
void pin_end_own(struct vramp_cache *cache, const char *name, uint32_t page);

/* Everyone's, in one tier. */
void pins_end(struct vramp_cache *cache, enum vramp_tier tier);
void pins_destroy(struct vramp_cache *cache);

#endif
