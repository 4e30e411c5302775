// SPDX-License-Identifier: MIT
/* Storing all that is due, for a flush and for closing, and naming the pages that are left. */
#include <vramp/written.h>

#include "base/clock.h"
#include "cache/lease.h"
#include "cache/pin.h"
#include "cache/request.h"
#include "cache/written/storage.h"
#include "cache/written/ticket.h"

#define OWN_LEASE_PATIENCE (3 * SECOND)

static bool belongs_in_folder(const struct vramp_cache *cache, const struct written *written)
{
	return written->keep && cache->courier->store && !cache->courier->shared;
}

static bool is_due(const struct vramp_cache *cache, const struct written *written)
{
	if (!written || written->lost || !(written->has_bytes || put_will_complete(written)))
		return false;
	if (!belongs_in_folder(cache, written) && (written->writing || cache->courier->closing))
		return false;
	return storage_takes(cache, written) || written->stored_discardable;
}

/* `lost` is a page's name, or NULL. */
static void add_to_report(struct flush_report *report, int status, const char *lost)
{
	if (!report->failure.code)
		error_save(&report->failure, status);
	if (lost)
		page_names_add(&report->lost, lost);
}

static void note_failure(struct flushes *flushes, int status, const char *lost)
{
	struct flush_report *waiting;

	if (LIST_EMPTY(&flushes->waiting))
		add_to_report(&flushes->untold, status, lost);
	LIST_FOREACH(waiting, &flushes->waiting, link)
		add_to_report(waiting, status, lost);
}

void flush_conclude(struct vramp_cache *cache, struct written *written, int status)
{
	struct flushes *flushes = &cache->courier->flushes;
	bool matters = cache->courier->closing ? belongs_in_folder(cache, written)
					       : !LIST_EMPTY(&flushes->waiting);

	if (!written->flush_due)
		return;
	flushes->overtaken -= written->overtaken;
	written->flush_due = written->overtaken = false;
	flushes->rounds += !--flushes->due;
	if (status && status != -ECANCELED && matters)
		note_failure(flushes, status, NULL);
}

void flush_note_writer(struct vramp_cache *cache, struct written *written)
{
	if (!belongs_in_folder(cache, written))
		flush_conclude(cache, written, 0);
	if (!written->flush_due)
		return;
	cache->courier->flushes.overtaken += !written->overtaken;
	written->overtaken = true;
}

/*
 * A page that is written in every step would never be stored. Its writers go on until only such
 * pages are left, so they do not wait for all of a long flush.
 */
bool flush_holds_back(const struct vramp_cache *cache, const struct written *written)
{
	const struct flushes *flushes = &cache->courier->flushes;

	return written->flush_due && flushes->overtaken == flushes->due &&
	       !LIST_EMPTY(&flushes->waiting);
}

/* Closing is the last chance to tell of a page, and a message holds only a few. */
static const char *name_missing(struct vramp_cache *cache, const struct written *written,
				char name[PAGE_NAME_MAX])
{
	explain_page(cache, written->page, name);
	if (cache->courier->closing)
		log_message(&cache->logger, VRAMP_LOG_ERROR, "%s was not stored before closing",
			    name);
	return name;
}

void flush_note_loss(struct vramp_cache *cache, struct written *written, int status)
{
	char name[PAGE_NAME_MAX];

	if (belongs_in_folder(cache, written) && !written->lost)
		note_failure(&cache->courier->flushes, status, name_missing(cache, written, name));
	flush_conclude(cache, written, status);
}

/* Puts the pages that the store lacks before this thread's message. */
static void explain_missing(struct vramp_cache *cache, const struct flush_report *report)
{
	struct page_names names = report->lost;
	char name[PAGE_NAME_MAX];

	for (uint32_t page = 0; page < cache->keys.id_count; page++) {
		if (is_due(cache, written_of(cache, page)))
			page_names_add(&names, name_missing(cache, written_of(cache, page), name));
	}
	page_names_explain(&names, "not stored");
}

static void mark_due(struct vramp_cache *cache)
{
	cache_settle(cache);
	for (uint32_t page = 0; page < cache->keys.id_count; page++) {
		struct written *written = written_of(cache, page);

		if (!is_due(cache, written))
			continue;
		cache->courier->flushes.due += !written->flush_due;
		written->flush_due = true;
		if (written->writing)
			flush_note_writer(cache, written);
		if (written->has_bytes)
			storage_offer(cache, written);
	}
}

static int explain_lateness(struct vramp_cache *cache, uint64_t deadline)
{
	error_set("the time ran out");
	for (uint32_t page = 0; page < cache->keys.id_count; page++) {
		const struct written *written = written_of(cache, page);

		if (written && written->flush_due && written->unfinished_writes) {
			error_set("the time ran out while a page was still being written");
			explain_holders(cache, VRAMP_TIER_DEVICE, page);
			break;
		}
	}
	return expiry_code(deadline);
}

static size_t count_due_in_own_leases(struct vramp_cache *cache)
{
	const struct lease *lease;
	size_t count = 0;

	TAILQ_FOREACH(lease, &cache->live_leases, link) {
		bool own = lease->writes && pthread_equal(lease->thread, pthread_self());

		for (size_t i = 0; own && i < lease->count; i++)
			count += written_of(cache, lease->pages[i])->flush_due;
	}
	return count;
}

/*
 * A large cache may take minutes, so each page stored renews a default deadline, and in closing
 * any. A lease that the caller took is more likely forgotten than handed to another thread.
 */
static int await_due(struct vramp_cache *cache, uint64_t *deadline)
{
	const struct courier *courier = cache->courier;
	uint64_t began = clock_now();
	struct patience patience = { 0 };
	uint64_t rounds = courier->flushes.rounds, stored = cache->counters.bytes_stored;
	size_t fewest = courier->flushes.due;
	unsigned int round = 0;

	while (courier->flushes.due && courier->flushes.rounds == rounds) {
		int ret = device_check(cache->device);

		if (ret)
			return ret;
		if (tickets_are_behind_streams(&courier->tickets, began))
			*deadline = deadline_renew(*deadline);
		if (cache_overdue(cache, deadline, &patience) ||
		    (deadline_is_default(*deadline) && clock_now() >= began + OWN_LEASE_PATIENCE &&
		     count_due_in_own_leases(cache) >= courier->flushes.due))
			return explain_lateness(cache, *deadline);
		cache_wait(cache, *deadline, &round);
		if (courier->flushes.due < fewest ||
		    (courier->closing && cache->counters.bytes_stored > stored))
			*deadline = courier->closing ? cache_deadline(cache, 0)
						     : deadline_renew(*deadline);
		fewest = min_u64(fewest, courier->flushes.due);
		stored = cache->counters.bytes_stored;
	}
	return 0;
}

static int make_durable(struct vramp_cache *cache, uint64_t deadline)
{
	struct store_call *call = store_call_new(STORE_FLUSH, (struct vramp_key){ 0 });
	struct error result = { .code = 1 };
	unsigned int round = 0;

	if (!call)
		return fail_no_memory();
	call->flush = &result;
	store_submit(cache->courier->store, &call->op);
	while (result.code > 0 && clock_now() < deadline)
		cache_wait(cache, deadline, &round);
	if (result.code <= 0)
		return error_restore(&result);
	storage_abandon(call);
	return fail(-expiry_code(deadline), "the store did not finish its flush in time");
}

static int settle_removals(struct vramp_cache *cache, uint64_t deadline)
{
	int ret;

	removals_retry_all(cache);
	ret = removals_wait(cache, deadline);
	if (ret)
		return fail(-ret, "the server did not remove the forgotten pages in time");
	return removals_check(cache);
}

/* The pages that could be stored are made durable even if another could not. */
static int flush(struct vramp_cache *cache, uint32_t timeout_ms)
{
	struct flushes *flushes = &cache->courier->flushes;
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
		ret = cache->courier->shared ? settle_removals(cache, deadline)
					     : make_durable(cache, deadline);
	if (!ret)
		ret = error_restore(late.code ? &late : &report.failure);
	if (ret)
		explain_missing(cache, &report);
	return ret;
}

int vramp_flush(struct vramp_cache *cache, uint32_t timeout_ms)
{
	int ret = cache_enter(cache);

	if (ret)
		return ret;
	if (!cache->courier || !cache->courier->store)
		return cache_leave(cache, fail(ENOTSUP, "the cache has no store to flush to"));
	return cache_leave(cache, flush(cache, timeout_ms));
}

void flush_for_closing(struct vramp_cache *cache, uint64_t *deadline)
{
	struct courier *courier = cache->courier;
	int ret;

	if (!courier || !courier->store)
		return;
	courier->closing = true;
	if (courier->shared) {
		removals_retry_all(cache);
		return;
	}
	pins_end(cache, VRAMP_TIER_HOST); /* they could bar the only way to the folder */
	mark_due(cache);
	ret = await_due(cache, deadline);
	if (ret)
		note_failure(&courier->flushes, ret, NULL);
}

int flush_closing_result(struct vramp_cache *cache, int ret)
{
	struct courier *courier = cache->courier;

	if (!courier || !courier->store)
		return ret;
	if (!ret)
		ret = courier->shared ? removals_check(cache)
				      : error_restore(&courier->flushes.untold.failure);
	if (!ret)
		return error_restore(&courier->closing_failure);
	explain_missing(cache, &courier->flushes.untold);
	return ret == -EBUSY ? -EIO : ret; /* which would say that the cache is still open */
}
