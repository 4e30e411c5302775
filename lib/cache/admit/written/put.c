// SPDX-License-Identifier: MIT
/* A put's item: the page that it makes or adds a part to. */
#include <inttypes.h>
#include <search.h>
#include <stdlib.h>

#include "cache/admit/written/written.h"

struct part {
	uint64_t start, end;
};

/* Those that overlap are equal. */
static int compare_parts(const void *left, const void *right)
{
	const struct part *a = left, *b = right;

	return (a->start >= b->end) - (a->end <= b->start);
}

/* The bytes of the next spans that lie end to end in the page. */
static struct part next_part(const struct item *item, size_t *span)
{
	struct part part = { item->spans[*span].page_offset, item->spans[*span].page_offset };

	while (*span < item->span_count && item->spans[*span].page_offset == part.end)
		part.end += item->spans[(*span)++].bytes;
	return part;
}

static int add_parts(struct written *written, const struct item *item)
{
	for (size_t span = 0; span < item->span_count;) {
		struct part part = next_part(item, &span);
		struct part **old = tfind(&part, &written->parts, compare_parts);

		if (old || !written->unpromised)
			return fail(EEXIST, "byte %" PRIu64 " of the page has been put already",
				    max_u64(part.start, old ? (*old)->start : 0));
	}
	/* Any part after the last is one too many, so the last need not be noted. */
	for (size_t span = 0; item->bytes < written->unpromised && span < item->span_count;) {
		struct part *part = malloc(sizeof(*part));

		if (part)
			*part = next_part(item, &span);
		if (!part || !tsearch(part, &written->parts, compare_parts)) {
			free(part);
			return fail_no_memory();
		}
	}
	written->unpromised -= item->bytes;
	return 0;
}

/* Then storage_keep() finds out, and the page goes if it is. */
static bool may_be_torn(struct vramp_cache *cache, const struct written *written)
{
	struct store_page page;

	return written_is_stored(written) &&
	       store_peek(cache->store.handle, cache->keys.keys[written->page], &page) > 0 &&
	       page.may_be_torn;
}

/*
 * Whoever puts a page that the store has lost may have missed it there, or may know that its bytes
 * have changed. So the put takes its place. One that is in use stays, and is not stored again.
 */
static bool gives_way(struct vramp_cache *cache, struct written *written)
{
	storage_confirm(cache, written, true);
	if (written->was_stored && !written_is_stored(written) && !written->keep &&
	    written->state == WRITTEN_SEALED)
		storage_give_up(cache, written);
	return written->state == WRITTEN_LOST;
}

/* -ENOENT, with no message, if the put is to make a new page in its place. */
static int meet_existing(struct vramp_cache *cache, const struct item *item,
			 struct written *written)
{
	bool keeps = item->ticket->keep && !written->keep;

	if (item->ticket->keep && written->keep && !written->storing && may_be_torn(cache, written))
		return storage_keep(cache, written);
	if (!written_is_only_on_server(cache, written))
		return keeps ? written_keep(cache, written) : 0;
	if (page_drop_cold(cache, written))
		return -ENOENT;
	if (!keeps)
		return 0;
	/* No server keeps a page, so this one counts as evicted there. */
	written_unstore(written);
	written_become(cache, written, WRITTEN_LOST);
	return -ENOENT;
}

static int find_page_to_put(struct vramp_cache *cache, const struct item *item,
			    struct written **written)
{
	uint32_t page;
	int ret = page_find(cache, item->key, &page);

	if (!ret && written_of(cache, page) && gives_way(cache, written_of(cache, page)))
		ret = page_find(cache, item->key, &page);
	*written = ret ? NULL : written_of(cache, page);
	if (*written)
		ret = meet_existing(cache, item, *written);
	if (ret == -ENOENT || ret == -EAGAIN) {
		*written = NULL;
		return page_add_transient(cache, item->key,
					  (struct store_page){ .bytes = item->page_bytes,
							       .kept = item->ticket->keep },
					  WRITTEN_PARTIAL, written);
	}
	if (ret)
		return ret;
	if (*written && (*written)->state == WRITTEN_PARTIAL &&
	    page_bytes(cache, page) == item->page_bytes)
		return 0;
	return explain_existing(cache, page);
}

/* So that a ticket that is done has made its pages kept in the folder too, whatever follows. */
static bool await_keeping(struct vramp_cache *cache, struct item *item, struct written *written)
{
	bool is_final;

	if (!item->ticket->keep || !written || cache->store.shared)
		return false;
	is_final = written->state == WRITTEN_SEALED || put_will_complete(written);
	if (!written->storing && written->stored != STORED_UNKEPT &&
	    !(is_final && written_is_for_store(cache, written)))
		return false;
	item->existed = true;
	item->stage = ITEM_WAITING;
	item_await_store(cache, item, written);
	if (written_has_bytes(written))
		storage_offer(cache, written);
	return true;
}

static int begin(struct vramp_cache *cache, struct item *item)
{
	struct written *written;
	int ret = find_page_to_put(cache, item, &written);

	if (!ret) {
		ret = add_parts(written, item) ?: item_attach(cache, item, written->page);
		/* A part that is only put twice harms nothing. */
		if (ret && ret != -EEXIST)
			written_become(cache, written, WRITTEN_LOST);
	}
	return ret == -EEXIST && await_keeping(cache, item, written) ? 0 : ret;
}

/* A discardable page in memory that a server had, or else NULL. */
static struct written *find_doubtful(struct vramp_cache *cache, struct vramp_key key)
{
	uint32_t page = cache->store.shared ? keys_find(&cache->keys, key) : NO_ID;
	struct written *written = page == NO_ID ? NULL : written_of(cache, page);

	if (!written || !written->transient || written->keep || !written_is_stored(written))
		return NULL;
	return written_is_in_memory(cache, written, TIER_COUNT) ? written : NULL;
}

int put_begin(struct vramp_cache *cache, struct item *item)
{
	if (!item->ticket->keep && !cache->store.stalled && find_doubtful(cache, item->key))
		return item_ask_store(cache, item, store_call_new(STORE_FIND, item->key));
	return begin(cache, item);
}

void put_found(struct vramp_cache *cache, struct item *item, int status)
{
	struct written *written = find_doubtful(cache, item->key);
	int ret;

	item->finding = NULL;
	if (written && (status == -ENOENT || status == -EBADMSG))
		storage_lose(cache, written);
	ret = begin(cache, item);
	chain_learn(cache, item);
	if (ret)
		item_finish(cache, item, ret);
}

/* So that a burst goes at the server's pace, and leaves room for all that does not need it. */
static bool is_ahead_of_server(struct vramp_cache *cache, uint32_t page)
{
	uint64_t waiting = bytes_on_way_to_store(cache);

	return cache->store.shared && !cache->store.stalled && waiting &&
	       waiting + page_bytes(cache, page) > room_in(cache, VRAMP_TIER_HOST) / 2;
}

/* A page that is being put has its slot from its first part on, and nobody reads it meanwhile. */
int put_claim(struct vramp_cache *cache, struct transfer *transfer)
{
	struct tier *host = host_tier(cache);
	uint32_t page = transfer->page;

	if (written_of(cache, page)->state == WRITTEN_LOST)
		return fail(ECANCELED, "another part of the page failed, or was discarded");
	if (host->slots[page].state != SLOT_READY) {
		int ret = host_is_taken(cache) || is_ahead_of_server(cache, page)
				  ? 0
				  : host_claim_result(cache, page, chain_claim(cache, page, false));

		if (ret <= 0)
			return ret;
		tier_loaded(host, page, true);
	}
	transfer_hold(cache, transfer, VRAMP_TIER_HOST);
	return 1;
}

void put_land(struct vramp_cache *cache, struct item *item)
{
	struct written *written = written_of(cache, item->page);

	if (written->state == WRITTEN_LOST) {
		item_finish(cache, item, fail(ECANCELED, "another part of the page failed"));
		return;
	}
	written->unlanded -= item->bytes;
	if (written->unlanded) {
		written_protect(cache, written);
		item_finish(cache, item, 0);
		return;
	}
	written_become(cache, written, WRITTEN_SEALED);
	written_slot(cache, written, VRAMP_TIER_DEVICE)->flags |= SLOT_NEAR;
	item_await_store(cache, item, written);
	storage_offer(cache, written);
	ticket_update(cache, item->ticket);
}
