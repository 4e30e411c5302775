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
	bool own; /* the cache's, so no caller can undo its pins */
	size_t pages;
	uint64_t bytes;
	uint64_t size; /* in units of its tier */
	LIST_ENTRY(pin_owner) link;
};

/* One owner's pins of one page. */
struct pin {
	struct pin_owner *owner;
	uint64_t count;
	struct pin *next;
};

/* The link that points to the owner's pin of the page, or NULL. */
struct pin **pin_find(struct vramp_cache *cache, uint32_t page, const struct pin_owner *owner);

/* A pin of the cache's own on a device page that is ready, with a hold of its own. */
int pin_own(struct vramp_cache *cache, const char *name, uint32_t page);
void pin_end_own(struct vramp_cache *cache, const char *name, uint32_t page);

void pins_destroy(struct vramp_cache *cache);

#endif
