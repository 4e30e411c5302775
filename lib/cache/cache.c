// SPDX-License-Identifier: MIT
/* A cache's life and its lock. */
#include "cache/cache.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/abi.h"
#include "base/clock.h"
#include "base/numbers.h"
#include "cache/admit/learn.h"
#include "cache/delivery.h"
#include "cache/group.h"
#include "cache/lease.h"
#include "cache/load.h"
#include "cache/order.h"
#include "cache/page.h"
#include "cache/pin.h"
#include "cache/pool.h"
#include "cache/publisher.h"
#include "cache/recorder.h"
#include "cache/request.h"
#include "cache/written/courier.h"

#define DEFAULT_HOST_BUDGET (256 * MIB)

/* A fence wakes nobody, so waiters poll: often at first, and less as the wait grows. */
#define FIRST_POLL (20 * MICROSECOND)
#define LONGEST_POLL MILLISECOND
/* Nor does a device error that another cache has seen. */
#define LONGEST_SLEEP (50 * MILLISECOND)

int cache_enter_failed(struct vramp_cache *cache)
{
	if (!cache)
		return fail(EINVAL, "the cache is NULL");
	if (device_check(cache->device) == -ECHILD)
		return -ECHILD;
	pthread_mutex_lock(&cache->lock);
	if (cache->abandoned_leases)
		leases_release_abandoned(cache);
	return 0;
}

int cache_enter(struct vramp_cache *cache)
{
	int ret = cache ? device_check(cache->device) : 0;

	return ret ? ret : cache_enter_failed(cache);
}

int cache_leave(struct vramp_cache *cache, int result)
{
	pthread_mutex_unlock(&cache->lock);
	return result;
}

int check_tier(uint32_t tier)
{
	return tier < TIER_COUNT ? 0 : fail(EINVAL, "there is no tier %u", tier);
}

void cache_settle(struct vramp_cache *cache)
{
	bool leases_ended = fences_retire(cache);
	bool loads_ended = loads_retire(cache);

	if (leases_ended || loads_ended) {
		pages_sweep(cache);
		pthread_cond_broadcast(&cache->changed);
	}
}

uint64_t poll_pause(unsigned int *round)
{
	return min_u64(FIRST_POLL * (1 + (*round)++ / 8), LONGEST_POLL);
}

void cache_wait(struct vramp_cache *cache, uint64_t deadline, unsigned int *round)
{
	uint64_t pause = LONGEST_SLEEP;

	if (cache->fence_queue_count || !TAILQ_EMPTY(&cache->settling))
		pause = poll_pause(round);
	clock_wait(&cache->changed, &cache->lock, min_u64(deadline, clock_now() + pause));
	TRACE(cache, time, clock_now());
	if (cache->abandoned_leases)
		leases_release_abandoned(cache);
	cache_settle(cache);
}

static void note_host_eviction(void *cache, uint32_t page)
{
	device_tier(cache)->slots[page].flags &= ~SLOT_NEAR;
	written_note_gone(cache, page, VRAMP_TIER_HOST);
}

static void note_device_eviction(void *cache, uint32_t page)
{
	budget_note_eviction(cache, page);
	groups_note_eviction(cache, page);
	written_note_gone(cache, page, VRAMP_TIER_DEVICE);
}

static int open_tiers(struct vramp_cache *cache, const struct vramp_cache_options *options)
{
	struct tier_options tier = { .policy_options = { options->seed, options->spared_pages },
				     .context = cache };
	int ret;

	cache->follows_order = !options->policy || !strcmp(options->policy, "schedule");
	ret = policy_find(cache->follows_order ? "adaptive" : options->policy, &tier.policy);
	if (ret)
		return ret;
	if (tier.policy->needs_future)
		return fail(EINVAL,
			    "the policy %s needs to know the future, so it runs only in a replay",
			    tier.policy->name);

	tier.evicted = note_host_eviction;
	ret = tier_init(host_tier(cache), &tier);
	if (ret)
		return ret;
	tier.evicted = note_device_eviction;
	tier.first_victim = groups_first_victim;
	tier.cheap_moves = true;
	return tier_init(device_tier(cache), &tier);
}

static bool poll_fences(void *context)
{
	struct vramp_cache *cache = context;
	bool again = order_poll(cache);

	pthread_mutex_lock(&cache->lock);
	return cache_leave(cache, deliveries_advance(cache) || again);
}

static int open_memory(struct vramp_cache *cache, const struct vramp_cache_options *options)
{
	uint64_t host_budget = options->host_budget ?: DEFAULT_HOST_BUDGET;
	struct pipeline_options pipeline = { .io = options->io,
					     .staging_bytes = budget_staging(host_budget),
					     .logger = &cache->logger,
					     .context = cache,
					     .finished = loads_finished,
					     .poll = poll_fences };
	int ret =
		region_open(cache->device, REGION_DEVICE, &cache->levels[VRAMP_TIER_DEVICE].region);

	if (!ret)
		ret = budget_open(cache, VRAMP_TIER_DEVICE,
				  options->device_budget ?: VRAMP_NO_LIMIT);
	if (!ret)
		ret = region_open(cache->device, REGION_PINNED,
				  &cache->levels[VRAMP_TIER_HOST].region);
	cache->staging_bytes = pipeline.staging_bytes;
	if (!ret)
		ret = budget_open(cache, VRAMP_TIER_HOST, host_budget);
	if (!ret)
		ret = copy_stream_open(cache->device, &cache->uploads);
	if (!ret && options->store)
		ret = storage_open(cache, options);
	if (!ret)
		ret = pipeline_open(cache->device, cache->uploads, &pipeline, &cache->pipeline);
	return ret;
}

/* Nothing is running any more. */
static void destroy(struct vramp_cache *cache)
{
	recorder_close(cache);
	loads_destroy(cache);
	leases_destroy(cache);
	pins_destroy(cache);
	pools_destroy(cache);
	groups_destroy(cache);
	learn_destroy(cache);
	pages_destroy(cache);
	courier_destroy(cache);
	for (int tier = 0; tier < TIER_COUNT; tier++) {
		tier_destroy(&cache->levels[tier].tier);
		if (cache->levels[tier].region)
			region_close(cache->levels[tier].region);
	}
	if (cache->uploads)
		copy_stream_close(cache->uploads);
	vramp_device_close(cache->device);
	pthread_cond_destroy(&cache->changed);
	pthread_mutex_destroy(&cache->lock);
	free(cache);
}

static struct vramp_cache *allocate(struct vramp_device *device,
				    const struct vramp_cache_options *options)
{
	struct vramp_cache *cache = calloc(1, sizeof(*cache));

	if (!cache)
		return NULL;
	device_retain(device);
	cache->device = device;
	cache->logger = (struct logger){ options->log, options->log_context };
	cache->timeout_ms = options->timeout_ms;
	snprintf(cache->name, sizeof(cache->name), "%s", options->name ? options->name : "");
	pthread_mutex_init(&cache->lock, NULL);
	pthread_cond_init(&cache->changed, NULL);
	for (int tier = 0; tier < TIER_COUNT; tier++)
		TAILQ_INIT(&cache->levels[tier].waiters);
	TAILQ_INIT(&cache->loading);
	TAILQ_INIT(&cache->waiting_calls);
	TAILQ_INIT(&cache->loads);
	TAILQ_INIT(&cache->settling);
	cache->forgotten = NO_PAGE;
	written_list_init(&cache->dirty);
	leases_init(cache);
	groups_init(cache, options->max_groups);
	return cache;
}

static int read_options(struct vramp_cache_options *ours, const struct vramp_cache_options *theirs)
{
	int ret = abi_read(ours, sizeof(*ours), theirs);

	if (!ret)
		ret = abi_check_flags(ours->flags | ours->reserved, 0);
	if (!ret && ours->io > VRAMP_IO_THREADS)
		ret = fail(EINVAL, "there is no way of reading numbered %u", ours->io);
	if (!ret && ours->timeout_ms == VRAMP_NO_WAIT)
		ret = fail(EINVAL,
			   "a cache needs time to close: give VRAMP_NO_WAIT to single calls");
	return ret;
}

int vramp_cache_open(struct vramp_device *device, const struct vramp_cache_options *user_options,
		     struct vramp_cache **result)
{
	struct vramp_cache_options options;
	struct vramp_cache *cache;
	int ret;

	if (!result)
		return fail(EINVAL, "the place for the cache is NULL");
	*result = NULL;
	ret = device_check(device);
	if (!ret)
		ret = read_options(&options, user_options);
	if (ret)
		return ret;
	cache = allocate(device, &options);
	if (!cache)
		return fail_no_memory();

	ret = open_tiers(cache, &options);
	if (!ret)
		ret = recorder_open(cache, &options);
	if (!ret)
		ret = open_memory(cache, &options);
	if (ret) {
		struct error error;

		error_save(&error, ret);
		courier_stop(cache, cache_deadline(cache, 0));
		destroy(cache);
		return error_restore(&error);
	}
	publisher_start(cache);
	*result = cache;
	return 0;
}

/* Without the lock. Only a timeout matters: a failed device runs nothing. */
static int drain(struct vramp_cache *cache)
{
	uint64_t deadline = cache_deadline(cache, 0);
	unsigned int round = 0;
	struct patience patience = { 0 };
	bool streams_done;
	int stopped;

	pthread_mutex_lock(&cache->lock);
	order_end(cache);
	flush_for_closing(cache, &deadline);
	cache_settle(cache);
	while (cache->fence_queue_count && !cache_overdue(cache, &deadline, &patience))
		cache_wait(cache, deadline, &round);
	courier_await_streams(cache, &deadline);
	streams_done = !cache->fence_queue_count;
	cache_leave(cache, 0);

	stopped = courier_stop(cache, deadline);
	if (pipeline_close(cache->pipeline, deadline) == -ETIMEDOUT)
		return fail(ETIMEDOUT, "reads or uploads never finished");
	if (stopped)
		return stopped;
	if (copy_stream_wait(cache->uploads, copy_stream_newest(cache->uploads), deadline) ==
	    -ETIMEDOUT)
		return fail(ETIMEDOUT, "uploads never finished");
	return streams_done ? 0 : fail(ETIMEDOUT, "work under a released lease never finished");
}

int vramp_cache_close(struct vramp_cache *cache)
{
	struct error error;
	int ret = cache ? cache_enter_failed(cache) : 0;

	if (ret || !cache)
		return ret;
	if (!TAILQ_EMPTY(&cache->live_leases) && !device_check(cache->device)) {
		error_set("the cache cannot close before its leases are released");
		explain_holders(cache, VRAMP_TIER_DEVICE, NO_PAGE);
		return cache_leave(cache, -EBUSY);
	}
	cache_leave(cache, 0);
	ret = cache->programs ? cache->close_programs(cache->programs) : 0;
	if (ret)
		return ret;
	publisher_stop(cache);
	ret = drain(cache);
	if (ret) {
		error_set("%s, so the cache's memory is leaked", vramp_error_message());
		pthread_mutex_lock(&cache->lock);
		cache_leave(cache, flush_closing_result(cache, ret));
		log_message(&cache->logger, VRAMP_LOG_ERROR, "%s", vramp_error_message());
		return ret;
	}
	ret = device_check(cache->device);
	if (ret)
		written_explain_losses(cache);
	error_save(&error, flush_closing_result(cache, ret));
	destroy(cache);
	return error_restore(&error);
}
