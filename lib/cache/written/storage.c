// SPDX-License-Identifier: MIT
/*
 * Written pages between the host tier and the store. They are written through as they reach the
 * host tier. A folder's pages wait there for their turn; nothing ever waits for a server.
 */
#include "cache/written/storage.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "cache/recorder.h"
#include "cache/written/ticket.h"

/* Enough to keep a disk or a network busy. */
#define MOST_STORE_BYTES (128 * MIB)
/* A server that hangs can hold up this share of the host tier in each direction. */
#define SERVER_DIVISOR 4
/* Between tries of writes that failed, unless something was freed or a flush asks. */
#define RETRY_PAUSE SECOND

struct store_call *store_call_new(enum store_action action, struct vramp_key key)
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

bool storage_is_shared(const struct vramp_cache *cache)
{
	return cache->courier && cache->courier->shared;
}

void storage_conclude_puts(struct vramp_cache *cache, struct written *written, int status)
{
	struct item *item;

	while ((item = TAILQ_FIRST(&written->puts))) {
		TAILQ_REMOVE(&written->puts, item, link);
		item_finish(cache, item,
			    !status && item->existed ? put_explain_existing(cache, written->page)
						     : status);
	}
}

void storage_conclude(struct vramp_cache *cache, struct written *written, int status)
{
	flush_conclude(cache, written, status);
	storage_conclude_puts(cache, written, status);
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

	if (written->stored_discardable && !written->storing && storage_keep(cache, written))
		storage_conclude(cache, written, -ENOMEM);
	if (written->storing || state == SLOT_FILLING)
		return;
	if (state != SLOT_READY) {
		if (storage_takes(cache, written)) {
			tier_set_dirty(device_tier(cache), written->page, true);
			clean_later(cache, written);
		}
		return;
	}
	if (written->stored && !(written->keep && courier->shared))
		return;
	protect(cache, written, written->keep || to_folder, !to_folder);
	if (!storage_takes(cache, written)) {
		storage_conclude(cache, written, 0);
		return;
	}
	written_move(cache, written, &courier->unstored);
	courier_kick(cache);
}

void storage_disown(struct written *written)
{
	written->outdated |= written->stored || written->storing;
	if (written->storing)
		written->storing->written = NULL;
	written->storing = NULL;
	written->stored = written->stored_discardable = false;
}

bool storage_confirm(struct vramp_cache *cache, struct written *written)
{
	struct vramp_key key = cache->keys.keys[written->page];

	if (written->stored && !storage_has(cache, key)) {
		storage_disown(written);
		written->outdated = false;
		written_note_gone(cache, written->page, TIER_COUNT);
	}
	return !written->lost;
}

int storage_keep(struct vramp_cache *cache, struct written *written)
{
	struct store_call *call;

	if (cache->courier->shared || !(written->stored || written->storing))
		return 0;
	call = store_call_new(STORE_KEEP, cache->keys.keys[written->page]);
	if (!call)
		return fail_no_memory();
	if (written->storing)
		written->storing->written = NULL;
	call->written = written;
	written->storing = call;
	written->stored_discardable = written->stored;
	store_submit(cache->courier->store, &call->op);
	return 0;
}

bool storage_may_be_torn(struct vramp_cache *cache, const struct written *written)
{
	struct store_page page;

	return written->stored &&
	       store_peek(cache->courier->store, cache->keys.keys[written->page], &page) > 0 &&
	       page.may_be_torn;
}

static void lose_torn(struct vramp_cache *cache, struct written *written)
{
	char name[PAGE_NAME_MAX];
	int status = fail(ENOENT, "a power loss had torn %s, which has been removed: put it again",
			  explain_page(cache, written->page, name));

	if (written->flush_due)
		flush_note_loss(cache, written, status);
	storage_conclude(cache, written, status);
	written_note_gone(cache, written->page, TIER_COUNT);
}

/* After any failure but a miss the folder has the page, and spares it until it is closed. */
static void finish_keep(struct vramp_cache *cache, const struct store_call *call)
{
	struct written *written = call->written;
	int status = call->op.status;
	bool was_stored;

	if (!written)
		return;
	was_stored = written->stored_discardable;
	written->storing = NULL;
	written->stored = status != -ENOENT;
	written->stored_discardable = written->stored && status;
	if (written->stored) {
		protect(cache, written, false, false);
		storage_conclude(cache, written, status);
	} else if (was_stored) {
		lose_torn(cache, written);
	} else {
		storage_offer(cache, written);
	}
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
	struct store_call *call = store_call_new(STORE_WRITE, cache->keys.keys[written->page]);

	written_move(cache, written, NULL);
	if (!call || removal_prepare(written)) {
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
		written->outdated = false;
		protect(cache, written, written->keep && cache->courier->shared, true);
		storage_conclude(cache, written, 0);
	}
	tier_unhold(host_tier(cache), call->page);
}

bool storage_has(struct vramp_cache *cache, struct vramp_key key)
{
	struct store_page page;

	return cache->courier && cache->courier->store &&
	       store_peek(cache->courier->store, key, &page) > 0;
}

bool storage_may_fetch(struct vramp_cache *cache)
{
	return has_room(cache, cache->courier->fetching_bytes);
}

int storage_fetch(struct vramp_cache *cache, struct page_load *load)
{
	struct store_call *call = store_call_new(STORE_READ, cache->keys.keys[load->page]);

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
	*call = store_call_new(STORE_FIND, key);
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
		cache->counters.store_misses += op->action != STORE_KEEP;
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
		removals_observe(cache, op);
		take_status(cache, op);
		if (op->action == STORE_WRITE)
			finish_write(cache, call);
		else if (op->action == STORE_READ)
			finish_read(cache, call);
		else if (op->action == STORE_REMOVE)
			removal_finish(cache, call);
		else if (op->action == STORE_KEEP)
			finish_keep(cache, call);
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
	cache->courier->kept_bytes = info.kept_bytes;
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
