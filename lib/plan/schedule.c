// SPDX-License-Identifier: MIT
/*
 * Keeping a weight through a gap saves its bytes on the link, and costs them for the gap's length,
 * so short gaps are kept first, as Belady's rule would. Room is held back from that for loads to
 * run ahead in, and whatever they leave goes to keeping more.
 */
#include <stdlib.h>

#include "plan/plan.h"

static uint64_t room_of(const struct planner *planner, const struct hold *hold)
{
	return planner->plan->values[hold->value].room;
}

/* Never 0: holds that touch are joined, and nothing is held at step 0. */
static uint32_t gap_of(const struct planner *planner, const struct hold *hold)
{
	uint32_t after = (planner->holds[hold->previous].last + 1) % planner->plan->info.steps;

	return steps_between(planner->plan, after, hold->first);
}

struct ranked {
	uint64_t bytes;
	uint32_t gap, order, hold;
};

static int compare_ranked(const void *a, const void *b)
{
	const struct ranked *x = a, *y = b;

	return compare_u64(x->gap, y->gap)	  ?: compare_u64(y->bytes, x->bytes)
		       ?: compare_u64(x->order, y->order) ?: compare_u64(x->hold, y->hold);
}

static void sort_ranked(struct ranked *ranked, size_t count, uint32_t *holds)
{
	qsort(ranked, count, sizeof(*ranked), compare_ranked);
	for (size_t i = 0; i < count; i++)
		holds[i] = ranked[i].hold;
}

static uint32_t reverse_bits(uint32_t bits)
{
	uint32_t reversed = 0;

	for (int i = 0; i < 32; i++, bits >>= 1)
		reversed = reversed << 1 | (bits & 1);
	return reversed;
}

/*
 * Weights used once all have the pass for their gap. Among equal gaps the largest goes first, as it
 * would set the size of the window. Equal weights go in bit-reversed order, so that any number of
 * them is evenly spread and the work of those that stay hides the loads of the others.
 */
static int rank_holds(struct planner *planner)
{
	size_t count = planner->hold_count, equals = 0;
	SCOPED_ARRAYS(scratch);
	struct ranked *ranked = arrays_add(&scratch, count, sizeof(*ranked));

	if (!ranked)
		return -ENOMEM;
	for (uint32_t i = 0; i < count; i++)
		ranked[i] = (struct ranked){ .order = planner->holds[i].first, .hold = i };
	sort_ranked(ranked, count, planner->by_step);
	for (size_t i = 0; i < count; i++) {
		const struct hold *hold = &planner->holds[ranked[i].hold];

		ranked[i].gap = hold->previous == ranked[i].hold ? planner->plan->info.steps
								 : gap_of(planner, hold);
		ranked[i].bytes = room_of(planner, hold);
	}
	sort_ranked(ranked, count, planner->by_worth);
	for (size_t i = 0; i < count; i++) {
		if (ranked[i].gap != ranked[equals].gap || ranked[i].bytes != ranked[equals].bytes)
			equals = i;
		ranked[i].order = reverse_bits(i - equals);
	}
	sort_ranked(ranked, count, planner->by_worth);
	return 0;
}

static void sum_needed(struct planner *planner)
{
	const struct vramp_plan *plan = planner->plan;
	uint64_t *needed = planner->needed;

	needed[0] = planner->pinned_bytes;
	for (uint32_t i = plan->first_device_slot; i < plan->first_load; i++) {
		needed[plan->slots[i].first] += plan->values[plan->slots[i].value].room;
		needed[plan->slots[i].last + 1] -= plan->values[plan->slots[i].value].room;
	}
	for (size_t i = 0; i < planner->hold_count; i++) {
		needed[planner->holds[i].first] += room_of(planner, &planner->holds[i]);
		needed[planner->holds[i].last + 1] -= room_of(planner, &planner->holds[i]);
	}
	for (uint32_t step = 1; step < plan->info.steps; step++)
		needed[step] += needed[step - 1];
}

int schedule_prepare(struct planner *planner, struct arrays *arrays)
{
	planner->needed =
		arrays_add(arrays, planner->plan->info.steps + 1, sizeof(*planner->needed));
	planner->levels = levels_new(arrays, planner->plan->info.steps);
	planner->by_worth = arrays_add(arrays, planner->hold_count, sizeof(*planner->by_worth));
	planner->by_step = arrays_add(arrays, planner->hold_count, sizeof(*planner->by_step));
	planner->loads = arrays_add(arrays, planner->hold_count, sizeof(*planner->loads));
	if (arrays->error)
		return arrays->error;
	sum_needed(planner);
	return rank_holds(planner);
}

void schedule_uniformly(struct planner *planner, bool kept)
{
	for (size_t i = 0; i < planner->hold_count; i++) {
		planner->holds[i].kept = kept;
		planner->holds[i].lead = 0;
	}
}

/* Whether the weight can be there for `more` steps before it now is. */
static bool can_extend(const struct planner *planner, const struct hold *hold, uint32_t more,
		       uint64_t ceiling)
{
	uint32_t first = step_before(planner->plan, hold->first, hold->lead + more);

	return !more ||
	       levels_highest(&planner->levels, first, more).bytes + room_of(planner, hold) <=
		       ceiling;
}

static void extend(struct planner *planner, struct hold *hold, uint32_t more)
{
	hold->lead += more;
	hold->kept = hold->lead == gap_of(planner, hold);
	levels_raise(&planner->levels, step_before(planner->plan, hold->first, hold->lead), more,
		     room_of(planner, hold));
}

static void keep_gaps(struct planner *planner, uint64_t ceiling)
{
	for (size_t i = 0; i < planner->hold_count; i++) {
		struct hold *hold = &planner->holds[planner->by_worth[i]];
		uint32_t rest = gap_of(planner, hold) - hold->lead;

		if (can_extend(planner, hold, rest, ceiling))
			extend(planner, hold, rest);
	}
}

/* Starts afresh, keeps what fits, and lists the loads that remain. */
static void choose_loads(struct planner *planner, uint64_t ceiling)
{
	schedule_uniformly(planner, false);
	levels_set(&planner->levels, planner->needed);
	keep_gaps(planner, ceiling);
	planner->load_count = 0;
	for (size_t i = 0; i < planner->hold_count; i++) {
		if (!planner->holds[planner->by_step[i]].kept)
			planner->loads[planner->load_count++] = planner->by_step[i];
	}
}

/* Loads are counted on through the passes. */
static struct hold *load_at(const struct planner *planner, size_t index)
{
	return &planner->holds[planner->loads[index % planner->load_count]];
}

/* The most that one step loads, and a little more for a bias or a norm that comes between. */
static uint64_t window_for_loads(const struct planner *planner)
{
	uint64_t most = 0, bytes = 0;

	if (planner->options.prefetch_bytes)
		return min_u64(planner->options.prefetch_bytes, INT64_MAX);
	for (size_t i = 0; i < planner->load_count; i++) {
		if (i && load_at(planner, i)->first != load_at(planner, i - 1)->first)
			bytes = 0;
		bytes += room_of(planner, load_at(planner, i));
		most = max_u64(most, bytes);
	}
	return most + most / 16;
}

static void start_early(struct planner *planner, struct hold *hold, uint32_t wanted,
			uint64_t ceiling)
{
	uint32_t least = 0, most = min_u64(wanted, gap_of(planner, hold));

	for (uint32_t lead = most; least < most; lead = most - (most - least) / 2) {
		if (can_extend(planner, hold, lead, ceiling))
			least = lead;
		else
			most = lead - 1;
	}
	extend(planner, hold, least);
}

/*
 * A load starts as soon as it fits the window together with the loads ahead of it that are not yet
 * in use, so the link always has work queued behind the load that is being waited for.
 */
static void prefetch(struct planner *planner, uint64_t window, uint64_t ceiling)
{
	size_t count = planner->load_count, in_use = 0;
	uint64_t ahead = 0; /* the loads after `in_use`, up to this one */

	for (size_t i = 1; i < 2 * count; i++) {
		struct hold *hold = load_at(planner, i);
		uint32_t wanted;

		ahead += room_of(planner, hold);
		while (in_use + 1 < i && (ahead > window || in_use + count < i))
			ahead -= room_of(planner, load_at(planner, ++in_use));
		if (i < count)
			continue;
		wanted = hold->first - load_at(planner, in_use)->first;
		if (in_use < count)
			wanted += planner->plan->info.steps;
		start_early(planner, hold, wanted, ceiling);
	}
}

void schedule_under(struct planner *planner, uint64_t ceiling)
{
	choose_loads(planner, ceiling);
	if (planner->options.flags & VRAMP_PLAN_NO_PREFETCH || !planner->load_count)
		return;
	choose_loads(planner, ceiling - min_u64(ceiling, window_for_loads(planner)));
	prefetch(planner, window_for_loads(planner), ceiling);
	keep_gaps(planner, ceiling);
}
