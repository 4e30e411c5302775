/* SPDX-License-Identifier: MIT */
/*
 * A workspace is what a program has on the device: room that it lays out itself, pinned pages
 * beside it, and deliveries, which load a page to a set offset in the room. One thread at a time
 * uses a workspace, and calls these without the lock.
 */
#ifndef CACHE_WORKSPACE_H
#define CACHE_WORKSPACE_H

#include <stdbool.h>
#include <vramp/cache.h>

struct workspace;

/* What the program takes a page to be. Its name outlives the workspace. */
struct expected_page {
	const char *name;
	struct vramp_key key;
	uint64_t bytes;
	uint64_t alignment;
	uint64_t offset; /* of a delivery */
};

struct workspace_shape {
	const char *owner;
	uint64_t bytes;
	uint64_t alignment;
	const struct expected_page *pinned;
	const struct expected_page *deliveries; /* known by index; those with no name are unused */
	size_t pinned_count;
	size_t delivery_count;
};

/*
 * Takes the room and the pins together, or neither, and fails as vramp_pin() does. -EINVAL: a page
 * is not as expected. `addresses` receives those of the pinned pages, and then the room's.
 */
int workspace_open(struct vramp_cache *cache, const struct workspace_shape *shape,
		   uint32_t timeout_ms, uint64_t *addresses, struct workspace **opened);
/* Outside a pass. It does not block: the memory is free once the work on it has run. */
void workspace_close(struct workspace *workspace);

/*
 * Begins a pass, ordered after the one before. The `carried` deliveries are started, unless the
 * last pass left them in place.
 */
int workspace_begin(struct workspace *workspace, uint64_t stream, uint32_t timeout_ms,
		    const uint32_t *carried, size_t count);
/* 0, or the device's error. It takes no lock. */
int workspace_check(const struct workspace *workspace);
/* The deliveries start once the work queued on the stream so far has run. It does not block. */
int workspace_start(struct workspace *workspace, const uint32_t *deliveries, size_t count);
/* Blocks until their uploads are queued, and orders the stream after them. */
int workspace_need(struct workspace *workspace, const uint32_t *deliveries, size_t count);
/*
 * `complete`: the pass has started what the next one carries. On failure it goes on; a failed
 * device is no failure here.
 */
int workspace_end(struct workspace *workspace, bool complete);

#endif
