// SPDX-License-Identifier: MIT
/*
 * Fitting a store into a smaller budget as it opens. Blocks are copied only to where no record
 * points, and a new index then replaces the old, so a crash loses no page that was to stay.
 */
#include <stdlib.h>

#include "base/array.h"
#include "store/folder/catalog.h"

/* So many that array_alloc() aligns them, as O_DIRECT needs. */
#define COPY_BLOCKS 2048

struct shrink {
	const struct catalog *catalog;
	struct files *files;
	uint64_t limit;
	char *buffer;

	uint64_t gap;	  /* the lowest block that may be free */
	size_t above_gap; /* the first placed run that may lie above it */

	/* Blocks that follow each other at both ends are copied together. */
	uint64_t copy_from, copy_to, copy_blocks;

	struct sealed_record *records;
	size_t count, capacity;
};

/* Moves `gap` to a free block, and returns how many are free from there. */
static uint64_t find_gap(struct shrink *shrink)
{
	const struct catalog *catalog = shrink->catalog;

	for (; shrink->above_gap < catalog->placed_count; shrink->above_gap++) {
		const struct listed_run *run = catalog->placed[shrink->above_gap];

		if (run->record.start > shrink->gap)
			return min_u64(run->record.start, shrink->limit) - shrink->gap;
		shrink->gap = run->record.start + run->record.blocks;
	}
	return shrink->limit - shrink->gap;
}

static int finish_copy(struct shrink *shrink)
{
	size_t bytes = shrink->copy_blocks * STORE_BLOCK;
	int ret = files_read_data(shrink->files, shrink->buffer, bytes,
				  shrink->copy_from * STORE_BLOCK)
			  ?: files_write_data(shrink->files, shrink->buffer, bytes,
					      shrink->copy_to * STORE_BLOCK);

	shrink->copy_blocks = 0;
	return ret ? files_fail(shrink->files, "move a page within", DATA_NAME, ret) : 0;
}

static int copy_block(struct shrink *shrink, uint64_t from, uint64_t to)
{
	uint64_t blocks = shrink->copy_blocks;
	int ret = 0;

	if (blocks == COPY_BLOCKS || from != shrink->copy_from + blocks ||
	    to != shrink->copy_to + blocks) {
		ret = finish_copy(shrink);
		shrink->copy_from = from;
		shrink->copy_to = to;
	}
	shrink->copy_blocks++;
	return ret;
}

/* Gives records to the run's blocks: where they are if that is within the limit, or in gaps. */
static int settle_run(struct shrink *shrink, struct record rest)
{
	int ret = 0;

	while (!ret && rest.blocks) {
		struct record part = rest;

		if (rest.start < shrink->limit) {
			part.blocks = min_u64(rest.blocks, shrink->limit - rest.start);
		} else {
			part.blocks = min_u64(rest.blocks, find_gap(shrink));
			part.start = shrink->gap;
			shrink->gap += part.blocks;
			for (uint32_t i = 0; !ret && i < part.blocks; i++)
				ret = copy_block(shrink, rest.start + i, part.start + i);
		}
		if (!ret)
			ret = array_append(shrink->records, shrink->count, shrink->capacity,
					   record_seal(&part));
		rest.kind = RECORD_PART;
		rest.start += part.blocks;
		rest.page_block += part.blocks;
		rest.blocks -= part.blocks;
	}
	return ret;
}

/* A smaller budget is a way out of a full disk, where no kept page is put at risk by that. */
static int write_index(const struct shrink *shrink)
{
	int ret = files_replace_index(shrink->files, shrink->records, shrink->count);

	if (ret != -ENOSPC || catalog_kept_blocks(shrink->catalog))
		return ret;
	return files_overwrite_index(shrink->files, shrink->records, shrink->count);
}

static int move_down(const struct catalog *catalog, struct files *files, uint64_t blocks)
{
	struct shrink shrink = { .catalog = catalog,
				 .files = files,
				 .limit = blocks,
				 .buffer = array_alloc(COPY_BLOCKS, STORE_BLOCK) };
	int ret = shrink.buffer ? 0 : fail_no_memory();

	for (size_t i = 0; !ret && i < catalog->placed_count; i++)
		ret = settle_run(&shrink, catalog->placed[i]->record);
	if (!ret)
		ret = finish_copy(&shrink) ?: files_sync(files) ?: write_index(&shrink);
	free(shrink.records);
	free(shrink.buffer);
	return ret;
}

/* What no page uses goes first, since the new index may need that room on the disk. */
static int fit(const struct catalog *catalog, struct files *files, uint64_t blocks)
{
	uint64_t reach = 0, slots = 0;
	int ret;

	files_set_direct(files, true);
	for (size_t i = 0; i < catalog->placed_count; i++) {
		const struct listed_run *run = catalog->placed[i];

		reach = run->record.start + run->record.blocks;
		slots = max_u64(slots, run->slot + 1);
	}
	ret = files_sync(files) ?: files_truncate(files, reach);
	if (ret)
		return ret;
	if (reach <= blocks && slots <= blocks)
		return files_truncate_index(files, slots);
	return move_down(catalog, files, blocks) ?: files_truncate(files, min_u64(blocks, reach));
}

int files_shrink(struct files *files, uint64_t blocks)
{
	struct catalog catalog;
	int ret = catalog_load(&catalog, files) ?: fit(&catalog, files, blocks);

	catalog_destroy(&catalog);
	return ret;
}
