/* SPDX-License-Identifier: MIT */
/* What the files of the core share to make room. */
#ifndef CORE_PLACEMENT_H
#define CORE_PLACEMENT_H

#include "core/sections.h"
#include "core/tier.h"

/*
 * Reload costs, in the time that one 256-byte unit takes over a 25 GB/s link: a call costs about
 * 5 us, and a file adds about 100 us and runs at a quarter of that speed.
 */
#define NEAR_LATENCY 500.0F
#define FAR_LATENCY 10000.0F
#define FAR_SLOWDOWN 4.0F

static inline struct policy_use describe_use(const struct tier *tier, uint32_t page,
					     uint64_t next_use)
{
	const struct slot *slot = &tier->slots[page];
	float size = (float)slot->size;

	return (struct policy_use){
		.page = page,
		.size = slot->size,
		.parent = tier->kin ? tier->kin[page].parent : NO_PAGE,
		.cost = slot->flags & SLOT_NEAR ? NEAR_LATENCY + size
						: FAR_LATENCY + FAR_SLOWDOWN * size,
		.next_use = next_use,
	};
}

static inline bool ordered_by_policy(enum rank rank)
{
	return rank >= RANK_LOW && rank <= RANK_HIGH;
}

/* GCC sees no effect in such a function, and drops its calls unless they are inlined first. */
#define ONLY_PREFETCHES inline __attribute__((always_inline))

/* Starts them on their way to the processor's cache. Each may lie across two lines. */
static ONLY_PREFETCHES void tier_prefetch_records(const struct tier *tier, uint32_t page)
{
	__builtin_prefetch(&tier->slots[page], 1);
	__builtin_prefetch((const char *)&tier->slots[page + 1] - 1, 1);
	__builtin_prefetch(&tier->nodes[page], 1);
	__builtin_prefetch((const char *)&tier->nodes[page + 1] - 1, 1);
}

/* The records of so many pages stay in the processor's cache. */
#define CACHED_PAGES 16384

/* The next victims have long been idle, so their records have left the processor's cache. */
static ONLY_PREFETCHES void prefetch_victims(const struct tier *tier, const struct zone *zone,
					     struct policy *policy, uint32_t victim)
{
	struct outlook outlook;

	if (!policy->ops->foresee || tier->page_ids < CACHED_PAGES)
		return;
	outlook = policy->ops->foresee(policy, victim);
	if (outlook.near != NO_PAGE)
		__builtin_prefetch(&zone->space.blocks[tier->slots[outlook.near].block], 1);
	if (outlook.far != NO_PAGE)
		tier_prefetch_records(tier, outlook.far);
}

/* The misses of one zone, largest first, and what may be done for them. */
struct need {
	struct tier *tier;
	struct zone *zone;
	struct miss *misses;
	size_t count;
	uint64_t size;
	enum rank reach;
	bool after_leases; /* ask as if only pins held pages, and only stuck ones were dirty */
	/* Where the zone is taken to end, if not at its top: so many units into this block. */
	uint32_t stop;
	uint64_t below_stop;
};

/* What it takes to get a block out of the way. */
enum resistance {
	YIELDS,	 /* a hole, or a page that may be evicted */
	MOVABLE, /* a page that must stay resident */
	FIXED,
};

static inline enum resistance resistance_of(const struct need *need, const struct block *block)
{
	uint32_t page = block_page(block);
	const struct policy *policy;
	const struct slot *slot;

	need->tier->visits++;
	if (page >= BLOCK_WALL)
		return page == BLOCK_HOLE ? YIELDS : FIXED;
	slot = &need->tier->slots[page];
	if (need->after_leases ? slot->flags & SLOT_PINNED : slot->holds)
		return FIXED;
	if (slot->flags & (SLOT_MEMBER | (need->after_leases ? SLOT_STUCK : SLOT_DIRTY)) ||
	    slot->rank > need->reach)
		return MOVABLE;
	policy = need->zone->policies[slot->rank];
	if (need->reach < RANK_KEPT && policy->ops->spares && policy->ops->spares(policy, page))
		return MOVABLE;
	return YIELDS;
}

/* zone.c */
int zone_create_policy(struct tier *tier, struct zone *zone, enum rank rank);
/* Brings a zone's policies up to date with its size and with the tier's nodes. */
void zone_sync_policies(struct tier *tier, struct zone *zone);

/* tier.c */
/* Evicts by the policies until this much is free or nothing more may go. */
void evict_until(const struct need *need, uint64_t free_size);
/* A page that has a place only gets the block, and the caller records its move. */
void place_page(struct tier *tier, uint32_t page, uint32_t hole, uint64_t start);
void evict_leaving_block(struct tier *tier, uint32_t page);
/* Sets a page's new start, and tells the owner if it has bytes. `moves` has room. */
void record_move(struct tier *tier, uint32_t page, uint64_t start);
void unpark_if_idle(struct tier *tier, uint32_t page);
/* Applies a claim to its pages, which have places. */
void use_pages(struct tier *tier, const uint32_t *pages, size_t count, const struct claim *claim);

/* admit.c */
void sort_misses(struct miss *misses, size_t count);
/* Each places an absent page if the hole, or some hole, will hold it. */
bool place_in(const struct need *need, uint32_t page, uint32_t hole);
bool place_in_hole(const struct need *need, uint32_t page);

/* A search for room, as if the pages that yield were gone from the blocks that it has passed. */
struct walk {
	const struct need *need;
	bool slides; /* and as if the movable ones had slid down; otherwise they count as fixed */
	uint32_t first;	 /* the room starts in this block or above it */
	uint32_t next;	 /* and ends at this one */
	uint64_t cursor; /* its start */
	size_t steps;	 /* since it last found room or passed a section */
};

/* walk.c: NO_BLOCK starts at the bottom, and false means that the zone has ended. */
struct walk walk_from(const struct need *need, uint32_t first, bool slides);
uint64_t walk_room(const struct walk *walk, uint64_t alignment);
bool walk_step(struct walk *walk);
bool walk_to_room(struct walk *walk, uint64_t size, uint64_t alignment);
void walk_to_fixed(struct walk *walk, uint64_t alignment);

/* Blocks that are to become one hole. */
struct window {
	uint32_t first;
	uint32_t last;
	bool evicts; /* the pages that yield and find no other hole; the rest slide down */
};

/* search.c: each finds the cheapest window that it can for a page, and changes nothing. */
bool find_window_to_move(const struct need *need, const struct slot *slot, uint64_t most_moved,
			 struct window *window);
/* Finds one if any stretch that yields is long enough. */
bool find_window_to_evict(const struct need *need, const struct slot *slot, struct window *window);
/* The next that holds the page, at any cost, once those in it are evicted or, if allowed, slide. */
bool find_next_window(const struct need *need, const struct slot *slot, bool slides,
		      struct window *window);

/* window.c: opens a hole for an absent page and places it, or returns false. */
bool place_in_window(const struct need *need, uint32_t page, bool may_slide);
/* These turn a window's blocks into walls. Its holes go first, so that no page moves into it. */
void wall_off_holes(struct space *space, const struct window *window);
/* Leaves the pages that can neither move out nor be evicted. */
void clear_pages(const struct need *need, const struct window *window);

/* repack.c: do the misses fit if pages slide together between the fixed ones? */
bool lay_out(const struct need *need, bool commit);
/* Comes before a commit, which cannot fail. */
int prepare_lay_out(const struct need *need);
/* Moves a page into the hole below it, if any, and returns the block after its new one. */
uint32_t slide_down(const struct need *need, uint32_t page);

#endif
