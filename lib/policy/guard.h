/* SPDX-License-Identifier: MIT */
/*
 * Keeps a learning policy from doing much worse than LRU, in hits or in the cost of loading.
 *
 * It follows what LRU would hold in the same room. That needs no list of pages: LRU holds exactly
 * those last used after some time, which follows from the sizes last used in each span of time.
 * A hit that LRU would have missed earns credit, the opposite costs it, and every page that LRU
 * holds and the policy does not is a loss that may yet come. When the credit does not cover
 * that risk, the pages that LRU holds are protected. When it is spent, LRU decides.
 *
 * Credit is kept in hits and in cost, and the better one counts, so that a dear hit may be bought
 * with two cheap ones. Hits excuse no more cost than that of filling the cache once.
 */
#ifndef POLICY_GUARD_H
#define POLICY_GUARD_H

#include "policy/timeline.h"

/* A span holds at most this fraction of the room, or one page; LRU's tail is that vague. */
#define GUARD_RESOLUTION 32
/* Merging leaves at most two spans for each such fraction, so this leaves space for more. */
#define GUARD_SPANS (3 * GUARD_RESOLUTION)

struct guard_span {
	uint64_t held;	  /* by LRU: the size of the pages last used in this span */
	uint64_t evicted; /* how many of those pages the policy has let go */
};

/* The uses that the means and credits have yet to take in. */
struct guard_tally {
	uint32_t uses;
	uint32_t resident_pages; /* at the last */
	uint32_t reuses;
	int32_t hits_gained; /* over LRU */
	uint32_t lru_hits;
	float cost;
	double cost_saved;
};

struct guard {
	uint64_t room;
	struct guard_span total;
	uint32_t first; /* the spans in use */
	uint32_t last;

	struct guard_tally tally;
	uint32_t averaged; /* how many uses the three means are taken over */
	double mean_cost;
	double reuse_rate;
	double lru_hit_rate;

	double hit_credit;
	double cost_credit;
	double stake;	/* hits that may be put at risk on top of the credit */
	double filling; /* the loads that fill the cache once */

	uint32_t starts[GUARD_SPANS];
	struct guard_span spans[GUARD_SPANS];
};

struct guard_use {
	uint32_t now;
	uint32_t size;
	float cost;
	uint32_t last_use;
	bool used_before; /* and not discarded since; or else `last_use` means nothing */
	/* What the policy holds, with this page. */
	uint32_t resident_pages;
	uint64_t resident_size;
};

/* `guard` is zeroed. */
void guard_init(struct guard *guard, uint32_t now);
void guard_hit(struct guard *guard, const struct guard_use *use);
void guard_miss(struct guard *guard, const struct guard_use *use);
/* The policy chose this page. */
void guard_evict(struct guard *guard, uint32_t now, uint32_t last_use);
/* The page left for some other reason, and would have left LRU too. */
void guard_discard(struct guard *guard, uint32_t now, uint32_t last_use, uint32_t size);

/* Pages younger than this should stay. It is 0 while the policy can afford its own choices. */
uint32_t guard_protected_age(struct guard *guard, uint32_t now);

#endif
