// SPDX-License-Identifier: MIT
#include "cache/load.h"

#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "cache/delivery.h"
#include "cache/group.h"
#include "cache/move.h"
#include "cache/order.h"
#include "cache/page.h"
#include "cache/recorder.h"
#include "cache/request.h"
#include "cache/written/courier.h"

/* Copies handed to the copy stream at once. The first upload starts while the rest are being
 * listed. */
#define COPIES_PER_CALL 512

static struct page_load *owner_of(struct load *load)
{
	return (struct page_load *)load;
}

static void chain_append(struct load_chain *chain, struct load *load)
{
	load->next = NULL;
	if (chain->last)
		chain->last->next = load;
	else
		chain->first = load;
	chain->last = load;
}

static void note_host_peak(struct vramp_cache *cache)
{
	cache->counters.peak_host_bytes =
		max_u64(cache->counters.peak_host_bytes,
			host_tier(cache)->zones[0]->used * UNIT + cache->staging_bytes);
}

static struct page_load *new_load(struct vramp_cache *cache, uint32_t page)
{
	struct page_load *load = calloc(1, sizeof(*load));

	if (!load)
		return NULL;
	load->page = page;
	load->bytes = page_bytes(cache, page);
	TAILQ_INSERT_TAIL(&cache->loads, load, link);
	cache->load_count++;
	cache->loading_bytes += load->bytes;
	cache->pages[page].loads++;
	TRACE(cache, load_begin, load);
	return load;
}

/* The slot is filling. */
static void set_target(struct vramp_cache *cache, struct page_load *load, enum vramp_tier tier)
{
	load->fills[tier] = true;
	tier_hold(&cache->levels[tier].tier, load->page);
	if (tier == VRAMP_TIER_DEVICE) {
		load->load.device = device_address(cache, load->page);
		cache->pages[load->page].load = load;
	} else {
		load->load.host = host_pointer(host_address(cache, load->page));
		note_host_peak(cache);
	}
}

/* Gives a page that passes by a place in the host tier, if one can be had at once. */
static bool claim_host_copy(struct vramp_cache *cache, uint32_t page, enum claim_kind kind)
{
	struct claim claim = { .kind = kind, .reach = RANK_HIGH, .next_use = UINT64_MAX };
	struct level *host = &cache->levels[VRAMP_TIER_HOST];
	bool claimed;

	if (host->tier.slots[page].state >= SLOT_FILLING || !TAILQ_EMPTY(&host->waiters))
		return false;
	claimed = !tier_claim(&host->tier, &page, 1, &claim);
	moves_make(cache, VRAMP_TIER_HOST);
	return claimed;
}

/* Not if the page will never be evicted, or if the schedule has no room for it there. */
static bool is_worth_a_host_copy(struct vramp_cache *cache, uint32_t page)
{
	const struct level *device = &cache->levels[VRAMP_TIER_DEVICE];

	if (host_tier(cache)->slots[page].role != ROLE_NONE)
		return host_tier(cache)->slots[page].role == ROLE_KEPT;
	return device->tier.slots[page].zone || device->defined > device->tier.zones[0]->space.size;
}

void load_from_host(struct vramp_cache *cache, struct page_load *load, struct load_batch *batch)
{
	load->load.host = host_pointer(host_address(cache, load->page));
	chain_append(&batch->from_host, &load->load);
}

static bool hold_host_copy(struct vramp_cache *cache, struct page_load *load, enum claim_kind kind)
{
	struct claim claim = { .kind = kind, .hold = true, .next_use = UINT64_MAX };

	if (host_tier(cache)->slots[load->page].state != SLOT_READY ||
	    tier_claim(host_tier(cache), &load->page, 1, &claim))
		return false;
	cache->counters.host_hits++;
	return true;
}

static void take_from_source(struct vramp_cache *cache, struct page_load *load,
			     enum claim_kind kind)
{
	const struct source *source = &cache->pages[load->page].source;

	if (!load->fills[VRAMP_TIER_HOST] && is_worth_a_host_copy(cache, load->page) &&
	    claim_host_copy(cache, load->page, kind))
		set_target(cache, load, VRAMP_TIER_HOST);
	load->load.extent_count =
		source_extents(source, load->bytes, &load->extent, &load->load.extents);
	load->load.in_place = load->load.host && source_reads_in_place(source, load->bytes);
	load->in_pipeline = true;
}

/* Its first writer needs no bytes, but must follow whatever used the range before. */
static bool skip_blank(struct vramp_cache *cache, uint32_t page)
{
	const struct written *written = written_of(cache, page);

	if (!written || written->has_bytes)
		return false;
	cache->pages[page].fence = copy_stream_newest(cache->uploads);
	tier_loaded(device_tier(cache), page, true);
	return true;
}

static void route(struct vramp_cache *cache, struct page_load *load, enum claim_kind kind,
		  struct load_batch *batch)
{
	int ret;

	if (!written_of(cache, load->page)) {
		take_from_source(cache, load, kind);
		chain_append(&batch->from_source, &load->load);
		return;
	}
	ret = fetch_take(cache, load);
	if (ret) {
		batch->failure = ret;
		load_finish(cache, load, ret);
	}
}

/* Host hits are held first, so that the copies made for the other pages cannot evict them. */
static void add_loads(struct vramp_cache *cache, enum vramp_tier tier, enum claim_kind kind,
		      struct load_batch *batch)
{
	struct tier *target = &cache->levels[tier].tier;
	enum claim_kind host_kind = kind == CLAIM_USE_ONCE ? kind : CLAIM_USE;
	struct load_chain others = { 0 };

	for (size_t i = 0; i < target->load_count; i++) {
		struct page_load *load;

		if (tier == VRAMP_TIER_DEVICE && skip_blank(cache, target->loads[i]))
			continue;
		load = new_load(cache, target->loads[i]);
		if (!load) {
			batch->failure = fail_no_memory();
			tier_loaded(target, target->loads[i], false);
			continue;
		}
		set_target(cache, load, tier);
		load->wanted = load->load.urgent = kind != CLAIM_PREFETCH;
		if (tier == VRAMP_TIER_DEVICE && hold_host_copy(cache, load, host_kind))
			load_from_host(cache, load, batch);
		else
			chain_append(&others, &load->load);
	}
	for (struct load *load = others.first, *next; load; load = next) {
		next = load->next;
		route(cache, owner_of(load), host_kind, batch);
	}
}

int loads_claim(struct vramp_cache *cache, enum vramp_tier tier, const uint32_t *pages,
		size_t count, const struct claim *claim, struct load_batch *batch)
{
	int ret = tier_claim(&cache->levels[tier].tier, pages, count, claim);
	int moved = moves_make(cache, tier);

	if (!ret && moved)
		batch->failure = moved;
	if (!ret)
		add_loads(cache, tier, claim->kind, batch);
	groups_sweep(cache);
	return ret && moved ? moved : ret;
}

int loads_prefetch(struct vramp_cache *cache, enum vramp_tier tier, uint32_t page,
		   struct load_batch *batch)
{
	struct claim claim = { .kind = CLAIM_PREFETCH, .reach = RANK_HIGH, .next_use = UINT64_MAX };
	int ret;

	if (!access_may_prefetch(cache, page))
		return -ENODATA;
	if (tier == VRAMP_TIER_HOST && !fetch_has_room_ahead(cache, page))
		return -EAGAIN;
	ret = loads_claim(cache, tier, &page, 1, &claim, batch);
	if (!ret && cache->levels[tier].tier.slots[page].state < SLOT_FILLING)
		return batch->failure;
	return ret;
}

int loads_deliver(struct vramp_cache *cache, uint32_t page, uint64_t address,
		  struct delivery *delivery, struct load_batch *batch)
{
	struct page_load *load = new_load(cache, page);

	if (!load)
		return fail_no_memory();
	load->delivery = delivery;
	load->load.device = address;
	load->wanted = load->load.urgent = true;
	if (hold_host_copy(cache, load, CLAIM_USE))
		load_from_host(cache, load, batch);
	else
		route(cache, load, CLAIM_USE, batch);
	return 0;
}

int loads_claim_blank(struct vramp_cache *cache, uint32_t page)
{
	int ret = tier_claim(host_tier(cache), &page, 1, &courier_claim);

	moves_make(cache, VRAMP_TIER_HOST);
	if (ret)
		return ret;
	tier_loaded(host_tier(cache), page, true);
	note_host_peak(cache);
	return 0;
}

struct page_load *load_for_demotion(struct vramp_cache *cache, uint32_t page)
{
	const struct written *written = written_of(cache, page);
	struct page_load *load;

	if (!cache->pages[page].keyed || (written && !written->stored) ||
	    !claim_host_copy(cache, page, CLAIM_USE))
		return NULL;
	load = new_load(cache, page);
	if (load)
		set_target(cache, load, VRAMP_TIER_HOST);
	else
		tier_loaded(host_tier(cache), page, false);
	return load;
}

static void hurry(struct vramp_cache *cache, struct page_load *load)
{
	if (!load->wanted && load->in_pipeline)
		pipeline_promote(cache->pipeline, &load->load);
	load->wanted = true;
}

void loads_hurry(struct vramp_cache *cache, enum vramp_tier tier, const uint32_t *pages,
		 size_t count)
{
	const struct slot *slots = cache->levels[tier].tier.slots;
	struct page_load *load;

	if (!cache->load_count)
		return;
	if (tier == VRAMP_TIER_DEVICE) {
		for (size_t i = 0; i < count; i++) {
			if (slots[pages[i]].state == SLOT_FILLING)
				hurry(cache, cache->pages[pages[i]].load);
		}
		return;
	}
	/* A host slot does not know its load, but one with a second hold has someone waiting. */
	TAILQ_FOREACH(load, &cache->loads, link) {
		if (load->fills[tier] && slots[load->page].holds > 1)
			hurry(cache, load);
	}
}

static void report_failure(struct vramp_cache *cache, const struct page_load *load, int status)
{
	char name[PAGE_NAME_MAX];

	if (status == -ECANCELED) {
		cache->counters.prefetches_dropped++;
		return;
	}
	error_set("cannot load %s: %s", explain_page(cache, load->page, name),
		  vramp_error_message());
	/* A dead disk fails thousands of loads alike. A page that a store lacks is only a miss. */
	if (status != -ENOENT && is_power_of_two(++cache->counters.failed_loads))
		log_message(&cache->logger, VRAMP_LOG_ERROR, "%s", vramp_error_message());
	for (int tier = 0; tier < TIER_COUNT; tier++) {
		if (load->fills[tier])
			requests_fail(cache, tier, load->page, status);
	}
	if (cache->courier && load->fills[VRAMP_TIER_HOST])
		host_waits_fail(cache, load->page, status);
}

void load_finish(struct vramp_cache *cache, struct page_load *load, int status)
{
	uint32_t page = load->page;

	TAILQ_REMOVE(&cache->loads, load, link);
	cache->load_count--;
	cache->loading_bytes -= load->bytes;
	cache->pages[page].loads--;
	if (status)
		report_failure(cache, load, status);
	else
		TRACE(cache, load_end, load);

	if (load->fills[VRAMP_TIER_HOST]) {
		tier_loaded(host_tier(cache), page, !status);
		if (!status)
			device_tier(cache)->slots[page].flags |= SLOT_NEAR;
	}
	/* Whatever takes the device range next follows this upload on the copy stream. */
	if (load->fills[VRAMP_TIER_DEVICE]) {
		cache->pages[page].fence = load->load.fence;
		cache->counters.bytes_uploaded += status ? 0 : load->bytes;
		tier_loaded(device_tier(cache), page, !status);
		tier_unhold(device_tier(cache), page);
	}
	if (load->delivery)
		delivery_finish(load->delivery, load->load.fence, status);

	if (load->load.host && load->load.fence) {
		load->draining = status && load->fills[VRAMP_TIER_HOST];
		if (load->draining)
			host_tier(cache)->slots[page].flags |= SLOT_DRAINING;
		TAILQ_INSERT_TAIL(&cache->settling, load, link);
		return;
	}
	if (load->load.host)
		tier_unhold(host_tier(cache), page);
	free(load);
}

/* Without the lock. Returns the first load that it did not take. */
static struct load *upload_some(struct copy_stream *queue, struct load *first)
{
	struct copy copies[COPIES_PER_CALL];
	struct load *end = first;
	uint64_t fence = 0;
	size_t count = 0;
	int ret;

	for (; end && count < COPIES_PER_CALL; end = end->next) {
		if (owner_of(end)->bytes)
			copies[count++] = (struct copy){ end->device, (uintptr_t)end->host,
							 owner_of(end)->bytes };
	}
	ret = count ? copy_stream_submit(queue, COPY_UPLOAD, copies, count, &fence) : 0;
	for (struct load *load = first; load != end; load = load->next) {
		load->fence = fence;
		load->status = ret;
	}
	return end;
}

void loads_start(struct vramp_cache *cache, struct load_batch *batch)
{
	struct error cause;

	if (batch->from_source.first)
		pipeline_submit(cache->pipeline, batch->from_source.first);
	if (!batch->from_host.first)
		return;

	pthread_mutex_unlock(&cache->lock);
	for (struct load *load = batch->from_host.first; load;)
		load = upload_some(cache->uploads, load);
	error_save(&cause, 0);
	pthread_mutex_lock(&cache->lock);

	for (struct load *load = batch->from_host.first, *next; load; load = next) {
		next = load->next;
		if (load->status)
			error_restore(&cause);
		load_finish(cache, owner_of(load), load->status);
	}
	pthread_cond_broadcast(&cache->changed);
}

static void resubmit(struct vramp_cache *cache, struct load *load)
{
	*load = (struct load){ .extents = load->extents,
			       .extent_count = load->extent_count,
			       .device = load->device,
			       .host = load->host,
			       .in_place = load->in_place,
			       .urgent = true };
	pipeline_submit(cache->pipeline, load);
}

void loads_finished(void *context, struct load *loads)
{
	struct vramp_cache *cache = context;

	pthread_mutex_lock(&cache->lock);
	for (struct load *load = loads, *next; load; load = next) {
		next = load->next;
		if (load->error)
			error_restore(load->error);
		else if (load->status)
			error_set("%s", strerror(-load->status));
		free(load->error);

		if (load->status == -ECANCELED && owner_of(load)->wanted &&
		    !TAILQ_EMPTY(&cache->loading))
			resubmit(cache, load);
		else
			load_finish(cache, owner_of(load), load->status);
	}
	pthread_cond_broadcast(&cache->changed);
	cache_settle(cache);
	order_prefetch(cache);
	pthread_mutex_unlock(&cache->lock);
}

int copy_has_landed(struct vramp_cache *cache, struct copy_stream *queue, uint64_t fence)
{
	return copy_stream_passed(queue, fence) > 0 ? 1 : device_check(cache->device);
}

bool loads_retire(struct vramp_cache *cache)
{
	struct page_load *load = TAILQ_FIRST(&cache->settling);
	bool retired = false;

	while (load && copy_has_landed(cache, cache->uploads, load->load.fence)) {
		struct page_load *next = TAILQ_NEXT(load, link);

		TAILQ_REMOVE(&cache->settling, load, link);
		if (load->draining)
			host_tier(cache)->slots[load->page].flags &= ~SLOT_DRAINING;
		tier_unhold(host_tier(cache), load->page);
		free(load);
		load = next;
		retired = true;
	}
	return retired;
}

void loads_destroy(struct vramp_cache *cache)
{
	for (struct page_load *load = TAILQ_FIRST(&cache->settling), *next; load; load = next) {
		next = TAILQ_NEXT(load, link);
		free(load);
	}
}
