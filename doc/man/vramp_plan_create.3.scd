vramp_plan_create(3)

; SPDX-License-Identifier: MIT

# NAME

vramp_plan_create, vramp_plan_hold, vramp_plan_close, vramp_plan_fits, vramp_plan_info,
vramp_plan_arena, vramp_plan_heap, vramp_plan_step, vramp_plan_slot, vramp_plan_value,
vramp_plan_find - where a graph's values live, and when its weights move

# SYNOPSIS

```
#include <vramp/plan.h>

int vramp_plan_create(const struct vramp_graph *forward,
    const struct vramp_graph *backward,
    const struct vramp_plan_options *options,
    struct vramp_plan **plan);
struct vramp_plan *vramp_plan_hold(struct vramp_plan *plan);
void vramp_plan_close(struct vramp_plan *plan);
int vramp_plan_fits(const struct vramp_plan *plan,
    const struct vramp_graph *forward,
    const struct vramp_graph *backward);
int vramp_plan_info(const struct vramp_plan *plan,
    struct vramp_plan_info *info);
int vramp_plan_arena(const struct vramp_plan *plan, uint32_t colour,
    struct vramp_packing_info *info);
const struct vramp_heap *vramp_plan_heap(
    const struct vramp_plan *plan);
int vramp_plan_step(const struct vramp_plan *plan, uint32_t index,
    struct vramp_step *step);
int vramp_plan_slot(const struct vramp_plan *plan, uint32_t index,
    struct vramp_slot *slot);
int vramp_plan_value(const struct vramp_plan *plan, uint32_t value,
    uint32_t step, struct vramp_placement *placement);
int vramp_plan_find(const struct vramp_plan *plan, const char *name,
    uint32_t *value);
```

# DESCRIPTION

*vramp_plan_create*() packs the values of a forward and perhaps a backward graph into
arenas. Under a _budget_, weights that cannot stay are loaded into the arena in each
pass. A plan never changes; *vramp_plan_hold*() takes another hold on it, and
*vramp_plan_close*() drops one. *vramp_plan_fits*() says whether it also serves graphs
of other sizes.

*vramp_plan_info*() and *vramp_plan_arena*() give its sizes, and *vramp_plan_heap*() its
trace for *vramp_heap_peak*(3). *vramp_plan_find*() gives a name's number, and
*vramp_plan_value*() that value's place.

*vramp_plan_step*() lists a step's values, the loads to start there and those that it
needs, each of which *vramp_plan_slot*() describes. The header says how to run a pass
from these; *vramp_program_prepare*(3) does it for you.

# ERRORS

*-ENOSPC*
	The budget or the capacity is proved too small, or a value outgrows its slot.

*-ETIME*
	The work ran out. After these two errors of creating there is still a plan to close, the
	smallest found.

*-ENOENT*
	No value has the name.

*-EINVAL*
	Two declarations of a value or a page disagree, the graphs differ in more than sizes, or
	a number is out of range.

*-EOVERFLOW*
	The named value is too large.

*-E2BIG*
	There are more than *VRAMP_MAX_BUFFERS* slots.

*-ENOMEM*
	Memory ran out.

# SEE ALSO

*vramp*(7), *vramp_graph_create*(3), *vramp_pack*(3), _planning.md_
