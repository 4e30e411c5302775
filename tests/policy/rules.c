// SPDX-License-Identifier: MIT
/* Each policy's rule on small examples, and what holds for all of them. */
#include "tests/policy/workloads.h"

static const char *const policies[] = { "fifo",	  "lru",      "pinned-recent-fifo",
					"s3fifo", "adaptive", "optimal" };

/* Each letter is a request: a capital one must miss, and a small one hit. Spaces are ignored. */
static void assert_hits_and_misses(const char *policy, uint64_t room, const char *requests)
{
	struct requests trace = { 0 };
	uint64_t hits = 0;
	size_t replayed = 0;

	for (const char *letter = requests; *letter; letter++) {
		if (*letter != ' ')
			requests_add(&trace, (*letter | ('a' - 'A')) - 'a', 1);
	}
	fill_next_uses(&trace);
	for (const char *letter = requests; *letter; letter++) {
		if (*letter == ' ')
			continue;
		hits += *letter >= 'a';
		trace.count = ++replayed;
		if (count_hits(&trace, policy, room, 0) != hits)
			fail_msg("%s goes wrong at \"%s\" of \"%s\"", policy, letter, requests);
	}
	free(trace.items);
}

static void lru_keeps_what_was_used_last(void **state)
{
	(void)state;
	assert_hits_and_misses("lru", 2, "ABaC aB");
}

static uint64_t count_hits_of_list(const struct requests *trace, size_t room)
{
	uint32_t *newest_first = calloc(room, sizeof(*newest_first));
	uint64_t hits = 0;
	size_t held = 0;

	for (size_t i = 0; i < trace->count; i++) {
		size_t at = 0;

		while (at < held && newest_first[at] != trace->items[i].page)
			at++;
		hits += at < held;
		held += at == held && held < room;
		memmove(newest_first + 1, newest_first, min_u64(at, room - 1) * sizeof(uint32_t));
		newest_first[0] = trace->items[i].page;
	}
	free(newest_first);
	return hits;
}

/* A few hot pages leave its log mostly blank, and a tier of many pages looks ahead in it. */
static void lru_agrees_with_a_plain_list(void **state)
{
	struct requests trace = { 0 };
	uint64_t random = 1;

	(void)state;
	requests_add(&trace, 30000, 1);
	for (int round = 0; round < 5; round++) {
		add_popular(&trace, &random, 0, 600, 3000);
		add_popular(&trace, &random, 0, 5, 1500);
		add_run(&trace, 1000 * round, 70);
	}
	for (size_t room = 1; room <= 243; room *= 3)
		assert_int_equal(count_hits(&trace, "lru", room, 0),
				 count_hits_of_list(&trace, room));
	free(trace.items);
}

static void the_fifos_ignore_hits(void **state)
{
	(void)state;
	assert_hits_and_misses("fifo", 2, "ABaC cA");
	assert_hits_and_misses("pinned-recent-fifo", 2, "ABC cA");
	assert_hits_and_misses("pinned-recent-fifo", 2, "ABaC cA");
}

static void s3fifo_keeps_pages_that_prove_themselves(void **state)
{
	(void)state;
	/* Two hits lead to the main queue, which a scan leaves alone. One is not enough. */
	assert_hits_and_misses("s3fifo", 10, "Aaa Bb CDEFGHIJKLMNOPQRSTUVWXYZ aB");
	/* So does a return while the ghost lasts. C's has gone by the time that it is back. */
	assert_hits_and_misses("s3fifo", 4, "ABCDE A FGHIJK C LMNOP aC");
}

static void optimal_evicts_what_is_needed_last(void **state)
{
	(void)state;
	assert_hits_and_misses("optimal", 2, "ABC aB c");
	assert_hits_and_misses("optimal", 3, "ABCD ab E ab CD e");
}

static void every_policy_works_with_room_for_one(void **state)
{
	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(policies); i++)
		assert_hits_and_misses(policies[i], 1, "Aaaa Bb A B Cccc Aa");
}

static void every_policy_keeps_all_that_fits(void **state)
{
	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(policies); i++)
		assert_hits_and_misses(policies[i], 5, "ABa CDE edcba abcde");
}

/* The most hits that any choice of victims gives. Pages are the bits of a set. */
static uint64_t search_most_hits(const struct requests *trace, int room)
{
	enum {
		PAGES = 8,
		SETS = 1 << PAGES
	};
	uint64_t ahead[SETS] = { 0 }, from_here[SETS];

	assert_true(trace->pages <= PAGES);
	for (size_t i = trace->count; i--; memcpy(ahead, from_here, sizeof(ahead))) {
		unsigned int page = 1U << trace->items[i].page;

		for (unsigned int set = 0; set < SETS; set++) {
			uint64_t most = 0;

			if (set & page || __builtin_popcount(set) < room) {
				from_here[set] = ahead[set | page] + !!(set & page);
				continue;
			}
			for (unsigned int victim = 1; victim < SETS; victim *= 2) {
				if (set & victim)
					most = max_u64(most, ahead[(set ^ victim) | page]);
			}
			from_here[set] = most;
		}
	}
	return ahead[0];
}

static void optimal_matches_a_full_search_and_none_beats_it(void **state)
{
	(void)state;
	for (uint64_t seed = 0; seed < 60; seed++) {
		struct requests trace = { 0 };
		int room = 1 + (int)(seed % 6);
		uint64_t random = seed, most;

		while (trace.count < 100)
			requests_add(&trace, random_below(&random, 8), 1);
		fill_next_uses(&trace);
		most = search_most_hits(&trace, room);
		assert_int_equal(count_hits(&trace, "optimal", room, 0), most);
		for (size_t i = 0; i < ARRAY_SIZE(policies); i++)
			assert_in_range(count_hits(&trace, policies[i], room, seed), 1, most);
		assert_int_equal(count_hits(&trace, "pinned-recent-fifo", room, 0),
				 count_hits(&trace, "fifo", room, 0));
		free(trace.items);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(lru_keeps_what_was_used_last),
		cmocka_unit_test(lru_agrees_with_a_plain_list),
		cmocka_unit_test(the_fifos_ignore_hits),
		cmocka_unit_test(s3fifo_keeps_pages_that_prove_themselves),
		cmocka_unit_test(optimal_evicts_what_is_needed_last),
		cmocka_unit_test(every_policy_works_with_room_for_one),
		cmocka_unit_test(every_policy_keeps_all_that_fits),
		cmocka_unit_test(optimal_matches_a_full_search_and_none_beats_it),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
