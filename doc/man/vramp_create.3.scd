vramp_create(3)

; SPDX-License-Identifier: MIT

# NAME

vramp_create, vramp_seal, vramp_flush, vramp_reset, vramp_discarded,
vramp_page_bytes - pages that kernels write

# SYNOPSIS

```
#include <vramp/written.h>

int vramp_create(struct vramp_cache *cache, struct vramp_key key,
    uint64_t bytes, const struct vramp_page_options *options);
int vramp_seal(struct vramp_cache *cache, struct vramp_key key);
int vramp_flush(struct vramp_cache *cache, uint32_t timeout_ms);
int vramp_reset(struct vramp_cache *cache, uint32_t timeout_ms);
int vramp_discarded(struct vramp_cache *cache, struct vramp_key *keys,
    size_t capacity, size_t *count, uint64_t *missed);
int vramp_page_bytes(struct vramp_cache *cache,
    const struct vramp_key *keys, size_t count, uint64_t *bytes);
```

# DESCRIPTION

*vramp_create*() makes a page with no bytes yet, for a lease with *VRAMP_ACQUIRE_WRITE*
to fill. Eviction takes it to the host tier and on to the store. It is kept until it is
forgotten, unless it is *VRAMP_PAGE_DISCARDABLE*.

*vramp_seal*() makes it read-only for good, and sends it to the store. *vramp_flush*()
blocks until all that was put or written is stored, and in a folder durable. It waits for
a kept page's write lease, and for a server to remove forgotten pages.

*vramp_reset*() waits for the puts and gets of discardable pages, and forgets all such
pages. It empties the store too, whoever filled it, but for a folder's kept pages.

*vramp_discarded*() takes the keys of pages whose last copy was dropped, oldest first,
and counts in _missed_ those that fell off its queue.

*vramp_page_bytes*() gives the size of each page, such as one that an earlier process
stored.

# ERRORS

*-EEXIST*
	The cache or its folder has the key.

*-ENOSPC*
	The kept pages would no longer fit one tier, or the folder.

*-ENOENT*
	There is no such page.

*-EBUSY*
	Its write lease is still held, or a page to reset is leased or pinned.

*-ENODATA*
	It was never written.

*-ENOTSUP*
	There is no store to flush to.

*-ETIMEDOUT*
	The flush or the reset did not finish in time.

A flush also gives the first error of the store's. Its message names the pages.

# SEE ALSO

*vramp*(7), *vramp_acquire*(3), *vramp_put*(3), _written.md_
