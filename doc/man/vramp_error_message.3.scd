vramp_error_message(3)

; SPDX-License-Identifier: MIT

# NAME

vramp_error_message, vramp_version, vramp_available_memory, vramp_key_from - errors, the release, host memory, and keys

# SYNOPSIS

```
#include <vramp/common.h>

const char *vramp_version(void);
const char *vramp_error_message(void);
uint64_t vramp_available_memory(void);
struct vramp_key vramp_key_from(const void *data, size_t bytes);
```

# DESCRIPTION

*vramp_error_message*() says why the calling thread's last failed call failed, with the
figures involved and a remedy where there is one. The text is for people, and may change
between releases. Copy it before the thread's next call if it is to be kept.

*vramp_version*() gives the release of the library that is loaded, such as "0.1.0".

*vramp_available_memory*() gives the bytes of host memory that the process could take now. That
is the least of the system's *MemAvailable* and of what the process's cgroup, and each visible
one above it, has left under *memory.max* and *memory.high*, or *memory.limit_in_bytes* in
version 1. The page cache counts as free. It is also no more than the process has left under
*RLIMIT_DATA* and *RLIMIT_AS*. It gives *VRAMP_NO_LIMIT* where nothing says.

*vramp_key_from*() makes a key of any bytes. It is their XXH3-128 with seed 0 in every
release, so keys may be stored and shared between machines. Any other 128 bits are a
valid key too.

# ERRORS

These functions cannot fail.

# SEE ALSO

*vramp*(7)
