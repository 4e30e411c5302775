// SPDX-License-Identifier: MIT
/*
 * Evicts the page that is expected to save the least loading for the room and time that it takes:
 * its reuse density (reuse.h) for its kind (usage.h) and age, times its cost, over its size. That
 * comes out as MRU on a loop, as LFU under steady popularity and as LRU on bursts. A guard
 * (guard.h) overrules it when it falls behind LRU.
 *
 * Worth rises and falls with age, so no order of the pages lasts: victims are found by sampling.
 */
#include "base/column.h"
#include "policy/guard.h"
#include "policy/residents.h"

/*
 * The sample is split into heats, and the page at each winner's index runs again the next time.
 * The victim's index passes to the newest page: the one to go on a loop, which in a large cache no
 * sample would find.
 */
#define HEATS 4
#define HEAT_SIZE 6
#define SAMPLE_SIZE (HEATS * HEAT_SIZE)
#define PLACE_MASK 7U

_Static_assert(HEAT_SIZE <= PLACE_MASK, "the last place is the previous winner's");

#define CACHE_LINE 64

/* The clock wraps around early, so that no fault there can hide. */
#define FIRST_TIME ((uint32_t)-1000)

struct adaptive {
	struct policy policy;
	struct residents residents;
	uint64_t resident_size;

	uint32_t last_used;
	bool last_was_new;
	uint32_t victim; /* chosen since the last use, and still here; or NO_PAGE */

	uint64_t random;
	uint32_t sample_start;
	uint32_t heat_winners[HEATS]; /* indexes, whoever is there by now */

	struct guard guard;
	struct reuse_model model;
};

static void adaptive_init(struct policy *policy, const struct policy_options *options)
{
	struct adaptive *adaptive = (struct adaptive *)policy;

	adaptive->residents.policy = &adaptive->policy;
	adaptive->residents.by_age = EMPTY_QUEUE;
	adaptive->residents.gap_start = adaptive->residents.gap_end = NO_PAGE;
	adaptive->last_used = NO_PAGE;
	adaptive->victim = NO_PAGE;
	adaptive->random = options->seed;
	guard_init(&adaptive->guard, FIRST_TIME);
	reuse_init(&adaptive->model, FIRST_TIME);
}

static void adaptive_release(struct policy *policy)
{
	struct residents *residents = &((struct adaptive *)policy)->residents;

	column_free(residents->all, residents->capacity);
}

static int adaptive_reserve(struct policy *policy, size_t pages)
{
	struct residents *residents = &((struct adaptive *)policy)->residents;

	return column_reserve(residents->all, residents->capacity, pages);
}

/* A new page follows its parent, or else the page used before it. */
static void note_first_use(struct adaptive *adaptive, const struct policy_use *use)
{
	uint32_t page = use->parent != NO_PAGE ? use->parent : adaptive->last_used;
	struct usage *before = page != NO_PAGE ? usage_of(&adaptive->policy, page) : NULL;

	if (before && before->count && before->kind == KIND_RUN_END &&
	    reuse_remembers(&adaptive->model, before->last_use)) {
		struct resident *resident = residents_find(&adaptive->residents, page);

		before->kind = usage_kind_in_run(before);
		reuse_change_kind(&adaptive->model, before->last_use, KIND_RUN_END, before->kind);
		if (resident)
			resident->kind = before->kind;
	}
	usage_count_first_use(usage_of(&adaptive->policy, use->page), before);
}

/* Room is made before the next use is known, so until that use a new page ranks as mid-run. */
static void end_benefit_of_doubt(struct adaptive *adaptive)
{
	struct resident *resident = residents_find(&adaptive->residents, adaptive->last_used);

	if (resident)
		resident->kind = usage_of(&adaptive->policy, resident->page)->kind;
}

static inline __attribute__((always_inline)) void note_use(struct adaptive *adaptive,
							   const struct policy_use *use, bool hit)
{
	struct usage *usage = usage_of(&adaptive->policy, use->page);
	struct resident *resident = &adaptive->residents.all[usage->index];
	struct reuse_model *model = &adaptive->model;
	struct guard_use seen;
	uint32_t *cohort;
	bool known;

	reuse_tick(model);
	known = usage->count && reuse_remembers(model, usage->last_use);
	/* Here, this search overlaps with the guard's: each is a chain of reads. */
	cohort = known ? reuse_cohort(model, usage->last_use) : NULL;
	seen = (struct guard_use){
		.now = model->now,
		.size = use->size,
		.cost = use->cost,
		.last_use = usage->last_use,
		.used_before = known && !usage->discarded,
		.resident_pages = adaptive->residents.count,
		.resident_size = adaptive->resident_size,
	};
	(hit ? guard_hit : guard_miss)(&adaptive->guard, &seen);
	if (known) {
		reuse_end_wait(model, cohort, usage->kind, usage->last_use);
		usage_count_reuse(usage, model->now - usage->last_use, adaptive->residents.count,
				  hit);
	} else {
		note_first_use(adaptive, use);
	}
	if (adaptive->last_was_new)
		end_benefit_of_doubt(adaptive);
	reuse_begin_wait(model, usage->kind);
	usage->last_use = model->now;
	usage->discarded = false;

	resident->last_use = model->now;
	resident->cost_per_size = use->cost / (float)use->size;
	resident->kind = known ? usage->kind : usage_kind_in_run(usage);
	if (adaptive->policy.kin && adaptive->policy.kin[use->page].counted_by != use->parent)
		residents_set_parent(&adaptive->residents, use->page, use->parent);
	adaptive->last_used = use->page;
	adaptive->last_was_new = !known;
	adaptive->victim = NO_PAGE;
}

static void adaptive_admit(struct policy *policy, const struct policy_use *use)
{
	struct adaptive *adaptive = (struct adaptive *)policy;

	residents_add(&adaptive->residents, use->page);
	adaptive->resident_size += use->size;
	note_use(adaptive, use, false);
}

static void adaptive_touch(struct policy *policy, const struct policy_use *use)
{
	struct adaptive *adaptive = (struct adaptive *)policy;

	if (usage_of(policy, use->page)->index < adaptive->residents.candidates)
		queue_move_to_tail(&adaptive->residents.by_age, policy->nodes, use->page);
	note_use(adaptive, use, true);
}

static void adaptive_remove(struct policy *policy, uint32_t page, uint32_t size)
{
	struct adaptive *adaptive = (struct adaptive *)policy;
	struct usage *usage = usage_of(policy, page);

	usage->discarded = page != adaptive->victim;
	if (usage->discarded)
		guard_discard(&adaptive->guard, adaptive->model.now, usage->last_use, size);
	else
		guard_evict(&adaptive->guard, adaptive->model.now, usage->last_use);
	residents_remove(&adaptive->residents, page);
	adaptive->resident_size -= size;
	adaptive->victim = NO_PAGE;
}

static void adaptive_park(struct policy *policy, uint32_t page, uint32_t size)
{
	struct adaptive *adaptive = (struct adaptive *)policy;

	(void)size;
	residents_park(&adaptive->residents, page);
	adaptive->victim = NO_PAGE;
}

static void adaptive_unpark(struct policy *policy, uint32_t page)
{
	struct adaptive *adaptive = (struct adaptive *)policy;

	if (!adaptive->residents.candidates)
		adaptive->victim = NO_PAGE; /* it was a parent, for want of this one */
	residents_unpark(&adaptive->residents, page);
}

static void adaptive_set_parent(struct policy *policy, uint32_t page, uint32_t parent)
{
	struct adaptive *adaptive = (struct adaptive *)policy;

	residents_set_parent(&adaptive->residents, page, parent);
	adaptive->victim = NO_PAGE;
}

/* A page's worth as an integer, with its low bits free for a place in a heat. */
static inline uint32_t rank(const struct adaptive *adaptive, const struct resident *resident,
			    uint32_t protected_age)
{
	uint32_t age = adaptive->model.now - resident->last_use;
	float worth =
		reuse_density(&adaptive->model, resident->kind, age) * resident->cost_per_size;
	uint32_t bits; /* positive floats sort as their bits do */

	memcpy(&bits, &worth, sizeof(bits));
	return (bits | -(uint32_t)(age < protected_age)) & ~PLACE_MASK;
}

/* Drawn one eviction ahead, so that in a large cache the sample is on its way from memory. */
static void draw_next_sample(struct adaptive *adaptive)
{
	const struct residents *residents = &adaptive->residents;
	const char *start;

	/* Knuth's MMIX generator, whose high bits are the good ones. */
	adaptive->random =
		adaptive->random * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
	adaptive->sample_start = (uint32_t)((adaptive->random >> 32) * residents->candidates >> 32);
	start = (const char *)&residents->all[adaptive->sample_start];
#pragma GCC unroll 16
	for (size_t at = 0; at < sizeof(struct resident[SAMPLE_SIZE]); at += CACHE_LINE)
		__builtin_prefetch(start + at);
}

/*
 * These two return the least rank above its page's index, so that nothing branches on a rank.
 * The first needs more candidates than SAMPLE_SIZE.
 */
static inline __attribute__((always_inline)) uint64_t least_of_sample(struct adaptive *adaptive,
								      uint32_t protected_age)
{
	const struct resident *all = adaptive->residents.all;
	uint32_t count = adaptive->residents.candidates;
	size_t start = adaptive->sample_start;
	uint64_t least = UINT64_MAX;

	for (uint32_t heat = 0; heat < HEATS; heat++, start += HEAT_SIZE) {
		uint32_t *winner = &adaptive->heat_winners[(heat + adaptive->model.now) % HEATS];
		uint32_t holder = (uint32_t)min_u64(*winner, count - 1);
		uint32_t best = rank(adaptive, &all[holder], protected_age) | HEAT_SIZE;
		const struct resident *runners;
		uint32_t place;

		start = min_u64(start < count ? start : 0, count - HEAT_SIZE);
		runners = &all[start];
#pragma GCC unroll 8
		for (uint32_t i = 0; i < HEAT_SIZE; i++) {
			uint32_t entry = rank(adaptive, &runners[i], protected_age) | i;

			best = entry < best ? entry : best;
		}
		place = best & PLACE_MASK;
		*winner = place == HEAT_SIZE ? holder : (uint32_t)start + place;
		/* This victim or a later one, and its node is about to be unlinked. */
		__builtin_prefetch(&adaptive->policy.nodes[all[*winner].page], 1);
		least = min_u64(least, (uint64_t)(best - place) << 32 | *winner);
	}
	draw_next_sample(adaptive);
	return least;
}

static uint64_t least_of_all(const struct adaptive *adaptive, uint32_t protected_age)
{
	const struct resident *all = adaptive->residents.all;
	uint64_t least = UINT64_MAX;

	for (size_t i = 0; i < adaptive->residents.candidates; i++)
		least = min_u64(least, (uint64_t)rank(adaptive, &all[i], protected_age) << 32 | i);
	return least;
}

/* LRU's choice stands unless a page is found that is worth less. */
static uint32_t choose(struct adaptive *adaptive)
{
	const struct residents *residents = &adaptive->residents;
	uint32_t protected_age = guard_protected_age(&adaptive->guard, adaptive->model.now);
	uint32_t oldest = usage_of(&adaptive->policy, residents->by_age.head)->index;
	uint32_t chosen;
	uint64_t least;

	if (residents->candidates <= SAMPLE_SIZE)
		least = least_of_all(adaptive, protected_age);
	else if (protected_age)
		least = least_of_sample(adaptive, protected_age);
	else /* the usual case gets a copy of the loop with no test for protection */
		least = least_of_sample(adaptive, 0);

	chosen =
		least >> 32 < rank(adaptive, &residents->all[oldest], 0) ? (uint32_t)least : oldest;
	return residents->all[chosen].page;
}

static uint32_t adaptive_victim(struct policy *policy)
{
	struct adaptive *adaptive = (struct adaptive *)policy;
	struct residents *residents = &adaptive->residents;

	if (adaptive->victim != NO_PAGE || !residents->unparked)
		return adaptive->victim;
	residents_review(residents);
	adaptive->victim =
		residents->candidates ? choose(adaptive) : residents_last_parent(residents);
	return adaptive->victim;
}

const struct policy_ops policy_adaptive = {
	.name = "adaptive",
	.bytes = sizeof(struct adaptive),
	.init = adaptive_init,
	.release = adaptive_release,
	.reserve = adaptive_reserve,
	.admit = adaptive_admit,
	.touch = adaptive_touch,
	.victim = adaptive_victim,
	.remove = adaptive_remove,
	.park = adaptive_park,
	.unpark = adaptive_unpark,
	.set_parent = adaptive_set_parent,
};
