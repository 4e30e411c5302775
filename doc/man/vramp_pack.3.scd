vramp_pack(3)

; SPDX-License-Identifier: MIT

# NAME

vramp_pack, vramp_packing_close, vramp_packing_info, vramp_packing_offsets,
vramp_packing_colours, vramp_packing_blame, vramp_pack_check, vramp_pack_combine - give
offsets to buffers with known lifetimes

# SYNOPSIS

```
#include <vramp/packing.h>

int vramp_pack(const struct vramp_buffer *buffers, size_t count,
    size_t buffer_size, const struct vramp_pack_options *options,
    struct vramp_packing **packing);
void vramp_packing_close(struct vramp_packing *packing);
int vramp_packing_info(const struct vramp_packing *packing,
    uint32_t colour, struct vramp_packing_info *info);
const uint64_t *vramp_packing_offsets(
    const struct vramp_packing *packing);
const uint32_t *vramp_packing_colours(
    const struct vramp_packing *packing, size_t *count);
const uint32_t *vramp_packing_blame(
    const struct vramp_packing *packing, size_t *count);
int vramp_pack_check(const struct vramp_buffer *buffers, size_t count,
    size_t buffer_size, const uint64_t *offsets, uint64_t capacity);
int vramp_pack_combine(struct vramp_temporary *temporaries,
    size_t count, size_t temporary_size, uint64_t limit);
```

# DESCRIPTION

*vramp_pack*() places buffers so that those which are live together share no byte, in
one arena for each colour. It computes on the calling thread up to a limit of work, not
of time, so an input gives the same plan everywhere. With a _capacity_ it stops at the
first plan that fits.

*vramp_packing_offsets*() gives each buffer's offset, *vramp_packing_colours*() the
colours in use, and *vramp_packing_info*() an arena's height and lower bound.
*vramp_packing_blame*() lists buffers that cannot fit together. The arrays last until
*vramp_packing_close*().

*vramp_pack_check*() verifies offsets from any source. *vramp_pack_combine*() lays
arenas that were planned apart into shared allocations.

# ERRORS

*-ENOSPC*
	It is proved that the buffers cannot fit the capacity.

*-ETIME*
	The work ran out, with neither a fit nor a proof. After this error and the one above
	there is still a packing to close, with the lowest plan found.

*-EINVAL*
	The named buffer is malformed, or the checked plan is wrong there.

*-EOVERFLOW*
	Sizes reach 2^63 bytes.

*-E2BIG*
	There are more than a million buffers or gaps.

*-ENOENT*
	No buffer has that colour.

*-ENOMEM*
	Memory ran out.

# SEE ALSO

*vramp-buffers*(5), *vramp*(7), *vramp_plan_create*(3), _packing.md_
