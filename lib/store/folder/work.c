// SPDX-License-Identifier: MIT
/*
 * The thread of a folder store. Finding and reading need no turn. All that does is gathered, and
 * done in one turn for each round, while the disk goes on.
 */
#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "base/thread.h"
#include "store/folder/folder.h"

/* Between looks at the board, which leave little for a peek to take in. */
#define BUSY_PAUSE (5 * MILLISECOND)
#define QUIET_PAUSE (50 * MILLISECOND)
#define LEAST_TURN_PAUSE (20 * MICROSECOND)
#define ROOM_PAUSE MILLISECOND

/* NULL unless the page is there for an operation that begins now. */
static struct stored_page *find_page(const struct folder *folder, const struct store_op *op)
{
	struct stored_page *page = view_find(&folder->view, op->key);

	return page && page->head && (page->kept || !folder->entries.clears.first) ? page : NULL;
}

static int find(struct folder *folder, struct store_op *op)
{
	struct stored_page *page = find_page(folder, op);

	op->bytes = page ? page->head->record.bytes : 0;
	if (!page)
		return -ENOENT;
	change_note(folder, page, op, op->use);
	return op->hold ? change_hold(folder, op->key) : 0;
}

static void begin(struct folder *folder, struct entry *entry)
{
	struct store_op *op = entry->op;

	entry->began = clock_now();
	if (op->action == STORE_WRITE)
		write_queue(folder, entry);
	else if (op->action == STORE_READ)
		TAILQ_INSERT_TAIL(&folder->reads, entry, link);
	else if (op->action == STORE_FIND && !op->hold)
		entries_finish(&folder->entries, entry, find(folder, op));
	else
		TAILQ_INSERT_TAIL(&folder->changes, entry, link);
}

static void change(struct folder *folder, struct entry *entry)
{
	struct store_op *op = entry->op;
	int ret;

	if (op->action == STORE_WRITE) {
		write_go_on(folder, entry);
		return;
	}
	if (op->action == STORE_FIND) {
		ret = find(folder, op);
	} else if (op->action == STORE_KEEP) {
		ret = change_keep(folder, op->key);
	} else if (op->action == STORE_REMOVE) {
		ret = change_remove(folder, op->key);
	} else {
		change_note_unhold(folder, op->key);
		ret = change_pay_debts(folder);
	}
	entries_finish(&folder->entries, entry, ret);
}

static void start_transfer(struct folder *folder, struct entry *entry)
{
	pthread_mutex_unlock(&folder->lock);
	disk_start(&folder->disk, entry);
	pthread_mutex_lock(&folder->lock);
}

static void start_read(struct folder *folder, struct entry *entry)
{
	const struct stored_page *page = find_page(folder, entry->op);
	int ret = -ENOENT;

	free(entry->pieces);
	entry->pieces = NULL;
	if (page && page->head->record.bytes == entry->op->bytes) {
		entry->head = page->head->record;
		ret = view_pieces(&folder->view, &entry->head, &entry->pieces, &entry->piece_count);
	}
	if (ret)
		entries_finish(&folder->entries, entry, ret);
	else
		start_transfer(folder, entry);
}

static bool start_transfers(struct folder *folder)
{
	bool progress = false;
	struct entry *entry;

	while ((entry = TAILQ_FIRST(&folder->reads)) && disk_has_room(&folder->disk, STORE_READ)) {
		TAILQ_REMOVE(&folder->reads, entry, link);
		start_read(folder, entry);
		progress = true;
	}
	while ((entry = TAILQ_FIRST(&folder->reserved)) &&
	       disk_has_room(&folder->disk, STORE_WRITE)) {
		TAILQ_REMOVE(&folder->reserved, entry, link);
		start_transfer(folder, entry);
		progress = true;
	}
	return progress;
}

/* NULL unless it still has the version that the entry has read. */
static struct stored_page *page_read(const struct folder *folder, const struct entry *entry)
{
	struct stored_page *page = view_find(&folder->view, entry->head.key);

	return page && page->head && page->head->record.serial == entry->head.serial ? page : NULL;
}

/* A head is erased before its blocks are used again, so bad bytes under one that stands are bad. */
static void fail_read(struct folder *folder, const struct transfer *transfer)
{
	struct entry *entry = transfer->entry;
	int ret = board_follow(&folder->board) ?: board_reread(&folder->board, entry->pieces->slot);
	struct stored_page *page = ret ? NULL : page_read(folder, entry);

	if (!ret && !page && clock_now() < entry->began + folder->patience) {
		TAILQ_INSERT_HEAD(&folder->reads, entry, link);
		return;
	}
	if (page && !page_may_be_torn(folder, page) && !page->head->damaged)
		ret = fail(EBADMSG,
			   "page %016" PRIx64 "%016" PRIx64
			   " in %s %s, and has been removed; check the "
			   "others with `vramp store check`",
			   entry->head.key.high, entry->head.key.low, folder->files.path,
			   transfer->error ? "is cut short" : "fails its checksum");
	if (page)
		change_note_removal(folder, page);
	entries_finish(&folder->entries, entry, ret ?: -ENOENT);
}

static void finish_read(struct folder *folder, const struct transfer *transfer)
{
	struct entry *entry = transfer->entry;
	struct stored_page *page = page_read(folder, entry);
	int ret = 0;

	entry->op->stamp = transfer->checksum;
	if (transfer->error && transfer->error != -ENODATA) {
		ret = files_fail(&folder->files, "read", DATA_NAME, transfer->error);
	} else if (transfer->error || transfer->checksum != entry->head.checksum) {
		fail_read(folder, transfer);
		return;
	} else if (page) {
		page->verified = version_of(page->head);
		change_note(folder, page, entry->op, true);
	}
	entries_finish(&folder->entries, entry, ret);
}

static bool advance_transfers(struct folder *folder)
{
	bool progress = start_transfers(folder);
	const struct transfer *transfer;

	pthread_mutex_unlock(&folder->lock);
	progress |= disk_advance(&folder->disk);
	pthread_mutex_lock(&folder->lock);
	while ((transfer = disk_next_ended(&folder->disk))) {
		if (transfer->op->action == STORE_WRITE)
			write_landed(folder, transfer);
		else
			finish_read(folder, transfer);
		progress = true;
	}
	return progress;
}

static bool may_start_write(const struct folder *folder)
{
	return !TAILQ_EMPTY(&folder->writes) && folder->writing < DISK_DEPTH;
}

/* Returns whether an operation has got further. Without the turn, each fails as it writes. */
static bool use_turn(struct folder *folder)
{
	struct entries *entries = &folder->entries;
	bool progress = !TAILQ_EMPTY(&folder->changes) || entries->clears.first;
	struct entry *entry;
	int ret;

	folder->wants_turn = false;
	if (folder->board.has_turn)
		repair_leftovers(folder); /* or a later turn does */
	while ((entry = TAILQ_FIRST(&folder->changes))) {
		TAILQ_REMOVE(&folder->changes, entry, link);
		change(folder, entry);
	}
	if (entries->clears.first) {
		struct store_op *clears = op_pop_all(&entries->clears);

		entries_finish_all(entries, clears, change_clear(folder));
	}
	while (may_start_write(folder) && write_start(folder, TAILQ_FIRST(&folder->writes)))
		progress = true;
	if (TAILQ_EMPTY(&folder->writes))
		folder->room_missed_at = 0;
	ret = change_pay_debts(folder);
	entries_finish_all(entries, op_pop_all(&entries->noted), ret);
	if (ret && folder->view.removals && !folder->sync.for_flushes && entries_want_sync(entries))
		entries_finish_all(entries, op_pop_all(&entries->flushes), ret);
	return progress;
}

static bool needs_turn(struct folder *folder)
{
	return folder->wants_turn || folder->turn_missed_at || folder->board.unposted ||
	       !TAILQ_EMPTY(&folder->changes) || folder->entries.clears.first ||
	       may_start_write(folder) ||
	       (folder->view.removals && entries_want_sync(&folder->entries));
}

/* -EAGAIN, with no message, while there is patience left. It lasts while others get on. */
static int begin_turn(struct folder *folder)
{
	int ret;

	if (!files_try_turn(&folder->files)) {
		if (!folder->turn_missed_at ||
		    folder->followed_when_missed != folder->board.followed)
			folder->turn_missed_at = clock_now();
		folder->followed_when_missed = folder->board.followed;
		return clock_now() < folder->turn_missed_at + folder->patience
			       ? -EAGAIN
			       : files_fail_turn(&folder->files, folder->patience);
	}
	folder->turn_missed_at = 0;
	ret = board_begin(&folder->board);
	if (ret)
		files_end_turn(&folder->files);
	return ret;
}

static bool take_turn(struct folder *folder)
{
	int ret = needs_turn(folder) ? begin_turn(folder) : -EAGAIN;
	bool progress;

	if (ret == -EAGAIN)
		return false;
	if (ret)
		error_save(&folder->board.refusal, ret);
	progress = use_turn(folder);
	if (!ret) {
		room_trim(folder);
		board_end(&folder->board);
		files_end_turn(&folder->files);
	}
	return progress;
}

void folder_sync(struct job *job)
{
	struct sync *sync = (struct sync *)job;

	if (!sync->result.code && files_sync(sync->files))
		error_save(&sync->result,
			   fail(EIO, "%s; until the store is opened again no flush can be trusted",
				vramp_error_message()));
}

static void finish_sync(struct folder *folder)
{
	struct sync *sync = &folder->sync;

	sync->ended = sync->begun;
	sync->failure = sync->result;
	folder->wants_turn |= !LIST_EMPTY(&folder->view.with_writers);
	TAILQ_CONCAT(&folder->changes, &sync->successors, link);
	if (sync->for_flushes)
		entries_finish_all(&folder->entries, op_pop_all(&folder->entries.flushes),
				   error_restore(&sync->failure));
	sync->for_flushes = false;
}

static bool advance_sync(struct folder *folder)
{
	struct sync *sync = &folder->sync;
	struct job_queue done = { 0 };

	thread_pool_collect(folder->syncer, &done);
	if (done.first)
		finish_sync(folder);
	if (sync->ended != sync->begun)
		return false;
	sync->for_flushes = entries_want_sync(&folder->entries) && !folder->view.removals;
	if (!sync->for_flushes && !sync->wanted && TAILQ_EMPTY(&folder->successors))
		return done.first;
	sync->wanted = false;
	sync->begun++;
	TAILQ_CONCAT(&sync->successors, &folder->successors, link);
	thread_pool_post(folder->syncer, &sync->job, false);
	return true;
}

/* A page that is evicted has no operation that finishes later in the same round. */
static bool tell(struct folder *folder)
{
	struct store_op *finished = op_pop_all(&folder->entries.finished);
	const struct store *store = &folder->store;

	if (!finished && !folder->evicted_count)
		return false;
	pthread_mutex_unlock(&folder->lock);
	pthread_mutex_lock(&folder->telling);
	if (finished && !folder->abandoned)
		store->finished(store->context, finished);
	for (size_t i = 0; i < folder->evicted_count && !folder->abandoned; i++)
		store->evicted(store->context, folder->evicted[i]);
	pthread_mutex_unlock(&folder->telling);
	pthread_mutex_lock(&folder->lock);
	folder->evicted_count = 0;
	return true;
}

static uint64_t next_pause(const struct folder *folder, bool others_are_busy)
{
	if (folder->turn_missed_at)
		return min_u64(LEAST_TURN_PAUSE + (clock_now() - folder->turn_missed_at) / 4,
			       BUSY_PAUSE);
	if (may_start_write(folder) || folder->wants_turn)
		return ROOM_PAUSE;
	return others_are_busy ? BUSY_PAUSE : QUIET_PAUSE;
}

static void sleep_until_rung(struct folder *folder, uint64_t pause)
{
	struct pollfd fds[] = { { .fd = folder->store.bell, .events = POLLIN },
				{ .fd = folder->disk.reader.fd, .events = POLLIN } };
	eventfd_t rings;

	pthread_mutex_unlock(&folder->lock);
	if (ppoll(fds, ARRAY_SIZE(fds), &(struct timespec){ .tv_nsec = pause }, NULL) > 0 &&
	    fds[0].revents)
		eventfd_read(folder->store.bell, &rings);
	pthread_mutex_lock(&folder->lock);
}

static void work_one_round(struct folder *folder)
{
	uint64_t followed = folder->board.followed;
	bool progress = !TAILQ_EMPTY(&folder->entries.ready), others_are_busy;
	struct entry *entry;

	board_follow(&folder->board); /* or a page is missed, until a later round does */
	others_are_busy = folder->board.followed != followed;
	while ((entry = entries_next(&folder->entries)))
		begin(folder, entry);
	progress |= advance_transfers(folder);
	progress |= take_turn(folder);
	progress |= advance_sync(folder);
	progress |= tell(folder);
	if (!progress)
		sleep_until_rung(folder, next_pause(folder, others_are_busy));
}

static uint64_t reach_of(const struct view *view)
{
	uint64_t reach = 0;

	for (size_t slot = 0; slot < view->run_count; slot++)
		reach = max_u64(reach, end_of_run(view->runs[slot]));
	return reach;
}

/* For the last opener. If this fails, the header still says that a power loss may tear pages. */
static int leave_clean(struct folder *folder)
{
	uint64_t reach = reach_of(&folder->view);
	int ret;

	if (reach * STORE_BLOCK < file_size(folder->files.data_fd))
		files_truncate(&folder->files, reach); /* only saves room */
	board_take_away(&folder->board);
	ret = files_sync(&folder->files);
	if (ret)
		return ret;
	folder->files.header.boot = 0;
	files_write_header(&folder->files);
	return 0;
}

/* Only a removal is worth the whole patience: the others take back the rest by themselves. */
static int begin_last_turn(struct folder *folder)
{
	int ret;

	if (!folder->view.removals)
		folder->patience = min_u64(folder->patience, SECOND);
	while ((ret = begin_turn(folder)) == -EAGAIN)
		sleep_until_rung(folder, next_pause(folder, true));
	return ret;
}

static void leave(struct folder *folder)
{
	struct sync *sync = &folder->sync;
	int ret = begin_last_turn(folder);
	bool last = !ret && !files_have_others(&folder->files);

	if (!ret) {
		repair_leftovers(folder);
		ret = change_pay_debts(folder);
		board_end(&folder->board);
	}
	ret = folder->view.removals ? ret : 0;
	pthread_mutex_unlock(&folder->lock);
	if (!last)
		files_leave(&folder->files);
	if (!sync->failure.code &&
	    (ret || (last ? leave_clean(folder) : files_sync(&folder->files))))
		error_save(&sync->failure, -EIO);
}

void folder_work(struct folder *folder)
{
	pthread_mutex_lock(&folder->lock);
	while (!folder->closing || !entries_are_idle(&folder->entries) ||
	       folder->sync.ended != folder->sync.begun)
		work_one_round(folder);
	leave(folder);
}
