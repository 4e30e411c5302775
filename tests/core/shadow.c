// SPDX-License-Identifier: MIT
#include "tests/core/shadow.h"

#include <string.h>

#include "tests/support/test.h"

static uint32_t byte_of(uint32_t page, uint32_t offset)
{
	return (page + 1) << 16 | offset;
}

static void note_eviction(void *context, uint32_t page)
{
	struct shadow *shadow = context;

	assert_true(shadow->has_bytes[page]);
	assert_true(slot_is_idle(&shadow->tier.slots[page]));
	shadow->has_bytes[page] = false;
	shadow->dropped++;
}

void shadow_init(struct shadow *shadow, struct tier_options options)
{
	uint16_t zone;

	memset(shadow, 0, sizeof(*shadow));
	options.evicted = note_eviction;
	options.context = shadow;
	assert_int_equal(tier_init(&shadow->tier, &options), 0);
	for (int i = 1; i < ZONES; i++) {
		assert_int_equal(tier_add_zone(&shadow->tier, &zone), 0);
		assert_int_equal(zone, i);
	}
}

void shadow_move(struct shadow *shadow)
{
	for (size_t i = 0; i < shadow->tier.move_count; i++) {
		const struct move *move = &shadow->tier.moves[i];
		const struct slot *slot = &shadow->tier.slots[move->page];
		uint32_t *memory = shadow->memory[slot->zone];

		assert_true(move->to < move->from || move->to >= move->from + slot->size);
		for (uint32_t offset = 0; offset < slot->size; offset++)
			memory[move->to + offset] = memory[move->from + offset];
	}
	shadow->tier.move_count = 0;
}

void shadow_load(struct shadow *shadow, uint32_t page)
{
	const struct slot *slot = &shadow->tier.slots[page];

	for (uint32_t offset = 0; offset < slot->size; offset++)
		shadow->memory[slot->zone][slot->start + offset] = byte_of(page, offset);
	shadow->has_bytes[page] = true;
}

static void check_page(const struct shadow *shadow, uint32_t page, bool *taken)
{
	const struct slot *slot = &shadow->tier.slots[page];
	const struct block *blocks = shadow->tier.zones[slot->zone]->space.blocks;
	const struct block *block = &blocks[slot->block];
	const uint16_t *range = &shadow->range[slot->zone][slot->start];
	bool sound = range[0] != 0;

	assert_int_equal(slot->start % slot_alignment(slot), 0);
	assert_in_range(slot->start + slot->size, 1, ADDRESSES);
	assert_in_range(slot->rank, 0, RANK_COUNT - 1);
	assert_true(block_page(block) == page && block->start == slot->start &&
		    block_size(blocks, slot->block) == slot->size);
	assert_true(!slot->holds || slot->start == shadow->held_at[page]);
	assert_true(!slot_is_idle(slot) || !(slot->flags & SLOT_PARKED));
	for (uint32_t offset = 0; offset < slot->size; offset++) {
		uint64_t address = slot->start + offset;

		sound = sound && range[offset] == range[0] && !taken[address] &&
			(slot->state != SLOT_READY ||
			 shadow->memory[slot->zone][address] == byte_of(page, offset));
		taken[address] = true;
	}
	assert_true(sound);
}

/* Every hole is in the index, and no two touch. Returns the size of the walls. */
static uint64_t check_ring(const struct space *space)
{
	uint64_t total = 0, free = 0, walled = 0;
	uint32_t holes[ADDRESSES];
	size_t hole_count = 0;
	bool rover_found = space->rover == NO_BLOCK;

	for (uint32_t at = space->blocks[0].after; at; at = space->blocks[at].after) {
		const struct block *block = &space->blocks[at];
		uint64_t size = block_size(space->blocks, at);

		assert_int_equal(space->blocks[block->after].before, at);
		rover_found |= at == space->rover;
		total += size;
		walled += block_page(block) == BLOCK_WALL ? size : 0;
		if (block_page(block) != BLOCK_HOLE)
			continue;
		assert_true(size && block_page(&space->blocks[block->after]) != BLOCK_HOLE);
		free += size;
		hole_count++;
	}
	assert_true(rover_found);
	assert_int_equal(total, space->size);
	assert_int_equal(free, space->free);
	assert_int_equal(space_largest(space, holes, ADDRESSES), hole_count);
	return walled;
}

static void check_zone(const struct shadow *shadow, uint16_t index)
{
	const struct zone *zone = shadow->tier.zones[index];
	uint64_t used = 0, idle[RANK_COUNT] = { 0 };
	bool taken[ADDRESSES] = { false };
	size_t pages = 0;

	for (uint32_t page = 0; page < PAGES; page++) {
		const struct slot *slot = &shadow->tier.slots[page];

		if (!shadow->defined[page] || slot->zone != index)
			continue;
		pages++;
		assert_false(slot->flags & SLOT_MEMBER);
		assert_int_equal(slot->state == SLOT_READY, shadow->has_bytes[page]);
		if (slot->state == SLOT_ABSENT) {
			assert_true(!slot->holds && !(slot->flags & (SLOT_PARKED | SLOT_DIRTY)));
			continue;
		}
		check_page(shadow, page, taken);
		used += slot->size;
		idle[slot->rank] += slot_is_idle(slot) ? slot->size : 0;
	}
	assert_int_equal(zone->pages, pages);
	assert_int_equal(zone->used, used);
	assert_memory_equal(zone->idle, idle, sizeof(idle));
	assert_int_equal(used + zone->space.free + check_ring(&zone->space), zone->space.size);
}

void shadow_check(const struct shadow *shadow)
{
	for (uint16_t zone = 0; zone < ZONES; zone++)
		check_zone(shadow, zone);
}
