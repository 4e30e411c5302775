// SPDX-License-Identifier: MIT
/* A lease from its grant until its holds end. */
#include "cache/admit/written/written.h"

void lease_begin(struct vramp_cache *cache, struct lease *lease)
{
	TAILQ_INSERT_TAIL(&cache->leases.live, lease, link);
	cache->counters.leases++;
	TRACE(cache, lease, lease);
	if (lease->has_written)
		access_begin(cache, lease);
}

void lease_end(struct vramp_cache *cache, struct lease *lease)
{
	TAILQ_REMOVE(&cache->leases.live, lease, link);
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
	tier_unhold_all(tier_of(cache, lease->tier), lease->pages, lease->count);
	lease_recycle(cache, lease);
	cache_notify(cache);
}

void lease_watch(struct vramp_cache *cache, struct lease *lease)
{
	lease->unpassed = lease->stream_count;
	if (!lease->unpassed) {
		lease_drop(cache, lease);
		return;
	}
	TAILQ_INSERT_TAIL(&cache->leases.released, lease, link);
	for (size_t i = 0; i < lease->stream_count; i++)
		fence_watch(cache, &lease->streams[i]);
	cache_notify(cache); /* waiters must start polling */
}

/* A failed device needs no fences. */
int lease_release(struct vramp_cache *cache, struct lease *lease)
{
	int ret = fences_record(cache, lease);

	if (ret && !device_check(cache->device))
		return ret;
	if (ret)
		lease->stream_count = 0;
	lease_end(cache, lease);
	lease_watch(cache, lease);
	return 0;
}

void lease_abandon(struct vramp_cache *cache, struct lease *lease)
{
	lease->handle = 0;
	lease->abandoned = true;
	cache->leases.abandoned++;
}

void leases_release_abandoned(struct vramp_cache *cache)
{
	struct error error;

	error_save(&error, -EAGAIN);
	for (struct lease *lease = TAILQ_FIRST(&cache->leases.live), *next; lease; lease = next) {
		next = TAILQ_NEXT(lease, link);
		if (lease->abandoned && !lease_release(cache, lease))
			cache->leases.abandoned--;
	}
	error_restore(&error);
}
