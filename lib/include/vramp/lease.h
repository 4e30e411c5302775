/* SPDX-License-Identifier: MIT */
/* Holding pages in place: leases for a step of work, pins for longer. */
#ifndef VRAMP_LEASE_H
#define VRAMP_LEASE_H

#include <vramp/cache.h>

/* The longest name of a holder, in bytes. */
#define VRAMP_OWNER_MAX 47

enum vramp_acquire_flag {
	/* Not a sign of reuse: pages that this loads are the first to go. */
	VRAMP_ACQUIRE_ONCE = 1 << 0,
	/* An exclusive lease on pages from vramp_create(), to change their bytes. */
	VRAMP_ACQUIRE_WRITE = 1 << 1,
};

struct vramp_acquire_options {
	uint32_t size;
	uint32_t flags;
	uint64_t stream;
	const char *owner;   /* named when another call fails for want of these pages' room */
	uint32_t *slots;     /* if set, receives each page's slot in its pool, or VRAMP_NO_SLOT */
	uint32_t timeout_ms; /* for room, loads and fences together */
	uint32_t reserved;
	/*
	 * If set, the call waits only for room. This receives 0 for each page that may be used at
	 * once, and 1 for each that may be used after vramp_lease_use().
	 */
	uint8_t *loading;
};

/*
 * Holds all of the pages on the device, or none. Blocks for room and for reads from their sources,
 * then orders the stream after their uploads. Waiters are served oldest first, but a thread that
 * holds a lease goes ahead, since they may be waiting for it. `addresses` may be NULL. A lease is
 * never 0.
 * -ENOENT: a key is not defined. -ENOSPC: the pages cannot fit the budget, or between its pins;
 * nothing was evicted. -ETIMEDOUT, -EAGAIN: the message names the holders; loads go on.
 * -EPERM: the stream is being captured. -ESTALE: a source changed. -EIO: a read or the device
 * failed.
 * Written pages order the stream after earlier writers too, and a writer after earlier readers.
 * -ENOENT: one was discarded. -ENODATA: it was never written. -EBADMSG: its stored copy is corrupt.
 * -EROFS: a page to write is read-only. -EBUSY: it is pinned.
 */
VRAMP_API int vramp_acquire(struct vramp_cache *cache, const struct vramp_key *keys, size_t count,
			    const struct vramp_acquire_options *options, uint64_t *lease,
			    uint64_t *addresses);

/*
 * Orders a stream after the lease's uploads, and makes the release cover it too. It first blocks
 * for pages that are still loading, and gives their errors as vramp_acquire() does; the lease then
 * stays held.
 */
VRAMP_API int vramp_lease_use(struct vramp_cache *cache, uint64_t lease, uint64_t stream);

/*
 * Ends a lease. Its pages stay in place until the work queued so far on each of its streams has
 * run, so the streams must still exist.
 * -EBADF: not a live lease of this cache. -EPERM: a stream is being captured, or is another
 * thread's own; the lease stays held.
 */
VRAMP_API int vramp_release(struct vramp_cache *cache, uint64_t lease);

/*
 * For callers that cannot try again, such as finalisers. Where vramp_release() would leave the
 * lease held, this gives it to the cache, which releases it in the first later call that can. Its
 * streams must exist until then. -EBADF.
 */
VRAMP_API int vramp_release_later(struct vramp_cache *cache, uint64_t lease);

struct vramp_pin_options {
	uint32_t size;
	uint32_t tier;	   /* enum vramp_tier */
	const char *owner; /* pins are counted for each owner */
	uint64_t stream;   /* for unpinning: the work that the pages must outlast */
	uint32_t timeout_ms;
	uint32_t reserved;
};

/*
 * Keeps pages at fixed addresses in a tier, all or none. Blocks until the bytes are there, so any
 * stream or captured graph may use them. For the host tier the addresses are pointers. Fails as
 * vramp_acquire() does.
 */
VRAMP_API int vramp_pin(struct vramp_cache *cache, const struct vramp_key *keys, size_t count,
			const struct vramp_pin_options *options, uint64_t *addresses);

/* Undoes one pin for each key, all or none. -EINVAL: the owner has no such pin. */
VRAMP_API int vramp_unpin(struct vramp_cache *cache, const struct vramp_key *keys, size_t count,
			  const struct vramp_pin_options *options);

/* The same, but a stream that is being captured is no error: as vramp_release_later(). */
VRAMP_API int vramp_unpin_later(struct vramp_cache *cache, const struct vramp_key *keys,
				size_t count, const struct vramp_pin_options *options);

#endif
