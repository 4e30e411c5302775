vramp_status_open(3)

; SPDX-License-Identifier: MIT

# NAME

vramp_status_open, vramp_status_close, vramp_status_cache, vramp_status_owner - see the
machine's caches from outside

# SYNOPSIS

```
#include <vramp/status.h>

int vramp_status_open(const char *folder,
    struct vramp_status **status, size_t *caches);
void vramp_status_close(struct vramp_status *status);
int vramp_status_cache(const struct vramp_status *status,
    size_t index, struct vramp_status_cache *cache,
    struct vramp_stats *stats);
int vramp_status_owner(const struct vramp_status *status,
    size_t cache, size_t index, struct vramp_status_owner *owner);
```

# DESCRIPTION

A cache with a name publishes its state in a file, for its user and group.
*vramp_status_open*() reads those in _folder_, or by default in *VRAMP_STATUS_DIR* or
_/dev/shm_, once; open it again for newer figures. Strings last until
*vramp_status_close*().

*vramp_status_cache*() describes one cache and gives its counters. A cache that has
stopped or died, or whose file cannot be read, is no error: its _state_ says so.
*vramp_status_owner*() gives the holders of its memory, largest first.

# ERRORS

*-EINVAL*
	There is no cache or owner of that number.

The errors of *opendir*(3) are passed on.

# SEE ALSO

*vramp*(1), *vramp*(7), _diagnostics.md_
