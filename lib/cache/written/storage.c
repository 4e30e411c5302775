// SPDX-License-Identifier: MIT
/*
 * Written pages between the host tier and the store. They are written through as they reach the
 * host tier. A folder's pages wait there for their turn; nothing ever waits for a server.
 */
#include <stdlib.h>
#include <string.h>
#include <vramp/written.h>

#include "base/clock.h"
#include "cache/recorder.h"
#include "cache/request.h"
#include "cache/written/courier.h"
#include "cache/written/ticket.h"
#include "store/store.h"

/* Enough to keep a disk or a network busy. */
#define MOST_STORE_BYTES (128 * MIB)
/* A server that hangs can hold up this share of the host tier in each direction. */
#define SERVER_DIVISOR 4
/* Between tries of writes that failed, unless something was freed or a flush asks. */
#define RETRY_PAUSE SECOND

/* An operation and whom it is for. All of these are NULL or NO_PAGE once nobody waits for it. */
struct store_call {
	struct store_op op;
	uint32_t page; /* whose host slot a write holds */
	struct written *written;
	struct page_load *load;
	struct item *item;
	struct error *flush; /* receives the result, and its code stays positive until then */
	uint64_t serial;     /* of a removal */
	TAILQ_ENTRY(store_call) link;
};

static struct store_call *new_call(enum store_action action, struct vramp_key key)
{
	struct store_call *call = malloc(sizeof(*call));

	if (call)
		*call = (struct store_call){ .op = { .action = action, .key = key },
					     .page = NO_PAGE };
	return call;
}

static bool has_room(struct vramp_cache *cache, uint64_t running)
{
	uint64_t share = host_tier(cache)->zones[0]->space.size * UNIT / SERVER_DIVISOR;

	return running < MOST_STORE_BYTES &&
	       (!running || !cache->courier->shared || running < share);
}

/* Another process could overwrite a page of ours on a server, so it gets only final bytes. */
bool storage_takes(const struct vramp_cache *cache, const struct written *written)
{
	return cache->courier->store && !written->stored &&
	       (written->sealed || !cache->courier->shared);
}

void storage_conclude(struct vramp_cache *cache, struct written *written, int status)
{
	struct courier *courier = cache->courier;

	if (written->item)
		item_finish(cache, written->item, status);
	written->item = NULL;
	if (!written->flush_due)
		return;
	written->flush_due = false;
	courier->flush_due--;
	if (status && status != -ECANCELED && !courier->flush_failure.code)
		error_save(&courier->flush_failure, status);
}

/* Says whether the host copy must stay, and whether that is for longer than a write takes. */
static void protect(struct vramp_cache *cache, const struct written *written, bool dirty,
		    bool stuck)
{
	tier_set_dirty(host_tier(cache), written->page, dirty);
	if (dirty && stuck)
		written_slot(cache, written, VRAMP_TIER_HOST)->flags |= SLOT_STUCK;
}

void storage_offer(struct vramp_cache *cache, struct written *written)
{
	struct courier *courier = cache->courier;
	bool to_folder = storage_takes(cache, written) && !courier->shared;
	enum slot_state state = written_slot(cache, written, VRAMP_TIER_HOST)->state;

	if (written->storing || state == SLOT_FILLING)
		return;
	if (state != SLOT_READY) {
		if (storage_takes(cache, written)) {
			tier_set_dirty(device_tier(cache), written->page, true);
			clean_later(cache, written);
		}
		return;
	}
	if (written->stored)
		return;
	protect(cache, written, written->keep || to_folder, !to_folder);
	if (!storage_takes(cache, written)) {
		storage_conclude(cache, written, 0);
		return;
	}
	written_move(cache, written, &courier->unstored);
	courier_kick(cache);
}

int storage_prepare_removal(struct written *written)
{
	if (!written->removal)
		written->removal = new_call(STORE_REMOVE, (struct vramp_key){ 0 });
	return written->removal ? 0 : fail_no_memory();
}

void storage_remove(struct vramp_cache *cache, struct written *written)
{
	if (!written->stored && !written->storing)
		return;
	if (written->storing)
		written->storing->written = NULL;
	written->removal->op.key = cache->keys.keys[written->page];
	written->removal->serial = cache->courier->removals_begun++;
	TAILQ_INSERT_TAIL(&cache->courier->removals, written->removal, link);
	store_submit(cache->courier->store, &written->removal->op);
	written->removal = written->storing = NULL;
	written->stored = false;
}

int storage_await_removals(struct vramp_cache *cache, uint64_t deadline)
{
	struct courier *courier = cache->courier;
	const struct store_call *oldest;
	unsigned int round = 0;
	uint64_t begun, failed;

	if (!courier || courier->shared)
		return 0;
	begun = courier->removals_begun;
	failed = courier->removals_failed;
	while ((oldest = TAILQ_FIRST(&courier->removals)) && oldest->serial < begun) {
		if (clock_now() >= deadline)
			return fail(ETIMEDOUT, "the pages are forgotten, but the store's disk has "
					       "yet to remove them");
		cache_wait(cache, deadline, &round);
	}
	if (courier->removals_failed == failed)
		return 0;
	return fail(EIO,
		    "the pages are forgotten, but may be back after a restart unless a flush "
		    "succeeds first: %s",
		    courier->removal_failure.message);
}

/* A failure has its message. */
static void finish_removal(struct courier *courier, struct store_call *call)
{
	TAILQ_REMOVE(&courier->removals, call, link);
	if (!call->op.status)
		return;
	courier->removals_failed++;
	error_save(&courier->removal_failure, call->op.status);
}

/* With this thread's message. */
static void note_refusal(struct vramp_cache *cache, struct written *written, int status)
{
	struct courier *courier = cache->courier;

	protect(cache, written, written->keep, true);
	if (written->keep && !courier->shared && !written->unfinished_writes)
		written_move(cache, written, &courier->refused);
	error_save(&courier->refusal, status);
	courier->refused_at = clock_now();
	storage_conclude(cache, written, status);
}

void storage_retry(struct vramp_cache *cache)
{
	struct courier *courier = cache->courier;

	while (courier->refused.count && clock_now() >= courier->refused_at + RETRY_PAUSE)
		storage_offer(cache, TAILQ_FIRST(&courier->refused.pages));
}

static struct store_op *begin_write(struct vramp_cache *cache, struct written *written)
{
	struct store_call *call = new_call(STORE_WRITE, cache->keys.keys[written->page]);

	written_move(cache, written, NULL);
	if (!call || storage_prepare_removal(written)) {
		free(call);
		note_refusal(cache, written, fail_no_memory());
		return NULL;
	}
	call->op.keep = written->keep;
	call->op.data = host_pointer(host_address(cache, written->page));
	call->op.bytes = page_bytes(cache, written->page);
	call->page = written->page;
	call->written = written;
	written->storing = call;
	tier_hold(host_tier(cache), written->page);
	cache->courier->storing_bytes += call->op.bytes;
	return &call->op;
}

bool storage_advance(struct vramp_cache *cache)
{
	struct courier *courier = cache->courier;
	struct store_op *ops = NULL, **end = &ops;
	bool progress = false;

	while (courier->unstored.count && has_room(cache, courier->storing_bytes)) {
		*end = begin_write(cache, TAILQ_FIRST(&courier->unstored.pages));
		end = *end ? &(*end)->next : end;
		progress = true;
	}
	if (ops)
		store_submit(courier->store, ops);
	return progress;
}

static void finish_write(struct vramp_cache *cache, const struct store_call *call)
{
	struct written *written = call->written;

	cache->courier->storing_bytes -= call->op.bytes;
	cache->counters.bytes_stored += call->op.status ? 0 : call->op.bytes;
	if (!call->op.status)
		TRACE(cache, copy, VRAMP_TRACE_STORE, written ? written->page : NO_PAGE,
		      call->op.bytes);
	if (written)
		written->storing = NULL;
	if (written && call->op.status) {
		note_refusal(cache, written, call->op.status);
	} else if (written) {
		written->stored = true;
		protect(cache, written, written->keep && cache->courier->shared, true);
		storage_conclude(cache, written, 0);
	}
	tier_unhold(host_tier(cache), call->page);
}

bool storage_has(struct vramp_cache *cache, struct vramp_key key)
{
	uint64_t bytes;

	return cache->courier && cache->courier->store &&
	       store_peek(cache->courier->store, key, &bytes) > 0;
}

bool storage_may_fetch(struct vramp_cache *cache)
{
	return has_room(cache, cache->courier->fetching_bytes);
}

int storage_fetch(struct vramp_cache *cache, struct page_load *load)
{
	struct store_call *call = new_call(STORE_READ, cache->keys.keys[load->page]);

	if (!call)
		return fail_no_memory();
	call->op.data = load->load.host;
	call->op.bytes = load->bytes;
	call->load = load;
	cache->courier->fetching_bytes += load->bytes;
	cache->courier->fetches++;
	store_submit(cache->courier->store, &call->op);
	return 0;
}

size_t storage_server_loads(const struct vramp_cache *cache)
{
	const struct page_load *load;
	size_t count;

	if (!cache->courier || !cache->courier->shared || !cache->courier->fetches)
		return 0;
	count = cache->courier->fetches;
	TAILQ_FOREACH(load, &cache->courier->to_upload, errand)
		count++;
	return count;
}

static void finish_read(struct vramp_cache *cache, const struct store_call *call)
{
	uint32_t page = call->load->page;
	struct written *written = written_of(cache, page);
	int status = call->op.status;

	cache->courier->fetching_bytes -= call->op.bytes;
	cache->courier->fetches--;
	cache->counters.store_hits += !status;
	cache->counters.bytes_fetched += status ? 0 : call->op.bytes;
	if (!status)
		TRACE(cache, arrival, VRAMP_TRACE_FETCH, call->load);
	load_finish(cache, call->load, status);
	if (status == -ENOENT || status == -EBADMSG)
		written->stored = false;
	if (status)
		written_note_gone(cache, page, TIER_COUNT);
	else
		storage_offer(cache, written); /* in case the store has evicted it meanwhile */
}

int storage_find(struct vramp_cache *cache, struct item *item, struct vramp_key key,
		 struct store_call **call)
{
	*call = new_call(STORE_FIND, key);
	if (!*call)
		return fail_no_memory();
	(*call)->item = item;
	store_submit(cache->courier->store, &(*call)->op);
	return 0;
}

void storage_abandon(struct store_call *call)
{
	call->item = NULL;
	call->flush = NULL;
}

static void take_status(struct vramp_cache *cache, const struct store_op *op)
{
	if (op->error)
		error_restore(op->error);
	else if (op->status)
		error_set("%s", op->status == -ENOENT ? "the store has no such page"
						      : strerror(-op->status));
	if (op->status == -ENOENT) {
		cache->counters.store_misses++;
		return;
	}
	/* A server that is down fails thousands of calls alike. */
	if (op->status && is_power_of_two(++cache->counters.store_errors))
		log_message(&cache->logger, VRAMP_LOG_ERROR, "%s", vramp_error_message());
}

static void finished(void *context, struct store_op *ops)
{
	struct vramp_cache *cache = context;

	pthread_mutex_lock(&cache->lock);
	for (struct store_op *op = ops, *next; op; op = next) {
		struct store_call *call = (struct store_call *)op;

		next = op->next;
		take_status(cache, op);
		if (op->action == STORE_WRITE)
			finish_write(cache, call);
		else if (op->action == STORE_READ)
			finish_read(cache, call);
		else if (op->action == STORE_REMOVE)
			finish_removal(cache->courier, call);
		else if (call->item)
			item_found(cache, call->item, op->bytes, op->status);
		else if (call->flush)
			error_save(call->flush, op->status);
		free(op->error);
		free(call);
	}
	pages_sweep(cache);
	courier_kick(cache);
	pthread_cond_broadcast(&cache->changed);
	pthread_mutex_unlock(&cache->lock);
}

static void evicted(void *context, struct vramp_key key)
{
	struct vramp_cache *cache = context;
	struct written *written;
	uint32_t page;

	pthread_mutex_lock(&cache->lock);
	page = keys_find(&cache->keys, key);
	written = page == NO_ID ? NULL : written_of(cache, page);
	if (page == NO_ID) {
		written_note_discard(cache, key);
	} else if (written && written->stored) {
		written->stored = false;
		written_note_gone(cache, page, TIER_COUNT);
	}
	pthread_mutex_unlock(&cache->lock);
}

int storage_open(struct vramp_cache *cache, const struct vramp_cache_options *options)
{
	struct store_options store_options = { .location = options->store,
					       .name_space = options->store_namespace,
					       .budget = options->store_budget,
					       .io = options->io,
					       .timeout_ms = options->store_timeout_ms,
					       .logger = &cache->logger,
					       .context = cache,
					       .finished = finished,
					       .evicted = evicted };
	struct store_info info;
	struct store *store;
	int ret;

	pthread_mutex_lock(&cache->lock);
	ret = cache_leave(cache, courier_start(cache));
	if (!ret)
		ret = store_open(&store_options, &store);
	if (ret)
		return ret;
	store_info(store, &info);
	pthread_mutex_lock(&cache->lock);
	cache->courier->store = store;
	cache->courier->shared = info.shared;
	cache->courier->store_budget = info.budget;
	return cache_leave(cache, 0);
}

uint32_t storage_fallbacks(struct vramp_cache *cache)
{
	struct store_info info = { 0 };

	if (cache->courier && cache->courier->store)
		store_info(cache->courier->store, &info);
	return info.fallbacks;
}

void storage_stats(struct vramp_cache *cache, struct vramp_stats *stats)
{
	struct store_info info;

	if (!cache->courier || !cache->courier->store)
		return;
	store_info(cache->courier->store, &info);
	stats->fallbacks |= info.fallbacks;
	stats->store_budget_bytes = info.budget;
	stats->store_bytes = info.bytes;
	stats->store_pages = info.pages;
}

static void mark_for_flush(struct vramp_cache *cache)
{
	for (uint32_t page = 0; page < cache->keys.id_count; page++) {
		struct written *written = written_of(cache, page);

		if (!written || written->lost || written->writing ||
		    !storage_takes(cache, written) ||
		    !(written->has_bytes || put_will_complete(written)))
			continue;
		cache->courier->flush_due += !written->flush_due;
		written->flush_due = true;
		if (written->has_bytes)
			storage_offer(cache, written);
	}
}

static int store_all(struct vramp_cache *cache, uint64_t deadline)
{
	struct courier *courier = cache->courier;
	unsigned int round = 0;
	int ret = 0;

	if (!courier->flushes++)
		courier->flush_failure.code = 0;
	mark_for_flush(cache);
	while (!ret && courier->flush_due) {
		ret = device_check(cache->device);
		if (!ret && clock_now() >= deadline)
			ret = fail(-expiry_code(deadline), "%zu pages were not stored in time",
				   courier->flush_due);
		if (!ret)
			cache_wait(cache, deadline, &round);
	}
	courier->flushes--;
	return ret;
}

static int make_durable(struct vramp_cache *cache, uint64_t deadline)
{
	struct store_call *call = new_call(STORE_FLUSH, (struct vramp_key){ 0 });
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

/* The pages that could be stored are made durable even if another could not. */
static int flush(struct vramp_cache *cache, uint64_t deadline)
{
	struct error failure;
	int ret;

	if (!cache->courier || !cache->courier->store)
		return fail(ENOTSUP, "the cache has no store to flush to");
	cache_settle(cache);
	ret = store_all(cache, deadline);
	failure = cache->courier->flush_failure;
	if (!ret)
		ret = make_durable(cache, deadline);
	return ret || !failure.code ? ret : error_restore(&failure);
}

int vramp_flush(struct vramp_cache *cache, uint32_t timeout_ms)
{
	int ret = cache_enter(cache);

	return ret ? ret : cache_leave(cache, flush(cache, cache_deadline(cache, timeout_ms)));
}
