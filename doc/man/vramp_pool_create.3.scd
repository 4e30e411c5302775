vramp_pool_create(3)

; SPDX-License-Identifier: MIT

# NAME

vramp_pool_create, vramp_pool_resize, vramp_pool_destroy, vramp_pool_info - equal slots
inside the device budget

# SYNOPSIS

```
#include <vramp/pool.h>

int vramp_pool_create(struct vramp_cache *cache, uint64_t slot_bytes,
    uint32_t slots, const struct vramp_pool_options *options,
    uint32_t *pool);
int vramp_pool_resize(struct vramp_cache *cache, uint32_t pool,
    uint32_t slots);
int vramp_pool_destroy(struct vramp_cache *cache, uint32_t pool);
int vramp_pool_info(struct vramp_cache *cache, uint32_t pool,
    struct vramp_pool_info *info);
```

# DESCRIPTION

*vramp_pool_create*() sets slots aside, evicting and blocking as *vramp_acquire*(3)
does. A page that is defined with the pool takes one slot, and competes only with the
pool's other pages. *vramp_pool_info*() gives _base_ and _stride_, which a grouped
kernel needs beside the slot numbers from an acquire.

*vramp_pool_resize*() evicts the pool's pages and takes room anew, so the base may
change. With no slots it holds no room. *vramp_pool_destroy*() ends a pool. Both block
for the work of released leases.

# ERRORS

*-ENOSPC*
	The slots cannot fit the budget.

*-EBADF*
	The number, here or in a page's options, is no pool of this cache.

*-EBUSY*
	A page of the pool to resize is held, the pool to destroy still has pages, or another
	thread is resizing it.

*-ETIMEDOUT*
	Holders did not make room in time.

# SEE ALSO

*vramp*(7), *vramp_define*(3), _cache.md_
