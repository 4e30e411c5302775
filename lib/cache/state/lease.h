/* SPDX-License-Identifier: MIT */
/* A lease is a set of holds. Once released, it keeps them until a fence on each stream passes. */
#ifndef CACHE_STATE_LEASE_H
#define CACHE_STATE_LEASE_H

#include <vramp/lease.h>

#include "cache/state/fence.h"

/* Records and their arrays are reused, so that a hit allocates nothing. */
struct lease {
	uint64_t handle; /* 0 unless a caller may release it */
	uint32_t index;
	enum vramp_tier tier;
	bool writes;
	bool abandoned;	  /* live, until the cache can release it */
	bool has_written; /* pages, whose records count it */
	uint32_t *pages;
	size_t count, page_capacity;
	struct fence *streams;
	size_t stream_count, stream_capacity;
	size_t unpassed; /* fences */
	uint64_t upload_fence;
	bool is_loading;       /* so a load that fails tells it */
	int status;	       /* of the first such load */
	struct error *failure; /* and why, unless memory ran out */

	pthread_t thread;
	uint64_t since;
	uint64_t granted; /* later than that, if its call waited */
	char owner[VRAMP_OWNER_MAX + 1];
	TAILQ_ENTRY(lease) link;
};

struct leases {
	struct lease **records;
	size_t count, capacity;
	uint64_t serial;
	TAILQ_HEAD(, lease) live, released, spare; /* oldest first */
	size_t abandoned;			   /* of the live ones */
};

void leases_init(struct vramp_cache *cache);
void leases_destroy(struct vramp_cache *cache);

/* A lease that is in no list and holds nothing, with room for `count` pages. */
int lease_new(struct vramp_cache *cache, enum vramp_tier tier, size_t count, const char *owner,
	      struct lease **result);
void lease_recycle(struct vramp_cache *cache, struct lease *lease);
/* Adds a stream for the release to cover, and says how to wait on it. */
int lease_add_stream(struct vramp_cache *cache, struct lease *lease, uint64_t stream,
		     enum stream_kind *kind);
/* The same for a stream that has been checked. */
int lease_cover(struct lease *lease, uint64_t stream, enum stream_kind kind);

uint64_t lease_issue_handle(struct vramp_cache *cache, struct lease *lease);
int lease_find(struct vramp_cache *cache, uint64_t handle, struct lease **lease);

static inline bool lease_has(const struct lease *lease, enum vramp_tier tier, uint32_t page)
{
	for (size_t i = 0; lease->tier == tier && i < lease->count; i++) {
		if (lease->pages[i] == page)
			return true;
	}
	return false;
}

bool leases_hold(struct vramp_cache *cache, enum vramp_tier tier, uint32_t page);
bool thread_holds_lease(struct vramp_cache *cache);
/* Whether the pages can fit only once a lease is released that was granted before that time. */
bool leases_shut_out(struct vramp_cache *cache, const struct lease *wanted, uint64_t before);

#endif
