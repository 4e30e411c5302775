/* SPDX-License-Identifier: MIT */
/*
 * The policy for a known loop. Recency evicts each page just before its next use, so a fixed set
 * is kept instead, and the rest pass through a window.
 */
#ifndef POLICY_SCHEDULE_H
#define POLICY_SCHEDULE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* One use of a page in the loop. */
struct schedule_item {
	uint64_t size;
	float padding;	/* the part of that which is never uploaded */
	uint32_t first; /* the item of the page's first use */
	bool kept;	/* the result, alike for all uses of a page; true for one with no size */
	bool favoured;	/* it is in place, so schedule_split() streams others first */
	bool candidate; /* scratch: the page may yet be streamed */
	bool hollow;	/* scratch: it streams for its padding */
};

/* The owner fills in the items and the steps, and counts them. */
struct schedule {
	struct schedule_item *items;
	size_t count;
	size_t *step_ends;
	size_t steps;
	uint64_t pinned; /* the true size of the pages that are listed with none */
	uint64_t widest; /* see vramp_pass_widen() */
	bool is_frugal;	 /* even a shallow loop's window stays affordable, at the cost of overlap */
	bool is_read;	 /* what streams comes from a disk, so the window holds its queue too */
};

static inline size_t schedule_step_start(const struct schedule *schedule, size_t step)
{
	return step ? schedule->step_ends[step - 1] : 0;
}

/* Call schedule_destroy() even after a failure. */
int schedule_init(struct schedule *schedule, size_t most_items, size_t most_steps);
void schedule_destroy(struct schedule *schedule);

/* Chooses what to keep and returns the window's size. `ample` is enough for any small steps. */
uint64_t schedule_split(struct schedule *schedule, uint64_t capacity, uint64_t ample);
/* Keeps an evenly spread share that fills the capacity, with no window. */
void schedule_spread(struct schedule *schedule, uint64_t capacity);

#endif
