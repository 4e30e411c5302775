// SPDX-License-Identifier: MIT
/* Changes to pages that are there: uses, parents, holds, keeping and removal. */
#include <stdlib.h>

#include "base/array.h"
#include "store/folder/catalog.h"
#include "store/folder/folder.h"
#include "store/folder/rank.h"

static void owe(struct folder *folder, struct stored_page *page)
{
	view_owe(&folder->view, page);
	folder->wants_turn = true;
}

void change_note(struct folder *folder, struct stored_page *page, const struct store_op *op,
		 bool use)
{
	uint64_t parent = op->chained && op->action != STORE_READ ? tag_of(op->parent) : 0;

	page->used |= use && !page->kept;
	if (parent)
		page->new_parent = parent == page->head->record.parent ? 0 : parent;
	if (page->used || page->new_parent)
		owe(folder, page);
}

void change_note_unhold(struct folder *folder, struct vramp_key key)
{
	struct stored_page *page = view_find(&folder->view, key);

	if (page && page->holds && !--page->holds)
		owe(folder, page);
}

void change_note_removal(struct folder *folder, struct stored_page *page)
{
	view_remove(&folder->view, page);
	folder->wants_turn = true;
}

static struct run *find_run(const struct view *view, struct vramp_key key, uint64_t version)
{
	const struct stored_page *page = view_find(view, key);
	struct run *run = page ? TAILQ_FIRST(&page->runs) : NULL;

	while (run && (version_of(run) != version || run->record.kind == RECORD_RESERVED))
		run = TAILQ_NEXT(run, link);
	return run;
}

/* The head is found first. */
int change_erase(struct folder *folder, struct vramp_key key, uint64_t version)
{
	const struct run *run;
	int ret = 0;

	while (!ret && (run = find_run(&folder->view, key, version))) {
		ret = board_write(&folder->board, run->slot, NULL);
		folder->board.interrupted |= ret && !is_head(&run->record);
	}
	return ret;
}

/* An older version goes first, or it would stand again. */
static int erase_removed(struct folder *folder, const struct stored_page *page)
{
	struct run *run = TAILQ_FIRST(&page->runs), *next = TAILQ_NEXT(run, link);

	if (version_of(run) == page->removed && next && is_head(&next->record))
		run = next;
	return change_erase(folder, run->record.key, version_of(run));
}

/* A use or a parent is only advice, and is dropped if it cannot be written. */
static int update_head(struct folder *folder, struct stored_page *page)
{
	struct record head = page->head->record;
	bool unholds = !page->holds && head.holders & folder->holder;
	bool changes = unholds || page->used || page->new_parent;
	int ret;

	head.parent = page->new_parent ?: head.parent;
	head.holders &= unholds ? ~folder->holder : UINT32_MAX;
	if (page->used && head.kind == RECORD_HEAD)
		rank_use(&head, &folder->board.state.clock);
	view_clear_debt(&folder->view, page);
	ret = changes ? board_write(&folder->board, page->head->slot, &head) : 0;
	if (!ret || !unholds)
		return 0;
	view_owe(&folder->view, page);
	return ret;
}

int change_pay_debts(struct folder *folder)
{
	struct stored_page *page;
	int ret = 0;

	while (!ret && (page = TAILQ_FIRST(&folder->view.debts))) {
		if (page->removed)
			ret = erase_removed(folder, page);
		else if (page->head)
			ret = update_head(folder, page);
		else
			view_clear_debt(&folder->view, page);
	}
	return ret;
}

int change_remove(struct folder *folder, struct vramp_key key)
{
	struct stored_page *page = view_find(&folder->view, key);

	if (!page || !(page->head || page->removed))
		return 0;
	if (page->head)
		view_remove(&folder->view, page);
	return change_pay_debts(folder);
}

int change_clear(struct folder *folder)
{
	struct view *view = &folder->view;

	for (uint32_t id = 0; id < view->keys.id_count; id++) {
		if (view->pages[id] && view->pages[id]->head && !view->pages[id]->kept)
			view_remove(view, view->pages[id]);
	}
	return change_pay_debts(folder);
}

/* The board has the claim by the end of the turn, or the next one clears the bit everywhere. */
static int claim_bit(struct folder *folder)
{
	uint64_t *holders = folder->board.state.holders;

	for (unsigned int bit = 0; bit < MOST_HOLDERS; bit++) {
		if (holders[bit] == folder->files.id) {
			folder->holder = UINT32_C(1) << bit;
			return 0;
		}
	}
	for (unsigned int bit = 0; bit < MOST_HOLDERS; bit++) {
		if (!holders[bit]) {
			holders[bit] = folder->files.id;
			folder->holder = UINT32_C(1) << bit;
			return 0;
		}
	}
	return fail(EBUSY, "at most %d caches at once may hold pages in %s; close one that has",
		    MOST_HOLDERS, folder->files.path);
}

int change_hold(struct folder *folder, struct vramp_key key)
{
	struct stored_page *page = view_find(&folder->view, key);
	struct record head;
	int ret;

	if (!page || !page->head)
		return -ENOENT;
	ret = folder->board.has_turn ? claim_bit(folder) : error_restore(&folder->board.refusal);
	if (ret)
		return ret;
	head = page->head->record;
	if (!(head.holders & folder->holder)) {
		head.holders |= folder->holder;
		page->holds = 0;
		ret = board_write(&folder->board, page->head->slot, &head);
	}
	page->holds += !ret;
	return ret;
}

bool page_may_be_torn(const struct folder *folder, const struct stored_page *page)
{
	return page->head->record.serial < folder->files.header.torn_below &&
	       page->verified != version_of(page->head);
}

/* -EBADMSG, with no message. It holds the turn up, but only ever after a power loss. */
static int check_whole(struct folder *folder, const struct record *head)
{
	SCOPED_ARRAYS(arrays);
	struct listed_page page = { .state = LISTED_WHOLE };
	struct piece *pieces;
	size_t count;
	int ret = view_pieces(&folder->view, head, &pieces, &count);

	page.runs = ret ? NULL : arrays_add(&arrays, count, sizeof(*page.runs));
	for (; page.runs && page.run_count < count; page.run_count++) {
		struct record *record = &page.runs[page.run_count].record;

		*record = *head;
		record->start = pieces[page.run_count].extent.start;
		record->blocks = pieces[page.run_count].extent.blocks;
	}
	free(pieces);
	if (!page.runs)
		return ret == -ENOENT ? -EBADMSG : ret ?: arrays.error;
	pthread_mutex_unlock(&folder->lock);
	ret = listed_page_check(&page, &folder->files);
	pthread_mutex_lock(&folder->lock);
	return ret;
}

int change_keep(struct folder *folder, struct vramp_key key)
{
	struct stored_page *page = view_find(&folder->view, key);
	struct record head;
	int ret = 0;

	if (!page || !page->head)
		return -ENOENT;
	head = page->head->record;
	if (page_may_be_torn(folder, page))
		ret = folder->board.has_turn ? check_whole(folder, &head)
					     : error_restore(&folder->board.refusal);
	if (ret == -EBADMSG) {
		change_remove(folder, key);
		return -ENOENT;
	}
	page->verified = ret ? 0 : version_of(page->head);
	page->spared = version_of(page->head);
	view_review(&folder->view, page);
	if (ret || head.kept)
		return ret;
	head.kept = true;
	return board_write(&folder->board, page->head->slot, &head);
}
