/* SPDX-License-Identifier: MIT */
/* Seeded traces of equal pages, each with one habit. All append to a trace. */
#ifndef TESTS_POLICY_WORKLOADS_H
#define TESTS_POLICY_WORKLOADS_H

#include "tests/replay/requests.h"
#include "tests/support/random.h"

/* The chance of n falls roughly as 1/n. Whole numbers only, so every machine draws the same. */
static inline uint32_t draw_skewed(uint64_t *random, uint32_t bound)
{
	return random_below(random, 1 + random_below(random, 1 + random_below(random, bound)));
}

static inline void add_run(struct requests *trace, uint32_t first, uint32_t pages)
{
	for (uint32_t i = 0; i < pages; i++)
		requests_add(trace, first + i, 1);
}

static inline void add_loop(struct requests *trace, uint32_t first, uint32_t pages, int passes)
{
	while (passes--)
		add_run(trace, first, pages);
}

static inline void add_popular(struct requests *trace, uint64_t *random, uint32_t first,
			       uint32_t pages, int count)
{
	while (count--)
		requests_add(trace, first + draw_skewed(random, pages), 1);
}

/* Each token takes two different experts in each of 12 layers of 64. */
static inline void add_tokens(struct requests *trace, uint64_t *random, int tokens)
{
	while (tokens--) {
		for (uint32_t half_layer = 0; half_layer < 24; half_layer++)
			requests_add(trace, half_layer * 32 + draw_skewed(random, 32), 1);
	}
}

/* Up and down again, as a forward and a backward pass go. Nothing beats LRU here. */
static inline void add_sawtooth(struct requests *trace, uint32_t pages, int teeth)
{
	while (teeth--) {
		add_run(trace, 0, pages);
		for (uint32_t page = pages; page--;)
			requests_add(trace, page, 1);
	}
}

/* Each request is new, or repeats a recent one: recency is all there is to know. */
static inline void add_bursts(struct requests *trace, uint64_t *random, int count)
{
	while (count--) {
		size_t back = 1 + draw_skewed(random, 1000);
		bool fresh = back > trace->count || !random_below(random, 4);

		requests_add(trace, fresh ? trace->pages : trace->items[trace->count - back].page,
			     1);
	}
}

/* Hot metadata, blocks that are read and then written back once, and sequential runs. */
static inline void add_block_io(struct requests *trace, uint64_t *random, int steps)
{
	const uint32_t metadata = 300;

	while (steps--) {
		uint32_t unused = max_u64(trace->pages, metadata);
		uint64_t choice = random_below(random, 32);

		if (choice < 20)
			add_popular(trace, random, 0, metadata, 1);
		else if (choice < 31)
			add_loop(trace, unused, 1, 2);
		else
			add_run(trace, unused, 4 + random_below(random, 28));
	}
}

/* What "optimal" needs. */
static inline void fill_next_uses(struct requests *trace)
{
	uint64_t *next = malloc((trace->pages + 1) * sizeof(*next));

	if (!next)
		abort();
	for (uint32_t page = 0; page < trace->pages; page++)
		next[page] = VRAMP_NEVER;
	for (size_t i = trace->count; i--;) {
		trace->items[i].next_use = next[trace->items[i].page];
		next[trace->items[i].page] = i;
	}
	free(next);
}

static inline uint64_t count_hits(const struct requests *trace, const char *policy, uint64_t room,
				  uint64_t seed)
{
	struct vramp_replay_options options = {
		.flags = VRAMP_REPLAY_PAGES, .budget = room, .policy = policy, .seed = seed
	};

	return requests_replay(trace, options).hits;
}

#endif
