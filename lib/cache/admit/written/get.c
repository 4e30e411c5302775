// SPDX-License-Identifier: MIT
/* A get's item: the page that it reads or holds, which the store may have to be asked for. */
#include <inttypes.h>

#include "cache/admit/written/written.h"

void get_hold(struct vramp_cache *cache, struct item *item, struct written *written)
{
	bool fits = hold_fits_host(cache, written);
	struct hold *hold = fits ? hold_new(item->key, false) : NULL;

	if (hold)
		hold_begin(cache, hold, written, item->ticket->hold_ns);
	item_finish(cache, item, fits && !hold ? fail_no_memory() : 0);
}

static int begin_hold(struct vramp_cache *cache, struct item *item, struct written *written,
		      bool in_folder)
{
	if (in_folder)
		return item_ask_store(cache, item, (struct store_call *)hold_new(item->key, true));
	if (!written_has_bytes(written) ||
	    written_slot(cache, written, VRAMP_TIER_HOST)->state != SLOT_READY)
		return item_attach(cache, item, written->page);
	get_hold(cache, item, written);
	return 0;
}

static int begin_get_of(struct vramp_cache *cache, struct item *item, uint32_t page)
{
	struct written *written = written_of(cache, page);
	uint64_t bytes = page_bytes(cache, page);
	char name[PAGE_NAME_MAX];

	if (item->end > bytes || (item->page_bytes && item->page_bytes != bytes))
		return fail(ERANGE, "%s has %" PRIu64 " bytes, not %" PRIu64,
			    explain_page(cache, page, name), bytes,
			    item->page_bytes ? item->page_bytes : item->end);
	if (written && !written_has_bytes(written) && !written->writers &&
	    !put_will_complete(written))
		return written_check_bytes(cache, written);
	if (item->bytes && item->end == bytes && !written_is_only_in_store(cache, written))
		chain_note_use(cache, written);
	if (item->bytes)
		return item_attach(cache, item, page);
	if (written && item->ticket->hold_ns)
		return begin_hold(cache, item, written,
				  !cache->store.shared && written_is_stored(written));
	item_finish(cache, item, 0);
	return 0;
}

int get_begin(struct vramp_cache *cache, struct item *item)
{
	uint32_t page;
	int ret = page_find(cache, item->key, &page);

	/* With no bytes to read, nothing else would find out that the server has evicted it. */
	if (ret == -EAGAIN ||
	    (!ret && !item->bytes && written_is_only_on_server(cache, written_of(cache, page))))
		return item_ask_store(cache, item, store_call_new(STORE_FIND, item->key));
	if (ret == -ENOENT)
		return explain_unknown(item->key);
	return ret ? ret : begin_get_of(cache, item, page);
}

void get_found(struct vramp_cache *cache, struct item *item, uint64_t bytes, int status)
{
	uint32_t page = keys_find(&cache->keys, item->key);
	struct written *written = page == NO_ID ? NULL : written_of(cache, page);
	int ret = 0;

	item->finding = NULL;
	if (written && written_is_only_on_server(cache, written)) {
		ret = status;
		if (status == -ENOENT || status == -EBADMSG ||
		    (!status && bytes != page_bytes(cache, page))) {
			written_unstore(written);
			written_note_gone(cache, page, TIER_COUNT);
			page = NO_ID;
		}
	}
	if (page == NO_ID) {
		ret = status
			      ?: page_add_transient(cache, item->key,
						    (struct store_page){ .bytes = bytes },
						    WRITTEN_SEALED, &written);
		page = ret ? NO_ID : written->page;
	}
	chain_learn(cache, item);
	if (!ret)
		ret = begin_get_of(cache, item, page);
	if (ret)
		item_finish(cache, item, ret);
}

void get_held(struct vramp_cache *cache, struct hold *hold)
{
	struct item *item = hold->call.item;
	bool is_held = !hold->call.op.status;
	struct written *written = NULL;
	uint32_t page;
	int ret = item ? page_find(cache, item->key, &page) : -ECANCELED;

	if (!ret)
		written = written_of(cache, page);
	if (is_held && written)
		hold_begin(cache, hold, written, item->ticket->hold_ns);
	else if (is_held)
		hold_cancel(cache, hold);
	else
		free(hold);
	if (!item)
		return;
	item->finding = NULL;
	if (written && !is_held && !(ret = begin_hold(cache, item, written, false)))
		return;
	item_finish(cache, item, ret == -ENOENT ? explain_unknown(item->key) : ret);
}

void get_land(struct vramp_cache *cache, struct item *item)
{
	if (item->end == page_bytes(cache, item->page))
		hold_end(cache, item->page, true);
	item_finish(cache, item, 0);
}
