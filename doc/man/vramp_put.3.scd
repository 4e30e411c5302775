vramp_put(3)

; SPDX-License-Identifier: MIT

# NAME

vramp_put, vramp_get, vramp_unhold, vramp_ticket_poll, vramp_ticket_wait,
vramp_ticket_order, vramp_ticket_close, vramp_ticket_fd,
vramp_tickets_changed - copy pages from and to an engine's own memory

# SYNOPSIS

```
#include <vramp/transfer.h>

int vramp_put(struct vramp_cache *cache,
    const struct vramp_item *items, size_t count, size_t item_size,
    const struct vramp_transfer_options *options, uint64_t *ticket);
int vramp_get(struct vramp_cache *cache,
    const struct vramp_item *items, size_t count, size_t item_size,
    const struct vramp_transfer_options *options, uint64_t *ticket);
int vramp_unhold(struct vramp_cache *cache,
    const struct vramp_key *keys, size_t count);
int vramp_ticket_poll(struct vramp_cache *cache, uint64_t ticket,
    struct vramp_ticket_info *info, int32_t *statuses);
int vramp_ticket_wait(struct vramp_cache *cache, uint64_t ticket,
    enum vramp_ticket_state state, uint32_t timeout_ms);
int vramp_ticket_order(struct vramp_cache *cache, uint64_t ticket,
    size_t items, uint64_t stream, uint32_t timeout_ms);
int vramp_ticket_close(struct vramp_cache *cache, uint64_t ticket);
int vramp_ticket_fd(struct vramp_cache *cache, int *fd);
int vramp_tickets_changed(struct vramp_cache *cache, uint64_t *tickets,
    size_t capacity, size_t *count);
```

# DESCRIPTION

An item is a key with spans of the caller's device memory, host memory or dma-bufs.
*vramp_put*() makes a sealed page of each item and sends it to the store. *vramp_get*()
copies from any page of the cache or the store. Both only submit: they give a ticket,
and touch no span before the earlier work of the options' stream has run.

An item's _parent_ is the page before it in a prefix, which is then evicted only after
it. A get's item with no spans only asks for its page. With _hold_ms_ it holds what it
finds from eviction, until a get copies the page's last byte, *vramp_unhold*() names
it, or that time has passed. Holds are counted.

A ticket becomes *VRAMP_TICKET_COPIED* when the spans are the caller's again, and
*VRAMP_TICKET_DONE* when a put's pages are stored. *vramp_ticket_poll*() gives that
state and a status for each item, and *vramp_ticket_wait*() blocks for a state.
*vramp_ticket_fd*() gives the cache's eventfd, which counts changes of state, and
*vramp_tickets_changed*() takes the open tickets that have changed.

*vramp_ticket_order*() makes a stream wait on the device for the copies of the first
_items_ items, or with 0 of all. It blocks only until those are queued or have failed.

*vramp_ticket_close*() cancels the items that have not begun, and waits for the others'
copies. Every ticket must be closed.

# ERRORS

*-EINVAL*
	An item is malformed, and none was submitted.

*-EPERM*
	The stream is being captured.

*-EBADF*
	The ticket is not an open one of this cache, or a span's descriptor is bad.

*-EACCES*
	A get's dma-buf is read-only.

*-ENOTSUP*
	A span's dma-buf cannot be mapped.

*-ETIMEDOUT*
	The state was not reached in time. The ticket stays open, and its spans borrowed.

## Statuses of items

*-EINPROGRESS*
	It has not finished.

*-ENOENT*
	A get missed, or a kept put found its page torn by a power loss and removed it.

*-EEXIST*
	The page to put is there already, and its bytes stay. A put that is not discardable
	has made it kept.

*-ENOSPC*
	It cannot be kept, or kept and held pages leave it no room.

*-ERANGE*
	The page to get has another size.

*-EBADMSG*
	The stored page was corrupt.

*-ENOBUFS*
	A discardable page was evicted before a server that had stalled took it.

*-ETIMEDOUT*
	Its copy had not begun by the deadline.

# SEE ALSO

*vramp*(7), *vramp_create*(3), _written.md_
