// SPDX-License-Identifier: MIT
/* <vramp/lease.h>: leases and pins. */
#include "cache/api/api.h"

int vramp_acquire(struct vramp_cache *cache, const struct vramp_key *keys, size_t count,
		  const struct vramp_acquire_options *user_options, uint64_t *handle,
		  uint64_t *addresses)
{
	struct vramp_acquire_options options;
	struct request request = { .keys = keys, .count = count };
	int ret;

	if (!handle)
		return fail(EINVAL, "the place for the lease is NULL");
	*handle = 0;
	ret = abi_read_options(&options, user_options, VRAMP_ACQUIRE_ONCE | VRAMP_ACQUIRE_WRITE);
	ret = ret ?: check_owner(options.owner) ?: check_keys(keys, count) ?: cache_enter(cache);
	if (ret)
		return ret;
	request.kind = options.flags & VRAMP_ACQUIRE_ONCE ? CLAIM_USE_ONCE : CLAIM_USE;
	request.writes = options.flags & VRAMP_ACQUIRE_WRITE;
	request.stream = options.stream;
	request.loading = options.loading;
	request.wait.owner = options.owner;
	request.wait.deadline = cache_deadline(cache, options.timeout_ms);
	ret = request_fulfil(cache, &request);
	if (ret)
		return cache_leave(cache, ret);
	if (cache->learner && request.kind == CLAIM_USE)
		learn_record(cache, request.lease->pages, count);
	*handle = lease_issue_handle(cache, request.lease);
	for (size_t i = 0; addresses && i < count; i++)
		addresses[i] = device_address(cache, request.lease->pages[i]);
	for (size_t i = 0; options.slots && i < count; i++)
		options.slots[i] = pool_slot(cache, request.lease->pages[i]);
	return cache_leave(cache, 0);
}

int vramp_lease_use(struct vramp_cache *cache, uint64_t handle, uint64_t stream)
{
	struct wait wait = { 0 };
	enum stream_kind kind;
	struct lease *lease;
	SCOPED_CALL(call);
	int ret = call_enter(&call, cache) ?: lease_find(cache, handle, &lease);

	if (ret)
		return ret;
	wait.deadline = cache_deadline(cache, 0);
	wait.owner = lease->owner;
	ret = lease_add_stream(cache, lease, stream, &kind)
		      ?: lease_complete(cache, lease, &wait, stream, kind);
	wait_end(cache, &wait);
	return ret;
}

static int release_handle(struct vramp_cache *cache, uint64_t handle, bool may_abandon)
{
	struct lease *lease;
	int ret = cache_enter_failed(cache);

	if (ret)
		return ret;
	ret = lease_find(cache, handle, &lease);
	if (ret)
		return cache_leave(cache, ret);
	ret = lease_release(cache, lease);
	if (!ret) {
		order_prefetch(cache);
		return cache_leave(cache, device_check(cache->device));
	}
	if (may_abandon)
		lease_abandon(cache, lease);
	return cache_leave(cache, may_abandon ? 0 : ret);
}

int vramp_release(struct vramp_cache *cache, uint64_t handle)
{
	return release_handle(cache, handle, false);
}

int vramp_release_later(struct vramp_cache *cache, uint64_t handle)
{
	return release_handle(cache, handle, true);
}

static int check_pins(const struct vramp_key *keys, size_t count, struct vramp_pin_options *ours,
		      const struct vramp_pin_options *theirs)
{
	int ret = abi_read(ours, sizeof(*ours), theirs) ?: abi_check_flags(ours->reserved, 0);

	return ret ?: check_owner(ours->owner) ?: check_tier(ours->tier) ?: check_keys(keys, count);
}

int vramp_pin(struct vramp_cache *cache, const struct vramp_key *keys, size_t count,
	      const struct vramp_pin_options *user_options, uint64_t *addresses)
{
	struct vramp_pin_options options;
	struct request request = { .kind = CLAIM_USE, .pins = true, .keys = keys, .count = count };
	SCOPED_CALL(call);
	int ret = check_pins(keys, count, &options, user_options) ?: call_enter(&call, cache);

	ret = ret ?: budget_take(cache, options.tier);
	if (ret)
		return ret;
	request.stream = VRAMP_NO_STREAM;
	request.wait.tier = options.tier;
	request.wait.owner = options.owner;
	request.wait.deadline = cache_deadline(cache, options.timeout_ms);
	ret = request_fulfil(cache, &request);
	if (ret)
		return ret;
	lease_end(cache, request.lease);
	ret = pins_add(cache, request.lease);
	for (size_t i = 0; !ret && addresses && i < count; i++)
		addresses[i] = options.tier == VRAMP_TIER_DEVICE
				       ? device_address(cache, request.lease->pages[i])
				       : host_address(cache, request.lease->pages[i]);
	lease_drop(cache, request.lease); /* which tells a waiter that may now never fit */
	return ret;
}

/* A lease takes over the pins' holds, and ends them when its stream has caught up. */
static int unpin(struct vramp_cache *cache, const struct vramp_key *keys, size_t count,
		 const struct vramp_pin_options *user_options, bool may_abandon)
{
	struct vramp_pin_options options;
	enum stream_kind kind = STREAM_SHARED;
	struct lease *lease;
	bool is_captured;
	SCOPED_CALL(call);
	int ret = check_pins(keys, count, &options, user_options) ?: call_enter(&call, cache);

	ret = ret ?: lease_new(cache, options.tier, count, options.owner, &lease);
	if (ret)
		return ret;
	ret = pages_find(cache, keys, count, lease->pages);
	ret = ret ?: lease_add_stream(cache, lease, options.stream, &kind);
	is_captured = ret == -EPERM && may_abandon;
	if (is_captured)
		ret = lease_cover(lease, options.stream, kind);
	else if (!ret)
		ret = fences_record(cache, lease);
	if (!ret) {
		ret = pins_remove(cache, lease);
		if (ret && !is_captured && lease->stream_count)
			event_recycle(cache->device, lease->streams->event);
	}
	if (ret) {
		lease_recycle(cache, lease);
	} else if (is_captured) {
		lease_begin(cache, lease);
		lease_abandon(cache, lease);
	} else {
		lease_watch(cache, lease);
	}
	return ret;
}

int vramp_unpin(struct vramp_cache *cache, const struct vramp_key *keys, size_t count,
		const struct vramp_pin_options *options)
{
	return unpin(cache, keys, count, options, false);
}

int vramp_unpin_later(struct vramp_cache *cache, const struct vramp_key *keys, size_t count,
		      const struct vramp_pin_options *options)
{
	return unpin(cache, keys, count, options, true);
}
