// SPDX-License-Identifier: MIT
/* Undoing what was left half done, by an opener that died or by a write that failed. */
#include <stdlib.h>

#include "store/folder/folder.h"

/* An outgoing head stays if it has no successor, and otherwise goes once that is durable. */
static int settle(struct folder *folder, struct run *run)
{
	struct record record = run->record;
	struct sync *sync = &folder->sync;

	if (record.kind == RECORD_RESERVED)
		return board_write(&folder->board, run->slot, NULL);
	if (run == page_newest_head(view_find(&folder->view, record.key))) {
		record.kind = RECORD_HEAD;
		record.used_at = 0;
		return board_write(&folder->board, run->slot, &record);
	}
	if (!run->sync) {
		run->sync = sync->begun + 1;
		sync->wanted = true;
	}
	if (sync->ended < run->sync || sync->failure.code)
		return 0;
	return change_erase(folder, record.key, version_of(run));
}

static int settle_runs(struct folder *folder)
{
	uint64_t writer = folder->files.id;
	struct run *next = LIST_FIRST(&folder->view.with_writers), *run;
	bool gone = false;
	int ret = 0;

	while (!ret && (run = next)) {
		next = LIST_NEXT(run, with_writer);
		if (run->record.writer != writer) {
			writer = run->record.writer;
			gone = writer != folder->files.id &&
			       opener_has_gone(&folder->files, writer);
		}
		if (gone || run->released)
			ret = settle(folder, run);
	}
	return ret;
}

static uint32_t living_holders(const struct folder *folder)
{
	uint32_t bits = 0;

	for (unsigned int bit = 0; bit < MOST_HOLDERS; bit++)
		bits |= (uint32_t) !!folder->board.state.holders[bit] << bit;
	return bits;
}

/* 1 or 0, or an error. */
static int is_whole(const struct view *view, const struct record *head)
{
	struct piece *pieces;
	size_t count;
	int ret = view_pieces(view, head, &pieces, &count);

	free(pieces);
	return ret == -ENOENT ? 0 : ret ?: 1;
}

static bool has_head(const struct view *view, const struct record *part)
{
	for (const struct run *run = TAILQ_FIRST(&view_find(view, part->key)->runs);
	     run && is_head(&run->record); run = TAILQ_NEXT(run, link)) {
		if (run->record.serial == part->serial && run->record.checksum == part->checksum)
			return true;
	}
	return false;
}

static int repair_head(struct folder *folder, const struct run *run, size_t *lost)
{
	struct record head = run->record;
	int ret = head.blocks == blocks_of(head.bytes) ? 1 : is_whole(&folder->view, &head);

	if (ret <= 0) {
		*lost += !ret;
		return ret ?: change_erase(folder, head.key, version_of(run));
	}
	head.holders &= head.holders ? living_holders(folder) : 0;
	return head.holders == run->record.holders ? 0
						   : board_write(&folder->board, run->slot, &head);
}

int repair_index(struct folder *folder, size_t *lost)
{
	const struct view *view = &folder->view;
	int ret = 0;

	*lost = 0;
	for (uint32_t slot = 0; !ret && slot < view->run_count; slot++) {
		const struct run *run = view->runs[slot];

		ret = run->damaged ? board_reread(&folder->board, slot) : 0;
		*lost += run->damaged;
		if (!ret && (run->damaged ||
			     (run->record.kind == RECORD_PART && !has_head(view, &run->record))))
			ret = board_write(&folder->board, slot, NULL);
	}
	for (uint32_t slot = 0; !ret && slot < view->run_count; slot++) {
		if (is_head(&view->runs[slot]->record))
			ret = repair_head(folder, view->runs[slot], lost);
	}
	folder->board.interrupted = ret;
	return ret;
}

int repair_leftovers(struct folder *folder)
{
	struct board *board = &folder->board;
	size_t lost;
	int ret;

	for (unsigned int bit = 0; bit < MOST_HOLDERS; bit++) {
		uint64_t *holder = &board->state.holders[bit];

		if (*holder && *holder != folder->files.id &&
		    !opener_is_alive(&folder->files, *holder)) {
			*holder = 0;
			board->interrupted = true;
		}
	}
	folder->view.was_beyond |= board->interrupted;
	ret = board->interrupted ? repair_index(folder, &lost) : 0;
	return ret ?: settle_runs(folder);
}
