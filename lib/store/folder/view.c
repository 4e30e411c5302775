// SPDX-License-Identifier: MIT
#include "store/folder/view.h"

#include <stdlib.h>

#include "base/array.h"

void view_init(struct view *view, uint64_t limit)
{
	/* Half of what a record can name leaves room for a page beyond the limit. */
	*view = (struct view){ .limit = min_u64(limit, UINT64_C(1) << (START_BITS - 1)) };
	TAILQ_INIT(&view->empty);
	TAILQ_INIT(&view->debts);
	victims_init(&view->victims, view->limit);
}

void view_destroy(struct view *view)
{
	for (size_t slot = 0; slot < view->run_count; slot++)
		free(view->runs[slot]);
	for (uint32_t id = 0; id < view->keys.id_count; id++)
		free(view->pages[id]);
	free((void *)view->runs);
	free(view->hashes);
	free((void *)view->pages);
	keys_destroy(&view->keys);
	victims_destroy(&view->victims);
	holes_clear(&view->holes);
}

struct stored_page *view_find(const struct view *view, struct vramp_key key)
{
	uint32_t id = keys_find(&view->keys, key);

	return id == NO_ID ? NULL : view->pages[id];
}

struct run *view_head(const struct view *view, struct vramp_key key)
{
	const struct stored_page *page = view_find(view, key);

	return page ? page->head : NULL;
}

struct run *page_newest_head(const struct stored_page *page)
{
	struct run *newest = NULL;

	for (struct run *run = TAILQ_FIRST(&page->runs); run && is_head(&run->record);
	     run = TAILQ_NEXT(run, link)) {
		if (!newest || run->record.serial > newest->record.serial)
			newest = run;
	}
	return newest;
}

static int by_page_block(const void *left, const void *right)
{
	const struct piece *a = left, *b = right;

	return compare_u64(a->page_block, b->page_block);
}

int view_pieces(const struct view *view, const struct record *head, struct piece **pieces,
		size_t *count)
{
	const struct stored_page *page = view_find(view, head->key);
	const struct run *run;
	uint64_t blocks = 0;
	size_t capacity = 0;

	*pieces = NULL;
	*count = 0;
	TAILQ_FOREACH(run, &page->runs, link) {
		const struct record *record = &run->record;
		struct piece piece = { { record->start, record->blocks },
				       run->slot,
				       record->page_block };

		if (record->kind != RECORD_RESERVED && record->serial == head->serial &&
		    record->checksum == head->checksum &&
		    array_append(*pieces, *count, capacity, piece))
			return -ENOMEM;
	}
	if (*count > 1)
		qsort(*pieces, *count, sizeof(**pieces), by_page_block);
	for (size_t i = 0; i < *count; i++) {
		if ((*pieces)[i].page_block != blocks)
			return -ENOENT;
		blocks += (*pieces)[i].extent.blocks;
	}
	return blocks == blocks_of(head->bytes) ? 0 : -ENOENT;
}

static int add_run(struct view *view)
{
	struct run *run = calloc(1, sizeof(*run));

	if (!run || array_reserve(view->runs, view->run_capacity, view->run_count + 1) ||
	    array_reserve(view->hashes, view->hash_capacity, view->run_count + 1)) {
		free(run);
		return fail_no_memory();
	}
	run->slot = view->run_count;
	view->hashes[run->slot] = 0;
	view->runs[view->run_count++] = run;
	TAILQ_INSERT_TAIL(&view->empty, run, link);
	return 0;
}

static int add_page(struct view *view, struct vramp_key key)
{
	struct stored_page *page = calloc(1, sizeof(*page));

	if (!page || array_reserve(view->pages, view->page_capacity, view->keys.id_count + 1) ||
	    victims_reserve(&view->victims, view->keys.id_count + 1) ||
	    keys_new_id(&view->keys, &page->id)) {
		free(page);
		return fail_no_memory();
	}
	page->candidate.tag = tag_of(key);
	TAILQ_INIT(&page->runs);
	keys_link(&view->keys, page->id, key);
	view->pages[page->id] = page;
	return 0;
}

int view_prepare(struct view *view, uint32_t slot, const struct record *record)
{
	int ret = 0;

	while (!ret && view->run_count <= slot)
		ret = add_run(view);
	if (ret || record->kind == RECORD_NONE)
		return ret;
	ret = victims_prepare(&view->victims, tag_of(record->key), record->parent);
	return ret || view_find(view, record->key) ? ret : add_page(view, record->key);
}

uint32_t view_empty_slot(const struct view *view)
{
	return TAILQ_EMPTY(&view->empty) ? view->run_count : TAILQ_FIRST(&view->empty)->slot;
}

void view_owe(struct view *view, struct stored_page *page)
{
	if (!page->debt.tqe_prev)
		TAILQ_INSERT_TAIL(&view->debts, page, debt);
}

void view_clear_debt(struct view *view, struct stored_page *page)
{
	if (page->debt.tqe_prev)
		TAILQ_REMOVE(&view->debts, page, debt);
	page->debt.tqe_prev = NULL;
	page->used = false;
	page->new_parent = 0;
}

void view_remove(struct view *view, struct stored_page *page)
{
	page->removed = version_of(page->head);
	view->removals++;
	view_owe(view, page);
	view_review(view, page);
}

static void count_page(struct view *view, const struct stored_page *page, int sign)
{
	uint64_t blocks = (int64_t)page->blocks * sign;

	view->page_count += page->head ? sign : 0;
	view->blocks += blocks;
	view->kept_blocks += page->kept ? blocks : 0;
	view->held_blocks += page->held ? blocks : 0;
}

static struct standing standing_of(const struct stored_page *page)
{
	const struct run *run = page->head ?: TAILQ_LAST(&page->runs, run_list);

	if (!run || (!page->head && run->record.kind != RECORD_RESERVED))
		return (struct standing){ 0 };
	return (struct standing){ .present = true,
				  .evictable = page->head && !page->kept && !page->held,
				  .history = run->record.history,
				  .parent = run->record.parent,
				  .used_at = run->record.used_at };
}

void view_review(struct view *view, struct stored_page *page)
{
	struct run *head = page_newest_head(page);

	if (page->removed && (!head || page->removed != version_of(head))) {
		page->removed = 0;
		view->removals--;
	}
	count_page(view, page, -1);
	page->head = head = page->removed ? NULL : head;
	page->blocks = head ? blocks_of(head->record.bytes) : 0;
	page->kept = head && (head->record.kept || page->spared == version_of(head));
	page->held = head && !page->kept && head->record.holders;
	count_page(view, page, 1);
	victims_set(&view->victims, &page->candidate, standing_of(page));
	if (!TAILQ_EMPTY(&page->runs))
		return;
	view_clear_debt(view, page);
	keys_unlink(&view->keys, page->id);
	keys_free_id(&view->keys, page->id);
	view->pages[page->id] = NULL;
	free(page);
}

static struct stored_page *page_of(const struct view *view, const struct run *run)
{
	return run->record.kind == RECORD_NONE ? NULL : view_find(view, run->record.key);
}

static bool is_beyond(const struct view *view, const struct run *run)
{
	return end_of_run(run) > view->limit;
}

static void unsettle(struct view *view, struct run *run)
{
	if (!run->unsettled)
		SLIST_INSERT_HEAD(&view->unsettled, run, to_settle);
	run->unsettled = true;
}

void view_set(struct view *view, uint32_t slot, const struct record *record)
{
	struct run *run = view->runs[slot];
	struct stored_page *old = page_of(view, run), *page;
	bool same_write =
		old && record->kind == run->record.kind && record->serial == run->record.serial;

	TAILQ_REMOVE(old ? &old->runs : &view->empty, run, link);
	if (has_writer(&run->record))
		LIST_REMOVE(run, with_writer);
	if (is_beyond(view, run)) {
		LIST_REMOVE(run, beyond);
		view->was_beyond = true;
	}

	run->record = *record;
	run->damaged = false;
	run->released &= same_write;
	run->sync = same_write ? run->sync : 0;
	page = page_of(view, run);
	if (page && is_head(record))
		TAILQ_INSERT_HEAD(&page->runs, run, link);
	else
		TAILQ_INSERT_TAIL(page ? &page->runs : &view->empty, run, link);
	if (has_writer(record))
		LIST_INSERT_HEAD(&view->with_writers, run, with_writer);
	if (is_beyond(view, run))
		LIST_INSERT_HEAD(&view->beyond, run, beyond);
	view->next_serial = max_u64(view->next_serial, record->serial + 1);
	if (record->kind == RECORD_HEAD)
		view->clock = max_u64(view->clock, record->used_at);
	unsettle(view, run);

	if (old && old != page)
		view_review(view, old);
	if (page)
		view_review(view, page);
}

static int start_holes(struct view *view)
{
	holes_clear(&view->holes);
	for (size_t slot = view->run_count; slot--;) {
		view->runs[slot]->taken.blocks = 0;
		unsettle(view, view->runs[slot]);
	}
	return holes_give(&view->holes, (struct extent){ 0, view->limit });
}

int view_settle(struct view *view)
{
	int ret = view->has_holes ? 0 : start_holes(view);
	struct run *run;

	SLIST_FOREACH(run, &view->unsettled, to_settle)
	ret = ret ?: holes_give(&view->holes, run->taken);
	while (!ret && (run = SLIST_FIRST(&view->unsettled))) {
		uint64_t start = min_u64(run->record.start, view->limit);

		SLIST_REMOVE_HEAD(&view->unsettled, to_settle);
		run->unsettled = false;
		run->taken =
			(struct extent){ start, min_u64(run->record.blocks, view->limit - start) };
		ret = holes_take(&view->holes, run->taken);
	}
	view->has_holes = !ret;
	return ret;
}
