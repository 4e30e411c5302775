// SPDX-License-Identifier: MIT
#include "core/sections.h"

#include <stdlib.h>

void sections_build(struct space *space)
{
	size_t count = 1, capacity = 2 * (size_t)space->block_count, seen = 0;
	struct sections *sections;

	sections_drop(space);
	while (count * space->section_blocks < space->block_count)
		count *= 2;
	sections = calloc(1, sizeof(*sections) + 2 * count * sizeof(uint64_t) +
				     (2 * count + capacity) * sizeof(uint32_t));
	if (!sections)
		return;
	sections->count = count;
	sections->capacity = capacity;
	sections->first = (uint32_t *)(sections->changed + 2 * count);
	sections->length = sections->first + count;
	sections->of = sections->length + count;
	for (uint32_t at = space->blocks[0].after; at; at = space->blocks[at].after, seen++) {
		sections->of[at] = seen / space->section_blocks;
		if (!sections->length[sections->of[at]]++)
			sections->first[sections->of[at]] = at;
	}
	space->sections = sections;
}

void sections_drop(struct space *space)
{
	for (struct tree *tree; space->sections && (tree = space->sections->trees); free(tree))
		space->sections->trees = tree->next;
	free(space->sections);
	space->sections = NULL;
	space->detour = 0;
}

void sections_change(struct space *space, uint32_t block)
{
	struct sections *sections = space->sections;

	for (size_t node = sections->count + sections->of[block];
	     node && sections->changed[node] != sections->clock; node /= 2)
		sections->changed[node] = sections->clock;
	/* By now, keeping them has cost more than building them again would. */
	if (++sections->unread > 4 * sections->capacity)
		sections_drop(space);
}

/* It joins the section below, or the next if that is full: sliding pages would crowd into one. */
void sections_insert(struct space *space, uint32_t block)
{
	struct sections *sections = space->sections;
	uint32_t before = space->blocks[block].before, after = space->blocks[block].after;
	uint32_t section = sections->of[before],
		 last = after ? sections->of[after] : sections->count - 1;
	bool starts =
		before && section < last && sections->length[section] >= space->section_blocks;

	if (block >= sections->capacity) {
		sections_drop(space);
		return;
	}
	section += starts;
	sections->of[block] = section;
	sections->length[section]++;
	if (starts || !before)
		sections->first[section] = block;
	sections_change(space, block);
	space_touch(space, before);
}

void sections_remove(struct space *space, uint32_t block)
{
	struct sections *sections = space->sections;
	uint32_t section = sections->of[block], after = space->blocks[block].after;

	sections->length[section]--;
	if (sections->first[section] == block)
		sections->first[section] = sections->of[after] == section ? after : NO_BLOCK;
	sections_change(space, block);
	space_touch(space, space->blocks[block].before);
}
