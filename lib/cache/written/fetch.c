// SPDX-License-Identifier: MIT
/* Bringing written pages back. The way up always leads through a slot of the host tier. */
#include <stdlib.h>
#include <string.h>

#include "cache/request.h"
#include "cache/written/courier.h"

int fetch_take(struct vramp_cache *cache, struct page_load *load)
{
	if (load->load.device) {
		load->host_wait.page = load->page;
		TAILQ_INSERT_TAIL(&cache->courier->to_upload, load, errand);
		courier_kick(cache);
	} else if (device_tier(cache)->slots[load->page].state == SLOT_READY) {
		clean_download(cache, load);
	} else {
		return storage_fetch(cache, load);
	}
	return 0;
}

/* Not by a caller who waits for a page: that may be waiting for the very put or load that asks. */
bool host_is_taken(const struct vramp_cache *cache)
{
	const struct level *host = &cache->levels[VRAMP_TIER_HOST];
	const struct request *waiter;

	TAILQ_FOREACH(waiter, &host->waiters, link) {
		if (waiter->wants_room && waiter->contested == NO_PAGE)
			return true;
	}
	return cache->courier->host_full || host->lag;
}

int host_room_check(struct vramp_cache *cache, uint32_t page)
{
	struct level *host = &cache->levels[VRAMP_TIER_HOST];
	int fits;

	storage_retry(cache);
	fits = host->shrinking || host->lag ? 1 : tier_could_fit(&host->tier, &page, 1, RANK_KEPT);
	if (fits <= 0)
		return fits ? fits : explain_never_fits(cache, VRAMP_TIER_HOST, &page, 1);
	cache->courier->host_full = true;
	return 0;
}

static void stop_waiting(struct host_wait *wait)
{
	LIST_REMOVE(wait, link);
	wait->holds = false;
	free(wait->error);
	wait->error = NULL;
}

void host_wait_cancel(struct vramp_cache *cache, struct host_wait *wait)
{
	if (!wait->holds)
		return;
	stop_waiting(wait);
	tier_unhold(host_tier(cache), wait->page);
}

void host_waits_fail(struct vramp_cache *cache, uint32_t page, int code)
{
	struct host_wait *wait;

	LIST_FOREACH(wait, &cache->courier->host_waits, link) {
		if (wait->page != page || wait->status)
			continue;
		wait->status = code;
		wait->error = malloc(sizeof(*wait->error));
		if (wait->error)
			error_save(wait->error, code);
	}
}

static bool needs_server(struct vramp_cache *cache, uint32_t page)
{
	return written_of(cache, page) && cache->courier->shared &&
	       device_tier(cache)->slots[page].state != SLOT_READY &&
	       host_tier(cache)->slots[page].state != SLOT_READY;
}

bool fetch_has_room_ahead(struct vramp_cache *cache, uint32_t page)
{
	return !needs_server(cache, page) || host_tier(cache)->slots[page].state == SLOT_FILLING ||
	       storage_may_fetch(cache);
}

static bool must_hang_back(struct vramp_cache *cache, uint32_t page)
{
	const struct written *written = written_of(cache, page);

	if (!access_may_prefetch(cache, page))
		return true;
	if (host_tier(cache)->slots[page].state >= SLOT_FILLING)
		return false;
	if (host_is_taken(cache))
		return true;
	return written && device_tier(cache)->slots[page].state != SLOT_READY &&
	       !storage_may_fetch(cache);
}

static bool is_being_written(struct vramp_cache *cache, const struct written *written)
{
	return written->writing &&
	       written_slot(cache, written, VRAMP_TIER_DEVICE)->state == SLOT_READY;
}

static int claim_slot(struct vramp_cache *cache, struct host_wait *wait, struct load_batch *batch)
{
	const struct written *written = written_of(cache, wait->page);
	int ret = written && !is_being_written(cache, written) ? written_check_bytes(cache, written)
							       : 0;

	if (ret || must_hang_back(cache, wait->page))
		return ret;
	batch->failure = 0;
	ret = loads_claim(cache, VRAMP_TIER_HOST, &wait->page, 1, &courier_claim, batch);
	if (ret)
		return ret == -EAGAIN ? host_room_check(cache, wait->page) : ret;
	LIST_INSERT_HEAD(&cache->courier->host_waits, wait, link);
	wait->holds = true;
	return batch->failure;
}

int host_wait_advance(struct vramp_cache *cache, struct host_wait *wait, struct load_batch *batch)
{
	int ret = device_check(cache->device);
	enum slot_state state;

	if (!ret && !wait->holds)
		ret = claim_slot(cache, wait, batch);
	if (!ret && wait->status)
		ret = wait->error
			      ? error_restore(wait->error)
			      : fail(-wait->status, "its load failed: %s", strerror(-wait->status));
	state = host_tier(cache)->slots[wait->page].state;
	if (!ret && wait->holds && state == SLOT_READY) {
		stop_waiting(wait);
		return 1;
	}
	/* An empty slot with no failure was a prefetch that was dropped: start again. */
	if (ret || state == SLOT_EMPTY)
		host_wait_cancel(cache, wait);
	return ret;
}

/* A prefetch that waits for a server gives its place on the device to a caller who needs room. */
static int advance_upload(struct vramp_cache *cache, struct page_load *load,
			  struct load_batch *batch)
{
	if (load->wanted || !cache->room_wanted || !needs_server(cache, load->page))
		return host_wait_advance(cache, &load->host_wait, batch);
	host_wait_cancel(cache, &load->host_wait);
	return -ECANCELED;
}

bool fetch_advance(struct vramp_cache *cache)
{
	struct load_list *loads = &cache->courier->to_upload;
	struct load_batch batch = { 0 };
	bool progress = false;

	for (struct page_load *load = TAILQ_FIRST(loads), *next; load; load = next) {
		int ret = advance_upload(cache, load, &batch);

		next = TAILQ_NEXT(load, errand);
		if (!ret)
			continue;
		TAILQ_REMOVE(loads, load, errand);
		if (ret > 0)
			load_from_host(cache, load, &batch);
		else
			load_finish(cache, load, ret);
		progress = true;
	}
	loads_start(cache, &batch);
	return progress;
}
