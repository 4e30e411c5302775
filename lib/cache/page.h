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
	uint32_t pin_owners[TIER_COUNT];
	LIST_HEAD(, member) memberships;
	struct written *written;
	size_t transfers; /* items of puts and gets that have yet to copy it */
};

struct page {
	struct source source;
	union {
		struct page_load *load; /* while the device slot is filling */
		uint64_t fence;		/* once it is ready: its last upload or move */
	};
	struct page_extra *extra;
	uint32_t position;     /* its first in the order */
	uint32_t padding : 13; /* from its bytes up to its host slot's size: under two blocks */
	uint32_t loads : 17;   /* that may read its source; a program has one for each step */
	bool keyed : 1;
	bool off_device : 1;
};

struct page_shape {
	uint64_t bytes;
	uint64_t alignment; /* a power of two, and at least UNIT */
	uint16_t zone;
	uint8_t kind; /* enum vramp_trace_page_kind */
	const char *label;
	bool whole_blocks; /* in the host tier, for a store to read and write there */
	bool off_device;   /* so far: the device tier need not reckon with it */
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

static inline char *host_pointer(uint64_t address)
{
	return (char *)(uintptr_t)address; // NOLINT(performance-no-int-to-ptr)
}

/* Turns 0 into the default, and refuses what is not a power of two up to 2 MiB. */
int check_alignment(uint64_t *alignment);

/* Without the lock. Sets the shape's alignment and label. */
int page_read_options(struct vramp_page_options *ours, const struct vramp_page_options *theirs,
		      uint32_t known_flags, struct page_shape *shape);
/* Returns with the key free, the pool's zone in the shape, and room in tiers with no limit. */
int page_prepare(struct vramp_cache *cache, struct vramp_key key, uint32_t pool,
		 struct page_shape *shape, const struct source *source);

/* A page with no key. It owns the source once this succeeds. */
int page_create(struct vramp_cache *cache, const struct page_shape *shape,
		const struct source *source, uint32_t *page);
/* Its id is free once its last hold has ended. No load is reading its source. */
void page_remove(struct vramp_cache *cache, uint32_t page);
/* Gives it its key, and counts it among what the tiers have to hold. */
void page_link(struct vramp_cache *cache, uint32_t page, struct vramp_key key);
void page_count_on_device(struct vramp_cache *cache, uint32_t page);
/* Frees its key, and nothing else. */
void page_unlink(struct vramp_cache *cache, uint32_t page);
/* Undoes page_link() and removes it. It is not leased, pinned or being loaded. */
void page_forget(struct vramp_cache *cache, uint32_t page);
void pages_sweep(struct vramp_cache *cache);
void pages_destroy(struct vramp_cache *cache);

/* NULL when memory runs out. */
struct page_extra *page_extra(struct vramp_cache *cache, uint32_t page);
/* Frees it if nothing is left in it. */
void page_trim_extra(struct vramp_cache *cache, uint32_t page);

/* Pages that only the cache's folder has become known. -ENOENT names the key. */
int pages_find(struct vramp_cache *cache, const struct vramp_key *keys, size_t count,
	       uint32_t *pages);
/* Refuses NULL keys and too many. */
int check_keys(const struct vramp_key *keys, size_t count);
/* The same as pages_find(), into an array that the caller frees, even after a failure. */
int pages_list(struct vramp_cache *cache, const struct vramp_key *keys, size_t count,
	       uint32_t **pages);

#endif
