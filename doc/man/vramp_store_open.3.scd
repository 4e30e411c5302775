vramp_store_open(3)

; SPDX-License-Identifier: MIT

# NAME

vramp_store_open, vramp_store_close, vramp_store_info, vramp_store_page,
vramp_store_check, vramp_store_clear - look into a folder store, or empty it

# SYNOPSIS

```
#include <vramp/store.h>

int vramp_store_open(const char *path, struct vramp_store **store);
void vramp_store_close(struct vramp_store *store);
int vramp_store_info(const struct vramp_store *store,
    struct vramp_store_info *info);
int vramp_store_page(const struct vramp_store *store, uint64_t index,
    struct vramp_store_page *page);
int vramp_store_check(const struct vramp_store *store,
    uint64_t index);
int vramp_store_clear(const char *path);
```

# DESCRIPTION

*vramp_store_open*() reads a store's index as it is now. It needs no namespace, changes
nothing, and may run beside the caches that write there. *vramp_store_close*() frees it.

*vramp_store_info*() gives the namespace, the budget and the counts.
*vramp_store_page*() gives a page's key and size and whether it is kept, by its place in
the order of writing. *vramp_store_check*() reads that page from the disk, and
compares its checksum.

*vramp_store_clear*() durably drops every page, kept ones too. The namespace and the
budget stay.

# ERRORS

*-ENOENT*
	There is no store at the path, or a writer has since removed the page.

*-EBUSY*
	A cache has the store open, so it cannot be cleared.

*-ETIMEDOUT*
	Clearing has waited 10 seconds for a process that was stopped while it changed the
	index.

*-ENOTSUP*
	The format is newer than this library.

*-EBADMSG*
	The header or the page is corrupt.

*-ENODATA*
	A power loss tore the page, which a cache takes for absent.

*-EINVAL*
	There are not that many pages.

# SEE ALSO

*vramp*(1), *vramp-store*(5), *vramp*(7), _store.md_
