// SPDX-License-Identifier: MIT
#include "store/folder/entries.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/array.h"
#include "base/thread.h"

void entries_init(struct entries *entries)
{
	*entries = (struct entries){ .lock = PTHREAD_MUTEX_INITIALIZER };
	TAILQ_INIT(&entries->evictable);
	TAILQ_INIT(&entries->ready);
}

void entries_destroy(struct entries *entries)
{
	for (uint32_t id = 0; id < entries->keys.id_count; id++)
		free(entries->by_id[id]);
	free((void *)entries->by_id);
	keys_destroy(&entries->keys);
	pthread_mutex_destroy(&entries->lock);
}

static struct entry *find(const struct entries *entries, struct vramp_key key)
{
	uint32_t id = keys_find(&entries->keys, key);

	return id == NO_ID ? NULL : entries->by_id[id];
}

static struct entry *create(struct entries *entries, struct vramp_key key)
{
	struct entry *entry = calloc(1, sizeof(*entry));

	if (!entry ||
	    array_reserve(entries->by_id, entries->capacity, entries->keys.id_count + 1) ||
	    keys_new_id(&entries->keys, &entry->id)) {
		free(entry);
		return NULL;
	}
	keys_link(&entries->keys, entry->id, key);
	entries->by_id[entry->id] = entry;
	return entry;
}

static void drop(struct entries *entries, struct entry *entry)
{
	keys_unlink(&entries->keys, entry->id);
	keys_free_id(&entries->keys, entry->id);
	entries->by_id[entry->id] = NULL;
	free(entry);
}

static void set_kept(struct entries *entries, struct entry *entry, uint64_t blocks)
{
	entries->kept_blocks += blocks - entry->kept_blocks;
	entry->kept_blocks = blocks;
}

static void set_page(struct entries *entries, struct entry *entry, struct stored_page page)
{
	entries->pages += (page.bytes > 0) - (entry->page.bytes > 0);
	entries->blocks += blocks_of(page.bytes) - blocks_of(entry->page.bytes);
	entry->page = page;
	set_kept(entries, entry, page.kept && !entry->removals ? blocks_of(page.bytes) : 0);
}

int entries_add(struct entries *entries, struct vramp_key key, struct stored_page page)
{
	struct entry *entry = create(entries, key);

	if (!entry)
		return fail_no_memory();
	set_page(entries, entry, page);
	if (!page.kept)
		TAILQ_INSERT_TAIL(&entries->evictable, entry, link);
	return 0;
}

static void conclude(struct entries *entries, struct store_op *op, int status)
{
	op_finish(&entries->finished, op, status);
	entries->unfinished--;
}

static void enqueue(struct entries *entries, struct entry *entry, struct store_op *op)
{
	if (entry->op) {
		op_push(&entry->later, op);
	} else {
		if (entry->page.bytes && !entry->kept_blocks)
			TAILQ_REMOVE(&entries->evictable, entry, link);
		entry->op = op;
		TAILQ_INSERT_TAIL(&entries->ready, entry, link);
	}
	if (op->action != STORE_REMOVE)
		return;
	/* Its room is as good as free: a later write waits for it, and does not fail. */
	set_kept(entries, entry, 0);
	op->bytes = entries->flush_rounds;
	entry->removals++;
	entries->removals++;
}

static void submit(struct entries *entries, struct store_op *op)
{
	struct entry *entry;

	entries->unfinished++;
	if (op->action == STORE_FLUSH) {
		op_push(&entries->next_flushes, op);
		return;
	}
	entry = find(entries, op->key);
	if (!entry && op->action == STORE_WRITE)
		entry = create(entries, op->key);
	if (entry)
		enqueue(entries, entry, op);
	else if (op->action == STORE_WRITE)
		conclude(entries, op, fail_no_memory());
	else
		conclude(entries, op, op->action == STORE_REMOVE ? 0 : -ENOENT);
}

bool entries_submit(struct entries *entries, struct store_op *ops)
{
	SCOPED_LOCK(&entries->lock);
	bool nothing_was_ready = TAILQ_EMPTY(&entries->ready);

	while (ops)
		submit(entries, op_pop(&ops));
	return nothing_was_ready;
}

int entries_peek(struct entries *entries, struct vramp_key key, struct store_page *page)
{
	SCOPED_LOCK(&entries->lock);
	const struct entry *entry = find(entries, key);

	*page = entry && !entry->removals
			? (struct store_page){ entry->page.bytes, entry->page.kept,
					       entry->page.may_be_torn }
			: (struct store_page){ 0 };
	return page->bytes > 0;
}

void entries_count(struct entries *entries, struct store_info *info)
{
	SCOPED_LOCK(&entries->lock);
	info->pages = entries->pages;
	info->bytes = entries->blocks * STORE_BLOCK;
	info->kept_bytes = entries->kept_blocks * STORE_BLOCK;
}

struct entry *entries_next(struct entries *entries)
{
	SCOPED_LOCK(&entries->lock);
	struct entry *entry = TAILQ_FIRST(&entries->ready);

	if (entry)
		TAILQ_REMOVE(&entries->ready, entry, link);
	return entry;
}

void entries_finish(struct entries *entries, struct entry *entry, int status)
{
	SCOPED_LOCK(&entries->lock);
	if (entry->op->action == STORE_REMOVE) {
		entry->removals--;
		entries->removals--;
		entries->removals_for_flush -= entry->op->bytes < entries->flush_rounds;
	}
	if (!entry->page.bytes)
		set_kept(entries, entry, 0);
	conclude(entries, entry->op, status);
	entry->op = op_pop(&entry->later.first);
	if (entry->op)
		TAILQ_INSERT_TAIL(&entries->ready, entry, link);
	else if (!entry->page.bytes)
		drop(entries, entry);
	else if (!entry->kept_blocks)
		TAILQ_INSERT_TAIL(&entries->evictable, entry, link);
}

struct store_op *entries_take_finished(struct entries *entries)
{
	SCOPED_LOCK(&entries->lock);
	return op_pop_all(&entries->finished);
}

bool entries_are_idle(struct entries *entries)
{
	SCOPED_LOCK(&entries->lock);
	return !entries->unfinished && !entries->finished.first;
}

int entries_reserve(struct entries *entries, struct entry *entry, uint64_t limit, bool *both_fit)
{
	SCOPED_LOCK(&entries->lock);
	uint64_t blocks = blocks_of(entry->op->bytes);
	uint64_t kept = entries->kept_blocks - entry->kept_blocks;

	if (kept + blocks <= limit && entry->op->keep && !entry->removals)
		set_kept(entries, entry, blocks);
	*both_fit = kept + blocks + blocks_of(entry->page.bytes) <= limit;
	if (kept + blocks <= limit)
		return 0;
	return fail(ENOSPC,
		    "the store has room for %" PRIu64 " bytes of pages and must keep %" PRIu64
		    ", so it cannot take %" PRIu64 " more; forget pages or raise its budget",
		    limit * STORE_BLOCK, kept * STORE_BLOCK, entry->op->bytes);
}

bool entries_await_removal(struct entries *entries, const struct entry *entry)
{
	SCOPED_LOCK(&entries->lock);
	return entry->removals;
}

void entries_set_page(struct entries *entries, struct entry *entry, struct stored_page page)
{
	SCOPED_LOCK(&entries->lock);
	set_page(entries, entry, page);
}

bool entries_evict(struct entries *entries, struct eviction *eviction)
{
	SCOPED_LOCK(&entries->lock);
	struct entry *entry = TAILQ_FIRST(&entries->evictable);

	if (!entry)
		return false;
	*eviction = (struct eviction){ entries->keys.keys[entry->id], entry->page.first_run,
				       op_pop_all(&entries->finished) };
	TAILQ_REMOVE(&entries->evictable, entry, link);
	set_page(entries, entry, (struct stored_page){ 0 });
	drop(entries, entry);
	return true;
}

/* Nobody waits for a removal, so a flush is the only way to know that one will hold. */
bool entries_want_sync(struct entries *entries)
{
	SCOPED_LOCK(&entries->lock);
	if (!entries->flushes.first && entries->next_flushes.first) {
		entries->flushes = entries->next_flushes;
		entries->next_flushes.first = NULL;
		entries->flush_rounds++;
		entries->removals_for_flush = entries->removals;
	}
	return entries->flushes.first && !entries->removals_for_flush;
}

void entries_finish_flushes(struct entries *entries, int status)
{
	SCOPED_LOCK(&entries->lock);
	while (entries->flushes.first)
		conclude(entries, op_pop(&entries->flushes.first), status);
}
