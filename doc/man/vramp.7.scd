vramp(7)

; SPDX-License-Identifier: MIT

# NAME

vramp - a pager for GPU memory

# SYNOPSIS

```
#include <vramp/vramp.h>

cc program.c $(pkg-config --cflags --libs vramp)
```

# DESCRIPTION

vramp runs a working set larger than a GPU's memory inside an exact budget of bytes. A
_page_ is a key with bytes, which come from files or memory or are written by kernels. A
_cache_ keeps pages in two tiers, the device and pinned host memory, and perhaps in a
store beyond them. A _lease_ holds pages at fixed addresses for the work on a stream,
and a _pin_ holds them for longer.

## Families of functions

*vramp_device_open*(3), *vramp_backend_open*(3)
	Devices and streams, and accelerators of your own.

*vramp_file_open*(3), *vramp_model_open*(3)
	Sources of pages.

*vramp_cache_open*(3), *vramp_define*(3), *vramp_acquire*(3)
	Caches, read-only pages, leases and pins.

*vramp_pool_create*(3), *vramp_group_add*(3)
	Equal slots, and pages that belong together.

*vramp_pass_begin*(3)
	Learning an order, and sharing the budgets.

*vramp_create*(3), *vramp_put*(3), *vramp_store_open*(3)
	Written pages, and where they are kept.

*vramp_export*(3)
	Pages as dma-bufs.

*vramp_graph_create*(3), *vramp_pack*(3), *vramp_plan_create*(3), *vramp_program_prepare*(3)
	Planning a graph's memory, and running the plan.

*vramp_status_open*(3), *vramp_trace_open*(3), *vramp_heap_create*(3), *vramp_replay_open*(3)
	Explaining a run, and trying other budgets on it.

*vramp_error_message*(3)
	Errors, the release, and keys.

## Conventions

A function that gives an int gives 0 or a negative errno, and leaves the cause for
*vramp_error_message*(3). The library never prints, exits, or aborts on a caller's
input.

A struct that starts with _size_ needs its sizeof there, whether it is read or filled.
An array of structs comes with the size of an element. Options may be NULL, and a field
left at zero takes its default. The headers describe each field.

Since zero is the default, any budget or capacity takes *VRAMP_NO_BUDGET* for no bytes and
*VRAMP_NO_LIMIT* for no limit, and a call's _timeout_ms_ takes *VRAMP_NO_WAIT*. A call on a cache
that names no timeout has the cache's.

Strings and arrays are copied, and calls are safe from any thread, unless a page says
otherwise. A failed opening leaves the handle NULL, and closing NULL does nothing. No call
may use a handle that is being closed.

In C++, write _struct vramp_stats_ and the like in full, as with _struct stat_: some structs
share the name of the function that fills them.

# ERRORS

Any function may give these, beside those on its own page.

*-EINVAL*
	A pointer is NULL, an index is out of range, a size is wrong, or an unknown flag or
	field is set.

*-E2BIG*
	A count or a size passes a limit, which the message gives.

*-EBADMSG*
	A file is damaged, or of another kind.

*-ENOTSUP*
	A version is newer than this library, or the build or the device lacks the feature.

*-ENOMEM*
	Memory ran out.

*-EIO*
	The device has failed, which lasts until it is closed.

*-EAGAIN*
	The call would wait, and its _timeout_ms_ is *VRAMP_NO_WAIT*.

*-ECHILD*
	The device or cache was opened before a *fork*(2), and stays with the parent.

# ENVIRONMENT

*VRAMP_TRACE*
	A file for caches to record their events in. See *vramp-trace*(5).

*VRAMP_TRACE_RING*
	A size that keeps that file to its newest events.

*VRAMP_NO_BATCH_COPY*, *VRAMP_NO_SCATTER_KERNEL*, *VRAMP_NO_VMM*
	Set to 1, each turns off a fast path of the devices opened from then on: copies in
	batches of any kind, the kernel for small pieces, and virtual memory management.

*VRAMP_STATUS_DIR*
	Where named caches publish their state; _/dev/shm_ by default, and nowhere if it is
	empty.

# FILES

The pages that end in _.md_, and the examples, are installed in _share/doc/vramp_.

# SEE ALSO

*vramp*(1), *vramp-buffers*(5), *vramp-graph*(5), *vramp-store*(5), *vramp-trace*(5),
_cache.md_, _integration.md_, _deployment.md_
