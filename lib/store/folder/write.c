// SPDX-License-Identifier: MIT
/* A write, from its submission to its records. Of two openers' pages, the first stands. */
#include <inttypes.h>

#include "base/clock.h"
#include "store/folder/folder.h"
#include "store/folder/rank.h"

/* For another opener that is writing the same key, whose page would make this write needless. */
#define RIVAL_PATIENCE SECOND

static bool is_own(const struct stored_page *page)
{
	return page->own == version_of(page->head);
}

void write_queue(struct folder *folder, struct entry *entry)
{
	const struct store_op *op = entry->op;
	struct stored_page *page = view_find(&folder->view, op->key);

	if (page && page->head && is_own(page) && !page->kept)
		change_note_removal(folder, page);
	if (op->chained)
		victims_name(&folder->view.victims, tag_of(op->key), tag_of(op->parent));
	entry->stage = STAGE_QUEUED;
	TAILQ_INSERT_TAIL(&folder->writes, entry, link);
}

/* Whatever still names it as the writer is for repair_leftovers(). */
static void end(struct folder *folder, struct entry *entry, int status)
{
	const struct stored_page *page = view_find(&folder->view, entry->op->key);

	for (struct run *run = page ? TAILQ_FIRST(&page->runs) : NULL; run;
	     run = TAILQ_NEXT(run, link)) {
		if (has_writer(&run->record) && run->record.writer == folder->files.id)
			run->released = folder->wants_turn = true;
	}
	folder->writing -= entry->stage != STAGE_QUEUED;
	entries_finish(&folder->entries, entry, status);
}

static void end_as_evicted(struct folder *folder, struct entry *entry)
{
	int ret = room_prepare_telling(folder);

	if (!ret)
		folder->evicted[folder->evicted_count++] = entry->op->key;
	end(folder, entry, ret);
}

static bool was_cleared(const struct folder *folder, const struct store_op *op)
{
	return !op->keep && op->status != folder->entries.clear_rounds;
}

/* 0 if no other opener's page has the key. */
static int meet_rival(struct folder *folder, const struct store_op *op)
{
	struct stored_page *page = view_find(&folder->view, op->key);
	int ret;

	if (!page || !page->head || is_own(page))
		return 0;
	change_note(folder, page, op, true);
	ret = op->keep ? change_keep(folder, op->key) : 0;
	if (ret)
		return ret == -ENOENT ? change_pay_debts(folder) : ret;
	return fail(EEXIST,
		    "another cache has stored page %016" PRIx64 "%016" PRIx64 " in %s first",
		    op->key.high, op->key.low, folder->files.path);
}

static bool awaits_rival(const struct folder *folder, const struct entry *entry)
{
	const struct stored_page *page = view_find(&folder->view, entry->op->key);
	const struct run *last = page && !page->head ? TAILQ_LAST(&page->runs, run_list) : NULL;

	return last && last->record.kind == RECORD_RESERVED &&
	       clock_now() < entry->began + RIVAL_PATIENCE;
}

bool write_start(struct folder *folder, struct entry *entry)
{
	const struct board *board = &folder->board;
	int ret = change_pay_debts(folder);

	if (!ret && was_cleared(folder, entry->op)) {
		TAILQ_REMOVE(&folder->writes, entry, link);
		end_as_evicted(folder, entry);
		return true;
	}
	ret = ret ?: meet_rival(folder, entry->op);
	if (!ret && !board->has_turn)
		ret = error_restore(&board->refusal);
	ret = ret ?: awaits_rival(folder, entry) ? ROOM_LATER : room_reserve(folder, entry);
	if (ret == ROOM_LATER)
		return false;
	TAILQ_REMOVE(&folder->writes, entry, link);
	if (ret == ROOM_ONLY_ANCESTORS) {
		end_as_evicted(folder, entry);
	} else if (ret) {
		end(folder, entry, ret);
	} else {
		entry->stage = STAGE_WRITTEN;
		folder->writing++;
		TAILQ_INSERT_TAIL(&folder->reserved, entry, link);
	}
	return true;
}

void write_landed(struct folder *folder, const struct transfer *transfer)
{
	struct entry *entry = transfer->entry;

	entry->op->stamp = entry->head.checksum = transfer->checksum;
	if (transfer->error)
		end(folder, entry, files_fail(&folder->files, "write", DATA_NAME, transfer->error));
	else
		TAILQ_INSERT_TAIL(&folder->changes, entry, link);
}

static bool has_spilled(const struct folder *folder, const struct entry *entry)
{
	return entry->pieces->extent.start >= folder->view.limit;
}

/* The head goes last. */
static int write_records(struct folder *folder, const struct entry *entry)
{
	int ret = 0;

	for (size_t i = entry->piece_count; !ret && i--;) {
		const struct piece *piece = &entry->pieces[i];
		struct record record = entry->head;

		record.kind = i ? RECORD_PART : record.kind;
		record.holders = i ? 0 : record.holders;
		record.start = piece->extent.start;
		record.blocks = piece->extent.blocks;
		record.page_block = piece->page_block;
		ret = board_write(&folder->board, piece->slot, &record);
	}
	folder->board.interrupted |= ret && entry->piece_count > 1;
	return ret;
}

/* The old version says who is to erase it, in case that one dies. */
static int succeed(struct folder *folder, struct record *head, const struct run *old)
{
	struct record outgoing = old->record;

	head->kept |= outgoing.kept;
	head->holders = outgoing.holders;
	head->parent = head->parent ?: outgoing.parent;
	outgoing.kind = RECORD_OUTGOING;
	outgoing.writer = folder->files.id;
	return board_write(&folder->board, old->slot, &outgoing);
}

static void commit(struct folder *folder, struct entry *entry)
{
	struct record *head = &entry->head;
	struct run *old;
	int ret;

	if (was_cleared(folder, entry->op)) {
		end_as_evicted(folder, entry);
		return;
	}
	ret = change_pay_debts(folder) ?: meet_rival(folder, entry->op);
	old = view_head(&folder->view, head->key);
	entry->predecessor = old ? version_of(old) : 0;
	head->kept = entry->op->keep;
	head->kind = has_spilled(folder, entry) ? RECORD_OUTGOING : RECORD_HEAD;
	if (!ret && old)
		ret = succeed(folder, head, old);
	if (head->kind == RECORD_HEAD)
		rank_write(head, &folder->board.state.clock);
	ret = ret ?: write_records(folder, entry);
	if (!ret)
		view_find(&folder->view, head->key)->own = head->serial + 1;
	if (ret || (!old && head->kind == RECORD_HEAD)) {
		end(folder, entry, ret);
		return;
	}
	if (old) {
		old->released = true;
		old->sync = folder->sync.begun + 1;
	}
	entry->stage = STAGE_REPLACED;
	TAILQ_INSERT_TAIL(&folder->successors, entry, link);
}

/* The sync has ended, and after a success repair_leftovers() has erased the old version. */
static void replace(struct folder *folder, struct entry *entry)
{
	struct stored_page *page = view_find(&folder->view, entry->op->key);
	const struct error *failure = &folder->sync.failure;

	if (failure->code) {
		if (page)
			page->own = entry->predecessor;
		change_erase(folder, entry->op->key, entry->head.serial + 1);
	} else if (has_spilled(folder, entry) && page && page->head && is_own(page)) {
		entry->stage = STAGE_QUEUED;
		folder->writing--;
		TAILQ_INSERT_HEAD(&folder->writes, entry, link);
		return;
	}
	end(folder, entry, error_restore(failure));
}

void write_go_on(struct folder *folder, struct entry *entry)
{
	if (entry->stage == STAGE_WRITTEN)
		commit(folder, entry);
	else
		replace(folder, entry);
}
