vramp_heap_create(3)

; SPDX-License-Identifier: MIT

# NAME

vramp_heap_create, vramp_heap_close, vramp_heap_add_allocation, vramp_heap_add_buffer,
vramp_heap_record, vramp_heap_add_packing, vramp_heap_info, vramp_heap_allocation,
vramp_heap_buffer, vramp_heap_event, vramp_heap_peak, vramp_peak_close, vramp_peak_info,
vramp_peak_buffers - heap traces and their peaks

# SYNOPSIS

```
#include <vramp/peak.h>

int vramp_heap_create(struct vramp_heap **heap);
void vramp_heap_close(struct vramp_heap *heap);
int vramp_heap_add_allocation(struct vramp_heap *heap,
    const struct vramp_allocation *allocation, uint32_t *index);
int vramp_heap_add_buffer(struct vramp_heap *heap,
    const struct vramp_heap_buffer *buffer, uint32_t *index);
int vramp_heap_record(struct vramp_heap *heap,
    const struct vramp_heap_event *event);
int vramp_heap_add_packing(struct vramp_heap *heap,
    const struct vramp_buffer *buffers, size_t count,
    size_t buffer_size, const struct vramp_packing *packing);
int vramp_heap_info(const struct vramp_heap *heap,
    struct vramp_heap_info *info);
int vramp_heap_allocation(const struct vramp_heap *heap,
    uint32_t index, struct vramp_allocation *allocation);
int vramp_heap_buffer(const struct vramp_heap *heap, uint32_t index,
    struct vramp_heap_buffer *buffer);
int vramp_heap_event(const struct vramp_heap *heap, uint32_t index,
    struct vramp_heap_event *event);
int vramp_heap_peak(const struct vramp_heap *heap,
    const struct vramp_peak_options *options,
    struct vramp_peak **peak);
void vramp_peak_close(struct vramp_peak *peak);
int vramp_peak_info(const struct vramp_peak *peak,
    struct vramp_peak_info *info);
const struct vramp_peak_buffer *vramp_peak_buffers(
    const struct vramp_peak *peak, size_t *count);
```

# DESCRIPTION

*vramp_heap_create*() starts a trace, and *vramp_heap_close*() frees it.
*vramp_heap_add_allocation*() adds memory taken from the system, and
*vramp_heap_add_buffer*() a buffer inside that. *vramp_heap_record*() starts or ends a
buffer; buffers that share count once. *vramp_heap_add_packing*() adds all three for a
packing.

*vramp_heap_info*() gives the counts, and *vramp_heap_allocation*(),
*vramp_heap_buffer*() and *vramp_heap_event*() read the items back.

*vramp_heap_peak*() replays the events, and finds the earliest maximum of a colour or an
allocation. *vramp_peak_info*() gives its bytes and the fragmentation.
*vramp_peak_buffers*() gives what is live there, largest first, until
*vramp_peak_close*().

One thread builds a heap. Any may query it while it does not change.

# ERRORS

*-EINVAL*
	A number is out of range, or a buffer starts twice, ends while not live, or shares with
	one that it cannot.

*-E2BIG*
	The heap has 2^32 - 1 items of that kind.

*-EOVERFLOW*
	Live bytes reach 2^63.

*-ENOMEM*
	Memory ran out.

# SEE ALSO

*vramp*(1), *vramp*(7), _planning.md_
