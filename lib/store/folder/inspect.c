// SPDX-License-Identifier: MIT
/* A store as its files show it. A writer may change them meanwhile, which must not look like
 * damage. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <vramp/store.h>
#include <xxhash.h>

#include "base/abi.h"
#include "base/exact_io.h"
#include "store/folder/catalog.h"

#define READ_BYTES (4 * MIB)

struct vramp_store {
	struct files files;
	struct catalog catalog; /* with only the pages to show */
	struct vramp_store_info info;
};

static int read_record(const struct vramp_store *store, uint32_t slot, struct record *record)
{
	struct packed_record packed;
	int ret = read_exactly(store->files.index_fd, &packed, RECORD_BYTES, slot * RECORD_BYTES);

	return ret ? ret : record_unpack(record, &packed);
}

/* The others say that the slot is empty, damaged or cut off. */
static bool is_read_error(int result)
{
	return result && result != -ENOENT && result != -EBADMSG && result != -ENODATA;
}

/* A writer has dropped all broken pages as it opened, so one that we see was read in mid-change. */
static int summarize(struct vramp_store *store, bool has_writer)
{
	const struct files *files = &store->files;
	struct catalog *catalog = &store->catalog;
	struct vramp_store_info *info = &store->info;
	struct record record;

	*info = (struct vramp_store_info){
		.size = sizeof(*info),
		.version = FORMAT_VERSION,
		.store_namespace = files->header.name_space,
		.budget_bytes = files->header.budget,
		.file_bytes = file_size(files->header_fd) + file_size(files->index_fd) +
			      file_size(files->data_fd),
		.has_writer = has_writer,
	};
	for (size_t i = 0; i < catalog->page_count; i++) {
		struct listed_page page = catalog->pages[i];

		if (page.state == LISTED_DROPPED || (page.state == LISTED_BROKEN && has_writer))
			continue;
		catalog->pages[info->pages++] = page;
		info->page_bytes += page.runs->record.bytes;
	}
	for (size_t i = 0; i < catalog->damaged_count; i++) {
		int ret = read_record(store, catalog->damaged[i], &record);

		if (is_read_error(ret))
			return files_fail(files, "read", INDEX_NAME, ret);
		info->damaged_records += ret == -EBADMSG;
	}
	return 0;
}

int vramp_store_open(const char *path, struct vramp_store **result)
{
	struct vramp_store *store;
	bool had_writer;
	int ret;

	if (!path || !result)
		return fail(EINVAL, "the store's path, or the place for its handle, is NULL");
	*result = NULL;
	if (store_scheme_length(path))
		return fail(EINVAL, "only a store in a folder can be inspected, not one at a URL");
	store = calloc(1, sizeof(*store));
	if (!store)
		return fail_no_memory();
	ret = files_open_to_read(&store->files, path);
	had_writer = !ret && files_have_writer(&store->files);
	if (!ret)
		ret = catalog_load(&store->catalog, &store->files);
	if (!ret)
		ret = summarize(store, had_writer || files_have_writer(&store->files));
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
	return abi_write(result, &ours, sizeof(ours));
}

/* With no message: 0, -EBADMSG, or the error of a read. */
static int compare_checksum(const struct files *files, const struct listed_page *page, char *buffer,
			    XXH3_state_t *state)
{
	const struct record *head = &page->runs->record;
	uint64_t left = head->bytes;

	XXH3_64bits_reset_withSeed(state, checksum_seed(head->key, head->bytes));
	for (uint32_t i = 0; i < page->run_count; i++) {
		const struct record *run = &page->runs[i].record;
		uint64_t end = (run->start + run->blocks) * STORE_BLOCK;

		for (uint64_t at = run->start * STORE_BLOCK; at < end; at += READ_BYTES) {
			size_t bytes = min_u64(end - at, READ_BYTES);
			int ret = files_read_data(files, buffer, bytes, at);

			if (ret)
				return ret == -ENODATA ? -EBADMSG : ret;
			XXH3_64bits_update(state, buffer, min_u64(bytes, left));
			left -= min_u64(bytes, left);
		}
	}
	return XXH3_64bits_digest(state) == head->checksum ? 0 : -EBADMSG;
}

static int read_page(const struct files *files, const struct listed_page *page)
{
	size_t bytes = min_u64(align_up(page->runs->record.bytes, STORE_BLOCK), READ_BYTES);
	char *buffer = aligned_alloc(STORE_BLOCK, bytes);
	XXH3_state_t *state = XXH3_createState();
	int ret = buffer && state ? compare_checksum(files, page, buffer, state) : -ENOMEM;

	XXH3_freeState(state);
	free(buffer);
	return ret;
}

/* A writer erases a head, or replaces the whole index, before it reuses a page's blocks. */
static int check_still_there(const struct vramp_store *store, const struct listed_run *head)
{
	struct record record;
	struct stat index;
	int ret = read_record(store, head->slot, &record);

	if (is_read_error(ret))
		return files_fail(&store->files, "read", INDEX_NAME, ret);
	if (ret || fstat(store->files.index_fd, &index) || !index.st_nlink ||
	    memcmp(&record, &head->record, sizeof(record)) != 0)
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
	ret = page->state == LISTED_WHOLE ? read_page(files, page) : -EBADMSG;
	if (ret != -EBADMSG)
		return ret ? files_fail(files, "read", DATA_NAME, ret) : 0;
	ret = check_still_there(store, page->runs);
	if (ret)
		return ret;
	if (files_lost_power(files) || page->runs->record.serial < files->header.torn_below)
		return fail(ENODATA, "a power loss has torn it");
	return fail(EBADMSG, "%s",
		    page->state == LISTED_WHOLE ? "it fails its checksum"
						: "some of its blocks or records are missing");
}
