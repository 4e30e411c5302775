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
/* Steps this much smaller than an ample window take less time than a load takes to start. */
#define TINY_SHARE 1024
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

/* Makes every page a candidate for streaming, and returns their size. */
static uint64_t start_over(struct schedule *schedule)
{
	uint64_t total = 0;

	for (size_t i = 0; i < schedule->count; i++) {
		struct schedule_item *item = &schedule->items[i];

		item->kept = true;
		item->candidate = item->first == i && item->size;
		total += item->candidate ? item->size : 0;
	}
	return total;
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
	uint64_t total = start_over(schedule);

	choose(schedule, total - min_u64(total, capacity), 0);
}

/*
 * Leaves the step no more candidates than `limit`, and returns their size. Its largest page may
 * pass the limit by half, so that pages of much the same size stream alike all round the loop.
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

/* One step is in use while the next loads. A third absorbs jitter: if cheap, or if tiny. */
static uint64_t window_for(uint64_t step, uint64_t capacity, uint64_t cheap, uint64_t ample)
{
	uint64_t third = step <= ample / TINY_SHARE ? min_u64(3 * step, capacity / 8) : 0;

	return max_u64(max_u64(2 * step, third), min_u64(cheap, max_u64(3 * step, ample)));
}

/*
 * A pass uploads what is over the capacity and the window's size again, and the window follows from
 * the most that one step streams. So this takes the lowest limit on that which leaves room for its
 * window, or else for the greatest part of it. What passes the limit, such as an embedding, stays.
 */
uint64_t schedule_split(struct schedule *schedule, uint64_t capacity, uint64_t ample)
{
	uint64_t total = start_over(schedule), excess = total - min_u64(total, capacity);
	uint64_t cheap = min_u64(capacity, excess) / CHEAP_SHARE, limit = min_u64(cheap, ample) / 2;
	uint64_t best_limit = INT64_MAX, window = excess ? capacity : 0;
	double best_part = excess ? 0 : 1;

	for (bool more = true; more && best_part < 1; limit += limit / LIMIT_GROWTH + 1) {
		struct trial trial = try_limit(schedule, limit);
		uint64_t full = window_for(trial.step, capacity, cheap, ample);
		uint64_t room = min_u64(full, capacity - min_u64(capacity, trial.kept));

		if (room && room >= trial.step && (double)room / (double)full > best_part) {
			best_part = (double)room / (double)full;
			best_limit = limit;
			window = room;
		}
		more = trial.kept;
	}
	choose(schedule, excess + window, try_limit(schedule, best_limit).step);
	return window;
}
