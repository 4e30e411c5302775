/* SPDX-License-Identifier: MIT */
/*
 * Buffers of one colour, as the packers see them. Time is cut into sections: each is a largest set
 * of buffers that are live together, so two buffers meet exactly if they share a section.
 */
#ifndef PLAN_PACK_PROBLEM_H
#define PLAN_PACK_PROBLEM_H

#include <vramp/packing.h>

#include "base/array.h"
#include "base/error.h"
#include "base/numbers.h"
#include "plan/order.h"

#define NOT_FIXED UINT64_MAX

/* What problem_init() costs, in steps of the work limit. */
#define PROBLEM_WORK_PER_PIECE UINT64_C(400)

/* In sections [first, end), an item takes its own bytes [from, to). Neither range is empty. */
struct piece {
	uint32_t first;
	uint32_t end;
	uint64_t from;
	uint64_t to;
};

struct item {
	uint64_t size;
	uint64_t alignment;
	uint64_t fixed;	 /* its offset, or NOT_FIXED */
	uint64_t ground; /* in a part of a plan, the rest keeps it at or above this */
	uint64_t lower;	 /* its lifetime, by order_time() */
	uint64_t upper;
	const struct piece *pieces; /* in order of time; one, unless it has gaps */
	uint32_t piece_count;
	uint32_t first; /* the sections that its pieces span */
	uint32_t end;
	uint32_t buffer; /* its index in the input */
};

struct problem {
	const struct vramp_buffer *buffers;
	struct item *items;
	struct piece *pieces;
	uint64_t *load; /* the live bytes of each section */
	uint32_t count;
	uint32_t piece_count;
	uint32_t sections;
	uint32_t fullest; /* the earliest section with the largest load */
	uint64_t bound;	  /* no plan is lower */
	bool has_fixed;
	bool has_gaps;
	bool has_overhangs; /* a piece that leaves the first bytes of its item free */
};

/* Of a stretch, as the minor key beside its time. */
enum edge {
	EDGE_END, /* first on a tie, as a lifetime leaves out its upper end */
	EDGE_START,
};

struct span {
	uint32_t first;
	uint32_t end;
};

/* A buffer's life is 2 * gap_count + 1 stretches: whole, gap, whole and so on. */
struct vramp_gap stretch_of(const struct vramp_buffer *buffer, uint32_t index);

static inline bool is_empty(struct vramp_gap stretch)
{
	return stretch.lower >= stretch.upper || stretch.from >= stretch.to;
}

/* Whether the buffer ever takes a byte. Only those that do may be members of a problem. */
bool takes_room(const struct vramp_buffer *buffer);

/* `members` holds at least one index of `buffers`. The items follow its order. */
int problem_init(struct problem *problem, struct arrays *arrays, const struct vramp_buffer *buffers,
		 const uint32_t *members, uint32_t count);

uint64_t problem_height(const struct problem *problem, const uint64_t *offsets);

/* How far above the first item the second has to start. 0 if it need not be higher at all. */
uint64_t clearance(const struct item *below, const struct item *above);

static inline bool has_gaps(const struct item *item)
{
	return item->piece_count > 1 || item->pieces->to - item->pieces->from < item->size;
}

/* Unlike align_up(), for any alignment. */
static inline uint64_t round_up(uint64_t value, uint64_t alignment)
{
	if (!(alignment & (alignment - 1)))
		return (value + alignment - 1) & ~(alignment - 1);
	return (value + alignment - 1) / alignment * alignment;
}

#endif
