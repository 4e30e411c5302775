// SPDX-License-Identifier: MIT
/* A known loop of acquires: what stays resident, and what streams. */
#include <stdlib.h>

#include "base/staging.h"
#include "cache/admit/admit.h"

/* Reads reach their full speed with the staging that comes with a host tier of this size. */
#define AMPLE_HOST_TIER MOST_STAGING

/* Pinned pages have their room already, so they enter the schedule with no size. */
static uint64_t list_sizes(struct vramp_cache *cache)
{
	const struct level *level = &cache->levels[VRAMP_TIER_DEVICE];
	struct order *order = cache->order;

	order->schedule.pinned = 0;
	for (size_t i = 0; i < order->schedule.count; i++) {
		const struct slot *slot = &level->tier.slots[order->positions[i].page];
		struct schedule_item *item = &order->schedule.items[i];
		uint64_t bytes = page_bytes(cache, order->positions[i].page);

		item->size = slot->flags & SLOT_PINNED ? 0 : slot->size + slot_alignment(slot) - 1;
		item->padding = item->size ? (float)(item->size * UNIT - bytes) / UNIT : 0;
		order->schedule.pinned += item->first == i && !item->size ? slot->size : 0;
	}
	return level->tier.zones[0]->space.size - level->fixed;
}

/* The phase before may have seen to it, and loaded pages into the window. */
static bool is_laid_out(struct vramp_cache *cache, size_t count, uint64_t window)
{
	for (size_t i = 0; i < count; i++) {
		if (device_tier(cache)->slots[cache->order->kept[i]].state == SLOT_ABSENT)
			return false;
	}
	return guests_longest_stretch(cache, false) >= window;
}

static void assign_roles(struct vramp_cache *cache)
{
	struct order *order = cache->order;

	for (size_t i = 0; i < order->schedule.count; i++) {
		struct schedule_item *item = &order->schedule.items[i];
		uint32_t page = order->positions[i].page;

		item->favoured = item->kept && cache->phases.company.is_present;
		if (item->first != i)
			continue;
		tier_set_role(device_tier(cache), page, item->kept ? ROLE_KEPT : ROLE_STREAMED);
		if (item->kept)
			page_drop_spare_copy(cache, page);
	}
}

/*
 * Gives the kept pages their places now, beside one stretch for the window. Placed as they come,
 * they would lie among the streamed pages and cut the window to pieces. Without room for this, the
 * core sorts it out later by moving pages.
 */
static void place_kept(struct vramp_cache *cache, uint64_t window)
{
	bool is_shared = cache->phases.company.is_present;
	struct order *order = cache->order;
	size_t count = 0;

	for (size_t i = 0; i < order->schedule.count; i++) {
		uint32_t page = order->positions[i].page;

		if (order->schedule.items[i].first == i &&
		    device_tier(cache)->slots[page].role == ROLE_KEPT)
			order->kept[count++] = page;
	}
	count += guests_list_kept(cache, order->kept + count);
	order->is_cramped = false;
	if (is_shared && is_laid_out(cache, count, window))
		return;
	/* The phase before may still be at work in its window. */
	if (loads_reserve(cache, VRAMP_TIER_DEVICE, order->kept, count, window) && is_shared) {
		order->is_cramped = true;
		loads_reserve(cache, VRAMP_TIER_DEVICE, order->kept, count, 0);
	}
}

static void describe_split(struct vramp_cache *cache, uint64_t window)
{
	struct order *order = cache->order;
	struct vramp_order_info info = { .window_bytes = window * UNIT };
	uint64_t host_bytes = cache->levels[VRAMP_TIER_HOST].fixed * UNIT;

	for (size_t i = 0; i < order->schedule.count; i++) {
		const struct slot *host = &host_tier(cache)->slots[order->positions[i].page];
		uint64_t bytes = device_tier(cache)->slots[order->positions[i].page].size * UNIT;

		if (order->schedule.items[i].first != i)
			continue;
		if (order->schedule.items[i].kept) {
			info.resident_bytes += bytes;
		} else {
			info.streamed_bytes += bytes;
			/* A copy would take the very memory that the budget is there to save. */
			if (!cache->one_tier)
				host_bytes += (host->size + slot_alignment(host) - 1) * UNIT;
		}
	}
	info.host_budget_bytes = budget_for_host_tier(max_u64(
		host_bytes, min_u64(info.resident_bytes + info.streamed_bytes, AMPLE_HOST_TIER)));
	order->info = info;
}

static void measure_streaming(struct order *order, uint64_t capacity)
{
	order->room = capacity;
	order->streamed_uses = 0;
	for (size_t i = 0; i < order->schedule.count; i++) {
		const struct schedule_item *item = &order->schedule.items[i];

		order->streamed_uses += !item->kept;
		order->room -= item->kept && item->first == i ? item->size : 0;
	}
}

static void split(struct vramp_cache *cache)
{
	struct order *order = cache->order;
	uint64_t capacity = guests_admit(cache, VRAMP_TIER_DEVICE, list_sizes(cache));
	uint64_t window;

	order->schedule.is_read = cache->one_tier;
	/* Phases spend that slack on loading ahead for one another. */
	order->schedule.widest = cache->phases.company.is_present ? 0 : cache->widest_window / UNIT;
	window = schedule_split(&order->schedule, capacity, AMPLE_WINDOW / UNIT);
	measure_streaming(order, capacity);
	describe_split(cache, window);
	assign_roles(cache);
	reads_split(cache); /* first, so that what makes way knows whether to go down there */
	place_kept(cache, window);
	order->ahead = order->current;
	order->wasted = 0;
	order->stale = false;
	order->was_split = true;
	guests_set_allowance(cache);
}

static bool can_split(const struct vramp_cache *cache)
{
	return !cache->levels[VRAMP_TIER_DEVICE].shrinking &&
	       !cache->levels[VRAMP_TIER_HOST].shrinking;
}

size_t order_uses_of(const struct vramp_cache *cache, uint32_t page)
{
	size_t uses = 0;

	for (uint32_t at = cache->pages[page].position; at != NO_POSITION; uses++)
		at = cache->order->positions[at].next_use;
	return uses;
}

size_t order_unpinned_pages(struct vramp_cache *cache)
{
	const struct order *order = cache->order;
	size_t count = 0;

	for (size_t i = 0; order && i < order->schedule.count; i++)
		count += order->positions[i].next_use == NO_POSITION &&
			 !(device_tier(cache)->slots[order->positions[i].page].flags & SLOT_PINNED);
	return count;
}

static void free_order(struct order *order)
{
	if (!order)
		return;
	schedule_destroy(&order->schedule);
	free(order->positions);
	free(order->kept);
	free(order->latest);
	free(order);
}

void order_end(struct vramp_cache *cache)
{
	struct order *order = cache->order;

	guests_leave(cache);
	for (size_t i = 0; order && i < order->schedule.count; i++) {
		uint32_t page = order->positions[i].page;

		cache->pages[page].position = NO_POSITION;
		tier_set_role(device_tier(cache), page, ROLE_NONE);
		tier_set_role(host_tier(cache), page, ROLE_NONE);
	}
	free_order(order);
	cache->order = NULL;
}

static struct order *allocate_order(size_t count, size_t steps)
{
	struct order *order = calloc(1, sizeof(*order));

	if (!order)
		return NULL;
	order->positions = calloc(count + 1, sizeof(*order->positions));
	order->kept = calloc(count + 1, sizeof(*order->kept));
	order->latest = calloc(count + 1, sizeof(*order->latest));
	if (schedule_init(&order->schedule, count, steps) || !order->positions || !order->kept ||
	    !order->latest) {
		free_order(order);
		return NULL;
	}
	return order;
}

/* Leaves out the pages of pools, and the steps that this leaves empty. */
static void list_positions(struct vramp_cache *cache, struct order *order, const uint32_t *pages,
			   const size_t *step_sizes, size_t steps)
{
	struct schedule *schedule = &order->schedule;

	for (size_t step = 0; step < steps; step++) {
		for (size_t left = step_sizes ? step_sizes[step] : 1; left; left--, pages++) {
			if (!device_tier(cache)->slots[*pages].zone)
				order->positions[schedule->count++] =
					(struct position){ .page = *pages,
							   .step = schedule->steps };
		}
		if (schedule->count > schedule_step_start(schedule, schedule->steps))
			schedule->step_ends[schedule->steps++] = schedule->count;
	}
	for (size_t i = schedule->count; i--;) {
		struct page *page = &cache->pages[order->positions[i].page];

		order->positions[i].next_use = page->position;
		page->position = i;
	}
	for (size_t i = 0; i < schedule->count; i++)
		schedule->items[i].first = cache->pages[order->positions[i].page].position;
}

int order_replace(struct vramp_cache *cache, const uint32_t *pages, size_t count,
		  const size_t *step_sizes, size_t steps)
{
	struct order *order = allocate_order(count, min_u64(steps, count));

	if (!order)
		return fail_no_memory();
	order_end(cache);
	list_positions(cache, order, pages, step_sizes, steps);
	for (size_t i = 0; i < count; i++)
		page_count_on_device(cache, pages[i]);
	if (!order->schedule.count) {
		free_order(order);
		return 0;
	}
	cache->order = order;
	order_restart(cache);
	return 0;
}

void order_refresh(struct vramp_cache *cache)
{
	if (cache->order && cache->order->stale && can_split(cache))
		split(cache);
}
