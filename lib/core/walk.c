// SPDX-License-Identifier: MIT
/* Going up a zone in search of room, with nothing changed. */
#include "base/numbers.h"
#include "core/placement.h"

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

uint64_t walk_room(const struct walk *walk, uint64_t alignment)
{
	const struct need *need = walk->need;
	uint64_t end = need->zone->space.blocks[walk->next].start +
		       (walk->next == need->stop ? need->below_stop : 0);

	return end - min_u64(end, align_up(walk->cursor, alignment));
}

bool walk_step(struct walk *walk)
{
	const struct block *blocks = walk->need->zone->space.blocks, *block = &blocks[walk->next];
	enum resistance resistance;

	if (walk->next == walk->need->stop)
		return false;
	resistance = resistance_of(walk->need, block);
	walk->next = block->after;
	if (resistance == MOVABLE && walk->slides) {
		const struct slot *slot = &walk->need->tier->slots[block->page];

		walk->cursor = align_up(walk->cursor, slot_alignment(slot)) + slot->size;
	} else if (resistance != YIELDS) {
		walk->first = walk->next;
		walk->cursor = blocks[walk->next].start;
	}
	return true;
}

bool walk_to_room(struct walk *walk, uint64_t size, uint64_t alignment)
{
	while (walk_room(walk, alignment) < size) {
		if (!walk_step(walk))
			return false;
	}
	return true;
}

void walk_to_fixed(struct walk *walk)
{
	const struct block *blocks = walk->need->zone->space.blocks;

	while (resistance_of(walk->need, &blocks[walk->next]) != FIXED && walk_step(walk))
		;
}
