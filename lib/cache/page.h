/* SPDX-License-Identifier: MIT */
/* What the cache knows of a page beyond its two slots. Defining a page may move the array. */
#ifndef CACHE_PAGE_H
#define CACHE_PAGE_H

#include "cache/cache.h"
#include "cache/source.h"

#define NO_POSITION UINT32_MAX

/* What most pages do without. */
struct page_extra {
	char *label;
	struct pin *pins;
	LIST_HEAD(, member) memberships;
};

struct page {
	struct source source;
	union {
		struct page_load *load; /* while the device slot is filling */
		uint64_t fence;		/* once it is ready: its last upload or move */
	};
	struct page_extra *extra;
	uint32_t position; /* its first in the order */
	uint16_t padding;  /* from its bytes up to the size of its host slot */
	uint8_t loads;	   /* that may read its source */
	bool keyed;
};

struct page_shape {
	uint64_t bytes;
	uint64_t alignment; /* a power of two, and at least UNIT */
	uint16_t zone;
	const char *label;
};

static inline uint64_t page_bytes(struct vramp_cache *cache, uint32_t page)
{
	return host_tier(cache)->slots[page].size * UNIT - cache->pages[page].padding;
}

static inline uint64_t device_address(struct vramp_cache *cache, uint32_t page)
{
	return device_tier(cache)->slots[page].start * UNIT;
}

static inline uint64_t host_address(struct vramp_cache *cache, uint32_t page)
{
	return host_tier(cache)->slots[page].start * UNIT +
	       source_skew(&cache->pages[page].source, page_bytes(cache, page));
}

/* Turns 0 into the default, and refuses what is not a power of two up to 2 MiB. */
int check_alignment(uint64_t *alignment);

/* A page with no key. It owns the source once this succeeds. */
int page_create(struct vramp_cache *cache, const struct page_shape *shape,
		const struct source *source, uint32_t *page);
/* Its id is free once its last hold has ended. No load is reading its source. */
void page_remove(struct vramp_cache *cache, uint32_t page);
void pages_sweep(struct vramp_cache *cache);
void pages_destroy(struct vramp_cache *cache);

/* NULL when memory runs out. */
struct page_extra *page_extra(struct vramp_cache *cache, uint32_t page);

/* -ENOENT names the key. */
int pages_find(struct vramp_cache *cache, const struct vramp_key *keys, size_t count,
	       uint32_t *pages);
/* Refuses NULL keys and too many. */
int check_keys(const struct vramp_key *keys, size_t count);
/* The same as pages_find(), into an array that the caller frees, even after a failure. */
int pages_list(struct vramp_cache *cache, const struct vramp_key *keys, size_t count,
	       uint32_t **pages);

#endif
