// SPDX-License-Identifier: MIT
/* Going up a zone in search of room, with nothing changed. */
#include <stdlib.h>

#include "base/numbers.h"
#include "core/placement.h"

/* In sections: any further, and the space needs them, or has outgrown them. */
#define LONG_WALK ((size_t)4)

struct walk walk_from(const struct need *need, uint32_t first, bool slides)
{
	const struct block *blocks = need->zone->space.blocks;

	first = first ? first : blocks[0].after;
	return (struct walk){ .need = need,
			      .slides = slides,
			      .first = first,
			      .next = first,
			      .cursor = blocks[first].start };
}

static uint64_t room_between(uint64_t cursor, uint64_t end, uint64_t alignment)
{
	return end - min_u64(end, align_up(cursor, alignment));
}

uint64_t walk_room(const struct walk *walk, uint64_t alignment)
{
	const struct need *need = walk->need;
	uint64_t beyond = walk->next == need->stop ? need->below_stop : 0;

	return room_between(walk->cursor, need->zone->space.blocks[walk->next].start + beyond,
			    alignment);
}

static enum resistance resistance_to(const struct walk *walk, uint32_t block)
{
	enum resistance resistance =
		resistance_of(walk->need, &walk->need->zone->space.blocks[block]);

	return resistance == MOVABLE && !walk->slides ? FIXED : resistance;
}

bool walk_step(struct walk *walk)
{
	const struct block *blocks = walk->need->zone->space.blocks, *block = &blocks[walk->next];
	enum resistance resistance;

	if (walk->next == walk->need->stop)
		return false;
	resistance = resistance_to(walk, walk->next);
	walk->next = block->after;
	/* A long stretch that yields is about to be evicted, which costs more than walking it. */
	walk->steps += walk->slides || resistance != YIELDS;
	if (resistance == MOVABLE) {
		const struct slot *slot = &walk->need->tier->slots[block->page];

		walk->cursor = align_up(walk->cursor, slot_alignment(slot)) + slot->size;
	} else if (resistance == FIXED) {
		walk->first = walk->next;
		walk->cursor = blocks[walk->next].start;
	}
	return true;
}

static uint64_t cursor_after(const struct summary *summary, uint64_t cursor)
{
	return align_up(cursor + summary->add, summary->alignment) + summary->then;
}

/* Adds the blocks just above. Alignments are powers of two, so two roundings make one. */
static void extend(struct summary *low, const struct summary *high, uint64_t alignment)
{
	if (high->empty)
		return;
	if (low->empty) {
		*low = *high;
	} else if (low->closed) {
		uint64_t cursor = cursor_after(high, low->cursor);

		low->most_room = max_u64(max_u64(low->most_room, high->most_room),
					 room_between(cursor, high->end, alignment));
		low->cursor = high->closed ? high->cursor : cursor;
		low->next = high->next;
	} else {
		struct summary both = *high;

		if (high->alignment > low->alignment) {
			both.add = low->add + align_up(low->then + high->add, low->alignment);
		} else {
			both.add = low->add;
			both.alignment = low->alignment;
			both.then = cursor_after(high, low->then);
		}
		*low = both;
	}
}

static struct summary summarise_section(const struct walk *walk, uint32_t section,
					uint64_t alignment)
{
	struct space *space = &walk->need->zone->space;
	struct summary summary = { .empty = true };
	size_t count = 0;

	for (uint32_t at = space->sections->first[section];
	     at && space->sections->of[at] == section; at = summary.next) {
		const struct block *block = &space->blocks[at];
		enum resistance resistance = resistance_to(walk, at);
		struct summary one = { .next = block->after,
				       .alignment = 1,
				       .end = space->blocks[block->after].start };

		if (resistance == FIXED) {
			one.closed = true;
			one.cursor = one.end;
			one.end = block->start;
		} else if (resistance == MOVABLE) {
			one.alignment = slot_alignment(&walk->need->tier->slots[block->page]);
			one.then = one.end - block->start;
		}
		extend(&summary, &one, alignment);
		space->detour += ++count > LONG_WALK * space->section_blocks;
	}
	return summary;
}

// NOLINTNEXTLINE(misc-no-recursion): as deep as the tree
static const struct summary *summarise(const struct walk *walk, struct tree *tree, size_t node,
				       uint64_t alignment)
{
	struct sections *sections = walk->need->zone->space.sections;
	struct summary *summary = &tree->nodes[node];

	walk->need->tier->visits++;
	if (summary->made > sections->changed[node])
		return summary;
	if (node >= sections->count) {
		*summary = summarise_section(walk, node - sections->count, alignment);
	} else {
		*summary = *summarise(walk, tree, 2 * node, alignment);
		extend(summary, summarise(walk, tree, 2 * node + 1, alignment), alignment);
	}
	summary->made = ++sections->clock;
	return summary;
}

/* NULL where the walk must go on block by block. */
static struct tree *tree_for(const struct walk *walk, uint64_t alignment)
{
	const struct need *need = walk->need;
	struct space *space = &need->zone->space;
	unsigned int kind = ((alignment * RANK_COUNT + need->reach) * 2 + need->after_leases) * 2 +
			    walk->slides;
	struct sections *sections;
	struct tree *tree;

	space->detour += walk->steps > LONG_WALK * space->section_blocks;
	if (space->detour > space->block_count)
		sections_build(space);
	sections = space->sections;
	if (!sections || sections->first[sections->of[walk->next]] != walk->next)
		return NULL;
	sections->unread = 0;
	for (tree = sections->trees; tree; tree = tree->next) {
		if (tree->kind == kind)
			return tree;
	}
	tree = calloc(1, sizeof(*tree) + 2 * sizeof(struct summary) * sections->count);
	if (!tree)
		return NULL;
	*tree = (struct tree){ .next = sections->trees, .kind = kind };
	return sections->trees = tree;
}

static uint64_t most_room(const struct summary *summary, uint64_t cursor, uint64_t alignment)
{
	return max_u64(summary->most_room,
		       room_between(cursor_after(summary, cursor), summary->end, alignment));
}

/* Passes the sections from here on that lack the room or, for no size, a fixed block. */
static bool leap(struct walk *walk, uint64_t size, uint64_t alignment)
{
	const struct space *space = &walk->need->zone->space;
	uint64_t bottom = space->blocks[space->blocks[0].after].start;
	uint32_t from = walk->next;
	struct tree *tree;
	size_t node;

	if (walk->steps < space->section_blocks || !walk->next || walk->need->stop)
		return false;
	tree = tree_for(walk, alignment);
	if (!tree)
		return false;
	if (most_room(summarise(walk, tree, 1, alignment), bottom, alignment) < size) {
		walk->next = NO_BLOCK;
		walk->cursor = space->blocks[0].start;
		return true;
	}
	node = space->sections->count + space->sections->of[walk->next];
	for (walk->steps = space->section_blocks; walk->next; walk->need->tier->visits++) {
		const struct summary *summary = &tree->nodes[node];

		if (!summary->empty) {
			if (size ? most_room(summary, walk->cursor, alignment) >= size
				 : summary->closed) {
				if (node >= space->sections->count)
					break;
				node *= 2;
				continue;
			}
			walk->cursor = summary->closed ? summary->cursor
						       : cursor_after(summary, walk->cursor);
			walk->next = summary->next;
		}
		/* The largest node that starts where this one ends. */
		node++;
		node >>= __builtin_ctzll(node);
	}
	return walk->next != from;
}

bool walk_to_room(struct walk *walk, uint64_t size, uint64_t alignment)
{
	for (walk->steps = 0; walk_room(walk, alignment) < size;) {
		if (!leap(walk, size, alignment) && !walk_step(walk))
			return false;
	}
	return true;
}

void walk_to_fixed(struct walk *walk, uint64_t alignment)
{
	while (resistance_to(walk, walk->next) != FIXED &&
	       (leap(walk, 0, alignment) || walk_step(walk)))
		;
}
