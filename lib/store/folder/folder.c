// SPDX-License-Identifier: MIT
/* Opening and closing a folder store, and the calls that its owner makes. */
#include "store/folder/folder.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "base/thread.h"
#include "store/folder/catalog.h"

#define DEFAULT_PATIENCE_MS 10000

static void report_loss(const struct folder *folder, size_t lost, const struct logger *logger)
{
	if (lost)
		log_message(logger, VRAMP_LOG_WARNING,
			    "the store in %s has lost %zu pages to damaged records or a file that "
			    "was cut short",
			    folder->files.path, lost);
}

static size_t count_lost(const struct catalog *catalog)
{
	size_t lost = catalog->damaged_count;

	for (size_t i = 0; i < catalog->page_count; i++)
		lost += catalog->pages[i].state == LISTED_BROKEN;
	return lost;
}

static int check_kept_fit(const struct folder *folder, const struct catalog *catalog,
			  uint64_t budget)
{
	uint64_t blocks = catalog_kept_blocks(catalog);

	if (blocks <= folder->limit)
		return 0;
	return fail(ENOSPC,
		    "the kept pages in %s need a budget of %" PRIu64 " bytes, not %" PRIu64
		    "; open it with that and forget some, or empty it with `vramp store clear`",
		    folder->files.path, budget_for(blocks), budget);
}

static void set_budget(struct folder *folder, uint64_t budget)
{
	folder->limit = blocks_within(budget);
	view_destroy(&folder->view);
	view_init(&folder->view, folder->limit);
}

/* Leaves an index of pages that lie apart, after whatever has happened since the last opener. */
static int recover(struct folder *folder, uint64_t budget, const struct logger *logger)
{
	struct files *files = &folder->files;
	struct catalog catalog;
	int ret = catalog_load(&catalog, files);

	if (files_lost_power(files))
		files->header.torn_below = catalog.next_serial;
	files->header.boot = files->boot;
	files->header.version = FORMAT_VERSION; /* older records are read as they are */
	ret = ret ?: check_kept_fit(folder, &catalog, budget) ?: files_write_header(files);
	if (!ret) {
		report_loss(folder, count_lost(&catalog), logger);
		ret = catalog_erase_rest(&catalog, files);
	}
	catalog_destroy(&catalog);
	return ret;
}

static int start_board(struct folder *folder)
{
	struct run *run;
	int ret = board_make(&folder->board) ?: board_begin(&folder->board);

	LIST_FOREACH(run, &folder->view.with_writers, with_writer)
		run->released = true;
	folder->board.interrupted = true;
	return ret ?: repair_leftovers(folder);
}

static int shrink(struct folder *folder, uint64_t budget, const struct logger *logger)
{
	size_t evicted;
	int ret = room_fit_limit(folder, &evicted) ?: files_shrink(&folder->files, folder->limit);

	if (ret)
		return ret;
	if (evicted)
		log_message(logger, VRAMP_LOG_WARNING,
			    "the store in %s has evicted its %zu oldest pages to fit a budget of "
			    "%" PRIu64 " bytes",
			    folder->files.path, evicted, budget);
	set_budget(folder, budget);
	return start_board(folder);
}

/* The header gets a new budget only once the files fit it, so a refusal leaves the last one. */
static int open_first(struct folder *folder, const struct store_options *options)
{
	struct files *files = &folder->files;
	uint64_t budget = options->budget ?: files->header.budget;
	int ret;

	set_budget(folder, budget);
	ret = recover(folder, budget, options->logger) ?: start_board(folder);
	if (!ret && (file_size(files->data_fd) / STORE_BLOCK > folder->limit ||
		     folder->view.run_count > folder->limit))
		ret = shrink(folder, budget, options->logger);
	if (ret || budget == files->header.budget)
		return ret;
	files->header.budget = budget;
	return files_write_header(files);
}

static int open_beside_others(struct folder *folder, const struct store_options *options)
{
	uint64_t budget = folder->files.header.budget;
	size_t lost = 0;
	int ret;

	set_budget(folder, budget);
	if (options->budget && options->budget != budget)
		log_message(options->logger, VRAMP_LOG_WARNING,
			    "the store in %s keeps its budget of %" PRIu64 " bytes, not %" PRIu64
			    ", since other caches have it open",
			    folder->files.path, budget, options->budget);
	/* The others go on while it reads the index. */
	files_end_turn(&folder->files);
	ret = board_follow(&folder->board) ?: files_await_turn(&folder->files);
	ret = ret ?: board_begin(&folder->board) ?: repair_index(folder, &lost);
	report_loss(folder, lost, options->logger);
	return ret;
}

static int load(struct folder *folder, const struct store_options *options)
{
	SCOPED_LOCK(&folder->lock);
	int ret = folder->files.first ? open_first(folder, options)
				      : open_beside_others(folder, options);

	ret = ret ?: view_settle(&folder->view);
	if (ret)
		return ret;
	board_end(&folder->board);
	files_end_turn(&folder->files);
	return 0;
}

static void destroy(struct folder *folder)
{
	thread_pool_close(folder->syncer);
	disk_close(&folder->disk);
	view_destroy(&folder->view);
	entries_destroy(&folder->entries);
	files_close(&folder->files);
	free(folder->evicted);
	pthread_cond_destroy(&folder->has_ended);
	pthread_mutex_destroy(&folder->telling);
	pthread_mutex_destroy(&folder->lock);
	store_free(&folder->store);
}

/* If closing has stopped waiting, the lock is still released once the disk answers. */
static void *run(void *argument)
{
	struct folder *folder = argument;
	bool abandoned;

	folder_work(folder);
	pthread_mutex_lock(&folder->telling);
	folder->ended = true;
	abandoned = folder->abandoned;
	pthread_cond_signal(&folder->has_ended);
	pthread_mutex_unlock(&folder->telling);
	if (abandoned)
		destroy(folder);
	return NULL;
}

static int folder_open(struct store *store, const struct store_options *options)
{
	struct folder *folder = (struct folder *)store;
	int ret;

	folder->patience = (options->timeout_ms ?: DEFAULT_PATIENCE_MS) * MILLISECOND;
	folder->board.files = &folder->files;
	folder->board.view = &folder->view;
	folder->board.lock = &folder->lock;
	folder->sync.files = &folder->files;
	pthread_mutex_init(&folder->lock, NULL);
	pthread_mutex_init(&folder->telling, NULL);
	pthread_cond_init(&folder->has_ended, NULL);
	entries_init(&folder->entries);
	TAILQ_INIT(&folder->reads);
	TAILQ_INIT(&folder->reserved);
	TAILQ_INIT(&folder->changes);
	TAILQ_INIT(&folder->writes);
	TAILQ_INIT(&folder->successors);
	TAILQ_INIT(&folder->sync.successors);

	ret = files_open_to_write(&folder->files, options) ?: load(folder, options);
	ret = ret ?: disk_open(&folder->disk, &folder->files, options, store->bell);
	ret = ret ?: thread_pool_open(1, folder_sync, store->bell, &folder->syncer);
	ret = ret ?: thread_start(&folder->thread, "vramp-store", run, folder);
	if (ret)
		destroy(folder);
	return ret;
}

static int folder_close(struct store *store, uint64_t deadline)
{
	struct folder *folder = (struct folder *)store;
	struct error failure;

	folder->closing = true;
	eventfd_write(store->bell, 1);
	pthread_mutex_lock(&folder->telling);
	while (!folder->ended && clock_now() < deadline)
		clock_wait(&folder->has_ended, &folder->telling, deadline);
	if (!folder->ended) {
		folder->abandoned = true;
		pthread_detach(folder->thread);
		error_set("the disk of %s did not answer in time", folder->files.path);
		pthread_mutex_unlock(&folder->telling);
		return -ETIMEDOUT;
	}
	pthread_mutex_unlock(&folder->telling);
	pthread_join(folder->thread, NULL);
	failure = folder->sync.failure;
	destroy(folder);
	if (!failure.code)
		return 0;
	return fail(EIO, "the store is closed, but a power loss may undo its last changes: %s",
		    failure.message);
}

static void note_as_debt(struct folder *folder, const struct store_op *op)
{
	folder->wants_turn = true;
	if (op->action == STORE_UNHOLD)
		change_note_unhold(folder, op->key);
	else if (view_head(&folder->view, op->key))
		change_note_removal(folder, view_find(&folder->view, op->key));
}

static void folder_submit(struct store *store, struct store_op *ops)
{
	struct folder *folder = (struct folder *)store;
	struct store_op *op;
	bool may_sleep;

	pthread_mutex_lock(&folder->lock);
	may_sleep = TAILQ_EMPTY(&folder->entries.ready);
	while ((op = op_pop(&ops))) {
		if (entries_submit(&folder->entries, op))
			note_as_debt(folder, op);
	}
	pthread_mutex_unlock(&folder->lock);
	if (may_sleep)
		eventfd_write(store->bell, 1);
}

static int folder_peek(struct store *store, struct vramp_key key, struct store_page *result)
{
	struct folder *folder = (struct folder *)store;
	SCOPED_LOCK(&folder->lock);
	const struct stored_page *page;

	board_follow(&folder->board); /* or the answer is an older one */
	page = view_find(&folder->view, key);
	*result = (struct store_page){ 0 };
	if (!page || !page->head || entries_will_remove(&folder->entries, page))
		return 0;
	*result =
		(struct store_page){ page->head->record.bytes, page->kept,
				     page_may_be_torn(folder, page), page->head->record.checksum };
	return 1;
}

static void folder_info(struct store *store, struct store_info *info)
{
	struct folder *folder = (struct folder *)store;
	SCOPED_LOCK(&folder->lock);

	board_follow(&folder->board);
	info->fallbacks = folder->disk.fallbacks.taken;
	info->budget = folder->limit * STORE_BLOCK;
	info->pages = folder->view.page_count;
	info->bytes = folder->view.blocks * STORE_BLOCK;
	info->kept_bytes = folder->view.kept_blocks * STORE_BLOCK;
}

const struct store_kind folder_kind = {
	.size = sizeof(struct folder),
	.open = folder_open,
	.close = folder_close,
	.submit = folder_submit,
	.peek = folder_peek,
	.info = folder_info,
};
