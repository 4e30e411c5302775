// SPDX-License-Identifier: MIT
#include "cache/written/courier.h"

#include <stdlib.h>
#include <vramp/written.h>

#include "base/clock.h"
#include "base/thread.h"
#include "cache/written/ticket.h"
#include "store/store.h"

#define STORE_POLL MILLISECOND

static bool has_copies_to_make(const struct courier *courier)
{
	return !TAILQ_EMPTY(&courier->to_download) || !TAILQ_EMPTY(&courier->downloading) ||
	       !TAILQ_EMPTY(&courier->to_upload) || tickets_are_busy(&courier->tickets);
}

/* Fences, and room that they free, tell nobody. The store does. */
static bool must_poll(const struct vramp_cache *cache)
{
	const struct courier *courier = cache->courier;

	return has_copies_to_make(courier) || courier->host_full || courier->due.count ||
	       cache->unfinished_writes;
}

/* Then only deadlines need watching, since the store tells when it has read a page. */
static bool waits_for_store(const struct vramp_cache *cache)
{
	const struct courier *courier = cache->courier;

	return courier->fetches && !tickets_wait_for_device(&courier->tickets) &&
	       TAILQ_EMPTY(&courier->to_download) && TAILQ_EMPTY(&courier->downloading) &&
	       TAILQ_EMPTY(&courier->to_upload) && !courier->host_full && !courier->due.count &&
	       !cache->unfinished_writes;
}

static bool advance(struct vramp_cache *cache)
{
	bool progress = false;

	cache->courier->kicked = false;
	cache->courier->host_full = false;
	budget_catch_up(cache);
	cache_settle(cache);
	written_sweep(cache);
	progress |= fetch_advance(cache);
	progress |= clean_advance(cache);
	progress |= tickets_advance(cache);
	progress |= storage_advance(cache);
	removals_advance(cache);
	return progress;
}

static void *run(void *argument)
{
	struct vramp_cache *cache = argument;
	struct courier *courier;
	unsigned int round = 0;

	pthread_mutex_lock(&cache->lock);
	courier = cache->courier;
	while (!courier->stopping) {
		if (advance(cache)) {
			pthread_cond_broadcast(&cache->changed);
			/* Pauses grow to what the link's speed allows, and no further. */
			round = courier->tickets.well_fed ? round : 0;
		} else if (courier->kicked || courier->stopping) {
			round = 0;
		} else if (must_poll(cache)) {
			uint64_t pause = waits_for_store(cache) ? STORE_POLL : poll_pause(&round);

			clock_wait(&courier->wake, &cache->lock, clock_now() + pause);
		} else if (courier->removals.owed.linked) {
			clock_wait(&courier->wake, &cache->lock, courier->removals.retry_at);
		} else {
			pthread_cond_wait(&courier->wake, &cache->lock);
			round = 0;
		}
	}
	pthread_mutex_unlock(&cache->lock);
	return NULL;
}

static void free_courier(struct courier *courier)
{
	if (courier->downloads)
		copy_stream_close(courier->downloads);
	tickets_destroy(&courier->tickets);
	pthread_cond_destroy(&courier->wake);
	keys_destroy(&courier->removals.owed);
	free(courier->discards.keys);
	free(courier);
}

static void init_queues(struct courier *courier)
{
	struct written_list *lists[] = { &courier->due,	    &courier->stuck, &courier->unstored,
					 &courier->refused, &courier->cold,  &courier->lost };

	for (size_t i = 0; i < ARRAY_SIZE(lists); i++)
		written_list_init(lists[i]);
	TAILQ_INIT(&courier->to_download);
	TAILQ_INIT(&courier->downloading);
	TAILQ_INIT(&courier->to_upload);
	TAILQ_INIT(&courier->removals.running);
}

int courier_start(struct vramp_cache *cache)
{
	struct courier *courier;
	int ret;

	if (cache->courier)
		return 0;
	courier = calloc(1, sizeof(*courier));
	if (!courier)
		return fail_no_memory();
	pthread_cond_init(&courier->wake, NULL);
	init_queues(courier);
	ret = tickets_init(&courier->tickets);
	courier->discards.keys = malloc(VRAMP_MAX_DISCARDED * sizeof(struct vramp_key));
	if (!ret && !courier->discards.keys)
		ret = fail_no_memory();
	if (!ret)
		ret = copy_stream_open(cache->device, &courier->downloads);
	if (!ret)
		ret = thread_start(&courier->thread, "vramp-courier", run, cache);
	if (ret)
		free_courier(courier);
	else
		cache->courier = courier;
	return ret;
}

void courier_kick(struct vramp_cache *cache)
{
	if (!cache->courier || cache->courier->kicked)
		return;
	cache->courier->kicked = true;
	pthread_cond_signal(&cache->courier->wake);
}

static bool has_work(const struct vramp_cache *cache)
{
	const struct courier *courier = cache->courier;

	return has_copies_to_make(courier) || courier->due.count || courier->unstored.count ||
	       courier->storing_bytes || courier->fetching_bytes;
}

void courier_await_streams(struct vramp_cache *cache, uint64_t *deadline)
{
	unsigned int round = 0;

	while (cache->courier && deadline_is_default(*deadline) &&
	       tickets_are_behind_streams(&cache->courier->tickets, UINT64_MAX)) {
		cache_wait(cache, deadline_renew(*deadline), &round);
		*deadline = deadline_renew(*deadline);
	}
}

int courier_stop(struct vramp_cache *cache, uint64_t deadline)
{
	struct courier *courier = cache->courier;
	unsigned int round = 0;
	bool finished;

	if (!courier)
		return 0;
	/* Halfway, which leaves time to wind up: a server that hangs is no reason to leak. */
	if (courier->store)
		store_give_up_at(courier->store, clock_now() / 2 + deadline / 2);
	pthread_mutex_lock(&cache->lock);
	courier_kick(cache);
	while (has_work(cache) && clock_now() < deadline)
		cache_wait(cache, deadline, &round);
	finished = !has_work(cache);
	courier->stopping = true;
	pthread_cond_signal(&courier->wake);
	pthread_mutex_unlock(&cache->lock);

	pthread_join(courier->thread, NULL);
	error_save(&courier->closing_failure,
		   courier->store ? store_close(courier->store, deadline) : 0);
	if (courier->closing_failure.code == -ETIMEDOUT)
		return fail(ETIMEDOUT, "the store's reads or writes never finished");
	return finished ? 0 : fail(ETIMEDOUT, "puts, gets or write-backs never finished");
}

void courier_destroy(struct vramp_cache *cache)
{
	if (cache->courier)
		free_courier(cache->courier);
	cache->courier = NULL;
}
