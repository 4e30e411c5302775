/* SPDX-License-Identifier: MIT */
/* Models that run in passes: learning the order of their pages, and sharing the budgets. */
#ifndef VRAMP_PASS_H
#define VRAMP_PASS_H

#include <vramp/cache.h>

#define VRAMP_MAX_MODELS 4096

/* A caller that pins nothing may ignore it. */
enum vramp_order_change {
	VRAMP_ORDER_SAME,
	VRAMP_ORDER_NEW,   /* or its budget is: pin what vramp_order_keeps() names */
	VRAMP_ORDER_ENDED, /* unpin those, and acquire them again, so that the next one has them */
};

/*
 * Marks the start of a pass of one of the cache's models, which the caller numbers from 0. All
 * acquires from one such call to the model's next are a loop, and the first loop becomes the order,
 * as with vramp_set_order(). A departure that keeps coming ends the order, and the next is learnt.
 * Models that do not take turns pass by pass are phases: each has its own order, which is resumed.
 * Pinned pages need not be acquired. Written and pooled pages and VRAMP_ACQUIRE_ONCE are left out.
 * `change` may be NULL. Each change is told once, to the call of whichever model comes first.
 */
VRAMP_API int vramp_pass_begin(struct vramp_cache *cache, uint32_t model, uint32_t *change);

/*
 * Says what a model's first pass will probably acquire, given as to vramp_set_order(), so that the
 * pass leaves the pages resident that its order will keep. The steps may be in any order. It
 * replaces what was learnt of the model, unless its phase is the one that runs. -ENOENT.
 */
VRAMP_API int vramp_pass_expect(struct vramp_cache *cache, uint32_t model,
				const struct vramp_key *keys, const size_t *step_sizes,
				size_t steps);

/* Ends the order and drops what was recorded, for when a model comes or goes. */
VRAMP_API int vramp_pass_reset(struct vramp_cache *cache);

/*
 * For a caller that acquires several steps at once, as many as half of the window holds. From the
 * next split on, a deep loop's window holds what two of its layers stream, if that takes no more
 * than `most_bytes`. Each pass uploads so much more. The default is 0, and phases are left alone.
 */
VRAMP_API int vramp_pass_widen(struct vramp_cache *cache, uint64_t most_bytes);

/* A layer of a mixture of experts, in which each expert is to be a page. */
struct vramp_expert_layer {
	uint64_t expert_bytes;
	uint32_t experts;
	uint32_t chosen;   /* by one token; default 1 */
	const char *label; /* for messages */
};

enum vramp_share_flag {
	VRAMP_SHARE_RESIZE = 1 << 0, /* `pools` has an earlier call's result: resize those */
};

struct vramp_share_options {
	uint32_t size;
	uint32_t flags;
	uint64_t dense_bytes; /* of the pages outside pools that every pass reads, with padding */
	uint64_t step_bytes;  /* the most of those that are held at once */
	uint32_t ample_slots; /* with more slots, layers are dealt into several pools; default never
			       */
	uint32_t most_slots;  /* in a pool; default no limit */
};

/*
 * Creates pools in what the dense pages leave of the device budget, and gives each layer's pool.
 * Layers whose experts are of one size share pools. The pools lie together at the low end, around
 * pins and live leases. Only the pages in their way are moved, or evicted as by a shrink. Blocks
 * for released leases' work, and as vramp_pool_create() does. A failure leaves no pool. -ENOSPC:
 * there is no room for `step_bytes` and one expert of each size.
 *
 * With VRAMP_SHARE_RESIZE each layer keeps its pool, which loses its slots as in
 * vramp_pool_resize() and gets at least one anew. Acquires of its pages fail meanwhile. Whatever
 * the result, `pools` is unchanged, and their pages stay defined and in the host tier. Bad
 * arguments and too small a budget change nothing. After another failure any of the pools may have
 * no slots: call again or destroy them. -ENOSPC: there is no room for `step_bytes` and one slot in
 * each pool. -EBADF, -EBUSY: as for a resize.
 */
VRAMP_API int vramp_share_budget(struct vramp_cache *cache, const struct vramp_expert_layer *layers,
				 size_t count, size_t layer_size,
				 const struct vramp_share_options *options, uint32_t *pools);

/*
 * Raises the host budget, at most to `ceiling`, until reads have their staging and the tier holds
 * what the order streams and every page of a pool. Blocks and fails as vramp_set_budget() does.
 * A cache with one tier is left as it is.
 */
VRAMP_API int vramp_grow_host(struct vramp_cache *cache, uint64_t ceiling);

#endif
