// SPDX-License-Identifier: MIT
/*
 * A pass is a lease on the reservation and the pinned pages. So its work keeps them in place until
 * it has run, and closing a workspace need not wait.
 */
#include "cache/api/workspace.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static struct workspace *allocate(struct vramp_cache *cache, const struct workspace_shape *shape)
{
	struct workspace *workspace =
		calloc(1, sizeof(*workspace) + shape->weight_count * sizeof(struct weight));
	struct vramp_key *pinned = calloc(shape->pinned_count + 1, sizeof(*pinned));

	if (!workspace || !pinned) {
		free(workspace);
		free(pinned);
		return NULL;
	}
	workspace->cache = cache;
	workspace->reservation = NO_PAGE;
	workspace->pinned = pinned;
	workspace->pinned_count = shape->pinned_count;
	workspace->weight_count = shape->weight_count;
	snprintf(workspace->owner, sizeof(workspace->owner), "%s", shape->owner);
	STAILQ_INIT(&workspace->waiting);
	for (size_t i = 0; i < shape->pinned_count; i++)
		pinned[i] = shape->pinned[i].key;
	for (size_t i = 0; i < shape->weight_count; i++)
		workspace->weights[i] =
			(struct weight){ .workspace = workspace, .page = shape->weights[i] };
	return workspace;
}

static int check_pinned(struct vramp_cache *cache, const struct expected_page *expected)
{
	const struct slot *slot;
	uint64_t alignment;
	uint32_t page;
	int ret = weight_find(cache, expected, &page);

	if (ret)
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

static int check_pages(struct vramp_cache *cache, const struct workspace_shape *shape)
{
	uint32_t page;
	int ret = 0;

	for (size_t i = 0; !ret && i < shape->pinned_count; i++)
		ret = check_pinned(cache, &shape->pinned[i]);
	for (size_t i = 0; !ret && i < shape->weight_count; i++) {
		if (shape->weights[i].name)
			ret = weight_find(cache, &shape->weights[i], &page);
	}
	return ret;
}

/* `places` keeps the pages' places beside the reservation until they are pinned. */
static int reserve(struct workspace *workspace, const struct workspace_shape *shape,
		   uint64_t deadline, struct lease **places)
{
	struct vramp_cache *cache = workspace->cache;
	char label[sizeof(workspace->owner) + 16];
	struct page_shape arena = { .bytes = shape->bytes,
				    .alignment = shape->alignment,
				    .kind = VRAMP_TRACE_ARENA,
				    .label = label };
	struct request request = { .keys = workspace->pinned,
				   .count = workspace->pinned_count,
				   .wait = { .owner = workspace->owner, .deadline = deadline } };
	int ret = check_pages(cache, shape) ?: check_alignment(&arena.alignment);

	if (ret || !shape->bytes)
		return ret;
	if (shape->bytes > VRAMP_PAGE_MAX_BYTES)
		return fail(E2BIG, "an arena of %" PRIu64 " bytes passes the limit of %" PRIu64,
			    shape->bytes, VRAMP_PAGE_MAX_BYTES);
	snprintf(label, sizeof(label), "the arena of %s", workspace->owner);
	ret = reservation_make(cache, &arena, &request, &workspace->reservation);
	if (!ret)
		*places = request.lease;
	return ret;
}

static void unreserve(struct workspace *workspace)
{
	if (workspace->reservation == NO_PAGE)
		return;
	/* Its other holds end by themselves, so it is worth waiting for. */
	tier_set_flag(device_tier(workspace->cache), workspace->reservation, SLOT_PINNED, false);
	reservation_end(workspace->cache, workspace->reservation);
}

static struct vramp_pin_options pin_options(const struct workspace *workspace, uint32_t timeout_ms)
{
	return (struct vramp_pin_options){ .size = sizeof(struct vramp_pin_options),
					   .owner = workspace->owner,
					   .stream = VRAMP_NO_STREAM,
					   .timeout_ms = timeout_ms };
}

/* What remains of a timeout that ends at the deadline. */
static uint32_t time_left(uint64_t deadline)
{
	uint64_t now = clock_now();

	if (deadline_is_default(deadline))
		return 0;
	return now < deadline ? (deadline - now) / MILLISECOND + 1 : VRAMP_NO_WAIT;
}

static int take_memory(struct workspace *workspace, const struct workspace_shape *shape,
		       uint32_t timeout_ms, uint64_t *addresses)
{
	struct vramp_cache *cache = workspace->cache;
	uint64_t deadline = cache_deadline(cache, timeout_ms);
	struct vramp_pin_options options;
	struct lease *places = NULL;
	int ret = cache_enter(cache);

	if (!ret)
		ret = cache_leave(cache, reserve(workspace, shape, deadline, &places));
	if (ret)
		return ret;
	options = pin_options(workspace, time_left(deadline));
	ret = vramp_pin(cache, workspace->pinned, workspace->pinned_count, &options, addresses);

	cache_lock(cache);
	addresses[shape->pinned_count] = places ? device_address(cache, workspace->reservation) : 0;
	if (places) {
		lease_end(cache, places);
		lease_drop(cache, places);
	}
	if (ret)
		unreserve(workspace);
	else
		LIST_INSERT_HEAD(&cache->workspaces, workspace, link);
	return cache_leave(cache, ret);
}

int workspace_open(struct vramp_cache *cache, const struct workspace_shape *shape,
		   uint32_t timeout_ms, uint64_t *addresses, struct workspace **opened)
{
	struct workspace *workspace = allocate(cache, shape);
	int ret;

	if (!workspace)
		return fail_no_memory();
	ret = take_memory(workspace, shape, timeout_ms, addresses);
	if (ret) {
		free(workspace->pinned);
		free(workspace);
		return ret;
	}
	*opened = workspace;
	return 0;
}

void workspace_close(struct workspace *workspace)
{
	struct vramp_pin_options options = pin_options(workspace, 0);
	struct vramp_cache *cache = workspace->cache;

	/* Should this fail, the device has too, or memory has run out. The cache ends the pins. */
	vramp_unpin(cache, workspace->pinned, workspace->pinned_count, &options);
	free(workspace->pinned);

	cache_lock(cache);
	LIST_REMOVE(workspace, link);
	weights_cancel(workspace);
	weights_release_copies(workspace);
	unreserve(workspace);
	workspace->closed = true;
	if (!workspace->loading)
		free(workspace);
	cache_unlock(cache);
}

static int check_stream(const struct workspace *workspace)
{
	enum stream_kind kind;

	if (workspace->kind == STREAM_PER_THREAD &&
	    !pthread_equal(workspace->thread, pthread_self()))
		return fail(EPERM, "the run is on another thread's default stream");
	return device_stream_check(workspace->cache->device, workspace->stream, &kind);
}

/* Beside its own and its loads', the holds are those of passes whose work has not run. */
static int wait_for_last_pass(struct workspace *workspace, bool its_work, bool its_loads,
			      struct wait *wait)
{
	struct vramp_cache *cache = workspace->cache;
	uint32_t arena = workspace->reservation;
	int ret = 0;

	cache_settle(cache);
	while (!ret && arena != NO_PAGE &&
	       ((its_loads && workspace->loading) ||
		(its_work && device_tier(cache)->slots[arena].holds > 1 + workspace->loading)))
		ret = cache_wait(cache, wait);
	if (wait->expired) {
		error_set("the last pass of %s did not finish in time", workspace->owner);
		explain_holders(cache, VRAMP_TIER_DEVICE, arena);
	}
	return ret;
}

static int open_lease(struct workspace *workspace, uint64_t stream, enum stream_kind *kind)
{
	struct vramp_cache *cache = workspace->cache;
	size_t count = workspace->pinned_count;
	struct lease *lease;
	int ret = lease_new(cache, VRAMP_TIER_DEVICE, count + (workspace->reservation != NO_PAGE),
			    workspace->owner, &lease);

	if (ret)
		return ret;
	ret = lease_add_stream(cache, lease, stream, kind);
	if (!ret)
		ret = pages_find(cache, workspace->pinned, count, lease->pages);
	if (ret) {
		lease_recycle(cache, lease);
		return ret;
	}
	if (workspace->reservation != NO_PAGE)
		lease->pages[count] = workspace->reservation;
	workspace->lease = lease;
	return 0;
}

static bool is_same_stream(const struct workspace *workspace, uint64_t stream,
			   enum stream_kind kind)
{
	return stream == workspace->stream &&
	       (kind != STREAM_PER_THREAD || pthread_equal(workspace->thread, pthread_self()));
}

/* A page that was forgotten may since have been defined with other bytes. */
static bool can_carry_over(const struct workspace *workspace)
{
	return workspace->complete && !workspace->failure.code &&
	       workspace->forgets == workspace->cache->forgets;
}

static int take_over(struct workspace *workspace, uint64_t stream, enum stream_kind kind,
		     const uint32_t *carried, size_t count)
{
	struct vramp_cache *cache = workspace->cache;
	struct wait wait = { .deadline = cache_deadline(cache, workspace->timeout_ms) };
	bool afresh = !can_carry_over(workspace);
	int ret;

	if (afresh) {
		workspace->complete = false;
		weights_cancel(workspace);
	}
	ret = wait_for_last_pass(workspace, !is_same_stream(workspace, stream, kind), afresh,
				 &wait);
	if (ret)
		return ret;
	workspace->stream = stream;
	workspace->kind = kind;
	workspace->thread = pthread_self();
	if (!afresh)
		return 0;
	workspace->failure.code = 0;
	workspace->forgets = cache->forgets;
	/* Uploads for the arena's last owner, or for a pass that was cut short, may be queued. */
	return wait_for_uploads(cache, &wait, copy_stream_newest(cache->engine->uploads), stream,
				kind)
		       ?: weights_start(workspace, carried, count);
}

int workspace_begin(struct workspace *workspace, uint64_t stream, uint32_t timeout_ms,
		    const uint32_t *carried, size_t count)
{
	struct vramp_cache *cache = workspace->cache;
	enum stream_kind kind;
	int ret = cache_enter(cache);

	if (ret)
		return ret;
	workspace->timeout_ms = timeout_ms;
	ret = open_lease(workspace, stream, &kind);
	if (ret)
		return cache_leave(cache, ret);
	ret = take_over(workspace, stream, kind, carried, count);
	if (ret) {
		lease_recycle(cache, workspace->lease);
		return cache_leave(cache, ret);
	}
	for (size_t i = 0; i < workspace->lease->count; i++)
		tier_hold(device_tier(cache), workspace->lease->pages[i]);
	lease_begin(cache, workspace->lease);
	return cache_leave(cache, 0);
}

int workspace_check(const struct workspace *workspace)
{
	return device_check(workspace->cache->device);
}

int workspace_start(struct workspace *workspace, const uint32_t *weights, size_t count)
{
	int ret = check_stream(workspace) ?: cache_enter(workspace->cache);

	if (ret)
		return ret;
	cache_settle(workspace->cache);
	return cache_leave(workspace->cache, weights_start(workspace, weights, count));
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
	int ret = check_stream(workspace) ?: cache_enter(cache);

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
	return cache_leave(
		cache,
		ret ?: wait_for_uploads(cache, &wait, fence, workspace->stream, workspace->kind));
}

int workspace_end(struct workspace *workspace, bool complete)
{
	struct vramp_cache *cache = workspace->cache;
	int ret = cache_enter_failed(cache);

	if (ret)
		return ret;
	ret = lease_release(cache, workspace->lease);
	if (ret)
		return cache_leave(cache, ret);
	workspace->complete = complete;
	if (!complete)
		weights_cancel(workspace);
	return cache_leave(cache, 0);
}
