// SPDX-License-Identifier: MIT
/* A get's item: the page that it reads, which a server may have to be asked for. */
#include <inttypes.h>

#include "cache/admit/written/written.h"

static int begin_get_of(struct vramp_cache *cache, struct item *item, uint32_t page)
{
	const struct written *written = written_of(cache, page);
	uint64_t bytes = page_bytes(cache, page);
	char name[PAGE_NAME_MAX];

	if (item->end > bytes || (item->page_bytes && item->page_bytes != bytes))
		return fail(ERANGE, "%s has %" PRIu64 " bytes, not %" PRIu64,
			    explain_page(cache, page, name), bytes,
			    item->page_bytes ? item->page_bytes : item->end);
	if (written && !written_has_bytes(written) && !written->writers &&
	    !put_will_complete(written))
		return written_check_bytes(cache, written);
	if (item->bytes)
		return item_attach(cache, item, page);
	item_finish(cache, item, 0);
	return 0;
}

static int ask_server(struct vramp_cache *cache, struct item *item)
{
	item->finding = store_call_new(STORE_FIND, item->key);
	if (!item->finding)
		return fail_no_memory();
	item->finding->item = item;
	store_submit(cache->store.handle, &item->finding->op);
	return 0;
}

int get_begin(struct vramp_cache *cache, struct item *item)
{
	uint32_t page;
	int ret = page_find(cache, item->key, &page);

	/* With no bytes to read, nothing else would find out that the server has evicted it. */
	if (ret == -EAGAIN ||
	    (!ret && !item->bytes && written_is_only_on_server(cache, written_of(cache, page))))
		return ask_server(cache, item);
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
	if (!ret)
		ret = begin_get_of(cache, item, page);
	if (ret)
		item_finish(cache, item, ret);
}
