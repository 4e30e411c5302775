// SPDX-License-Identifier: MIT
/*
 * Taking pages out of the store. A folder is waited for, and makes up for a failure by itself. A
 * server is not: a key whose removal failed there is owed, and a miss until the removal is made.
 */
#include <stdlib.h>

#include "cache/admit/written/written.h"

#define RETRY_PAUSE (250 * MILLISECOND)

static void submit(struct vramp_cache *cache, struct store_call *call)
{
	call->serial = cache->store.removals.begun++;
	call->op.next = NULL;
	TAILQ_INSERT_TAIL(&cache->store.removals.running, call, link);
	store_submit(cache->store.handle, &call->op);
}

static bool may_be_stored(const struct written *written)
{
	return written->stored != STORED_NOTHING || written->storing;
}

void removal_begin(struct vramp_cache *cache, struct written *written)
{
	if (!may_be_stored(written))
		return;
	written_disown(written);
	written->stored = STORED_NOTHING;
	written->removal->op.key = cache->keys.keys[written->page];
	submit(cache, written->removal);
	written->removal = NULL;
}

/* Another process, or a write that timed out, may have left a page that the cache does not know. */
static bool needs_blind_removal(struct vramp_cache *cache, struct vramp_key key)
{
	uint32_t page = keys_find(&cache->keys, key);
	struct store_page stored;

	if (page != NO_ID && (!written_of(cache, page) || may_be_stored(written_of(cache, page))))
		return false;
	return store_peek(cache->store.handle, key, &stored);
}

int removals_begin_blind(struct vramp_cache *cache, const struct vramp_key *keys, size_t count)
{
	TAILQ_HEAD(, store_call) calls = TAILQ_HEAD_INITIALIZER(calls);
	struct store_call *call, *next;
	int ret = 0;

	for (size_t i = 0; !ret && cache->store.handle && i < count; i++) {
		if (!needs_blind_removal(cache, keys[i]))
			continue;
		call = store_call_new(STORE_REMOVE, keys[i]);
		if (call)
			TAILQ_INSERT_TAIL(&calls, call, link);
		else
			ret = fail_no_memory();
	}
	for (call = TAILQ_FIRST(&calls); call; call = next) {
		next = TAILQ_NEXT(call, link);
		if (ret)
			free(call);
		else
			submit(cache, call);
	}
	return ret;
}

/* Operations on one key end in the order in which they took effect. */
void removals_observe(struct vramp_cache *cache, struct store_op *op)
{
	struct removals *removals = &cache->store.removals;
	uint32_t id = keys_find(&removals->owed, op->key);

	if (op->status || op->action == STORE_FLUSH || op->action == STORE_CLEAR)
		return;
	if (op->action == STORE_FIND || op->action == STORE_READ) {
		op->status = id != NO_ID || removals->lost_track ? -ENOENT : 0;
	} else if (id != NO_ID) {
		keys_unlink(&removals->owed, id);
		keys_free_id(&removals->owed, id);
	}
}

void removal_finish(struct vramp_cache *cache, struct store_call *call)
{
	struct removals *removals = &cache->store.removals;
	uint32_t id;

	TAILQ_REMOVE(&removals->running, call, link);
	if (!call->op.status)
		return;
	removals->failed++;
	error_save(&removals->failure, call->op.status);
	if (!cache->store.shared || keys_find(&removals->owed, call->op.key) != NO_ID)
		return;
	if (keys_new_id(&removals->owed, &id))
		removals->lost_track = true;
	else
		keys_link(&removals->owed, id, call->op.key);
}

static bool is_owed(const struct removals *removals, uint32_t id)
{
	return keys_find(&removals->owed, removals->owed.keys[id]) == id;
}

/* A write that is running replaces the page, and must not be undone. */
static bool is_being_replaced(struct vramp_cache *cache, struct vramp_key key)
{
	uint32_t page = keys_find(&cache->keys, key);

	return page != NO_ID && written_of(cache, page) && written_of(cache, page)->storing;
}

void removals_retry(struct vramp_cache *cache, size_t most)
{
	struct removals *removals = &cache->store.removals;

	for (uint32_t left = removals->owed.id_count; left && most; left--) {
		uint32_t id = removals->next_retry++ % removals->owed.id_count;
		struct store_call *call;

		if (!is_owed(removals, id) || is_being_replaced(cache, removals->owed.keys[id]))
			continue;
		call = store_call_new(STORE_REMOVE, removals->owed.keys[id]);
		if (call)
			submit(cache, call);
		most--;
	}
	removals->retry_at = clock_now() + RETRY_PAUSE;
}

int removals_check(struct vramp_cache *cache)
{
	const struct removals *removals = &cache->store.removals;
	struct page_names names = { 0 };

	if (removals->lost_track)
		return fail(ENOMEM, "memory ran out, so the server may still have forgotten pages");
	if (!removals->owed.linked)
		return 0;
	for (uint32_t id = 0; id < removals->owed.id_count; id++) {
		char name[PAGE_NAME_MAX];

		if (is_owed(removals, id))
			page_names_add(&names, explain_key(removals->owed.keys[id], name));
	}
	error_restore(&removals->failure);
	page_names_explain(&names, "forgotten, but may still be on the server");
	return removals->failure.code;
}
