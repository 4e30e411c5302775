// SPDX-License-Identifier: MIT
/*
 * How a call waits. A timeout that a caller named is a limit. The default one is there to end a
 * deadlock, so it runs only while nothing that the wait depends on is under way.
 */
#include <inttypes.h>

#include "cache/admit/written/written.h"

#define DEFAULT_TIMEOUT (DEFAULT_TIMEOUT_MS * MILLISECOND)
/* The last nanosecond of a deadline says that nobody named it. */
#define IS_DEFAULT UINT64_C(1)

/* A fence wakes nobody, so waiters poll: often at first, and less as the wait grows. */
#define FIRST_POLL (20 * MICROSECOND)
#define LONGEST_POLL MILLISECOND
/* Nor does a device error that another cache has seen. */
#define LONGEST_SLEEP (50 * MILLISECOND)
/* So many times a call looks again after work of its own, even with no time to wait. */
#define FREE_LOOKS 4
/* And each time it gives a thread of ours so long to queue copies or to let go of staging. */
#define HAND_OFF (10 * MILLISECOND)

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

/*
 * Others' reads go on beside one that hangs, so they count only up to the loads that this wait may
 * depend on: those that began within a minute of its start, or of its last wait for a stream.
 */
static bool reads_have_advanced(struct vramp_cache *cache, struct patience *patience, bool is_early)
{
	uint64_t before = patience->read;
	struct pipeline_stats reads;
	bool advanced;

	pipeline_stats(cache->engine->pipeline, &reads);
	patience->read = reads.bytes_read + cache->counters.bytes_fetched;
	advanced = patience->read > before && before < patience->read_limit;
	if (is_early)
		patience->read_limit = patience->read + 2 * cache->loads.bytes;
	return advanced;
}

static void log_long_wait(struct vramp_cache *cache, uint64_t waited)
{
	error_set("a call has waited %" PRIu64 " s for work queued on streams, and waits on",
		  waited / SECOND);
	explain_holders(cache, VRAMP_TIER_DEVICE, NO_PAGE);
	log_message(&cache->logger, VRAMP_LOG_WARNING, "%s", vramp_error_message());
}

static bool is_overdue(struct vramp_cache *cache, struct wait *wait)
{
	struct patience *patience = &wait->patience;
	uint64_t now = clock_now();
	bool behind;

	if (!deadline_is_default(wait->deadline) || wait->excuse == EXCUSE_NONE)
		return now >= wait->deadline;
	if (!patience->began) {
		patience->began = patience->behind = now;
		wait->deadline = deadline_renew(wait->deadline);
	}
	/* Much later work does not count, or a busy thread would keep a deadlocked one waiting. */
	behind = wait->excuse == EXCUSE_WORK &&
		 fences_are_behind(cache, patience->began + DEFAULT_TIMEOUT);
	if (behind)
		patience->behind = now;
	if (reads_have_advanced(cache, patience, now < patience->behind + DEFAULT_TIMEOUT) ||
	    behind)
		patience->excused = now;
	if (now < wait->deadline || !patience->excused)
		return now >= wait->deadline;
	if (behind)
		log_long_wait(cache, now - patience->began);
	wait->deadline = (patience->excused + DEFAULT_TIMEOUT) | IS_DEFAULT;
	return now >= wait->deadline;
}

uint64_t poll_pause(unsigned int *polls)
{
	return min_u64(FIRST_POLL * (1 + (*polls)++ / 8), LONGEST_POLL);
}

bool cache_advance(struct vramp_cache *cache, enum priority priority)
{
	bool progress = transfers_run(cache, (enum queue)priority);

	return cache_settle(cache) || progress;
}

static void note_stall(struct vramp_cache *cache, struct wait *wait)
{
	if (wait->reason && !wait->stalled_since) {
		wait->stalled_since = clock_now();
		TAILQ_INSERT_TAIL(&cache->stalls, wait, link);
	}
	TRACE(cache, stall, &wait->stall, wait->reason, wait->tier, wait->page, wait->owner);
}

bool wait_end(struct vramp_cache *cache, struct wait *wait)
{
	if (!wait->stalled_since)
		return false;
	wait->reason = 0;
	note_stall(cache, wait);
	TAILQ_REMOVE(&cache->stalls, wait, link);
	cache->counters.stall_ns += clock_now() - wait->stalled_since;
	wait->stalled_since = 0;
	return true;
}

static int expire(struct wait *wait)
{
	wait->expired = true;
	return wait->deadline ? -ETIMEDOUT : -EAGAIN;
}

int cache_wait(struct vramp_cache *cache, struct wait *wait)
{
	const struct moves *moves = &cache->engine->moves[VRAMP_TIER_DEVICE];
	bool polls, progress;
	int ret;

	if (!wait->looks)
		moves_retry(cache);
	progress = cache_advance(cache, PRIORITY_DEMAND);
	ret = wait->outlasts_device ? 0 : device_check(cache->device);
	if (!ret && wait->needs_moves && moves->refused)
		ret = transfer_result(&moves->transfer);
	if (ret || (wait->looks++ < FREE_LOOKS && progress))
		return ret;
	if (is_overdue(cache, wait)) {
		if (!cache->engine->queuing || wait->looks > FREE_LOOKS)
			return expire(wait);
		cache_sleep(cache, &cache->changed, clock_now() + HAND_OFF);
		return 0;
	}
	if (progress)
		return 0;

	note_stall(cache, wait);
	polls = !TAILQ_EMPTY(&cache->leases.released) || cache->engine->watched[THEN_FREE];
	cache_sleep(cache, &cache->changed,
		    min_u64(wait->deadline,
			    clock_now() + (polls ? poll_pause(&wait->polls) : LONGEST_SLEEP)));
	TRACE(cache, time, clock_now());
	if (cache->leases.abandoned)
		leases_release_abandoned(cache);
	cache_settle(cache);
	return 0;
}

int wait_for_uploads(struct vramp_cache *cache, struct wait *wait, uint64_t fence, uint64_t stream,
		     enum stream_kind kind)
{
	struct copy_stream *uploads = cache->engine->uploads;
	int ret;

	if (kind != STREAM_CALLER)
		return copy_stream_order(uploads, fence, stream);
	if (copy_stream_passed(uploads, fence) > 0)
		return 0;
	note_stall(cache, wait);
	cache_unlock(cache);
	ret = copy_stream_wait(uploads, fence, deadline_renew(wait->deadline));
	cache_lock(cache);
	return ret == -ETIMEDOUT ? expire(wait) : ret;
}

int wait_for_moves(struct vramp_cache *cache, struct wait *wait)
{
	int ret = 0;

	wait->needs_moves = wait->tier == VRAMP_TIER_DEVICE;
	wait->looks = 0;
	while (!ret && cache->engine->vacating[wait->tier])
		ret = cache_wait(cache, wait);
	if (wait->expired)
		error_set("pages were not moved out of the way in time");
	return ret;
}

bool wait_for_staging(struct vramp_cache *cache)
{
	struct wait wait = { .deadline = clock_now() + FREE_LOOKS * HAND_OFF,
			     .excuse = EXCUSE_NONE };

	if (!staging_is_idle(cache))
		return false;
	cache->staging.keep_until = 0;
	cache_wake(cache);
	while (staging_is_idle(cache) && !cache_wait(cache, &wait))
		;
	return !cache->staging.count;
}

void request_queue(struct vramp_cache *cache, struct request *request)
{
	if (!request->queued)
		TAILQ_INSERT_TAIL(&cache->levels[request->wait.tier].waiters, request, link);
	request->queued = true;
}

void request_want_room(struct vramp_cache *cache, struct request *request)
{
	if (request->wants_room)
		return;
	request->wants_room = true;
	cache->levels[request->wait.tier].room_wanted++;
	written_retry(cache);
}

void request_unqueue(struct vramp_cache *cache, struct request *request)
{
	cache->levels[request->wait.tier].room_wanted -= request->wants_room;
	request->wants_room = false;
	if (!request->queued)
		return;
	TAILQ_REMOVE(&cache->levels[request->wait.tier].waiters, request, link);
	request->queued = false;
	cache_notify(cache);
}
