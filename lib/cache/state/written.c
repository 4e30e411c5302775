// SPDX-License-Identifier: MIT
#include <inttypes.h>
#include <search.h>
#include <stdlib.h>
#include <vramp/written.h>

#include "cache/observe/observe.h"

/*
 * Where not all pages fit, the most recently used dirty ones may take this share of a zone. They
 * are the likeliest to be written again, and the rest of the zone is ready to be evicted.
 */
#define DIRTY_DIVISOR 4

void written_list_init(struct written_list *list)
{
	*list = (struct written_list){ 0 };
	TAILQ_INIT(&list->pages);
}

int written_init(struct vramp_cache *cache)
{
	struct written_pages *pages = &cache->written;
	struct written_list *lists[] = { &pages->dirty,	   &pages->due,	    &pages->stuck,
					 &pages->unstored, &pages->refused, &pages->cold,
					 &pages->lost };

	for (size_t i = 0; i < ARRAY_SIZE(lists); i++)
		written_list_init(lists[i]);
	TAILQ_INIT(&pages->holds);
	TAILQ_INIT(&cache->store.removals.running);
	pages->discards = malloc(VRAMP_MAX_DISCARDED * sizeof(*pages->discards));
	return pages->discards ? 0 : fail_no_memory();
}

void written_move(struct vramp_cache *cache, struct written *written, struct written_list *list)
{
	uint64_t size = written_slot(cache, written, VRAMP_TIER_DEVICE)->size;

	if (written->list) {
		TAILQ_REMOVE(&written->list->pages, written, link);
		written->list->count--;
		written->list->size -= size;
	}
	written->list = list;
	if (list) {
		TAILQ_INSERT_TAIL(&list->pages, written, link);
		list->count++;
		list->size += size;
	}
}

uint64_t written_kept_share(const struct vramp_cache *cache, uint64_t bytes)
{
	return align_up(bytes, cache->store.handle ? STORE_BLOCK : UNIT);
}

static uint64_t all_kept_bytes(const struct vramp_cache *cache)
{
	int64_t bytes = (int64_t)cache->written.kept_bytes + cache->written.kept_elsewhere;

	return bytes > 0 ? bytes : 0;
}

/* Other processes keep and forget a folder's pages too, so a refusal rests on a fresh count. */
static bool fits_after_recount(struct vramp_cache *cache, uint64_t bytes, uint64_t room)
{
	struct written_pages *pages = &cache->written;
	struct store_info info;

	if (!cache->store.handle || cache->store.shared)
		return false;
	store_info(cache->store.handle, &info);
	if (info.kept_bytes == pages->refused_beside[0] &&
	    pages->kept_bytes == pages->refused_beside[1])
		return false;
	pages->kept_elsewhere = (int64_t)info.kept_bytes;
	for (uint32_t page = 0; page < cache->keys.id_count; page++) {
		const struct written *written = written_of(cache, page);

		if (written && written->keep && written->stored == STORED_CURRENT)
			pages->kept_elsewhere -=
				(int64_t)written_kept_share(cache, page_bytes(cache, page));
	}
	if (all_kept_bytes(cache) + bytes <= room)
		return true;
	pages->refused_beside[0] = info.kept_bytes;
	pages->refused_beside[1] = pages->kept_bytes;
	return false;
}

/*
 * Kept pages that are spread over two full tiers could not trade places, so one place has to be
 * able to take them all.
 */
int written_check_keep(struct vramp_cache *cache, const struct page_shape *shape)
{
	const struct zone *zone = device_tier(cache)->zones[shape->zone];
	uint64_t bytes = written_kept_share(cache, shape->bytes);
	uint64_t room = room_in(cache, VRAMP_TIER_HOST);

	if (bytes <= room)
		room = max_u64(room, cache->store.budget);
	if (!shape->off_device && !shape->zone)
		room = max_u64(room, room_in(cache, VRAMP_TIER_DEVICE));
	if (shape->zone && zone->pages < cache->pools.by_zone[shape->zone]->slots)
		return 0;
	if (all_kept_bytes(cache) + bytes <= room || fits_after_recount(cache, bytes, room))
		return 0;
	return fail(ENOSPC,
		    "a page of %" PRIu64 " bytes cannot be kept beside %" PRIu64
		    " more, where the roomiest tier or folder has %" PRIu64
		    ": forget pages, raise a budget or make it discardable",
		    shape->bytes, all_kept_bytes(cache), room);
}

int written_create(struct vramp_cache *cache, struct vramp_key key, struct page_shape *shape,
		   enum written_state state, bool keep, struct written **result)
{
	struct written *written;
	uint32_t page;
	int ret = keep ? written_check_keep(cache, shape) : 0;

	ret = ret ?: page_create(cache, shape, NULL, &page);
	if (ret)
		return ret;
	written = page_extra(cache, page) ? malloc(sizeof(*written)) : NULL;
	if (!written) {
		page_remove(cache, page);
		return fail_no_memory();
	}
	*written = (struct written){ .page = page,
				     .state = state,
				     .keep = keep,
				     .transient = state != WRITTEN_BLANK,
				     .unpromised = shape->bytes,
				     .unlanded = shape->bytes };
	TAILQ_INIT(&written->puts);
	TAILQ_INIT(&written->holds);
	cache->pages[page].extra->written = *result = written;
	cache->written.count++;
	cache->written.kept_bytes += keep ? written_kept_share(cache, shape->bytes) : 0;
	page_link(cache, page, key);
	page_note_lag(cache, VRAMP_TIER_HOST, page);
	return 0;
}

void written_free(struct written *written)
{
	if (!written)
		return;
	for (struct hold *hold = TAILQ_FIRST(&written->holds), *next; hold; hold = next) {
		next = TAILQ_NEXT(hold, of_page);
		free(hold);
	}
	tdestroy(written->parts, free);
	free(written->removal);
	free(written);
}

void written_become(struct vramp_cache *cache, struct written *written, enum written_state state)
{
	static const unsigned int successors[WRITTEN_LOST + 1] = {
		[WRITTEN_BLANK] = 1 << WRITTEN_OPEN,
		[WRITTEN_OPEN] = 1 << WRITTEN_BLANK | 1 << WRITTEN_SEALED | 1 << WRITTEN_LOST,
		[WRITTEN_SEALED] = 1 << WRITTEN_LOST,
		[WRITTEN_PARTIAL] = 1 << WRITTEN_SEALED | 1 << WRITTEN_LOST,
	};

	if (written->state == state)
		return;
	assert(!IS_CHECKED || successors[written->state] & 1 << state);
	written->state = state;
	tdestroy(written->parts, free);
	written->parts = NULL;
	if (state != WRITTEN_LOST)
		return;
	page_unlink(cache, written->page);
	written_move(cache, written, &cache->written.lost);
	cache_wake(cache);
}

void written_disown(struct written *written)
{
	if (written->stored || written->storing)
		written->stored = STORED_EARLIER;
	if (written->storing)
		written->storing->written = NULL;
	written->storing = NULL;
}

void written_unstore(struct written *written)
{
	if (written_is_stored(written))
		written->stored = STORED_NOTHING;
}

void written_note_discard(struct vramp_cache *cache, struct vramp_key key)
{
	cache->written.discards[cache->counters.discards++ % VRAMP_MAX_DISCARDED] = key;
}

/* Of the pages that wait for a server, only puts are paced, so only they may take up room. */
void written_protect(struct vramp_cache *cache, const struct written *written)
{
	bool shared = cache->store.shared;
	bool waits = written->list == &cache->written.unstored || written->storing;
	bool stays = written->host_holds ||
		     (written->keep && (shared || !(written_is_stored(written) || waits)));

	if (written_slot(cache, written, VRAMP_TIER_HOST)->state != SLOT_READY)
		return;
	waits &= !shared || (written->transient && !cache->store.stalled);
	tier_set_dirty(host_tier(cache), written->page, stays || waits);
	tier_set_flag(host_tier(cache), written->page, SLOT_STUCK, stays);
}

int written_check_bytes(struct vramp_cache *cache, const struct written *written)
{
	char name[PAGE_NAME_MAX];

	if (written_has_bytes(written))
		return 0;
	explain_page(cache, written->page, name);
	if (written->state == WRITTEN_LOST)
		return fail(ENOENT, "%s was discarded", name);
	if (written->state == WRITTEN_PARTIAL)
		return fail(ENOENT, "%s has not been put whole", name);
	return fail(ENODATA, "%s has no bytes: it was never written, or its last copy is gone",
		    name);
}

/*
 * A writer whose page is still on its way up needs the host tier itself. A copy that a writer made
 * stale may still be being read, and cannot be filled again until that ends.
 */
bool written_may_fill_host(struct vramp_cache *cache, const struct written *written)
{
	const struct slot *host = written_slot(cache, written, VRAMP_TIER_HOST);

	if (written->unfinished_writes &&
	    written_slot(cache, written, VRAMP_TIER_DEVICE)->state == SLOT_READY)
		return false;
	return !(host->state == SLOT_EMPTY && host->holds);
}

bool page_may_be_read(struct vramp_cache *cache, uint32_t page)
{
	const struct written *written = written_of(cache, page);

	return !written || (written_has_bytes(written) && written_may_fill_host(cache, written));
}

bool written_is_in_memory(struct vramp_cache *cache, const struct written *written, int but)
{
	return (but != VRAMP_TIER_DEVICE &&
		written_slot(cache, written, VRAMP_TIER_DEVICE)->state == SLOT_READY) ||
	       (but != VRAMP_TIER_HOST &&
		written_slot(cache, written, VRAMP_TIER_HOST)->state >= SLOT_FILLING);
}

bool written_is_only_in_store(struct vramp_cache *cache, const struct written *written)
{
	return written && written_is_stored(written) &&
	       !written_is_in_memory(cache, written, TIER_COUNT);
}

bool written_is_only_on_server(struct vramp_cache *cache, const struct written *written)
{
	return cache->store.shared && written_is_only_in_store(cache, written);
}

bool written_is_cold(struct vramp_cache *cache, const struct written *written)
{
	return written->transient && written->stored == STORED_CURRENT && !written->storing &&
	       !written_is_in_memory(cache, written, TIER_COUNT);
}

bool written_is_busy(struct vramp_cache *cache, const struct written *written)
{
	const struct page *record = &cache->pages[written->page];

	return record->loads || record->extra->transfers || written->readers || written->writers;
}

/* Another process could overwrite a page of ours on a server, so it gets only final bytes. */
bool written_is_for_store(const struct vramp_cache *cache, const struct written *written)
{
	return cache->store.handle && !written_is_stored(written) &&
	       (written_is_sealed(written) || !cache->store.shared);
}

struct written_list *dirty_pages_of(struct vramp_cache *cache, uint16_t zone)
{
	return zone ? &cache->pools.by_zone[zone]->dirty : &cache->written.dirty;
}

bool zone_is_too_dirty(struct vramp_cache *cache, uint16_t index)
{
	const struct level *level = &cache->levels[VRAMP_TIER_DEVICE];
	const struct zone *zone = level->tier.zones[index];
	bool crowded = index ? zone->pages > cache->pools.by_zone[index]->slots
			     : level->defined > zone->space.size;

	if (!dirty_pages_of(cache, index)->count)
		return false;
	return level->room_wanted ||
	       (crowded && dirty_pages_of(cache, index)->size > zone->space.size / DIRTY_DIVISOR);
}

void clean_withdraw(struct vramp_cache *cache, struct written *written)
{
	tier_set_flag(device_tier(cache), written->page, SLOT_STUCK, false);
	written_move(cache, written, NULL);
}

void clean_later(struct vramp_cache *cache, struct written *written)
{
	uint16_t zone = written_slot(cache, written, VRAMP_TIER_DEVICE)->zone;
	bool due = (written_is_sealed(written) || written->flush) &&
		   written_is_for_store(cache, written);

	clean_withdraw(cache, written);
	if (written->unfinished_writes)
		return;
	written_move(cache, written, due ? &cache->written.due : dirty_pages_of(cache, zone));
	if (due || zone_is_too_dirty(cache, zone))
		cache_wake(cache);
}
