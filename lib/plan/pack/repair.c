// SPDX-License-Identifier: MIT
/*
 * Lowers a plan by planning again only what lies under its peaks.
 *
 * A cone is some items, and all that lie above those. The rest of the plan is then only ground for
 * it, so a cone is a small problem of its own. Under each peak, ever larger cones are tried. The
 * last is all that is joined to the peak in time, and if that cannot fit, nothing can.
 */
#include <string.h>

#include "plan/pack/packers.h"
#include "plan/pack/profile.h"

#define FEWEST_ITEMS 24

struct repair {
	const struct problem *problem;
	uint64_t *offsets;
	struct keyed *stack; /* every item, by offset. The minor key holds its sections. */
	uint32_t *reach;     /* the latest end of the items that start at or before a section */
	uint64_t *ground;    /* room for a profile of the cone's sections */
	/* The cone, and for each of its items: */
	uint32_t count;
	struct span span;
	uint32_t *places; /* in the stack, ascending */
	uint32_t *buffers;
	uint64_t *new_offsets;
	struct keyed *restacked;
};

static struct keyed stack_entry(const struct repair *repair, uint32_t index)
{
	const struct item *item = &repair->problem->items[index];

	return (struct keyed){ repair->offsets[index], (uint64_t)item->first << 32 | item->end,
			       index };
}

static struct span span_of(const struct keyed *entry)
{
	return (struct span){ entry->minor >> 32, (uint32_t)entry->minor };
}

static uint64_t top_of(const struct repair *repair, uint32_t place)
{
	const struct keyed *entry = &repair->stack[place];

	return entry->major + repair->problem->items[entry->index].size;
}

static bool meet(struct span a, struct span b)
{
	return (a.first < b.end) & (b.first < a.end);
}

struct repair *repair_new(struct arrays *arrays, const struct problem *problem, uint64_t *offsets)
{
	struct repair *repair = arrays_add(arrays, 1, sizeof(*repair));

	if (!repair)
		return NULL;
	repair->problem = problem;
	repair->offsets = offsets;
	repair->stack = arrays_add(arrays, problem->count, sizeof(*repair->stack));
	repair->reach = arrays_add(arrays, problem->sections, sizeof(*repair->reach));
	repair->ground = arrays_add(arrays, problem->sections, 2 * sizeof(*repair->ground));
	repair->places = arrays_add(arrays, problem->count, sizeof(*repair->places));
	repair->buffers = arrays_add(arrays, problem->count, sizeof(*repair->buffers));
	repair->new_offsets = arrays_add(arrays, problem->count, sizeof(*repair->new_offsets));
	repair->restacked = arrays_add(arrays, problem->count, sizeof(*repair->restacked));
	if (arrays->error)
		return NULL;
	for (uint32_t i = 0; i < problem->count; i++) {
		const struct item *item = &problem->items[i];

		repair->stack[i] = stack_entry(repair, i);
		repair->reach[item->first] = max_u64(repair->reach[item->first], item->end);
	}
	for (uint32_t s = 1; s < problem->sections; s++)
		repair->reach[s] = max_u64(repair->reach[s], repair->reach[s - 1]);
	order_sort(repair->stack, problem->count);
	return repair;
}

/* Widens the span to where no item crosses either end. */
static struct span all_joined(const struct repair *repair, struct span span)
{
	while (span.first && repair->reach[span.first - 1] > span.first)
		span.first--;
	while (repair->reach[span.end - 1] > span.end)
		span.end = repair->reach[span.end - 1];
	return span;
}

/* Takes the top `depth` items that meet the seed, and what lies above. False if there are fewer. */
static bool grow_cone(struct repair *repair, struct span seed, uint32_t depth,
		      struct effort *effort)
{
	const struct problem *problem = repair->problem;
	uint32_t place = problem->count;

	while (place && depth)
		depth -= meet(span_of(&repair->stack[--place]), seed);
	effort->spent += 5 * (uint64_t)(problem->count - place);
	repair->count = 0;
	for (; place < problem->count; place++) {
		struct span span = span_of(&repair->stack[place]);

		if (!meet(span, seed))
			continue;
		seed.first = min_u64(seed.first, span.first);
		seed.end = max_u64(seed.end, span.end);
		repair->places[repair->count++] = place;
	}
	repair->span = seed;
	return !depth;
}

static struct span within_cone(const struct repair *repair, uint32_t place)
{
	struct span span = span_of(&repair->stack[place]), cone = repair->span;

	return (struct span){ max_u64(span.first, cone.first) - cone.first,
			      min_u64(span.end, cone.end) - cone.first };
}

/* Gives the cone's items their ground, and returns whether there is any. */
static bool lay_ground(struct repair *repair, struct problem *cone, struct effort *effort)
{
	const struct problem *problem = repair->problem;
	struct profile ground =
		profile_start(repair->ground, repair->span.end - repair->span.first);
	bool any = false;

	for (uint32_t place = 0, next = 0; next < repair->count; place++) {
		const struct keyed *entry = &repair->stack[place];

		if (place == repair->places[next]) {
			next++;
		} else if (meet(span_of(entry), repair->span)) {
			profile_raise(ground, within_cone(repair, place), top_of(repair, place));
			effort->spent += 60;
			any = true;
		}
	}
	profile_finish(ground);
	for (uint32_t i = 0; i < repair->count; i++) {
		uint64_t level = profile_highest(ground, within_cone(repair, repair->places[i]));

		cone->items[i].ground = round_up(level, cone->items[i].alignment);
	}
	effort->spent += 3 * (uint64_t)problem->count + 4 * ground.width;
	return any;
}

/* Moves the cone to its new offsets, and keeps the stack in order. */
static void restack(struct repair *repair)
{
	struct keyed *stack = repair->stack, *moved = repair->restacked;
	uint32_t total = repair->problem->count, kept = repair->places[0], count = 0;

	for (uint32_t place = kept; place < total; place++) {
		uint32_t index = stack[place].index;

		if (count < repair->count && place == repair->places[count]) {
			repair->offsets[index] = repair->new_offsets[count];
			moved[count++] = stack_entry(repair, index);
		} else {
			stack[kept++] = stack[place];
		}
	}
	order_sort(moved, count);
	while (count) {
		if (kept && stack[kept - 1].major > moved[count - 1].major)
			stack[--total] = stack[--kept];
		else
			stack[--total] = moved[--count];
	}
}

/* The lowest ground among each section's items. The complements make highest stand for lowest. */
static const uint64_t *find_segments(struct repair *repair, const struct problem *cone)
{
	struct profile profile = profile_start(repair->ground, cone->sections);
	uint64_t *segments;

	for (const struct item *item = cone->items; item < cone->items + cone->count; item++)
		profile_raise(profile, (struct span){ item->first, item->end }, ~item->ground);
	segments = profile_finish(profile);
	for (uint32_t s = 0; s < cone->sections; s++)
		segments[s] = ~segments[s];
	return segments;
}

/* For a cone too large to search. Any lower plan counts as SEARCH_FITS, since it is progress. */
static int try_skylines(struct repair *repair, const struct problem *cone, uint64_t patience,
			struct effort *effort)
{
	uint64_t until = min_u64(effort->spent + patience, effort->limit), height = 0;
	const uint64_t *segments = find_segments(repair, cone);
	SCOPED_ARRAYS(scratch);
	struct skyline *skyline = skyline_new(&scratch, cone);

	if (!skyline)
		return -ENOMEM;
	for (uint32_t i = 0; i < cone->count; i++)
		height = max_u64(height, top_of(repair, repair->places[i]));
	while (effort->spent < until) {
		struct heuristic heuristic = heuristic_at_random(&effort->random);

		effort->spent += skyline_pack(skyline, &heuristic, segments, repair->new_offsets);
		if (problem_height(cone, repair->new_offsets) < height)
			return SEARCH_FITS;
	}
	return SEARCH_GAVE_UP;
}

static int replan_cone(struct repair *repair, uint64_t capacity, uint64_t patience,
		       struct effort *effort)
{
	const struct problem *problem = repair->problem;
	SCOPED_ARRAYS(scratch);
	struct problem cone;
	bool on_ground;
	int ret;

	if (SKYLINE_WORK_PER_ITEM * repair->count > patience)
		return SEARCH_TOO_LARGE;
	for (uint32_t i = 0; i < repair->count; i++)
		repair->buffers[i] = problem->items[repair->stack[repair->places[i]].index].buffer;
	if (problem_init(&cone, &scratch, problem->buffers, repair->buffers, repair->count))
		return -ENOMEM;
	effort->spent += PROBLEM_WORK_PER_PIECE * cone.piece_count;
	on_ground = lay_ground(repair, &cone, effort);
	if (search_is_within_reach(&cone, patience))
		ret = search_fit(&cone, capacity, patience, effort, repair->new_offsets);
	else
		ret = cone.has_fixed ? SEARCH_TOO_LARGE
				     : try_skylines(repair, &cone, patience, effort);
	if (ret == SEARCH_FITS)
		restack(repair);
	if (on_ground && (ret == SEARCH_CANNOT_FIT || ret == SEARCH_EXHAUSTED))
		return SEARCH_GAVE_UP;
	return ret;
}

/* Cones grow deeper under the peak, and then wider, up to all that is joined to it. */
static int lower_peak(struct repair *repair, struct span peak, uint64_t capacity, uint64_t patience,
		      struct effort *effort)
{
	struct span all = all_joined(repair, peak);
	uint32_t wanted = FEWEST_ITEMS, depth = 4;

	for (;;) {
		bool is_last =
			depth == UINT32_MAX && peak.first == all.first && peak.end == all.end;
		bool was_shallow = grow_cone(repair, peak, depth, effort);

		if (repair->count >= wanted || is_last || (!was_shallow && depth != UINT32_MAX)) {
			int ret = replan_cone(repair, capacity, patience, effort);

			if (ret != SEARCH_GAVE_UP || is_last || effort_is_spent(effort))
				return ret;
			wanted = 2 * repair->count;
		}
		if (was_shallow) {
			depth += depth / 4 + score_noise(&effort->random, (int32_t)depth / 2);
		} else {
			uint32_t width = peak.end - peak.first;

			depth = UINT32_MAX;
			peak.first -= min_u64(width, peak.first - all.first);
			peak.end += min_u64(width, all.end - peak.end);
		}
	}
}

int repair_fit(struct repair *repair, uint64_t capacity, uint64_t patience, struct effort *effort)
{
	const struct problem *problem = repair->problem;
	int ret = SEARCH_FITS;

	while (ret == SEARCH_FITS) {
		const struct item *peak = NULL;
		uint64_t height = capacity;

		for (uint32_t i = 0; i < problem->count; i++) {
			if (repair->offsets[i] + problem->items[i].size > height) {
				peak = &problem->items[i];
				height = repair->offsets[i] + peak->size;
			}
		}
		if (!peak)
			break;
		effort->spent += 4 * (uint64_t)problem->count;
		ret = lower_peak(repair, (struct span){ peak->first, peak->end }, capacity,
				 patience, effort);
	}
	return ret;
}

uint32_t repair_culprits(const struct repair *repair, uint32_t *buffers)
{
	memcpy(buffers, repair->buffers, repair->count * sizeof(*buffers));
	return repair->count;
}
