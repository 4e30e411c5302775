// SPDX-License-Identifier: MIT
#include "policy/schedule.h"

#include <stdlib.h>

#include "base/error.h"
#include "base/numbers.h"

struct ranked_step {
	uint64_t size;
	size_t step;
};

int schedule_init(struct schedule *schedule, size_t most_items, size_t most_steps)
{
	*schedule = (struct schedule){
		.items = calloc(most_items + 1, sizeof(*schedule->items)),
		.step_ends = calloc(most_steps + 1, sizeof(*schedule->step_ends)),
		.ranking = calloc(most_steps + 1, sizeof(*schedule->ranking)),
	};
	return schedule->items && schedule->step_ends && schedule->ranking ? 0 : fail_no_memory();
}

void schedule_destroy(struct schedule *schedule)
{
	free(schedule->items);
	free(schedule->step_ends);
	free(schedule->ranking);
}

static bool is_candidate(const struct schedule *schedule, size_t item)
{
	return schedule->items[item].first == item && !schedule->items[item].kept;
}

static uint64_t unkept_size(const struct schedule *schedule)
{
	uint64_t size = 0;

	for (size_t i = 0; i < schedule->count; i++)
		size += is_candidate(schedule, i) ? schedule->items[i].size : 0;
	return size;
}

static void keep_nothing(struct schedule *schedule)
{
	for (size_t i = 0; i < schedule->count; i++)
		schedule->items[i].kept = !schedule->items[i].size;
}

/* Keeps the same share of every stretch of the loop, so that the link's load is even. */
static void keep_evenly(struct schedule *schedule, uint64_t room)
{
	double share = (double)room / (double)max_u64(unkept_size(schedule), 1);
	uint64_t seen = 0, kept = 0;

	/* The second round takes whatever still fits. */
	for (int round = 0; round < 2; round++) {
		for (size_t i = 0; i < schedule->count; i++) {
			struct schedule_item *item = &schedule->items[i];
			uint64_t with_it = kept + item->size;

			if (!is_candidate(schedule, i))
				continue;
			seen += item->size;
			item->kept = with_it <= room &&
				     (round || (double)with_it <= share * (double)seen);
			kept = item->kept ? with_it : kept;
		}
	}
	for (size_t i = 0; i < schedule->count; i++)
		schedule->items[i].kept = schedule->items[schedule->items[i].first].kept;
}

void schedule_spread(struct schedule *schedule, uint64_t capacity)
{
	keep_nothing(schedule);
	keep_evenly(schedule, capacity);
}

static size_t step_start(const struct schedule *schedule, size_t step)
{
	return step ? schedule->step_ends[step - 1] : 0;
}

static int compare_steps(const void *left, const void *right)
{
	const struct ranked_step *a = left, *b = right;

	return a->size != b->size ? compare_u64(b->size, a->size) : compare_u64(a->step, b->step);
}

static void rank_steps(struct schedule *schedule)
{
	for (size_t step = 0; step < schedule->steps; step++) {
		schedule->ranking[step] = (struct ranked_step){ 0, step };
		for (size_t i = step_start(schedule, step); i < schedule->step_ends[step]; i++)
			schedule->ranking[step].size += schedule->items[i].size;
	}
	qsort(schedule->ranking, schedule->steps, sizeof(*schedule->ranking), compare_steps);
}

/* Returns the size that this adds to what is kept. */
static uint64_t keep_step(struct schedule *schedule, size_t step)
{
	uint64_t added = 0;

	for (size_t i = step_start(schedule, step); i < schedule->step_ends[step]; i++) {
		struct schedule_item *page = &schedule->items[schedule->items[i].first];

		added += page->kept ? 0 : page->size;
		page->kept = true;
	}
	return added;
}

/*
 * How many of the largest steps to keep whole. The window must hold two of the largest step that
 * streams, so keeping an outsized one, such as an embedding, saves twice its size. The cut goes
 * where the sizes fall sharply: the last such place that leaves the window as deep as any does.
 */
static size_t count_outsized(struct schedule *schedule, uint64_t capacity)
{
	const struct ranked_step *ranking = schedule->ranking;
	double best_depth = 0;
	uint64_t kept = 0;
	size_t best = 0;

	for (size_t count = 0; count < schedule->steps && kept < capacity; count++) {
		uint64_t next = ranking[count].size;

		if (next && (!count || ranking[count - 1].size > next + next / 2)) {
			double depth = (double)min_u64(capacity - kept, 2 * next) / (double)next;

			if (depth >= 1 && depth >= best_depth) {
				best_depth = depth;
				best = count;
			}
		}
		kept += keep_step(schedule, ranking[count].step);
	}
	keep_nothing(schedule);
	return best;
}

/* One step is in use while the next loads. A third absorbs jitter, where that is cheap. */
static uint64_t window_for(uint64_t step, uint64_t capacity, uint64_t ample)
{
	uint64_t for_steps = min_u64(3 * step, max_u64(2 * step, capacity / 8));

	return max_u64(for_steps, min_u64(ample, capacity / 32));
}

uint64_t schedule_split(struct schedule *schedule, uint64_t capacity, uint64_t ample)
{
	uint64_t room = capacity, window = 0;

	keep_nothing(schedule);
	if (unkept_size(schedule) > capacity) {
		size_t outsized;

		rank_steps(schedule);
		outsized = count_outsized(schedule, capacity);
		for (size_t i = 0; i < outsized; i++)
			room -= keep_step(schedule, schedule->ranking[i].step);
		window = min_u64(room,
				 window_for(schedule->ranking[outsized].size, capacity, ample));
	}
	keep_evenly(schedule, room - window);
	return window;
}
