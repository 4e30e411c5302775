// SPDX-License-Identifier: MIT
/* <vramp/written.h>: forgetting every discardable page, in memory and in the store. */
#include <vramp/written.h>

#include "cache/api/api.h"

static struct written *discardable(struct vramp_cache *cache, uint32_t page)
{
	struct written *written = written_of(cache, page);

	return written && !written->keep && cache->pages[page].keyed ? written : NULL;
}

/* Pages that come later are left alone, so that other threads' puts cannot hold this up for ever.
 */
static int doom(struct vramp_cache *cache)
{
	int ret = 0;

	for (uint32_t page = 0; !ret && page < cache->keys.id_count; page++)
		ret = discardable(cache, page) ? check_unheld(cache, page) : 0;
	for (uint32_t page = 0; !ret && page < cache->keys.id_count; page++) {
		if (discardable(cache, page))
			written_of(cache, page)->doomed = true;
	}
	return ret;
}

/* Returns how many are in use. */
static size_t forget_doomed(struct vramp_cache *cache, bool clearing_follows)
{
	size_t left = 0;

	for (uint32_t page = 0; page < cache->keys.id_count; page++) {
		struct written *written = discardable(cache, page);

		if (!written || !written->doomed)
			continue;
		if (cache->pages[page].loads || cache->pages[page].extra->transfers ||
		    check_unheld(cache, page)) {
			left++;
			continue;
		}
		if (clearing_follows)
			written_unstore(written);
		TRACE(cache, forget, page);
		page_forget(cache, page);
	}
	cache_notify(cache);
	return left;
}

static int forget_all(struct vramp_cache *cache, struct wait *wait, bool clearing_follows)
{
	size_t left, fewest = SIZE_MAX;
	int ret;

	cache_settle(cache);
	ret = doom(cache);
	while (!ret && (left = forget_doomed(cache, clearing_follows))) {
		if (left < fewest)
			wait->deadline = deadline_renew(wait->deadline);
		fewest = left;
		if (cache_wait(cache, wait))
			return fail(ETIMEDOUT, "%zu pages to forget are still in use", left);
	}
	return ret;
}

/* A server keeps nothing, so it has lost its copies of the kept pages too. */
static void store_kept_again(struct vramp_cache *cache)
{
	for (uint32_t page = 0; cache->store.shared && page < cache->keys.id_count; page++) {
		struct written *written = written_of(cache, page);

		if (written && written->keep && written_is_stored(written))
			storage_lose(cache, written);
	}
}

int vramp_reset(struct vramp_cache *cache, uint32_t timeout_ms)
{
	struct wait wait = { .excuse = EXCUSE_NONE, .outlasts_device = true };
	SCOPED_CALL(call);
	int ret = call_enter(&call, cache);

	if (ret)
		return ret;
	wait.deadline = cache_deadline(cache, timeout_ms);
	ret = forget_all(cache, &wait, true) ?: flush_clear(cache, &wait);
	if (!ret)
		store_kept_again(cache);
	/* Gets may have brought some back meanwhile, as may puts that were asking a server. */
	return ret || !cache->store.handle ? ret : forget_all(cache, &wait, false);
}
