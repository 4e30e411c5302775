// SPDX-License-Identifier: MIT
#include "cache/deadline.h"

#include <inttypes.h>

#include "base/clock.h"
#include "cache/lease.h"

#define DEFAULT_TIMEOUT (DEFAULT_TIMEOUT_MS * MILLISECOND)
/* The last nanosecond of a deadline says that nobody named it. */
#define IS_DEFAULT UINT64_C(1)

uint64_t cache_deadline(const struct vramp_cache *cache, uint32_t timeout_ms)
{
	timeout_ms = timeout_ms ? timeout_ms : cache->timeout_ms;
	return timeout_ms ? clock_deadline(timeout_ms) & ~IS_DEFAULT : deadline_renew(IS_DEFAULT);
}

bool deadline_is_default(uint64_t deadline)
{
	return deadline & IS_DEFAULT;
}

uint64_t deadline_renew(uint64_t deadline)
{
	return deadline_is_default(deadline) ? clock_deadline(0) | IS_DEFAULT : deadline;
}

/* Much later leases do not count, or a busy thread would keep a deadlocked one waiting. */
static bool is_behind_streams(const struct vramp_cache *cache, const struct patience *patience)
{
	for (size_t i = 0; !patience->only_for_loads && i < cache->fence_queue_count; i++) {
		if (cache->fence_queues[i].first->lease->since < patience->began + DEFAULT_TIMEOUT)
			return true;
	}
	return false;
}

/* Others' reads go on beside one that hangs, so they count only up to what was queued ahead. */
static bool reads_have_advanced(struct vramp_cache *cache, struct patience *patience)
{
	uint64_t before = patience->read;
	struct pipeline_stats reads;

	pipeline_stats(cache->pipeline, &reads);
	patience->read = reads.bytes_read + cache->counters.bytes_fetched;
	if (patience->began)
		return patience->read > before && before < patience->read_limit;
	patience->read_limit = patience->read + 2 * cache->loading_bytes;
	return false;
}

static void log_long_wait(struct vramp_cache *cache, uint64_t waited)
{
	error_set("a call has waited %" PRIu64 " s for work queued on streams, and waits on",
		  waited / SECOND);
	explain_holders(cache, VRAMP_TIER_DEVICE, NO_PAGE);
	log_message(&cache->logger, VRAMP_LOG_WARNING, "%s", vramp_error_message());
}

bool cache_overdue(struct vramp_cache *cache, uint64_t *deadline, struct patience *patience)
{
	uint64_t now = clock_now();
	bool reading, behind;

	if (!deadline_is_default(*deadline))
		return now >= *deadline;
	reading = reads_have_advanced(cache, patience);
	if (!patience->began) {
		patience->began = now;
		*deadline = deadline_renew(*deadline);
	}
	behind = is_behind_streams(cache, patience);
	if (reading || behind)
		patience->excused = now;
	if (now < *deadline || !patience->excused)
		return now >= *deadline;
	if (behind)
		log_long_wait(cache, now - patience->began);
	*deadline = (patience->excused + DEFAULT_TIMEOUT) | IS_DEFAULT;
	return now >= *deadline;
}
