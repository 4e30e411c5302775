// SPDX-License-Identifier: MIT
#include "tools/live/caches.h"

#include "tools/command.h"

static int read_cache(const struct vramp_status *status, size_t index, struct live_cache *cache)
{
	int ret;

	cache->about.size = sizeof(cache->about);
	cache->stats.size = sizeof(cache->stats);
	ret = vramp_status_cache(status, index, &cache->about, &cache->stats);
	for (size_t i = 0; !ret && i < cache->about.owners; i++) {
		cache->owners[i].size = sizeof(cache->owners[i]);
		ret = vramp_status_owner(status, index, i, &cache->owners[i]);
	}
	return ret;
}

int caches_read(struct live_caches *live, const char *folder)
{
	size_t total;

	*live = (struct live_caches){ 0 };
	if (vramp_status_open(folder, &live->status, &total))
		return library_failure();
	live->caches = must(calloc(total + 1, sizeof(*live->caches)));
	for (size_t i = 0; i < total; i++) {
		struct live_cache cache;

		if (read_cache(live->status, i, &cache)) {
			caches_free(live);
			return library_failure();
		}
		if (cache.about.state == VRAMP_STATUS_UNREADABLE)
			live->caches[total - ++live->unreadable] = cache;
		else
			live->caches[live->count++] = cache;
	}
	return 0;
}

void caches_free(struct live_caches *live)
{
	vramp_status_close(live->status);
	free(live->caches);
}

const char *state_name(const struct live_cache *cache)
{
	static const char *const names[] = { "running", "silent", "dead", "unreadable" };

	return names[cache->about.state];
}

uint32_t pid_of(const struct live_cache *cache)
{
	return cache->about.pid ?: cache->about.own_pid;
}

struct tier_use tier_use(const struct live_cache *cache, uint32_t tier)
{
	const struct vramp_stats *stats = &cache->stats;

	if (tier == VRAMP_TIER_DEVICE)
		return (struct tier_use){ stats->device_budget_bytes,
					  stats->device_arena_bytes,
					  stats->device_bytes,
					  stats->peak_device_bytes,
					  stats->device_pinned_bytes,
					  stats->device_dirty_bytes,
					  stats->evictions };
	return (struct tier_use){ stats->host_budget_bytes, stats->host_arena_bytes,
				  stats->host_bytes,	    stats->peak_host_bytes,
				  stats->host_pinned_bytes, stats->host_dirty_bytes,
				  stats->host_evictions };
}
