// SPDX-License-Identifier: MIT
#include "policy/guard.h"

#include <stddef.h>

#include "base/numbers.h"

/* The hit rate that may be lost to trying something else, and how much more may be at risk. */
#define ALLOWANCE 0.004
#define STAKE 0.008
/* LRU is presumed to have caught this many reuses, since a first pass shows none. */
#define PRESUMED_HITS 8.0
/* Of the requests that go to new pages now, this share may turn into reuses without warning. */
#define SURPRISE_SHARE 0.2
/* Keeps a mean of zeroes out of the subnormal range, where arithmetic is slow. */
#define TINY 1e-9
/* Means look back over this many uses for each resident page. */
#define USES_AVERAGED 4
/* Small caches are treated as this much larger, so that chance does not rule them. */
#define EXTRA_PAGES 64
/* Uses are scored together: this many, or those since the last eviction. */
#define MOST_TALLIED 32
/* The room is the most that was held lately. It shrinks by 2^-10 a use towards what is held. */
#define ROOM_FADE_SHIFT 10

_Static_assert(GUARD_SPANS <= TIMELINE_MAX_SPANS, "the spans are a timeline");

void guard_init(struct guard *guard, uint32_t now)
{
	guard->starts[0] = now;
}

/* NULL when LRU would have evicted the page. */
static inline struct guard_span *find_span(struct guard *guard, uint32_t now, uint32_t last_use)
{
	const uint32_t *starts = &guard->starts[guard->first];

	if (!timeline_covers(starts, now, last_use))
		return NULL;
	return &guard->spans[guard->first +
			     timeline_find(starts, guard->last - guard->first + 1, last_use)];
}

/* A span lacks the size when the page came from another instance, with its history. */
static void take(uint64_t *from_span, uint64_t *from_total, uint64_t size)
{
	uint64_t taken = min_u64(*from_span, size);

	*from_span -= taken;
	*from_total -= taken;
}

/* Moves the spans to the start of their arrays, and joins neighbours that have emptied. */
static __attribute__((noinline)) void merge_spans(struct guard *guard, uint64_t span_size)
{
	uint32_t last = 0;

	guard->starts[0] = guard->starts[guard->first];
	guard->spans[0] = guard->spans[guard->first];
	for (uint32_t i = guard->first + 1; i <= guard->last; i++) {
		struct guard_span span = guard->spans[i];

		if (guard->spans[last].held + span.held <= span_size) {
			guard->spans[last].held += span.held;
			guard->spans[last].evicted += span.evicted;
		} else {
			guard->starts[++last] = guard->starts[i];
			guard->spans[last] = span;
		}
	}
	guard->first = 0;
	guard->last = last;
}

static void drop_oldest_span(struct guard *guard)
{
	guard->total.held -= guard->spans[guard->first].held;
	guard->total.evicted -= guard->spans[guard->first].evicted;
	guard->first++;
}

/* Drops a part of it, taking its pages to be evenly spread. It is not the newest span. */
static void trim_oldest_span(struct guard *guard, uint64_t excess)
{
	struct guard_span *span = &guard->spans[guard->first];
	uint32_t *start = &guard->starts[guard->first];
	double share = (double)excess / (double)span->held;

	*start += (uint32_t)(share * (start[1] - *start - 1) + 0.5);
	take(&span->held, &guard->total.held, excess);
	take(&span->evicted, &guard->total.evicted,
	     (uint64_t)(share * (double)span->evicted + 0.5));
}

/* The room must be at least `size`. */
static void make_newest(struct guard *guard, uint32_t now, uint32_t size)
{
	uint64_t span_size = guard->room / GUARD_RESOLUTION;

	if (guard->spans[guard->last].held + size > span_size ||
	    now - guard->starts[guard->last] > TIMELINE_MAX_AGE / 2) {
		/* Any two neighbours then hold more than their share, which bounds their number. */
		if (guard->last == GUARD_SPANS - 1)
			merge_spans(guard, guard->total.held / GUARD_RESOLUTION);
		guard->starts[++guard->last] = now;
		guard->spans[guard->last] = (struct guard_span){ 0 };
	}
	guard->spans[guard->last].held += size;
	guard->total.held += size;
	while (guard->total.held - guard->spans[guard->first].held >= guard->room ||
	       now - guard->starts[guard->first] > TIMELINE_MAX_AGE)
		drop_oldest_span(guard);
	if (guard->total.held > guard->room)
		trim_oldest_span(guard, guard->total.held - guard->room);
}

/* One filling of the cache bounds gains, lest old ones hide new losses; two bound debt. */
static double bounded(double credit, double filling)
{
	credit = credit < filling ? credit : filling;
	return credit > -2 * filling ? credit : -2 * filling;
}

/* Brings the means and credits up to date with the tally. */
static __attribute__((noinline)) void keep_score(struct guard *guard)
{
	const struct guard_tally *tally = &guard->tally;
	uint64_t pages = (uint64_t)tally->resident_pages + EXTRA_PAGES;
	double uses = tally->uses, weight;

	guard->filling = (double)pages;
	guard->averaged = (uint32_t)min_u64(guard->averaged + tally->uses, USES_AVERAGED * pages);
	weight = 1.0 / guard->averaged;
	guard->mean_cost += (tally->cost - uses * guard->mean_cost) * weight;
	guard->reuse_rate += (tally->reuses + TINY - uses * guard->reuse_rate) * weight;
	guard->lru_hit_rate += (tally->lru_hits + TINY - uses * guard->lru_hit_rate) * weight;
	guard->stake = bounded(guard->stake + uses * STAKE, guard->filling);
	guard->hit_credit =
		bounded(guard->hit_credit + uses * ALLOWANCE + tally->hits_gained, guard->filling);
	guard->cost_credit =
		bounded(guard->cost_credit + tally->cost * ALLOWANCE + tally->cost_saved,
			guard->filling * guard->mean_cost);
	guard->tally = (struct guard_tally){ 0 };
}

static void add_to_tally(struct guard *guard, const struct guard_use *use, bool hit, bool lru_hit)
{
	struct guard_tally *tally = &guard->tally;

	tally->resident_pages = use->resident_pages;
	tally->reuses += lru_hit || use->used_before;
	tally->lru_hits += lru_hit;
	tally->cost += use->cost;
	if (hit != lru_hit) {
		tally->hits_gained += hit ? 1 : -1;
		tally->cost_saved += hit ? use->cost : -use->cost;
	}
	if (++tally->uses == MOST_TALLIED)
		keep_score(guard);
}

static inline __attribute__((always_inline)) void follow(struct guard *guard,
							 const struct guard_use *use, bool hit)
{
	struct guard_span *span =
		use->used_before ? find_span(guard, use->now, use->last_use) : NULL;

	if (span) {
		take(&span->held, &guard->total.held, use->size);
		take(&span->evicted, &guard->total.evicted, !hit);
	}
	/* The capacity would overstate it: pins and other priorities share that. */
	if (guard->room != use->resident_size)
		guard->room =
			max_u64(guard->room - (guard->room >> ROOM_FADE_SHIFT) - !!guard->room,
				use->resident_size);
	make_newest(guard, use->now, use->size);
	add_to_tally(guard, use, hit, span);
}

/* A copy of the steps for each outcome leaves most of their terms constant. */
__attribute__((flatten)) void guard_hit(struct guard *guard, const struct guard_use *use)
{
	follow(guard, use, true);
}

__attribute__((flatten)) void guard_miss(struct guard *guard, const struct guard_use *use)
{
	follow(guard, use, false);
}

void guard_evict(struct guard *guard, uint32_t now, uint32_t last_use)
{
	struct guard_span *span = find_span(guard, now, last_use);

	if (span) {
		span->evicted++;
		guard->total.evicted++;
	}
}

void guard_discard(struct guard *guard, uint32_t now, uint32_t last_use, uint32_t size)
{
	struct guard_span *span = find_span(guard, now, last_use);

	if (span)
		take(&span->held, &guard->total.held, size);
}

/* Some of the pages that only LRU holds will return, and LRU will catch its usual share. */
static uint32_t protected_age(const struct guard *guard, uint32_t now)
{
	double share = (guard->lru_hit_rate * guard->averaged + PRESUMED_HITS) /
		       (guard->reuse_rate * guard->averaged + PRESUMED_HITS);
	double returning = SURPRISE_SHARE + (1 - SURPRISE_SHARE) * guard->reuse_rate;
	double risk = returning * share * (double)guard->total.evicted;
	double loads_saved = guard->cost_credit / guard->mean_cost;
	double credit = guard->hit_credit > loads_saved ? guard->hit_credit : loads_saved;

	if (credit < 0 || loads_saved < -guard->filling)
		return UINT32_MAX;
	if (credit + guard->stake >= risk)
		return 0;
	return now - guard->starts[guard->first] + 1;
}

uint32_t guard_protected_age(struct guard *guard, uint32_t now)
{
	if (guard->tally.uses)
		keep_score(guard);
	return protected_age(guard, now);
}
