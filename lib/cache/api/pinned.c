// SPDX-License-Identifier: MIT
/*
 * The pins alone keep everything in place while the workspace is open. So a pass needs no lease
 * until it ends, and one that was only captured needs none.
 */
#include "cache/api/pinned.h"

#include "base/array.h"

/* What the engine has under way for the arena would be ordered against no graph. */
static int quiesce(struct workspace *workspace, uint64_t deadline)
{
	struct vramp_cache *cache = workspace->cache;
	struct wait wait = { .deadline = deadline, .excuse = EXCUSE_READS };
	int ret = 0;

	workspace->complete = false;
	weights_cancel(workspace);
	while (!ret && workspace->loading)
		ret = cache_wait(cache, &wait);
	ret = ret
		      ?: wait_for_uploads(cache, &wait, copy_stream_newest(cache->engine->uploads),
					  0, STREAM_CALLER);
	if (wait.expired)
		error_set("earlier uploads did not land in time");
	return ret;
}

static int pin_copies(struct workspace *workspace, struct vramp_key *keys, uint64_t deadline)
{
	struct vramp_cache *cache = workspace->cache;
	struct request request = {
		.kind = CLAIM_USE,
		.pins = true,
		.keys = keys,
		.stream = VRAMP_NO_STREAM,
		.wait = { .tier = VRAMP_TIER_HOST, .owner = workspace->owner, .deadline = deadline }
	};
	uint32_t page;
	int ret;

	for (size_t i = 0; i < workspace->weight_count; i++) {
		if (workspace->weights[i].page.name)
			keys[request.count++] = workspace->weights[i].page.key;
	}
	ret = budget_take(cache, VRAMP_TIER_HOST) ?: request_fulfil(cache, &request);
	if (ret == -ENOSPC)
		return fail(ENOSPC, "a graph's uploads need all that streams in the host tier: %s",
			    vramp_error_message());
	if (ret)
		return ret;
	/* Now that they are held, since one may have been defined anew during a wait. */
	for (size_t i = 0; !ret && i < workspace->weight_count; i++) {
		struct weight *weight = &workspace->weights[i];

		ret = weight->page.name ? weight_find(cache, &weight->page, &page) : 0;
		if (!ret && weight->page.name)
			weight->copy = host_address(cache, page);
	}
	if (!ret)
		return workspace_keep(workspace, request.lease);
	lease_end(cache, request.lease);
	lease_drop(cache, request.lease);
	return ret;
}

static bool streams_weights(const struct workspace *workspace)
{
	for (size_t i = 0; i < workspace->weight_count; i++) {
		if (workspace->weights[i].page.name)
			return true;
	}
	return false;
}

int workspace_pin(struct workspace *workspace, uint32_t timeout_ms)
{
	struct vramp_cache *cache = workspace->cache;
	uint64_t deadline = cache_deadline(cache, timeout_ms);
	SCOPED_ARRAYS(arrays);
	SCOPED_CALL(call);
	struct vramp_key *keys = arrays_add(&arrays, workspace->weight_count, sizeof(*keys));
	bool streams = streams_weights(workspace);
	int ret = arrays.error;

	if (!ret && streams && !workspace->side)
		ret = side_stream_open(cache->device, workspace->weight_count, &workspace->side);
	ret = ret ?: call_enter(&call, cache) ?: quiesce(workspace, deadline);
	return ret || !streams ? ret : pin_copies(workspace, keys, deadline_renew(deadline));
}

int pinned_begin(struct workspace *workspace, uint64_t stream, uint32_t timeout_ms)
{
	struct vramp_cache *cache = workspace->cache;
	enum stream_kind kind;
	uint64_t capture;
	SCOPED_CALL(call);
	int ret = device_stream_capture(cache->device, stream, &kind, &capture);

	workspace->timeout_ms = timeout_ms;
	ret = ret ?: call_enter(&call, cache) ?: workspace_follow(workspace, stream, kind, false);
	if (ret)
		return ret;
	for (size_t i = 0; i < workspace->weight_count; i++)
		workspace->weights[i].state = WEIGHT_NONE;
	if (workspace->side)
		side_stream_reset(workspace->side);
	workspace->has_run = !capture;
	workspace->captured_bytes = 0;
	return 0;
}

int pinned_enter_step(struct workspace *workspace)
{
	int ret;

	if (!workspace->side)
		return 0;
	ret = workspace_check_thread(workspace)
		      ?: side_stream_enter(workspace->side, workspace->stream,
					   &workspace->is_captured);
	workspace->has_run |= !ret && !workspace->is_captured;
	return ret;
}

int pinned_start(struct workspace *workspace, uint32_t index)
{
	workspace->weights[index].state = WEIGHT_WAITING;
	return side_stream_mark(workspace->side, index);
}

int pinned_need(struct workspace *workspace, uint32_t index, bool is_late)
{
	struct vramp_cache *cache = workspace->cache;
	struct weight *weight = &workspace->weights[index];
	struct copy copy = { workspace->base + weight->page.offset, weight->copy,
			     weight->page.bytes };
	int ret;

	if (weight->state == WEIGHT_QUEUED)
		return 0;
	ret = is_late ? side_stream_mark(workspace->side, index) : 0;
	ret = ret ?: side_stream_upload(workspace->side, index, copy);
	if (ret)
		return fail(-ret, "cannot upload the weight '%s': %s", weight->page.name,
			    vramp_error_message());
	weight->state = WEIGHT_QUEUED;
	if (workspace->is_captured) {
		workspace->captured_bytes += copy.bytes;
		return 0;
	}
	cache_lock(cache);
	cache->counters.host_hits++;
	cache->counters.bytes_uploaded += copy.bytes;
	return cache_leave(cache, 0);
}

/* Has the work on the stream so far outlast the pins in a tier, as a released lease does. */
static int cover(struct workspace *workspace, enum vramp_tier tier, uint64_t stream,
		 enum stream_kind kind, bool is_captured)
{
	struct vramp_cache *cache = workspace->cache;
	struct lease *lease;
	int ret = workspace_new_lease(workspace, tier, &lease);

	if (ret)
		return ret;
	ret = lease_cover(lease, stream, kind) ?: is_captured ? 0 : fences_record(cache, lease);
	if (ret) {
		lease_recycle(cache, lease);
		return ret;
	}
	workspace_hold(workspace, lease);
	if (is_captured) {
		lease_begin(cache, lease);
		lease_abandon(cache, lease);
	} else {
		lease_watch(cache, lease);
	}
	return 0;
}

static int cover_both(struct workspace *workspace, uint64_t stream, enum stream_kind kind,
		      bool is_captured)
{
	if (kind == STREAM_CALLER)
		return 0;
	cache_settle(workspace->cache);
	return cover(workspace, VRAMP_TIER_DEVICE, stream, kind, is_captured)
		       ?: cover(workspace, VRAMP_TIER_HOST, stream, kind, is_captured);
}

int pinned_end(struct workspace *workspace)
{
	struct vramp_cache *cache = workspace->cache;
	enum stream_kind kind;
	SCOPED_CALL(call);
	int ret = call_enter_failed(&call, cache) ?: workspace_check_thread(workspace);
	bool is_captured;

	if (ret)
		return ret;
	/* A capture that has been spoiled is no reason to keep the run open. */
	ret = device_stream_check(cache->device, workspace->stream, &kind);
	is_captured = ret == -EPERM;
	if (is_captured && !workspace->has_run)
		return 0;
	if (!ret || is_captured)
		ret = cover_both(workspace, workspace->stream, kind, is_captured);
	return device_check(cache->device) ? 0 : ret;
}

int pinned_launched(struct workspace *workspace, uint64_t stream, uint64_t bytes)
{
	struct vramp_cache *cache = workspace->cache;
	enum stream_kind kind;
	SCOPED_CALL(call);
	int ret = device_stream_check(cache->device, stream, &kind) ?: call_enter(&call, cache);

	if (ret)
		return ret;
	workspace->has_strayed |=
		kind == STREAM_PER_THREAD || (kind == STREAM_SHARED && stream != workspace->stream);
	ret = cover_both(workspace, stream, kind, false);
	cache->counters.bytes_uploaded += ret ? 0 : bytes;
	return ret;
}
