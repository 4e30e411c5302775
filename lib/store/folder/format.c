// SPDX-License-Identifier: MIT
#include "store/folder/format.h"

#include <inttypes.h>
#include <string.h>
#include <vramp/page.h>
#include <xxhash.h>

#define MAGIC "vramp store\n"
#define MOST_BLOCKS (UINT64_MAX / STORE_BLOCK / 2)

static uint64_t header_checksum(const struct header *header, size_t bytes)
{
	size_t skipped = offsetof(struct header, budget);

	return XXH3_64bits((const char *)header + skipped, bytes - skipped);
}

size_t header_seal(struct header *header)
{
	size_t bytes = HEADER_FIXED_BYTES + strlen(header->name_space);

	memcpy(header->magic, MAGIC, sizeof(header->magic));
	header->checksum = header_checksum(header, bytes);
	return bytes;
}

int header_check(const struct header *header, size_t bytes, const char *path)
{
	size_t length = strnlen(header->name_space, sizeof(header->name_space));

	if (memcmp(header->magic, MAGIC, sizeof(header->magic)) != 0)
		return fail(ENOTEMPTY, "%s/" HEADER_NAME " is not the header of a store", path);
	if (header->version > FORMAT_VERSION)
		return fail(ENOTSUP,
			    "the store in %s has format version %" PRIu32
			    ", and this vramp reads up to %d; upgrade it, or use another folder",
			    path, header->version, FORMAT_VERSION);
	if (!header->version || !length || length > NAMESPACE_MAX ||
	    bytes != HEADER_FIXED_BYTES + length ||
	    header->checksum != header_checksum(header, bytes) || header->budget < SMALLEST_BUDGET)
		return fail(EBADMSG,
			    "%s/" HEADER_NAME " is damaged, so the pages' namespace is unknown; "
			    "restore it, or delete the folder",
			    path);
	return 0;
}

struct record record_sealed(struct record record)
{
	record.own_checksum = XXH3_64bits(&record, offsetof(struct record, own_checksum));
	return record;
}

int record_check(const struct record *record)
{
	static const struct record empty;

	if (!memcmp(record, &empty, RECORD_BYTES))
		return -ENOENT;
	if (record->own_checksum != record_sealed(*record).own_checksum || !record->blocks ||
	    record->bytes > VRAMP_PAGE_MAX_BYTES || record->start > MOST_BLOCKS)
		return -EBADMSG;
	return 0;
}

uint64_t checksum_seed(struct vramp_key key, uint64_t bytes)
{
	uint64_t words[] = { key.high, key.low, bytes };

	return XXH3_64bits(words, sizeof(words));
}
