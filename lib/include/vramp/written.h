/* SPDX-License-Identifier: MIT */
/*
 * Pages that are written on the device. Eviction takes them to the host tier and on to the cache's
 * store, and an acquire brings them back.
 */
#ifndef VRAMP_WRITTEN_H
#define VRAMP_WRITTEN_H

#include <vramp/page.h>

/* The newest keys that vramp_discarded() can still give. */
#define VRAMP_MAX_DISCARDED 65536

/*
 * Makes a page with no bytes yet: the first lease with VRAMP_ACQUIRE_WRITE finds anything in it.
 * Unless it is VRAMP_PAGE_DISCARDABLE it is kept until it is forgotten, so all such pages together
 * must fit one tier, or the folder of the store. Under VRAMP_NO_LIMIT it may block.
 * -EEXIST: the cache or its folder has the key. -ENOSPC.
 */
VRAMP_API int vramp_create(struct vramp_cache *cache, struct vramp_key key, uint64_t bytes,
			   const struct vramp_page_options *options);

/*
 * Makes a written page read-only for good, and sends it to the store once its writer's work ends.
 * -ENOENT. -EBUSY: its write lease is still held. -ENODATA: it was never written.
 */
VRAMP_API int vramp_seal(struct vramp_cache *cache, struct vramp_key key);

/*
 * Blocks until every page that has been put or written is in the store, and a folder has made it
 * durable. A kept page's write lease is waited for. A server takes only sealed and put pages, and
 * must have removed the forgotten ones. Writes that failed are tried again. -ENOTSUP: there is no
 * store. -ETIMEDOUT, or the first error of the store's: the message names the pages.
 */
VRAMP_API int vramp_flush(struct vramp_cache *cache, uint32_t timeout_ms);

/*
 * Forgets every discardable written page, and empties the store of all but a folder's kept pages,
 * whoever stored them. It first waits for the puts and gets of those pages. -EBUSY: one is leased
 * or pinned. -ETIMEDOUT, or the store's error: some may be left, so call it again.
 */
VRAMP_API int vramp_reset(struct vramp_cache *cache, uint32_t timeout_ms);

/*
 * Gives the size of each page, of any kind: one that was found in a store has a size that the
 * caller may not know. Does not count as a use. -ENOENT.
 */
VRAMP_API int vramp_page_bytes(struct vramp_cache *cache, const struct vramp_key *keys,
			       size_t count, uint64_t *bytes);

/*
 * Takes up to `capacity` keys, oldest first, from the queue of pages whose last copy was dropped.
 * `missed`, if given, receives how many have fallen off the queue since the last call.
 */
VRAMP_API int vramp_discarded(struct vramp_cache *cache, struct vramp_key *keys, size_t capacity,
			      size_t *count, uint64_t *missed);

#endif
