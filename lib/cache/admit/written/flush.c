// SPDX-License-Identifier: MIT
/* Storing all that is due, for a flush and for closing, and naming the pages that are left. */
#include "cache/admit/written/written.h"

#define OWN_LEASE_PATIENCE (3 * SECOND)

static void mark_due(struct vramp_cache *cache)
{
	cache_settle(cache);
	for (uint32_t page = 0; page < cache->keys.id_count; page++) {
		struct written *written = written_of(cache, page);

		if (!flush_is_due(cache, written))
			continue;
		cache->store.flushes.due += !written->flush;
		written->flush = written->flush ?: FLUSH_DUE;
		if (written->writers)
			flush_note_writer(cache, written);
		if (written_has_bytes(written))
			storage_offer(cache, written);
	}
}

static void explain_lateness(struct vramp_cache *cache)
{
	error_set("the time ran out");
	for (uint32_t page = 0; page < cache->keys.id_count; page++) {
		const struct written *written = written_of(cache, page);

		if (written && written->flush && written->unfinished_writes) {
			error_set("the time ran out while a page was still being written");
			explain_holders(cache, VRAMP_TIER_DEVICE, page);
			break;
		}
	}
}

static size_t count_due_in_own_leases(struct vramp_cache *cache)
{
	const struct lease *lease;
	size_t count = 0;

	TAILQ_FOREACH(lease, &cache->leases.live, link) {
		bool own = lease->writes && pthread_equal(lease->thread, pthread_self());

		for (size_t i = 0; own && i < lease->count; i++)
			count += written_of(cache, lease->pages[i])->flush != FLUSH_NONE;
	}
	return count;
}

/*
 * A large cache may take minutes, so each page stored renews a default deadline, and in closing
 * any. A lease that the caller took is more likely forgotten than handed to another thread.
 */
static int await_due(struct vramp_cache *cache, uint64_t *deadline)
{
	const struct flushes *flushes = &cache->store.flushes;
	uint64_t began = clock_now(), rounds = flushes->rounds,
		 stored = cache->counters.bytes_stored;
	struct wait wait = { .deadline = *deadline };
	size_t fewest = flushes->due;
	int ret = 0;

	while (!ret && flushes->due && flushes->rounds == rounds) {
		wait.expired = deadline_is_default(wait.deadline) &&
			       clock_now() >= began + OWN_LEASE_PATIENCE &&
			       count_due_in_own_leases(cache) >= flushes->due;
		ret = wait.expired ? -ETIMEDOUT : cache_wait(cache, &wait);
		if (!ret && (flushes->due < fewest ||
			     (cache->closing && cache->counters.bytes_stored > stored)))
			wait.deadline = cache->closing ? cache_deadline(cache, 0)
						       : deadline_renew(wait.deadline);
		fewest = min_u64(fewest, flushes->due);
		stored = cache->counters.bytes_stored;
	}
	if (wait.expired)
		explain_lateness(cache);
	*deadline = wait.deadline;
	return ret;
}

/* A flush or a clearing. */
static int call_store(struct vramp_cache *cache, enum store_action action, struct wait *wait)
{
	struct store_call *call = store_call_new(action, (struct vramp_key){ 0 });
	struct error result = { .code = 1 };
	int ret = 0;

	if (!call)
		return fail_no_memory();
	call->result = &result;
	store_submit(cache->store.handle, &call->op);
	while (!ret && result.code > 0)
		ret = cache_wait(cache, wait);
	if (result.code <= 0)
		return error_restore(&result);
	call->result = NULL;
	return fail(-ret, "the store did not finish its %s in time",
		    action == STORE_FLUSH ? "flush" : "clearing");
}

/* Until those so far have finished. It fails only by expiring. */
static int await_removals(struct vramp_cache *cache, struct wait *wait)
{
	const struct removals *removals = &cache->store.removals;
	uint64_t begun = removals->begun;
	const struct store_call *oldest;
	int ret = 0;

	while (!ret && (oldest = TAILQ_FIRST(&removals->running)) && oldest->serial < begun)
		ret = cache_wait(cache, wait);
	return ret;
}

int flush_removals(struct vramp_cache *cache, struct wait *wait)
{
	uint64_t failed = cache->store.removals.failed;

	wait->outlasts_device = true;
	if (cache->store.shared)
		return 0;
	if (await_removals(cache, wait))
		return fail(ETIMEDOUT,
			    "the pages are forgotten, but the store's disk has yet to remove them");
	if (cache->store.removals.failed == failed)
		return 0;
	return fail(EIO,
		    "the pages are forgotten, but may be back after a restart unless a flush "
		    "succeeds first: %s",
		    cache->store.removals.failure.message);
}

int flush_clear(struct vramp_cache *cache, struct wait *wait)
{
	if (!cache->store.handle)
		return 0;
	if (await_removals(cache, wait))
		return fail(ETIMEDOUT, "the store did not remove the pages in time");
	return call_store(cache, STORE_CLEAR, wait);
}

static int conclude(struct vramp_cache *cache, uint64_t deadline)
{
	struct wait wait = { .deadline = deadline, .excuse = EXCUSE_NONE, .outlasts_device = true };
	int ret;

	if (!cache->store.shared)
		return call_store(cache, STORE_FLUSH, &wait);
	removals_retry(cache, SIZE_MAX);
	ret = await_removals(cache, &wait);
	if (ret)
		return fail(-ret, "the server did not remove the forgotten pages in time");
	return removals_check(cache);
}

/* The pages that could be stored are made durable even if another could not. */
int flush_run(struct vramp_cache *cache, uint32_t timeout_ms)
{
	struct flushes *flushes = &cache->store.flushes;
	uint64_t deadline = cache_deadline(cache, timeout_ms);
	struct flush_report report = flushes->untold;
	struct error late;
	int ret = 0;

	flushes->untold = (struct flush_report){ 0 };
	LIST_INSERT_HEAD(&flushes->waiting, &report, link);
	mark_due(cache);
	error_save(&late, await_due(cache, &deadline));
	LIST_REMOVE(&report, link);
	if (!late.code || clock_now() < deadline)
		ret = conclude(cache, deadline);
	if (!ret)
		ret = error_restore(late.code ? &late : &report.failure);
	if (ret)
		flush_explain_missing(cache, &report);
	return ret;
}

void flush_for_closing(struct vramp_cache *cache, uint64_t *deadline)
{
	int ret;

	if (!cache->store.handle)
		return;
	if (cache->store.shared) {
		removals_retry(cache, SIZE_MAX);
		return;
	}
	pins_end(cache, VRAMP_TIER_HOST); /* they could bar the only way to the folder */
	mark_due(cache);
	ret = await_due(cache, deadline);
	if (ret)
		flush_note_failure(&cache->store.flushes, ret, NULL);
}

int flush_closing_result(struct vramp_cache *cache, int ret)
{
	if (!cache->store.handle)
		return ret;
	if (!ret)
		ret = cache->store.shared ? removals_check(cache)
					  : error_restore(&cache->store.flushes.untold.failure);
	if (!ret)
		return error_restore(&cache->store.closing_failure);
	flush_explain_missing(cache, &cache->store.flushes.untold);
	return ret == -EBUSY ? -EIO : ret; /* which would say that the cache is still open */
}
