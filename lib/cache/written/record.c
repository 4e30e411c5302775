// SPDX-License-Identifier: MIT
/* How a written page comes to be, and ends. */
#include <inttypes.h>
#include <stdlib.h>
#include <vramp/written.h>

#include "base/abi.h"
#include "cache/pool.h"
#include "cache/written/courier.h"

void written_list_init(struct written_list *list)
{
	*list = (struct written_list){ 0 };
	TAILQ_INIT(&list->pages);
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

static uint64_t kept_share(const struct vramp_cache *cache, uint64_t bytes)
{
	return align_up(bytes, cache->courier->store ? STORE_BLOCK : UNIT);
}

static uint64_t room_in(const struct level *level)
{
	if (level->budget == VRAMP_NO_LIMIT)
		return UINT64_MAX;
	return (level->tier.zones[0]->space.size - level->fixed) * UNIT;
}

/*
 * Kept pages that are spread over two full tiers could not trade places, so one place has to be
 * able to take them all.
 */
static int check_can_keep(struct vramp_cache *cache, const struct page_shape *shape)
{
	const struct zone *zone = device_tier(cache)->zones[shape->zone];
	uint64_t bytes = kept_share(cache, shape->bytes);
	uint64_t room = room_in(&cache->levels[VRAMP_TIER_HOST]);

	if (bytes <= room)
		room = max_u64(room, cache->courier->store_budget);
	if (!shape->off_device && !shape->zone)
		room = max_u64(room, room_in(&cache->levels[VRAMP_TIER_DEVICE]));
	if (shape->zone && zone->pages < cache->pools[shape->zone]->slots)
		return 0;
	if (cache->courier->kept_bytes + bytes <= room)
		return 0;
	return fail(ENOSPC,
		    "a page of %" PRIu64 " bytes cannot be kept beside %" PRIu64
		    " more, where the roomiest tier or folder has %" PRIu64
		    ": forget pages, raise a budget or make it discardable",
		    shape->bytes, cache->courier->kept_bytes, room);
}

static int add_record(struct vramp_cache *cache, struct vramp_key key, struct page_shape *shape,
		      bool keep, struct written **result)
{
	struct written *written;
	uint32_t page;
	int ret = keep ? check_can_keep(cache, shape) : 0;

	if (!ret)
		ret = page_create(cache, shape, &(struct source){ 0 }, &page);
	if (ret)
		return ret;
	written = page_extra(cache, page) ? calloc(1, sizeof(*written)) : NULL;
	if (!written) {
		page_remove(cache, page);
		return fail_no_memory();
	}
	written->page = page;
	written->keep = keep;
	TAILQ_INIT(&written->puts);
	cache->pages[page].extra->written = written;
	cache->courier->kept_bytes += keep ? kept_share(cache, shape->bytes) : 0;
	page_link(cache, page, key);
	*result = written;
	return 0;
}

int written_new_transient(struct vramp_cache *cache, struct vramp_key key, uint64_t bytes,
			  bool keep, struct written **written)
{
	struct page_shape shape = { .bytes = bytes,
				    .alignment = UNIT,
				    .whole_blocks = cache->courier->store != NULL,
				    .off_device = true };
	int ret = add_record(cache, key, &shape, keep, written);

	if (ret)
		return ret;
	(*written)->transient = (*written)->sealed = true;
	budget_lag(cache, VRAMP_TIER_HOST, (*written)->page);
	return 0;
}

int written_adopt(struct vramp_cache *cache, struct vramp_key key, struct store_page stored,
		  uint32_t *page)
{
	struct written *written;
	int ret;

	if (!stored.bytes || stored.bytes > VRAMP_PAGE_MAX_BYTES)
		return fail(EBADMSG, "the store gives a page's size as %" PRIu64, stored.bytes);
	ret = written_new_transient(cache, key, stored.bytes, false, &written);
	if (ret)
		return ret;
	ret = removal_prepare(written);
	if (ret) {
		page_forget(cache, written->page);
		return ret;
	}
	written->has_bytes = written->stored = true;
	written->keep = stored.kept; /* kept_bytes has counted it since the opening */
	if (!written->keep)
		written_move(cache, written, &cache->courier->cold);
	courier_kick(cache);
	*page = written->page;
	return 0;
}

/* Unless a folder has the page, one of its copies in memory must stay from now on. */
static void spare_last_copy(struct vramp_cache *cache, struct written *written)
{
	struct slot *host = written_slot(cache, written, VRAMP_TIER_HOST);

	if (written->stored && !cache->courier->shared)
		return;
	if (host->state == SLOT_READY && written->assembly) {
		tier_set_dirty(host_tier(cache), written->page, true);
		host->flags |= SLOT_STUCK;
	} else if (host->state == SLOT_READY) {
		storage_offer(cache, written);
	} else if (written->has_bytes &&
		   written_slot(cache, written, VRAMP_TIER_DEVICE)->state == SLOT_READY) {
		tier_set_dirty(device_tier(cache), written->page, true);
		if (host->state != SLOT_FILLING)
			clean_later(cache, written);
	}
}

int written_keep(struct vramp_cache *cache, struct written *written)
{
	struct page_shape shape = { .bytes = page_bytes(cache, written->page),
				    .off_device = written->transient };
	int ret = check_can_keep(cache, &shape);

	if (!ret)
		ret = storage_keep(cache, written);
	if (ret)
		return ret;
	if (!cache->courier->shared && !storage_confirm(cache, written))
		return -ENOENT;
	written->keep = true;
	cache->courier->kept_bytes += kept_share(cache, shape.bytes);
	if (written->list == &cache->courier->cold)
		written_move(cache, written, NULL);
	spare_last_copy(cache, written);
	return 0;
}

int written_find(struct vramp_cache *cache, struct vramp_key key, uint32_t *page)
{
	struct store_page stored;
	int found;

	*page = keys_find(&cache->keys, key);
	if (*page != NO_ID)
		return 0;
	if (!cache->courier || !cache->courier->store)
		return -ENOENT;
	found = store_peek(cache->courier->store, key, &stored);
	if (found <= 0)
		return found ? found : -ENOENT;
	return written_adopt(cache, key, stored, page);
}

int written_check_bytes(struct vramp_cache *cache, const struct written *written)
{
	char name[PAGE_NAME_MAX];

	if (written->has_bytes)
		return 0;
	explain_page(cache, written->page, name);
	if (written->lost)
		return fail(ENOENT, "%s was discarded", name);
	if (written->assembly)
		return fail(ENOENT, "%s has not been put whole", name);
	return fail(ENODATA, "%s has no bytes: it was never written, or its last copy is gone",
		    name);
}

uint32_t written_where(const struct written *written, uint32_t where)
{
	if (!written->has_bytes)
		return written->assembly || written->writing ? VRAMP_PENDING : 0;
	return where | (written->stored ? VRAMP_IN_STORE : 0);
}

void written_end(struct vramp_cache *cache, struct written *written)
{
	/* Not otherwise, since the message may be that of a failure which this cleans up after. */
	if (!TAILQ_EMPTY(&written->puts) || written->flush_due)
		storage_conclude(cache, written, fail(ECANCELED, "the page was forgotten"));
	removal_begin(cache, written);
	clean_withdraw(cache, written);
	for (int tier = 0; tier < TIER_COUNT; tier++)
		tier_set_dirty(&cache->levels[tier].tier, written->page, false);
	if (written->keep) {
		cache->courier->kept_bytes -= kept_share(cache, page_bytes(cache, written->page));
		cache->courier->refused_at = 0;
	}
}

void written_free(struct written *written)
{
	if (!written)
		return;
	free(written->assembly);
	free(written->removal);
	free(written);
}

static int create(struct vramp_cache *cache, struct vramp_key key, struct page_shape *shape,
		  const struct vramp_page_options *options)
{
	struct written *written;
	int ret = courier_start(cache);

	if (ret)
		return ret;
	shape->whole_blocks = cache->courier->store != NULL;
	ret = page_prepare(cache, key, options->pool, shape, &(struct source){ 0 });
	if (ret)
		return ret;
	return add_record(cache, key, shape, !(options->flags & VRAMP_PAGE_DISCARDABLE), &written);
}

int vramp_create(struct vramp_cache *cache, struct vramp_key key, uint64_t bytes,
		 const struct vramp_page_options *user_options)
{
	struct vramp_page_options options;
	struct page_shape shape = { .bytes = bytes };
	int ret = page_read_options(&options, user_options, VRAMP_PAGE_DISCARDABLE, &shape);

	if (!ret && (!bytes || bytes > VRAMP_PAGE_MAX_BYTES))
		ret = fail(bytes ? E2BIG : EINVAL,
			   "a written page has from 1 byte to 512 GiB, not %" PRIu64, bytes);
	if (!ret)
		ret = cache_enter(cache);
	return ret ? ret : cache_leave(cache, create(cache, key, &shape, &options));
}

static int seal(struct vramp_cache *cache, uint32_t page)
{
	struct written *written = written_of(cache, page);
	char name[PAGE_NAME_MAX];
	int ret;

	if (!written || written->sealed)
		return 0;
	if (written->writing) {
		error_set("%s is being written", explain_page(cache, page, name));
		explain_holders(cache, VRAMP_TIER_DEVICE, page);
		return -EBUSY;
	}
	ret = written_check_bytes(cache, written);
	if (ret)
		return ret;
	written->sealed = true;
	storage_offer(cache, written);
	return 0;
}

int vramp_seal(struct vramp_cache *cache, struct vramp_key key)
{
	uint32_t page;
	int ret = cache_enter(cache);

	if (ret)
		return ret;
	ret = pages_find(cache, &key, 1, &page);
	return cache_leave(cache, ret ? ret : seal(cache, page));
}

int vramp_page_bytes(struct vramp_cache *cache, const struct vramp_key *keys, size_t count,
		     uint64_t *bytes)
{
	uint32_t *pages;
	int ret;

	if (count && !bytes)
		return fail(EINVAL, "the place for the sizes is NULL");
	ret = cache_enter(cache);
	if (ret)
		return ret;
	ret = pages_list(cache, keys, count, &pages);
	for (size_t i = 0; !ret && i < count; i++)
		bytes[i] = page_bytes(cache, pages[i]);
	free(pages);
	return cache_leave(cache, ret);
}
