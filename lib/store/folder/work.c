// SPDX-License-Identifier: MIT
/* The thread of a folder store, which carries out the operations. */
#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/statvfs.h>

#include "base/array.h"
#include "base/thread.h"
#include "store/folder/folder.h"

/* The data file doubles, within these steps. */
#define LEAST_GROWTH (4 * MIB / STORE_BLOCK)
#define MOST_GROWTH (GIB / STORE_BLOCK)
/*
 * Pages of mixed sizes that take whatever is free cut the file ever finer. So up to this share of
 * it may stay free, for small holes to join.
 */
#define SLACK_DIVISOR 16

static void tell(struct folder *folder, struct store_op *finished, const struct vramp_key *evicted)
{
	SCOPED_LOCK(&folder->telling);
	if (finished && !folder->abandoned)
		folder->store.finished(folder->store.context, finished);
	if (evicted && !folder->abandoned)
		folder->store.evicted(folder->store.context, *evicted);
}

static void free_blocks(struct folder *folder, uint32_t first_run)
{
	struct runs *runs = &folder->runs;

	runs_give(runs, first_run);
	if (runs->blocks > folder->limit && runs_reach(runs) <= folder->limit) {
		runs_trim(runs, folder->limit);
		files_truncate(&folder->files, folder->limit); /* or the next opening does */
	}
}

/* While this fails no write or flush succeeds, since a removed page could come back. */
static int erase_removed(struct folder *folder)
{
	while (folder->unerased != NO_RUN) {
		uint32_t head = folder->unerased;
		int ret = files_write_record(&folder->files, head, NULL);

		if (ret)
			return ret;
		folder->unerased = folder->runs.by_id[head].previous;
		free_blocks(folder, head);
	}
	return 0;
}

static int erase(struct folder *folder, uint32_t head)
{
	folder->runs.by_id[head].previous = folder->unerased;
	folder->unerased = head;
	return erase_removed(folder);
}

static int remove_page(struct folder *folder, struct entry *entry)
{
	struct stored_page page = entry->page;

	if (!page.bytes)
		return 0;
	entries_set_page(&folder->entries, entry, (struct stored_page){ 0 });
	return erase(folder, page.first_run);
}

/* -EBADMSG, with no message. It holds the thread up, but only ever after a power loss. */
static int check_whole(const struct folder *folder, const struct entry *entry)
{
	const struct run *runs = folder->runs.by_id;
	struct listed_page page = { .state = LISTED_WHOLE };
	size_t capacity = 0;
	int ret = 0;

	for (uint32_t id = entry->page.first_run; !ret && id != NO_RUN; id = runs[id].next) {
		ret = array_reserve(page.runs, capacity, page.run_count + 1);
		if (!ret)
			page.runs[page.run_count++].record =
				(struct record){ .key = entry->op->key,
						 .bytes = entry->page.bytes,
						 .checksum = entry->page.checksum,
						 .start = runs[id].start,
						 .blocks = runs[id].blocks };
	}
	if (!ret)
		ret = listed_page_check(&page, &folder->files);
	free(page.runs);
	return ret;
}

static int keep_page(struct folder *folder, struct entry *entry)
{
	struct stored_page page = entry->page;
	struct record head;
	int ret;

	if (!page.bytes)
		return -ENOENT;
	ret = page.may_be_torn ? check_whole(folder, entry) : 0;
	if (ret == -EBADMSG) {
		remove_page(folder, entry);
		return -ENOENT;
	}
	page.kept = true;
	page.may_be_torn = ret;
	entries_set_page(&folder->entries, entry, page);
	if (ret)
		return ret;
	ret = files_read_record(&folder->files, page.first_run, &head);
	if (ret)
		return files_fail(&folder->files, "read", INDEX_NAME, ret == -ENOENT ? -EIO : ret);
	head.kept = true;
	return files_write_record(&folder->files, page.first_run, &head);
}

static void begin(struct folder *folder, struct entry *entry)
{
	struct store_op *op = entry->op;

	if (op->action == STORE_WRITE) {
		if (!entry->page.kept)
			remove_page(folder, entry);
		TAILQ_INSERT_TAIL(&folder->writes, entry, link);
	} else if (op->action == STORE_KEEP) {
		entries_finish(&folder->entries, entry, keep_page(folder, entry));
	} else if (op->action == STORE_REMOVE) {
		entries_finish(&folder->entries, entry, remove_page(folder, entry));
	} else if (op->action == STORE_UNHOLD || op->action == STORE_CLEAR) {
		entries_finish(&folder->entries, entry, 0);
	} else if (op->action == STORE_FIND) {
		op->bytes = entry->page.bytes;
		entries_finish(&folder->entries, entry, op->bytes ? 0 : -ENOENT);
	} else if (entry->page.bytes && entry->page.bytes == op->bytes) {
		TAILQ_INSERT_TAIL(&folder->reads, entry, link);
	} else {
		entries_finish(&folder->entries, entry, -ENOENT);
	}
}

/* By `needed` blocks if the budget allows, and by more if the disk has plenty. */
static int grow(struct folder *folder, uint64_t needed)
{
	uint64_t size = folder->runs.blocks;
	uint64_t step = min_u64(max_u64(size, LEAST_GROWTH), MOST_GROWTH);
	struct statvfs disk;
	int ret;

	if (!fstatvfs(folder->files.data_fd, &disk) && disk.f_blocks)
		step = min_u64(step, (uint64_t)disk.f_bavail * disk.f_frsize / STORE_BLOCK / 4);
	needed = min_u64(needed, folder->limit - size);
	step = min_u64(max_u64(step, needed), folder->limit - size);
	ret = files_grow(&folder->files, size, size + step);
	if (ret && step > needed) {
		step = needed;
		ret = files_grow(&folder->files, size, size + step);
	}
	return ret ? ret : runs_extend(&folder->runs, step);
}

/* The room of a page that is to be removed counts as free, even while a write stands before that.
 */
static int remove_early(struct folder *folder)
{
	struct entry *entry;

	TAILQ_FOREACH(entry, &folder->writes, link) {
		if (entry->page.bytes && entries_await_removal(&folder->entries, entry))
			return remove_page(folder, entry);
	}
	return -EAGAIN;
}

/* -EAGAIN, with no message, if there is nothing to evict now. */
static int evict(struct folder *folder)
{
	struct eviction eviction;

	if (!entries_evict(&folder->entries, &eviction))
		return remove_early(folder);
	erase(folder, eviction.first_run);
	tell(folder, eviction.finished_before, &eviction.key);
	return erase_removed(folder);
}

static bool has_room(const struct runs *runs, uint64_t blocks)
{
	return runs_fit_well(runs, blocks) ||
	       runs->free_blocks >= blocks + runs->blocks / SLACK_DIVISOR;
}

/* -EAGAIN, with no message, until running operations have left their pages to be evicted. */
static int make_room(struct folder *folder, uint64_t blocks)
{
	const struct runs *runs = &folder->runs;
	int ret = 0;

	while (!ret && !has_room(runs, blocks)) {
		uint64_t lacking = runs->free_blocks < blocks ? blocks - runs->free_blocks : blocks;

		ret = runs->blocks < folder->limit ? grow(folder, lacking) : evict(folder);
	}
	return runs->free_blocks >= blocks && folder->unerased == NO_RUN ? 0 : ret;
}

/*
 * Where kept pages leave no room for two versions, the successor goes beyond the budget, and is
 * written again once the old version has left. -EAGAIN, with no message, while another does that.
 */
static int spill(struct folder *folder, struct entry *entry, uint32_t *run)
{
	struct runs *runs = &folder->runs;
	uint64_t blocks = blocks_of(entry->op->bytes);
	int ret = folder->spilling ? -EAGAIN : 0;

	if (!ret && runs->blocks < folder->limit)
		ret = grow(folder, folder->limit - runs->blocks);
	if (!ret)
		ret = files_grow(&folder->files, runs->blocks, runs->blocks + blocks)
			      ?: runs_take_new(runs, blocks, run);
	if (ret)
		return ret;
	folder->spilling = entry;
	folder->spill_run = *run;
	return 0;
}

static int take_blocks(struct folder *folder, struct entry *entry, uint32_t *first_run)
{
	uint64_t blocks = blocks_of(entry->op->bytes);
	bool both_fit;
	int ret = erase_removed(folder)
			  ?: entries_reserve(&folder->entries, entry, folder->limit, &both_fit);

	if (ret)
		return ret;
	if (!both_fit && entry != folder->spilling)
		return spill(folder, entry, first_run);
	ret = make_room(folder, blocks);
	return ret ? ret : runs_take(&folder->runs, blocks, first_run);
}

static void end_write(struct folder *folder, struct entry *entry, int status)
{
	if (entry == folder->spilling)
		folder->spilling = NULL;
	entries_finish(&folder->entries, entry, status);
}

/* False if it has to wait. */
static bool start_write(struct folder *folder, struct entry *entry)
{
	uint32_t first_run;
	int ret = take_blocks(folder, entry, &first_run);

	if (ret == -EAGAIN)
		return false;
	TAILQ_REMOVE(&folder->writes, entry, link);
	if (ret)
		end_write(folder, entry, ret);
	else
		disk_start(&folder->disk, entry, first_run);
	return true;
}

static bool start_operations(struct folder *folder)
{
	bool progress = false;
	struct entry *entry;

	while ((entry = entries_next(&folder->entries))) {
		begin(folder, entry);
		progress = true;
	}
	while ((entry = TAILQ_FIRST(&folder->reads)) && disk_has_room(&folder->disk, STORE_READ)) {
		TAILQ_REMOVE(&folder->reads, entry, link);
		disk_start(&folder->disk, entry, entry->page.first_run);
		progress = true;
	}
	while ((entry = TAILQ_FIRST(&folder->writes)) &&
	       disk_has_room(&folder->disk, STORE_WRITE) && start_write(folder, entry))
		progress = true;
	return progress;
}

/* The head goes last. */
static int write_records(struct folder *folder, const struct transfer *transfer)
{
	const struct run *runs = folder->runs.by_id, *first = &runs[transfer->first_run];
	struct record head = { .key = transfer->op->key,
			       .serial = folder->next_serial++,
			       .bytes = transfer->op->bytes,
			       .checksum = transfer->checksum,
			       .start = first->start,
			       .blocks = first->blocks,
			       .kept = transfer->op->keep };
	struct record record = head;
	int ret = 0;

	for (uint32_t id = first->next; !ret && id != NO_RUN; id = runs[id].next) {
		record.page_block += record.blocks;
		record.start = runs[id].start;
		record.blocks = runs[id].blocks;
		ret = files_write_record(&folder->files, id, &record);
	}
	return ret ? ret : files_write_record(&folder->files, transfer->first_run, &head);
}

static void finish_write(struct folder *folder, const struct transfer *transfer)
{
	struct entry *entry = transfer->entry;
	struct stored_page page = { .bytes = transfer->op->bytes,
				    .checksum = transfer->checksum,
				    .first_run = transfer->first_run,
				    .kept = transfer->op->keep };
	int ret = transfer->error ? files_fail(&folder->files, "write", DATA_NAME, transfer->error)
				  : write_records(folder, transfer);

	if (!ret && entry->page.bytes) {
		entry->successor = page;
		TAILQ_INSERT_TAIL(&folder->successors, entry, link);
		return;
	}
	if (ret)
		free_blocks(folder, page.first_run);
	else
		entries_set_page(&folder->entries, entry, page);
	end_write(folder, entry, ret);
}

/* Its successor's sync has ended. A failed erasure is for the next write or flush to report. */
static void replace_page(struct folder *folder, struct entry *entry)
{
	const struct error *failure = &folder->sync.failure;
	uint32_t loser = failure->code ? entry->successor.first_run : entry->page.first_run;

	if (!failure->code)
		entries_set_page(&folder->entries, entry, entry->successor);
	erase(folder, loser);
	if (!failure->code && entry == folder->spilling &&
	    entry->page.first_run == folder->spill_run)
		TAILQ_INSERT_HEAD(&folder->writes, entry, link);
	else
		end_write(folder, entry, error_restore(failure));
}

static int finish_read(struct folder *folder, const struct transfer *transfer)
{
	struct stored_page page = transfer->entry->page;

	if (transfer->error && transfer->error != -ENODATA)
		return files_fail(&folder->files, "read", DATA_NAME, transfer->error);
	if (!transfer->error && transfer->checksum == page.checksum) {
		page.may_be_torn = false;
		entries_set_page(&folder->entries, transfer->entry, page);
		return 0;
	}
	remove_page(folder, transfer->entry);
	if (page.may_be_torn)
		return -ENOENT;
	return fail(EBADMSG,
		    "page %016" PRIx64 "%016" PRIx64 " in %s %s, and has been removed; check the "
		    "others with `vramp store check`",
		    transfer->op->key.high, transfer->op->key.low, folder->files.path,
		    transfer->error ? "is cut short" : "fails its checksum");
}

static bool finish_transfers(struct folder *folder)
{
	const struct transfer *transfer;
	bool progress = false;

	while ((transfer = disk_next_ended(&folder->disk))) {
		if (transfer->op->action == STORE_WRITE)
			finish_write(folder, transfer);
		else
			entries_finish(&folder->entries, transfer->entry,
				       finish_read(folder, transfer));
		progress = true;
	}
	return progress;
}

void folder_sync(struct job *job)
{
	struct sync *sync = (struct sync *)job;

	if (!sync->failure.code && files_sync(sync->files))
		error_save(&sync->failure,
			   fail(EIO, "%s; until the store is opened again no flush can be trusted",
				vramp_error_message()));
}

static void finish_sync(struct folder *folder)
{
	struct sync *sync = &folder->sync;
	struct entry *entry;

	sync->running = false;
	while ((entry = TAILQ_FIRST(&sync->successors))) {
		TAILQ_REMOVE(&sync->successors, entry, link);
		replace_page(folder, entry);
	}
	if (sync->for_flushes)
		entries_finish_flushes(&folder->entries, error_restore(&sync->failure));
}

static bool advance_sync(struct folder *folder)
{
	struct sync *sync = &folder->sync;
	struct job_queue done = { 0 };
	int ret;

	thread_pool_collect(folder->syncer, &done);
	if (done.first)
		finish_sync(folder);
	if (sync->running)
		return false;
	sync->for_flushes = entries_want_sync(&folder->entries);
	if (!sync->for_flushes && TAILQ_EMPTY(&folder->successors))
		return done.first;
	ret = sync->for_flushes ? erase_removed(folder) : 0;
	if (ret) {
		entries_finish_flushes(&folder->entries, ret);
		return true;
	}
	sync->running = true;
	TAILQ_CONCAT(&sync->successors, &folder->successors, link);
	thread_pool_post(folder->syncer, &sync->job, false);
	return true;
}

static void sleep_until_rung(struct folder *folder)
{
	struct pollfd fds[] = { { .fd = folder->store.bell, .events = POLLIN },
				{ .fd = folder->disk.reader.fd, .events = POLLIN } };
	eventfd_t rings;

	if (poll(fds, ARRAY_SIZE(fds), -1) > 0 && fds[0].revents)
		eventfd_read(folder->store.bell, &rings);
}

/* If this fails, the header goes on saying that a power loss may have torn pages. */
static void leave_clean(struct folder *folder)
{
	int ret;

	if (folder->sync.failure.code)
		return;
	ret = erase_removed(folder);
	if (!ret)
		files_truncate(&folder->files, runs_reach(&folder->runs)); /* only saves room */
	if (ret || files_sync(&folder->files)) {
		error_save(&folder->sync.failure, -EIO);
		return;
	}
	folder->files.header.boot = 0;
	files_write_header(&folder->files);
}

void folder_work(struct folder *folder)
{
	while (!folder->closing || !entries_are_idle(&folder->entries)) {
		bool progress = start_operations(folder);
		struct store_op *finished;

		progress |= disk_advance(&folder->disk);
		progress |= finish_transfers(folder);
		progress |= advance_sync(folder);
		finished = entries_take_finished(&folder->entries);
		if (finished)
			tell(folder, finished, NULL);
		else if (!progress)
			sleep_until_rung(folder);
	}
	leave_clean(folder);
}
