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

/*
 * Others' reads go on beside one that hangs, so they count only up to the loads that this wait may
 * depend on: those that began within a minute of its start, or of its last wait for a stream.
 */
static bool reads_have_advanced(struct vramp_cache *cache, struct patience *patience, bool is_early)
{
	uint64_t before = patience->read;
	struct pipeline_stats reads;
	bool advanced;

	pipeline_stats(cache->pipeline, &reads);
	patience->read = reads.bytes_read + cache->counters.bytes_fetched;
	advanced = patience->read > before && before < patience->read_limit;
	if (is_early)
		patience->read_limit = patience->read + 2 * cache->loading_bytes;
	return advanced;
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
	bool behind;

	if (!deadline_is_default(*deadline))
		return now >= *deadline;
	if (!patience->began) {
		patience->began = patience->behind = now;
		*deadline = deadline_renew(*deadline);
	}
	behind = is_behind_streams(cache, patience);
	if (behind)
		patience->behind = now;
	if (reads_have_advanced(cache, patience, now < patience->behind + DEFAULT_TIMEOUT) ||
	    behind)
		patience->excused = now;
	if (now < *deadline || !patience->excused)
		return now >= *deadline;
	if (behind)
		log_long_wait(cache, now - patience->began);
	*deadline = (patience->excused + DEFAULT_TIMEOUT) | IS_DEFAULT;
	return now >= *deadline;
}
