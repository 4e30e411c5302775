vramp_export(3)

; SPDX-License-Identifier: MIT

# NAME

vramp_export - share a page as a dma-buf

# SYNOPSIS

```
#include <vramp/dma_buf.h>

int vramp_export(struct vramp_cache *cache, struct vramp_key key,
    const struct vramp_export_options *options,
    struct vramp_dma_buf *parts, size_t capacity, size_t part_size,
    size_t *count);
```

# DESCRIPTION

*vramp_export*() describes a page that is leased or pinned on the device as descriptors,
offsets and lengths, for a NIC, another device or another process. It blocks until the
page is uploaded. The descriptors are the caller's to close.

A descriptor lets its holder read and write the page and its neighbours: out to the
system's page boundaries, or with *VRAMP_FALLBACK_NO_UDMABUF*, all of a buffer of up to
64 MiB. It is no hold and cannot be revoked, so after the lease or pin ends it shows
whichever page takes that memory. Give one only to a party that may see the whole cache.

# ERRORS

*-ENOENT*
	The key is not defined.

*-EINVAL*
	The page is not held on the device.

*-ENOTSUP*
	The device cannot export, and the message says why.

*-ERANGE*
	There are more parts than _capacity_; _count_ says how many.

*-ETIMEDOUT*
	The upload did not finish in time.

*-EMFILE*
	The process has no descriptors left.

# SEE ALSO

*vramp*(7), *vramp_acquire*(3), _drm.md_
