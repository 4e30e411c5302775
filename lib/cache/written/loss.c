// SPDX-License-Identifier: MIT
/* Written pages whose last copy goes, and records that are no longer worth their memory. */
#include <stdio.h>
#include <string.h>
#include <vramp/written.h>

#include "cache/written/courier.h"

/* Pages that only the store has are remembered, so that one that was found can then be acquired. */
#define MOST_COLD_PAGES 65536

void written_note_discard(struct vramp_cache *cache, struct vramp_key key)
{
	struct discards *discards = &cache->courier->discards;

	discards->keys[discards->added++ % VRAMP_MAX_DISCARDED] = key;
	cache->counters.discards++;
}

/* Callers may have its id at hand, so the record stays until the sweep. */
void written_lose(struct vramp_cache *cache, struct written *written)
{
	if (written->lost)
		return;
	written->lost = true;
	written->has_bytes = false;
	page_unlink(cache, written->page);
	written_move(cache, written, &cache->courier->lost);
	courier_kick(cache);
}

static bool is_in_memory(struct vramp_cache *cache, const struct written *written, int but)
{
	return (but != VRAMP_TIER_DEVICE &&
		written_slot(cache, written, VRAMP_TIER_DEVICE)->state == SLOT_READY) ||
	       (but != VRAMP_TIER_HOST &&
		written_slot(cache, written, VRAMP_TIER_HOST)->state >= SLOT_FILLING);
}

void written_note_gone(struct vramp_cache *cache, uint32_t page, int tier)
{
	struct written *written = written_of(cache, page);

	if (!written || written->lost || !(written->has_bytes || written->assembly))
		return;
	if (tier == VRAMP_TIER_HOST && written->list == &cache->courier->unstored) {
		written_move(cache, written, NULL);
		storage_conclude(cache, written,
				 fail(ENOBUFS, "the page left the host tier before the server had "
					       "taken it"));
	}
	if (is_in_memory(cache, written, tier))
		return;
	if (written->stored) {
		if (written->transient && !written->keep)
			written_move(cache, written, &cache->courier->cold);
		return;
	}
	written_note_discard(cache, cache->keys.keys[page]);
	/* It can be written again, or its record hides the earlier version in the folder. */
	if (written->keep && (!written->sealed || written->outdated))
		written->has_bytes = false;
	else
		written_lose(cache, written);
}

void written_note_spoilt(struct vramp_cache *cache, uint32_t page, int status)
{
	struct written *written = written_of(cache, page);
	char name[PAGE_NAME_MAX];

	if (written && written_slot(cache, written, VRAMP_TIER_DEVICE)->flags & SLOT_DIRTY) {
		log_message(&cache->logger, VRAMP_LOG_ERROR, "%s was lost in a move: %s",
			    explain_page(cache, page, name), vramp_error_message());
		flush_note_loss(cache, written, status);
		clean_withdraw(cache, written);
		tier_set_dirty(device_tier(cache), page, false);
	}
	written_note_gone(cache, page, VRAMP_TIER_DEVICE);
}

static bool is_busy(struct vramp_cache *cache, const struct written *written)
{
	const struct page *record = &cache->pages[written->page];

	return record->loads || record->extra->transfers || written->readers || written->writing;
}

bool written_is_only_on_server(struct vramp_cache *cache, const struct written *written)
{
	return written && cache->courier->shared && written->stored &&
	       !is_in_memory(cache, written, TIER_COUNT);
}

bool written_drop_cold(struct vramp_cache *cache, struct written *written)
{
	const struct page *record = &cache->pages[written->page];

	if (!written->transient || written->keep || is_in_memory(cache, written, TIER_COUNT) ||
	    is_busy(cache, written) || !LIST_EMPTY(&record->extra->memberships) ||
	    record->position != NO_POSITION)
		return false;
	written->stored = false; /* or forgetting it would remove it there */
	page_forget(cache, written->page);
	return true;
}

static void trim_cold(struct vramp_cache *cache)
{
	struct written_list *cold = &cache->courier->cold;

	while (cold->count > MOST_COLD_PAGES) {
		struct written *oldest = TAILQ_FIRST(&cold->pages);

		written_move(cache, oldest, NULL);
		written_drop_cold(cache, oldest);
	}
}

void written_sweep(struct vramp_cache *cache)
{
	if (!cache->courier)
		return;
	for (struct written *at = TAILQ_FIRST(&cache->courier->lost.pages), *next; at; at = next) {
		next = TAILQ_NEXT(at, link);
		if (!is_busy(cache, at))
			page_forget(cache, at->page);
	}
	trim_cold(cache);
}

void page_names_add(struct page_names *names, const char *name)
{
	size_t used = strlen(names->text);

	names->count++;
	if (used + strlen(", ") + strlen(name) < sizeof(names->text))
		snprintf(names->text + used, sizeof(names->text) - used, "%s%s",
			 names->named++ ? ", " : "", name);
}

void page_names_explain(const struct page_names *names, const char *fate)
{
	char rest[32] = "";

	if (names->count > names->named)
		snprintf(rest, sizeof(rest), " and %zu more", names->count - names->named);
	if (names->count)
		error_set("%s%s %s %s: %s", names->text, rest, names->count > 1 ? "were" : "was",
			  fate, vramp_error_message());
}

void written_explain_losses(struct vramp_cache *cache)
{
	struct page_names names = { 0 };

	for (uint32_t page = 0; page < cache->keys.id_count; page++) {
		char name[PAGE_NAME_MAX];

		if (written_of(cache, page) && device_tier(cache)->slots[page].flags & SLOT_DIRTY)
			page_names_add(&names, explain_page(cache, page, name));
	}
	page_names_explain(&names, "lost with the device");
}

int vramp_discarded(struct vramp_cache *cache, struct vramp_key *keys, size_t capacity,
		    size_t *count, uint64_t *missed)
{
	struct discards none = { 0 }, *discards;
	uint64_t oldest;
	int ret;

	if (!count || (capacity && !keys))
		return fail(EINVAL, "the place for the keys, or for their count, is NULL");
	ret = cache_enter_failed(cache);
	if (ret)
		return ret;
	discards = cache->courier ? &cache->courier->discards : &none;
	oldest = discards->added - min_u64(discards->added - discards->taken, VRAMP_MAX_DISCARDED);
	if (missed)
		*missed = oldest - discards->taken;
	*count = min_u64(capacity, discards->added - oldest);
	for (size_t i = 0; discards->keys && i < *count; i++)
		keys[i] = discards->keys[(oldest + i) % VRAMP_MAX_DISCARDED];
	discards->taken = oldest + *count;
	return cache_leave(cache, 0);
}
