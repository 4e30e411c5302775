/* SPDX-License-Identifier: MIT */
/*
 * For an owner that only ever uses one page at a time, and ends its load at once. Its tier has one
 * zone and no callbacks, and its pages have no holds, roles, priorities or alignments. So a hit and
 * the replacement of an equal page need none of a claim's tests, which cost more than they do.
 */
#ifndef CORE_AT_ONCE_H
#define CORE_AT_ONCE_H

#include <errno.h>

#include "core/placement.h"

/* As an acquire does, it takes what a policy spares only if it must. */
static __attribute__((noinline)) int claim_at_once(struct tier *tier, uint32_t page,
						   uint64_t next_use)
{
	struct claim claim = {
		.kind = CLAIM_USE, .reach = RANK_HIGH, .insist = true, .next_use = next_use
	};
	int ret = tier_claim(tier, &page, 1, &claim);

	if (ret == -EAGAIN) {
		claim.reach = RANK_KEPT;
		ret = tier_claim(tier, &page, 1, &claim);
	}
	if (ret)
		return ret;
	tier_loaded(tier, page, true);
	return 1;
}

/*
 * The page fits the tier. Gives 0 for a hit, 1 with `moves` for a miss, or an error. Where all
 * sizes are known to be equal, the policy does its part while the victim's slot comes from memory.
 */
static inline int tier_use_at_once(struct tier *tier, uint32_t page, uint64_t next_use,
				   bool equal_sizes)
{
	struct zone *zone = tier->zones[0];
	struct policy *policy = zone->policies[RANK_NORMAL];
	const struct policy_ops *ops = policy->ops;
	struct policy_use use = describe_use(tier, page, next_use);
	struct slot *slot = &tier->slots[page], *old;
	uint32_t victim;

	if (slot->state == SLOT_READY) {
		tier->counters.hits++;
		if (ops->touch)
			ops->touch(policy, &use);
		return 0;
	}
	if (zone->space.free >= use.size)
		return claim_at_once(tier, page, next_use);
	victim = ops->victim(policy);
	old = &tier->slots[victim];
	__builtin_prefetch(old, 1);
	__builtin_prefetch((char *)(old + 1) - 1, 1);
	if ((!equal_sizes && old->size != use.size) ||
	    (ops->spares && (zone->space.sections || ops->spares(policy, victim))))
		return claim_at_once(tier, page, next_use);

	prefetch_victims(tier, zone, policy, victim);
	ops->remove(policy, victim, use.size);
	ops->admit(policy, &use);
	*slot = *old;
	old->state = SLOT_ABSENT;
	old->rank = RANK_NONE;
	zone->space.blocks[slot->block].page = page;
	tier->counters.misses++;
	tier->counters.evictions++;
	tier->counters.evicted_size += use.size;
	return 1;
}

#endif
