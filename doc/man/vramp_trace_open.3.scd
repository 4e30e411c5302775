vramp_trace_open(3)

; SPDX-License-Identifier: MIT

# NAME

vramp_trace_open, vramp_trace_close, vramp_trace_info, vramp_trace_page,
vramp_trace_read, vramp_trace_rewind, vramp_trace_kind_name,
vramp_trace_reason_name - read what a cache recorded

# SYNOPSIS

```
#include <vramp/trace.h>

int vramp_trace_open(const char *path, struct vramp_trace **trace);
void vramp_trace_close(struct vramp_trace *trace);
int vramp_trace_info(const struct vramp_trace *trace,
    struct vramp_trace_info *info);
int vramp_trace_page(const struct vramp_trace *trace, uint32_t page,
    struct vramp_trace_page *result);
int vramp_trace_read(struct vramp_trace *trace,
    struct vramp_trace_event *events, size_t capacity,
    size_t event_size, size_t *count);
int vramp_trace_rewind(struct vramp_trace *trace);
const char *vramp_trace_kind_name(uint32_t kind);
const char *vramp_trace_reason_name(uint32_t reason);
```

# DESCRIPTION

*vramp_trace_open*() takes a trace as it is now, whether its writer has closed, died or
still runs. A damaged one is read up to the fault, which *vramp_trace_info*() reports
beside the counts. Strings last until *vramp_trace_close*(), and are the writer's own
bytes: escape them before showing them.

*vramp_trace_read*() gives the next events, and a _count_ of 0 at the end.
*vramp_trace_rewind*() starts again. An event names its page by a number, for
*vramp_trace_page*() to describe. *vramp_trace_kind_name*() and
*vramp_trace_reason_name*() give a word for each kind and reason, or NULL.

These block on the file, and a reader is for one thread at a time.

# ERRORS

*-ENOTSUP*
	The trace's version is newer than this library.

*-EBADMSG*
	The file is no trace, or its header is cut or damaged.

*-EIO*
	It changed while being read, or could not be read.

# SEE ALSO

*vramp*(1), *vramp-trace*(5), *vramp*(7), _diagnostics.md_
