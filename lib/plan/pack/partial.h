/* SPDX-License-Identifier: MIT */
/*
 * A packing half built from the bottom up, with moves that can be undone.
 *
 * Any packing can be dropped until each item rests on another or on its ground, so only such
 * packings are built. An unplaced item has a floor, below which it cannot go, and it floats if it
 * is known not to rest there on what is placed so far. A section's base is the lowest floor among
 * the unplaced items that span it.
 */
#ifndef PLAN_PACK_PARTIAL_H
#define PLAN_PACK_PARTIAL_H

#include "plan/pack/problem.h"

/* The floor of a placed item, and the base of a finished section. */
#define PLACED UINT64_MAX

/*
 * Sections [first, end) at a level.
 * As a valley: a run of sections whose base is `level`, with higher ground on both sides.
 * As the reason for a failure: it depends only on the items that meet those sections, and of their
 * floors, only on values up to `level`. A move that changed none of that is not to blame.
 */
struct region {
	uint32_t first;
	uint32_t end;
	uint64_t level;
};

/* Offsets [start, end), which fixed items deny to a free one. */
struct obstacle {
	uint64_t start;
	uint64_t end;
};

/* Those of item i are all[at[i]] and on, ascending and apart. With no fixed item, both are NULL. */
struct obstacles {
	struct obstacle *all;
	uint32_t *at;
};

struct partial_item {
	uint64_t highest;    /* offset that it may have */
	uint64_t thinnest;   /* of its pieces */
	uint32_t swap_class; /* items of one class can swap places when one lies on the other */
	bool floats;
};

struct partial_section {
	uint64_t base;
	uint64_t room;	   /* the highest base that its unplaced items still fit above */
	uint32_t witness;  /* an item whose floor is the base */
	uint32_t crossing; /* unplaced items that also span the section before */
};

struct change {
	uint64_t value; /* a floor or a base */
	uint32_t index;
	uint32_t extra; /* `floats` or `witness` */
};

struct trail {
	struct change *changes;
	size_t count;
	size_t room;
};

/* A point to return to. */
struct mark {
	uint32_t items;
	uint32_t sections;
};

struct partial {
	const struct problem *problem;
	uint64_t *floors;
	struct partial_item *items;
	struct partial_section *sections;
	uint64_t *loads; /* the least height of each section's items, with their padding */
	uint32_t *live;	 /* those that span section s are live[live_at[s]] and on, shortest first */
	uint32_t *live_at;
	uint32_t *starting; /* and likewise those that start there */
	uint32_t *starting_at;
	uint32_t *nearby; /* filled by partial_nearby() */
	struct obstacles obstacles;
	struct trail item_trail;
	struct trail section_trail;
	struct region failure; /* the reason why the last move failed */
	uint64_t grain;	       /* every piece starts at a multiple of it */
	uint64_t work;
	uint32_t unplaced;
};

/* obstacles.c: fills in `obstacles`, if there are fixed items. */
int obstacles_list(struct partial *partial, struct arrays *arrays);

/* How many (item, section) pairs the partial packing would list. */
uint64_t partial_cells(const struct problem *problem);

/* Even after a failure, the partial packing has to be destroyed. */
int partial_init(struct partial *partial, struct arrays *arrays, const struct problem *problem);
void partial_destroy(struct partial *partial);

/* Starts afresh. Returns false if the capacity is plainly too small. */
bool partial_reset(struct partial *partial, uint64_t capacity);

/* Makes room to undo one move, and says where that would return to. */
int partial_mark(struct partial *partial, struct mark *mark);
/* Returns whether what it took back could have caused `reason`. */
bool partial_undo(struct partial *partial, struct mark mark, struct region reason);

/* Lists in `nearby` the unplaced items that meet sections [first, end), and returns how many. */
uint32_t partial_nearby(struct partial *partial, uint32_t first, uint32_t end);

/* The moves. One that returns false leaves its reason in `failure`, and has to be undone. */
bool partial_place(struct partial *partial, uint32_t index);
void partial_float(struct partial *partial, uint32_t index);
/* Raises the floors that are at the valley's level to `level`, where they float. */
bool partial_lift(struct partial *partial, struct region valley, uint64_t level);

#endif
