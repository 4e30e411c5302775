// SPDX-License-Identifier: MIT
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "cache/observe/observe.h"

/* A handle is a serial number above the record's index plus one. */
#define INDEX_BITS 24
#define INDEX_MASK ((UINT64_C(1) << INDEX_BITS) - 1)
/* A spare record keeps an array of up to this many pages. */
#define MOST_SPARE_PAGES 65536

void leases_init(struct vramp_cache *cache)
{
	/* Serials start at a point of this cache's own, so that another's leases do not match. */
	uint64_t identity[] = { (uintptr_t)cache, clock_now() };

	cache->leases.serial = vramp_key_from(identity, sizeof(identity)).low;
	TAILQ_INIT(&cache->leases.live);
	TAILQ_INIT(&cache->leases.released);
	TAILQ_INIT(&cache->leases.spare);
}

void leases_destroy(struct vramp_cache *cache)
{
	for (size_t i = 0; i < cache->leases.count; i++) {
		free(cache->leases.records[i]->pages);
		free(cache->leases.records[i]->streams);
		free(cache->leases.records[i]->failure);
		free(cache->leases.records[i]);
	}
	free((void *)cache->leases.records);
}

static int add_spare(struct vramp_cache *cache)
{
	struct lease *lease;
	int ret;

	if (cache->leases.count == INDEX_MASK)
		return fail(EMFILE, "%zu leases are held: release some", cache->leases.count);
	ret = array_reserve(cache->leases.records, cache->leases.capacity, cache->leases.count + 1);
	if (ret)
		return ret;
	lease = calloc(1, sizeof(*lease));
	if (!lease)
		return fail_no_memory();
	lease->index = cache->leases.count;
	cache->leases.records[cache->leases.count++] = lease;
	TAILQ_INSERT_HEAD(&cache->leases.spare, lease, link);
	return 0;
}

int lease_new(struct vramp_cache *cache, enum vramp_tier tier, size_t count, const char *owner,
	      struct lease **result)
{
	int ret = TAILQ_EMPTY(&cache->leases.spare) ? add_spare(cache) : 0;
	struct lease *lease = TAILQ_FIRST(&cache->leases.spare);

	ret = ret ?: array_reserve(lease->pages, lease->page_capacity, count);
	if (ret)
		return ret;
	TAILQ_REMOVE(&cache->leases.spare, lease, link);
	lease->tier = tier;
	lease->writes = lease->has_written = lease->abandoned = lease->is_loading = false;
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
	free(lease->failure);
	lease->failure = NULL;
	lease->status = 0;
	if (lease->page_capacity > MOST_SPARE_PAGES) {
		free(lease->pages);
		lease->pages = NULL;
		lease->page_capacity = 0;
	}
	TAILQ_INSERT_HEAD(&cache->leases.spare, lease, link);
}

int lease_cover(struct lease *lease, uint64_t stream, enum stream_kind kind)
{
	int ret;

	for (size_t i = 0; i < lease->stream_count; i++) {
		if (lease->streams[i].stream != stream)
			continue;
		if (pthread_equal(lease->streams[i].thread, stream_thread(kind)))
			return 0;
		return fail(EPERM, "no one release can cover the default streams of two threads");
	}
	ret = array_reserve(lease->streams, lease->stream_capacity, lease->stream_count + 1);
	if (!ret)
		lease->streams[lease->stream_count++] =
			(struct fence){ .stream = stream,
					.thread = stream_thread(kind),
					.since = lease->since,
					.lease = lease };
	return ret;
}

int lease_add_stream(struct vramp_cache *cache, struct lease *lease, uint64_t stream,
		     enum stream_kind *kind)
{
	int ret = device_stream_check(cache->device, stream, kind);

	return ret || *kind == STREAM_CALLER ? ret : lease_cover(lease, stream, *kind);
}

uint64_t lease_issue_handle(struct vramp_cache *cache, struct lease *lease)
{
	return lease->handle = cache->leases.serial++ << INDEX_BITS | (lease->index + 1);
}

int lease_find(struct vramp_cache *cache, uint64_t handle, struct lease **lease)
{
	uint64_t index = (handle & INDEX_MASK) - 1;

	if (index >= cache->leases.count || cache->leases.records[index]->handle != handle)
		return fail(EBADF,
			    "lease 0x%" PRIx64 " was released already, or is not this cache's",
			    handle);
	*lease = cache->leases.records[index];
	return 0;
}

bool leases_hold(struct vramp_cache *cache, enum vramp_tier tier, uint32_t page)
{
	const struct lease *lease;

	TAILQ_FOREACH(lease, &cache->leases.live, link) {
		if (lease_has(lease, tier, page))
			return true;
	}
	return false;
}

bool thread_holds_lease(struct vramp_cache *cache)
{
	const struct lease *lease;

	TAILQ_FOREACH(lease, &cache->leases.live, link) {
		if (!lease->abandoned && pthread_equal(lease->thread, pthread_self()))
			return true;
	}
	return false;
}

bool leases_shut_out(struct vramp_cache *cache, const struct lease *wanted, uint64_t before)
{
	size_t count = 0, capacity = 0;
	const struct lease *lease;
	uint32_t *pages = NULL;
	int ret = 0;

	for (size_t i = 0; !ret && i < wanted->count; i++)
		ret = array_append(pages, count, capacity, wanted->pages[i]);
	TAILQ_FOREACH(lease, &cache->leases.live, link) {
		bool is_old =
			lease->handle && lease->tier == wanted->tier && lease->granted < before;

		for (size_t i = 0; !ret && is_old && i < lease->count; i++)
			ret = array_append(pages, count, capacity, lease->pages[i]);
	}
	ret = !ret && count > wanted->count &&
	      !tier_could_fit(tier_of(cache, wanted->tier), pages, count, RANK_KEPT);
	free(pages);
	return ret;
}
