// SPDX-License-Identifier: MIT
#include "cache/lease.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <vramp/pool.h>

#include "base/abi.h"
#include "base/array.h"
#include "base/clock.h"
#include "cache/admit/learn.h"
#include "cache/order.h"
#include "cache/page.h"
#include "cache/pool.h"
#include "cache/recorder.h"
#include "cache/request.h"
#include "cache/written/written.h"

/* A handle is a serial number above the record's index plus one. */
#define INDEX_BITS 24
#define INDEX_MASK ((UINT64_C(1) << INDEX_BITS) - 1)
/* A spare record keeps an array of up to this many pages. */
#define MOST_SPARE_PAGES 65536

void leases_init(struct vramp_cache *cache)
{
	/* Serials start at a point of this cache's own, so that another's leases do not match. */
	uint64_t identity[] = { (uintptr_t)cache, clock_now() };

	cache->lease_serial = vramp_key_from(identity, sizeof(identity)).low;
	TAILQ_INIT(&cache->live_leases);
	TAILQ_INIT(&cache->spare_leases);
}

void leases_destroy(struct vramp_cache *cache)
{
	for (size_t i = 0; i < cache->lease_count; i++) {
		free(cache->leases[i]->pages);
		free(cache->leases[i]->streams);
		free(cache->leases[i]);
	}
	free((void *)cache->leases);
	free(cache->fence_queues);
}

int check_owner(const char *owner)
{
	if (owner && strnlen(owner, VRAMP_OWNER_MAX + 1) > VRAMP_OWNER_MAX)
		return fail(E2BIG, "an owner's name has at most %d bytes", VRAMP_OWNER_MAX);
	return 0;
}

static int add_spare(struct vramp_cache *cache)
{
	struct lease *lease;
	int ret;

	if (cache->lease_count == INDEX_MASK)
		return fail(EMFILE, "%zu leases are held: release some", cache->lease_count);
	ret = array_reserve(cache->leases, cache->lease_capacity, cache->lease_count + 1);
	if (ret)
		return ret;
	lease = calloc(1, sizeof(*lease));
	if (!lease)
		return fail_no_memory();
	lease->index = cache->lease_count;
	cache->leases[cache->lease_count++] = lease;
	TAILQ_INSERT_HEAD(&cache->spare_leases, lease, link);
	return 0;
}

int lease_new(struct vramp_cache *cache, enum vramp_tier tier, size_t count, const char *owner,
	      struct lease **result)
{
	int ret = TAILQ_EMPTY(&cache->spare_leases) ? add_spare(cache) : 0;
	struct lease *lease = TAILQ_FIRST(&cache->spare_leases);

	if (!ret)
		ret = array_reserve(lease->pages, lease->page_capacity, count);
	if (ret)
		return ret;
	TAILQ_REMOVE(&cache->spare_leases, lease, link);
	lease->tier = tier;
	lease->writes = lease->has_written = lease->abandoned = false;
	lease->count = count;
	lease->stream_count = 0;
	lease->upload_fence = 0;
	lease->thread = pthread_self();
	lease->since = lease->granted = clock_now();
	TRACE(cache, time, lease->since);
	owner = owner ? owner : "";
	memcpy(lease->owner, owner, strlen(owner) + 1);
	*result = lease;
	return 0;
}

void lease_recycle(struct vramp_cache *cache, struct lease *lease)
{
	if (lease->page_capacity > MOST_SPARE_PAGES) {
		free(lease->pages);
		lease->pages = NULL;
		lease->page_capacity = 0;
	}
	TAILQ_INSERT_HEAD(&cache->spare_leases, lease, link);
}

int lease_cover(struct lease *lease, uint64_t stream, enum stream_kind kind)
{
	int ret;

	for (size_t i = 0; i < lease->stream_count; i++) {
		if (lease->streams[i].stream != stream)
			continue;
		if (kind == STREAM_SHARED ||
		    pthread_equal(lease->streams[i].thread, pthread_self()))
			return 0;
		return fail(EPERM, "no one release can cover the default streams of two threads");
	}
	ret = array_reserve(lease->streams, lease->stream_capacity, lease->stream_count + 1);
	if (!ret)
		lease->streams[lease->stream_count++] = (struct lease_stream){
			.stream = stream, .kind = kind, .thread = pthread_self()
		};
	return ret;
}

int lease_add_stream(struct vramp_cache *cache, struct lease *lease, uint64_t stream,
		     enum stream_kind *kind)
{
	int ret = device_stream_check(cache->device, stream, kind);

	return ret || *kind == STREAM_CALLER ? ret : lease_cover(lease, stream, *kind);
}

void lease_begin(struct vramp_cache *cache, struct lease *lease)
{
	TAILQ_INSERT_TAIL(&cache->live_leases, lease, link);
	cache->counters.leases++;
	TRACE(cache, lease, lease);
	if (lease->has_written)
		access_begin(cache, lease);
}

void lease_end(struct vramp_cache *cache, struct lease *lease)
{
	TAILQ_REMOVE(&cache->live_leases, lease, link);
	cache->counters.leases--;
	TRACE(cache, release, lease);
	lease->handle = 0;
	if (lease->has_written)
		access_end(cache, lease);
}

void lease_drop(struct vramp_cache *cache, struct lease *lease)
{
	if (lease->has_written && lease->writes)
		access_finish(cache, lease);
	tier_unhold_all(&cache->levels[lease->tier].tier, lease->pages, lease->count);
	lease_recycle(cache, lease);
	pthread_cond_broadcast(&cache->changed);
}

bool lease_has(const struct lease *lease, enum vramp_tier tier, uint32_t page)
{
	for (size_t i = 0; lease->tier == tier && i < lease->count; i++) {
		if (lease->pages[i] == page)
			return true;
	}
	return false;
}

bool leases_hold(struct vramp_cache *cache, enum vramp_tier tier, uint32_t page)
{
	const struct lease *lease;

	TAILQ_FOREACH(lease, &cache->live_leases, link) {
		if (lease_has(lease, tier, page))
			return true;
	}
	return false;
}

bool thread_holds_lease(struct vramp_cache *cache)
{
	const struct lease *lease;

	TAILQ_FOREACH(lease, &cache->live_leases, link) {
		if (!lease->abandoned && pthread_equal(lease->thread, pthread_self()))
			return true;
	}
	return false;
}

static bool is_long_held(const struct lease *lease, enum vramp_tier tier, uint64_t before)
{
	return lease->handle && lease->tier == tier && lease->granted < before;
}

bool leases_shut_out(struct vramp_cache *cache, const struct lease *wanted, uint64_t before)
{
	size_t count = wanted->count;
	const struct lease *lease;
	uint32_t *pages;
	int fits;

	TAILQ_FOREACH(lease, &cache->live_leases, link)
		count += is_long_held(lease, wanted->tier, before) ? lease->count : 0;
	pages = count > wanted->count ? calloc(count, sizeof(*pages)) : NULL;
	if (!pages)
		return false;
	for (count = 0; count < wanted->count; count++)
		pages[count] = wanted->pages[count];
	TAILQ_FOREACH(lease, &cache->live_leases, link) {
		for (size_t i = 0; is_long_held(lease, wanted->tier, before) && i < lease->count;
		     i++)
			pages[count++] = lease->pages[i];
	}
	fits = tier_could_fit(&cache->levels[wanted->tier].tier, pages, count, RANK_KEPT);
	free(pages);
	return !fits;
}

static int find_lease(struct vramp_cache *cache, uint64_t handle, struct lease **lease)
{
	uint64_t index = (handle & INDEX_MASK) - 1;

	if (index >= cache->lease_count || cache->leases[index]->handle != handle)
		return fail(EBADF,
			    "lease 0x%" PRIx64 " was released already, or is not this cache's",
			    handle);
	*lease = cache->leases[index];
	return 0;
}

static void hand_out(struct vramp_cache *cache, const struct vramp_acquire_options *options,
		     struct lease *lease, uint64_t *handle, uint64_t *addresses)
{
	lease->handle = cache->lease_serial++ << INDEX_BITS | (lease->index + 1);
	*handle = lease->handle;
	for (size_t i = 0; addresses && i < lease->count; i++)
		addresses[i] = device_address(cache, lease->pages[i]);
	for (size_t i = 0; options->slots && i < lease->count; i++)
		options->slots[i] = pool_slot(cache, lease->pages[i]);
}

int vramp_acquire(struct vramp_cache *cache, const struct vramp_key *keys, size_t count,
		  const struct vramp_acquire_options *user_options, uint64_t *handle,
		  uint64_t *addresses)
{
	struct vramp_acquire_options options;
	struct request request = { .tier = VRAMP_TIER_DEVICE, .keys = keys, .count = count };
	int ret;

	if (!handle)
		return fail(EINVAL, "the place for the lease is NULL");
	*handle = 0;
	ret = abi_read(&options, sizeof(options), user_options);
	if (!ret)
		ret = abi_check_flags(options.flags, VRAMP_ACQUIRE_ONCE | VRAMP_ACQUIRE_WRITE);
	if (!ret)
		ret = abi_check_flags(options.reserved, 0);
	if (!ret)
		ret = cache_enter(cache);
	if (ret)
		return ret;
	request.kind = options.flags & VRAMP_ACQUIRE_ONCE ? CLAIM_USE_ONCE : CLAIM_USE;
	request.writes = options.flags & VRAMP_ACQUIRE_WRITE;
	request.stream = options.stream;
	request.owner = options.owner;
	request.deadline = cache_deadline(cache, options.timeout_ms);
	ret = request_fulfil(cache, &request);
	if (!ret)
		hand_out(cache, &options, request.lease, handle, addresses);
	if (cache->learner && !ret && request.kind == CLAIM_USE)
		learn_record(cache, request.lease->pages, count);
	return cache_leave(cache, ret);
}

int vramp_lease_use(struct vramp_cache *cache, uint64_t handle, uint64_t stream)
{
	enum stream_kind kind;
	struct lease *lease;
	uint64_t fence;
	int ret = cache_enter(cache);

	if (ret)
		return ret;
	ret = find_lease(cache, handle, &lease);
	if (!ret)
		ret = lease_add_stream(cache, lease, stream, &kind);
	if (!ret && lease->has_written)
		ret = access_follow(cache, lease, stream, kind, cache_deadline(cache, 0));
	if (ret)
		return cache_leave(cache, ret);
	fence = lease->upload_fence;
	cache_leave(cache, 0);
	if (kind == STREAM_CALLER)
		return copy_stream_wait(cache->uploads, fence, cache_deadline(cache, 0));
	return copy_stream_order(cache->uploads, fence, stream);
}

/* Fails with the lease still held. A failed device needs no fences. */
static int release(struct vramp_cache *cache, struct lease *lease)
{
	int ret = fences_record(cache, lease);

	if (ret && !device_check(cache->device))
		return ret;
	if (ret)
		lease->stream_count = 0;
	lease_end(cache, lease);
	fences_watch(cache, lease);
	return 0;
}

void lease_abandon(struct vramp_cache *cache, struct lease *lease)
{
	lease->handle = 0;
	lease->abandoned = true;
	cache->abandoned_leases++;
}

void leases_release_abandoned(struct vramp_cache *cache)
{
	struct error error;

	error_save(&error, -EAGAIN);
	for (struct lease *lease = TAILQ_FIRST(&cache->live_leases), *next; lease; lease = next) {
		next = TAILQ_NEXT(lease, link);
		if (lease->abandoned && !release(cache, lease))
			cache->abandoned_leases--;
	}
	error_restore(&error);
}

static int release_handle(struct vramp_cache *cache, uint64_t handle, bool may_abandon)
{
	struct lease *lease;
	int ret = cache_enter_failed(cache);

	if (ret)
		return ret;
	ret = find_lease(cache, handle, &lease);
	if (ret)
		return cache_leave(cache, ret);
	ret = release(cache, lease);
	if (!ret) {
		order_prefetch(cache);
		return cache_leave(cache, device_check(cache->device));
	}
	if (!may_abandon)
		return cache_leave(cache, ret);
	lease_abandon(cache, lease);
	return cache_leave(cache, 0);
}

int vramp_release(struct vramp_cache *cache, uint64_t handle)
{
	return release_handle(cache, handle, false);
}

int vramp_release_later(struct vramp_cache *cache, uint64_t handle)
{
	return release_handle(cache, handle, true);
}
