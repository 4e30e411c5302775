// SPDX-License-Identifier: MIT
/* The life of one page in a tier: its place, its queue and its holds. */
#include "core/tier.h"

#include <errno.h>
#include <string.h>

#include "base/numbers.h"
#include "core/placement.h"

static void observe(const struct tier *tier, enum tier_change change, uint32_t page, uint64_t start)
{
	if (__builtin_expect(!!tier->options.observe, 0))
		tier->options.observe(tier->options.context, tier, change, page, start);
}

static void unpark(struct policy *policy, struct slot *slot, uint32_t page)
{
	if (__builtin_expect(slot->flags & SLOT_PARKED, 0)) {
		slot->flags &= ~SLOT_PARKED;
		policy->ops->unpark(policy, page);
	}
}

static void note_requeued(const struct tier *tier, struct zone *zone, const struct slot *slot,
			  const struct policy *policy)
{
	if (__builtin_expect(!zone->space.sections, 1))
		return;
	sections_change(&zone->space, slot->block);
	if (policy->ops->spares && policy->flipped != NO_PAGE)
		space_touch(&zone->space, tier->slots[policy->flipped].block);
}

static void dequeue(struct tier *tier, struct zone *zone, struct slot *slot, uint32_t page)
{
	struct policy *policy;

	if (slot->rank == RANK_NONE)
		return;
	policy = zone->policies[slot->rank];
	if (slot_is_idle(slot))
		zone->idle[slot->rank] -= slot->size;
	slot->rank = RANK_NONE;
	unpark(policy, slot, page);
	policy->ops->remove(policy, page, slot->size);
	note_requeued(tier, zone, slot, policy);
}

static void enqueue(struct tier *tier, struct zone *zone, struct slot *slot, enum rank rank,
		    const struct policy_use *use)
{
	dequeue(tier, zone, slot, use->page);
	slot->rank = rank;
	if (slot_is_idle(slot))
		zone->idle[rank] += slot->size;
	zone->policies[rank]->ops->admit(zone->policies[rank], use);
	note_requeued(tier, zone, slot, zone->policies[rank]);
}

static enum rank home_rank(const struct slot *slot)
{
	if (slot->role == ROLE_NONE)
		return slot->priority;
	return slot->role == ROLE_KEPT ? RANK_KEPT : RANK_SPENT;
}

void tier_set_rank(struct tier *tier, uint32_t page, enum rank rank)
{
	struct slot *slot = &tier->slots[page];
	struct policy_use use = describe_use(tier, page, UINT64_MAX);

	if (slot->state != SLOT_ABSENT && slot->rank != rank)
		enqueue(tier, tier->zones[slot->zone], slot, rank, &use);
}

int tier_set_priority(struct tier *tier, uint32_t page, enum rank priority)
{
	struct slot *slot = &tier->slots[page];
	struct zone *zone = tier->zones[slot->zone];
	bool queued = ordered_by_policy(slot->rank);
	int ret = zone->policies[priority] ? 0 : zone_create_policy(tier, zone, priority);

	if (ret || slot->priority == priority)
		return ret;
	if (queued)
		dequeue(tier, zone, slot, page);
	/* One policy's record of a page means nothing to another. */
	memset(tier->nodes[page].history, 0, sizeof(tier->nodes[page].history));
	if (tier->kin)
		tier->kin[page].children = 0;
	slot->priority = priority;
	if (queued)
		tier_set_rank(tier, page, priority);
	return 0;
}

/* Only a kept page has a claim to a place that it has no bytes for. */
static void drop_if_hollow(struct tier *tier, uint32_t page)
{
	const struct slot *slot = &tier->slots[page];

	if (slot->state == SLOT_EMPTY && !slot->holds && slot->role != ROLE_KEPT)
		tier_drop(tier, page);
}

void tier_set_role(struct tier *tier, uint32_t page, enum role role)
{
	tier->slots[page].role = role;
	tier_set_rank(tier, page, home_rank(&tier->slots[page]));
	drop_if_hollow(tier, page);
}

static enum rank rank_after(const struct slot *slot, enum claim_kind kind)
{
	bool queued = slot->rank != RANK_NONE;

	if (slot->role == ROLE_STREAMED && kind == CLAIM_PREFETCH)
		return RANK_AHEAD;
	if (slot->role != ROLE_NONE || kind == CLAIM_USE)
		return home_rank(slot);
	if (queued)
		return slot->rank;
	return kind == CLAIM_USE_ONCE ? RANK_SPENT : slot->priority;
}

static void count_use(struct tier *tier, struct slot *slot)
{
	if (slot->state == SLOT_EMPTY) {
		tier->counters.misses++;
	} else if (slot->flags & SLOT_PREFETCHED) {
		tier->counters.misses++;
		tier->counters.misses_prefetched++;
	} else {
		tier->counters.hits++;
	}
	slot->flags &= ~SLOT_PREFETCHED;
}

static __attribute__((noinline)) void use_page(struct tier *tier, uint32_t page,
					       const struct claim *claim)
{
	struct slot *slot = &tier->slots[page];
	struct zone *zone = tier->zones[slot->zone];
	enum rank rank = rank_after(slot, claim->kind);
	struct policy *policy = zone->policies[rank];
	struct policy_use use = describe_use(tier, page, claim->next_use);

	if (rank != slot->rank) {
		enqueue(tier, zone, slot, rank, &use);
	} else if (claim->kind == CLAIM_USE && policy->ops->touch) {
		unpark(policy, slot, page);
		policy->ops->touch(policy, &use);
	}

	if (claim->kind <= CLAIM_USE_ONCE)
		count_use(tier, slot);
	if (slot->state == SLOT_EMPTY && claim->kind != CLAIM_RESERVE) {
		slot->state = SLOT_FILLING;
		tier->loads[tier->load_count++] = page;
		if (claim->kind == CLAIM_PREFETCH)
			slot->flags |= SLOT_PREFETCHED;
	}

	if (claim->hold)
		tier_hold(tier, page);
}

/* The usual hit: a use of it changes nothing but the policy's order. */
static bool is_settled(const struct slot *slot)
{
	return slot->state == SLOT_READY && !(slot->flags & (SLOT_PARKED | SLOT_PREFETCHED)) &&
	       slot->role == ROLE_NONE && slot->rank == slot->priority;
}

static void use_settled(struct tier *tier, uint32_t page, const struct claim *claim)
{
	const struct slot *slot = &tier->slots[page];
	struct policy *policy = tier->zones[slot->zone]->policies[slot->rank];
	struct policy_use use = describe_use(tier, page, claim->next_use);

	tier->counters.hits++;
	if (claim->hold)
		tier_hold(tier, page);
	if (policy->ops->touch)
		policy->ops->touch(policy, &use);
}

static void use_one(struct tier *tier, uint32_t page, const struct claim *claim)
{
	if (claim->kind == CLAIM_USE && is_settled(&tier->slots[page]))
		use_settled(tier, page, claim);
	else
		use_page(tier, page, claim);
}

static __attribute__((noinline, flatten)) void
use_observed(struct tier *tier, const uint32_t *pages, size_t count, const struct claim *claim)
{
	for (size_t i = 0; i < count; i++) {
		observe(tier, TIER_USING, pages[i], tier->slots[pages[i]].start);
		use_one(tier, pages[i], claim);
	}
}

/* The observer's loop stands apart, so that a hit with no observer pays nothing a page. */
__attribute__((flatten)) void use_pages(struct tier *tier, const uint32_t *pages, size_t count,
					const struct claim *claim)
{
	if (__builtin_expect(!!tier->options.observe, 0) && claim->kind <= CLAIM_USE_ONCE) {
		/* A copy, so that a caller's claim can stay a constant. */
		struct claim copy = *claim;

		use_observed(tier, pages, count, &copy);
		return;
	}
	for (size_t i = 0; i < count; i++)
		use_one(tier, pages[i], claim);
}

void unpark_if_idle(struct tier *tier, uint32_t page)
{
	struct slot *slot = &tier->slots[page];

	if (slot->flags & SLOT_PARKED && slot_is_idle(slot))
		unpark(tier->zones[slot->zone]->policies[slot->rank], slot, page);
}

void tier_loaded(struct tier *tier, uint32_t page, bool succeeded)
{
	tier->slots[page].state = succeeded ? SLOT_READY : SLOT_EMPTY;
	if (!succeeded)
		drop_if_hollow(tier, page);
}

void tier_hold(struct tier *tier, uint32_t page)
{
	struct slot *slot = &tier->slots[page];
	struct zone *zone = tier->zones[slot->zone];

	if (slot_is_idle(slot))
		zone->idle[slot->rank] -= slot->size;
	slot->holds++;
	space_touch(&zone->space, slot->block);
}

void tier_unhold(struct tier *tier, uint32_t page)
{
	struct slot *slot = &tier->slots[page];
	struct zone *zone = tier->zones[slot->zone];

	slot->holds--;
	space_touch(&zone->space, slot->block);
	if (!slot_is_idle(slot))
		return;
	zone->idle[slot->rank] += slot->size;
	if (slot->state == SLOT_READY && !(slot->flags & SLOT_PARKED))
		return;
	unpark(zone->policies[slot->rank], slot, page);
	drop_if_hollow(tier, page);
}

__attribute__((flatten)) void tier_unhold_all(struct tier *tier, const uint32_t *pages,
					      size_t count)
{
	for (size_t i = 0; i < count; i++)
		tier_unhold(tier, pages[i]);
}

void tier_set_flag(struct tier *tier, uint32_t page, enum slot_flag flag, bool set)
{
	struct slot *slot = &tier->slots[page];

	slot->flags = set ? slot->flags | flag : slot->flags & ~flag;
	if (slot->state != SLOT_ABSENT)
		space_touch(&tier->zones[slot->zone]->space, slot->block);
}

void tier_set_dirty(struct tier *tier, uint32_t page, bool dirty)
{
	struct slot *slot = &tier->slots[page];

	tier_set_flag(tier, page, SLOT_STUCK, false);
	if (dirty == !!(slot->flags & SLOT_DIRTY))
		return;
	tier_hold(tier, page);
	slot->flags ^= SLOT_DIRTY;
	tier->dirty += dirty ? slot->size : -(uint64_t)slot->size;
	tier_unhold(tier, page);
}

/* Leaves the page's block for the caller to free or hand on. */
static void take_out(struct tier *tier, struct zone *zone, uint32_t page, enum tier_change change)
{
	struct slot *slot = &tier->slots[page];

	if (slot->state == SLOT_READY && tier->options.evicted)
		tier->options.evicted(tier->options.context, page);
	dequeue(tier, zone, slot, page);
	zone->used -= slot->size;
	observe(tier, change, page, slot->start);
	slot->state = SLOT_ABSENT;
	slot->flags &= ~SLOT_PREFETCHED;
}

static void count_eviction(struct tier *tier, const struct slot *slot)
{
	if (slot->state == SLOT_READY) {
		tier->counters.evictions++;
		tier->counters.evicted_size += slot->size;
	}
}

static void free_place(struct tier *tier, uint32_t page, enum tier_change change)
{
	const struct slot *slot = &tier->slots[page];

	if (slot->state == SLOT_ABSENT)
		return;
	take_out(tier, tier->zones[slot->zone], page, change);
	space_free(&tier->zones[slot->zone]->space, slot->block);
}

void tier_drop(struct tier *tier, uint32_t page)
{
	free_place(tier, page, TIER_DROPPED);
}

void tier_undefine(struct tier *tier, uint32_t page)
{
	tier_drop(tier, page);
	tier->zones[tier->slots[page].zone]->pages--;
}

void tier_evict(struct tier *tier, uint32_t page)
{
	count_eviction(tier, &tier->slots[page]);
	free_place(tier, page, TIER_EVICTED);
}

static void put_in(struct tier *tier, struct zone *zone, uint32_t page, uint32_t block,
		   uint64_t start)
{
	struct slot *slot = &tier->slots[page];

	slot->start = start;
	slot->block = block;
	slot->state = SLOT_EMPTY;
	zone->used += slot->size;
	observe(tier, TIER_PLACED, page, start);
}

void place_page(struct tier *tier, uint32_t page, uint32_t hole, uint64_t start)
{
	struct slot *slot = &tier->slots[page];

	space_take(&tier->zones[slot->zone]->space, hole, start, slot->size, page);
	slot->block = hole;
	if (slot->state != SLOT_ABSENT)
		return;
	put_in(tier, tier->zones[slot->zone], page, hole, start);
	tier->counters.peak_used = max_u64(tier->counters.peak_used, tier->zones[0]->used);
}

void evict_leaving_block(struct tier *tier, uint32_t page)
{
	count_eviction(tier, &tier->slots[page]);
	take_out(tier, tier->zones[tier->slots[page].zone], page, TIER_EVICTED);
}

/* Gives an absent page the block of a victim of its size. */
static void replace_page(struct tier *tier, struct zone *zone, uint32_t victim, uint32_t page)
{
	const struct slot *old = &tier->slots[victim];

	count_eviction(tier, old);
	take_out(tier, zone, victim, TIER_EVICTED);
	space_replace(&zone->space, old->block, page);
	put_in(tier, zone, page, old->block, old->start);
}

void record_move(struct tier *tier, uint32_t page, uint64_t start)
{
	struct slot *slot = &tier->slots[page];

	if (slot->state == SLOT_READY)
		tier->moves[tier->move_count++] = (struct move){ page, slot->start, start };
	observe(tier, TIER_MOVING, page, start);
	slot->start = start;
}

static uint32_t victim_of(struct tier *tier, struct policy *policy, enum rank reach)
{
	uint32_t page;

	while ((page = policy->ops->victim(policy)) != NO_PAGE) {
		struct slot *slot = &tier->slots[page];

		if (reach < RANK_KEPT && policy->ops->spares && policy->ops->spares(policy, page))
			return NO_PAGE;
		if (slot_is_idle(slot) && !(slot->flags & SLOT_MEMBER))
			break;
		slot->flags |= SLOT_PARKED;
		policy->ops->park(policy, page, slot->size);
	}
	return page;
}

uint32_t next_victim(struct tier *tier, struct zone *zone, enum rank reach)
{
	uint32_t page = NO_PAGE;

	if (tier->options.first_victim)
		page = tier->options.first_victim(tier->options.context, zone);
	for (enum rank rank = 0; page == NO_PAGE && rank <= reach; rank++) {
		if (zone->idle[rank])
			page = victim_of(tier, zone->policies[rank], reach);
	}
	return page;
}

void evict_until(const struct need *need, uint64_t free_size)
{
	while (need->zone->space.free < free_size) {
		uint32_t page = next_victim(need->tier, need->zone, need->reach);

		if (page == NO_PAGE)
			return;
		tier_evict(need->tier, page);
	}
}

/* The common miss of a full tier of equal pages needs no proof and no search. */
static bool replace_victim(struct tier *tier, uint32_t page, enum rank reach)
{
	const struct slot *slot = &tier->slots[page];
	struct zone *zone = tier->zones[slot->zone];
	uint32_t victim;

	if (zone->space.free >= slot->size)
		return false;
	victim = next_victim(tier, zone, reach);
	if (victim == NO_PAGE || tier->slots[victim].size != slot->size ||
	    tier->slots[victim].start & (slot_alignment(slot) - 1))
		return false;
	prefetch_victims(tier, zone, zone->policies[tier->slots[victim].rank], victim);
	replace_page(tier, zone, victim, page);
	return true;
}

/* Flattened, since calls between this file's small steps cost more than the steps. */
__attribute__((flatten)) bool tier_claim_quickly(struct tier *tier, uint32_t page,
						 const struct claim *claim)
{
	tier->load_count = 0;
	if (!tier->load_capacity ||
	    (tier->slots[page].state == SLOT_ABSENT && !replace_victim(tier, page, claim->reach)))
		return false;
	use_pages(tier, &page, 1, claim);
	return true;
}
