// SPDX-License-Identifier: MIT
/*
 * Written pages between the host tier and the store. They are written through as they reach the
 * host tier. A folder's pages wait there for their turn; nothing ever waits for a server.
 */
#include <stdlib.h>

#include "cache/admit/written/written.h"

/* Between tries of writes that failed, unless something was freed or a flush asks. */
#define RETRY_PAUSE SECOND

struct store_call *store_call_new(enum store_action action, struct vramp_key key)
{
	struct store_call *call = malloc(sizeof(*call));

	if (call)
		*call = (struct store_call){ .op = { .action = action, .key = key } };
	return call;
}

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
		if (written->transient && !written->keep)
			written_move(cache, written, &cache->written.cold);
		return;
	}
	written_note_discard(cache, cache->keys.keys[page]);
	written_become(cache, written,
		       written->keep && written->state == WRITTEN_OPEN ? WRITTEN_BLANK
								       : WRITTEN_LOST);
}

/* Says whether the host copy must stay, and whether that is for longer than a write takes. */
static void protect(struct vramp_cache *cache, const struct written *written, bool dirty,
		    bool stuck)
{
	tier_set_dirty(host_tier(cache), written->page, dirty);
	tier_set_flag(host_tier(cache), written->page, SLOT_STUCK, dirty && stuck);
}

void storage_offer(struct vramp_cache *cache, struct written *written)
{
	bool to_folder = written_is_for_store(cache, written) && !cache->store.shared;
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
	if (written_is_stored(written) && !(written->keep && cache->store.shared))
		return;
	protect(cache, written, written->keep || to_folder, !to_folder);
	if (!written_is_for_store(cache, written)) {
		written_conclude(cache, written, 0);
		return;
	}
	written_move(cache, written, &cache->written.unstored);
	cache_wake(cache);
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
		protect(cache, written, true, true);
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
	int status = fail(ENOENT, "a power loss had torn %s, which has been removed: put it again",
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
		protect(cache, written, false, false);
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
	protect(cache, written, written->keep, true);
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
	write->call.written = written;
	written->storing = &write->call;
	cache->store.storing_bytes += write->bytes;
	transfer_hold(cache, write, VRAMP_TIER_HOST);
	transfer_submit(cache, write);
}

/* A write that waited for a move could be overtaken by the page's removal, so none begins. */
bool storage_advance(struct vramp_cache *cache)
{
	struct written *written;
	bool progress = false;

	while ((written = TAILQ_FIRST(&cache->written.unstored.pages)) &&
	       !(written_slot(cache, written, VRAMP_TIER_HOST)->flags & SLOT_MOVING) &&
	       store_has_room(cache, cache->store.storing_bytes)) {
		begin_write(cache, written);
		progress = true;
	}
	transfers_start(cache);
	return progress;
}

void storage_finish_write(struct vramp_cache *cache, const struct transfer *write, int status)
{
	struct written *written = write->call.written;

	cache->store.storing_bytes -= write->bytes;
	cache->counters.bytes_stored += status ? 0 : write->bytes;
	if (!written)
		return;
	written->storing = NULL;
	if (status) {
		note_refusal(cache, written, status);
		return;
	}
	written->stored = STORED_CURRENT;
	protect(cache, written, written->keep && cache->store.shared, true);
	written_conclude(cache, written, 0);
}

void storage_finish_read(struct vramp_cache *cache, const struct transfer *read, int status)
{
	struct written *written = written_of(cache, read->page);

	cache->store.fetching_bytes -= read->bytes;
	cache->counters.store_hits += !status;
	cache->counters.bytes_fetched += status ? 0 : read->bytes;
	if (status == -ENOENT || status == -EBADMSG)
		written_unstore(written);
	if (status)
		written_note_gone(cache, read->page, TIER_COUNT);
	else
		storage_offer(cache, written); /* in case the store has evicted it meanwhile */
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
		written_unstore(written);
		written_note_gone(cache, page, TIER_COUNT);
	}
	cache_unlock(cache);
}
