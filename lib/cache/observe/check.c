// SPDX-License-Identifier: MIT
/* The invariants of a cache. A checked build tests them whenever the lock is dropped. */
#include <search.h>

#include "cache/transfer/transfer.h"

/* Up to this many pages, every time. ThreadSanitizer would spend its time here, and learn nothing.
 */
#ifdef __SANITIZE_THREAD__
#define FEW_PAGES 0
#else
#define FEW_PAGES 256
#endif
/* With more, only so often that it costs as much each time as this many pages do. */
#define PAGES_PER_TIME 2

/* What the pages and their holders add up to. */
struct census {
	struct vramp_cache *cache;
	enum vramp_tier tier;
	uint64_t holds, used, dirty, idle;
};

static void count_hold(struct census *census, uint32_t page, uint64_t times)
{
	assert(tier_of(census->cache, census->tier)->slots[page].holds >= times);
	census->holds -= times;
}

static void count_pin(const void *node, VISIT visit, void *census)
{
	const struct pin *pin = *(const struct pin *const *)node;

	if (visit == leaf || visit == postorder)
		count_hold(census, pin->page, pin->count);
}

static void count_leases(struct census *census, const struct lease *lease)
{
	for (; lease; lease = TAILQ_NEXT(lease, link)) {
		for (size_t i = 0; lease->tier == census->tier && i < lease->count; i++)
			count_hold(census, lease->pages[i], 1);
	}
}

/* Every hold has a holder, who will end it. */
static void count_holders(struct census *census)
{
	struct vramp_cache *cache = census->cache;
	const struct tier *tier = tier_of(cache, census->tier);
	const struct transfer *transfer;
	const struct pin_owner *owner;

	count_leases(census, TAILQ_FIRST(&cache->leases.live));
	count_leases(census, TAILQ_FIRST(&cache->leases.released));
	LIST_FOREACH(owner, &cache->pins.owners, link) {
		if (owner->tier == census->tier)
			twalk_r(owner->pins, count_pin, census);
	}
	TAILQ_FOREACH(transfer, &cache->engine->all, among_all) {
		if (transfer->holds[census->tier] != NO_PAGE)
			count_hold(census, transfer->holds[census->tier], 1);
	}
	assert(tier->move_count == cache->engine->moves[census->tier].held);
	for (size_t i = 0; i < tier->move_count; i++) {
		if (tier->moves[i].page != NO_PAGE)
			count_hold(census, tier->moves[i].page, 1);
	}
	assert(census->holds == cache->levels[census->tier].own_holds);
}

static void check_slot(struct census *census, const struct slot *slot)
{
	if (slot->state == SLOT_ABSENT) {
		assert(!slot->holds && !(slot->flags & (SLOT_DIRTY | SLOT_MOVING)));
		return;
	}
	assert(slot->holds ||
	       (slot->state != SLOT_FILLING && !(slot->flags & (SLOT_PINNED | SLOT_MOVING))));
	assert(!(slot->flags & SLOT_DIRTY) || slot->state == SLOT_READY);
	assert(!(slot->flags & SLOT_STUCK) || slot->flags & SLOT_DIRTY);
	assert(!(slot->flags & SLOT_MOVING) || census->cache->engine->vacating[census->tier]);
	assert(!(slot->flags & SLOT_MEMBER));
	census->holds += slot->holds;
	census->used += slot->zone ? 0 : slot->size;
	census->idle += !slot->zone && slot_is_idle(slot) ? slot->size : 0;
	census->dirty += slot->flags & SLOT_DIRTY ? slot->size : 0;
}

static void check_tier(struct vramp_cache *cache, enum vramp_tier which)
{
	const struct level *level = &cache->levels[which];
	const struct zone *zone = level->tier.zones[0];
	struct census census = { .cache = cache, .tier = which };

	for (uint32_t page = 0; page < level->tier.page_ids; page++)
		check_slot(&census, &level->tier.slots[page]);
	count_holders(&census);
	for (enum rank rank = 0; rank < RANK_COUNT; rank++)
		census.idle -= zone->idle[rank];
	assert(!census.idle && census.used == zone->used && census.dirty == level->tier.dirty);
	assert(zone->used <= zone->space.size);
	assert(level->resizing || zone->space.size * UNIT <= level->budget);
}

/* A kept page always has a copy that nothing evicts, or is on its way to one. */
static bool is_safe(struct vramp_cache *cache, const struct written *written)
{
	const struct slot *device = written_slot(cache, written, VRAMP_TIER_DEVICE);
	const struct slot *host = written_slot(cache, written, VRAMP_TIER_HOST);

	return (written_is_stored(written) && !cache->store.shared) ||
	       (device->flags | host->flags) & SLOT_DIRTY;
}

static void check_written(struct vramp_cache *cache, const struct written *written)
{
	assert(cache->pages[written->page].keyed == (written->state != WRITTEN_LOST));
	assert((written->list == &cache->written.lost) == (written->state == WRITTEN_LOST));
	assert(written->writers <= written->unfinished_writes);
	assert(!written->writers || !written->readers);
	assert(!written->writers || written->state != WRITTEN_SEALED);
	assert(!written->parts || written->state == WRITTEN_PARTIAL);
	assert(!written->host_holds || !TAILQ_EMPTY(&written->holds));
	assert(written->removal || !(written->stored || written->storing));
	assert(!written->keep || !written_has_bytes(written) || is_safe(cache, written));
}

void cache_check(struct vramp_cache *cache)
{
	size_t written = 0, due = 0;

	assert(holds_lock(cache));
	if (!cache->is_open || (cache->keys.id_count > FEW_PAGES &&
				++cache->unchecked * PAGES_PER_TIME < cache->keys.id_count))
		return;
	cache->unchecked = 0;
	check_tier(cache, VRAMP_TIER_DEVICE);
	check_tier(cache, VRAMP_TIER_HOST);
	for (uint32_t page = 0; page < cache->keys.id_count; page++) {
		const struct page_extra *extra = cache->pages[page].extra;

		if (!extra || !extra->written)
			continue;
		check_written(cache, extra->written);
		written++;
		due += extra->written->flush != FLUSH_NONE;
	}
	assert(written == cache->written.count && due == cache->store.flushes.due);
}
