// SPDX-License-Identifier: MIT
/*
 * Leases on written pages. A writer excludes every other live lease. Released leases are followed
 * on the device, so a stream that writes a page in every step never waits for itself.
 */
#include "cache/admit/written/written.h"

static int admit_writer(struct vramp_cache *cache, uint32_t page, const struct written *written)
{
	const struct slot *device = &device_tier(cache)->slots[page];
	const struct slot *host = &host_tier(cache)->slots[page];
	char name[PAGE_NAME_MAX];

	if (!written || written_is_sealed(written))
		return fail(EROFS, "%s is read-only", explain_page(cache, page, name));
	if ((device->flags | host->flags) & SLOT_PINNED) {
		error_set("%s cannot be written while it is pinned",
			  explain_page(cache, page, name));
		explain_holders(cache,
				device->flags & SLOT_PINNED ? VRAMP_TIER_DEVICE : VRAMP_TIER_HOST,
				page);
		return -EBUSY;
	}
	if (written->writers || written->readers || host->state == SLOT_FILLING ||
	    cache->pages[page].extra->transfers || flush_holds_back(cache, written))
		return -EAGAIN;
	return 0;
}

static int admit_reader(struct vramp_cache *cache, const struct written *written,
			enum vramp_tier tier)
{
	if (written->writers || (tier == VRAMP_TIER_HOST && !written_may_fill_host(cache, written)))
		return -EAGAIN;
	if (written->state == WRITTEN_PARTIAL && cache->pages[written->page].extra->transfers)
		return -EAGAIN;
	return written_check_bytes(cache, written);
}

int access_admit(struct vramp_cache *cache, struct request *request)
{
	struct lease *lease = request->lease;
	int ret = 0;

	lease->has_written = false;
	request->contested = NO_PAGE;
	for (size_t i = 0; (cache->written.count || lease->writes) && i < lease->count; i++) {
		const struct written *written = written_of(cache, lease->pages[i]);
		int verdict;

		if (!written && !lease->writes)
			continue;
		verdict = lease->writes ? admit_writer(cache, lease->pages[i], written)
					: admit_reader(cache, written, lease->tier);
		if (verdict && verdict != -EAGAIN)
			return verdict;
		if (verdict) {
			request->contested = lease->pages[i];
			ret = verdict;
		}
		if (lease->tier == VRAMP_TIER_DEVICE)
			page_count_on_device(cache, lease->pages[i]);
		lease->has_written = true;
	}
	return ret;
}

int access_check_intact(struct vramp_cache *cache, const struct lease *lease)
{
	int ret = 0;

	for (size_t i = 0; !ret && i < lease->count; i++) {
		const struct written *written = written_of(cache, lease->pages[i]);

		if (written && (written->state == WRITTEN_LOST || !lease->writes))
			ret = written_check_bytes(cache, written);
	}
	return ret;
}

void access_begin(struct vramp_cache *cache, const struct lease *lease)
{
	for (size_t i = 0; i < lease->count; i++) {
		struct written *written = written_of(cache, lease->pages[i]);

		if (written && lease->writes) {
			written->writers++;
			written->unfinished_writes++;
			clean_withdraw(cache, written);
		} else if (written) {
			written->readers++;
		}
	}
}

/* Returns whether any released lease could conflict. */
static bool mark_pages(struct vramp_cache *cache, const struct lease *lease, bool marked)
{
	bool contested = lease->writes;

	for (size_t i = 0; i < lease->count; i++) {
		struct written *written = written_of(cache, lease->pages[i]);

		if (written) {
			struct slot *slot = written_slot(cache, written, VRAMP_TIER_DEVICE);

			slot->flags =
				marked ? slot->flags | SLOT_MEMBER : slot->flags & ~SLOT_MEMBER;
			contested |= written->unfinished_writes > 0;
		}
	}
	return contested;
}

static bool conflicts(struct vramp_cache *cache, const struct lease *released, bool writes)
{
	if (!released || released->tier != VRAMP_TIER_DEVICE || !(writes || released->writes))
		return false;
	for (size_t i = 0; i < released->count; i++) {
		if (device_tier(cache)->slots[released->pages[i]].flags & SLOT_MEMBER)
			return true;
	}
	return false;
}

int access_follow(struct vramp_cache *cache, const struct lease *lease, uint64_t stream,
		  enum stream_kind kind)
{
	const struct fence *first =
		mark_pages(cache, lease, true) ? TAILQ_FIRST(&cache->engine->fences) : NULL;
	int ret = 0;

	for (; !ret && first; first = TAILQ_NEXT(first, link)) {
		const struct fence *last = NULL;

		if (first->copies || (kind == STREAM_SHARED && first->stream == stream))
			continue;
		for (const struct fence *fence = first; fence; fence = fence_next(fence)) {
			if (conflicts(cache, fence->lease, lease->writes))
				last = fence;
		}
		if (last)
			ret = kind == STREAM_CALLER
				      ? -EAGAIN
				      : event_order(cache->device, last->event, stream);
	}
	mark_pages(cache, lease, false);
	return ret;
}

static void outdate_lower_copies(struct vramp_cache *cache, struct written *written)
{
	flush_note_writer(cache, written);
	puts_conclude(cache, written, 0); /* they only made it kept */
	/* A miss is better than old bytes after a restart, but not for a page that is kept. */
	if (written->keep)
		written_disown(written);
	else
		removal_begin(cache, written);
	if (written_slot(cache, written, VRAMP_TIER_HOST)->state != SLOT_READY)
		return;
	tier_set_dirty(host_tier(cache), written->page, false);
	tier_loaded(host_tier(cache), written->page, false);
	written_slot(cache, written, VRAMP_TIER_DEVICE)->flags &= ~SLOT_NEAR;
}

/*
 * A discardable page whose host copy was evicted is saved again only if it is used again. Saving it
 * at once would evict the next such copy, and so on for ever.
 */
void access_grant(struct vramp_cache *cache, const struct lease *lease)
{
	for (size_t i = 0; lease->tier == VRAMP_TIER_DEVICE && i < lease->count; i++) {
		struct written *written = written_of(cache, lease->pages[i]);

		if (!written)
			continue;
		if (lease->writes) {
			outdate_lower_copies(cache, written);
			written_become(cache, written, WRITTEN_OPEN);
		}
		if (written_is_stored(written) ||
		    written_slot(cache, written, VRAMP_TIER_HOST)->state >= SLOT_FILLING)
			continue;
		tier_set_dirty(device_tier(cache), written->page, true);
		clean_later(cache, written);
	}
}

void access_end(struct vramp_cache *cache, const struct lease *lease)
{
	for (size_t i = 0; i < lease->count; i++) {
		struct written *written = written_of(cache, lease->pages[i]);

		if (written && lease->writes)
			written->writers--;
		else if (written)
			written->readers--;
	}
	if (lease->writes)
		cache->written.unfinished_writes++;
	if (lease->writes || cache->written.lost.count)
		cache_wake(cache);
}

void access_finish(struct vramp_cache *cache, const struct lease *lease)
{
	cache->written.unfinished_writes--;
	for (size_t i = 0; i < lease->count; i++) {
		struct written *written = written_of(cache, lease->pages[i]);

		if (!written || --written->unfinished_writes)
			continue;
		/* An acquire that failed has left the page as it was, but out of its queue. */
		if (written_slot(cache, written, VRAMP_TIER_DEVICE)->flags & SLOT_DIRTY)
			clean_later(cache, written);
		else if (written_has_bytes(written))
			storage_offer(cache, written);
	}
}
