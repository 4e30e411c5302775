// SPDX-License-Identifier: MIT
/* A request's way into a tier: its turn, room, the bytes, and the order of its stream. */
#include "cache/admit/written/written.h"

/* One that waits for a written page, and not for room, holds up only others for such pages. */
static bool has_turn(struct vramp_cache *cache, const struct request *request)
{
	const struct request *oldest = TAILQ_FIRST(&cache->levels[request->wait.tier].waiters);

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
	struct tier *tier = tier_of(cache, request->wait.tier);
	const struct lease *lease = request->lease;

	return (cache->order || tier->options.policy->spares) &&
	       (!TAILQ_EMPTY(&cache->leases.released) || cache->loads.count) &&
	       request->wait.deadline > lease->since &&
	       clock_now() - lease->since < (request->wait.deadline - lease->since) / 2 &&
	       tier_could_fit(tier, lease->pages, lease->count, RANK_HIGH) > 0;
}

/* Planning an order evicts, and so may a claim that fails. A page with no bytes would be blank. */
static int claim_pages(struct vramp_cache *cache, const struct lease *lease,
		       const struct claim *claim)
{
	int ret = lease->has_written ? access_check_intact(cache, lease) : 0;

	return ret ?: loads_claim(cache, lease->tier, lease->pages, lease->count, claim);
}

static int try_claim(struct vramp_cache *cache, struct request *request)
{
	struct claim claim = { .kind = request->kind,
			       .reach = RANK_HIGH,
			       .insist = true,
			       .hold = true,
			       .for_pin = request->pins,
			       .next_use = UINT64_MAX };
	const struct lease *lease = request->lease;
	bool patient;
	int ret;

	/* A phase is pinned while it streams, and following that would skip its prefetches. */
	if (lease->tier == VRAMP_TIER_DEVICE && request->kind != CLAIM_RESERVE &&
	    !(request->pins && cache->phases.company.is_present))
		order_follow(cache, lease->pages, lease->count);
	ret = request->lies_low ? budget_place_low(cache, request->page) : 0;
	if (!ret || ret == -EAGAIN)
		ret = claim_pages(cache, lease, &claim);
	if (ret != -EAGAIN)
		return ret;
	patient = is_patient(cache, request);
	while (!patient && ret == -EAGAIN && claim.reach < RANK_KEPT) {
		claim.reach++;
		ret = claim_pages(cache, lease, &claim);
	}
	if (ret == -EAGAIN && !(patient && !TAILQ_EMPTY(&cache->leases.released)))
		transfers_drop_prefetches(cache);
	if (ret == -EAGAIN)
		request_want_room(cache, request);
	return ret;
}

static int check_could_fit(struct vramp_cache *cache, const struct lease *lease)
{
	int fits = cache->levels[lease->tier].shrinking
			   ? 1
			   : tier_could_fit(tier_of(cache, lease->tier), lease->pages, lease->count,
					    RANK_KEPT);

	if (fits < 0)
		return fits;
	return fits ? 0 : explain_never_fits(cache, lease->tier, lease->pages, lease->count);
}

static void explain_no_room(struct vramp_cache *cache, const struct request *request)
{
	const struct lease *lease = request->lease;
	char name[PAGE_NAME_MAX];

	if (request->contested != NO_PAGE) {
		error_set("%s is being written, or is wanted for that while in use",
			  explain_page(cache, request->contested, name));
		explain_holders(cache, VRAMP_TIER_DEVICE, request->contested);
	} else {
		error_set("no room for %zu pages in the %s tier in time%s", lease->count,
			  tier_name(lease->tier),
			  has_turn(cache, request) ? "" : ", behind older calls");
		explain_holders(cache, lease->tier, NO_PAGE);
	}
}

static int wait_in_line(struct vramp_cache *cache, struct request *request)
{
	const struct lease *lease = request->lease;
	struct wait *wait = &request->wait;
	uint64_t now = clock_now();
	int ret;

	wait->page = request->contested;
	wait->reason = request->contested != NO_PAGE ? VRAMP_TRACE_FOR_WRITER
		       : has_turn(cache, request)    ? VRAMP_TRACE_FOR_ROOM
						     : VRAMP_TRACE_FOR_TURN;
	/* Out of the line, or it would keep the pool from its new place. */
	if (lease->tier == VRAMP_TIER_DEVICE &&
	    pool_being_resized(cache, lease->pages, lease->count)) {
		struct pool pool = *pool_being_resized(cache, lease->pages, lease->count);

		request_unqueue(cache, request);
		ret = cache_wait(cache, wait);
		if (wait->expired) {
			error_set("%s is being resized, and has found no room in time", pool.label);
			explain_holders(cache, VRAMP_TIER_DEVICE, NO_PAGE);
		}
		return ret;
	}
	ret = check_could_fit(cache, lease);
	if (ret)
		return ret;
	if (lease->tier == VRAMP_TIER_HOST && wait_for_staging(cache))
		return 0;
	request_queue(cache, request);
	wait->needs_moves = lease->tier == VRAMP_TIER_DEVICE && request->contested == NO_PAGE;
	/* What else is under way is no excuse once a lease that nobody releases is in the way too.
	 */
	if (deadline_is_default(wait->deadline) && now >= wait->deadline &&
	    leases_shut_out(cache, lease, now - DEFAULT_TIMEOUT_MS / 2 * MILLISECOND))
		wait->excuse = EXCUSE_NONE;
	ret = cache_wait(cache, wait);
	if (wait->expired)
		explain_no_room(cache, request);
	return ret;
}

/* The keys are looked up in every round, since a waiter holds nothing and they may be forgotten. */
static int wait_for_room(struct vramp_cache *cache, struct request *request)
{
	const struct level *level = &cache->levels[request->wait.tier];
	int ret;

	do {
		cache_settle(cache); /* or a load that has been dropped would be joined */
		ret = device_check(cache->device);
		if (!ret && request->keys)
			ret = pages_find(cache, request->keys, request->count,
					 request->lease->pages);
		ret = ret ?: access_admit(cache, request);
		if ((!ret || ret == -EAGAIN) && level->lag) {
			budget_catch_up(cache, request->wait.tier);
			ret = level->lag ? cache_wait(cache, &request->wait) : 0;
			if (request->wait.expired)
				explain_no_room(cache, request);
			continue;
		}
		TRACE(cache, owner, request->wait.owner);
		ret = ret ?: has_turn(cache, request) ? try_claim(cache, request) : -EAGAIN;
		TRACE(cache, owner, NULL);
		if (ret != -EAGAIN)
			break;
		ret = wait_in_line(cache, request);
	} while (!ret);
	request_unqueue(cache, request);
	return ret;
}

/* Its upload may only be queued. */
static bool is_in_place(struct vramp_cache *cache, const struct lease *lease, size_t position)
{
	const struct slot *slot = &tier_of(cache, lease->tier)->slots[lease->pages[position]];

	return slot->state == SLOT_READY && !(slot->flags & SLOT_MOVING);
}

static size_t first_missing(struct vramp_cache *cache, const struct lease *lease, size_t from)
{
	while (from < lease->count && is_in_place(cache, lease, from))
		from++;
	return from;
}

/* A hit never gets here, so it neither makes nor waits for the copies of others. */
static void start_loads(struct vramp_cache *cache, struct lease *lease)
{
	lease->is_loading = true;
	loads_hurry(cache, lease->tier, lease->pages, lease->count);
	cache_advance(cache, PRIORITY_DEMAND);
}

static int load_result(const struct lease *lease)
{
	if (!lease->status)
		return 0;
	return lease->failure ? error_restore(lease->failure) : fail_no_memory();
}

/* Once it has a handle, another thread may release it meanwhile. */
static int wait_for_bytes(struct vramp_cache *cache, struct lease *lease, struct wait *wait)
{
	uint64_t handle = lease->handle;
	char name[PAGE_NAME_MAX];
	size_t missing = 0;
	int ret = 0;

	cache->loads.waiters++;
	wait->excuse = EXCUSE_READS;
	wait->patience = (struct patience){ 0 };
	wait->looks = 0;
	wait->reason = VRAMP_TRACE_FOR_LOAD;
	while (!ret && lease->handle == handle && !lease->status &&
	       (missing = first_missing(cache, lease, missing)) < lease->count) {
		wait->page = lease->pages[missing];
		wait->needs_moves = lease->tier == VRAMP_TIER_DEVICE &&
				    device_tier(cache)->slots[wait->page].flags & SLOT_MOVING;
		ret = cache_wait(cache, wait);
	}
	cache->loads.waiters--;
	if (lease->handle != handle)
		return fail(EBADF, "the lease was released meanwhile");
	if (wait->expired) {
		error_set("%s was not loaded in time; the load goes on",
			  explain_page(cache, wait->page, name));
		explain_demotion(cache, wait->page);
	}
	return load_result(lease) ?: ret;
}

/* After its uploads, and after the released leases that conflict. */
static int order_stream(struct vramp_cache *cache, struct lease *lease, struct wait *wait,
			uint64_t stream, enum stream_kind kind)
{
	uint64_t handle = lease->handle;
	int ret = lease->upload_fence
			  ? wait_for_uploads(cache, wait, lease->upload_fence, stream, kind)
			  : 0;

	wait->excuse = EXCUSE_WORK;
	wait->needs_moves = false;
	wait->patience.began = 0;
	while (!ret && lease->handle == handle) {
		ret = lease->has_written ? access_follow(cache, lease, stream, kind) : 0;
		if (ret != -EAGAIN)
			return ret;
		wait->reason = 0;
		ret = cache_wait(cache, wait);
		if (wait->expired) {
			error_set("earlier work on a written page did not finish in time");
			explain_holders(cache, VRAMP_TIER_DEVICE, NO_PAGE);
		}
	}
	return ret ?: fail(EBADF, "the lease was released meanwhile");
}

int lease_complete(struct vramp_cache *cache, struct lease *lease, struct wait *wait,
		   uint64_t stream, enum stream_kind kind)
{
	struct copy_stream *uploads = cache->engine->uploads;
	int ret = lease->is_loading ? wait_for_bytes(cache, lease, wait) : 0;

	if (ret || lease->tier != VRAMP_TIER_DEVICE)
		return ret;
	lease->is_loading = false;
	/* The usual hit finds the stream idle, and then need not look at its pages. */
	if (copy_stream_passed(uploads, copy_stream_newest(uploads)) <= 0) {
		for (size_t i = 0; i < lease->count; i++)
			lease->upload_fence =
				max_u64(lease->upload_fence, cache->pages[lease->pages[i]].fence);
	}
	wait->reason = VRAMP_TRACE_FOR_UPLOAD;
	wait->page = NO_PAGE;
	if (lease->upload_fence || lease->has_written)
		ret = order_stream(cache, lease, wait, stream, kind);
	return ret ?: device_check(cache->device);
}

/* Fences pass in order, so the driver is asked about few of them. */
static void mark_loading(struct vramp_cache *cache, const struct lease *lease, uint8_t *loading)
{
	uint64_t unpassed = UINT64_MAX;

	for (size_t i = 0; i < lease->count; i++) {
		uint64_t fence = cache->pages[lease->pages[i]].fence;
		bool is_queued = is_in_place(cache, lease, i);

		if (is_queued && fence < unpassed &&
		    copy_stream_passed(cache->engine->uploads, fence) <= 0)
			unpassed = fence;
		loading[i] = !is_queued || fence >= unpassed;
	}
}

static int complete(struct vramp_cache *cache, struct request *request, enum stream_kind kind)
{
	struct lease *lease = request->lease;
	int ret = 0;

	if (first_missing(cache, lease, 0) < lease->count)
		start_loads(cache, lease);
	order_prefetch(cache);
	/* A written page may have to follow other streams too. */
	if (!request->loading || lease->has_written)
		ret = lease_complete(cache, lease, &request->wait, request->stream, kind);
	if (ret || !request->loading)
		return ret;
	mark_loading(cache, lease, request->loading);
	return load_result(lease) ?: device_check(cache->device);
}

static int serve(struct vramp_cache *cache, struct request *request)
{
	struct lease *lease = request->lease;
	enum stream_kind kind;
	int ret = lease_add_stream(cache, lease, request->stream, &kind)
			  ?: wait_for_room(cache, request);

	if (ret) {
		lease_recycle(cache, lease);
		return ret;
	}
	lease_begin(cache, lease);
	/* A reservation has no load that would wait for pages to leave its range. */
	ret = request->kind == CLAIM_RESERVE ? wait_for_moves(cache, &request->wait)
					     : complete(cache, request, kind);
	if (ret) {
		wait_end(cache, &request->wait);
		lease_end(cache, lease);
		lease_drop(cache, lease);
	} else if (lease->has_written && request->kind != CLAIM_RESERVE) {
		access_grant(cache, lease);
	}
	return ret;
}

int request_fulfil(struct vramp_cache *cache, struct request *request)
{
	bool reserves = request->kind == CLAIM_RESERVE;
	struct wait *wait = &request->wait;
	int ret;

	ret = lease_new(cache, wait->tier, request->count + reserves, wait->owner, &request->lease);
	if (ret)
		return ret;
	request->lease->writes = request->writes;
	if (reserves)
		request->lease->pages[request->count] = request->page;
	ret = serve(cache, request);
	if (wait_end(cache, wait) && !ret)
		request->lease->granted = clock_now();
	if (ret)
		TRACE(cache, failure, wait->tier, ret, wait->owner);
	return ret;
}

int reservation_make(struct vramp_cache *cache, const struct page_shape *shape,
		     struct request *request, uint32_t *page)
{
	struct level *level = &cache->levels[VRAMP_TIER_DEVICE];
	uint64_t shares[TIER_COUNT] = { align_up(max_u64(shape->bytes, 1), UNIT) / UNIT +
					shape->alignment / UNIT - 1 };
	int ret = budget_cover(cache, shares);

	request->kind = CLAIM_RESERVE;
	request->stream = VRAMP_NO_STREAM;
	if (!ret)
		ret = page_create(cache, shape, NULL, &request->page);
	if (ret)
		return ret;
	level->defined += shares[VRAMP_TIER_DEVICE];
	ret = request_fulfil(cache, request);
	if (ret) {
		level->defined -= shares[VRAMP_TIER_DEVICE];
		page_remove(cache, request->page);
		return ret;
	}
	request->lease->count--; /* the reservation keeps that hold */
	level->own_holds++;
	*page = request->page;
	tier_set_flag(&level->tier, *page, SLOT_PINNED, true);
	level->fixed += level->tier.slots[*page].size;
	order_restart(cache);
	cache_notify(cache);
	return 0;
}

void reservation_end(struct vramp_cache *cache, uint32_t page)
{
	struct level *level = &cache->levels[VRAMP_TIER_DEVICE];
	const struct slot *slot = &level->tier.slots[page];

	level->defined -= slot->size + slot_alignment(slot) - 1;
	level->fixed -= slot->size;
	level->own_holds--;
	tier_unhold(&level->tier, page);
	page_remove(cache, page);
	order_restart(cache);
	cache_notify(cache);
}
