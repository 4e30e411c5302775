// SPDX-License-Identifier: MIT
/* The transfer thread: prefetches, write-backs, puts, gets, and the moves of the host tier. */
#include "base/thread.h"

#include <sys/prctl.h>

#include "cache/admit/written/written.h"

/* While the link could run dry for want of a look. */
#define FEED_POLL (50 * MICROSECOND)
#define TIMER_SLACK (5 * MICROSECOND)
#define STORE_POLL MILLISECOND
#define REMOVALS_PER_TURN 4096

/* Fences, and room that they free, tell nobody. */
static bool waits_for_device(struct vramp_cache *cache)
{
	const struct engine *engine = cache->engine;
	const struct ticket *ticket;

	TAILQ_FOREACH(ticket, &cache->tickets.active, link) {
		if (ticket->after.event)
			return true;
	}
	return engine->watched[THEN_START] || engine->watched[THEN_FINISH] ||
	       transfers_first(cache, QUEUE_SLOT_TO_LOAD) || cache->written.host_full ||
	       cache->written.due.count || cache->written.unfinished_writes;
}

/* The store tells when it has read a page, so tickets that wait for it have only deadlines to
 * watch. */
static uint64_t next_turn(struct vramp_cache *cache, bool weights_wait, unsigned int *polls)
{
	bool tickets_wait = !TAILQ_EMPTY(&cache->tickets.active);
	uint64_t now = clock_now();

	if (weights_wait || cache->engine->pacing || (cache->order && cache->order->polling))
		return now + FEED_POLL;
	if (waits_for_device(cache) || (tickets_wait && !cache->store.fetching_bytes))
		return now + poll_pause(polls);
	*polls = 0;
	if (tickets_wait)
		return now + STORE_POLL;
	return cache->store.removals.owed.linked ? cache->store.removals.retry_at : UINT64_MAX;
}

static bool advance(struct vramp_cache *cache)
{
	const struct removals *removals = &cache->store.removals;
	bool progress;

	progress = host_advance_loads(cache);
	progress |= clean_advance(cache);
	progress |= tickets_advance(cache);
	progress |= storage_advance(cache);
	if (removals->owed.linked && clock_now() >= removals->retry_at)
		removals_retry(cache, REMOVALS_PER_TURN);
	order_prefetch(cache);
	return progress;
}

static void *run(void *argument)
{
	struct vramp_cache *cache = argument;
	uint64_t last_prefetch = 0;
	unsigned int polls = 0;

	prctl(PR_SET_TIMERSLACK, TIMER_SLACK);
	cache_lock(cache);
	while (!cache->thread.stopping) {
		bool progress, weights_wait;
		uint64_t due;

		cache->thread.woken = cache->written.host_full = false;
		for (int tier = 0; tier < TIER_COUNT; tier++)
			budget_catch_up(cache, tier);
		if (transfers_first(cache, (enum queue)PRIORITY_PREFETCH))
			last_prefetch = clock_now();
		progress = cache_settle(cache);
		pages_trim(cache);
		due = holds_expire(cache);
		weights_wait = weights_advance(cache);
		progress |= advance(cache);
		due = min_u64(due, staging_advance(cache));
		progress |= transfers_run(cache, QUEUE_TO_HOST);
		cache->engine->pacing = transfers_first(cache, (enum queue)PRIORITY_PREFETCH) ||
					clock_lingers(last_prefetch);
		if (progress)
			cache_notify(cache);
		/* Pauses grow to what the link's speed allows, and no further. */
		if ((progress || cache->thread.woken) && !cache->tickets.well_fed)
			polls = 0;
		if (!progress && !cache->thread.woken)
			cache_sleep(cache, &cache->thread.wake,
				    min_u64(due, next_turn(cache, weights_wait, &polls)));
	}
	cache_unlock(cache);
	return NULL;
}

int transfer_thread_start(struct vramp_cache *cache)
{
	return thread_start(&cache->thread.id, "vramp-transfer", run, cache);
}

/* The pipeline ends its own, and uploads that are queued need nobody. */
static bool has_work(struct vramp_cache *cache)
{
	const struct transfer *transfer;

	TAILQ_FOREACH(transfer, &cache->engine->all, among_all) {
		if (!transfer->is_reading && transfer->sequel != THEN_FREE)
			return true;
	}
	return !TAILQ_EMPTY(&cache->tickets.active) || cache->written.due.count ||
	       cache->written.unstored.count;
}

int transfer_thread_stop(struct vramp_cache *cache, uint64_t deadline)
{
	struct wait wait = { .deadline = deadline, .excuse = EXCUSE_NONE, .outlasts_device = true };
	int ret = 0;

	cache_wake(cache);
	while (!ret && has_work(cache)) {
		transfers_drop_prefetches(cache);
		ret = cache_wait(cache, &wait);
	}
	cache->thread.stopping = true;
	cache_wake(cache);
	cache_unlock(cache);
	pthread_join(cache->thread.id, NULL);
	cache_lock(cache);
	return ret ? fail(ETIMEDOUT, "puts, gets or write-backs never finished") : 0;
}
