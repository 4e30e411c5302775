// SPDX-License-Identifier: MIT
/*
 * A folder store, inspected and then written to. An input is its header, its index, and a byte for
 * each block of its pages. Checksums are put right, except those whose first byte is SPOILED.
 */
#include <endian.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <vramp/vramp.h>
#include <xxhash.h>

#include "store/folder/format.h"
#include "tests/fuzz/command.h"

#define FOLDER "store"
#define SPOILED 0xff
#define MOST_BLOCKS 16
#define MOST_BYTES ((size_t)MOST_BLOCKS * STORE_BLOCK)
#define VERSION_AT 12
#define HEADER_CHECKSUM_AT 16

/* The words of a record of versions 1 and 2. */
enum {
	KEY_HIGH,
	KEY_LOW,
	PAGE_BYTES = 3,
	PAGE_CHECKSUM,
	RECORD_CHECKSUM = 7,
};

/* What every block holds, so that a page's checksum does not depend on where it lies. */
static uint8_t content[MOST_BYTES];
static const struct vramp_key new_key = { .high = UINT64_C(0x6e6577), .low = UINT64_C(0x70616765) };

static void repair(void *checksum, const void *data, size_t bytes, uint64_t seed)
{
	uint64_t right = htole64(XXH3_64bits_withSeed(data, bytes, seed));

	if (*(uint8_t *)checksum != SPOILED)
		memcpy(checksum, &right, sizeof(right));
}

static void write_header(struct bytes file)
{
	uint8_t *copy = memcpy(malloc(file.size + 1), file.data, file.size);
	size_t covered = HEADER_CHECKSUM_AT + sizeof(uint64_t);
	size_t end = file.size;

	if (end > HEADER_FIXED_BYTES && copy[VERSION_AT] > 2)
		end = HEADER_FIXED_BYTES +
		      strnlen((char *)copy + HEADER_FIXED_BYTES, end - HEADER_FIXED_BYTES);
	if (end >= covered)
		repair(copy + HEADER_CHECKSUM_AT, copy + covered, end - covered, 0);
	write_file(FOLDER "/" HEADER_NAME, (struct bytes){ copy, file.size });
	free(copy);
}

static void repair_old_record(uint64_t *words)
{
	uint64_t named[] = { words[KEY_HIGH], words[KEY_LOW], words[PAGE_BYTES] };

	if (!words[RECORD_CHECKSUM])
		return;
	repair(&words[PAGE_CHECKSUM], content, min_u64(le64toh(words[PAGE_BYTES]), MOST_BYTES),
	       XXH3_64bits(named, sizeof(named)));
	repair(&words[RECORD_CHECKSUM], words, RECORD_CHECKSUM * sizeof(*words), 0);
}

/* Of version 3, where the size ends the sixth word and the record's checksum has half a word. */
static void repair_record(uint64_t *words)
{
	uint64_t named[] = { words[KEY_HIGH], words[KEY_LOW], words[5] >> 24 };
	uint64_t *last = &words[RECORD_CHECKSUM];

	if (!*last || (uint8_t)(*last >> 32) == SPOILED)
		return;
	repair(&words[2], content, min_u64(named[2], MOST_BYTES),
	       XXH3_64bits(named, sizeof(named)));
	*last = (uint32_t)*last | XXH3_64bits(words, RECORD_BYTES - sizeof(uint32_t)) << 32;
}

/* The header's version says which kind of record to make of each slot. */
static void write_index(struct bytes file, bool is_old)
{
	uint64_t *words = memcpy(malloc(file.size + 1), file.data, file.size);

	for (size_t i = 0; i < file.size / RECORD_BYTES; i++)
		(is_old ? repair_old_record
			: repair_record)(words + i * RECORD_BYTES / sizeof(*words));
	write_file(FOLDER "/" INDEX_NAME, (struct bytes){ (uint8_t *)words, file.size });
	free(words);
}

static int transfer(struct vramp_cache *cache, __typeof__(vramp_put) *submit, struct vramp_key key,
		    void *memory, uint64_t bytes)
{
	struct vramp_transfer_options options = { sizeof(options), .stream = VRAMP_NO_STREAM };
	struct vramp_span span = { (uintptr_t)memory, 0, bytes, VRAMP_TIER_HOST, 0 };
	struct vramp_item item = { key, &span, bytes > 0, sizeof(span), 0, NULL };
	uint64_t ticket;
	int32_t status;

	require(succeeds(submit(cache, &item, 1, sizeof(item), &options, &ticket)));
	require(succeeds(vramp_ticket_wait(cache, ticket, VRAMP_TICKET_DONE, 0)));
	require(succeeds(vramp_ticket_poll(cache, ticket, NULL, &status)));
	require(succeeds(vramp_ticket_close(cache, ticket)));
	return status;
}

struct survey {
	struct vramp_store_info info;
	char name_space[NAMESPACE_MAX + 1];
	struct vramp_store_page sound[MOST_BLOCKS + 1];
	size_t sound_count;
	bool has_new_page;
};

/* Sound pages share no block, so they are no more than the blocks. */
static bool survey_store(struct survey *survey, size_t most_blocks)
{
	struct vramp_store *store;
	uint64_t blocks = 0;

	*survey = (struct survey){ .info.size = sizeof(survey->info) };
	if (!succeeds(vramp_store_open(FOLDER, &store)))
		return false;
	require(succeeds(vramp_store_info(store, &survey->info)) && !survey->info.has_writer);
	memcpy(survey->name_space, survey->info.store_namespace,
	       strlen(survey->info.store_namespace));
	for (uint64_t i = 0; i < survey->info.pages; i++) {
		struct vramp_store_page page = { .size = sizeof(page) };

		require(succeeds(vramp_store_page(store, i, &page)) && page.runs);
		if (!succeeds(vramp_store_check(store, i)))
			continue;
		blocks += blocks_of(page.bytes);
		require(page.bytes && blocks <= most_blocks);
		if (!memcmp(&page.key, &new_key, sizeof(new_key)))
			survey->has_new_page = true;
		else
			survey->sound[survey->sound_count++] = page;
	}
	vramp_store_close(store);
	return true;
}

/* Only a budget that is too small for the files may cost a sound page. */
static void get_sound_pages(struct vramp_cache *cache, const struct survey *survey)
{
	static uint8_t got[MOST_BYTES];

	for (size_t i = 0; i < survey->sound_count; i++) {
		const struct vramp_store_page *page = &survey->sound[i];
		int status = transfer(cache, vramp_get, page->key, memset(got, 0, page->bytes),
				      page->bytes);

		require(status ? status == -ENOENT &&
					 blocks_within(survey->info.budget_bytes) < MOST_BLOCKS
			       : !memcmp(got, content, page->bytes));
	}
}

/* Returns whether a cache opened the store, and added a page to it. */
static bool use_store(const struct survey *survey)
{
	static struct vramp_device *device;
	struct vramp_cache_options options = {
		.size = sizeof(options),
		.device_budget = 2 * MIB,
		.host_budget = 2 * MIB,
		.store = FOLDER,
		.store_namespace = survey->name_space,
		.trace = "",
	};
	struct vramp_cache *cache;
	int status;

	require(device || succeeds(vramp_device_open("host", NULL, &device)));
	if (!succeeds(vramp_cache_open(device, &options, &cache)))
		return false;
	get_sound_pages(cache, survey);
	status = transfer(cache, vramp_put, new_key, content, 1);
	require(!status || status == -EEXIST);
	require(succeeds(vramp_cache_close(cache)));
	return !status;
}

bool fuzz_store(struct bytes input)
{
	struct bytes header = next_file(&input);
	struct survey survey;
	size_t blocks;

	memset(content, 'x', sizeof(content));
	require(!mkdir(FOLDER, 0700) || errno == EEXIST);
	write_header(header);
	write_index(next_file(&input), header.size > VERSION_AT && header.data[VERSION_AT] < 3);
	blocks = min_u64(input.size, MOST_BLOCKS);
	write_file(FOLDER "/" DATA_NAME, (struct bytes){ content, blocks * STORE_BLOCK });
	if (!survey_store(&survey, blocks))
		return false;
	require(vramp("store list " FOLDER " --json") && vramp("store list " FOLDER));
	vramp("store check " FOLDER " --json");
	if (!use_store(&survey))
		return false;

	require(survey_store(&survey, blocks + 1));
	require(survey.has_new_page && !survey.info.damaged_records);
	require(survey.info.file_bytes <= survey.info.budget_bytes);
	return true;
}
