/* SPDX-License-Identifier: MIT */
/*
 * The inside of a workspace. A delivery waits on the host for the earlier users of its bytes, as a
 * released lease does, so that a slow stream never holds up the link.
 */
#ifndef CACHE_DELIVERY_H
#define CACHE_DELIVERY_H

#include <vramp/lease.h>

#include "cache/cache.h"
#include "cache/workspace.h"

enum delivery_state {
	DELIVERY_NONE, /* not started, or failed */
	DELIVERY_WAITING,
	DELIVERY_LOADING, /* it holds the room */
	DELIVERY_QUEUED,
};

struct delivery {
	struct workspace *workspace;
	struct expected_page page;
	enum delivery_state state;
	struct event *gate; /* it and those behind it wait for this, if it is not NULL */
	uint64_t fence;	    /* once it is queued */
	STAILQ_ENTRY(delivery) link;
};

struct workspace {
	struct vramp_cache *cache;
	char owner[VRAMP_OWNER_MAX + 1];
	uint32_t room; /* or NO_PAGE, if it has no bytes */
	struct vramp_key *pinned;
	size_t pinned_count;

	/* The pass in progress, or else the last. */
	struct lease *lease;
	uint64_t stream;
	enum stream_kind kind;
	pthread_t thread;
	uint32_t timeout_ms;
	uint64_t forgets; /* the cache's count when it began */
	bool complete;

	STAILQ_HEAD(, delivery) waiting;
	size_t loading;
	struct error failure; /* of a delivery */
	bool closed;	      /* so the end of its last load frees it */
	LIST_ENTRY(workspace) link;

	size_t delivery_count;
	struct delivery deliveries[];
};

/* -ENOENT or -EINVAL, naming it. */
int find_expected(struct vramp_cache *cache, const struct expected_page *expected, uint32_t *page);

/* These three may drop the lock. */
int deliveries_start(struct workspace *workspace, const uint32_t *indexes, size_t count);
/* Until their uploads are queued. `fence` covers them. */
int deliveries_wait(struct workspace *workspace, const uint32_t *indexes, size_t count,
		    uint64_t deadline, uint64_t *fence);
/* Loads those whose gates have passed, in every workspace. Returns whether any still wait. */
bool deliveries_advance(struct vramp_cache *cache);

/* Drops those that wait. */
void deliveries_cancel(struct workspace *workspace);
/* Lets the host tier evict the pages like any others again. */
void deliveries_release_copies(struct workspace *workspace);

/* Its load has ended. A failure's cause is this thread's message. */
void delivery_finish(struct delivery *delivery, uint64_t fence, int status);

#endif
