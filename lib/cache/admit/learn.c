// SPDX-License-Identifier: MIT
/* Learning the order from the acquires of a pass, and noticing that it has changed. */
#include <stdlib.h>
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
	uint32_t step;
};

/* What was acquired, for any model, since one model's last pass began. */
struct loop {
	bool recording; /* false if some of that went unseen */
	struct use *uses;
	size_t count, capacity;
	uint32_t steps;
	uint32_t repeats;   /* of the departure, in a row */
	uint64_t departure; /* a hash of its set of pages */
};

struct learner {
	struct loop *loops; /* by model */
	size_t count, capacity;
	uint32_t turn; /* the model whose departure ended the order, to teach the next one */
	uint32_t patience;
	bool ordered; /* as the caller was last told, and under this device budget: */
	uint64_t budget;
};

static void drop_loop(struct loop *loop)
{
	free(loop->uses);
	*loop = (struct loop){ 0 };
}

static void drop_loops(struct learner *learner)
{
	for (size_t i = 0; i < learner->count; i++)
		drop_loop(&learner->loops[i]);
	learner->turn = ANY_MODEL;
}

static void record(struct vramp_cache *cache, struct loop *loop, const uint32_t *pages,
		   size_t count)
{
	size_t before = loop->count;

	for (size_t i = 0; i < count; i++) {
		/* Experts and a KV cache change from pass to pass. */
		if (device_tier(cache)->slots[pages[i]].zone || written_of(cache, pages[i]))
			continue;
		if (loop->steps == MOST_STEPS || loop->count == MOST_USES ||
		    array_reserve(loop->uses, loop->capacity, loop->count + 1)) {
			drop_loop(loop);
			return;
		}
		loop->uses[loop->count++] = (struct use){ cache->keys.keys[pages[i]], loop->steps };
	}
	loop->steps += loop->count > before;
}

void learn_record(struct vramp_cache *cache, const uint32_t *pages, size_t count)
{
	for (size_t i = 0; i < cache->learner->count; i++) {
		if (cache->learner->loops[i].recording)
			record(cache, &cache->learner->loops[i], pages, count);
	}
}

static int compare_pages(const void *a, const void *b)
{
	return compare_u64(*(const uint32_t *)a, *(const uint32_t *)b);
}

/* Counts the loop as a repeat if its set of pages, pinned ones aside, is not the order's. */
static void compare(struct vramp_cache *cache, struct loop *loop, uint32_t *pages, size_t count)
{
	size_t distinct = 0, ordered = 0;
	uint64_t hash = 0;

	qsort(pages, count, sizeof(*pages), compare_pages);
	for (size_t i = 0; i < count; i++) {
		if ((i && pages[i] == pages[i - 1]) ||
		    device_tier(cache)->slots[pages[i]].flags & SLOT_PINNED)
			continue;
		distinct++;
		ordered += cache->pages[pages[i]].position != NO_POSITION;
		hash += vramp_key_from(&cache->keys.keys[pages[i]], sizeof(struct vramp_key)).low;
	}
	if (ordered == distinct && ordered == order_unpinned_pages(cache))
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
	uint32_t *pages = calloc(loop->count + 1, sizeof(*pages));
	size_t *step_sizes = calloc(loop->steps + 1, sizeof(*step_sizes));
	int ret = pages && step_sizes ? 0 : fail_no_memory();
	size_t count = 0;

	for (size_t i = 0; !ret && i < loop->count; i++) {
		pages[count] = keys_find(&cache->keys, loop->uses[i].key);
		if (pages[count] != NO_ID) {
			step_sizes[loop->uses[i].step]++;
			count++;
		}
	}
	if (!ret && cache->order)
		compare(cache, loop, pages, count);
	else if (count && (learner->turn == ANY_MODEL || learner->turn == model))
		ret = order_replace(cache, pages, count, step_sizes, loop->steps);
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
	loop->recording = true;
	loop->count = loop->steps = 0;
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
	drop_loops(cache->learner);
	free(cache->learner->loops);
	free(cache->learner);
}
