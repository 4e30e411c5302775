/* SPDX-License-Identifier: MIT */
/* A pin is a hold with an owner's name on it. */
#ifndef CACHE_STATE_PIN_H
#define CACHE_STATE_PIN_H

#include "cache/state/lease.h"

/* One owner's pins of one page. */
struct pin {
	uint32_t page;
	uint64_t count;
};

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

struct pins {
	LIST_HEAD(, pin_owner) owners;
	void *tree; /* the same, for tsearch() */
};

/* Pins the lease's pages for its owner, all or none. Each pin has a hold of its own. */
int pins_add(struct vramp_cache *cache, const struct lease *lease);
/* Undoes a pin of each, all or none. The lease takes over their holds. */
int pins_remove(struct vramp_cache *cache, const struct lease *lease);

/* Pins of the cache's own, on pages that are ready. */
int pins_add_own(struct vramp_cache *cache, const char *name, enum vramp_tier tier,
		 const uint32_t *pages, size_t count);
void pin_end_own(struct vramp_cache *cache, const char *name, enum vramp_tier tier, uint32_t page);

/* Everyone's, in one tier. */
void pins_end(struct vramp_cache *cache, enum vramp_tier tier);
void pins_destroy(struct vramp_cache *cache);

static inline int compare_pins(const void *left, const void *right)
{
	return compare_u64(((const struct pin *)left)->page, ((const struct pin *)right)->page);
}

#endif
