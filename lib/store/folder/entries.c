// SPDX-License-Identifier: MIT
#include "store/folder/entries.h"

#include <stdlib.h>

#include "base/array.h"

void entries_init(struct entries *entries)
{
	*entries = (struct entries){ 0 };
	TAILQ_INIT(&entries->ready);
}

void entries_destroy(struct entries *entries)
{
	free((void *)entries->by_id);
	keys_destroy(&entries->keys);
}

struct entry *entries_find(const struct entries *entries, struct vramp_key key)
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
		entry->op = op;
		TAILQ_INSERT_TAIL(&entries->ready, entry, link);
	}
	if (op->action != STORE_REMOVE)
		return;
	op->bytes = entries->flush_rounds;
	entry->removals++;
	entries->removals++;
}

bool entries_submit(struct entries *entries, struct store_op *op)
{
	struct entry *entry;

	entries->unfinished++;
	op->status = entries->clear_rounds;
	if (op->action == STORE_FLUSH) {
		op_push(&entries->next_flushes, op);
	} else if (op->action == STORE_CLEAR) {
		op_push(&entries->clears, op);
		entries->clear_rounds = (entries->clear_rounds + 1U) & INT32_MAX;
	} else if ((entry = entries_find(entries, op->key) ?: create(entries, op->key))) {
		enqueue(entries, entry, op);
	} else if (op->action == STORE_REMOVE || op->action == STORE_UNHOLD) {
		op_push(&entries->noted, op);
		return true;
	} else {
		conclude(entries, op, fail_no_memory());
	}
	return false;
}

bool entries_will_remove(const struct entries *entries, const struct stored_page *page)
{
	const struct entry *entry = entries_find(entries, page->head->record.key);

	return (entry && entry->removals) || (entries->clears.first && !page->kept);
}

struct entry *entries_next(struct entries *entries)
{
	struct entry *entry = TAILQ_FIRST(&entries->ready);

	if (entry)
		TAILQ_REMOVE(&entries->ready, entry, link);
	return entry;
}

void entries_finish(struct entries *entries, struct entry *entry, int status)
{
	if (entry->op->action == STORE_REMOVE) {
		entry->removals--;
		entries->removals--;
		entries->removals_for_flush -= entry->op->bytes < entries->flush_rounds;
	}
	conclude(entries, entry->op, status);
	free(entry->pieces);
	entry->pieces = NULL;
	entry->stage = STAGE_NEW;
	entry->op = op_pop(&entry->later.first);
	if (entry->op)
		TAILQ_INSERT_TAIL(&entries->ready, entry, link);
	else
		drop(entries, entry);
}

void entries_finish_all(struct entries *entries, struct store_op *ops, int status)
{
	while (ops)
		conclude(entries, op_pop(&ops), status);
}

bool entries_are_idle(const struct entries *entries)
{
	return !entries->unfinished && !entries->finished.first;
}

/* Nobody waits for a removal, so a flush is the only way to know that one will hold. */
bool entries_want_sync(struct entries *entries)
{
	if (!entries->flushes.first && entries->next_flushes.first) {
		entries->flushes = entries->next_flushes;
		entries->next_flushes.first = NULL;
		entries->flush_rounds++;
		entries->removals_for_flush = entries->removals;
	}
	return entries->flushes.first && !entries->removals_for_flush && !entries->clears.first;
}
