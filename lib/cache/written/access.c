// SPDX-License-Identifier: MIT
/*
 * Leases on written pages. A writer excludes every other live lease. Released leases are followed
 * on the device, so a stream that writes a page in every step never waits for itself.
 */
#include "base/clock.h"
#include "cache/lease.h"
#include "cache/request.h"
#include "cache/written/courier.h"

static int admit_writer(struct vramp_cache *cache, uint32_t page, const struct written *written)
{
	const struct slot *device = &device_tier(cache)->slots[page];
	const struct slot *host = &host_tier(cache)->slots[page];
	char name[PAGE_NAME_MAX];

	if (!written || written->sealed)
		return fail(EROFS, "%s is read-only", explain_page(cache, page, name));
	if ((device->flags | host->flags) & SLOT_PINNED) {
		error_set("%s cannot be written while it is pinned",
			  explain_page(cache, page, name));
		explain_holders(cache,
				device->flags & SLOT_PINNED ? VRAMP_TIER_DEVICE : VRAMP_TIER_HOST,
				page);
		return -EBUSY;
	}
	if (written->writing || written->readers || host->state == SLOT_FILLING ||
	    cache->pages[page].extra->transfers || flush_holds_back(cache, written))
		return -EAGAIN;
	return 0;
}

/*
 * A writer whose page is still on its way up needs the host tier itself. A copy that a writer made
 * stale may still be being read, and cannot be filled again until that ends.
 */
static bool may_fill_host(struct vramp_cache *cache, const struct written *written)
{
	const struct slot *host = written_slot(cache, written, VRAMP_TIER_HOST);

	if (written->unfinished_writes &&
	    written_slot(cache, written, VRAMP_TIER_DEVICE)->state == SLOT_READY)
		return false;
	return !(host->state == SLOT_EMPTY && host->holds);
}

static int admit_reader(struct vramp_cache *cache, const struct written *written,
			enum vramp_tier tier)
{
	if (written->writing || (tier == VRAMP_TIER_HOST && !may_fill_host(cache, written)))
		return -EAGAIN;
	if (written->assembly && cache->pages[written->page].extra->transfers)
		return -EAGAIN;
	return written_check_bytes(cache, written);
}

int access_admit(struct vramp_cache *cache, struct request *request)
{
	struct lease *lease = request->lease;
	int ret = 0;

	lease->has_written = false;
	request->contested = NO_PAGE;
	for (size_t i = 0; (cache->courier || lease->writes) && i < lease->count; i++) {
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

		if (written && (written->lost || !lease->writes))
			ret = written_check_bytes(cache, written);
	}
	return ret;
}

bool access_may_prefetch(struct vramp_cache *cache, uint32_t page)
{
	const struct written *written = written_of(cache, page);

	return !written || (written->has_bytes && may_fill_host(cache, written));
}

void access_begin(struct vramp_cache *cache, const struct lease *lease)
{
	for (size_t i = 0; i < lease->count; i++) {
		struct written *written = written_of(cache, lease->pages[i]);

		if (written && lease->writes) {
			written->writing = true;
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
			written->marked = marked;
			contested |= written->unfinished_writes > 0;
		}
	}
	return contested;
}

static bool conflicts(struct vramp_cache *cache, const struct lease *released, bool writes)
{
	if (released->tier != VRAMP_TIER_DEVICE || !(writes || released->writes))
		return false;
	for (size_t i = 0; i < released->count; i++) {
		const struct written *written = written_of(cache, released->pages[i]);

		if (written && written->marked)
			return true;
	}
	return false;
}

/* -EAGAIN, with no message, if the calling thread is the stream and has yet to wait. */
static int follow_queues(struct vramp_cache *cache, bool writes, uint64_t stream,
			 enum stream_kind kind)
{
	int ret = 0;

	for (size_t i = 0; !ret && i < cache->fence_queue_count; i++) {
		const struct fence_queue *queue = &cache->fence_queues[i];
		const struct lease_stream *last = NULL;

		if (kind == STREAM_SHARED && queue->stream == stream)
			continue;
		for (const struct lease_stream *use = queue->first; use; use = use->next) {
			if (conflicts(cache, use->lease, writes))
				last = use;
		}
		if (last)
			ret = kind == STREAM_CALLER
				      ? -EAGAIN
				      : event_order(cache->device, last->event, stream);
	}
	return ret;
}

int access_follow(struct vramp_cache *cache, const struct lease *lease, uint64_t stream,
		  enum stream_kind kind, uint64_t deadline)
{
	uint64_t handle = lease->handle;
	struct patience patience = { 0 };
	unsigned int round = 0;

	while (lease->handle == handle) {
		int ret = mark_pages(cache, lease, true)
				  ? follow_queues(cache, lease->writes, stream, kind)
				  : 0;

		mark_pages(cache, lease, false);
		if (ret != -EAGAIN)
			return ret;
		if (cache_overdue(cache, &deadline, &patience)) {
			error_set("earlier work on a written page did not finish in time");
			explain_holders(cache, VRAMP_TIER_DEVICE, NO_PAGE);
			return expiry_code(deadline);
		}
		cache_wait(cache, deadline, &round);
	}
	return fail(EBADF, "the lease was released meanwhile");
}

static void outdate_lower_copies(struct vramp_cache *cache, struct written *written)
{
	flush_note_writer(cache, written);
	storage_conclude_puts(cache, written, 0); /* they only made it kept */
	/* A miss is better than old bytes after a restart, but not for a page that is kept. */
	if (written->keep)
		storage_disown(written);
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
			written->has_bytes = true;
		}
		if (written->stored ||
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
			written->writing = false;
		else if (written)
			written->readers--;
	}
	if (lease->writes)
		cache->unfinished_writes++;
	if (lease->writes || cache->courier->lost.count)
		courier_kick(cache);
}

void access_finish(struct vramp_cache *cache, const struct lease *lease)
{
	cache->unfinished_writes--;
	for (size_t i = 0; i < lease->count; i++) {
		struct written *written = written_of(cache, lease->pages[i]);

		if (!written || --written->unfinished_writes)
			continue;
		/* An acquire that failed has left the page as it was, but out of its queue. */
		if (written_slot(cache, written, VRAMP_TIER_DEVICE)->flags & SLOT_DIRTY)
			clean_later(cache, written);
		else if (written->has_bytes)
			storage_offer(cache, written);
	}
}
