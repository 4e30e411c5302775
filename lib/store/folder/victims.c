// SPDX-License-Identifier: MIT
#include "store/folder/victims.h"

#include <stdlib.h>

#include "base/array.h"
#include "base/error.h"
#include "store/folder/rank.h"

/* Twice as many absent pages are remembered as there are present ones, and at least this many. */
#define LEAST_REMEMBERED 16384

struct link {
	struct candidate *page; /* or NULL */
	uint64_t parent;
	uint64_t mark;
	uint32_t id;
	uint32_t children; /* that are present */
	TAILQ_ENTRY(link) age;
	bool had_child, was_stored;
	uint8_t history;      /* if it was stored */
	bool above_evictable; /* for victims_choose_parent() */
};

void victims_init(struct victims *victims, uint64_t room)
{
	*victims = (struct victims){ .room = room, .sparing = 1 };
	TAILQ_INIT(&victims->absent);
}

void victims_destroy(struct victims *victims)
{
	for (uint32_t id = 0; id < victims->tags.id_count; id++)
		free(victims->links[id]);
	free((void *)victims->links);
	free((void *)victims->young.places);
	free((void *)victims->old.places);
	keys_destroy(&victims->tags);
}

static struct link *find(const struct victims *victims, uint64_t tag)
{
	uint32_t id = tag ? keys_find(&victims->tags, (struct vramp_key){ .low = tag }) : NO_ID;

	return id == NO_ID ? NULL : victims->links[id];
}

static void put(struct heap *heap, size_t place, struct candidate *candidate)
{
	heap->places[place] = candidate;
	candidate->place = place;
}

static void sift(struct heap *heap, size_t place, struct candidate *candidate)
{
	struct candidate **places = heap->places;

	for (; place > 1 && candidate->order < places[place / 2]->order; place /= 2)
		put(heap, place, places[place / 2]);
	for (size_t child; (child = 2 * place) <= heap->count; place = child) {
		child += child < heap->count && places[child + 1]->order < places[child]->order;
		if (places[child]->order >= candidate->order)
			break;
		put(heap, place, places[child]);
	}
	put(heap, place, candidate);
}

static void enqueue(struct heap *heap, struct candidate *candidate, int64_t order)
{
	candidate->heap = heap;
	candidate->order = order;
	sift(heap, ++heap->count, candidate);
}

static void unqueue(struct candidate *candidate)
{
	struct heap *heap = candidate->heap;
	struct candidate *last = heap->places[heap->count--];

	if (last != candidate)
		sift(heap, candidate->place, last);
	candidate->heap = NULL;
}

static void requeue(struct victims *victims, struct candidate *candidate, const struct link *link)
{
	if (candidate->heap)
		unqueue(candidate);
	if (candidate->standing.evictable && !(link && link->page == candidate && link->children))
		enqueue(&victims->young, candidate, (int64_t)candidate->standing.used_at);
}

/* A link is changed between these two. */
static void lift(struct victims *victims, struct link *link)
{
	if (link->page || link->children)
		return;
	TAILQ_REMOVE(&victims->absent, link, age);
	victims->absent_count--;
}

static void lay(struct victims *victims, struct link *link)
{
	if (link->page) {
		requeue(victims, link->page, link);
	} else if (!link->children) {
		TAILQ_INSERT_TAIL(&victims->absent, link, age);
		victims->absent_count++;
	}
}

static int know(struct victims *victims, uint64_t tag)
{
	struct link *link;

	if (!tag || find(victims, tag))
		return 0;
	link = calloc(1, sizeof(*link));
	if (!link ||
	    array_reserve(victims->links, victims->link_capacity, victims->tags.id_count + 1) ||
	    keys_new_id(&victims->tags, &link->id)) {
		free(link);
		return fail_no_memory();
	}
	keys_link(&victims->tags, link->id, (struct vramp_key){ .low = tag });
	victims->links[link->id] = link;
	lay(victims, link);
	return 0;
}

static void forget_oldest(struct victims *victims)
{
	while (victims->absent_count > max_u64(2 * victims->present_count, LEAST_REMEMBERED)) {
		struct link *link = TAILQ_FIRST(&victims->absent);

		lift(victims, link);
		keys_unlink(&victims->tags, link->id);
		keys_free_id(&victims->tags, link->id);
		victims->links[link->id] = NULL;
		free(link);
	}
}

int victims_reserve(struct victims *victims, size_t candidates)
{
	return array_reserve(victims->young.places, victims->young.capacity, candidates + 1)
		       ?: array_reserve(victims->old.places, victims->old.capacity, candidates + 1);
}

int victims_prepare(struct victims *victims, uint64_t tag, uint64_t parent)
{
	forget_oldest(victims);
	return know(victims, tag) ?: know(victims, parent);
}

static void count_child(struct victims *victims, uint64_t parent, int change)
{
	struct link *link = find(victims, parent);

	if (!link)
		return;
	lift(victims, link);
	link->children += change;
	link->had_child = true;
	lay(victims, link);
}

static void set_parent(struct victims *victims, struct link *link, uint64_t parent)
{
	if (link->parent != parent && link->mark == victims->sparing)
		victims->spared = 0;
	link->parent = parent;
}

void victims_set(struct victims *victims, struct candidate *candidate, struct standing standing)
{
	struct link *link = find(victims, candidate->tag);
	struct standing old = candidate->standing;

	if (standing.parent == candidate->tag || !find(victims, standing.parent))
		standing.parent = 0;
	candidate->standing = standing;
	victims->present_count += standing.present - old.present;
	if (link && (link->page ? link->page == candidate : standing.present)) {
		lift(victims, link);
		link->page = standing.present ? candidate : NULL;
		if (standing.present)
			set_parent(victims, link, standing.parent);
		link->was_stored |= standing.evictable;
		link->history = standing.evictable ? standing.history : link->history;
		lay(victims, link);
	}
	requeue(victims, candidate, link);
	if (standing.parent != old.parent) {
		count_child(victims, standing.parent, 1);
		count_child(victims, old.parent, -1);
	}
}

void victims_name(struct victims *victims, uint64_t tag, uint64_t parent)
{
	struct link *link = victims_prepare(victims, tag, 0) ? NULL : find(victims, tag);

	if (link && !link->page)
		set_parent(victims, link, parent);
}

uint8_t victims_first_history(const struct victims *victims, uint64_t tag, uint64_t parent)
{
	const struct link *own = find(victims, tag), *above = find(victims, parent);

	return rank_begin(above && above->page ? &above->page->standing.history : NULL,
			  own && own->was_stored ? &own->history : NULL);
}

static void age(struct victims *victims, uint64_t clock)
{
	while (victims->young.count) {
		struct candidate *candidate = victims->young.places[1];
		const struct standing *standing = &candidate->standing;
		const struct link *link = find(victims, candidate->tag);

		if (rank_is_young(standing->used_at, clock, victims->room))
			return;
		unqueue(candidate);
		enqueue(&victims->old, candidate,
			rank_score(standing->used_at, standing->history, standing->parent,
				   link && link->had_child, victims->room));
	}
}

/* The writes of a chain come one after another, so most calls only add one page to the last. */
void victims_spare(struct victims *victims, uint64_t tag)
{
	struct link *link = find(victims, tag);

	if (!link || !victims->spared ||
	    (tag != victims->spared && link->parent != victims->spared))
		victims->sparing++;
	victims->spared = tag;
	for (; link && link->mark != victims->sparing; link = find(victims, link->parent))
		link->mark = victims->sparing;
}

static bool is_spared(const struct victims *victims, const struct candidate *candidate)
{
	const struct link *link = find(victims, candidate->tag);

	return link && link->mark == victims->sparing;
}

/* Those that are passed over wait in the heap's own array, beyond its end. */
static struct candidate *choose_from(const struct victims *victims, struct heap *heap,
				     victim_filter *may_go, void *context)
{
	struct candidate *chosen = NULL;
	size_t count = heap->count;

	while (!chosen && heap->count) {
		struct candidate *first = heap->places[1];

		if (!is_spared(victims, first) && may_go(context, first)) {
			chosen = first;
		} else {
			unqueue(first);
			heap->places[heap->count + 1] = first;
		}
	}
	while (heap->count < count)
		enqueue(heap, heap->places[heap->count + 1], heap->places[heap->count + 1]->order);
	return chosen;
}

struct candidate *victims_choose(struct victims *victims, uint64_t clock, victim_filter *may_go,
				 void *context)
{
	age(victims, clock);
	return choose_from(victims, &victims->old, may_go, context)
		       ?: choose_from(victims, &victims->young, may_go, context);
}

static bool is_evictable(const struct link *link)
{
	return link && link->page && link->page->standing.evictable;
}

struct candidate *victims_choose_parent(struct victims *victims, victim_filter *may_go,
					void *context)
{
	struct link **links = victims->links, *best = NULL;

	for (uint32_t id = 0; id < victims->tags.id_count; id++) {
		if (links[id])
			links[id]->above_evictable = false;
	}
	for (uint32_t id = 0; id < victims->tags.id_count; id++) {
		struct link *parent =
			is_evictable(links[id]) ? find(victims, links[id]->parent) : NULL;

		if (parent)
			parent->above_evictable = true;
	}
	for (uint32_t id = 0; id < victims->tags.id_count; id++) {
		struct link *link = links[id];

		if (!is_evictable(link) || link->mark == victims->sparing ||
		    !may_go(context, link->page))
			continue;
		if (!best || (link->above_evictable == best->above_evictable
				      ? link->page->standing.used_at < best->page->standing.used_at
				      : best->above_evictable))
			best = link;
	}
	return best ? best->page : NULL;
}
