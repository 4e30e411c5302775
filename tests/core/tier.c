// SPDX-License-Identifier: MIT
/* Seeded random operations on a tier, with its promises checked after each. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "core/placement.h"
#include "tests/core/shadow.h"
#include "tests/support/random.h"
#include "tests/support/test.h"

#define SEEDS 240
#define STEPS 400
#define BATCH_MAX 8

static const char *const policies[] = { "fifo",	  "lru",      "pinned-recent-fifo",
					"s3fifo", "adaptive", "optimal" };

struct trial {
	struct shadow shadow;
	uint64_t random;
	uint32_t largest_page;
	bool equal_sizes, aligns, holds, walls, dirties;
	uint16_t ranges;
};

/* Over all seeds, to show that the hard cases were reached. */
struct tally {
	uint64_t granted, refused, refused_late, moves, cuts, dirty_cuts, leaps;
};

static uint32_t pick(struct trial *trial, uint32_t count)
{
	return random_below(&trial->random, count);
}

static void define(struct trial *trial, uint32_t page)
{
	uint32_t size = trial->largest_page;

	if (!trial->equal_sizes)
		size = 1 + pick(trial, 1 + pick(trial, size));
	assert_int_equal(tier_define(&trial->shadow.tier, page, size,
				     trial->aligns ? 1U << pick(trial, 4) : 1,
				     pick(trial, 4) ? 0 : pick(trial, ZONES)),
			 0);
	trial->shadow.defined[page] = true;
}

static void grow(struct trial *trial, uint16_t zone)
{
	uint16_t *range = trial->shadow.range[zone];
	uint32_t start = ADDRESSES, size = 1 + pick(trial, 160);
	bool continues = !trial->walls || pick(trial, 2);
	uint16_t number;

	while (start && !range[start - 1])
		start--;
	number = start && continues ? range[start - 1] : ++trial->ranges;
	start += continues ? 0 : pick(trial, 9);
	if (start + size > ADDRESSES / 2)
		return;
	for (uint32_t i = 0; i < size; i++)
		range[start + i] = number;
	assert_int_equal(tier_prepare_growth(&trial->shadow.tier, zone), 0);
	tier_grow(&trial->shadow.tier, zone, start, size, continues);
}

/* What lies in a zone, with regard to a cut after its first `size` units. */
struct census {
	bool above[PAGES];
	bool held_above, pinned_above, held, pinned;
	uint64_t dirty, stuck, dirty_above;
};

static struct census take_census(const struct shadow *shadow, uint16_t zone, uint64_t size)
{
	struct census census = { 0 };
	uint64_t cut = 0;

	for (uint64_t seen = 0; seen < size; cut++)
		seen += shadow->range[zone][cut] != 0;
	for (uint32_t page = 0; page < PAGES; page++) {
		const struct slot *slot = &shadow->tier.slots[page];
		bool above = slot->start + slot->size > cut;

		if (slot->zone != zone || slot->state == SLOT_ABSENT)
			continue;
		census.above[page] = above;
		census.held |= slot->holds;
		census.held_above |= above && slot->holds;
		census.pinned |= slot->flags & SLOT_PINNED;
		census.pinned_above |= above && slot->flags & SLOT_PINNED;
		census.dirty += slot->flags & SLOT_DIRTY ? slot->size : 0;
		census.dirty_above += above && slot->flags & SLOT_DIRTY ? slot->size : 0;
		census.stuck += slot->flags & SLOT_STUCK ? slot->size : 0;
	}
	return census;
}

/* With no hold, wall or alignment in the way, only the sum of the dirty pages matters. */
static void check_refusal(const struct trial *trial, const struct census *census, uint64_t size,
			  uint32_t held)
{
	const struct slot *slot = &trial->shadow.tier.slots[held];
	bool plain = !trial->walls && !trial->aligns;

	assert_false(slot_is_idle(slot));
	assert_true(census->held_above || census->dirty_above);
	assert_true(census->dirty || (slot->holds && census->above[held]));
	assert_true(!plain || census->held || census->dirty > size);
	if (slot->flags & SLOT_PINNED)
		assert_true(census->above[held]);
	else if (slot->flags & SLOT_STUCK && !slot->holds)
		assert_true(!plain || census->pinned || census->stuck > size);
}

static void shrink(struct trial *trial, uint16_t zone, struct tally *tally)
{
	struct shadow *shadow = &trial->shadow;
	uint64_t size = shadow->tier.zones[zone]->space.size, dropped = shadow->dropped;
	struct slot before[PAGES];
	struct census census;
	uint32_t held;
	int ret;

	size -= pick(trial, 8) ? pick(trial, size / (1 + pick(trial, 3)) + 1) : size;
	census = take_census(shadow, zone, size);
	memcpy(before, shadow->tier.slots, sizeof(before));
	ret = tier_vacate(&shadow->tier, zone, size, &held);
	if (ret) {
		assert_int_equal(ret, -EBUSY);
		check_refusal(trial, &census, size, held);
		assert_true(shadow->dropped == dropped && !shadow->tier.move_count);
		assert_memory_equal(before, shadow->tier.slots, sizeof(before));
		return;
	}
	assert_false(census.held_above);
	tally->dirty_cuts += census.dirty_above > 0;
	/* The owner may read an evicted page where it lay before the moves. */
	for (size_t i = 0; i < shadow->tier.move_count; i++)
		assert_int_equal(shadow->tier.slots[shadow->tier.moves[i].page].state, SLOT_READY);
	census = take_census(shadow, zone, size);
	assert_null(memchr(census.above, true, PAGES));
	shadow_move(shadow);
	shadow_check(shadow);
	if (!pick(trial, 3)) {
		tier_reoccupy(&shadow->tier, zone);
	} else {
		tier_cut(&shadow->tier, zone, size);
		assert_int_equal(shadow->tier.zones[zone]->space.size, size);
		for (uint64_t address = 0, seen = 0; address < ADDRESSES; address++) {
			if (shadow->range[zone][address] && ++seen > size)
				shadow->range[zone][address] = 0;
		}
		tally->cuts++;
	}
	assert_int_equal(shadow->tier.zones[zone]->used + shadow->tier.zones[zone]->space.free,
			 shadow->tier.zones[zone]->space.size);
}

/* With no hold, wall or alignment in the way, only the sum of the sizes matters. */
static bool must_fit(const struct trial *trial, const bool *member, const struct claim *claim)
{
	const struct tier *tier = &trial->shadow.tier;
	uint64_t sizes[ZONES] = { 0 };

	if (trial->walls || trial->aligns || !claim->insist || claim->reach != RANK_KEPT)
		return false;
	for (uint32_t page = 0; page < PAGES; page++) {
		const struct slot *slot = &tier->slots[page];

		sizes[slot->zone] += member[page] || slot->flags & SLOT_DIRTY ? slot->size : 0;
		if (slot->holds || sizes[slot->zone] > tier->zones[slot->zone]->space.size)
			return false;
	}
	return true;
}

static void hold(struct trial *trial, uint32_t page)
{
	trial->shadow.held_at[page] = trial->shadow.tier.slots[page].start;
	tier_hold(&trial->shadow.tier, page);
}

static void finish_load(struct trial *trial, uint32_t page)
{
	bool succeeds = pick(trial, 12);

	if (succeeds)
		shadow_load(&trial->shadow, page);
	tier_loaded(&trial->shadow.tier, page, succeeds);
	tier_unhold(&trial->shadow.tier, page);
}

static void check_granted(struct trial *trial, const struct slot *before, const bool *member,
			  const struct claim *claim)
{
	struct tier *tier = &trial->shadow.tier;
	size_t loads = 0;

	for (uint32_t page = 0; page < PAGES; page++) {
		if (!member[page])
			continue;
		assert_int_not_equal(tier->slots[page].state, SLOT_ABSENT);
		loads += before[page].state <= SLOT_EMPTY && claim->kind != CLAIM_RESERVE;
		if (!before[page].holds)
			trial->shadow.held_at[page] = tier->slots[page].start;
	}
	assert_int_equal(tier->load_count, loads);
	for (size_t i = 0; i < loads; i++) {
		assert_int_equal(tier->slots[tier->loads[i]].state, SLOT_FILLING);
		hold(trial, tier->loads[i]);
		if (!trial->holds || pick(trial, 8))
			finish_load(trial, tier->loads[i]);
	}
}

static void claim_some(struct trial *trial, struct tally *tally)
{
	struct tier *tier = &trial->shadow.tier;
	const struct claim claim = {
		.kind = pick(trial, 2) ? CLAIM_USE : pick(trial, CLAIM_RESERVE + 1),
		.reach = pick(trial, 2) ? RANK_KEPT : pick(trial, RANK_COUNT),
		.insist = pick(trial, 4),
		.hold = trial->holds && !pick(trial, 12),
		.next_use = pick(trial, 1000),
	};
	size_t count = pick(trial, 2) ? 1 : pick(trial, BATCH_MAX + 1);
	uint64_t uses = tier->counters.hits + tier->counters.misses,
		 dropped = trial->shadow.dropped;
	bool member[PAGES] = { false }, fits;
	uint32_t pages[BATCH_MAX];
	struct slot before[PAGES];
	int ret, could;

	for (size_t i = 0; i < count; i++) {
		pages[i] = i && !pick(trial, 6) ? pages[pick(trial, i)] : pick(trial, PAGES);
		member[pages[i]] = true;
	}
	memcpy(before, tier->slots, sizeof(before));
	fits = must_fit(trial, member, &claim);
	could = tier_could_fit(tier, pages, count, claim.reach);
	ret = tier_claim(tier, pages, count, &claim);
	tally->moves += tier->move_count;
	shadow_move(&trial->shadow);

	assert_true(!fits || (could == 1 && !ret));
	for (uint32_t page = 0; page < PAGES; page++) {
		if (before[page].state != SLOT_ABSENT &&
		    (member[page] || before[page].rank > claim.reach))
			assert_int_not_equal(tier->slots[page].state, SLOT_ABSENT);
		if (ret && before[page].state == SLOT_ABSENT)
			assert_int_equal(tier->slots[page].state, SLOT_ABSENT);
	}
	assert_int_equal(tier->counters.hits + tier->counters.misses - uses,
			 !ret && claim.kind <= CLAIM_USE_ONCE ? count : 0);
	if (!ret) {
		tally->granted++;
		check_granted(trial, before, member, &claim);
		return;
	}
	assert_int_equal(ret, -EAGAIN);
	assert_int_equal(tier->load_count, 0);
	tally->refused++;
	if (trial->shadow.dropped != dropped) {
		/* One page always finds the place that was proved for it. */
		assert_true(count > 1);
		tally->refused_late++;
	}
}

static void release_one(struct trial *trial, uint32_t first)
{
	struct tier *tier = &trial->shadow.tier;

	for (uint32_t i = 0; i < PAGES; i++) {
		uint32_t page = (first + i) % PAGES;

		if (!tier->slots[page].holds)
			continue;
		tier_set_flag(tier, page, SLOT_PINNED, false);
		if (tier->slots[page].state == SLOT_FILLING)
			finish_load(trial, page);
		else
			tier_unhold(tier, page);
		return;
	}
}

static void change_page(struct trial *trial, uint32_t page)
{
	struct tier *tier = &trial->shadow.tier;
	struct slot *slot = &tier->slots[page];

	if (trial->dirties && slot->state == SLOT_READY && pick(trial, 3)) {
		tier_set_dirty(tier, page, pick(trial, 4));
		if (slot->flags & SLOT_DIRTY && pick(trial, 2))
			tier_set_flag(tier, page, SLOT_STUCK, true);
		return;
	}
	switch (pick(trial, 6)) {
	case 0:
		assert_int_equal(tier_set_priority(tier, page, RANK_LOW + pick(trial, 3)), 0);
		break;
	case 1:
		tier_set_role(tier, page, pick(trial, ROLE_STREAMED + 1));
		break;
	case 2:
		tier_set_rank(tier, page, pick(trial, 2) ? RANK_SPENT : RANK_AHEAD);
		break;
	case 3:
		if (trial->holds && slot->state == SLOT_READY) {
			hold(trial, page);
			tier_set_flag(tier, page, SLOT_PINNED, true);
		}
		break;
	case 4:
		if (slot_is_idle(slot))
			tier_evict(tier, page);
		break;
	default:
		if (slot_is_idle(slot)) {
			tier_undefine(tier, page);
			define(trial, page);
		}
	}
}

static void start_trial(struct trial *trial, uint64_t seed)
{
	struct tier_options options = { .policy_options.seed = seed };

	trial->random = seed;
	trial->ranges = 0;
	trial->largest_page = 2 << pick(trial, 6);
	trial->equal_sizes = !pick(trial, 6);
	trial->aligns = pick(trial, 2);
	trial->holds = pick(trial, 3);
	trial->walls = !pick(trial, 3);
	trial->dirties = pick(trial, 2);
	options.cheap_moves = pick(trial, 3);
	options.policy_options.spared_pages = pick(trial, 4);
	assert_int_equal(policy_find(policies[seed % ARRAY_SIZE(policies)], &options.policy), 0);
	shadow_init(&trial->shadow, options);
	for (uint32_t page = 0; page < PAGES; page++)
		define(trial, page);
	for (uint16_t zone = 0; zone < ZONES; zone++) {
		grow(trial, zone);
		if (seed / ARRAY_SIZE(policies) % 2)
			trial->shadow.tier.zones[zone]->space.section_blocks = 1 + pick(trial, 2);
	}
}

/* Passing whole sections must find what going block by block does, however old they are. */
static void compare_walks(struct trial *trial, struct tally *tally)
{
	struct tier *tier = &trial->shadow.tier;
	const struct need need = { .tier = tier,
				   .zone = tier->zones[0],
				   .reach = pick(trial, 2) ? RANK_KEPT : RANK_HIGH,
				   .after_leases = !pick(trial, 3) };
	struct space *space = &need.zone->space;
	uint64_t size = 1 + pick(trial, 2 * trial->largest_page),
		 alignment = 1 << 2 * pick(trial, 2);
	struct walk slow = walk_from(&need, NO_BLOCK, pick(trial, 2)), fast = slow;
	bool found;

	if (space->section_blocks == SECTION_BLOCKS)
		return;
	if (!space->sections)
		sections_build(space);
	found = walk_to_room(&fast, size, alignment);
	if (found && pick(trial, 2))
		walk_to_fixed(&fast, alignment);
	while (slow.next != fast.next) {
		bool fits = walk_room(&slow, alignment) >= size;

		assert_true(walk_step(&slow));
		/* Room that an aligned page takes back as it slides may be overlooked. */
		assert_true(!fits || found || (slow.slides && (trial->aligns || alignment > 1)));
	}
	assert_true(!found || slow.cursor == fast.cursor);
	tally->leaps += space->sections && space->sections->trees;
}

static void run_trial(uint64_t seed, struct tally *tally)
{
	struct trial trial;

	start_trial(&trial, seed);
	for (int step = 0; step < STEPS; step++) {
		uint32_t choice = pick(&trial, 100);

		if (choice < 60)
			claim_some(&trial, tally);
		else if (choice < 80)
			release_one(&trial, pick(&trial, PAGES));
		else if (choice < 95)
			change_page(&trial, pick(&trial, PAGES));
		else if (choice < 98)
			grow(&trial, pick(&trial, ZONES));
		else
			shrink(&trial, pick(&trial, ZONES), tally);
		shadow_check(&trial.shadow);
		compare_walks(&trial, tally);
	}
	tier_destroy(&trial.shadow.tier);
}

static void test_random_operations_keep_every_promise(void **state)
{
	const char *wanted = getenv("VRAMP_TEST_SEEDS");
	uint64_t seeds = wanted ? strtoull(wanted, NULL, 10) : SEEDS;
	struct tally tally = { 0 };

	(void)state;
	for (uint64_t seed = 0; seed < seeds; seed++)
		run_trial(seed, &tally);
	assert_true(tally.granted > tally.refused && tally.refused > seeds && tally.moves > seeds &&
		    tally.cuts > seeds && tally.dirty_cuts > seeds / 8 && tally.leaps > seeds);
	assert_in_range(tally.refused_late, 0, tally.refused / 100);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_random_operations_keep_every_promise),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
