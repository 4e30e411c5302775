// SPDX-License-Identifier: MIT
/* How a key becomes a page, which may be one that only the store has, and how a page ends. */
#include <inttypes.h>

#include "cache/admit/written/written.h"

/* Pages that only the store has are remembered, so that one that was found can then be acquired. */
#define MOST_COLD_PAGES 65536

int page_add_transient(struct vramp_cache *cache, struct vramp_key key, struct store_page shape,
		       enum written_state state, struct written **result)
{
	struct page_shape layout = { .bytes = shape.bytes,
				     .alignment = UNIT,
				     .whole_blocks = cache->store.handle != NULL,
				     .off_device = true };
	struct written *written;
	int ret;

	if (state == WRITTEN_PARTIAL)
		return written_create(cache, key, &layout, state, shape.kept, result);
	if (!shape.bytes || shape.bytes > VRAMP_PAGE_MAX_BYTES)
		return fail(EBADMSG, "the store gives a page's size as %" PRIu64, shape.bytes);
	ret = written_create(cache, key, &layout, state, false, &written);
	if (ret)
		return ret;
	ret = storage_prepare_removal(written);
	if (ret) {
		page_forget(cache, written->page);
		return ret;
	}
	written->stored = STORED_CURRENT;
	written->keep = shape.kept;
	written->was_stored = true;
	written->stamp = shape.stamp;
	if (written->keep) {
		cache->written.kept_bytes += written_kept_share(cache, shape.bytes);
		cache->written.kept_elsewhere -= (int64_t)written_kept_share(cache, shape.bytes);
	}
	written_move(cache, written, &cache->written.cold);
	cache_wake(cache);
	*result = written;
	return 0;
}

int page_find(struct vramp_cache *cache, struct vramp_key key, uint32_t *page)
{
	struct store_page stored;
	struct written *written;
	int ret;

	*page = keys_find(&cache->keys, key);
	written = *page == NO_ID ? NULL : written_of(cache, *page);
	if (written && !storage_confirm(cache, written, false))
		*page = keys_find(&cache->keys, key);
	if (*page != NO_ID)
		return 0;
	ret = cache->store.handle ? store_peek(cache->store.handle, key, &stored) : 0;
	if (ret <= 0)
		return ret ?: -ENOENT;
	ret = page_add_transient(cache, key, stored, WRITTEN_SEALED, &written);
	*page = ret ? NO_ID : written->page;
	return ret;
}

int pages_find(struct vramp_cache *cache, const struct vramp_key *keys, size_t count,
	       uint32_t *pages)
{
	bool has_folder = cache->store.handle && !cache->store.shared;

	if (!has_folder && keys_find_all(&cache->keys, keys, count, pages) == count)
		return 0;
	for (size_t i = 0; i < count; i++) {
		int ret = page_find(cache, keys[i], &pages[i]);

		if (ret)
			return ret == -ENOENT || ret == -EAGAIN ? explain_unknown(keys[i]) : ret;
	}
	return 0;
}

static void written_end(struct vramp_cache *cache, struct written *written)
{
	/* Not otherwise, since the message may be that of a failure which this cleans up after. */
	if (!TAILQ_EMPTY(&written->puts) || written->flush)
		written_conclude(cache, written, fail(ECANCELED, "the page was forgotten"));
	while (hold_end(cache, written->page, true))
		;
	removal_begin(cache, written);
	clean_withdraw(cache, written);
	for (int tier = 0; tier < TIER_COUNT; tier++)
		tier_set_dirty(tier_of(cache, tier), written->page, false);
	cache->written.count--;
	if (written->keep) {
		cache->written.kept_bytes -=
			written_kept_share(cache, page_bytes(cache, written->page));
		cache->store.refused_at = 0;
	}
}

void page_forget(struct vramp_cache *cache, uint32_t page)
{
	if (cache->pages[page].position != NO_POSITION)
		order_end(cache);
	page_uncount(cache, page);
	groups_end(cache, page);
	if (written_of(cache, page))
		written_end(cache, written_of(cache, page));
	page_unlink(cache, page);
	cache->forgets++;
	page_remove(cache, page);
}

bool page_drop_cold(struct vramp_cache *cache, struct written *written)
{
	const struct page *record = &cache->pages[written->page];

	if (!written_is_cold(cache, written) || written_is_busy(cache, written) ||
	    !TAILQ_EMPTY(&written->holds) || !LIST_EMPTY(&record->extra->memberships) ||
	    record->position != NO_POSITION)
		return false;
	if (written->keep)
		cache->written.kept_elsewhere +=
			(int64_t)written_kept_share(cache, page_bytes(cache, written->page));
	written_unstore(written); /* or forgetting it would remove it there */
	page_forget(cache, written->page);
	return true;
}

void pages_trim(struct vramp_cache *cache)
{
	for (struct written *at = TAILQ_FIRST(&cache->written.lost.pages), *next; at; at = next) {
		next = TAILQ_NEXT(at, link);
		if (written_is_busy(cache, at))
			continue;
		chain_save_history(cache, at);
		page_forget(cache, at->page);
	}
	while (cache->written.cold.count > MOST_COLD_PAGES) {
		struct written *oldest = TAILQ_FIRST(&cache->written.cold.pages);

		written_move(cache, oldest, NULL);
		page_drop_cold(cache, oldest);
	}
}
