// SPDX-License-Identifier: MIT
#include "cache/delivery.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/numbers.h"
#include "cache/load.h"
#include "cache/page.h"
#include "cache/recorder.h"
#include "cache/request.h"
#include "cache/written/written.h"

/* Uploads from the host tier share a fence up to this size: whoever needs one waits for all. */
#define BATCH_BYTES (4 * MIB)

int find_expected(struct vramp_cache *cache, const struct expected_page *expected, uint32_t *page)
{
	int ret = pages_find(cache, &expected->key, 1, page);

	if (ret)
		return fail(-ret, "the weight '%s': %s", expected->name, vramp_error_message());
	if (page_bytes(cache, *page) != expected->bytes)
		return fail(EINVAL,
			    "the weight '%s' has %" PRIu64 " bytes in the graph, and %" PRIu64
			    " in its page",
			    expected->name, expected->bytes, page_bytes(cache, *page));
	if (!written_of(cache, *page))
		return 0;
	if (!written_of(cache, *page)->sealed)
		return fail(EINVAL, "the weight '%s' could still be written: seal its page",
			    expected->name);
	return written_check_bytes(cache, written_of(cache, *page));
}

/*
 * A loop that does not fit the host tier would miss every time. Kept pages do not evict each other,
 * so those that came first stay. The pages of an order have its roles.
 */
static void set_host_role(struct vramp_cache *cache, uint32_t page, enum role role)
{
	if (cache->pages[page].position == NO_POSITION &&
	    host_tier(cache)->slots[page].role != role)
		tier_set_role(host_tier(cache), page, role);
}

void deliveries_release_copies(struct workspace *workspace)
{
	for (size_t i = 0; i < workspace->delivery_count; i++) {
		const struct expected_page *expected = &workspace->deliveries[i].page;
		uint32_t page =
			expected->name ? keys_find(&workspace->cache->keys, expected->key) : NO_ID;

		if (page != NO_ID)
			set_host_role(workspace->cache, page, ROLE_NONE);
	}
}

static void note_failure(struct delivery *delivery, int status)
{
	struct workspace *workspace = delivery->workspace;

	delivery->state = DELIVERY_NONE;
	if (!workspace->failure.code)
		error_save(&workspace->failure, status);
	pthread_cond_broadcast(&workspace->cache->changed);
}

void delivery_finish(struct delivery *delivery, uint64_t fence, int status)
{
	struct workspace *workspace = delivery->workspace;
	struct vramp_cache *cache = workspace->cache;

	delivery->state = DELIVERY_QUEUED;
	delivery->fence = fence;
	if (status)
		note_failure(delivery, status);
	else
		cache->counters.bytes_uploaded += delivery->page.bytes;
	tier_unhold(device_tier(cache), workspace->room);
	if (--workspace->loading || !workspace->closed)
		return;
	free(workspace);
	pages_sweep(cache);
}

static void load(struct delivery *delivery, struct load_batch *batch)
{
	struct workspace *workspace = delivery->workspace;
	struct vramp_cache *cache = workspace->cache;
	uint64_t address = device_address(cache, workspace->room) + delivery->page.offset;
	uint32_t page;
	int ret = find_expected(cache, &delivery->page, &page);

	/* First, since a load that cannot start finishes at once. */
	delivery->state = DELIVERY_LOADING;
	workspace->loading++;
	tier_hold(device_tier(cache), workspace->room);
	if (!ret) {
		set_host_role(cache, page, ROLE_KEPT);
		ret = loads_deliver(cache, page, address, delivery, batch);
	}
	if (ret)
		delivery_finish(delivery, 0, ret);
}

static struct delivery *take_first(struct workspace *workspace)
{
	struct delivery *delivery = STAILQ_FIRST(&workspace->waiting);

	STAILQ_REMOVE_HEAD(&workspace->waiting, link);
	if (delivery->gate)
		event_recycle(workspace->cache->device, delivery->gate);
	return delivery;
}

void deliveries_cancel(struct workspace *workspace)
{
	while (!STAILQ_EMPTY(&workspace->waiting))
		take_first(workspace)->state = DELIVERY_NONE;
}

/* Returns the bytes of the batch. A gate that cannot be read has failed the device. */
static uint64_t load_ready(struct workspace *workspace, struct load_batch *batch, uint64_t bytes)
{
	struct delivery *delivery;

	while (bytes < BATCH_BYTES && (delivery = STAILQ_FIRST(&workspace->waiting))) {
		int passed =
			delivery->gate ? event_passed(workspace->cache->device, delivery->gate) : 1;

		if (passed < 0)
			deliveries_cancel(workspace);
		if (passed <= 0)
			break;
		load(take_first(workspace), batch);
		bytes += delivery->page.bytes;
	}
	return bytes;
}

bool deliveries_advance(struct vramp_cache *cache)
{
	uint64_t bytes;
	bool waiting;

	do {
		struct load_batch batch = { 0 };
		struct workspace *workspace;

		bytes = 0;
		waiting = false;
		LIST_FOREACH(workspace, &cache->workspaces, link) {
			bytes = load_ready(workspace, &batch, bytes);
			waiting |= !STAILQ_EMPTY(&workspace->waiting);
		}
		loads_start(cache, &batch);
	} while (bytes >= BATCH_BYTES);
	return waiting;
}

int deliveries_start(struct workspace *workspace, const uint32_t *indexes, size_t count)
{
	struct vramp_cache *cache = workspace->cache;
	struct event *gate = NULL;

	if (count && workspace->kind != STREAM_CALLER) {
		int ret = event_record(cache->device, workspace->stream, &gate);

		if (ret)
			return ret;
	}
	for (size_t i = 0; i < count; i++) {
		struct delivery *delivery = &workspace->deliveries[indexes[i]];

		delivery->state = DELIVERY_WAITING;
		delivery->gate = i ? NULL : gate;
		STAILQ_INSERT_TAIL(&workspace->waiting, delivery, link);
	}
	/* A gate tells nobody when it passes, so the worker polls it. */
	if (count && deliveries_advance(cache))
		pipeline_kick(cache->pipeline);
	return 0;
}

static int explain_late(const struct delivery *delivery, uint64_t deadline)
{
	if (delivery->state == DELIVERY_WAITING)
		error_set("the weight '%s' was not loaded in time: stream 0x%" PRIx64
			  " has not finished the earlier steps that use its place",
			  delivery->page.name, delivery->workspace->stream);
	else
		error_set("the weight '%s' was not loaded in time; the load goes on",
			  delivery->page.name);
	return expiry_code(deadline);
}

static int wait_for(const struct delivery *delivery, uint64_t deadline)
{
	struct workspace *workspace = delivery->workspace;
	struct vramp_cache *cache = workspace->cache;
	struct patience patience = { .only_for_loads = true };
	struct waiting_call waiting = { 0 };
	struct stall stall = { 0 };
	unsigned int round = 0;
	int ret = 0;

	deliveries_advance(cache);
	while (!ret && delivery->state != DELIVERY_QUEUED) {
		ret = device_check(cache->device);
		if (!ret && workspace->failure.code)
			ret = error_restore(&workspace->failure);
		/* Its gate is behind the caller's earlier steps, so its wait has yet to begin. */
		if (delivery->state == DELIVERY_WAITING)
			patience.began = 0;
		if (!ret && cache_overdue(cache, &deadline, &patience))
			ret = explain_late(delivery, deadline);
		if (ret)
			break;
		cache_stall_begin(cache, &waiting);
		TRACE(cache, stall, &stall, VRAMP_TRACE_FOR_LOAD, VRAMP_TIER_DEVICE,
		      workspace->room, workspace->owner);
		cache_wait(cache, deadline, &round);
	}
	TRACE(cache, stall, &stall, 0, VRAMP_TIER_DEVICE, NO_PAGE, workspace->owner);
	cache_stall_end(cache, &waiting);
	return ret;
}

int deliveries_wait(struct workspace *workspace, const uint32_t *indexes, size_t count,
		    uint64_t deadline, uint64_t *fence)
{
	int ret = 0;

	*fence = 0;
	for (size_t i = 0; !ret && i < count; i++) {
		const struct delivery *delivery = &workspace->deliveries[indexes[i]];

		if (delivery->state != DELIVERY_QUEUED)
			ret = wait_for(delivery, deadline);
		*fence = max_u64(*fence, delivery->fence);
	}
	return ret;
}
