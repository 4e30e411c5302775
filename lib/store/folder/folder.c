// SPDX-License-Identifier: MIT
/* Opening and closing a folder store, and the calls that its owner makes. */
#include "store/folder/folder.h"

#include <inttypes.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "base/thread.h"

static void report_damage(const struct folder *folder, const struct catalog *catalog,
			  const struct logger *logger)
{
	size_t lost = catalog->damaged_count;

	for (size_t i = 0; i < catalog->page_count; i++)
		lost += catalog->pages[i].state == LISTED_BROKEN;
	if (lost)
		log_message(logger, VRAMP_LOG_WARNING,
			    "the store in %s has lost %zu pages to damaged records or a file that "
			    "was cut short",
			    folder->files.path, lost);
}

static int fit_budget(struct folder *folder, struct catalog *catalog, uint64_t budget,
		      const struct logger *logger)
{
	size_t evicted;
	int ret;

	if (catalog->data_blocks <= folder->limit && catalog->slots <= folder->limit)
		return catalog_erase_rest(catalog, &folder->files);
	ret = catalog_shrink(catalog, &folder->files, folder->limit, &evicted);
	if (ret)
		return ret;
	if (evicted)
		log_message(logger, VRAMP_LOG_WARNING,
			    "the store in %s has evicted its %zu oldest pages to fit a budget of "
			    "%" PRIu64 " bytes",
			    folder->files.path, evicted, budget);
	catalog_destroy(catalog);
	return catalog_load(catalog, &folder->files);
}

static int add_pages(struct folder *folder, const struct catalog *catalog)
{
	int ret = runs_load(&folder->runs, catalog);

	for (size_t i = 0; !ret && i < catalog->page_count; i++) {
		const struct listed_run *head = catalog->pages[i].runs;
		struct stored_page page = {
			.bytes = head->record.bytes,
			.checksum = head->record.checksum,
			.first_run = head->slot,
			.kept = head->record.kept,
			.may_be_torn = head->record.serial < folder->files.header.torn_below,
		};

		if (catalog->pages[i].state == LISTED_WHOLE)
			ret = entries_add(&folder->entries, head->record.key, page);
	}
	return ret;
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

/* The header gets a new budget only once the files fit it, so a refusal leaves the last one. */
static int load(struct folder *folder, const struct store_options *options)
{
	struct files *files = &folder->files;
	uint64_t budget = options->budget ?: files->header.budget;
	struct catalog catalog;
	int ret = catalog_load(&catalog, files);

	folder->limit = blocks_within(budget);
	folder->next_serial = catalog.next_serial;
	if (files_lost_power(files))
		files->header.torn_below = catalog.next_serial;
	files->header.boot = files->boot;
	files->header.version = FORMAT_VERSION; /* the first is the second with no kept page */
	ret = ret ?: check_kept_fit(folder, &catalog, budget) ?: files_write_header(files);
	if (!ret) {
		report_damage(folder, &catalog, options->logger);
		ret = fit_budget(folder, &catalog, budget, options->logger);
	}
	if (!ret && budget != files->header.budget) {
		files->header.budget = budget;
		ret = files_write_header(files);
	}
	if (!ret)
		ret = add_pages(folder, &catalog);
	catalog_destroy(&catalog);
	return ret;
}

static void destroy(struct folder *folder)
{
	thread_pool_close(folder->syncer);
	disk_close(&folder->disk);
	runs_destroy(&folder->runs);
	entries_destroy(&folder->entries);
	files_close(&folder->files);
	pthread_cond_destroy(&folder->has_ended);
	pthread_mutex_destroy(&folder->telling);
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

	folder->unerased = NO_RUN;
	folder->sync.files = &folder->files;
	pthread_mutex_init(&folder->telling, NULL);
	pthread_cond_init(&folder->has_ended, NULL);
	entries_init(&folder->entries);
	TAILQ_INIT(&folder->reads);
	TAILQ_INIT(&folder->writes);
	TAILQ_INIT(&folder->successors);
	TAILQ_INIT(&folder->sync.successors);

	ret = files_open_to_write(&folder->files, options) ?: load(folder, options);
	ret = ret ?: disk_open(&folder->disk, &folder->files, &folder->runs, options, store->bell);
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

static void folder_submit(struct store *store, struct store_op *ops)
{
	struct folder *folder = (struct folder *)store;

	if (entries_submit(&folder->entries, ops))
		eventfd_write(store->bell, 1);
}

static int folder_peek(struct store *store, struct vramp_key key, struct store_page *page)
{
	return entries_peek(&((struct folder *)store)->entries, key, page);
}

static void folder_info(struct store *store, struct store_info *info)
{
	struct folder *folder = (struct folder *)store;

	info->fallbacks = folder->disk.fallbacks.taken;
	info->budget = folder->limit * STORE_BLOCK;
	entries_count(&folder->entries, info);
}

const struct store_kind folder_kind = {
	.size = sizeof(struct folder),
	.open = folder_open,
	.close = folder_close,
	.submit = folder_submit,
	.peek = folder_peek,
	.info = folder_info,
};
