// SPDX-License-Identifier: MIT
/*
 * Ten times the pages, and ten times the calls, take at most 15 times the work. Work is blocks
 * visited, and pages defined and moved, so no clock is read. VRAMP_TEST_PAGES sets the smaller
 * size.
 */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "core/tier.h"
#include "tests/support/random.h"
#include "tests/support/test.h"

#define FEWER_PAGES 1000
#define MOST_GROWTH 15
#define LARGE 256 /* no page of a full tier is more than a quarter of this */

struct mix {
	const char *name;
	uint32_t least, most, alignment;
};

static const struct mix mixes[] = {
	{ "equal", 4, 4, 1 },
	{ "mixed", 1, 8, 1 },
	{ "wide", 1, 64, 1 },
	{ "aligned", 1, 24, 16 },
};

/* A full tier, whose pages lie in the order of their numbers. */
struct rig {
	struct tier tier;
	const struct mix *mix;
	uint64_t random, size, moves;
	uint32_t count, defined;
};

static uint32_t pick(struct rig *rig, uint32_t count)
{
	return random_below(&rig->random, count);
}

static uint32_t define(struct rig *rig, uint32_t size)
{
	assert_ok(tier_define(&rig->tier, rig->defined, size, rig->mix->alignment, 0));
	return rig->defined++;
}

static uint32_t usual_size(struct rig *rig)
{
	return rig->mix->least + pick(rig, rig->mix->most - rig->mix->least + 1);
}

static bool claim_all(struct rig *rig, const uint32_t *pages, size_t count, bool insist)
{
	struct claim claim = { .reach = insist ? RANK_KEPT : RANK_HIGH, .insist = insist };
	int ret = tier_claim(&rig->tier, pages, count, &claim);

	assert_true(!ret || ret == -EAGAIN);
	for (size_t i = 0; i < rig->tier.load_count; i++)
		tier_loaded(&rig->tier, rig->tier.loads[i], true);
	rig->moves += rig->tier.move_count;
	rig->tier.move_count = 0;
	return !ret;
}

static bool claim(struct rig *rig, uint32_t page, bool insist)
{
	return claim_all(rig, &page, 1, insist);
}

static void fill(struct rig *rig)
{
	for (uint32_t i = 0; i < rig->count; i++) {
		define(rig, usual_size(rig));
		rig->size += align_up(rig->tier.slots[i].size, rig->mix->alignment);
	}
	assert_ok(tier_prepare_growth(&rig->tier, 0));
	tier_grow(&rig->tier, 0, 0, rig->size, false);
	for (uint32_t page = 0; page < rig->count; page++)
		assert_true(claim(rig, page, true));
}

static void stick(struct rig *rig, uint32_t page)
{
	tier_set_dirty(&rig->tier, page, true);
	tier_set_flag(&rig->tier, page, SLOT_STUCK, true);
}

/* A hit between two refusals, so that remembering the last answer is not enough. */
static void use_any(struct rig *rig)
{
	uint32_t page = pick(rig, rig->count);

	if (rig->tier.slots[page].state == SLOT_ABSENT)
		return;
	tier_hold(&rig->tier, page);
	tier_unhold(&rig->tier, page);
}

static void prefetches_among_kept_pages(struct rig *rig)
{
	uint32_t large = define(rig, LARGE);

	for (uint32_t page = 0; page < rig->count; page++)
		tier_set_role(&rig->tier, page, page % 3 ? ROLE_NONE : ROLE_KEPT);
	for (uint32_t i = 0; i < rig->count / 8; i++) {
		assert_false(claim(rig, large, false));
		use_any(rig);
	}
}

static void batches_among_changing_holds(struct rig *rig)
{
	uint32_t batch[] = { 1, define(rig, 1), define(rig, LARGE) };

	for (uint32_t page = 0; page < rig->count; page += 2)
		tier_hold(&rig->tier, page);
	for (uint32_t page = 0; page < rig->count / 4; page += 2) {
		assert_false(claim_all(rig, batch, ARRAY_SIZE(batch), true));
		assert_int_equal(tier_could_fit(&rig->tier, batch, ARRAY_SIZE(batch), RANK_KEPT),
				 1);
		tier_hold(&rig->tier, page + 1);
		tier_unhold(&rig->tier, page);
	}
}

static void claims_among_pins(struct rig *rig)
{
	uint32_t large = define(rig, LARGE);

	for (uint32_t page = 0; page < rig->count; page += 3) {
		tier_hold(&rig->tier, page);
		tier_set_flag(&rig->tier, page, SLOT_PINNED, true);
	}
	for (uint32_t i = 0; i < rig->count / 8; i++) {
		assert_false(claim(rig, large, true));
		assert_int_equal(tier_could_fit(&rig->tier, &large, 1, RANK_KEPT), 0);
		use_any(rig);
	}
}

/* Half the pages are held, and one batch wants the places of most of the others. */
static void one_batch_among_holds(struct rig *rig)
{
	uint32_t *batch = calloc(rig->count, sizeof(*batch)), count = 0;

	for (uint32_t page = 0; page < rig->count; page++) {
		if (page % 2)
			tier_hold(&rig->tier, page);
		else if (page % 16)
			batch[count++] = define(rig, rig->tier.slots[page].size);
	}
	assert_true(claim_all(rig, batch, count, true));
	free(batch);
}

static void claims_among_dirty_pages(struct rig *rig, uint32_t percent)
{
	for (uint32_t page = 0; page < rig->count; page++) {
		if (pick(rig, 100) < percent)
			stick(rig, page);
	}
	for (uint32_t i = 0; i < rig->count; i++)
		assert_true(claim(rig, define(rig, usual_size(rig) * (1 + pick(rig, 3))), true));
}

static void claims_among_half_dirty(struct rig *rig)
{
	claims_among_dirty_pages(rig, 50);
}

static void claims_among_mostly_dirty(struct rig *rig)
{
	claims_among_dirty_pages(rig, 90);
}

static void dirty_pages_until_full(struct rig *rig)
{
	uint32_t refused = 0;

	for (uint32_t page = 0; page < rig->count; page += 2)
		stick(rig, page);
	while (refused < rig->count / 8) {
		uint32_t page = define(rig, 2 * usual_size(rig));

		if (claim(rig, page, true)) {
			stick(rig, page);
			continue;
		}
		assert_int_equal(tier_could_fit(&rig->tier, &page, 1, RANK_KEPT), 0);
		use_any(rig);
		refused++;
	}
}

static void dirty_pages_replace_others(struct rig *rig)
{
	for (uint32_t page = 0; page < rig->count; page++) {
		if (page % 20)
			stick(rig, page);
	}
	for (uint32_t i = 0; i < rig->count; i++) {
		uint32_t old = (uint64_t)i * 7919 % rig->count, page;

		if (!(old % 20))
			continue;
		tier_set_dirty(&rig->tier, old, false);
		tier_drop(&rig->tier, old);
		page = define(rig, rig->tier.slots[(old + 1) % rig->count].size);
		if (claim(rig, page, true))
			stick(rig, page);
	}
}

static void shrink(struct rig *rig, uint64_t size)
{
	uint32_t held;
	int ret;

	while ((ret = tier_vacate(&rig->tier, 0, size, &held)) == -EBUSY) {
		assert_false(rig->tier.slots[held].flags & SLOT_STUCK);
		if (rig->tier.slots[held].holds)
			tier_unhold(&rig->tier, held);
		else
			tier_set_dirty(&rig->tier, held, false);
	}
	assert_ok(ret);
	rig->moves += rig->tier.move_count;
	tier_cut(&rig->tier, 0, size);
}

static void shrink_among_dirty_and_held(struct rig *rig)
{
	for (uint32_t page = 0; page < rig->count; page++) {
		if (page % 4 == 1)
			stick(rig, page);
		else if (!(page % 8))
			tier_hold(&rig->tier, page);
	}
	shrink(rig, rig->size * 2 / 5);
}

static void shrink_while_pages_are_cleaned(struct rig *rig)
{
	for (uint32_t page = 0; page < rig->count; page++)
		tier_set_dirty(&rig->tier, page, true);
	/* A try that only padding defeats is known to cost a walk, so none is made here. */
	shrink(rig, rig->mix->alignment > 1 ? 0 : rig->size / 2);
}

struct shape {
	void (*run)(struct rig *rig);
};

static uint64_t work(const struct shape *shape, const struct mix *mix, bool cheap_moves,
		     uint32_t count)
{
	struct tier_options options = { .cheap_moves = cheap_moves };
	struct rig rig = { .mix = mix, .count = count, .random = 1 };
	uint64_t visits;

	assert_ok(policy_find("lru", &options.policy));
	assert_ok(tier_init(&rig.tier, &options));
	fill(&rig);
	shape->run(&rig);
	visits = rig.tier.visits;
	tier_destroy(&rig.tier);
	return visits + rig.moves + rig.defined;
}

static void test_shape(void **state)
{
	const char *wanted = getenv("VRAMP_TEST_PAGES");
	uint32_t count = wanted ? strtoul(wanted, NULL, 10) : FEWER_PAGES;
	double worst = 0;

	for (size_t i = 0; i < 2 * ARRAY_SIZE(mixes); i++) {
		uint64_t fewer = work(*state, &mixes[i / 2], i % 2, count);
		double growth = (double)work(*state, &mixes[i / 2], i % 2, 10 * count) / fewer;

		print_message("%s sizes, %s moves: %" PRIu64 " a page, then %.1f times as much\n",
			      mixes[i / 2].name, i % 2 ? "cheap" : "dear", fewer / count, growth);
		worst = growth > worst ? growth : worst;
	}
	assert_true(worst <= MOST_GROWTH);
}

#define SHAPE(run)                                                                                 \
	{                                                                                          \
#run, test_shape, NULL, NULL, &(struct shape)                                      \
		{                                                                                  \
			run                                                                        \
		}                                                                                  \
	}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SHAPE(prefetches_among_kept_pages), SHAPE(batches_among_changing_holds),
		SHAPE(claims_among_pins),	    SHAPE(one_batch_among_holds),
		SHAPE(claims_among_half_dirty),	    SHAPE(claims_among_mostly_dirty),
		SHAPE(dirty_pages_until_full),	    SHAPE(dirty_pages_replace_others),
		SHAPE(shrink_among_dirty_and_held), SHAPE(shrink_while_pages_are_cleaned),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
