// SPDX-License-Identifier: MIT
/* Admission of a batch: prove that it fits, and only then evict and place. */
#include <errno.h>
#include <stdlib.h>

#include "base/array.h"
#include "base/numbers.h"
#include "core/placement.h"

static int compare_misses(const void *left, const void *right)
{
	const struct miss *a = left, *b = right;

	if (a->zone != b->zone)
		return compare_u64(a->zone, b->zone);
	if (a->size != b->size)
		return compare_u64(b->size, a->size);
	return compare_u64(a->next, b->next);
}

void sort_misses(struct miss *misses, size_t count)
{
	for (size_t i = 1; i < count; i++) {
		if (compare_misses(&misses[i - 1], &misses[i]) > 0) {
			qsort(misses, count, sizeof(*misses), compare_misses);
			return;
		}
	}
}

/* Marks the members and lists the distinct absent ones, by zone and largest first. */
static size_t list_misses(struct tier *tier, const uint32_t *pages, size_t count)
{
	struct miss *misses = tier->misses;
	size_t listed = 0;

	for (size_t i = 0; i < count; i++) {
		struct slot *slot = &tier->slots[pages[i]];

		if (slot->state == SLOT_ABSENT && !(slot->flags & SLOT_MEMBER)) {
			/* The position breaks ties, so that neighbours stay neighbours. */
			misses[listed] =
				(struct miss){ pages[i], slot->size, slot->zone, listed, 0 };
			listed++;
		}
		tier_set_flag(tier, pages[i], SLOT_MEMBER, true);
	}
	sort_misses(misses, listed);
	return listed;
}

static void unmark_members(struct tier *tier, const uint32_t *pages, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		tier_set_flag(tier, pages[i], SLOT_MEMBER, false);
		unpark_if_idle(tier, pages[i]);
	}
}

/* Steps `need` to the next zone's share of the listed misses. */
static bool next_need(struct need *need, size_t listed)
{
	const struct miss *end = need->tier->misses + listed;

	need->misses = need->misses ? need->misses + need->count : need->tier->misses;
	if (need->misses == end)
		return false;
	need->zone = need->tier->zones[need->misses->zone];
	need->count = 0;
	need->size = 0;
	for (const struct miss *miss = need->misses; miss < end && miss->zone == need->misses->zone;
	     miss++) {
		need->count++;
		need->size += miss->size;
	}
	return true;
}

/* Lays the misses over stretches that yield. The next search starts where they did. */
static bool fits_in_stretches(const struct need *need, uint32_t first)
{
	struct walk walk = walk_from(need, first, false);

	for (size_t i = 0; i < need->count; i++) {
		const struct slot *slot = &need->tier->slots[need->misses[i].page];

		if (!walk_to_room(&walk, slot->size, slot_alignment(slot)))
			return false;
		if (!i)
			need->zone->space.rover = walk.first;
		walk.cursor = align_up(walk.cursor, slot_alignment(slot)) + slot->size;
	}
	return true;
}

static bool would_fit(const struct need *need, bool insist)
{
	uint64_t available = need->zone->space.free;
	uint32_t rover = need->zone->space.rover;
	const struct slot *slot = &need->tier->slots[need->misses->page];

	for (enum rank rank = 0; rank <= need->reach; rank++)
		available += need->zone->idle[rank];
	if (need->size > (need->after_leases ? need->zone->space.size : available))
		return false;
	if (need->count == 1 && space_find(&need->zone->space, slot->size, slot_alignment(slot)))
		return true;
	return fits_in_stretches(need, rover) || (rover && fits_in_stretches(need, NO_BLOCK)) ||
	       (insist && lay_out(need, false));
}

bool place_in(const struct need *need, uint32_t page, uint32_t hole)
{
	const struct slot *slot = &need->tier->slots[page];
	const struct block *blocks = need->zone->space.blocks;
	uint64_t start = align_up(blocks[hole].start, slot_alignment(slot));

	if (!hole || start + slot->size > block_end(blocks, hole))
		return false;
	place_page(need->tier, page, hole, start);
	return true;
}

bool place_in_hole(const struct need *need, uint32_t page)
{
	const struct slot *slot = &need->tier->slots[page];

	return place_in(need, page,
			space_find(&need->zone->space, slot->size, slot_alignment(slot)));
}

static void unplace(struct tier *tier, const struct miss *misses, size_t count)
{
	for (size_t i = 0; i < count; i++)
		tier_drop(tier, misses[i].page);
}

/* A quick placement can spoil the layout that was proved, so a repack stands behind it. */
static int place_misses(const struct need *need, bool insist)
{
	int ret = space_prepare(&need->zone->space, need->count);

	if (ret)
		return ret;
	evict_until(need, need->size);
	for (size_t i = 0; i < need->count; i++) {
		uint32_t page = need->misses[i].page;

		if (!place_in_hole(need, page) && !place_in_window(need, page, insist)) {
			unplace(need->tier, need->misses, i);
			ret = lay_out(need, false) ? prepare_lay_out(need) : -EAGAIN;
			if (!ret)
				lay_out(need, true);
			return ret;
		}
	}
	return 0;
}

static int place_batch(struct tier *tier, size_t listed, const struct claim *claim)
{
	const struct need start = { .tier = tier, .reach = claim->reach };
	int ret = 0;

	for (struct need need = start; next_need(&need, listed);) {
		if (!would_fit(&need, claim->insist))
			return -EAGAIN;
	}
	for (struct need need = start; !ret && next_need(&need, listed);)
		ret = place_misses(&need, claim->insist);
	if (ret)
		unplace(tier, tier->misses, listed);
	return ret;
}

static int place(struct tier *tier, const uint32_t *pages, size_t count, const struct claim *claim)
{
	int ret = array_reserve(tier->misses, tier->miss_capacity, count);

	if (ret)
		return ret;
	ret = place_batch(tier, list_misses(tier, pages, count), claim);
	unmark_members(tier, pages, count);
	return ret;
}

/* In a large tier every slot, node and neighbour is a cache miss, so fetch them side by side. */
static ONLY_PREFETCHES void prefetch_nodes(const struct tier *tier, const uint32_t *pages,
					   size_t count)
{
	for (size_t i = 0; i < count; i++)
		tier_prefetch_records(tier, pages[i]);
	for (size_t i = 0; i < count; i++) {
		const struct policy_node *node = &tier->nodes[pages[i]];

		if (node->previous < tier->node_capacity)
			__builtin_prefetch(&tier->nodes[node->previous], 1);
		if (node->next < tier->node_capacity)
			__builtin_prefetch(&tier->nodes[node->next], 1);
	}
}

int tier_claim_batch(struct tier *tier, const uint32_t *pages, size_t count,
		     const struct claim *claim)
{
	bool missing = false;
	int ret = array_reserve(tier->loads, tier->load_capacity, count);

	tier->load_count = 0;
	if (count > 1)
		prefetch_nodes(tier, pages, count);
	for (size_t i = 0; !ret && i < count; i++)
		missing |= tier->slots[pages[i]].state == SLOT_ABSENT;
	if (!ret && missing)
		ret = place(tier, pages, count, claim);
	if (ret)
		return ret;
	use_pages(tier, pages, count, claim);
	return 0;
}

int tier_could_fit(struct tier *tier, const uint32_t *pages, size_t count, enum rank reach)
{
	struct need need = { .tier = tier, .reach = reach, .after_leases = true };
	int ret = array_reserve(tier->misses, tier->miss_capacity, count);
	bool fits = true;
	size_t listed;

	if (ret)
		return ret;
	listed = list_misses(tier, pages, count);
	while (fits && next_need(&need, listed))
		fits = would_fit(&need, true);
	unmark_members(tier, pages, count);
	return fits;
}
