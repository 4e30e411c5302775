// SPDX-License-Identifier: MIT
/*
 * Taking pages out of the store. A folder is waited for, and makes up for a failure by itself. A
 * server is not: a key whose removal failed there is owed, and a miss until the removal is made.
 */
#include <inttypes.h>
#include <stdlib.h>

#include "base/clock.h"
#include "cache/request.h"
#include "cache/written/storage.h"

#define RETRY_PAUSE (250 * MILLISECOND)
#define RETRIES_PER_ROUND 4096

static void submit(struct courier *courier, struct store_call *call)
{
	call->serial = courier->removals.begun++;
	call->op.next = NULL;
	TAILQ_INSERT_TAIL(&courier->removals.running, call, link);
	store_submit(courier->store, &call->op);
}

int removal_prepare(struct written *written)
{
	if (!written->removal)
		written->removal = store_call_new(STORE_REMOVE, (struct vramp_key){ 0 });
	return written->removal ? 0 : fail_no_memory();
}

static bool may_be_stored(const struct written *written)
{
	return written->stored || written->storing || written->outdated;
}

void removal_begin(struct vramp_cache *cache, struct written *written)
{
	if (!may_be_stored(written))
		return;
	storage_disown(written);
	written->outdated = false;
	written->removal->op.key = cache->keys.keys[written->page];
	submit(cache->courier, written->removal);
	written->removal = NULL;
}

/* Another process, or a write that timed out, may have left a page that the cache knows nothing of.
 */
static bool needs_blind_removal(struct vramp_cache *cache, struct vramp_key key)
{
	uint32_t page = keys_find(&cache->keys, key);

	return page == NO_ID ||
	       (written_of(cache, page) && !may_be_stored(written_of(cache, page)));
}

int removals_begin_blind(struct vramp_cache *cache, const struct vramp_key *keys, size_t count)
{
	TAILQ_HEAD(, store_call) calls = TAILQ_HEAD_INITIALIZER(calls);
	struct store_call *call, *next;
	int ret = 0;

	for (size_t i = 0; !ret && storage_is_shared(cache) && i < count; i++) {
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
			submit(cache->courier, call);
	}
	return ret;
}

/* Operations on one key end in the order in which they took effect. */
void removals_observe(struct vramp_cache *cache, struct store_op *op)
{
	struct removals *removals = &cache->courier->removals;
	uint32_t id = keys_find(&removals->owed, op->key);

	if (op->status || op->action == STORE_FLUSH)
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
	struct removals *removals = &cache->courier->removals;
	uint32_t id;

	TAILQ_REMOVE(&removals->running, call, link);
	if (!call->op.status)
		return;
	removals->failed++;
	error_save(&removals->failure, call->op.status);
	if (!cache->courier->shared || keys_find(&removals->owed, call->op.key) != NO_ID)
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

static void retry(struct vramp_cache *cache, size_t most)
{
	struct removals *removals = &cache->courier->removals;

	for (uint32_t left = removals->owed.id_count; left && most; left--) {
		uint32_t id = removals->next_retry++ % removals->owed.id_count;
		struct store_call *call;

		if (!is_owed(removals, id) || is_being_replaced(cache, removals->owed.keys[id]))
			continue;
		call = store_call_new(STORE_REMOVE, removals->owed.keys[id]);
		if (call)
			submit(cache->courier, call);
		most--;
	}
	removals->retry_at = clock_now() + RETRY_PAUSE;
}

void removals_advance(struct vramp_cache *cache)
{
	const struct removals *removals = &cache->courier->removals;

	if (removals->owed.linked && clock_now() >= removals->retry_at)
		retry(cache, RETRIES_PER_ROUND);
}

void removals_retry_all(struct vramp_cache *cache)
{
	retry(cache, SIZE_MAX);
}

int removals_wait(struct vramp_cache *cache, uint64_t deadline)
{
	const struct removals *removals = &cache->courier->removals;
	uint64_t begun = removals->begun;
	const struct store_call *oldest;
	unsigned int round = 0;

	while ((oldest = TAILQ_FIRST(&removals->running)) && oldest->serial < begun) {
		if (clock_now() >= deadline)
			return expiry_code(deadline);
		cache_wait(cache, deadline, &round);
	}
	return 0;
}

int removals_await_folder(struct vramp_cache *cache, uint64_t deadline)
{
	uint64_t failed;

	if (!cache->courier || cache->courier->shared)
		return 0;
	failed = cache->courier->removals.failed;
	if (removals_wait(cache, deadline))
		return fail(ETIMEDOUT,
			    "the pages are forgotten, but the store's disk has yet to remove them");
	if (cache->courier->removals.failed == failed)
		return 0;
	return fail(EIO,
		    "the pages are forgotten, but may be back after a restart unless a flush "
		    "succeeds first: %s",
		    cache->courier->removals.failure.message);
}

int removals_check(struct vramp_cache *cache)
{
	const struct removals *removals = &cache->courier->removals;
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
