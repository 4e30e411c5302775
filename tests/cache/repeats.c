// SPDX-License-Identifier: MIT
/* Orders in which pages come several times, and passes that use them more or less often. */
#include <stdio.h>
#include <unistd.h>

#include "tests/cache/rig.h"
#include "tests/support/random.h"

#define COUNT 96
#define MARKER COUNT
#define LARGEST (64 * KIB)
#define MOST_USES (COUNT * 8)
#define MOST_PASSES 8

struct pass {
	int pages[MOST_USES];
	size_t count;
};

static char trace_path[32];
static uint8_t kept[COUNT];

static void open_pages(struct rig *rig, uint64_t *seed)
{
	snprintf(trace_path, sizeof(trace_path), "repeats-%d.trace", getpid());
	rig_open(rig, OPTIONS(cache, .device_budget = PAGE, .trace = trace_path));
	for (int i = 0; i < COUNT; i++)
		assert_ok(rig_define_in(
			rig, i, seed ? LARGEST / 8 * (3 + random_below(seed, 6)) : LARGEST, 0));
	memset(kept, 0, sizeof(kept));
}

/* Groups of pages, each gone through `least` to `most` times: a, b, a, b, c, d, c, d. */
static struct pass make_pass(int group, uint64_t least, uint64_t most, uint64_t *seed)
{
	struct pass pass = { .count = 0 };

	for (int first = 0; first < COUNT; first += group) {
		uint64_t rounds = least + random_below(seed, most - least + 1);

		for (uint64_t i = 0; i < rounds * group; i++)
			pass.pages[pass.count++] = first + (int)(i % group);
	}
	return pass;
}

/* Leaves a mark in the trace too. */
static uint32_t begin(struct rig *rig, bool pins)
{
	uint32_t change;

	assert_ok(rig_define_in(rig, MARKER, 1, 0));
	assert_ok(vramp_forget(rig->cache, KEY(MARKER), 1));
	assert_ok(vramp_pass_begin(rig->cache, 0, &change));
	for (int i = 0; pins && change != VRAMP_ORDER_SAME && i < COUNT; i++) {
		assert_ok(vramp_unpin(rig->cache, KEY(i), kept[i], NULL));
		assert_ok(vramp_order_keeps(rig->cache, KEY(i), 1, &kept[i]));
		assert_ok(vramp_pin(rig->cache, KEY(i), kept[i], NULL, NULL));
	}
	return change;
}

/* A page that is used again at once must still be there. */
static uint32_t play(struct rig *rig, const struct pass *pass, bool pins)
{
	uint32_t change = begin(rig, pins);

	for (size_t i = 0; i < pass->count; i++) {
		uint64_t misses = rig_stats(rig).misses;

		if (!kept[pass->pages[i]])
			assert_ok(vramp_release(rig->cache, rig_hold(rig, PAGES(pass->pages[i]))));
		if (i && pass->pages[i] == pass->pages[i - 1])
			assert_int_equal(rig_stats(rig).misses, misses);
	}
	return change;
}

/* Closes the cache. An upload counts in the pass that gave the page its place. */
static void count_uploads(struct rig *rig, int uploads[MOST_PASSES + 1][COUNT])
{
	struct vramp_trace_page page = { .size = sizeof(page) };
	struct vramp_trace_event event;
	struct vramp_trace *trace;
	size_t count;
	int pass = -1;

	assert_ok(vramp_cache_close(rig->cache));
	rig->cache = NULL;
	assert_ok(vramp_trace_open(trace_path, &trace));
	unlink(trace_path);
	while (!vramp_trace_read(trace, &event, 1, sizeof(event), &count) && count) {
		pass += event.kind == VRAMP_TRACE_FORGET;
		if (event.tier != VRAMP_TIER_DEVICE || event.page == VRAMP_TRACE_NO_PAGE)
			continue;
		assert_ok(vramp_trace_page(trace, event.page, &page));
		if (page.key.high != key_of(0).high || page.key.low >= COUNT)
			continue;
		if (event.kind == VRAMP_TRACE_PLACE)
			uploads[pass][page.key.low]++;
		else if (event.kind == VRAMP_TRACE_EVICT &&
			 event.reason == VRAMP_TRACE_FOR_UNFILLED)
			uploads[pass][page.key.low]--;
	}
	vramp_trace_close(trace);
	assert_int_equal(pass, MOST_PASSES);
}

static uint64_t bytes_beyond_uses(struct rig *rig, const struct pass *pass, int uploads[COUNT])
{
	uint64_t bytes = 0;

	for (size_t i = 0; i < pass->count; i++)
		uploads[pass->pages[i]]--;
	for (int i = 0; i < COUNT; i++)
		bytes += uploads[i] > 0 ? uploads[i] * rig->sizes[i] : 0;
	return bytes;
}

/*
 * The first pass is the order, and the second keeps to it. A pass that does so can only be ahead of
 * the next. Departures, however many, add one more window.
 */
static void check_passes(struct rig *rig, const struct pass passes[MOST_PASSES], bool pins)
{
	struct vramp_order_info info = { .size = sizeof(info) };
	int uploads[MOST_PASSES + 1][COUNT] = { 0 };
	uint64_t window;
	int played;

	play(rig, &passes[0], pins);
	assert_int_equal(play(rig, &passes[0], pins), VRAMP_ORDER_NEW);
	assert_ok(vramp_order_info(rig->cache, &info));
	window = PAGE - info.resident_bytes;
	for (played = 2; played < MOST_PASSES; played++)
		assert_int_equal(play(rig, &passes[played], pins), VRAMP_ORDER_SAME);
	begin(rig, false);
	count_uploads(rig, uploads);
	for (int i = 2; i < MOST_PASSES; i++) {
		bool departs = memcmp(&passes[i], &passes[0], sizeof(*passes));

		assert_in_range(bytes_beyond_uses(rig, &passes[i], uploads[i]), 0,
				departs ? 2 * window + LARGEST : window);
	}
}

static void no_pass_uploads_a_page_more_often_than_it_uses_it(void **state)
{
	static const int groups[] = { 1, 2, 3, 4, 6, 12 };
	static struct pass passes[MOST_PASSES];

	for (uint64_t round = 0; round < 24; round++) {
		int group = groups[round % ARRAY_SIZE(groups)];
		uint64_t seed = round, most = 1 + random_below(&seed, 4);

		open_pages(*state, round % 4 ? &seed : NULL);
		passes[0] = make_pass(group, 1 + random_below(&seed, most), most, &seed);
		passes[1] = passes[2] = passes[5] = passes[0];
		passes[3] = make_pass(group, 0, 1, &seed);
		passes[4] = make_pass(group, 1, 8, &seed);
		passes[6] = make_pass(groups[random_below(&seed, ARRAY_SIZE(groups))], 0, 3, &seed);
		passes[7].count = COUNT;
		for (int i = 0; i < COUNT; i++)
			passes[7].pages[i] =
				round % 2 ? COUNT - 1 - i : (int)random_below(&seed, COUNT);
		check_passes(*state, passes, round / 6 % 2);
	}
}

static uint64_t uploads_of(struct rig *rig, const struct pass *pass)
{
	uint64_t before = rig_stats(rig).evictions;

	assert_int_equal(play(rig, pass, true), VRAMP_ORDER_SAME);
	return rig_stats(rig).evictions - before;
}

static void pages_that_take_turns_are_uploaded_once_for_all_their_turns(void **state)
{
	struct vramp_order_info info = { .size = sizeof(info) };
	struct pass pass = make_pass(2, 5, 5, &(uint64_t){ 0 });
	struct rig *rig = *state;

	open_pages(rig, NULL);
	for (int i = 0; i < 3; i++)
		play(rig, &pass, true);
	assert_ok(vramp_order_info(rig->cache, &info));
	assert_in_range(uploads_of(rig, &pass), 1,
			(info.streamed_bytes + info.window_bytes) / LARGEST);
	unlink(trace_path);
}

/* Such a page would otherwise leave too little room on either side for the next. */
static void a_page_that_stays_for_another_use_is_not_in_the_way_of_the_next(void **state)
{
	struct pass pass = make_pass(1, 1, 1, &(uint64_t){ 0 });
	struct rig *rig = *state;

	for (uint64_t round = 0; round < 3; round++) {
		struct vramp_stats before;
		uint64_t seed = round;

		open_pages(rig, NULL);
		/* Steps this large have a window of only two. */
		for (int i = 0; i < COUNT; i++) {
			assert_ok(vramp_forget(rig->cache, KEY(i), 1));
			assert_ok(rig_define_in(rig, i, (1 + random_below(&seed, 8)) * LARGEST / 4,
						0));
		}
		for (int i = 0; i < 3; i++)
			play(rig, &pass, true);
		before = rig_stats(rig);
		play(rig, &pass, true);
		assert_int_equal(rig_stats(rig).misses_prefetched - before.misses_prefetched,
				 rig_stats(rig).misses - before.misses);
	}
	unlink(trace_path);
}

static void a_lasting_change_of_counts_ends_the_order_and_a_passing_one_does_not(void **state)
{
	struct pass twice = make_pass(COUNT, 2, 2, &(uint64_t){ 0 });
	struct pass once = make_pass(COUNT, 1, 1, &(uint64_t){ 0 });
	struct rig *rig = *state;

	open_pages(rig, NULL);
	play(rig, &twice, true);
	assert_int_equal(play(rig, &once, true), VRAMP_ORDER_NEW);
	assert_int_equal(play(rig, &once, true), VRAMP_ORDER_SAME);
	assert_int_equal(play(rig, &once, true), VRAMP_ORDER_ENDED);
	assert_int_equal(play(rig, &once, true), VRAMP_ORDER_NEW);
	for (int i = 0; i < 12; i++)
		assert_int_equal(play(rig, i % 2 ? &once : &twice, true), VRAMP_ORDER_SAME);
	unlink(trace_path);
}

static void counts_that_alternate_in_spells_settle(void **state)
{
	const struct pass passes[] = { make_pass(COUNT, 1, 1, &(uint64_t){ 0 }),
				       make_pass(COUNT, 2, 2, &(uint64_t){ 0 }) };
	struct rig *rig = *state;
	int last_change = 0;

	open_pages(rig, NULL);
	for (int i = 0; i < 40; i++)
		last_change = play(rig, &passes[i / 4 % 2], true) ? i : last_change;
	assert_in_range(last_change, 4, 20);
	unlink(trace_path);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(no_pass_uploads_a_page_more_often_than_it_uses_it),
		rig_test(pages_that_take_turns_are_uploaded_once_for_all_their_turns),
		rig_test(a_page_that_stays_for_another_use_is_not_in_the_way_of_the_next),
		rig_test(a_lasting_change_of_counts_ends_the_order_and_a_passing_one_does_not),
		rig_test(counts_that_alternate_in_spells_settle),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
