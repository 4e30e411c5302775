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
	struct hold_list *all = &cache->written.holds;
	struct hold *before = TAILQ_LAST(all, hold_list);

	hold->written = written;
	hold->until = clock_now() + ns;
	while (before && before->until > hold->until)
		before = TAILQ_PREV(before, hold_list, by_end);
	if (before) {
		TAILQ_INSERT_AFTER(all, before, hold, by_end);
	} else {
		TAILQ_INSERT_HEAD(all, hold, by_end);
		cache_wake(cache);
	}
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

	TAILQ_REMOVE(&cache->written.holds, hold, by_end);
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
	if (!written->list && written->transient && !written->keep &&
	    written_is_only_in_store(cache, written))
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

uint64_t holds_expire(struct vramp_cache *cache)
{
	struct hold *hold = TAILQ_FIRST(&cache->written.holds);
	uint64_t now = hold ? clock_now() : 0;

	for (struct hold *next; hold && (cache->closing || hold->until <= now); hold = next) {
		next = TAILQ_NEXT(hold, by_end);
		end(cache, hold);
	}
	return hold ? hold->until : UINT64_MAX;
}
