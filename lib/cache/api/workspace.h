/* SPDX-License-Identifier: MIT */
/* What lib/program calls, without the lock. One thread at a time uses a workspace. */
#ifndef CACHE_API_WORKSPACE_H
#define CACHE_API_WORKSPACE_H

#include "cache/api/api.h"

struct workspace_shape {
	const char *owner;
	uint64_t bytes;
	uint64_t alignment;
	uint64_t spare_bytes; /* to leave free in one piece */
	const struct expected_page *pinned;
	const struct expected_page *weights; /* known by index; those with no name are unused */
	size_t pinned_count;
	size_t weight_count;
};

/*
 * Takes the reservation and the pins together, or neither, and fails as vramp_pin() does. -EINVAL:
 * a page is not as expected.
 */
int workspace_open(struct vramp_cache *cache, const struct workspace_shape *shape,
		   uint32_t timeout_ms, struct workspace **opened);

/* Outside a pass. It does not block: the memory is free once the work on it has run. */
void workspace_close(struct workspace *workspace);

/*
 * Begins a pass, ordered after the one before. The `carried` weights are started, unless the
 * last pass left them in place.
 */
int workspace_begin(struct workspace *workspace, uint64_t stream, uint32_t timeout_ms,
		    const uint32_t *carried, size_t count);

/* The weights start once the work queued on the stream so far has run. It does not block. */
int workspace_start(struct workspace *workspace, const uint32_t *weights, size_t count);

/* Blocks until their uploads are queued, and orders the stream after them. */
int workspace_need(struct workspace *workspace, const uint32_t *weights, size_t count);

/*
 * `complete`: the pass has started what the next one carries. On failure it goes on; a failed
 * device is no failure here.
 */
int workspace_end(struct workspace *workspace, bool complete);

/* For pinned.c. All but the first need the lock. */
int workspace_check_thread(const struct workspace *workspace);
/* Turns a request's lease into the workspace's pins in that tier. It ends either way. */
int workspace_keep(struct workspace *workspace, struct lease *lease);
/* Waits for the last pass if it was on another stream, and with `afresh` for its loads. */
int workspace_follow(struct workspace *workspace, uint64_t stream, enum stream_kind kind,
		     bool afresh);
/* A lease with room for all that it has in a tier; and taking those holds. */
int workspace_new_lease(struct workspace *workspace, enum vramp_tier tier, struct lease **lease);
void workspace_hold(struct workspace *workspace, struct lease *lease);

#endif
