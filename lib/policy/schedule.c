// SPDX-License-Identifier: MIT
#include "policy/schedule.h"

#include <stdlib.h>

#include "base/error.h"
#include "base/numbers.h"

/* The most that one step may stream grows by this share from one try to the next. */
#define LIMIT_GROWTH 16
/* Each pass uploads the window over again, so a larger one than is needed stays under this share.
 */
#define CHEAP_SHARE 32
/* A deep loop's window stays under this share of it, less what padding wastes. */
#define AFFORDABLE_SHARE 25
/*
 * A deep loop has as many steps as 24 layers have matrices, and none streams more than this share.
 * Its large steps then lie among small ones, and overlap with them in less than a full window.
 */
#define DEEP_STEPS 96
#define DEEP_SHARE 32
/* The kept pages' padding may take this share of the loop's size. */
#define PADDING_SHARE 512
/* Room of this share of the loop may go unused, so that the favoured pages can all stay. */
#define FAVOUR_SHARE 256
/* Steps this much smaller than an ample window take less time than a load takes to start. */
#define TINY_SHARE 1024
/* A cheap window under this share of an ample one holds no disk's queue even at twice the size. */
#define QUEUE_SHARE 4
/* Two layers of 24 or more stream less than this share of all that does. */
#define RUNS_SHARE 10
/* The pages that make up a remainder are no smaller than this share of it, but for the last. */
#define FINEST_SHARE 16

int schedule_init(struct schedule *schedule, size_t most_items, size_t most_steps)
{
	*schedule = (struct schedule){
		.items = calloc(most_items + 1, sizeof(*schedule->items)),
		.step_ends = calloc(most_steps + 1, sizeof(*schedule->step_ends)),
	};
	return schedule->items && schedule->step_ends ? 0 : fail_no_memory();
}

void schedule_destroy(struct schedule *schedule)
{
	free(schedule->items);
	free(schedule->step_ends);
}

/* Makes every page but the hollow ones a candidate for streaming, and returns their size. */
static uint64_t start_over(struct schedule *schedule)
{
	uint64_t total = 0;

	for (size_t i = 0; i < schedule->count; i++) {
		struct schedule_item *item = &schedule->items[i];

		item->kept = !item->hollow;
		item->candidate = item->first == i && item->size && !item->hollow;
		total += item->candidate ? item->size : 0;
	}
	return total;
}

/* Forgets the last choice, and returns the size of all pages. */
static uint64_t begin(struct schedule *schedule)
{
	for (size_t i = 0; i < schedule->count; i++)
		schedule->items[i].hollow = false;
	return start_over(schedule);
}

/*
 * Padding takes room and is never uploaded, so where a small model has much of it, the pages that
 * have the most stream first, up to `excess` in all. Returns their size. `*left` becomes the
 * padding of the others, as far as that is still over its share.
 */
static uint64_t stream_hollow(struct schedule *schedule, uint64_t total, uint64_t excess,
			      uint64_t *left)
{
	struct schedule_item *end = schedule->items + schedule->count;
	double over = -(double)total / PADDING_SHARE;
	uint64_t size = 0;

	for (const struct schedule_item *item = schedule->items; item < end; item++)
		over += item->candidate ? item->padding : 0;
	for (int sixteenths = 15; sixteenths && over > 0; sixteenths--) {
		for (struct schedule_item *item = schedule->items; item < end && over > 0; item++) {
			if (!item->candidate || item->hollow || item->favoured ||
			    size + item->size > excess ||
			    item->padding * 16.0 < (double)item->size * sixteenths)
				continue;
			item->hollow = true;
			size += item->size;
			over -= item->padding;
		}
	}
	*left = over > 0 ? (uint64_t)over : 0;
	return size;
}

/* Returns how much is still to be streamed after it. */
static uint64_t stream(struct schedule_item *item, uint64_t wanted)
{
	item->kept = item->candidate = false;
	return wanted - min_u64(wanted, item->size);
}

/*
 * Streams the same share of every stretch of the loop, so that the link's load is even, and no more
 * than is wanted. A small page streams only when the large ones have fallen behind: one between two
 * large ones would hold up the second, and be too short to keep the link busy meanwhile.
 */
static uint64_t stream_evenly(struct schedule *schedule, uint64_t wanted)
{
	struct schedule_item *end = schedule->items + schedule->count;
	uint64_t total = 0, largest = 0, seen = 0, kept = 0;
	double share;

	for (const struct schedule_item *item = schedule->items; item < end; item++) {
		total += item->candidate ? item->size : 0;
		largest = max_u64(largest, item->candidate ? item->size : 0);
	}
	share = (double)(total - wanted) / (double)max_u64(total, 1);
	for (struct schedule_item *item = schedule->items; item < end; item++) {
		if (!item->candidate)
			continue;
		seen += item->size;
		if (item->size <= wanted &&
		    (double)(kept + 2 * item->size) > share * (double)seen + (double)largest)
			wanted = stream(item, wanted);
		else
			kept += item->size;
	}
	return wanted;
}

/*
 * Streams the step's pages that are no smaller than `least` and still wanted whole. Any page will
 * do that keeps the step within `limit`. `*last` becomes the smallest page that is too large.
 */
static uint64_t top_up(struct schedule *schedule, size_t step, uint64_t limit, uint64_t least,
		       uint64_t wanted, struct schedule_item **last)
{
	struct schedule_item *items = schedule->items;
	uint64_t size = 0;

	for (size_t i = schedule_step_start(schedule, step); i < schedule->step_ends[step]; i++)
		size += items[items[i].first].kept ? 0 : items[i].size;
	for (size_t i = schedule_step_start(schedule, step); i < schedule->step_ends[step]; i++) {
		struct schedule_item *page = &items[items[i].first];

		if (!page->kept || !page->size || (!page->candidate && size + page->size > limit))
			continue;
		if (page->size > wanted) {
			*last = *last && (*last)->size <= page->size ? *last : page;
		} else if (page->size >= least) {
			size += page->size;
			wanted = stream(page, wanted);
		}
	}
	return wanted;
}

/* Streams `wanted`, which the candidates have, and hardly more: smaller pages make up the end. */
static void choose(struct schedule *schedule, uint64_t wanted, uint64_t limit)
{
	uint64_t remainder = wanted = stream_evenly(schedule, wanted), spare = 0;

	for (uint64_t share = 2; wanted; share *= 2) {
		struct schedule_item *last = NULL;

		/* From the middle: the outsized pages at a model's ends need a full window. */
		for (size_t i = 0, steps = schedule->steps; i < steps; i++)
			wanted = top_up(schedule, (i + steps / 2) % steps, limit, remainder / share,
					wanted, &last);
		if (wanted && last && share >= FINEST_SHARE) {
			spare = last->size - wanted;
			wanted = stream(last, wanted);
		}
	}
	/* The last page may have made room for smaller ones to stay after all. */
	for (size_t i = 0; i < schedule->count; i++) {
		struct schedule_item *page = &schedule->items[schedule->items[i].first];

		if (!page->kept && page->size <= spare) {
			page->kept = true;
			spare -= page->size;
		}
		schedule->items[i].kept = page->kept;
	}
}

void schedule_spread(struct schedule *schedule, uint64_t capacity)
{
	uint64_t total = begin(schedule);

	choose(schedule, total - min_u64(total, capacity), 0);
}

/*
 * Leaves the step no more candidates than `limit`, and returns what may stream. Its largest page
 * may pass the limit by half, so that pages of much the same size stream alike all round the loop.
 */
static uint64_t limit_step(struct schedule *schedule, size_t step, uint64_t limit, uint64_t *kept)
{
	struct schedule_item *items = schedule->items, *largest = NULL;
	size_t start = schedule_step_start(schedule, step), end = schedule->step_ends[step];
	uint64_t size = 0;

	for (size_t i = start; i < end; i++) {
		struct schedule_item *page = &items[items[i].first];

		if (page->candidate && page->size > size && page->size <= limit + limit / 2) {
			largest = page;
			size = page->size;
		}
	}
	for (size_t i = start; i < end; i++) {
		struct schedule_item *page = &items[items[i].first];

		if (!page->candidate || page == largest)
			continue;
		page->candidate = size + page->size <= limit;
		*(page->candidate ? &size : kept) += page->size;
	}
	for (size_t i = start; i < end; i++)
		size += items[items[i].first].hollow ? items[i].size : 0;
	return size;
}

/* What comes of a limit. */
struct trial {
	uint64_t kept; /* the pages that pass it */
	uint64_t step; /* the most that one step may stream */
};

static struct trial try_limit(struct schedule *schedule, uint64_t limit)
{
	struct trial trial = { 0 };

	start_over(schedule);
	for (size_t step = 0; step < schedule->steps; step++)
		trial.step = max_u64(trial.step, limit_step(schedule, step, limit, &trial.kept));
	return trial;
}

static size_t count_new_steps(const struct schedule *schedule)
{
	size_t count = 0;

	for (size_t step = 0; step < schedule->steps; step++) {
		size_t start = schedule_step_start(schedule, step);

		count += schedule->items[start].first == start;
	}
	return count;
}

/* One step is in use while the next loads. A third absorbs jitter: if cheap, or if tiny. */
static uint64_t window_for(const struct schedule *schedule, uint64_t step, uint64_t capacity,
			   uint64_t cheap, uint64_t ample)
{
	uint64_t third = step <= ample / TINY_SHARE ? min_u64(3 * step, capacity / 8) : 0;

	/* A disk ends its queue in bursts, and would idle until the whole window had been used. */
	if (schedule->is_read && cheap >= ample / QUEUE_SHARE) {
		cheap *= 2;
		ample = max_u64(ample, 2 * step) + 2 * step;
	}
	return max_u64(max_u64(2 * step, third), min_u64(cheap, max_u64(3 * step, ample)));
}

static bool is_out_of_favour(const struct schedule *schedule, size_t i, uint64_t limit)
{
	const struct schedule_item *item = &schedule->items[i];

	return item->first == i && item->size && item->kept && !item->favoured &&
	       (item->candidate || item->size <= limit);
}

/* Keeps the favoured pages as far as the others make up what is wanted, and returns the rest. */
static uint64_t spare_favoured(struct schedule *schedule, uint64_t wanted, uint64_t limit)
{
	uint64_t favoured = 0, others = 0, candidates = 0;

	for (size_t i = 0; i < schedule->count; i++) {
		const struct schedule_item *item = &schedule->items[i];

		favoured += item->first == i && item->favoured ? item->size : 0;
		others += is_out_of_favour(schedule, i, limit) ? item->size : 0;
		candidates += item->candidate && !item->favoured ? item->size : 0;
	}
	if (!favoured || !wanted)
		return wanted;
	if (others <= wanted + (favoured + others) / FAVOUR_SHARE) {
		for (size_t i = 0; i < schedule->count; i++) {
			if (is_out_of_favour(schedule, i, limit))
				wanted = stream(&schedule->items[i], wanted);
		}
	} else if (candidates >= wanted) {
		for (size_t i = 0; i < schedule->count; i++)
			schedule->items[i].candidate &= !schedule->items[i].favoured;
	}
	return wanted;
}

/*
 * A pass uploads what is over the capacity and the window's size again, and the window follows from
 * the most that one step streams. So this takes the lowest limit on that which leaves room for a
 * step, or a higher one that leaves room for more of its window, if that is affordable. What passes
 * the limit, such as a head, stays.
 */
uint64_t schedule_split(struct schedule *schedule, uint64_t capacity, uint64_t ample)
{
	uint64_t total = begin(schedule), excess = total - min_u64(total, capacity);
	uint64_t cheap = min_u64(capacity, excess) / CHEAP_SHARE, limit = min_u64(cheap, ample) / 2;
	uint64_t best_limit = INT64_MAX, window = excess ? capacity : 0;
	uint64_t padding, hollow = stream_hollow(schedule, total, excess, &padding);
	uint64_t whole = total + schedule->pinned;
	uint64_t affordable = whole / AFFORDABLE_SHARE - min_u64(padding, whole / AFFORDABLE_SHARE);
	uint64_t deep_step = count_new_steps(schedule) >= DEEP_STEPS ? whole / DEEP_SHARE : 0;
	double best_part = excess ? 0 : 1;
	struct trial best;
	uint64_t runs;

	for (bool more = true; more && best_part < 1; limit += limit / LIMIT_GROWTH + 1) {
		struct trial trial = try_limit(schedule, limit);
		uint64_t most = schedule->is_frugal || trial.step < deep_step
					? max_u64(trial.step, affordable)
					: UINT64_MAX;
		uint64_t full =
			min_u64(most, window_for(schedule, trial.step, capacity, cheap, ample));
		uint64_t room = min_u64(full, capacity - min_u64(capacity, trial.kept));

		if (room && room >= trial.step && (double)room / (double)full > best_part &&
		    (best_part == 0 || room <= affordable)) {
			best_part = (double)room / (double)full;
			best_limit = limit;
			window = room;
		}
		more = trial.kept;
	}
	best = try_limit(schedule, best_limit);
	runs = min_u64(affordable, excess / RUNS_SHARE);
	if (best.step < deep_step && runs <= schedule->widest)
		window = max_u64(window, min_u64(runs, capacity - min_u64(capacity, best.kept)));
	choose(schedule, spare_favoured(schedule, excess + window - hollow, best.step), best.step);
	return window;
}
