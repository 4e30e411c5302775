// SPDX-License-Identifier: MIT
/*
 * Evicts the page that is expected to save the least loading for the room and time that it takes:
 * its reuse density (reuse.h) for its kind (usage.h) and age, times its cost, over its size. That
 * comes out as MRU on a loop, as LFU under steady popularity and as LRU on bursts. A guard
 * (guard.h) overrules it when it falls behind LRU.
 *
 * Worth rises and falls with age, so no order of the pages lasts, and victims are found by
 * sampling.
 */
#include <stdlib.h>

#include "base/array.h"
#include "policy/guard.h"
#include "policy/queue.h"
#include "policy/state.h"
#include "policy/usage.h"

/* The sample is split into heats. The losers of one eviction's heats run again in the next. */
#define HEATS 4
#define HEAT_SIZE 6
#define RECENT 2
#define SAMPLE_SIZE (HEATS * HEAT_SIZE)

/* The walk to the end of a prefix chain stops here, since hints can form a circle. */
#define CHAIN_MAX 65536

/* The clock wraps around early, so that no fault there can hide. */
#define FIRST_TIME ((uint32_t)-1000)

/* A resident page. All that its worth depends on is here, so a sample reads one run of memory. */
struct slot {
	uint32_t last_use;
	float cost_per_size;
	uint32_t kind;
	uint32_t page;
	uint32_t parent;
};

struct adaptive {
	struct policy policy;
	struct page_queue by_age; /* without parked pages */

	struct slot *slots; /* parked pages come last */
	size_t slot_capacity;
	uint32_t unparked;
	uint32_t resident;
	uint64_t resident_size;

	uint32_t last_used;
	uint32_t last_victim;

	uint64_t random;
	uint32_t sample_start;
	uint32_t heat_winners[HEATS]; /* slots, whoever is in them by now */

	/* A page was chosen, and the chain below it is going first, from the far end. */
	uint32_t chosen;
	uint32_t chosen_at;
	uint32_t chain_end; /* or NO_PAGE */

	struct guard guard;
	struct reuse_model model;
};

static struct policy *adaptive_create(const struct policy_options *options)
{
	struct adaptive *adaptive = policy_alloc(&policy_adaptive, sizeof(*adaptive));

	if (!adaptive)
		return NULL;
	adaptive->by_age = EMPTY_QUEUE;
	adaptive->last_used = NO_PAGE;
	adaptive->last_victim = NO_PAGE;
	adaptive->chain_end = NO_PAGE;
	adaptive->random = options->seed;
	guard_init(&adaptive->guard, FIRST_TIME);
	reuse_init(&adaptive->model, FIRST_TIME);
	return &adaptive->policy;
}

static void adaptive_destroy(struct policy *policy)
{
	free(((struct adaptive *)policy)->slots);
	policy_free(policy);
}

static int adaptive_reserve(struct policy *policy, size_t pages)
{
	struct adaptive *adaptive = (struct adaptive *)policy;

	return array_reserve(adaptive->slots, adaptive->slot_capacity, pages);
}

/* NULL unless the page is resident here. */
static struct slot *find_slot(const struct adaptive *adaptive, uint32_t page)
{
	uint32_t index;

	if (page == NO_PAGE)
		return NULL;
	index = usage_of(&adaptive->policy, page)->slot;
	if (index >= adaptive->resident || adaptive->slots[index].page != page)
		return NULL;
	return &adaptive->slots[index];
}

static bool can_evict(const struct adaptive *adaptive, const struct slot *slot)
{
	return slot && slot < adaptive->slots + adaptive->unparked;
}

/* Swaps a page with the one in slot `to`. */
static void move_page(struct adaptive *adaptive, uint32_t page, uint32_t to)
{
	struct usage *usage = usage_of(&adaptive->policy, page);
	uint32_t from = usage->slot;
	struct slot other;

	if (from == to)
		return;
	other = adaptive->slots[to];
	adaptive->slots[to] = adaptive->slots[from];
	adaptive->slots[from] = other;
	usage_of(&adaptive->policy, other.page)->slot = from;
	usage->slot = to;
}

static void adaptive_park(struct policy *policy, uint32_t page, uint32_t size)
{
	struct adaptive *adaptive = (struct adaptive *)policy;

	(void)size;
	queue_remove(&adaptive->by_age, policy->nodes, page);
	move_page(adaptive, page, --adaptive->unparked);
}

static void adaptive_unpark(struct policy *policy, uint32_t page, uint32_t size)
{
	struct adaptive *adaptive = (struct adaptive *)policy;

	(void)size;
	queue_append(&adaptive->by_age, policy->nodes, page);
	move_page(adaptive, page, adaptive->unparked++);
}

/* A new page follows its parent, or else the page used before it. */
static void note_first_use(struct adaptive *adaptive, const struct policy_use *use)
{
	uint32_t page = use->parent != NO_PAGE ? use->parent : adaptive->last_used;
	struct usage *before = page != NO_PAGE ? usage_of(&adaptive->policy, page) : NULL;

	if (before && before->count && before->kind == KIND_RUN_END &&
	    reuse_remembers(&adaptive->model, before->last_use)) {
		struct slot *slot = find_slot(adaptive, page);

		before->kind = usage_kind_in_run(before);
		reuse_change_kind(&adaptive->model, before->last_use, KIND_RUN_END, before->kind);
		if (slot)
			slot->kind = before->kind;
	}
	usage_count_first_use(usage_of(&adaptive->policy, use->page), before);
}

/* Room is made before the next use is known, so until that use a new page ranks as mid-run. */
static void end_benefit_of_doubt(struct adaptive *adaptive)
{
	struct slot *slot = find_slot(adaptive, adaptive->last_used);

	if (slot)
		slot->kind = usage_of(&adaptive->policy, slot->page)->kind;
}

/* A page is useless without its parent, so the parent ranks as no older and no less used. */
static void support_parent(struct adaptive *adaptive, const struct slot *child)
{
	struct slot *parent = find_slot(adaptive, child->parent);

	if (!parent)
		return;
	usage_of(&adaptive->policy, parent->page)->child = child->page;
	parent->last_use = child->last_use;
	if (child->kind >= KIND_REUSED && child->kind > parent->kind)
		parent->kind = child->kind;
	if (can_evict(adaptive, parent) && parent->page != adaptive->last_used)
		queue_move_to_tail(&adaptive->by_age, adaptive->policy.nodes, parent->page);
}

static void note_use(struct adaptive *adaptive, const struct policy_use *use, bool hit)
{
	struct usage *usage = usage_of(&adaptive->policy, use->page);
	struct slot *slot = &adaptive->slots[usage->slot];
	struct reuse_model *model = &adaptive->model;
	bool known;

	reuse_tick(model);
	known = usage->count && reuse_remembers(model, usage->last_use);
	guard_use(&adaptive->guard, &(struct guard_use){
					    .now = model->now,
					    .size = use->size,
					    .last_use = usage->last_use,
					    .used_before = known && !usage->discarded,
					    .hit = hit,
					    .resident_pages = adaptive->resident,
					    .resident_size = adaptive->resident_size,
				    });
	if (known) {
		reuse_end_wait(model, usage->kind, usage->last_use);
		usage_count_reuse(usage, model->now - usage->last_use, adaptive->resident);
	} else {
		note_first_use(adaptive, use);
	}
	end_benefit_of_doubt(adaptive);
	reuse_begin_wait(model, usage->kind);
	usage->last_use = model->now;
	usage->discarded = false;

	slot->last_use = model->now;
	slot->cost_per_size = use->cost / (float)use->size;
	slot->kind = known ? usage->kind : usage_kind_in_run(usage);
	slot->parent = use->parent;
	support_parent(adaptive, slot);
	adaptive->last_used = use->page;
}

static void adaptive_admit(struct policy *policy, const struct policy_use *use)
{
	struct adaptive *adaptive = (struct adaptive *)policy;

	usage_of(policy, use->page)->slot = adaptive->resident;
	adaptive->slots[adaptive->resident++] = (struct slot){ .page = use->page };
	adaptive->resident_size += use->size;
	adaptive_unpark(policy, use->page, use->size);
	note_use(adaptive, use, false);
}

static void adaptive_touch(struct policy *policy, const struct policy_use *use)
{
	struct adaptive *adaptive = (struct adaptive *)policy;

	queue_move_to_tail(&adaptive->by_age, policy->nodes, use->page);
	note_use(adaptive, use, true);
}

static void adaptive_remove(struct policy *policy, uint32_t page, uint32_t size)
{
	struct adaptive *adaptive = (struct adaptive *)policy;
	struct usage *usage = usage_of(policy, page);

	usage->discarded = page != adaptive->last_victim;
	if (usage->discarded)
		guard_discard(&adaptive->guard, adaptive->model.now, usage->last_use, size);
	else
		guard_evict(&adaptive->guard, adaptive->model.now, usage->last_use, size);
	if (page == adaptive->chain_end)
		adaptive->chain_end =
			page == adaptive->chosen ? NO_PAGE : adaptive->slots[usage->slot].parent;
	adaptive_park(policy, page, size);
	move_page(adaptive, page, --adaptive->resident);
	adaptive->resident_size -= size;
}

/* A slot's worth above its index, so that the least of several is found without a branch. */
static inline uint64_t rank(const struct adaptive *adaptive, uint32_t index, uint32_t protected_age)
{
	const struct slot *slot = &adaptive->slots[index];
	uint32_t age = adaptive->model.now - slot->last_use;
	float worth = reuse_density(&adaptive->model, slot->kind, age) * slot->cost_per_size;
	uint32_t bits; /* positive floats sort as their bits do */

	memcpy(&bits, &worth, sizeof(bits));
	bits |= -(uint32_t)(age < protected_age);
	return (uint64_t)bits << 32 | index;
}

/* Drawn one eviction ahead, so that in a large cache the sample is on its way from memory. */
static void draw_next_sample(struct adaptive *adaptive)
{
	const char *start;

	/* Knuth's MMIX generator, whose high bits are the good ones. */
	adaptive->random =
		adaptive->random * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
	adaptive->sample_start = (uint32_t)((adaptive->random >> 32) * adaptive->unparked >> 32);
	start = (const char *)&adaptive->slots[adaptive->sample_start];
	for (size_t offset = 0; offset < SAMPLE_SIZE * sizeof(struct slot); offset += 64)
		__builtin_prefetch(start + offset);
}

static inline __attribute__((always_inline)) uint64_t least_of_sample(struct adaptive *adaptive,
								      uint32_t protected_age)
{
	uint32_t count = adaptive->unparked;
	uint32_t size = (uint32_t)min_u64(HEAT_SIZE, count);
	uint32_t start = adaptive->sample_start;
	/* The newest pages are the ones to go on a loop, and in a large cache no sample finds them.
	 */
	uint32_t recent = adaptive->by_age.tail;
	uint64_t least = UINT64_MAX;

	for (uint32_t heat = 0; heat < HEATS; heat++) {
		uint32_t *winner = &adaptive->heat_winners[(heat + adaptive->model.now) % HEATS];
		uint64_t best =
			rank(adaptive, (uint32_t)min_u64(*winner, count - 1), protected_age);

		if (heat < RECENT && recent != NO_PAGE) {
			best = min_u64(best,
				       rank(adaptive, usage_of(&adaptive->policy, recent)->slot,
					    protected_age));
			recent = adaptive->policy.nodes[recent].previous;
		}
		start = start < count ? start : 0;
		start = (uint32_t)min_u64(start, count - size);
		for (uint32_t end = start + size; start < end; start++)
			best = min_u64(best, rank(adaptive, start, protected_age));
		*winner = (uint32_t)best;
		least = min_u64(least, best);
	}
	draw_next_sample(adaptive);
	return least;
}

/* LRU's choice stands unless the sample has a page that is worth less. */
static uint32_t choose(struct adaptive *adaptive)
{
	uint32_t oldest = adaptive->by_age.head;
	uint32_t protected_age = guard_protected_age(&adaptive->guard, adaptive->model.now);
	/* Two copies, so that the usual one has no test for protection. */
	uint64_t least = protected_age ? least_of_sample(adaptive, protected_age)
				       : least_of_sample(adaptive, 0);

	if (least >> 32 < rank(adaptive, usage_of(&adaptive->policy, oldest)->slot, 0) >> 32)
		return adaptive->slots[(uint32_t)least].page;
	return oldest;
}

static uint32_t find_chain_end(const struct adaptive *adaptive, uint32_t page)
{
	for (uint32_t steps = 0; steps < CHAIN_MAX; steps++) {
		const struct slot *child =
			find_slot(adaptive, usage_of(&adaptive->policy, page)->child);

		if (!can_evict(adaptive, child) || child->parent != page)
			break;
		page = child->page;
	}
	return page;
}

/* A choice lapses when its chain is used again. */
static bool choice_stands(const struct adaptive *adaptive)
{
	const struct slot *end = find_slot(adaptive, adaptive->chain_end);

	return can_evict(adaptive, end) && (int32_t)(adaptive->chosen_at - end->last_use) >= 0;
}

static uint32_t adaptive_victim(struct policy *policy)
{
	struct adaptive *adaptive = (struct adaptive *)policy;

	if (!adaptive->unparked)
		return NO_PAGE;
	if (!choice_stands(adaptive)) {
		adaptive->chosen = choose(adaptive);
		adaptive->chosen_at = adaptive->model.now;
		adaptive->chain_end = adaptive->chosen;
	}
	adaptive->chain_end = find_chain_end(adaptive, adaptive->chain_end);
	adaptive->last_victim = adaptive->chain_end;
	return adaptive->last_victim;
}

const struct policy_ops policy_adaptive = {
	.name = "adaptive",
	.create = adaptive_create,
	.destroy = adaptive_destroy,
	.reserve = adaptive_reserve,
	.admit = adaptive_admit,
	.touch = adaptive_touch,
	.victim = adaptive_victim,
	.remove = adaptive_remove,
	.park = adaptive_park,
	.unpark = adaptive_unpark,
};
