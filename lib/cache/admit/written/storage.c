// SPDX-License-Identifier: MIT
/*
 * Written pages between the host tier and the store. They are written through as they reach the
 * host tier, and wait there for their turn. Only puts ever wait for a write to a server.
 */
#include <stdlib.h>

#include "cache/admit/written/written.h"

/* Between tries of writes that failed, unless something was freed or a flush asks. */
#define RETRY_PAUSE SECOND
/* Under a long time-out, puts wait for a server that ends no write: so long, and so long a MiB. */
#define SERVER_PATIENCE (5 * SECOND)
#define PATIENCE_PER_MIB SECOND

int storage_prepare_removal(struct written *written)
{
	if (!written->removal)
		written->removal = store_call_new(STORE_REMOVE, (struct vramp_key){ 0 });
	return written->removal ? 0 : fail_no_memory();
}

void written_note_gone(struct vramp_cache *cache, uint32_t page, int tier)
{
	struct written *written = written_of(cache, page);

	if (!written || written->state == WRITTEN_BLANK || written->state == WRITTEN_LOST)
		return;
	if (tier == VRAMP_TIER_HOST && written->list == &cache->written.unstored) {
		written_move(cache, written, NULL);
		written_conclude(cache, written,
				 fail(ENOBUFS, "the page left the host tier before the server had "
					       "taken it"));
	}
	if (written_is_in_memory(cache, written, tier))
		return;
	if (written_is_stored(written)) {
		if (written->transient && written->stored == STORED_CURRENT)
			written_move(cache, written, &cache->written.cold);
		return;
	}
	written_note_discard(cache, cache->keys.keys[page]);
	if (host_tier(cache)->kin && !cache->store.handle) {
		struct link *link = links_get(&cache->written.links, cache->keys.keys[page]);

		if (link)
			*link = (struct link){ written->parent, { 0 }, written->chained, true };
	}
	written_become(cache, written,
		       written->keep && written->state == WRITTEN_OPEN ? WRITTEN_BLANK
								       : WRITTEN_LOST);
}

void storage_offer(struct vramp_cache *cache, struct written *written)
{
	enum slot_state state = written_slot(cache, written, VRAMP_TIER_HOST)->state;

	if (written->stored == STORED_UNKEPT && !written->storing && storage_keep(cache, written))
		written_conclude(cache, written, -ENOMEM);
	if (written->storing || state == SLOT_FILLING)
		return;
	if (state != SLOT_READY) {
		if (written_is_for_store(cache, written)) {
			tier_set_dirty(device_tier(cache), written->page, true);
			clean_later(cache, written);
		}
		return;
	}
	if (written_is_for_store(cache, written)) {
		written_move(cache, written, &cache->written.unstored);
		cache_wake(cache);
	} else if (!written_is_stored(written) || (written->keep && cache->store.shared)) {
		written_conclude(cache, written, 0);
	}
	written_protect(cache, written);
}

int storage_keep(struct vramp_cache *cache, struct written *written)
{
	struct store_call *call;

	if (cache->store.shared || !(written_is_stored(written) || written->storing))
		return 0;
	call = store_call_new(STORE_KEEP, cache->keys.keys[written->page]);
	if (!call)
		return fail_no_memory();
	if (written->storing)
		written->storing->written = NULL;
	call->written = written;
	written->storing = call;
	if (written_is_stored(written))
		written->stored = STORED_UNKEPT;
	store_submit(cache->store.handle, &call->op);
	return 0;
}

/* Unless a folder has the page, one of its copies in memory must stay from now on. */
static void spare_last_copy(struct vramp_cache *cache, struct written *written)
{
	struct slot *host = written_slot(cache, written, VRAMP_TIER_HOST);

	if (written_is_stored(written) && !cache->store.shared)
		return;
	if (host->state == SLOT_READY && written->state == WRITTEN_PARTIAL) {
		written_protect(cache, written);
	} else if (host->state == SLOT_READY) {
		storage_offer(cache, written);
	} else if (written_has_bytes(written) &&
		   written_slot(cache, written, VRAMP_TIER_DEVICE)->state == SLOT_READY) {
		tier_set_dirty(device_tier(cache), written->page, true);
		if (host->state != SLOT_FILLING)
			clean_later(cache, written);
	}
}

int written_keep(struct vramp_cache *cache, struct written *written)
{
	struct page_shape shape = { .bytes = page_bytes(cache, written->page),
				    .off_device = written->transient };
	struct store_page stored;
	int ret = written_check_keep(cache, &shape) ?: storage_keep(cache, written);

	if (ret)
		return ret;
	/* A folder may have evicted it, and not told yet. */
	if (!cache->store.shared && written_is_stored(written) &&
	    store_peek(cache->store.handle, cache->keys.keys[written->page], &stored) <= 0) {
		written_disown(written);
		written->stored = STORED_NOTHING;
		written_note_gone(cache, written->page, TIER_COUNT);
	}
	if (written->state == WRITTEN_LOST)
		return -ENOENT;
	written->keep = true;
	cache->written.kept_bytes += written_kept_share(cache, shape.bytes);
	if (written->list == &cache->written.cold)
		written_move(cache, written, NULL);
	spare_last_copy(cache, written);
	return 0;
}

static void lose_torn(struct vramp_cache *cache, struct written *written)
{
	char name[PAGE_NAME_MAX];
	int status = fail(
		ENOENT,
		"a power loss had torn %s, or another process has just removed it: put it again",
		explain_page(cache, written->page, name));

	if (written->flush)
		flush_note_loss(cache, written, status);
	written_conclude(cache, written, status);
	written_note_gone(cache, written->page, TIER_COUNT);
}

/* After any failure but a miss the folder has the page, and spares it until it is closed. */
void storage_finish_keep(struct vramp_cache *cache, const struct store_call *call)
{
	struct written *written = call->written;
	int status = call->op.status;

	if (!written)
		return;
	written->storing = NULL;
	if (status != -ENOENT) {
		written->stored = status ? STORED_UNKEPT : STORED_CURRENT;
		written_protect(cache, written);
		written_conclude(cache, written, status);
	} else if (written_is_stored(written) || !written_has_bytes(written)) {
		written_unstore(written);
		lose_torn(cache, written);
	} else {
		storage_offer(cache, written);
	}
}

/* With this thread's message. */
static void note_refusal(struct vramp_cache *cache, struct written *written, int status)
{
	written_protect(cache, written);
	if (written->keep && !cache->store.shared && !written->unfinished_writes)
		written_move(cache, written, &cache->written.refused);
	error_save(&cache->store.refusal, status);
	cache->store.refused_at = clock_now();
	written_conclude(cache, written, status);
}

void storage_retry(struct vramp_cache *cache)
{
	while (cache->written.refused.count && clock_now() >= cache->store.refused_at + RETRY_PAUSE)
		storage_offer(cache, TAILQ_FIRST(&cache->written.refused.pages));
}

void written_retry(struct vramp_cache *cache)
{
	while (cache->written.stuck.count)
		clean_later(cache, TAILQ_FIRST(&cache->written.stuck.pages));
	storage_retry(cache);
	cache_wake(cache);
}

static void begin_write(struct vramp_cache *cache, struct written *written)
{
	struct transfer *write =
		storage_prepare_removal(written)
			? NULL
			: transfer_new(cache, written->page, IN_HOST, IN_STORE, PRIORITY_DEMAND);

	written_move(cache, written, NULL);
	if (!write) {
		note_refusal(cache, written, fail_no_memory());
		return;
	}
	write->call.op.keep = written->keep;
	write->call.op.chained = written->chained;
	write->call.op.parent = written->parent;
	write->call.written = written;
	written->storing = &write->call;
	if (!cache->store.storing_bytes)
		cache->store.written_at = clock_now();
	cache->store.storing_bytes += write->bytes;
	transfer_hold(cache, write, VRAMP_TIER_HOST);
	transfer_submit(cache, write);
}

static void check_server(struct vramp_cache *cache)
{
	struct storage *store = &cache->store;
	uint64_t patience = SERVER_PATIENCE + store->storing_bytes / MIB * PATIENCE_PER_MIB;
	bool stalled = store->storing_bytes && clock_now() > store->written_at + patience;
	const struct written *written;

	if (stalled == store->stalled)
		return;
	store->stalled = stalled;
	TAILQ_FOREACH(written, &cache->written.unstored.pages, link)
		written_protect(cache, written);
}

/* A write that waited for a move could be overtaken by the page's removal, so none begins. */
bool storage_advance(struct vramp_cache *cache)
{
	struct written *written;
	bool progress = false;

	if (cache->store.shared)
		check_server(cache);
	while ((written = TAILQ_FIRST(&cache->written.unstored.pages)) &&
	       !(written_slot(cache, written, VRAMP_TIER_HOST)->flags & SLOT_MOVING) &&
	       store_has_room(cache, cache->store.storing_bytes)) {
		begin_write(cache, written);
		progress = true;
	}
	transfers_start(cache);
	return progress;
}

/* Another process has put the page first, so its bytes stay, and ours go unless they are in use. */
static void yield_to_first(struct vramp_cache *cache, struct written *written)
{
	written->stored = STORED_CURRENT;
	written_protect(cache, written);
	flush_conclude(cache, written, 0);
	puts_conclude(cache, written, explain_existing(cache, written->page));
	if (written_slot(cache, written, VRAMP_TIER_HOST)->holds > 1 || written->host_holds)
		return;
	tier_loaded(host_tier(cache), written->page, false);
	written_slot(cache, written, VRAMP_TIER_DEVICE)->flags &= ~SLOT_NEAR;
	written_note_gone(cache, written->page, VRAMP_TIER_HOST);
}

void storage_finish_write(struct vramp_cache *cache, const struct transfer *write, int status)
{
	struct written *written = write->call.written;

	cache->store.storing_bytes -= write->bytes;
	cache->store.written_at = clock_now();
	cache->counters.bytes_stored += status ? 0 : write->bytes;
	if (!written)
		return;
	written->storing = NULL;
	written->stamp = write->call.op.stamp;
	written->was_stored |= !status || status == -EEXIST;
	if (status == -EEXIST && written->transient) {
		yield_to_first(cache, written);
	} else if (status) {
		note_refusal(cache, written, status);
	} else {
		written->stored = STORED_CURRENT;
		written_protect(cache, written);
		written_conclude(cache, written, 0);
	}
}

void storage_finish_read(struct vramp_cache *cache, const struct transfer *read, int status)
{
	struct written *written = written_of(cache, read->page);

	cache->store.fetching_bytes -= read->bytes;
	cache->counters.store_hits += !status;
	cache->counters.bytes_fetched += status ? 0 : read->bytes;
	if (!status)
		written->stamp = read->call.op.stamp;
	if (status == -ENOENT || status == -EBADMSG)
		written_unstore(written);
	if (status)
		written_note_gone(cache, read->page, TIER_COUNT);
	else
		storage_offer(cache, written); /* in case the store has evicted it meanwhile */
}

/* A kept page that another process has forgotten stays safe here while there is a copy. */
void storage_lose(struct vramp_cache *cache, struct written *written)
{
	written_unstore(written);
	written_note_gone(cache, written->page, TIER_COUNT);
	if (written->keep && written_has_bytes(written))
		spare_last_copy(cache, written);
}

bool storage_give_up(struct vramp_cache *cache, struct written *written)
{
	uint8_t flags = written_slot(cache, written, VRAMP_TIER_DEVICE)->flags |
			written_slot(cache, written, VRAMP_TIER_HOST)->flags;

	if (!written->transient || written->storing || written->flush || flags & SLOT_PINNED ||
	    written->host_holds || !TAILQ_EMPTY(&written->puts) || written_is_busy(cache, written))
		return false;
	written_unstore(written);
	written_become(cache, written, WRITTEN_LOST);
	return true;
}

/* A page that is only missing may have been evicted, so a copy in memory is still good to read. */
bool storage_confirm(struct vramp_cache *cache, struct written *written, bool is_put)
{
	bool in_memory = written_is_in_memory(cache, written, TIER_COUNT);
	struct store_page stored;
	bool found;

	if (!written_is_stored(written) || written->storing || cache->store.shared)
		return true;
	found = store_peek(cache->store.handle, cache->keys.keys[written->page], &stored) > 0;
	if (found && stored.stamp == written->stamp) {
		if (is_put && written->keep && !stored.kept)
			written->stored = STORED_UNKEPT;
		return true;
	}
	if (!found && in_memory && !is_put)
		return true;
	if ((!found && !in_memory) || !storage_give_up(cache, written))
		storage_lose(cache, written);
	return false;
}

void storage_evicted(void *context, struct vramp_key key)
{
	struct vramp_cache *cache = context;
	struct written *written;
	uint32_t page;

	cache_lock(cache);
	page = keys_find(&cache->keys, key);
	written = page == NO_ID ? NULL : written_of(cache, page);
	if (page == NO_ID) {
		written_note_discard(cache, key);
	} else if (written && written_is_stored(written)) {
		storage_lose(cache, written);
	}
	cache_unlock(cache);
}
