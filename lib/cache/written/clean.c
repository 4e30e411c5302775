// SPDX-License-Identifier: MIT
/* Writing dirty pages back from the device to the host tier, ahead of need where it can. */
#include <inttypes.h>

#include "cache/pool.h"
#include "cache/recorder.h"
#include "cache/written/courier.h"

/*
 * Where not all pages fit, the most recently used dirty ones may take this share of a zone. They
 * are the likeliest to be written again, and the rest of the zone is ready to be evicted.
 */
#define DIRTY_DIVISOR 4
#define COPIES_PER_CALL 256

static struct written_list *queue_of(struct vramp_cache *cache, uint16_t zone)
{
	return zone ? &cache->pools[zone]->dirty : &cache->dirty;
}

static bool is_too_dirty(struct vramp_cache *cache, uint16_t index)
{
	const struct level *level = &cache->levels[VRAMP_TIER_DEVICE];
	const struct zone *zone = level->tier.zones[index];
	bool crowded = index ? zone->pages > cache->pools[index]->slots
			     : level->defined > zone->space.size;

	if (!queue_of(cache, index)->count)
		return false;
	return cache->room_wanted ||
	       (crowded && queue_of(cache, index)->size > zone->space.size / DIRTY_DIVISOR);
}

void clean_withdraw(struct vramp_cache *cache, struct written *written)
{
	written_slot(cache, written, VRAMP_TIER_DEVICE)->flags &= ~SLOT_STUCK;
	written_move(cache, written, NULL);
}

void clean_later(struct vramp_cache *cache, struct written *written)
{
	uint16_t zone = written_slot(cache, written, VRAMP_TIER_DEVICE)->zone;
	bool due = (written->sealed || written->flush_due) && storage_takes(cache, written);

	clean_withdraw(cache, written);
	if (written->unfinished_writes)
		return;
	written_move(cache, written, due ? &cache->courier->due : queue_of(cache, zone));
	if (due || is_too_dirty(cache, zone))
		courier_kick(cache);
}

void clean_retry(struct vramp_cache *cache)
{
	struct courier *courier = cache->courier;

	if (!courier)
		return;
	while (courier->stuck.count)
		clean_later(cache, TAILQ_FIRST(&courier->stuck.pages));
	storage_retry(cache);
	courier_kick(cache);
}

void clean_explain(struct vramp_cache *cache, enum vramp_tier tier)
{
	const struct courier *courier = cache->courier;
	uint64_t dirty = cache->levels[tier].tier.dirty * UNIT;

	if (!dirty)
		return;
	error_set("%s; %" PRIu64 " bytes of written pages have no other copy",
		  vramp_error_message(), dirty);
	if (tier == VRAMP_TIER_DEVICE && courier->stuck.count)
		error_set("%s, and the host tier cannot take them", vramp_error_message());
	if (tier == VRAMP_TIER_DEVICE && courier->stuck.count &&
	    courier->stuck_cause.code != -ENOSPC)
		error_set("%s: %s", vramp_error_message(), courier->stuck_cause.message);
	if (courier->refused.count)
		error_set("%s; the store refused a page: %s", vramp_error_message(),
			  courier->refusal.message);
}

/* With this thread's message. A discardable page goes when its turn comes. */
static void give_up(struct vramp_cache *cache, struct written *written, int status)
{
	storage_conclude(cache, written, status);
	clean_withdraw(cache, written);
	if (written->keep) {
		error_save(&cache->courier->stuck_cause, status);
		written_slot(cache, written, VRAMP_TIER_DEVICE)->flags |= SLOT_STUCK;
		written_move(cache, written, &cache->courier->stuck);
	} else {
		tier_set_dirty(device_tier(cache), written->page, false);
	}
}

void clean_download(struct vramp_cache *cache, struct page_load *load)
{
	tier_hold(device_tier(cache), load->page);
	clean_withdraw(cache, written_of(cache, load->page));
	TAILQ_INSERT_TAIL(&cache->courier->to_download, load, errand);
	cache->courier->download_bytes += load->bytes;
	courier_kick(cache);
}

/* A write-back could evict a page that a flush is sending to a server. Only a caller's need may. */
static bool must_spare_flush(const struct vramp_cache *cache)
{
	const struct courier *courier = cache->courier;

	return courier->shared && courier->flushes.due && courier->unstored.count &&
	       !cache->room_wanted;
}

/* Returns whether the page has left its queue. */
static bool clean(struct vramp_cache *cache, struct written *written)
{
	struct load_batch batch = { 0 };
	int ret = device_check(cache->device);

	if (!ret &&
	    (cache->courier->download_bytes >= MOST_COPYING_BYTES || cache->courier->host_full))
		return false;
	if (!ret && must_spare_flush(cache))
		return false;
	if (!ret && !access_may_prefetch(cache, written->page)) {
		cache->courier->host_full = true;
		return false;
	}
	if (!ret)
		ret = loads_claim(cache, VRAMP_TIER_HOST, &written->page, 1, &courier_claim,
				  &batch);
	if (!ret)
		tier_unhold(host_tier(cache), written->page);
	if (ret == -EAGAIN) {
		ret = host_room_check(cache, written->page);
		if (!ret)
			return false;
	}
	if (ret || batch.failure)
		give_up(cache, written, ret ? ret : batch.failure);
	return true;
}

static bool choose_pages(struct vramp_cache *cache)
{
	const struct tier *tier = device_tier(cache);
	struct written_list *due = &cache->courier->due;
	bool progress = false;

	for (size_t zone = 0; zone < tier->zone_count; zone++) {
		while (tier->zones[zone] && is_too_dirty(cache, zone) &&
		       clean(cache, TAILQ_FIRST(&queue_of(cache, zone)->pages)))
			progress = true;
	}
	while (due->count && clean(cache, TAILQ_FIRST(&due->pages)))
		progress = true;
	return progress;
}

/* The two copy streams know nothing of each other, so a page's last move must have landed. */
static bool start_downloads(struct vramp_cache *cache)
{
	struct courier *courier = cache->courier;
	struct page_load *loads[COPIES_PER_CALL], *load;
	struct copy copies[COPIES_PER_CALL];
	uint64_t fence = 0, bytes = 0;
	size_t count = 0;
	int ret;

	while ((load = TAILQ_FIRST(&courier->to_download)) && count < COPIES_PER_CALL &&
	       bytes < MOST_COPYING_BYTES / 8 &&
	       copy_has_landed(cache, cache->uploads, cache->pages[load->page].fence)) {
		TAILQ_REMOVE(&courier->to_download, load, errand);
		TAILQ_INSERT_TAIL(&courier->downloading, load, errand);
		copies[count] = (struct copy){ (uintptr_t)load->load.host,
					       device_address(cache, load->page), load->bytes };
		loads[count++] = load;
		bytes += load->bytes;
	}
	if (!count)
		return false;
	pthread_mutex_unlock(&cache->lock);
	ret = device_check(cache->device);
	if (!ret)
		ret = copy_stream_submit(courier->downloads, COPY_DOWNLOAD, copies, count, &fence);
	pthread_mutex_lock(&cache->lock);
	if (ret)
		error_save(&courier->download_failure, ret);
	for (size_t i = 0; i < count; i++) {
		loads[i]->load.fence = fence;
		loads[i]->load.status = ret;
	}
	return true;
}

static void finish_download(struct vramp_cache *cache, struct page_load *load, int status)
{
	struct written *written = written_of(cache, load->page);
	uint64_t bytes = load->bytes;

	TAILQ_REMOVE(&cache->courier->downloading, load, errand);
	cache->courier->download_bytes -= bytes;
	load->load.fence = 0;
	if (status && !device_check(cache->device))
		error_set("its download from the device failed: %s",
			  cache->courier->download_failure.message);
	if (!status)
		TRACE(cache, arrival, VRAMP_TRACE_WRITE_BACK, load);
	load_finish(cache, load, status);
	if (!status) {
		cache->counters.write_backs++;
		cache->counters.bytes_downloaded += bytes;
		tier_set_dirty(device_tier(cache), written->page, false);
		storage_offer(cache, written);
	} else if (written_slot(cache, written, VRAMP_TIER_DEVICE)->flags & SLOT_DIRTY) {
		give_up(cache, written, status);
	}
	tier_unhold(device_tier(cache), written->page);
}

static bool finish_downloads(struct vramp_cache *cache)
{
	struct courier *courier = cache->courier;
	bool progress = false;

	for (struct page_load *load = TAILQ_FIRST(&courier->downloading), *next; load;
	     load = next) {
		int landed = copy_has_landed(cache, courier->downloads, load->load.fence);

		if (!landed)
			break;
		next = TAILQ_NEXT(load, errand);
		finish_download(cache, load, landed < 0 ? landed : load->load.status);
		progress = true;
	}
	return progress;
}

bool clean_advance(struct vramp_cache *cache)
{
	bool progress = finish_downloads(cache);

	progress |= choose_pages(cache);
	progress |= start_downloads(cache);
	return progress;
}
