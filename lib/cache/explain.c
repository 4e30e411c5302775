// SPDX-License-Identifier: MIT
/* Messages that say who is in the way, and by how much. */
#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/numbers.h"
#include "cache/lease.h"
#include "cache/load.h"
#include "cache/page.h"
#include "cache/pin.h"
#include "cache/pool.h"
#include "cache/written/courier.h"

/* Of each kind. */
#define MOST_HOLDERS_NAMED 3

#define KEY_FORMAT "%016" PRIx64 "%016" PRIx64
#define append(format, ...) error_set("%s" format, vramp_error_message(), __VA_ARGS__)

const char *explain_key(struct vramp_key key, char name[PAGE_NAME_MAX])
{
	snprintf(name, PAGE_NAME_MAX, "the page " KEY_FORMAT, key.high, key.low);
	return name;
}

const char *explain_page(struct vramp_cache *cache, uint32_t page, char name[PAGE_NAME_MAX])
{
	const struct page *record = &cache->pages[page];
	const char *label = record->extra ? record->extra->label : NULL;

	if (label)
		snprintf(name, PAGE_NAME_MAX, record->keyed ? "the page \"%.180s\"" : "%s", label);
	else if (record->keyed)
		explain_key(cache->keys.keys[page], name);
	else
		snprintf(name, PAGE_NAME_MAX, "a forgotten page");
	return name;
}

int explain_unknown(struct vramp_key key)
{
	return fail(ENOENT, "the key " KEY_FORMAT " is not defined in this cache", key.high,
		    key.low);
}

static const char *owner_name(const char *owner)
{
	return *owner ? owner : "(unnamed)";
}

static uint64_t lease_bytes(struct vramp_cache *cache, const struct lease *lease)
{
	uint64_t bytes = 0;

	for (size_t i = 0; i < lease->count; i++)
		bytes += page_bytes(cache, lease->pages[i]);
	return bytes;
}

static bool concerns(const struct lease *lease, enum vramp_tier tier, uint32_t page)
{
	return page == NO_PAGE ? lease->tier == tier : lease_has(lease, tier, page);
}

static void name_leases(struct vramp_cache *cache, enum vramp_tier tier, uint32_t page)
{
	const struct lease *lease;
	size_t count = 0;

	TAILQ_FOREACH(lease, &cache->live_leases, link) {
		if (concerns(lease, tier, page) && count++ < MOST_HOLDERS_NAMED)
			append("; %s has leased %" PRIu64 " bytes for %" PRIu64 " ms",
			       owner_name(lease->owner), lease_bytes(cache, lease),
			       (clock_now() - lease->since) / MILLISECOND);
	}
	if (count > MOST_HOLDERS_NAMED)
		append("; %zu newer leases", count - MOST_HOLDERS_NAMED);
}

static void name_streams(struct vramp_cache *cache, enum vramp_tier tier, uint32_t page)
{
	size_t named = 0;

	for (size_t i = 0; i < cache->fence_queue_count && named < MOST_HOLDERS_NAMED; i++) {
		const struct lease_stream *use = cache->fence_queues[i].first;

		while (use && !concerns(use->lease, tier, page))
			use = use->next;
		if (!use)
			continue;
		append("; %s released %" PRIu64 " bytes that stream 0x%" PRIx64
		       " has not finished with",
		       owner_name(use->lease->owner), lease_bytes(cache, use->lease), use->stream);
		named++;
	}
}

static void name_pins(struct vramp_cache *cache, enum vramp_tier tier, uint32_t page)
{
	const struct pin_owner *owner;
	size_t count = 0;

	LIST_FOREACH(owner, &cache->pin_owners, link) {
		if (owner->tier == tier && (page == NO_PAGE || has_pinned(owner, page)) &&
		    count++ < MOST_HOLDERS_NAMED)
			append("; %s has pinned %" PRIu64 " bytes", owner_name(owner->name),
			       owner->bytes);
	}
	if (count > MOST_HOLDERS_NAMED)
		append("; %zu more owners have pins", count - MOST_HOLDERS_NAMED);
}

static void name_failed_load(struct vramp_cache *cache, uint32_t page)
{
	const struct page_load *load;
	char name[PAGE_NAME_MAX];

	TAILQ_FOREACH(load, &cache->settling, link) {
		if (load->draining && (page == NO_PAGE || page == load->page)) {
			append("; a failed load of %s still has a copy queued",
			       explain_page(cache, load->page, name));
			return;
		}
	}
}

void explain_holders(struct vramp_cache *cache, enum vramp_tier tier, uint32_t page)
{
	name_leases(cache, tier, page);
	name_streams(cache, tier, page);
	name_pins(cache, tier, page);
	if (tier == VRAMP_TIER_HOST)
		name_failed_load(cache, page);
	if (page == NO_PAGE || cache->levels[tier].tier.slots[page].flags & SLOT_STUCK)
		clean_explain(cache, tier);
	if (page == NO_PAGE && cache->load_count)
		append("; %" PRIu64 " bytes are being loaded", cache->loading_bytes);
	if (*cache->name)
		append(" (cache %s)", cache->name);
}

/* What pins leave of a zone, in bytes. */
struct leftover {
	uint64_t total;
	uint64_t largest;
};

static struct leftover measure_leftover(const struct tier *tier, const struct space *space)
{
	struct leftover leftover = { 0 };
	uint64_t stretch = 0;

	for (uint32_t at = space->blocks[0].after; at; at = space->blocks[at].after) {
		uint32_t page = block_page(&space->blocks[at]);

		if (page == BLOCK_WALL ||
		    (page != BLOCK_HOLE && tier->slots[page].flags & (SLOT_PINNED | SLOT_STUCK))) {
			stretch = 0;
			continue;
		}
		stretch += block_size(space->blocks, at) * UNIT;
		leftover.total += block_size(space->blocks, at) * UNIT;
		leftover.largest = max_u64(leftover.largest, stretch);
	}
	return leftover;
}

/* The distinct pages of a batch that are in one zone and not pinned. */
struct demand {
	size_t count;
	uint64_t bytes;
	uint32_t largest;
};

static struct demand measure_demand(struct tier *tier, uint16_t zone, const uint32_t *pages,
				    size_t count)
{
	struct demand demand = { .largest = NO_PAGE };

	for (size_t i = 0; i < count; i++) {
		struct slot *slot = &tier->slots[pages[i]];

		if (slot->zone != zone || slot->flags & (SLOT_MEMBER | SLOT_PINNED | SLOT_STUCK))
			continue;
		slot->flags |= SLOT_MEMBER;
		if (!demand.count++ || slot->size > tier->slots[demand.largest].size)
			demand.largest = pages[i];
		demand.bytes += slot->size * UNIT;
	}
	for (size_t i = 0; i < count; i++)
		tier->slots[pages[i]].flags &= ~SLOT_MEMBER;
	return demand;
}

/* Sets the message and returns true if the batch asks more of a pool than it has. */
static bool explain_pool(struct vramp_cache *cache, uint16_t zone, const uint32_t *pages,
			 size_t count)
{
	struct tier *tier = device_tier(cache);
	struct demand demand = measure_demand(tier, zone, pages, count);
	const struct pool *pool = cache->pools[zone];
	uint64_t left = demand.count ? measure_leftover(tier, &tier->zones[zone]->space).total : 0;

	if (demand.bytes <= left)
		return false;
	error_set("%zu pages need a slot each in %s, which has %u, %" PRIu64 " of them not pinned",
		  demand.count, pool->label, pool->slots, left / pool->stride);
	return true;
}

static void explain_tier(struct vramp_cache *cache, enum vramp_tier which, const uint32_t *pages,
			 size_t count)
{
	struct tier *tier = &cache->levels[which].tier;
	const struct space *space = &tier->zones[0]->space;
	struct demand demand = measure_demand(tier, 0, pages, count);
	struct leftover leftover = measure_leftover(tier, space);
	char name[PAGE_NAME_MAX];

	if (demand.count == 1)
		error_set("%s needs", explain_page(cache, demand.largest, name));
	else
		error_set("%zu pages need", demand.count);
	append(" %" PRIu64 " bytes; the %s tier has %" PRIu64, demand.bytes, tier_name(which),
	       space->size * UNIT);
	if (leftover.total < space->size * UNIT)
		append(", of which what must stay leaves %" PRIu64, leftover.total);
	if (demand.bytes > leftover.total)
		append(": %" PRIu64 " too few, so raise the budget", demand.bytes - leftover.total);
	else
		append(", in holes of at most %" PRIu64
		       " that they do not fit: unpin pages or raise the budget",
		       leftover.largest);
}

int explain_never_fits(struct vramp_cache *cache, enum vramp_tier which, const uint32_t *pages,
		       size_t count)
{
	const struct tier *tier = &cache->levels[which].tier;
	bool explained = false;

	for (size_t zone = 1; !explained && zone < tier->zone_count; zone++)
		explained = tier->zones[zone] && explain_pool(cache, zone, pages, count);
	if (!explained)
		explain_tier(cache, which, pages, count);
	name_pins(cache, which, NO_PAGE);
	clean_explain(cache, which);
	return -ENOSPC;
}
