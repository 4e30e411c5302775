/* SPDX-License-Identifier: MIT */
/*
 * Which page is evicted next: the least in rank among those with no child. Links between pages are
 * remembered for a while after the pages have gone, so that a chain is known across its gaps.
 */
#ifndef STORE_FOLDER_VICTIMS_H
#define STORE_FOLDER_VICTIMS_H

#include <stdbool.h>
#include <stddef.h>
#include <sys/queue.h>

#include "base/keys.h"

struct standing {
	bool present; /* it is stored or being written, and so counts as a child */
	bool evictable;
	uint8_t history;
	uint64_t parent; /* a tag, or 0 */
	uint64_t used_at;
};

/* A page's part in this. It starts as zeroes and a tag. */
struct candidate {
	uint64_t tag;
	struct standing standing;
	struct heap *heap; /* or NULL */
	size_t place;
	int64_t order;
};

struct heap {
	struct candidate **places; /* from 1 */
	size_t count, capacity;
};

struct victims {
	struct key_table tags;
	struct link **links; /* by the tag's id */
	size_t link_capacity;
	TAILQ_HEAD(, link) absent; /* with no page and no child, oldest first */
	size_t absent_count, present_count;

	uint64_t room;	   /* in blocks */
	struct heap young; /* evictable pages with no child, by their last use */
	struct heap old;   /* those of them that are young no more, by their score */

	uint64_t spared;  /* the tag that was last given to victims_spare(), or 0 */
	uint64_t sparing; /* marks it and its ancestors */
};

void victims_init(struct victims *victims, uint64_t room);
void victims_destroy(struct victims *victims);

/* victims_set() needs room for all candidates, and its two tags prepared last. */
int victims_reserve(struct victims *victims, size_t candidates);
int victims_prepare(struct victims *victims, uint64_t tag, uint64_t parent);
void victims_set(struct victims *victims, struct candidate *candidate, struct standing standing);
/* Remembers the parent of a page that is not there, if memory allows. */
void victims_name(struct victims *victims, uint64_t tag, uint64_t parent);

/* The history for a page that is about to be written. */
uint8_t victims_first_history(const struct victims *victims, uint64_t tag, uint64_t parent);

/* Until the next call, this page and its ancestors are not chosen. 0 spares none. */
void victims_spare(struct victims *victims, uint64_t tag);

typedef bool victim_filter(void *context, struct candidate *candidate);

/* The first page with no child that the filter lets go, or NULL. */
struct candidate *victims_choose(struct victims *victims, uint64_t clock, victim_filter *may_go,
				 void *context);
/* For when there is none: a page above only such as must stay, or else one of a cycle. Slow. */
struct candidate *victims_choose_parent(struct victims *victims, victim_filter *may_go,
					void *context);

#endif
