vramp_pass_begin(3)

; SPDX-License-Identifier: MIT

# NAME

vramp_pass_begin, vramp_pass_expect, vramp_pass_reset, vramp_pass_widen,
vramp_share_budget, vramp_grow_host - learn an order, and share the budgets

# SYNOPSIS

```
#include <vramp/pass.h>

int vramp_pass_begin(struct vramp_cache *cache, uint32_t model,
    uint32_t *change);
int vramp_pass_expect(struct vramp_cache *cache, uint32_t model,
    const struct vramp_key *keys, const size_t *step_sizes,
    size_t steps);
int vramp_pass_reset(struct vramp_cache *cache);
int vramp_pass_widen(struct vramp_cache *cache, uint64_t most_bytes);
int vramp_share_budget(struct vramp_cache *cache,
    const struct vramp_expert_layer *layers, size_t count,
    size_t layer_size, const struct vramp_share_options *options,
    uint32_t *pools);
int vramp_grow_host(struct vramp_cache *cache, uint64_t ceiling);
```

# DESCRIPTION

*vramp_pass_begin*() marks the start of a pass of one of the cache's models, which the
caller numbers from 0. All acquires from one such call to the model's next are a loop,
and the first loop becomes the order, as with *vramp_set_order*(3). Written pages,
pages of pools and acquires with *VRAMP_ACQUIRE_ONCE* are left out. Only the policy
_schedule_ learns; under another, the call changes nothing.

A loop departs from the order when its set of pages, pinned ones aside, is another, or
it uses them another number of times. The same departure twice in a row ends the order,
and the next loop is learnt. Each later change takes twice as many, up to 64.

Models that take turns pass by pass share a loop. Any other is a phase, whose order is
remembered and resumed when its next pass begins. Pages of the resting phases stay as
far as the running one gains nothing from their room, and its last pass loads the next
one's first pages.

_change_, which may be NULL, receives one of these. Each change is told once.

*VRAMP_ORDER_SAME*
	Nothing has changed.

*VRAMP_ORDER_NEW*
	The order or the device budget is new, or a phase has begun to repeat. The caller may
	pin the pages that *vramp_order_keeps*(3) names, and stop acquiring them. They are
	placed best once the work of released leases has run.

*VRAMP_ORDER_ENDED*
	The order has ended, or another phase needs the room. The caller should unpin
	those, and acquire them again.

*vramp_pass_expect*() says what a model's first pass will probably acquire, with
arguments as for *vramp_set_order*(3). The steps may be in any order. That pass then
leaves the pages resident that its order will keep. Call it again when the model's pages
have changed: it replaces what was learnt, unless the model's phase is the one that runs.

*vramp_pass_reset*() ends the order and drops what was recorded. No
*VRAMP_ORDER_ENDED* follows it.

*vramp_pass_widen*() is for a caller that acquires several steps at once, as many as half
of the window holds. From the next split on, the window of a loop of 96 steps or more is a
tenth of what is over the budget, up to 4% of the loop, if that is no more than
_most_bytes_. That holds what two layers stream, and each pass uploads so much more. The
default is 0. It has no effect among phases.

*vramp_share_budget*() creates pools in what _dense_bytes_ leaves of the device budget,
and gives the pool of each layer in _pools_. Layers whose experts are of one size share
pools. If the dense pages do not fit, the pools get the experts that a token chooses in
one layer, as far as that leaves _step_bytes_ free. The pools lie together at the low
end, around pins and live leases. Only the pages in their way are moved, or evicted into
the host tier as by a shrink. It blocks for released leases' work, and as
*vramp_pool_create*(3) does. A failure leaves no pool.

With *VRAMP_SHARE_RESIZE* in the options' _flags_, _pools_ holds an earlier call's result
for layers with experts of the same sizes. Each layer keeps its pool, which loses its slots
as in *vramp_pool_resize*(3) and gets at least one anew. Acquires of its pages fail
meanwhile. To lower the budget, first resize each pool to 0 slots. Whatever the result,
_pools_ is unchanged, and their pages stay defined and in the host tier. Bad arguments and
too small a budget change nothing. After another failure any of the pools may have no
slots: call again, or destroy them.

A layer gives _expert_bytes_, its number of _experts_, how many a token has _chosen_ (1 by
default), and a _label_ for messages. In the options, _dense_bytes_ is the size of the pages
outside pools that every pass reads, and _step_bytes_ the most of those that are held at
once. Past _ample_slots_, layers are divided among several pools, and no pool has more than
_most_slots_; 0 turns either off. A tight budget or those two may leave a pool fewer slots
than a token chooses, so read them with *vramp_pool_info*(3).

*vramp_grow_host*() raises the host budget, at most to _ceiling_, until reads have their
staging and the tier holds what the order streams, what other phases will load, and every page
of a pool. It blocks as *vramp_set_budget*(3) does. In a smaller tier the order comes
first, and a page that leaves its pool is copied down in place of one that has entered. A cache
with one tier is left as it is.

# ERRORS

*-EINVAL*
	A layer has no experts, experts of no bytes, or fewer than a token chooses; or a pool
	to resize has slots of another size than its layer's experts.

*-ENOENT*
	An expected key is not defined.

*-EBADF*, *-EBUSY*
	A pool to resize does not exist, or one of its pages is leased or pinned.

*-E2BIG*
	_model_ is *VRAMP_MAX_MODELS* or more, the layers have over 2^24 experts, or an
	expert has over 512 GiB.

*-ENOSPC*
	There is no room for _step_bytes_ and one expert of each size, or in a resize one
	slot in each pool.

*-ENOMEM*
	The host budget is not to be had. The old one stands.

# SEE ALSO

*vramp*(7), *vramp_acquire*(3), *vramp_define*(3), *vramp_pool_create*(3), _cache.md_
