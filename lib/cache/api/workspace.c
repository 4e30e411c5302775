// SPDX-License-Identifier: MIT
/*
 * A pass is a lease on the reservation and the pinned pages. So its work keeps them in place until
 * it has run, and closing a workspace need not wait.
 */
#include "cache/api/workspace.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/array.h"

static void init(struct workspace *workspace, struct vramp_cache *cache,
		 const struct workspace_shape *shape)
{
	uint32_t *pages = (uint32_t *)&workspace->weights[shape->weight_count];

	workspace->cache = cache;
	workspace->reservation = NO_PAGE;
	workspace->pins[VRAMP_TIER_DEVICE].pages = pages;
	workspace->pins[VRAMP_TIER_HOST].pages = pages + shape->pinned_count;
	workspace->weight_count = shape->weight_count;
	snprintf(workspace->owner, sizeof(workspace->owner), "%s", shape->owner);
	STAILQ_INIT(&workspace->waiting);
	for (size_t i = 0; i < shape->weight_count; i++)
		workspace->weights[i] =
			(struct weight){ .workspace = workspace, .page = shape->weights[i] };
}

static int check_page(struct vramp_cache *cache, const struct expected_page *expected, bool pinned)
{
	const struct slot *slot;
	uint64_t alignment;
	uint32_t page;
	int ret = weight_find(cache, expected, &page);

	if (ret || !pinned)
		return ret;
	slot = &device_tier(cache)->slots[page];
	alignment = slot->zone ? cache->pools.by_zone[slot->zone]->alignment
			       : slot_alignment(slot) * UNIT;
	if (alignment < expected->alignment)
		return fail(EINVAL,
			    "the weight '%s' needs an alignment of %" PRIu64
			    ", and its page is defined with %" PRIu64,
			    expected->name, expected->alignment, alignment);
	return 0;
}

/* The request's lease keeps the pages' places beside the reservation until they are pinned. */
static int reserve(struct workspace *workspace, const struct workspace_shape *shape,
		   struct request *request)
{
	char label[sizeof(workspace->owner) + 16];
	struct page_shape arena = { .bytes = shape->bytes,
				    .alignment = shape->alignment,
				    .kind = VRAMP_TRACE_ARENA,
				    .label = label };
	int ret = 0;

	for (size_t i = 0; !ret && i < shape->pinned_count; i++)
		ret = check_page(workspace->cache, &shape->pinned[i], true);
	for (size_t i = 0; !ret && i < shape->weight_count; i++)
		ret = shape->weights[i].name
			      ? check_page(workspace->cache, &shape->weights[i], false)
			      : 0;
	ret = ret ?: check_alignment(&arena.alignment);
	if (ret || !shape->bytes)
		return ret;
	if (shape->bytes > VRAMP_PAGE_MAX_BYTES)
		return fail(E2BIG, "an arena of %" PRIu64 " bytes passes the limit of %" PRIu64,
			    shape->bytes, VRAMP_PAGE_MAX_BYTES);
	snprintf(label, sizeof(label), "the arena of %s", workspace->owner);
	return reservation_make(workspace->cache, &arena, request, &workspace->reservation);
}

static void unreserve(struct workspace *workspace)
{
	if (workspace->reservation == NO_PAGE)
		return;
	/* Its other holds end by themselves, so it is worth waiting for. */
	tier_set_flag(device_tier(workspace->cache), workspace->reservation, SLOT_PINNED, false);
	reservation_end(workspace->cache, workspace->reservation);
}

int workspace_keep(struct workspace *workspace, struct lease *lease)
{
	struct vramp_cache *cache = workspace->cache;
	int ret;

	lease_end(cache, lease);
	ret = pins_add_own(cache, workspace->owner, lease->tier, lease->pages, lease->count);
	workspace->pins[lease->tier].count = ret ? 0 : lease->count;
	for (size_t i = 0; i < lease->count; i++)
		workspace->pins[lease->tier].pages[i] = lease->pages[i];
	lease_drop(cache, lease);
	return ret;
}

static int pin(struct workspace *workspace, const struct workspace_shape *shape,
	       struct request *request)
{
	struct vramp_cache *cache = workspace->cache;
	int ret = request_fulfil(cache, request);

	if (ret)
		return ret;
	for (size_t i = 0; i < request->count; i++)
		*shape->pinned[i].address = device_address(cache, request->lease->pages[i]);
	return workspace_keep(workspace, request->lease);
}

static int take_memory(struct workspace *workspace, const struct workspace_shape *shape,
		       const struct request *wanted)
{
	struct vramp_cache *cache = workspace->cache;
	struct request places = *wanted, pages = *wanted;
	int ret = reserve(workspace, shape, &places);

	pages.wait.deadline = deadline_renew(pages.wait.deadline);
	ret = ret ?: pin(workspace, shape, &pages);
	if (workspace->reservation != NO_PAGE) {
		workspace->base = device_address(cache, workspace->reservation);
		lease_end(cache, places.lease);
		lease_drop(cache, places.lease);
	}
	if (ret)
		unreserve(workspace);
	return ret;
}

/* The pages take their places beside a wider reservation, which then makes way for the real one. */
static int take_memory_and_spare(struct workspace *workspace, const struct workspace_shape *shape,
				 const struct request *pages)
{
	struct workspace_shape wide = *shape;
	struct request places = *pages;
	int ret;

	wide.bytes += min_u64(shape->spare_bytes, VRAMP_PAGE_MAX_BYTES + 1);
	ret = reserve(workspace, &wide, &places);
	if (ret)
		return ret;
	unreserve(workspace);
	workspace->reservation = NO_PAGE;
	ret = take_memory(workspace, shape, pages);
	lease_end(workspace->cache, places.lease);
	lease_drop(workspace->cache, places.lease);
	return ret;
}

int workspace_open(struct vramp_cache *cache, const struct workspace_shape *shape,
		   uint32_t timeout_ms, struct workspace **opened)
{
	SCOPED_ARRAYS(arrays);
	SCOPED_CALL(call);
	struct vramp_key *keys = arrays_add(&arrays, shape->pinned_count, sizeof(*keys));
	struct workspace *workspace =
		calloc(1, sizeof(*workspace) + shape->weight_count * sizeof(struct weight) +
				  (shape->pinned_count + shape->weight_count) * sizeof(uint32_t));
	int ret = keys && workspace ? call_enter(&call, cache) : fail_no_memory();

	if (!ret) {
		struct request pages = { .kind = CLAIM_USE,
					 .keys = keys,
					 .count = shape->pinned_count,
					 .stream = VRAMP_NO_STREAM,
					 .wait = { .owner = workspace->owner,
						   .deadline =
							   cache_deadline(cache, timeout_ms) } };

		init(workspace, cache, shape);
		for (size_t i = 0; i < shape->pinned_count; i++)
			keys[i] = shape->pinned[i].key;
		ret = (shape->spare_bytes ? take_memory_and_spare : take_memory)(workspace, shape,
										 &pages);
	}
	if (ret) {
		free(workspace);
		return ret;
	}
	LIST_INSERT_HEAD(&cache->workspaces, workspace, link);
	*opened = workspace;
	return 0;
}

void workspace_close(struct workspace *workspace)
{
	struct vramp_cache *cache = workspace->cache;

	side_stream_close(workspace->side);
	cache_lock(cache);
	for (int tier = 0; tier < TIER_COUNT; tier++) {
		for (size_t i = 0; i < workspace->pins[tier].count; i++)
			pin_end_own(cache, workspace->owner, tier, workspace->pins[tier].pages[i]);
	}
	cache_notify(cache);
	LIST_REMOVE(workspace, link);
	weights_cancel(workspace);
	weights_release_copies(workspace);
	unreserve(workspace);
	workspace->closed = true;
	if (!workspace->loading)
		free(workspace);
	cache_unlock(cache);
}

/* A pass stays on the stream that it began on. */
int workspace_check_thread(const struct workspace *workspace)
{
	if (workspace->kind == STREAM_PER_THREAD &&
	    !pthread_equal(workspace->thread, pthread_self()))
		return fail(EPERM, "the run is on another thread's default stream");
	return 0;
}

static int enter_pass(struct call *call, const struct workspace *workspace)
{
	enum stream_kind kind;
	int ret =
		workspace_check_thread(workspace)
			?: device_stream_check(workspace->cache->device, workspace->stream, &kind);

	return ret ?: call_enter(call, workspace->cache);
}

int workspace_follow(struct workspace *workspace, uint64_t stream, enum stream_kind kind,
		     bool afresh)
{
	struct vramp_cache *cache = workspace->cache;
	struct wait wait = { .deadline = cache_deadline(cache, workspace->timeout_ms) };
	bool same_stream =
		stream == workspace->stream && !workspace->has_strayed &&
		(kind != STREAM_PER_THREAD || pthread_equal(workspace->thread, pthread_self()));
	uint32_t arena = workspace->reservation;
	int ret = 0;

	cache_settle(cache);
	/* Beside its own and its loads', the holds are those of passes whose work has not run. */
	while (!ret && arena != NO_PAGE &&
	       ((afresh && workspace->loading) ||
		(!same_stream && device_tier(cache)->slots[arena].holds > 1 + workspace->loading)))
		ret = cache_wait(cache, &wait);
	if (wait.expired) {
		error_set("the last pass of %s did not finish in time", workspace->owner);
		explain_holders(cache, VRAMP_TIER_DEVICE, arena);
	}
	if (ret)
		return ret;
	workspace->stream = stream;
	workspace->kind = kind;
	workspace->thread = pthread_self();
	workspace->has_strayed = false;
	return 0;
}

/* Orders a pass after the last. */
static int take_over(struct workspace *workspace, uint64_t stream, enum stream_kind kind,
		     const uint32_t *carried, size_t count)
{
	struct vramp_cache *cache = workspace->cache;
	struct wait wait = { .deadline = cache_deadline(cache, workspace->timeout_ms) };
	/* A page that was forgotten may since have been defined with other bytes. */
	bool afresh = !workspace->complete || workspace->failure.code ||
		      workspace->forgets != cache->forgets;
	int ret;

	if (afresh) {
		workspace->complete = false;
		weights_cancel(workspace);
	}
	ret = workspace_follow(workspace, stream, kind, afresh);
	if (ret || !afresh)
		return ret;
	workspace->failure.code = 0;
	workspace->forgets = cache->forgets;
	/* Uploads for the arena's last owner, or for a pass that was cut short, may be queued. */
	return wait_for_uploads(cache, &wait, copy_stream_newest(cache->engine->uploads), stream,
				kind)
		       ?: weights_start(workspace, carried, count);
}

int workspace_new_lease(struct workspace *workspace, enum vramp_tier tier, struct lease **lease)
{
	bool has_arena = tier == VRAMP_TIER_DEVICE && workspace->reservation != NO_PAGE;

	return lease_new(workspace->cache, tier, workspace->pins[tier].count + has_arena,
			 workspace->owner, lease);
}

void workspace_hold(struct workspace *workspace, struct lease *lease)
{
	const typeof(*workspace->pins) *pins = &workspace->pins[lease->tier];

	for (size_t i = 0; i < lease->count; i++) {
		lease->pages[i] = i < pins->count ? pins->pages[i] : workspace->reservation;
		tier_hold(tier_of(workspace->cache, lease->tier), lease->pages[i]);
	}
}

int workspace_begin(struct workspace *workspace, uint64_t stream, uint32_t timeout_ms,
		    const uint32_t *carried, size_t count)
{
	struct vramp_cache *cache = workspace->cache;
	enum stream_kind kind;
	struct lease *lease;
	SCOPED_CALL(call);
	int ret = call_enter(&call, cache);

	ret = ret ?: workspace_new_lease(workspace, VRAMP_TIER_DEVICE, &lease);
	if (ret)
		return ret;
	workspace->timeout_ms = timeout_ms;
	ret = lease_add_stream(cache, lease, stream, &kind)
		      ?: take_over(workspace, stream, kind, carried, count);
	if (ret) {
		lease_recycle(cache, lease);
		return ret;
	}
	workspace_hold(workspace, lease);
	workspace->lease = lease;
	lease_begin(cache, lease);
	return 0;
}

int workspace_start(struct workspace *workspace, const uint32_t *weights, size_t count)
{
	SCOPED_CALL(call);
	int ret = enter_pass(&call, workspace);

	if (ret)
		return ret;
	cache_settle(workspace->cache);
	return weights_start(workspace, weights, count);
}

/* Until its upload is queued. */
static int wait_for_weight(struct vramp_cache *cache, const struct weight *weight,
			   struct wait *wait)
{
	const struct workspace *workspace = weight->workspace;
	int ret = 0;

	wait->looks = 0;
	wait->patience.began = 0;
	while (!ret && weight->state != WEIGHT_QUEUED) {
		weights_advance(cache);
		if (workspace->failure.code)
			return error_restore(&workspace->failure);
		if (weight->state == WEIGHT_LOADING)
			transfer_hurry(cache, weight->load);
		else /* it is behind the caller's earlier steps, so its wait has yet to begin */
			wait->patience.began = 0;
		ret = cache_wait(cache, wait);
	}
	if (wait->expired && weight->state == WEIGHT_WAITING)
		error_set("the weight '%s' was not loaded in time: stream 0x%" PRIx64
			  " has not finished the earlier steps that use its place",
			  weight->page.name, workspace->stream);
	else if (wait->expired)
		error_set("the weight '%s' was not loaded in time; the load goes on",
			  weight->page.name);
	return ret;
}

int workspace_need(struct workspace *workspace, const uint32_t *weights, size_t count)
{
	struct vramp_cache *cache = workspace->cache;
	struct wait wait = { .deadline = cache_deadline(cache, workspace->timeout_ms),
			     .excuse = EXCUSE_READS,
			     .reason = VRAMP_TRACE_FOR_LOAD,
			     .page = workspace->reservation,
			     .owner = workspace->owner };
	uint64_t fence = 0;
	SCOPED_CALL(call);
	int ret = enter_pass(&call, workspace);

	if (ret)
		return ret;
	for (size_t i = 0; i < count; i++) {
		if (workspace->weights[weights[i]].state == WEIGHT_LOADING)
			transfer_hurry(cache, workspace->weights[weights[i]].load);
	}
	for (size_t i = 0; !ret && i < count; i++) {
		ret = wait_for_weight(cache, &workspace->weights[weights[i]], &wait);
		fence = max_u64(fence, workspace->weights[weights[i]].fence);
	}
	wait_end(cache, &wait);
	wait.reason = 0;
	return ret ?: wait_for_uploads(cache, &wait, fence, workspace->stream, workspace->kind);
}

int workspace_end(struct workspace *workspace, bool complete)
{
	struct vramp_cache *cache = workspace->cache;
	SCOPED_CALL(call);
	int ret = call_enter_failed(&call, cache) ?: lease_release(cache, workspace->lease);

	if (ret)
		return ret;
	workspace->complete = complete;
	if (!complete)
		weights_cancel(workspace);
	return 0;
}
