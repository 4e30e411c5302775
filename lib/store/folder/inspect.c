// SPDX-License-Identifier: MIT
/*
 * A store as its files show it, with no cache. A writer may change them meanwhile, which must not
 * look like damage.
 */
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <vramp/store.h>

#include "base/abi.h"
#include "store/folder/catalog.h"

struct vramp_store {
	struct files files;
	struct catalog catalog; /* with only the pages to show */
	struct vramp_store_info info;
};

/* Gives `state` the result of record_unseal(). A slot that has been cut off is empty. */
static int read_record(const struct files *files, uint32_t slot, struct record *record, int *state)
{
	struct sealed_record sealed;
	int ret = files_read_slot(files, slot, &sealed);

	if (ret && ret != -ENODATA)
		return ret;
	*state = record_unseal(&sealed, record);
	return 0;
}

/* A writer has dropped all broken pages as it opened, so one that we see was read in mid-change. */
static int summarize(struct vramp_store *store, bool is_open)
{
	const struct files *files = &store->files;
	struct catalog *catalog = &store->catalog;
	struct vramp_store_info *info = &store->info;
	struct record record;

	*info = (struct vramp_store_info){
		.size = sizeof(*info),
		.version = files->header.version,
		.store_namespace = files->header.name_space,
		.budget_bytes = files->header.budget,
		.file_bytes = file_size(files->header_fd) + file_size(files->index_fd) +
			      file_size(files->data_fd),
		.has_writer = is_open,
	};
	for (size_t i = 0; i < catalog->page_count; i++) {
		struct listed_page page = catalog->pages[i];

		if (page.state == LISTED_DROPPED || (page.state == LISTED_BROKEN && is_open))
			continue;
		catalog->pages[info->pages++] = page;
		info->page_bytes += page.runs->record.bytes;
		info->kept_pages += page.runs->record.kept;
		info->kept_bytes += page.runs->record.kept ? page.runs->record.bytes : 0;
	}
	for (size_t i = 0; i < catalog->damaged_count; i++) {
		int state, ret = read_record(files, catalog->damaged[i], &record, &state);

		if (ret)
			return ret;
		info->damaged_records += state == -EBADMSG;
	}
	return 0;
}

static int check_path(const char *path)
{
	if (!path)
		return fail(EINVAL, "the store's path is NULL");
	if (store_scheme_length(path))
		return fail(
			EINVAL,
			"only a store in a folder can be inspected or cleared, not one at a URL");
	return 0;
}

/* The index goes first, so a crash leaves every page or none. */
int vramp_store_clear(const char *path)
{
	struct files files;
	int ret = check_path(path);

	if (ret)
		return ret;
	ret = files_open_to_clear(&files, path) ?: files_overwrite_index(&files, NULL, 0);
	ret = ret ?: files_truncate(&files, 0);
	files_close(&files);
	return ret;
}

int vramp_store_open(const char *path, struct vramp_store **result)
{
	struct vramp_store *store;
	bool had_writer;
	int ret;

	if (!result)
		return fail(EINVAL, "the place for the store's handle is NULL");
	*result = NULL;
	ret = check_path(path);
	if (ret)
		return ret;
	store = calloc(1, sizeof(*store));
	if (!store)
		return fail_no_memory();
	ret = files_open_to_read(&store->files, path);
	had_writer = !ret && files_have_writer(&store->files);
	if (!ret)
		ret = catalog_load(&store->catalog, &store->files)
			      ?: summarize(store, had_writer || files_have_writer(&store->files));
	if (ret) {
		vramp_store_close(store);
		return ret;
	}
	files_set_direct(&store->files, true);
	*result = store;
	return 0;
}

void vramp_store_close(struct vramp_store *store)
{
	if (!store)
		return;
	catalog_destroy(&store->catalog);
	files_close(&store->files);
	free(store);
}

int vramp_store_info(const struct vramp_store *store, struct vramp_store_info *info)
{
	if (!store)
		return fail(EINVAL, "the store is NULL");
	return abi_write(info, &store->info, sizeof(store->info));
}

static int find_page(const struct vramp_store *store, uint64_t index,
		     const struct listed_page **page)
{
	if (!store)
		return fail(EINVAL, "the store is NULL");
	if (index >= store->info.pages)
		return fail(EINVAL, "there is no page %" PRIu64 " among the store's %" PRIu64,
			    index, store->info.pages);
	*page = &store->catalog.pages[index];
	return 0;
}

int vramp_store_page(const struct vramp_store *store, uint64_t index,
		     struct vramp_store_page *result)
{
	struct vramp_store_page ours = { .size = sizeof(ours) };
	const struct listed_page *page;
	int ret = find_page(store, index, &page);

	if (ret)
		return ret;
	ours.runs = page->run_count;
	ours.key = page->runs->record.key;
	ours.bytes = page->runs->record.bytes;
	ours.kept = page->runs->record.kept;
	return abi_write(result, &ours, sizeof(ours));
}

/* A writer erases a head, or replaces the whole index, before it reuses a page's blocks. */
static int check_still_there(const struct vramp_store *store, const struct listed_run *head)
{
	struct record record;
	struct stat index;
	int state, ret = read_record(&store->files, head->slot, &record, &state);

	if (ret)
		return ret;
	if (state || fstat(store->files.index_fd, &index) || !index.st_nlink ||
	    record.serial != head->record.serial || record.start != head->record.start)
		return fail(ENOENT, "a writer has removed it meanwhile");
	return 0;
}

int vramp_store_check(const struct vramp_store *store, uint64_t index)
{
	const struct listed_page *page;
	const struct files *files;
	int ret = find_page(store, index, &page);

	if (ret)
		return ret;
	files = &store->files;
	ret = listed_page_check(page, files);
	if (ret != -EBADMSG)
		return ret;
	ret = check_still_there(store, page->runs);
	if (ret)
		return ret;
	if (listed_page_may_be_torn(page, files))
		return fail(ENODATA, "a power loss has torn it");
	return fail(EBADMSG, "%s",
		    page->state == LISTED_WHOLE ? "it fails its checksum"
						: "some of its blocks or records are missing");
}
