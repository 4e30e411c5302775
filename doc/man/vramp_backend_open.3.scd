vramp_backend_open(3)

; SPDX-License-Identifier: MIT

# NAME

vramp_backend_open - run on an accelerator of your own

# SYNOPSIS

```
#include <vramp/backend.h>

int vramp_backend_open(const struct vramp_backend *backend,
    const char *which, const struct vramp_device_options *options,
    struct vramp_device **device);
```

# DESCRIPTION

*vramp_backend_open*() makes a device of a table of operations, and hands _which_ to the
table's _open_. The result is used and closed as any other device. The table is copied,
and registered nowhere.

A shared object that exports its table as _vramp_plugin_ needs no such call: the device
name "plugin:PATH[:WHICH]" loads it with *dlopen*(3), in any program. That runs its
code, so take device names only from those who may do so.

The header states each operation's contract. A table needs:

*size, version, name*
	Its sizeof, *VRAMP_BACKEND_VERSION*, and a name for messages.

*open, close, free_bytes*
	A device's life and its free memory.

*stream_create, and the other operations on streams*
	Queues that run copies, functions and waits in order.

*event_create, and the other operations on events*
	Points in a stream, which the library pools and polls.

*reserve, unreserve, map and unmap; or allocate and deallocate*
	Device memory. With only the last two, the device reports *VRAMP_FALLBACK_NO_VMM*.

The operations _pin_, _unpin_, _settle_ and _error_message_ are optional, as all that
later releases append will be.

# ERRORS

*-ENOTSUP*
	The table has another version.

*-EINVAL*
	It lacks an operation, or sets one that this release does not know.

*-EPROTO*
	An operation gave an impossible size, a misaligned address, or a result that is no
	negative errno. Later calls on the device report this too.

*-EIO*
	The back end reported the device lost, which fails every later call.

Any other error of an operation is passed on. Three have a meaning: *-EINVAL* and
*-EPERM* from _stream_check_ refuse a stream, and *-ENOTSUP* from _stream_copy_ makes
copies come singly.

# SEE ALSO

*vramp*(7), *vramp_device_open*(3), _integration.md_, _examples/accelerator.c_
