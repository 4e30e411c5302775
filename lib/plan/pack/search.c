// SPDX-License-Identifier: MIT
/*
 * Depth first, one valley at a time: an item either sits on the valley's floor or floats, and a
 * valley where all float is lifted. A failure jumps back to the last move that had a part in it,
 * and adds weight to its sections and items, which after a restart are then settled first.
 */
#include <stdlib.h>
#include <string.h>

#include "plan/pack/packers.h"
#include "plan/pack/partial.h"

#define NO_ITEM UINT32_MAX

/* Together these keep a search under 100 MiB. */
#define MOST_CELLS (4 << 20)
#define MOST_CHANGES (4 << 20)

/* The unit of the restart schedule. */
#define FAILURES_PER_RUN 64
/* The weight that a failure shares out among its sections. */
#define FAILURE_WEIGHT 1024

struct frame {
	struct mark mark;
	struct region reason;
	uint32_t item; /* placed by choice, so that it can float instead. Otherwise NO_ITEM */
};

struct search {
	struct partial partial;
	uint64_t capacity;
	uint64_t *offsets;
	struct frame *frames;
	size_t depth;
	size_t frame_room;
	uint64_t *section_weights;
	uint64_t *item_weights;
	int32_t *scores;      /* of the items, for this run */
	bool narrowest_first; /* valleys, in this run. Otherwise the tightest. */
	uint32_t *candidates;
	int32_t *cover; /* how many more candidates span a section than the one before */
};

/* The unplaced items of a valley. */
struct survey {
	struct region valley;
	uint32_t nearby;
	uint32_t candidates;	/* at its level, and not floating */
	uint64_t candidate_top; /* the lowest that any of those offers another to rest on */
	uint64_t floating_top;	/* the lowest that a floating item would reach from the level */
	uint64_t wall;		/* the lowest floor above the level */
	uint64_t wall_top;	/* the lowest that an item with such a floor offers to rest on */
};

static struct region choose_valley(struct search *search)
{
	const struct partial_section *sections = search->partial.sections;
	uint32_t count = search->partial.problem->sections;
	struct region best = { 0 };
	int32_t best_score = INT32_MIN;

	search->partial.work += 2 * (uint64_t)count;
	for (uint32_t first = 0, end; first < count; first = end) {
		uint64_t level = sections[first].base, room = sections[first].room;
		uint64_t weight = search->section_weights[first];
		int32_t score;

		for (end = first + 1; sections[end].base == level && sections[end].crossing;
		     end++) {
			room = min_u64(room, sections[end].room);
			weight = max_u64(weight, search->section_weights[end]);
		}
		if (level == PLACED ||
		    (sections[first].crossing && sections[first - 1].base < level) ||
		    (sections[end].crossing && sections[end].base < level))
			continue;
		score = score_of(weight + 1) -
			score_of(search->narrowest_first ? end - first
							 : room - level + search->capacity / 128);
		search->partial.work += 12;
		if (score > best_score) {
			best_score = score;
			best = (struct region){ first, end, level };
		}
	}
	return best;
}

static struct survey survey_valley(struct search *search, struct region valley)
{
	struct partial *partial = &search->partial;
	struct survey survey = {
		.valley = valley,
		.nearby = partial_nearby(partial, valley.first, valley.end),
		.candidate_top = PLACED,
		.floating_top = PLACED,
		.wall = PLACED,
		.wall_top = PLACED,
	};

	memset(&search->cover[valley.first], 0,
	       (valley.end - valley.first + 1) * sizeof(*search->cover));
	for (uint32_t i = 0; i < survey.nearby; i++) {
		uint32_t index = partial->nearby[i];
		const struct item *item = &partial->problem->items[index];
		uint64_t floor = partial->floors[index],
			 top = floor + partial->items[index].thinnest;

		if (floor > valley.level) {
			survey.wall = min_u64(survey.wall, floor);
			survey.wall_top = min_u64(survey.wall_top, top);
		} else if (partial->items[index].floats) {
			survey.floating_top = min_u64(survey.floating_top, floor + item->size);
		} else {
			search->candidates[survey.candidates++] = index;
			survey.candidate_top = min_u64(survey.candidate_top, top);
			search->cover[item->first]++;
			search->cover[item->end]--;
		}
	}
	partial->work += 4 * (valley.end - valley.first) + 6 * survey.candidates + 80;
	return survey;
}

/*
 * The section with the fewest ways to go on, for its weight. Returns false, with the reason, if
 * one has none: no candidate spans it, and it has no room to stay empty at this level.
 */
static bool choose_section(struct search *search, const struct survey *survey, uint32_t *chosen)
{
	uint64_t next_level = min_u64(survey->wall, survey->candidate_top), best_room = 0;
	uint64_t best_ways = 1, best_weight = 0;
	int32_t cover = 0;

	for (uint32_t s = survey->valley.first; s < survey->valley.end; s++) {
		uint64_t room = search->partial.sections[s].room, ways, weight;

		cover += search->cover[s];
		ways = cover + (next_level <= room);
		if (!ways) {
			search->partial.failure =
				(struct region){ survey->valley.first, survey->valley.end, room };
			return false;
		}
		weight = search->section_weights[s] + 1;
		if (cover && (ways * best_weight < best_ways * weight ||
			      (ways * best_weight == best_ways * weight && room < best_room))) {
			*chosen = s;
			best_ways = ways;
			best_weight = weight;
			best_room = room;
		}
	}
	return true;
}

/* An item that is flush with a side of the valley is better, and more so if level with its top. */
static uint32_t choose_item(const struct search *search, const struct survey *survey,
			    uint32_t section)
{
	const struct partial_section *sections = search->partial.sections;
	struct region valley = survey->valley;
	uint32_t best = NO_ITEM;
	int32_t best_score = INT32_MIN;

	for (uint32_t i = 0; i < survey->candidates; i++) {
		uint32_t index = search->candidates[i];
		const struct item *item = &search->partial.problem->items[index];
		uint64_t top = valley.level + item->size;
		int32_t fits = 0, score;

		if (section < item->first || item->end <= section)
			continue;
		if (item->first == valley.first)
			fits += 1 + (valley.first && sections[valley.first - 1].base == top);
		if (item->end == valley.end)
			fits += 1 + (sections[valley.end].base == top);
		score = search->scores[index] + 4 * DOUBLING * fits;
		if (score > best_score) {
			best_score = score;
			best = index;
		}
	}
	return best;
}

/* Whether the item spans all that is joined to the valley, and all that could move up over it. */
static bool can_go_beneath_all(struct partial *partial, const struct survey *survey,
			       const struct item *item)
{
	if (item->first != survey->valley.first || item->end != survey->valley.end ||
	    partial->sections[item->first].crossing || partial->sections[item->end].crossing)
		return false;
	for (uint32_t i = 0; i < survey->nearby; i++) {
		const struct item *other = &partial->problem->items[partial->nearby[i]];

		partial->work += 4;
		if (other->fixed != NOT_FIXED || has_gaps(other) || item->size % other->alignment)
			return false;
	}
	return true;
}

/* A candidate that loses no packing by sitting here, or NO_ITEM. */
static uint32_t forced_item(struct search *search, const struct survey *survey)
{
	for (uint32_t i = 0; i < survey->candidates; i++) {
		const struct item *item = &search->partial.problem->items[search->candidates[i]];

		if (item->fixed != NOT_FIXED || can_go_beneath_all(&search->partial, survey, item))
			return search->candidates[i];
	}
	return NO_ITEM;
}

/* Makes one move, and returns false if it fails. */
static bool step(struct search *search, struct frame *frame)
{
	struct partial *partial = &search->partial;
	struct region valley = choose_valley(search);
	struct survey survey = survey_valley(search, valley);
	uint32_t section = 0, item;

	frame->reason = valley;
	frame->item = NO_ITEM;
	if (!survey.candidates) {
		if (survey.floating_top > survey.wall)
			return partial_lift(partial, valley, survey.wall_top);
		/* An item would fit in the hole for free, and that has been tried. */
		partial->failure = (struct region){ valley.first, valley.end, survey.floating_top };
		return false;
	}
	if (!choose_section(search, &survey, &section))
		return false;
	item = forced_item(search, &survey);
	if (item == NO_ITEM)
		item = frame->item = choose_item(search, &survey, section);
	search->offsets[item] = valley.level;
	return partial_place(partial, item);
}

static void weigh_failure(struct search *search, struct region reason)
{
	uint32_t count = partial_nearby(&search->partial, reason.first, reason.end);
	uint32_t share = FAILURE_WEIGHT / (reason.end - reason.first);

	for (uint32_t s = reason.first; s < reason.end; s++)
		search->section_weights[s] += share;
	for (uint32_t i = 0; i < count; i++)
		search->item_weights[search->partial.nearby[i]]++;
}

static struct region merge(struct region a, struct region b)
{
	return (struct region){ min_u64(a.first, b.first), max_u64(a.end, b.end),
				max_u64(a.level, b.level) };
}

/* Returns false if no choice is left to change. */
static bool backjump(struct search *search)
{
	struct partial *partial = &search->partial;
	struct region reason = partial->failure;

	for (bool failed_here = true; search->depth; search->depth--, failed_here = false) {
		struct frame *frame = &search->frames[search->depth - 1];

		if (!partial_undo(partial, frame->mark, reason) && !failed_here)
			continue;
		reason = merge(reason, frame->reason);
		if (frame->item != NO_ITEM) {
			weigh_failure(search, reason);
			partial_float(partial, frame->item);
			frame->item = NO_ITEM;
			frame->reason = reason;
			return true;
		}
	}
	return false;
}

static int descend(struct search *search, uint64_t failures, uint64_t work_limit)
{
	struct partial *partial = &search->partial;

	if (!partial_reset(partial, search->capacity))
		return SEARCH_CANNOT_FIT;
	search->depth = 0;
	while (partial->unplaced) {
		struct frame *frame;

		if (partial->work > work_limit || !failures)
			return SEARCH_GAVE_UP;
		if (partial->item_trail.count + partial->section_trail.count > MOST_CHANGES)
			return SEARCH_TOO_LARGE;
		if (array_reserve(search->frames, search->frame_room, search->depth + 1))
			return -ENOMEM;
		frame = &search->frames[search->depth++];
		if (partial_mark(partial, &frame->mark))
			return -ENOMEM;
		if (step(search, frame))
			continue;
		if (!backjump(search))
			return SEARCH_CANNOT_FIT;
		failures--;
	}
	return SEARCH_FITS;
}

/* Each run has a preference of its own: for long items or for large ones, and some noise. */
static void prepare_run(struct search *search, uint64_t *random)
{
	const struct problem *problem = search->partial.problem;
	int32_t size_halves = score_noise(random, 2);
	uint64_t heaviest = 1;

	search->narrowest_first = score_noise(random, 4) > 0;
	for (uint32_t s = 0; s < problem->sections; s++)
		search->section_weights[s] -= search->section_weights[s] / 8;
	for (uint32_t i = 0; i < problem->count; i++)
		heaviest = max_u64(heaviest, search->item_weights[i]);
	for (uint32_t i = 0; i < problem->count; i++) {
		const struct item *item = &problem->items[i];

		search->scores[i] = score_of(item->end - item->first) +
				    score_of(item->size) * size_halves / 2 +
				    score_of(heaviest + 4 * search->item_weights[i]) +
				    score_noise(random, 3 * DOUBLING);
		search->item_weights[i] -= search->item_weights[i] / 8;
	}
	search->partial.work += 10 * (uint64_t)problem->count;
}

/* 1, 1, 2, 1, 1, 2, 4, ... for an index from 1. It grows without end, so the search is complete. */
static uint64_t luby(uint64_t index)
{
	while (!is_power_of_two(index + 1))
		index -= (UINT64_C(1) << (63 - __builtin_clzll(index))) - 1;
	return (index + 1) / 2;
}

static int search_init(struct search *search, struct arrays *arrays, const struct problem *problem)
{
	search->section_weights =
		arrays_add(arrays, problem->sections, sizeof(*search->section_weights));
	search->item_weights = arrays_add(arrays, problem->count, sizeof(*search->item_weights));
	search->scores = arrays_add(arrays, problem->count, sizeof(*search->scores));
	search->candidates = arrays_add(arrays, problem->count, sizeof(*search->candidates));
	search->cover = arrays_add(arrays, problem->sections + 1, sizeof(*search->cover));
	return partial_init(&search->partial, arrays, problem);
}

bool search_is_within_reach(const struct problem *problem, uint64_t patience)
{
	uint64_t cells = partial_cells(problem);
	/* Placing an item raises the floors of the unplaced ones that are live with it. */
	uint64_t changes = cells / problem->sections * problem->count / 2;

	return cells <= MOST_CELLS && changes <= MOST_CHANGES &&
	       12 * cells + (uint64_t)problem->count * problem->sections <= patience;
}

int search_fit(const struct problem *problem, uint64_t capacity, uint64_t patience,
	       struct effort *effort, uint64_t *offsets)
{
	SCOPED_ARRAYS(scratch);
	struct search search = { .capacity = capacity };
	int ret;

	if (effort_is_spent(effort))
		return SEARCH_GAVE_UP;
	if (!search_is_within_reach(problem, patience))
		return SEARCH_TOO_LARGE;
	patience = min_u64(patience, effort->limit - effort->spent);
	search.offsets = offsets;
	ret = search_init(&search, &scratch, problem);
	for (uint64_t run = 1; ret >= 0; run++) {
		prepare_run(&search, &effort->random);
		ret = descend(&search, FAILURES_PER_RUN * luby(run), patience);
		if (ret != SEARCH_GAVE_UP || search.partial.work > patience)
			break;
	}
	effort->spent += search.partial.work;
	partial_destroy(&search.partial);
	free(search.frames);
	return ret == SEARCH_CANNOT_FIT && problem->has_overhangs ? SEARCH_EXHAUSTED : ret;
}
