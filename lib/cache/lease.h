/* SPDX-License-Identifier: MIT */
/* A lease is a set of holds. Once released, it keeps them until a fence on each stream passes. */
#ifndef CACHE_LEASE_H
#define CACHE_LEASE_H

#include <vramp/lease.h>

#include "cache/cache.h"

struct lease_stream {
	uint64_t stream;
	enum stream_kind kind;
	pthread_t thread; /* that named it */

	/* Once the lease is released. */
	struct event *event;
	struct lease *lease;
	struct lease_stream *next;
};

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
	struct lease_stream *streams;
	size_t stream_count, stream_capacity;
	size_t unpassed; /* fences */
	uint64_t upload_fence;

	pthread_t thread;
	uint64_t since;
	uint64_t granted; /* later than that, if its call waited */
	char owner[VRAMP_OWNER_MAX + 1];
	TAILQ_ENTRY(lease) link;
};

/* The released leases of one stream, whose fences pass in this order. */
struct fence_queue {
	uint64_t stream;
	struct lease_stream *first;
	struct lease_stream *last;
};

/* lease.c */
void leases_init(struct vramp_cache *cache);
void leases_destroy(struct vramp_cache *cache);

/* Without the lock. */
int check_owner(const char *owner);

/* A lease that is in no list and holds nothing, with room for `count` pages. */
int lease_new(struct vramp_cache *cache, enum vramp_tier tier, size_t count, const char *owner,
	      struct lease **result);
void lease_recycle(struct vramp_cache *cache, struct lease *lease);
/* Adds a stream for the release to cover, and says how to wait on it. */
int lease_add_stream(struct vramp_cache *cache, struct lease *lease, uint64_t stream,
		     enum stream_kind *kind);
/* The same for a stream that has been checked. */
int lease_cover(struct lease *lease, uint64_t stream, enum stream_kind kind);

/* A live lease holds its pages for a caller. */
void lease_begin(struct vramp_cache *cache, struct lease *lease);
void lease_end(struct vramp_cache *cache, struct lease *lease);
/* Drops the holds at once, and recycles it. */
void lease_drop(struct vramp_cache *cache, struct lease *lease);

/* Leaves a live lease for the cache to release. */
void lease_abandon(struct vramp_cache *cache, struct lease *lease);
/* Releases the abandoned leases that can now be. Only on callers' threads. Keeps the message. */
void leases_release_abandoned(struct vramp_cache *cache);

bool lease_has(const struct lease *lease, enum vramp_tier tier, uint32_t page);
bool leases_hold(struct vramp_cache *cache, enum vramp_tier tier, uint32_t page);
bool thread_holds_lease(struct vramp_cache *cache);
/* Whether the pages can fit only once a lease is released that was granted before that time. */
bool leases_shut_out(struct vramp_cache *cache, const struct lease *wanted, uint64_t before);

/* fence.c */
/* Records a fence on each of the lease's streams, or fails with none recorded. */
int fences_record(struct vramp_cache *cache, struct lease *lease);
/* Takes a lease that is in no list and has its fences, and drops it when they have passed. */
void fences_watch(struct vramp_cache *cache, struct lease *lease);
/* Returns whether a lease was dropped. */
bool fences_retire(struct vramp_cache *cache);

#endif
