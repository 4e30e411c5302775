// SPDX-License-Identifier: MIT
/* Finding blocks for a write, within the one budget of all openers. */
#include <inttypes.h>
#include <stdlib.h>
#include <sys/statvfs.h>

#include "base/array.h"
#include "base/clock.h"
#include "store/folder/folder.h"

/* The data file doubles, within these steps. */
#define LEAST_GROWTH (4 * MIB / STORE_BLOCK)
#define MOST_GROWTH (GIB / STORE_BLOCK)
/*
 * Pages of mixed sizes that take whatever is free cut the file ever finer. So up to this share of
 * it may stay free, for small holes to join.
 */
#define SLACK_DIVISOR 16

struct search {
	const struct entries *entries;
	bool met_busy;
};

static struct stored_page *page_of(struct candidate *candidate)
{
	return (struct stored_page *)candidate;
}

/* A write that is queued behind this one cannot be waited for. */
static bool is_idle(void *context, struct candidate *candidate)
{
	struct search *search = context;
	const struct entry *entry =
		entries_find(search->entries, page_of(candidate)->head->record.key);
	bool busy = entry && entry->stage != STAGE_QUEUED;

	search->met_busy |= busy;
	return !busy;
}

static struct candidate *choose(struct folder *folder, struct search *search)
{
	return victims_choose(&folder->view.victims, folder->board.state.clock, is_idle, search);
}

int room_prepare_telling(struct folder *folder)
{
	return array_reserve(folder->evicted, folder->evicted_capacity, folder->evicted_count + 1);
}

static int evict(struct folder *folder, struct candidate *victim)
{
	struct vramp_key key = page_of(victim)->head->record.key;
	int ret = room_prepare_telling(folder);

	if (ret)
		return ret;
	folder->evicted[folder->evicted_count++] = key;
	return change_remove(folder, key) ?: view_settle(&folder->view);
}

static bool has_room(const struct view *view, uint64_t blocks)
{
	return holes_fit_well(&view->holes, blocks) ||
	       view->holes.free_blocks >= blocks + view->limit / SLACK_DIVISOR;
}

/* Of kept and held pages whose removal has been submitted. */
static uint64_t blocks_leaving(const struct folder *folder)
{
	const struct entries *entries = &folder->entries;
	uint64_t blocks = 0;

	for (uint32_t id = 0; entries->removals && id < entries->keys.id_count; id++) {
		const struct entry *entry = entries->by_id[id];
		const struct stored_page *page =
			entry && entry->removals ? view_find(&folder->view, entry->op->key) : NULL;

		blocks += page && (page->kept || page->held) ? page->blocks : 0;
	}
	return blocks;
}

/* This opener's own work is waited for as long as it takes, and that of others with patience. */
static bool is_worth_waiting(struct folder *folder, bool own_work)
{
	if (own_work || folder->writing || blocks_leaving(folder))
		return true;
	folder->room_missed_at = folder->room_missed_at ?: clock_now();
	return !LIST_EMPTY(&folder->view.with_writers) &&
	       clock_now() < folder->room_missed_at + folder->patience;
}

static int wait_for_writers(struct folder *folder)
{
	if (is_worth_waiting(folder, false))
		return ROOM_LATER;
	return fail(
		ENOSPC,
		"other processes have been writing to all the room that %s has left for %" PRIu64
		" ms; if one is stopped, continue it or kill it",
		folder->files.path, folder->patience / MILLISECOND);
}

static int make_room(struct folder *folder, const struct store_op *op, uint64_t blocks)
{
	struct view *view = &folder->view;
	struct search search = { .entries = &folder->entries };
	struct candidate *victim;
	int ret = 0;

	if (has_room(view, blocks))
		return 0;
	if (view->holes.free_blocks + view->blocks - view->kept_blocks - view->held_blocks < blocks)
		return wait_for_writers(folder);
	if (op->chained)
		victims_name(&view->victims, tag_of(op->key), tag_of(op->parent));
	victims_spare(&view->victims, op->chained ? tag_of(op->key) : 0);
	while (!ret && !has_room(view, blocks) && (victim = choose(folder, &search)))
		ret = evict(folder, victim);
	while (!ret && view->holes.free_blocks < blocks) {
		victim = choose(folder, &search);
		if (!victim && is_worth_waiting(folder, search.met_busy))
			return ROOM_LATER;
		victim = victim ?: victims_choose_parent(&view->victims, is_idle, &search);
		if (victim)
			ret = evict(folder, victim);
		else if (search.met_busy)
			return ROOM_LATER;
		else if (op->keep && view->victims.spared)
			victims_spare(&view->victims, 0);
		else
			return op->keep ? wait_for_writers(folder) : ROOM_ONLY_ANCESTORS;
	}
	return ret;
}

static int grow_by_step(struct folder *folder, uint64_t size, uint64_t wanted)
{
	uint64_t step = min_u64(max_u64(size, LEAST_GROWTH), MOST_GROWTH), end;
	struct statvfs disk;
	int ret;

	if (!fstatvfs(folder->files.data_fd, &disk) && disk.f_blocks)
		step = min_u64(step, (uint64_t)disk.f_bavail * disk.f_frsize / STORE_BLOCK / 4);
	end = max_u64(min_u64(size + step, folder->view.limit), wanted);
	ret = files_grow(&folder->files, size, end);
	if (ret && end > wanted)
		ret = files_grow(&folder->files, size, end = wanted);
	folder->data_blocks = ret ? size : end;
	return ret;
}

/* To that many blocks, and to more if the budget and the disk have plenty. */
static int grow(struct folder *folder, uint64_t wanted)
{
	int ret = 0;

	if (wanted <= min_u64(folder->data_blocks, folder->view.limit))
		return 0;
	pthread_mutex_unlock(&folder->lock);
	folder->data_blocks = file_size(folder->files.data_fd) / STORE_BLOCK;
	if (folder->data_blocks < wanted)
		ret = grow_by_step(folder, folder->data_blocks, wanted);
	pthread_mutex_lock(&folder->lock);
	return ret;
}

void room_trim(struct folder *folder)
{
	struct view *view = &folder->view;
	uint64_t reach = view->limit;
	const struct run *run;

	if (!view->was_beyond)
		return;
	view->was_beyond = false;
	LIST_FOREACH(run, &view->beyond, beyond)
		reach = max_u64(reach, end_of_run(run));
	pthread_mutex_unlock(&folder->lock);
	if (file_size(folder->files.data_fd) > reach * STORE_BLOCK)
		files_truncate(&folder->files, reach); /* or the next opening does */
	pthread_mutex_lock(&folder->lock);
}

/* Chooses among the free blocks below `end`, and leaves the holes as they were. */
static int choose_pieces(struct view *view, struct entry *entry, uint64_t end, uint64_t *reach)
{
	const struct extent barred = { end, view->limit - end };
	uint64_t blocks = blocks_of(entry->op->bytes), chosen = 0;
	size_t capacity = 0;
	int ret = holes_take(&view->holes, barred);

	free(entry->pieces);
	entry->pieces = NULL;
	entry->piece_count = *reach = 0;
	if (!ret && view->holes.free_blocks < blocks)
		ret = -ENOSPC;
	while (!ret && chosen < blocks) {
		struct piece piece = { holes_choose(&view->holes, blocks - chosen), 0, chosen };

		ret = array_append(entry->pieces, entry->piece_count, capacity, piece)
			      ?: holes_take(&view->holes, piece.extent);
		chosen += piece.extent.blocks;
		*reach = max_u64(*reach, piece.extent.start + piece.extent.blocks);
	}
	for (size_t i = 0; !ret && i < entry->piece_count; i++)
		ret = holes_give(&view->holes, entry->pieces[i].extent);
	view->has_holes = !ret && !barred.blocks;
	return ret;
}

/* On a full disk the holes may do, however small. */
static int place(struct folder *folder, struct entry *entry)
{
	struct view *view = &folder->view;
	uint64_t reach;
	int ret = choose_pieces(view, entry, view->limit, &reach), refusal;

	refusal = ret ? 0 : grow(folder, reach);
	if (refusal != -ENOSPC)
		return ret ?: refusal;
	if (view->holes.free_blocks <
	    blocks_of(entry->op->bytes) + view->limit - folder->data_blocks)
		return refusal;
	return choose_pieces(view, entry, folder->data_blocks, &reach);
}

/*
 * Where kept pages leave no room for two versions, the successor goes beyond the budget, and is
 * written again once the old version has left. One does that at a time.
 */
static int spill(struct folder *folder, struct entry *entry)
{
	struct view *view = &folder->view;
	struct extent extent = { view->limit, blocks_of(entry->op->bytes) };

	/* It takes the first gap among the pages that the dead have left there. */
	for (const struct run *run = LIST_FIRST(&view->beyond); run;) {
		if (has_writer(&run->record))
			return wait_for_writers(folder);
		if (run->record.start < extent.start + extent.blocks &&
		    end_of_run(run) > extent.start) {
			extent.start = end_of_run(run);
			run = LIST_FIRST(&view->beyond);
		} else {
			run = LIST_NEXT(run, beyond);
		}
	}
	free(entry->pieces);
	entry->pieces = malloc(sizeof(*entry->pieces));
	if (!entry->pieces)
		return fail_no_memory();
	*entry->pieces = (struct piece){ .extent = extent };
	entry->piece_count = 1;
	return grow(folder, extent.start + extent.blocks);
}

/* A page that is to be removed gives its room now, even if a write stands before that. */
static int remove_early(struct folder *folder)
{
	const struct entry *entry;
	int ret = 0;

	TAILQ_FOREACH(entry, &folder->writes, link) {
		if (!ret && entry->removals)
			ret = change_remove(folder, entry->op->key);
	}
	return ret;
}

/* Of the pages that the dead have left beyond the budget, whose room within it is free. */
static uint64_t blocks_stranded(const struct view *view)
{
	const struct run *run;
	uint64_t blocks = 0;

	LIST_FOREACH(run, &view->beyond, beyond)
		blocks += has_writer(&run->record) ? 0 : run->record.blocks;
	return blocks;
}

static int find_blocks(struct folder *folder, struct entry *entry)
{
	const struct view *view = &folder->view;
	const struct run *old = view_head(view, entry->op->key);
	uint64_t blocks = blocks_of(entry->op->bytes), own = old ? blocks_of(old->record.bytes) : 0;
	uint64_t staying = view->kept_blocks + view->held_blocks;
	int ret;

	if (staying + blocks > view->limit)
		staying -= blocks_leaving(folder);
	staying -= min_u64(own, staying);
	if (staying + blocks > view->limit)
		return fail(ENOSPC,
			    "the store has room for %" PRIu64
			    " bytes of pages and must keep %" PRIu64 ", so it cannot take %" PRIu64
			    " more; %s pages or raise its budget",
			    folder->limit * STORE_BLOCK, staying * STORE_BLOCK, entry->op->bytes,
			    view->held_blocks ? "end some holds, forget" : "forget");
	if (old && old->record.start < view->limit &&
	    staying + own + blocks > view->limit + blocks_stranded(view))
		return spill(folder, entry);
	ret = make_room(folder, entry->op, blocks);
	return ret ? ret : place(folder, entry);
}

int room_reserve(struct folder *folder, struct entry *entry)
{
	const struct store_op *op = entry->op;
	struct record record = { .key = op->key,
				 .bytes = op->bytes,
				 .parent = op->chained ? tag_of(op->parent) : 0,
				 .writer = folder->files.id,
				 .kind = RECORD_RESERVED };
	int ret = folder->entries.removals ? remove_early(folder) : 0;

	ret = ret ?: view_settle(&folder->view) ?: find_blocks(folder, entry);
	if (ret)
		return ret;
	folder->room_missed_at = 0;
	record.serial = LOW_BITS(folder->board.state.next_serial++, COUNT_BITS);
	record.history =
		victims_first_history(&folder->view.victims, tag_of(op->key), record.parent);
	entry->head = record;
	for (size_t i = 0; !ret && i < entry->piece_count; i++) {
		struct piece *piece = &entry->pieces[i];

		piece->slot = view_empty_slot(&folder->view);
		record.start = piece->extent.start;
		record.blocks = piece->extent.blocks;
		ret = board_write(&folder->board, piece->slot, &record);
	}
	return ret;
}

/* A page that could never stay goes first, so that none is evicted for its sake. */
int room_fit_limit(struct folder *folder, size_t *evicted)
{
	struct view *view = &folder->view;
	struct search search = { .entries = &folder->entries };
	uint64_t pages = view->page_count;
	struct candidate *victim;
	int ret;

	for (uint32_t id = 0; id < view->keys.id_count; id++) {
		struct stored_page *page = view->pages[id];

		if (page && !page->kept && view->kept_blocks + page->blocks > view->limit)
			view_remove(view, page);
	}
	while (view->blocks > view->limit &&
	       (victim = choose(folder, &search)
				 ?: victims_choose_parent(&view->victims, is_idle, &search)))
		view_remove(view, page_of(victim));
	ret = change_pay_debts(folder);
	*evicted = pages - view->page_count;
	return ret;
}
