// SPDX-License-Identifier: MIT
#include "cache/request.h"

#include "base/clock.h"
#include "base/numbers.h"
#include "cache/lease.h"
#include "cache/load.h"
#include "cache/order.h"
#include "cache/page.h"
#include "cache/pool.h"
#include "cache/written/courier.h"

void request_queue(struct vramp_cache *cache, struct request *request)
{
	if (!request->queued)
		TAILQ_INSERT_TAIL(&cache->levels[request->tier].waiters, request, link);
	request->queued = true;
}

void request_want_room(struct vramp_cache *cache, struct request *request)
{
	if (request->wants_room)
		return;
	request->wants_room = true;
	cache->room_wanted += request->tier == VRAMP_TIER_DEVICE;
	clean_retry(cache);
}

void request_unqueue(struct vramp_cache *cache, struct request *request)
{
	cache->room_wanted -= request->wants_room && request->tier == VRAMP_TIER_DEVICE;
	request->wants_room = false;
	if (!request->queued)
		return;
	TAILQ_REMOVE(&cache->levels[request->tier].waiters, request, link);
	request->queued = false;
	pthread_cond_broadcast(&cache->changed);
}

void requests_fail(struct vramp_cache *cache, enum vramp_tier tier, uint32_t page, int code)
{
	struct request *request;

	TAILQ_FOREACH(request, &cache->loading, link) {
		if (!request->failure->code && lease_has(request->lease, tier, page))
			error_save(request->failure, code);
	}
}

/* A reason of 0 ends the trace's stretch of waiting. */
static void note_stall(struct vramp_cache *cache, struct request *request,
		       enum vramp_trace_reason reason, uint32_t page)
{
	if (reason)
		cache_stall_begin(cache, &request->waiting);
	TRACE(cache, stall, &request->stall, reason, request->tier, page, request->owner);
}

/* One that waits for a written page, and not for room, holds up only others for such pages. */
static bool has_turn(struct vramp_cache *cache, const struct request *request)
{
	const struct request *oldest = TAILQ_FIRST(&cache->levels[request->tier].waiters);

	while (oldest && oldest->contested != NO_PAGE && !request->lease->has_written)
		oldest = TAILQ_NEXT(oldest, link);
	return !oldest || oldest == request || thread_holds_lease(cache);
}

/*
 * Pages that a schedule keeps or a policy spares are worth waiting for fences and loads, which end
 * by themselves. The second half of the time is left for loading after giving that up.
 */
static bool is_patient(struct vramp_cache *cache, const struct request *request)
{
	struct tier *tier = &cache->levels[request->tier].tier;
	const struct lease *lease = request->lease;

	return (cache->order || tier->options.policy->spares) &&
	       (cache->fence_queue_count || cache->load_count) &&
	       request->deadline > lease->since &&
	       clock_now() - lease->since < (request->deadline - lease->since) / 2 &&
	       tier_could_fit(tier, lease->pages, lease->count, RANK_HIGH) > 0;
}

/* Planning an order evicts, and so may a claim that fails. A page with no bytes would be blank. */
static int claim_pages(struct vramp_cache *cache, const struct lease *lease,
		       const struct claim *claim, struct load_batch *batch)
{
	int ret = lease->has_written ? access_check_intact(cache, lease) : 0;

	return ret ? ret
		   : loads_claim(cache, lease->tier, lease->pages, lease->count, claim, batch);
}

static int try_claim(struct vramp_cache *cache, struct request *request, struct load_batch *batch)
{
	struct claim claim = { .kind = request->kind,
			       .reach = RANK_HIGH,
			       .insist = true,
			       .hold = true,
			       .next_use = UINT64_MAX };
	const struct lease *lease = request->lease;
	bool patient;
	int ret;

	if (request->tier == VRAMP_TIER_DEVICE && request->kind != CLAIM_RESERVE)
		order_follow(cache, lease->pages, lease->count);
	ret = claim_pages(cache, lease, &claim, batch);
	if (ret != -EAGAIN)
		return ret;
	patient = is_patient(cache, request);
	while (!patient && ret == -EAGAIN && claim.reach < RANK_KEPT) {
		claim.reach++;
		ret = claim_pages(cache, lease, &claim, batch);
	}
	if (ret == -EAGAIN && !(patient && cache->fence_queue_count))
		pipeline_drop_queued(cache->pipeline);
	if (ret == -EAGAIN)
		request_want_room(cache, request);
	return ret;
}

/* What else is under way is no excuse once a lease that nobody releases is in the way too. */
static bool is_overdue(struct vramp_cache *cache, struct request *request)
{
	uint64_t now = clock_now();

	if (deadline_is_default(request->deadline) && now >= request->deadline &&
	    leases_shut_out(cache, request->lease, now - DEFAULT_TIMEOUT_MS / 2 * MILLISECOND))
		return true;
	return cache_overdue(cache, &request->deadline, &request->patience);
}

static int check_can_wait(struct vramp_cache *cache, struct request *request)
{
	struct level *level = &cache->levels[request->tier];
	const struct lease *lease = request->lease;
	int fits = level->shrinking
			   ? 1
			   : tier_could_fit(&level->tier, lease->pages, lease->count, RANK_KEPT);
	char name[PAGE_NAME_MAX];

	if (fits < 0)
		return fits;
	if (!fits)
		return explain_never_fits(cache, request->tier, lease->pages, lease->count);
	if (!is_overdue(cache, request))
		return 0;
	if (request->contested != NO_PAGE) {
		error_set("%s is being written, or is wanted for that while in use",
			  explain_page(cache, request->contested, name));
		explain_holders(cache, VRAMP_TIER_DEVICE, request->contested);
	} else {
		error_set("no room for %zu pages in the %s tier in time%s", lease->count,
			  tier_name(request->tier),
			  has_turn(cache, request) ? "" : ", behind older calls");
		explain_holders(cache, request->tier, NO_PAGE);
	}
	return expiry_code(request->deadline);
}

/* Out of the line, or it would keep the pool from its room. */
static int step_aside(struct vramp_cache *cache, struct request *request, const struct pool *pool)
{
	request_unqueue(cache, request);
	if (!cache_overdue(cache, &request->deadline, &request->patience))
		return 0;
	error_set("%s is being resized, and has found no room in time", pool->label);
	explain_holders(cache, VRAMP_TIER_DEVICE, NO_PAGE);
	return expiry_code(request->deadline);
}

static int prepare_to_wait(struct vramp_cache *cache, struct request *request)
{
	const struct pool *pool = NULL;
	int ret;

	if (request->tier == VRAMP_TIER_DEVICE)
		pool = pool_between_rooms(cache, request->lease->pages, request->lease->count);
	if (pool)
		return step_aside(cache, request, pool);
	ret = check_can_wait(cache, request);
	if (!ret)
		request_queue(cache, request);
	return ret;
}

static enum vramp_trace_reason obstacle(struct vramp_cache *cache, const struct request *request)
{
	if (request->contested != NO_PAGE)
		return VRAMP_TRACE_FOR_WRITER;
	return has_turn(cache, request) ? VRAMP_TRACE_FOR_ROOM : VRAMP_TRACE_FOR_TURN;
}

/* The keys are looked up in every round, since a waiter holds nothing and they may be forgotten. */
static int wait_for_room(struct vramp_cache *cache, struct request *request,
			 struct load_batch *batch)
{
	unsigned int round = 0;
	int ret;

	for (;;) {
		ret = device_check(cache->device);
		if (!ret && request->keys)
			ret = pages_find(cache, request->keys, request->count,
					 request->lease->pages);
		if (!ret)
			ret = access_admit(cache, request);
		if ((!ret || ret == -EAGAIN) && cache->levels[request->tier].lag) {
			budget_catch_up(cache);
			continue;
		}
		TRACE(cache, owner, request->owner);
		if (!ret)
			ret = has_turn(cache, request) ? try_claim(cache, request, batch) : -EAGAIN;
		TRACE(cache, owner, NULL);
		if (ret != -EAGAIN)
			break;
		ret = prepare_to_wait(cache, request);
		if (ret)
			break;
		note_stall(cache, request, obstacle(cache, request), request->contested);
		cache_wait(cache, request->deadline, &round);
	}
	request_unqueue(cache, request);
	return ret;
}

static int explain_late(struct vramp_cache *cache, const struct request *request, uint32_t page)
{
	char name[PAGE_NAME_MAX];

	error_set("%s was not loaded in time; the load goes on", explain_page(cache, page, name));
	return expiry_code(request->deadline);
}

static int wait_for_bytes(struct vramp_cache *cache, struct request *request)
{
	const struct tier *tier = &cache->levels[request->tier].tier;
	struct patience patience = { .only_for_loads = true };
	const struct lease *lease = request->lease;
	unsigned int round = 0;

	for (size_t i = 0; !request->failure->code;) {
		int ret;

		while (i < lease->count && tier->slots[lease->pages[i]].state == SLOT_READY)
			i++;
		if (i == lease->count)
			break;
		ret = device_check(cache->device);
		if (ret)
			return ret;
		if (cache_overdue(cache, &request->deadline, &patience))
			return explain_late(cache, request, lease->pages[i]);
		note_stall(cache, request, VRAMP_TRACE_FOR_LOAD, lease->pages[i]);
		cache_wait(cache, request->deadline, &round);
	}
	return request->failure->code ? error_restore(request->failure) : 0;
}

static int load_pages(struct vramp_cache *cache, struct request *request, struct load_batch *batch)
{
	const struct lease *lease = request->lease;
	struct error failure;
	int ret;

	failure.code = 0;
	if (batch->failure)
		error_save(&failure, batch->failure);
	request->failure = &failure;
	TAILQ_INSERT_TAIL(&cache->loading, request, link);

	loads_hurry(cache, request->tier, lease->pages, lease->count);
	loads_start(cache, batch);
	order_prefetch(cache);
	ret = wait_for_bytes(cache, request);

	TAILQ_REMOVE(&cache->loading, request, link);
	request->failure = NULL;
	return ret;
}

static int follow_uploads(struct vramp_cache *cache, struct request *request, enum stream_kind kind)
{
	struct lease *lease = request->lease;
	int ret;

	/* The usual hit finds the copy stream idle, and then need not look at its pages. */
	if (copy_stream_passed(cache->uploads, copy_stream_newest(cache->uploads)) > 0)
		return 0;
	for (size_t i = 0; i < lease->count; i++)
		lease->upload_fence =
			max_u64(lease->upload_fence, cache->pages[lease->pages[i]].fence);
	if (kind != STREAM_CALLER)
		return copy_stream_order(cache->uploads, lease->upload_fence, request->stream);
	if (copy_stream_passed(cache->uploads, lease->upload_fence) > 0)
		return 0;

	note_stall(cache, request, VRAMP_TRACE_FOR_UPLOAD, NO_PAGE);
	pthread_mutex_unlock(&cache->lock);
	ret = copy_stream_wait(cache->uploads, lease->upload_fence,
			       deadline_renew(request->deadline));
	pthread_mutex_lock(&cache->lock);
	return ret == -ETIMEDOUT ? expiry_code(request->deadline) : ret;
}

static int serve(struct vramp_cache *cache, struct request *request)
{
	struct lease *lease = request->lease;
	struct load_batch batch = { 0 };
	enum stream_kind kind;
	int ret = lease_add_stream(cache, lease, request->stream, &kind);

	if (!ret)
		ret = wait_for_room(cache, request, &batch);
	if (ret) {
		lease_recycle(cache, lease);
		return ret;
	}

	lease_begin(cache, lease);
	if (request->kind == CLAIM_RESERVE)
		return 0;
	ret = load_pages(cache, request, &batch);
	if (!ret && request->tier == VRAMP_TIER_DEVICE)
		ret = follow_uploads(cache, request, kind);
	if (!ret && lease->has_written && request->tier == VRAMP_TIER_DEVICE)
		ret = access_follow(cache, lease, request->stream, kind, request->deadline);
	if (!ret)
		ret = device_check(cache->device);
	if (!ret && lease->has_written)
		access_grant(cache, lease);
	if (ret) {
		note_stall(cache, request, 0, NO_PAGE);
		lease_end(cache, lease);
		lease_drop(cache, lease);
	}
	return ret;
}

int request_fulfil(struct vramp_cache *cache, struct request *request)
{
	bool has_room = request->kind == CLAIM_RESERVE;
	int ret = check_owner(request->owner);

	if (!ret)
		ret = check_keys(request->keys, request->count);
	if (ret)
		return ret;
	cache_settle(cache);
	ret = lease_new(cache, request->tier, request->count + has_room, request->owner,
			&request->lease);
	if (ret)
		return ret;
	request->lease->writes = request->writes;
	if (has_room)
		request->lease->pages[request->count] = request->page;
	ret = serve(cache, request);
	if (!ret && request->waiting.since)
		request->lease->granted = clock_now();
	if (request->waiting.since) {
		note_stall(cache, request, 0, NO_PAGE);
		cache_stall_end(cache, &request->waiting);
	}
	if (ret)
		TRACE(cache, failure, request->tier, ret, request->owner);
	return ret;
}
