// SPDX-License-Identifier: MIT
/* Learning the order from the acquires of a pass, and noticing that it has changed. */
#include <stdlib.h>
#include <string.h>
#include <vramp/pass.h>

#include "base/array.h"
#include "cache/admit/admit.h"

/* These bound the record of a model that has stopped running. */
#define MOST_STEPS (1 << 16)
#define MOST_USES (1 << 20)
/* How many passes in a row must depart alike. It doubles with each order that ends so. */
#define FIRST_PATIENCE 2
#define MOST_PATIENCE 64
#define ANY_MODEL UINT32_MAX

/* By key, since the page may be forgotten and its id reused. */
struct use {
	struct vramp_key key;
	uint64_t step;
};

/* The log from where one model's last pass began: what was acquired since, for any model. */
struct loop {
	bool recording; /* false if some of that went unseen */
	uint64_t first_use, first_step;
	uint32_t repeats;   /* of the departure, in a row */
	uint64_t departure; /* a hash of its pages */
};

struct learner {
	struct use *log; /* the uses from `dropped` up to `uses` */
	size_t log_capacity;
	uint64_t dropped, uses, steps;
	struct loop *loops; /* by model */
	size_t count, capacity;
	uint32_t turn; /* the model whose departure ended the order, to teach the next one */
	uint32_t patience;
	bool ordered; /* as the caller was last told, and under this device budget: */
	uint64_t budget;
};

static void drop_loops(struct learner *learner)
{
	for (size_t i = 0; i < learner->count; i++)
		learner->loops[i] = (struct loop){ 0 };
	learner->turn = ANY_MODEL;
}

static bool is_whole(const struct learner *learner, const struct loop *loop)
{
	return loop->recording && learner->steps - loop->first_step <= MOST_STEPS &&
	       learner->uses - loop->first_use <= MOST_USES;
}

/* Drops what no loop needs, if that is most of the log, and else lets it grow. */
static int make_room(struct learner *learner)
{
	uint64_t oldest = learner->uses;

	for (const struct loop *at = learner->loops; at < learner->loops + learner->count; at++)
		oldest = is_whole(learner, at) ? min_u64(oldest, at->first_use) : oldest;
	if (oldest - learner->dropped <= learner->log_capacity / 2)
		return array_reserve(learner->log, learner->log_capacity,
				     learner->log_capacity + 1);
	memmove(learner->log, learner->log + (oldest - learner->dropped),
		(learner->uses - oldest) * sizeof(*learner->log));
	learner->dropped = oldest;
	return 0;
}

void learn_record(struct vramp_cache *cache, const uint32_t *pages, size_t count)
{
	struct learner *learner = cache->learner;
	uint64_t before = learner->uses;

	for (size_t i = 0; learner->count && i < count; i++) {
		/* Experts and a KV cache change from pass to pass. */
		if (device_tier(cache)->slots[pages[i]].zone || written_of(cache, pages[i]))
			continue;
		if (learner->uses - learner->dropped == learner->log_capacity &&
		    make_room(learner)) {
			drop_loops(learner);
			return;
		}
		learner->log[learner->uses++ - learner->dropped] =
			(struct use){ cache->keys.keys[pages[i]], learner->steps };
	}
	learner->steps += learner->uses > before;
}

static int compare_pages(const void *a, const void *b)
{
	return compare_u64(*(const uint32_t *)a, *(const uint32_t *)b);
}

/*
 * Counts the loop as a repeat if its pages, pinned ones aside, or how often it uses them are not
 * the order's. Loops with the same other set of pages depart alike, whatever their counts.
 */
static void compare(struct vramp_cache *cache, struct loop *loop, uint32_t *pages, size_t count)
{
	size_t distinct = 0, ordered = 0, as_often = 0;
	uint64_t set_hash = 0, counts_hash = 0, hash;
	bool same_set;

	qsort(pages, count, sizeof(*pages), compare_pages);
	for (size_t first = 0, end = 0; first < count; first = end) {
		uint32_t page = pages[first];

		while (end < count && pages[end] == page)
			end++;
		if (device_tier(cache)->slots[page].flags & SLOT_PINNED)
			continue;
		distinct++;
		ordered += cache->pages[page].position != NO_POSITION;
		as_often += order_uses_of(cache, page) == end - first;
		hash = vramp_key_from(&cache->keys.keys[page], sizeof(struct vramp_key)).low;
		set_hash += hash;
		counts_hash += hash * (end - first);
	}
	same_set = ordered == distinct && ordered == order_unpinned_pages(cache);
	hash = same_set ? counts_hash : set_hash;
	if (same_set && as_often == distinct)
		loop->repeats = 0;
	else
		loop->repeats = hash == loop->departure ? loop->repeats + 1 : 1;
	loop->departure = hash;
}

/* Holds a finished loop against the order, or makes it the order. Forgotten pages are left out. */
static int finish_loop(struct vramp_cache *cache, uint32_t model)
{
	struct learner *learner = cache->learner;
	struct loop *loop = &learner->loops[model];
	size_t uses = learner->uses - loop->first_use, steps = learner->steps - loop->first_step;
	uint32_t *pages = calloc(uses + 1, sizeof(*pages));
	size_t *step_sizes = calloc(steps + 1, sizeof(*step_sizes));
	int ret = pages && step_sizes ? 0 : fail_no_memory();
	size_t count = 0;

	for (size_t i = 0; !ret && i < uses; i++) {
		const struct use *use = &learner->log[loop->first_use - learner->dropped + i];

		pages[count] = keys_find(&cache->keys, use->key);
		if (pages[count] != NO_ID) {
			step_sizes[use->step - loop->first_step]++;
			count++;
		}
	}
	if (!ret && cache->order)
		compare(cache, loop, pages, count);
	else if (count && (learner->turn == ANY_MODEL || learner->turn == model))
		ret = order_replace(cache, pages, count, step_sizes, steps);
	else if (count)
		learner->turn = ANY_MODEL; /* it has had its chance */
	free(pages);
	free(step_sizes);
	return ret;
}

static int add_model(struct vramp_cache *cache, uint32_t model)
{
	struct learner *learner = cache->learner ?: calloc(1, sizeof(*learner));
	int ret;

	if (!learner)
		return fail_no_memory();
	if (!cache->learner)
		*learner = (struct learner){ .turn = ANY_MODEL, .patience = FIRST_PATIENCE };
	cache->learner = learner;
	ret = array_reserve(learner->loops, learner->capacity, (size_t)model + 1);
	while (!ret && learner->count <= model)
		learner->loops[learner->count++] = (struct loop){ 0 };
	return ret;
}

static enum vramp_order_change untold_change(const struct vramp_cache *cache)
{
	const struct learner *learner = cache->learner;

	if (!cache->order)
		return learner->ordered ? VRAMP_ORDER_ENDED : VRAMP_ORDER_SAME;
	return learner->ordered && learner->budget == cache->levels[VRAMP_TIER_DEVICE].budget
		       ? VRAMP_ORDER_SAME
		       : VRAMP_ORDER_NEW;
}

int learn_begin_pass(struct vramp_cache *cache, uint32_t model)
{
	enum vramp_order_change change;
	struct learner *learner;
	struct loop *loop;
	bool departed;
	int ret = add_model(cache, model);

	if (ret)
		return ret;
	learner = cache->learner;
	loop = &learner->loops[model];
	if (!is_whole(learner, loop))
		*loop = (struct loop){ 0 };
	/* Across a change, a loop lacks the pages that were pinned for the order before. */
	ret = loop->recording && !untold_change(cache) ? finish_loop(cache, model) : 0;
	if (ret)
		return ret;
	departed = loop->repeats >= learner->patience;
	if (departed)
		order_end(cache);
	change = untold_change(cache);
	if (change)
		drop_loops(learner);
	if (departed) {
		learner->patience = min_u64(2 * (uint64_t)learner->patience, MOST_PATIENCE);
		learner->turn = model;
	}
	learner->ordered = cache->order;
	learner->budget = cache->levels[VRAMP_TIER_DEVICE].budget;
	order_begin_pass(cache);
	loop->recording = true;
	loop->first_use = learner->uses;
	loop->first_step = learner->steps;
	return change;
}

void learn_reset(struct vramp_cache *cache)
{
	order_end(cache);
	if (!cache->learner)
		return;
	drop_loops(cache->learner);
	cache->learner->count = 0;
	cache->learner->ordered = false;
}

void learn_destroy(struct vramp_cache *cache)
{
	if (!cache->learner)
		return;
	free(cache->learner->log);
	free(cache->learner->loops);
	free(cache->learner);
}
