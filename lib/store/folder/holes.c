// SPDX-License-Identifier: MIT
#include "store/folder/holes.h"

#include <search.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/numbers.h"

/* Holes from this bin up, of 128 KiB, are read as fast as longer ones. */
#define LONG_BIN 5
#define MOST_TRIED 8

struct hole {
	struct extent extent;
	LIST_ENTRY(hole) link;
};

static uint64_t end_of(struct extent extent)
{
	return extent.start + extent.blocks;
}

/* Those that overlap are equal. */
static int by_place(const void *left, const void *right)
{
	const struct extent *a = left, *b = right;

	return end_of(*a) <= b->start ? -1 : a->start >= end_of(*b);
}

static unsigned int bin_of(uint64_t blocks)
{
	return 63 - __builtin_clzll(blocks);
}

static struct hole *find_overlap(const struct holes *holes, struct extent extent)
{
	struct hole **found = tfind(&extent, &holes->tree, by_place);

	return found ? *found : NULL;
}

/* It keeps its place in the tree. One that is left with no block is freed. */
static void resize(struct holes *holes, struct hole *hole, struct extent extent)
{
	if (hole->link.le_prev) {
		LIST_REMOVE(hole, link);
		holes->bin_blocks[bin_of(hole->extent.blocks)] -= hole->extent.blocks;
		holes->free_blocks -= hole->extent.blocks;
	}
	if (!extent.blocks) {
		tdelete(hole, &holes->tree, by_place);
		free(hole);
		return;
	}
	hole->extent = extent;
	LIST_INSERT_HEAD(&holes->bins[bin_of(extent.blocks)], hole, link);
	holes->bin_blocks[bin_of(extent.blocks)] += extent.blocks;
	holes->free_blocks += extent.blocks;
}

static int add(struct holes *holes, struct extent extent)
{
	struct hole *hole = malloc(sizeof(*hole));

	if (hole)
		*hole = (struct hole){ .extent = extent };
	if (!hole || !tsearch(hole, &holes->tree, by_place)) {
		free(hole);
		return fail_no_memory();
	}
	resize(holes, hole, extent);
	return 0;
}

static void free_hole(void *hole)
{
	free(hole);
}

void holes_clear(struct holes *holes)
{
	tdestroy(holes->tree, free_hole);
	*holes = (struct holes){ 0 };
}

static struct extent between(uint64_t start, uint64_t end)
{
	return (struct extent){ start, end > start ? end - start : 0 };
}

int holes_give(struct holes *holes, struct extent extent)
{
	struct extent near = between(extent.start - (extent.start > 0), end_of(extent) + 1);
	struct hole *hole;

	if (!extent.blocks)
		return 0;
	while ((hole = find_overlap(holes, near))) {
		extent = between(min_u64(extent.start, hole->extent.start),
				 max_u64(end_of(extent), end_of(hole->extent)));
		resize(holes, hole, (struct extent){ 0 });
	}
	return add(holes, extent);
}

int holes_take(struct holes *holes, struct extent extent)
{
	struct hole *hole;

	while (extent.blocks && (hole = find_overlap(holes, extent))) {
		struct extent below = between(hole->extent.start, extent.start);
		struct extent above = between(end_of(extent), end_of(hole->extent));

		resize(holes, hole, below.blocks ? below : above);
		if (below.blocks && above.blocks)
			return add(holes, above);
	}
	return 0;
}

/* A small hole that takes them all, or NULL. A low one may spare the file from growing. */
static const struct hole *find_fit(const struct holes *holes, uint64_t blocks)
{
	const struct hole *best = NULL;

	for (unsigned int bin = bin_of(blocks); !best && bin < HOLE_BINS; bin++) {
		const struct hole *hole = LIST_FIRST(&holes->bins[bin]);

		for (int tried = 0; hole && tried < MOST_TRIED; tried++) {
			if (hole->extent.blocks >= blocks &&
			    (!best || hole->extent.start < best->extent.start))
				best = hole;
			hole = LIST_NEXT(hole, link);
		}
	}
	return best;
}

bool holes_fit_well(const struct holes *holes, uint64_t blocks)
{
	uint64_t in_long_holes = 0;

	for (unsigned int bin = LONG_BIN; bin < HOLE_BINS; bin++)
		in_long_holes += holes->bin_blocks[bin];
	return in_long_holes >= blocks || find_fit(holes, blocks);
}

struct extent holes_choose(const struct holes *holes, uint64_t blocks)
{
	const struct hole *hole = find_fit(holes, blocks);

	for (unsigned int bin = HOLE_BINS; !hole && bin--;)
		hole = LIST_FIRST(&holes->bins[bin]);
	return hole ? (struct extent){ hole->extent.start, min_u64(hole->extent.blocks, blocks) }
		    : (struct extent){ 0 };
}
