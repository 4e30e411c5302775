/* SPDX-License-Identifier: MIT */
/*
 * What a program has on the device: a reservation that it lays out itself, pinned pages beside it,
 * and weights, which are loaded to set offsets in the reservation. A weight waits on the host for
 * the earlier users of its place, as a released lease does, so a slow stream never holds up the
 * link. Once the workspace is pinned it waits on the device instead, in a stream of its own.
 */
#ifndef CACHE_STATE_WORKSPACE_H
#define CACHE_STATE_WORKSPACE_H

#include "cache/state/cache.h"
#include "drv/side_stream.h"

/* What the program takes a page to be. Its name outlives the workspace. */
struct expected_page {
	const char *name;
	struct vramp_key key;
	uint64_t bytes;
	uint64_t alignment;
	uint64_t offset;   /* in the reservation */
	uint64_t *address; /* of a pinned page: workspace_open() sets it */
};

enum weight_state {
	WEIGHT_NONE, /* not started, or failed */
	WEIGHT_WAITING,
	WEIGHT_LOADING,
	WEIGHT_QUEUED,
};

struct weight {
	struct workspace *workspace;
	struct expected_page page;
	enum weight_state state;
	struct fence after;    /* it and those behind it wait for this */
	struct transfer *load; /* while it is loading */
	uint64_t fence;	       /* once it is queued */
	uint64_t copy;	       /* its address in the host tier, once the workspace is pinned */
	STAILQ_ENTRY(weight) link;
};

struct workspace {
	struct vramp_cache *cache;
	char owner[VRAMP_OWNER_MAX + 1];
	uint32_t reservation; /* or NO_PAGE, if it has no bytes */
	uint64_t base;	      /* its address */
	struct {
		uint32_t *pages; /* the arrays lie behind `weights` */
		size_t count;
	} pins[TIER_COUNT];
	struct side_stream *side; /* for the weights, once it is pinned */

	/* The pass in progress, or else the last. */
	struct lease *lease;
	uint64_t stream;
	enum stream_kind kind;
	pthread_t thread;
	uint32_t timeout_ms;
	uint64_t forgets; /* the cache's count when it began */
	bool complete;
	bool has_strayed; /* a graph has since been launched on another stream */

	/* Of a pinned workspace's pass. These are its thread's, and need no lock. */
	bool is_captured; /* at this step */
	bool has_run;	  /* outside a capture, at any step */
	uint64_t captured_bytes;

	STAILQ_HEAD(, weight) waiting;
	size_t loading;
	struct error failure; /* of a weight */
	bool closed;	      /* so the end of its last load frees it */
	LIST_ENTRY(workspace) link;

	size_t weight_count;
	struct weight weights[];
};

#endif
