// SPDX-License-Identifier: MIT
/* <vramp/cache.h>: a cache's life, its budgets and its counters. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cache/api/api.h"

#define DEFAULT_HOST_BUDGET (256 * MIB)

static void note_host_eviction(void *cache, uint32_t page)
{
	device_tier(cache)->slots[page].flags &= ~SLOT_NEAR;
	written_note_gone(cache, page, VRAMP_TIER_HOST);
}

static void note_device_eviction(void *cache, uint32_t page)
{
	loads_note_eviction(cache, page);
	order_note_eviction(cache, page);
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
	if (!ret && tier.policy->needs_future)
		ret = fail(EINVAL,
			   "the policy %s needs to know the future, so it runs only in a replay",
			   tier.policy->name);
	tier.evicted = note_host_eviction;
	ret = ret ?: tier_init(host_tier(cache), &tier);
	tier.evicted = note_device_eviction;
	tier.first_victim = groups_first_victim;
	tier.cheap_moves = true;
	return ret ?: tier_init(device_tier(cache), &tier);
}

/* Its callbacks need the lock, and may come before it has opened. */
static int open_store(struct vramp_cache *cache, const struct vramp_cache_options *options)
{
	struct store_options store_options = { .location = options->store,
					       .name_space = options->store_namespace,
					       .budget = options->store_budget,
					       .io = options->io,
					       .timeout_ms = options->store_timeout_ms,
					       .logger = &cache->logger,
					       .context = cache,
					       .finished = store_ops_finished,
					       .evicted = storage_evicted };
	struct store_info info;
	struct store *store;
	int ret;

	cache_unlock(cache);
	ret = store_open(&store_options, &store);
	cache_lock(cache);
	if (ret)
		return ret;
	store_info(store, &info);
	cache->store.handle = store;
	cache->store.shared = info.shared;
	cache->store.budget = info.budget;
	cache->written.kept_elsewhere = (int64_t)info.kept_bytes;
	return 0;
}

static int open_parts(struct vramp_cache *cache, const struct vramp_cache_options *options)
{
	const enum region_kind kinds[TIER_COUNT] = { REGION_DEVICE, REGION_PINNED };
	struct level *host = &cache->levels[VRAMP_TIER_HOST];
	/* With one tier, most caches never put more than their staging in the host tier. */
	bool defers =
		cache->one_tier && !options->store && !(options->flags & VRAMP_CACHE_POPULATE);
	uint64_t host_budget = options->host_budget ?: DEFAULT_HOST_BUDGET;
	const uint64_t budgets[TIER_COUNT] = { options->device_budget ?: VRAMP_NO_LIMIT,
					       defers ? staging_limit(cache) : host_budget };
	int ret = tickets_init(&cache->tickets) ?: written_init(cache);

	ret = ret ?: open_tiers(cache, options) ?: recorder_open(cache, options);
	ret = ret ?: engine_open(cache, options->io, reads_finished);
	for (int tier = 0; !ret && tier < TIER_COUNT; tier++)
		ret = region_open(cache->device, kinds[tier], &cache->levels[tier].region)
			      ?: budget_set(cache, tier, budgets[tier], 0);
	if (defers) {
		host->budget = host_budget;
		host->deferred = true;
	}
	if (!ret && options->flags & VRAMP_CACHE_POPULATE)
		region_populate(host->region);
	if (!ret && options->store)
		ret = open_store(cache, options);
	return ret ?: transfer_thread_start(cache);
}

/* Ends the threads of the store and the pipeline. -ETIMEDOUT: the cache must be leaked. */
static int stop_io(struct vramp_cache *cache, uint64_t deadline)
{
	struct error *failure = &cache->store.closing_failure;
	int ret;

	cache_unlock(cache);
	error_save(failure, cache->store.handle ? store_close(cache->store.handle, deadline) : 0);
	ret = cache->engine ? pipeline_close(cache->engine->pipeline, deadline) : 0;
	cache_lock(cache);
	if (ret)
		return fail(ETIMEDOUT, "reads or uploads never finished");
	if (failure->code == -ETIMEDOUT)
		return fail(ETIMEDOUT, "the store's reads or writes never finished");
	return 0;
}

/* Nothing is running any more. Returns `result`, with its message. */
static int destroy(struct vramp_cache *cache, int result)
{
	struct error error;

	error_save(&error, result);
	cache->is_open = false;
	recorder_close(cache);
	engine_close(cache);
	leases_destroy(cache);
	pins_destroy(cache);
	pools_destroy(cache);
	groups_destroy(cache);
	learn_destroy(cache);
	pages_destroy(cache);
	tickets_destroy(&cache->tickets);
	keys_destroy(&cache->store.removals.owed);
	links_destroy(&cache->written.links);
	free(cache->written.discards);
	for (int tier = 0; tier < TIER_COUNT; tier++) {
		tier_destroy(tier_of(cache, tier));
		region_close(cache->levels[tier].region);
	}
	cache_unlock(cache);
	vramp_device_close(cache->device);
	pthread_cond_destroy(&cache->thread.wake);
	pthread_cond_destroy(&cache->changed);
	pthread_mutex_destroy(&cache->lock);
	free(cache);
	return error_restore(&error);
}

static void init(struct vramp_cache *cache, struct vramp_device *device,
		 const struct vramp_cache_options *options)
{
	device_retain(device);
	cache->device = device;
	cache->logger = (struct logger){ options->log, options->log_context };
	cache->timeout_ms = options->timeout_ms;
	cache->one_tier = !options->host_budget && device_shares_memory(device);
	snprintf(cache->name, sizeof(cache->name), "%s", options->name ?: "");
	pthread_mutex_init(&cache->lock, NULL);
	pthread_cond_init(&cache->changed, NULL);
	pthread_cond_init(&cache->thread.wake, NULL);
	for (int tier = 0; tier < TIER_COUNT; tier++)
		TAILQ_INIT(&cache->levels[tier].waiters);
	TAILQ_INIT(&cache->stalls);
	TAILQ_INIT(&cache->groups.by_recency);
	TAILQ_INIT(&cache->groups.broken);
	cache->forgotten = NO_PAGE;
	leases_init(cache);
	cache->groups.most = options->max_groups ?: SIZE_MAX;
}

int vramp_cache_open(struct vramp_device *device, const struct vramp_cache_options *user_options,
		     struct vramp_cache **result)
{
	struct vramp_cache_options options;
	struct vramp_cache *cache;
	struct error error;
	int ret;

	if (!result)
		return fail(EINVAL, "the place for the cache is NULL");
	*result = NULL;
	ret = device_check(device)
		      ?: abi_read_options(&options, user_options, VRAMP_CACHE_POPULATE);
	if (ret)
		return ret;
	if (options.io > VRAMP_IO_THREADS)
		return fail(EINVAL, "there is no way of reading numbered %u", options.io);
	if (options.timeout_ms == VRAMP_NO_WAIT)
		return fail(EINVAL,
			    "a cache needs time to close: give VRAMP_NO_WAIT to single calls");
	cache = calloc(1, sizeof(*cache));
	if (!cache)
		return fail_no_memory();

	init(cache, device, &options);
	cache_lock(cache);
	error_save(&error, open_parts(cache, &options));
	if (error.code) {
		stop_io(cache, cache_deadline(cache, 0));
		return destroy(cache, error_restore(&error));
	}
	cache->is_open = true;
	cache_unlock(cache);
	if (cache->one_tier && !device_takes_reads(device))
		log_message(&cache->logger, VRAMP_LOG_INFO,
			    "the CPU cannot address the arena, so reads pass through staging");
	publisher_start(cache);
	*result = cache;
	return 0;
}

/* Only a timeout matters: a failed device runs nothing. */
static int drain(struct vramp_cache *cache)
{
	struct wait wait = { .deadline = cache_deadline(cache, 0), .outlasts_device = true };
	struct error stopped;
	int ret = 0;

	cache->closing = true;
	order_end(cache);
	holds_expire(cache);
	flush_for_closing(cache, &wait.deadline);
	while (!ret && fences_are_behind(cache, UINT64_MAX))
		ret = cache_wait(cache, &wait);
	/* Halfway, which leaves time to wind up: a server that hangs is no reason to leak. */
	if (cache->store.handle)
		store_give_up_at(cache->store.handle, clock_now() / 2 + wait.deadline / 2);
	error_save(&stopped, transfer_thread_stop(cache, wait.deadline));
	ret = stop_io(cache, wait.deadline) ?: error_restore(&stopped);
	if (ret)
		return ret;
	if (wait_for_uploads(cache, &wait, copy_stream_newest(cache->engine->uploads), 0,
			     STREAM_CALLER) == -ETIMEDOUT)
		return fail(ETIMEDOUT, "uploads never finished");
	if (!TAILQ_EMPTY(&cache->leases.released))
		return fail(ETIMEDOUT, "work under a released lease never finished");
	return 0;
}

int vramp_cache_close(struct vramp_cache *cache)
{
	int ret = cache ? cache_enter_failed(cache) : 0;

	if (ret || !cache)
		return ret;
	if (!TAILQ_EMPTY(&cache->leases.live) && !device_check(cache->device)) {
		error_set("the cache cannot close before its leases are released");
		explain_holders(cache, VRAMP_TIER_DEVICE, NO_PAGE);
		return cache_leave(cache, -EBUSY);
	}
	cache_unlock(cache);
	ret = cache->programs ? cache->close_programs(cache->programs) : 0;
	if (ret)
		return ret;
	publisher_stop(cache);
	cache_lock(cache);
	ret = drain(cache);
	if (ret) {
		error_set("%s, so the cache's memory is leaked", vramp_error_message());
		cache_leave(cache, flush_closing_result(cache, ret));
		log_message(&cache->logger, VRAMP_LOG_ERROR, "%s", vramp_error_message());
		return ret;
	}
	ret = device_check(cache->device);
	if (ret)
		explain_losses(cache);
	return destroy(cache, flush_closing_result(cache, ret));
}

int vramp_set_budget(struct vramp_cache *cache, enum vramp_tier tier, uint64_t bytes,
		     const struct vramp_budget_options *user_options)
{
	struct vramp_budget_options options;
	SCOPED_CALL(call);
	int ret = abi_read(&options, sizeof(options), user_options) ?: check_tier(tier);

	ret = ret ?: call_enter(&call, cache);
	ret = ret ?: budget_set(cache, tier, bytes, cache_deadline(cache, options.timeout_ms));
	if (!ret && tier == VRAMP_TIER_HOST)
		cache->one_tier = false;
	return ret;
}

int vramp_stats(struct vramp_cache *cache, struct vramp_stats *result)
{
	struct vramp_stats stats;
	int ret = cache_enter_failed(cache);

	if (ret)
		return ret;
	cache_read_stats(cache, &stats);
	return cache_leave(cache, abi_write(result, &stats, sizeof(stats)));
}
