// SPDX-License-Identifier: MIT
/* Lowest floor first: a good plan of any size, from the bottom up and with no backtracking. */
#include "plan/levels.h"
#include "plan/pack/packers.h"

#define NO_SEGMENT UINT64_MAX

/* Of the unplaced items below a node. With none, it is `empty_node`. */
struct node {
	uint64_t best;	   /* the highest score, and below it that item's leaf */
	struct span outer; /* from the earliest first section to the latest end */
	struct span inner; /* from the latest first section to the earliest end */
};

static const struct node empty_node = { .outer.first = UINT32_MAX, .inner.end = UINT32_MAX };

struct skyline {
	const struct problem *problem;
	/* A heap-ordered tree whose leaves are the items, with like lifetimes side by side. */
	struct node *nodes;
	uint32_t *item_at; /* of each leaf */
	uint32_t leaves;
	uint32_t *scores; /* of each item */
	uint64_t *prices;
	/* A segment is a run of sections at one level, and is known by its first section. */
	uint64_t *levels; /* NO_SEGMENT where none starts */
	uint32_t *ends;
	uint32_t *before;    /* the segment that ends here */
	uint32_t *lowest;    /* a tournament of the levels */
	struct levels needs; /* the bytes still to place in each section */
	uint32_t slots;
	uint64_t work;
};

/* Moves bit i to bit 2i. */
static uint64_t spread_bits(uint64_t x)
{
	x = (x | x << 16) & UINT64_C(0x0000ffff0000ffff);
	x = (x | x << 8) & UINT64_C(0x00ff00ff00ff00ff);
	x = (x | x << 4) & UINT64_C(0x0f0f0f0f0f0f0f0f);
	x = (x | x << 2) & UINT64_C(0x3333333333333333);
	return (x | x << 1) & UINT64_C(0x5555555555555555);
}

struct skyline *skyline_new(struct arrays *arrays, const struct problem *problem)
{
	SCOPED_ARRAYS(scratch);
	struct keyed *order = arrays_add(&scratch, problem->count, sizeof(*order));
	struct skyline *skyline = arrays_add(arrays, 1, sizeof(*skyline));

	if (!order || !skyline)
		return NULL;
	skyline->problem = problem;
	skyline->leaves = power_of_two_above(problem->count);
	skyline->slots = power_of_two_above(problem->sections);
	skyline->nodes = arrays_add(arrays, skyline->leaves, 2 * sizeof(*skyline->nodes));
	skyline->item_at = arrays_add(arrays, problem->count, sizeof(*skyline->item_at));
	skyline->levels = arrays_add(arrays, skyline->slots, sizeof(*skyline->levels));
	skyline->ends = arrays_add(arrays, skyline->slots, sizeof(*skyline->ends));
	skyline->before = arrays_add(arrays, skyline->slots, sizeof(*skyline->before));
	skyline->lowest = arrays_add(arrays, skyline->slots, 2 * sizeof(*skyline->lowest));
	skyline->needs = levels_new(arrays, problem->sections);
	skyline->scores = arrays_add(arrays, problem->count, sizeof(*skyline->scores));
	skyline->prices = arrays_add(arrays, problem->sections + 1, sizeof(*skyline->prices));
	if (arrays->error)
		return NULL;
	/* The leaves go in Z-order of (first, end), so that a subtree is a small box in both. */
	for (uint32_t i = 0; i < problem->count; i++) {
		const struct item *item = &problem->items[i];

		order[i] = (struct keyed){ spread_bits(item->first) << 1 | spread_bits(item->end),
					   item->size, i };
	}
	order_sort(order, problem->count);
	for (uint32_t i = 0; i < problem->count; i++)
		skyline->item_at[i] = order[i].index;
	return skyline;
}

static void sum_up(struct node *nodes, size_t at)
{
	const struct node *a = &nodes[2 * at], *b = a + 1;

	nodes[at] = (struct node){
		max_u64(a->best, b->best),
		{ min_u64(a->outer.first, b->outer.first), max_u64(a->outer.end, b->outer.end) },
		{ max_u64(a->inner.first, b->inner.first), min_u64(a->inner.end, b->inner.end) },
	};
}

static bool contains(struct span outer, struct span inner)
{
	return outer.first <= inner.first && inner.end <= outer.end;
}

struct query {
	struct span within;
	struct span across;
	uint64_t best; /* so far */
};

static bool may_hold(const struct node *node, const struct query *query)
{
	return contains(query->within, node->inner) && contains(node->outer, query->across);
}

static void find_best(struct skyline *skyline, size_t at, struct query *query)
{
	const struct node *node = &skyline->nodes[at];
	size_t better;

	skyline->work += 12;
	if (node->best <= query->best || !may_hold(node, query))
		return;
	if (may_hold(&skyline->nodes[(uint32_t)node->best], query)) {
		query->best = node->best;
		return;
	}
	better = 2 * at + (skyline->nodes[2 * at].best != node->best);
	find_best(skyline, better, query);
	find_best(skyline, better ^ 1, query);
}

/* The leaf of the item that the segment should take, or 0 if none lies within it. */
static uint32_t choose(struct skyline *skyline, struct span segment)
{
	struct query any = { segment, { UINT32_MAX, 0 }, 0 }, needed = any;
	struct highest neediest =
		levels_highest(&skyline->needs, segment.first, segment.end - segment.first);

	skyline->work += 10 * (uint64_t)neediest.visits;
	needed.across = (struct span){ neediest.step, neediest.step + 1 };
	find_best(skyline, 1, &needed);
	if (needed.best)
		return needed.best;
	find_best(skyline, 1, &any);
	return any.best;
}

static void set_level(struct skyline *skyline, uint32_t segment, uint64_t level)
{
	skyline->levels[segment] = level;
	for (size_t at = (skyline->slots + segment) / 2; at; at /= 2) {
		uint32_t a = skyline->lowest[2 * at], b = skyline->lowest[2 * at + 1];
		uint32_t winner = skyline->levels[b] < skyline->levels[a] ? b : a;

		if (winner == skyline->lowest[at] && winner != segment)
			break;
		skyline->lowest[at] = winner;
	}
}

static void set_end(struct skyline *skyline, uint32_t segment, uint32_t end)
{
	skyline->ends[segment] = end;
	skyline->before[end] = segment;
}

/* Makes [first, end) a segment, joined with its neighbours where they are level with it. */
static void raise_segment(struct skyline *skyline, uint32_t first, uint32_t end, uint64_t level)
{
	if (skyline->levels[end] == level) {
		set_level(skyline, end, NO_SEGMENT);
		end = skyline->ends[end];
	}
	if (first && skyline->levels[skyline->before[first]] == level) {
		level = NO_SEGMENT;
		set_end(skyline, skyline->before[first], end);
	} else {
		set_end(skyline, first, end);
	}
	set_level(skyline, first, level);
	skyline->work += 300;
}

static const struct item *item_of(const struct skyline *skyline, uint32_t leaf)
{
	return &skyline->problem->items[skyline->item_at[leaf - skyline->leaves]];
}

static void place(struct skyline *skyline, uint32_t segment, uint32_t leaf, uint64_t *offsets)
{
	const struct item *item = item_of(skyline, leaf);
	uint32_t index = item - skyline->problem->items, end = skyline->ends[segment];
	uint64_t level = skyline->levels[segment];

	offsets[index] = round_up(max_u64(level, item->ground), item->alignment);
	if (item->first > segment)
		set_end(skyline, segment, item->first);
	if (item->end < end) {
		set_end(skyline, item->end, end);
		set_level(skyline, item->end, level);
	}
	raise_segment(skyline, item->first, item->end, offsets[index] + item->size);

	levels_raise(&skyline->needs, item->first, item->end - item->first, -(int64_t)item->size);
	skyline->nodes[leaf] = empty_node;
	for (size_t at = leaf / 2; at; at /= 2)
		sum_up(skyline->nodes, at);
}

static void reset(struct skyline *skyline, const struct heuristic *heuristic,
		  const uint64_t *ground)
{
	const struct problem *problem = skyline->problem;

	heuristic_score(heuristic, problem, skyline->prices, skyline->scores);
	for (uint32_t i = 0; i < skyline->leaves; i++)
		skyline->nodes[skyline->leaves + i] = empty_node;
	for (uint32_t i = 0; i < problem->count; i++) {
		uint32_t index = skyline->item_at[i], leaf = skyline->leaves + i;
		struct span span = { problem->items[index].first, problem->items[index].end };

		skyline->nodes[leaf] =
			(struct node){ (uint64_t)skyline->scores[index] << 32 | leaf, span, span };
	}
	for (size_t at = skyline->leaves - 1; at; at--)
		sum_up(skyline->nodes, at);

	for (uint32_t s = 0; s < skyline->slots; s++) {
		skyline->levels[s] = NO_SEGMENT;
		skyline->lowest[skyline->slots + s] = s;
	}
	for (size_t at = skyline->slots - 1; at; at--)
		skyline->lowest[at] = skyline->lowest[2 * at];
	levels_set(&skyline->needs, problem->load);
	skyline->work = 0;
	if (!ground)
		raise_segment(skyline, 0, problem->sections, 0);
	for (uint32_t s = 0; ground && s < problem->sections; s++)
		raise_segment(skyline, s, s + 1, ground[s]);
}

uint64_t skyline_pack(struct skyline *skyline, const struct heuristic *heuristic,
		      const uint64_t *ground, uint64_t *offsets)
{
	reset(skyline, heuristic, ground);
	while (skyline->nodes[1].best) {
		uint32_t segment = skyline->lowest[1], end = skyline->ends[segment];
		uint64_t left = segment ? skyline->levels[skyline->before[segment]] : NO_SEGMENT;
		uint64_t wall = min_u64(left, skyline->levels[end]);
		uint32_t best = choose(skyline, (struct span){ segment, end });

		if (best && wall - skyline->levels[segment] >
				    item_of(skyline, best)->size / 256 * heuristic->step)
			place(skyline, segment, best, offsets);
		else
			raise_segment(skyline, segment, end, wall);
	}
	return skyline->work;
}
