vramp_acquire(3)

; SPDX-License-Identifier: MIT

# NAME

vramp_acquire, vramp_lease_use, vramp_release, vramp_release_later, vramp_pin,
vramp_unpin, vramp_unpin_later - hold pages on the device

# SYNOPSIS

```
#include <vramp/lease.h>

int vramp_acquire(struct vramp_cache *cache,
    const struct vramp_key *keys, size_t count,
    const struct vramp_acquire_options *options, uint64_t *lease,
    uint64_t *addresses);
int vramp_lease_use(struct vramp_cache *cache, uint64_t lease,
    uint64_t stream);
int vramp_release(struct vramp_cache *cache, uint64_t lease);
int vramp_release_later(struct vramp_cache *cache, uint64_t lease);
int vramp_pin(struct vramp_cache *cache, const struct vramp_key *keys,
    size_t count, const struct vramp_pin_options *options,
    uint64_t *addresses);
int vramp_unpin(struct vramp_cache *cache,
    const struct vramp_key *keys, size_t count,
    const struct vramp_pin_options *options);
int vramp_unpin_later(struct vramp_cache *cache,
    const struct vramp_key *keys, size_t count,
    const struct vramp_pin_options *options);
```

# DESCRIPTION

*vramp_acquire*() holds all of the pages or none, and gives their addresses and a lease.
It blocks for room and for reads, queues the uploads, and makes the options' stream wait
for them. Waiters are served oldest first. *VRAMP_ACQUIRE_ONCE* marks what it loads as
the first to go, and *VRAMP_ACQUIRE_WRITE* takes written pages exclusively.

With _loading_ in its options it blocks only for room, so that work on the pages that are
there can run while the others load. It sets a byte for each page: 0 if it may be used at
once, and 1 if only after *vramp_lease_use*(). A lease with a written page waits as usual.

*vramp_lease_use*() lets a stream use all of the lease. It blocks for the reads that are
still running, and makes the stream wait for the uploads. If a load has failed, it gives
that error from then on, and the lease must still be released.

*vramp_release*() ends a lease without waiting: the pages stay until the work queued so
far on each of its streams has run.

*vramp_release_later*() is for callers that cannot try again, such as finalisers. Where
*vramp_release*() would fail and leave the lease held, as during a capture, it succeeds,
and the cache releases the lease in the first later call that can. The lease's streams
must exist until then.

*vramp_pin*() keeps pages at fixed addresses in either tier, and blocks until their
bytes are there, so that any stream or captured graph may read them. Pins are counted
for each _owner_, and *vramp_unpin*() undoes one for each key. *vramp_unpin_later*() also
succeeds while its stream is being captured, as *vramp_release_later*() does.

# ERRORS

*-ENOENT*
	A key is not defined, or its written page was discarded.

*-ENOSPC*
	The pages can never fit the budget beside its pins. Nothing was evicted.

*-ETIMEDOUT*, *-EAGAIN*
	The deadline passed, or *VRAMP_NO_WAIT* was given. The message names the holders, and
	loads go on.

*-EPERM*
	A stream is being captured, or is another thread's own. A lease to release stays held.

*-ESTALE*
	A source file has changed.

*-EIO*
	A read or the device failed.

*-ENODATA*
	A written page has no bytes yet.

*-EBADMSG*
	Its stored copy is corrupt.

*-EROFS*
	A page to write is read-only.

*-EBUSY*
	A page to write is pinned.

*-EBADF*
	The lease is not a live one of this cache.

*-EINVAL*
	The owner has no such pin to undo.

# SEE ALSO

*vramp*(7), *vramp_define*(3), _cache.md_, _examples/page.c_
