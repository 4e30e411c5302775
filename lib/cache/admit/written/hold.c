// SPDX-License-Identifier: MIT
/*
 * Holds, from finding a page to getting it. A folder holds its own pages, against every process and
 * at no cost in memory. Any other page is held in the host tier, where it is as good as kept.
 */
#include "cache/admit/written/written.h"

struct hold *hold_new(struct vramp_key key, bool in_folder)
{
	struct hold *hold = malloc(sizeof(*hold));

	if (hold)
		*hold = (struct hold){
			.call.op = { .action = STORE_FIND, .hold = in_folder, .key = key }
		};
	return hold;
}

/* With a store to fall back on, holds that no get follows must not bring puts and gets to a stop.
 */
bool hold_fits_host(struct vramp_cache *cache, const struct written *written)
{
	uint64_t room = room_in(cache, VRAMP_TIER_HOST) / 2;

	return !cache->store.handle || written->host_holds ||
	       cache->written.held_bytes + page_bytes(cache, written->page) <= room;
}

void hold_begin(struct vramp_cache *cache, struct hold *hold, struct written *written, uint64_t ns)
{
	hold->written = written;
	hold->until = clock_now() + ns;
	if (TAILQ_EMPTY(&cache->written.holds) || hold->until < cache->written.holds_due) {
		cache->written.holds_due = hold->until;
		cache_wake(cache);
	}
	TAILQ_INSERT_TAIL(&cache->written.holds, hold, among_all);
	TAILQ_INSERT_TAIL(&written->holds, hold, of_page);
	cache->counters.holds++;
	if (hold->call.op.hold)
		return;
	if (!written->host_holds++)
		cache->written.held_bytes += page_bytes(cache, written->page);
	written_protect(cache, written);
}

/* Once the cache is closing the store takes no more, and its end frees all that it holds. */
void hold_cancel(struct vramp_cache *cache, struct hold *hold)
{
	struct vramp_key key = hold->call.op.key;

	if (cache->thread.stopping) {
		free(hold);
		return;
	}
	hold->call = (struct store_call){ .op = { .action = STORE_UNHOLD, .key = key } };
	store_submit(cache->store.handle, &hold->call.op);
}

static void end(struct vramp_cache *cache, struct hold *hold)
{
	struct written *written = hold->written;

	TAILQ_REMOVE(&cache->written.holds, hold, among_all);
	TAILQ_REMOVE(&written->holds, hold, of_page);
	cache->counters.holds--;
	if (hold->call.op.hold) {
		hold_cancel(cache, hold);
	} else {
		free(hold);
		if (!--written->host_holds)
			cache->written.held_bytes -= page_bytes(cache, written->page);
		written_protect(cache, written);
		cache_wake(cache);
		cache_notify(cache);
	}
	/* Its turn to be forgotten may have come meanwhile. */
	if (!written->list && written_is_cold(cache, written))
		written_move(cache, written, &cache->written.cold);
}

bool hold_end(struct vramp_cache *cache, uint32_t page, bool oldest)
{
	struct written *written = page == NO_ID ? NULL : written_of(cache, page);

	if (!written || TAILQ_EMPTY(&written->holds))
		return false;
	end(cache, oldest ? TAILQ_FIRST(&written->holds) : TAILQ_LAST(&written->holds, hold_list));
	return true;
}

/* After the host tier has shrunk, or pins have taken more of it. */
static bool crowds_host(struct vramp_cache *cache)
{
	return cache->store.handle &&
	       cache->written.held_bytes > room_in(cache, VRAMP_TIER_HOST) / 2;
}

/* Going through them all is put off for as long as keeps its cost small. */
uint64_t holds_expire(struct vramp_cache *cache)
{
	struct written_pages *pages = &cache->written;
	uint64_t now, first = UINT64_MAX;

	if (TAILQ_EMPTY(&pages->holds))
		return UINT64_MAX;
	now = cache->closing ? UINT64_MAX : clock_now();
	if (now < pages->holds_due && !crowds_host(cache))
		return pages->holds_due;
	for (struct hold *hold = TAILQ_LAST(&pages->holds, hold_list), *next; hold; hold = next) {
		next = TAILQ_PREV(hold, hold_list, among_all);
		if (hold->until <= now || (!hold->call.op.hold && crowds_host(cache)))
			end(cache, hold);
		else
			first = min_u64(first, hold->until);
	}
	pages->holds_due = max_u64(first, now + cache->counters.holds * MICROSECOND);
	return pages->holds_due;
}
