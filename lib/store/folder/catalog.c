// SPDX-License-Identifier: MIT
#include "store/folder/catalog.h"

#include <stdlib.h>
#include <xxhash.h>

#include "base/array.h"
#include "base/keys.h"

#define READ_BYTES (4 * MIB)

static int add_slot(void *context, uint32_t slot, const struct sealed_record *sealed)
{
	struct catalog *catalog = context;
	struct record record;
	int state = record_unseal(sealed, &record);

	if (state == -EBADMSG)
		return array_append(catalog->damaged, catalog->damaged_count,
				    catalog->damaged_capacity, slot);
	if (state || record.kind == RECORD_RESERVED)
		return 0;
	catalog->next_serial = max_u64(catalog->next_serial, record.serial + 1);
	return array_append(catalog->runs, catalog->run_count, catalog->run_capacity,
			    ((struct listed_run){ record, .slot = slot }));
}

/* After a power loss a serial can be used twice, but not for the same checksum. */
static int compare_pages(const struct record *a, const struct record *b)
{
	int order = compare_u64(a->serial, b->serial) ?: compare_u64(a->checksum, b->checksum);

	return order ?: compare_u64(a->key.high, b->key.high) ?: compare_u64(a->key.low, b->key.low);
}

static int by_page(const void *left, const void *right)
{
	const struct record *a = left, *b = right;

	return compare_pages(a, b) ?: compare_u64(a->page_block, b->page_block);
}

static int by_start(const void *left, const void *right)
{
	const struct listed_run *const *a = left, *const *b = right;

	return compare_u64((*a)->record.start, (*b)->record.start);
}

static bool is_whole(const struct catalog *catalog, const struct listed_page *page)
{
	uint64_t blocks = 0;

	for (uint32_t i = 0; i < page->run_count; i++) {
		const struct record *record = &page->runs[i].record;

		if (record->page_block != blocks ||
		    record->start + record->blocks > catalog->data_blocks)
			return false;
		blocks += record->blocks;
	}
	return blocks == blocks_of(page->runs->record.bytes);
}

/* Runs without a head are what a removal or an unfinished write leaves, and mean nothing. */
static void gather_pages(struct catalog *catalog)
{
	struct listed_run *runs = catalog->runs;

	qsort(runs, catalog->run_count, sizeof(*runs), by_page);
	for (size_t first = 0, end = 0; first < catalog->run_count; first = end) {
		struct listed_page page = { .runs = &runs[first] };

		while (end < catalog->run_count &&
		       !compare_pages(&runs[first].record, &runs[end].record))
			runs[end++].page = catalog->page_count;
		if (runs[first].record.page_block)
			continue;
		page.run_count = end - first;
		page.state = is_whole(catalog, &page) ? LISTED_WHOLE : LISTED_BROKEN;
		catalog->pages[catalog->page_count++] = page;
	}
}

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

int listed_page_check(const struct listed_page *page, const struct files *files)
{
	size_t bytes = min_u64(align_up(page->runs->record.bytes, STORE_BLOCK), READ_BYTES);
	XXH3_state_t *state;
	char *buffer;
	int ret;

	if (page->state != LISTED_WHOLE)
		return -EBADMSG;
	buffer = aligned_alloc(STORE_BLOCK, bytes);
	state = XXH3_createState();
	ret = buffer && state ? compare_checksum(files, page, buffer, state) : -ENOMEM;
	XXH3_freeState(state);
	free(buffer);
	return ret && ret != -EBADMSG ? files_fail(files, "read", DATA_NAME, ret) : ret;
}

bool listed_page_may_be_torn(const struct listed_page *page, const struct files *files)
{
	return files_lost_power(files) || page->runs->record.serial < files->header.torn_below;
}

/* Drops one of two versions. A kept page stands unless all of its successor reached the disk. */
static int choose_version(struct listed_page **newer, struct listed_page *older,
			  const struct files *files)
{
	int ret = 0;

	if (older->runs->record.kept && older->state == LISTED_WHOLE &&
	    ((*newer)->state != LISTED_WHOLE || listed_page_may_be_torn(*newer, files)))
		ret = listed_page_check(*newer, files);
	if (ret != -EBADMSG) {
		older->state = LISTED_DROPPED;
		return ret;
	}
	(*newer)->state = LISTED_DROPPED;
	*newer = older;
	return 0;
}

/*
 * A key has two pages if its writer stopped while it replaced one. A power loss that kept a write
 * and lost the removal before it also leaves that, and overlaps.
 */
static int drop_replaced(struct catalog *catalog, const struct files *files)
{
	struct listed_page **by_id =
		(struct listed_page **)array_alloc(catalog->run_count, sizeof(*by_id));
	struct key_table keys = { 0 };
	int ret = by_id ? 0 : fail_no_memory();

	for (size_t i = catalog->page_count; !ret && i--;) {
		struct listed_page *page = &catalog->pages[i];
		uint32_t id = keys_find(&keys, page->runs->record.key);

		if (id != NO_ID) {
			ret = choose_version(&by_id[id], page, files);
			continue;
		}
		ret = keys_new_id(&keys, &id);
		if (!ret) {
			keys_link(&keys, id, page->runs->record.key);
			by_id[id] = page;
		}
	}
	keys_destroy(&keys);
	free((void *)by_id);
	return ret;
}

static void unplace_dropped(struct catalog *catalog)
{
	size_t count = 0;

	for (size_t i = 0; i < catalog->placed_count; i++) {
		if (catalog->pages[catalog->placed[i]->page].state == LISTED_WHOLE)
			catalog->placed[count++] = catalog->placed[i];
	}
	catalog->placed_count = count;
}

static void place_runs(struct catalog *catalog)
{
	uint64_t last_end = 0;
	uint32_t last_page = 0;

	for (size_t i = 0; i < catalog->page_count; i++) {
		const struct listed_page *page = &catalog->pages[i];

		for (uint32_t j = 0; page->state == LISTED_WHOLE && j < page->run_count; j++)
			catalog->placed[catalog->placed_count++] = &page->runs[j];
	}
	qsort((void *)catalog->placed, catalog->placed_count, sizeof(*catalog->placed), by_start);
	for (size_t i = 0; i < catalog->placed_count; i++) {
		const struct listed_run *run = catalog->placed[i];
		bool overlaps = run->record.start < last_end;

		if (overlaps)
			catalog->pages[min_u64(run->page, last_page)].state = LISTED_DROPPED;
		if (overlaps && run->page <= last_page)
			continue;
		last_end = run->record.start + run->record.blocks;
		last_page = run->page;
	}
	unplace_dropped(catalog);
}

int catalog_load(struct catalog *catalog, const struct files *files)
{
	uint32_t slots;
	int ret;

	*catalog = (struct catalog){ .next_serial = max_u64(files->header.torn_below, 1) };
	ret = files_count_slots(files, &slots)
		      ?: files_read_slots(files, 0, slots, add_slot, catalog);
	/* After the index, since a writer that is at work grows the data first. */
	catalog->data_blocks = file_size(files->data_fd) / STORE_BLOCK;
	if (ret || !catalog->run_count)
		return ret;
	catalog->pages = array_alloc(catalog->run_count, sizeof(*catalog->pages));
	catalog->placed =
		(struct listed_run **)array_alloc(catalog->run_count, sizeof(*catalog->placed));
	if (!catalog->pages || !catalog->placed)
		return fail_no_memory();
	gather_pages(catalog);
	ret = drop_replaced(catalog, files);
	if (!ret)
		place_runs(catalog);
	return ret;
}

void catalog_destroy(struct catalog *catalog)
{
	free(catalog->pages);
	free((void *)catalog->placed);
	free(catalog->damaged);
	free(catalog->runs);
}

uint64_t catalog_kept_blocks(const struct catalog *catalog)
{
	uint64_t blocks = 0;

	for (size_t i = 0; i < catalog->page_count; i++) {
		const struct listed_page *page = &catalog->pages[i];

		if (page->state == LISTED_WHOLE && page->runs->record.kept)
			blocks += blocks_of(page->runs->record.bytes);
	}
	return blocks;
}

int catalog_erase_rest(const struct catalog *catalog, const struct files *files)
{
	static const struct sealed_record empty;
	bool needed = catalog->damaged_count;
	int ret;

	for (size_t i = 0; i < catalog->page_count; i++)
		needed |= catalog->pages[i].state != LISTED_WHOLE;
	if (!needed)
		return 0;
	ret = files_sync(files); /* a killed writer's successors may not be durable yet */
	for (size_t i = 0; !ret && i < catalog->damaged_count; i++)
		ret = files_write_slot(files, catalog->damaged[i], &empty);
	for (size_t i = 0; !ret && i < catalog->page_count; i++) {
		const struct listed_page *page = &catalog->pages[i];

		for (uint32_t j = 0; !ret && page->state != LISTED_WHOLE && j < page->run_count;
		     j++)
			ret = files_write_slot(files, page->runs[j].slot, &empty);
	}
	return ret ? ret : files_sync(files);
}
