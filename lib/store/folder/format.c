// SPDX-License-Identifier: MIT
#include "store/folder/format.h"

#include <endian.h>
#include <inttypes.h>
#include <string.h>
#include <vramp/page.h>
#include <xxhash.h>

#define MAGIC "vramp store\n"
/* In the word of a record's size, where version 1 never set it. */
#define KEPT_BIT (UINT64_C(1) << 63)
#define MOST_BLOCKS (UINT64_MAX / STORE_BLOCK / 2)

struct packed_header {
	char magic[sizeof(MAGIC) - 1];
	uint32_t version;
	uint64_t checksum; /* of all that follows */
	uint64_t budget;
	uint64_t boot;
	uint64_t torn_below;
	uint64_t reserved[2];
	char name_space[NAMESPACE_MAX];
};

_Static_assert(sizeof(struct packed_header) == HEADER_MAX_BYTES, "the header has no padding");

static uint64_t header_checksum(const struct packed_header *packed, size_t bytes)
{
	size_t skipped = offsetof(struct packed_header, budget);

	return htole64(XXH3_64bits((const char *)packed + skipped, bytes - skipped));
}

size_t header_pack(const struct header *header, char packed[HEADER_MAX_BYTES])
{
	struct packed_header out = { .version = htole32(header->version),
				     .budget = htole64(header->budget),
				     .boot = htole64(header->boot),
				     .torn_below = htole64(header->torn_below) };
	size_t bytes = HEADER_FIXED_BYTES + strlen(header->name_space);

	memcpy(out.magic, MAGIC, sizeof(out.magic));
	memcpy(out.name_space, header->name_space, bytes - HEADER_FIXED_BYTES);
	out.checksum = header_checksum(&out, bytes);
	memcpy(packed, &out, bytes);
	return bytes;
}

int header_unpack(struct header *header, const char *packed, size_t bytes, const char *path)
{
	struct packed_header in = { 0 };

	memcpy(&in, packed, min_u64(bytes, sizeof(in)));
	if (memcmp(in.magic, MAGIC, sizeof(in.magic)) != 0)
		return fail(ENOTEMPTY, "%s/" HEADER_NAME " is not the header of a store", path);
	if (le32toh(in.version) > FORMAT_VERSION)
		return fail(ENOTSUP,
			    "the store in %s has format version %" PRIu32
			    ", and this vramp reads up to %d; upgrade it, or use another folder",
			    path, le32toh(in.version), FORMAT_VERSION);
	if (!in.version || bytes <= HEADER_FIXED_BYTES || bytes > sizeof(in) ||
	    in.checksum != header_checksum(&in, bytes) || le64toh(in.budget) < SMALLEST_BUDGET ||
	    memchr(in.name_space, '\0', bytes - HEADER_FIXED_BYTES))
		return fail(EBADMSG,
			    "%s/" HEADER_NAME " is damaged, so the pages' namespace is unknown; "
			    "restore it, or delete the folder",
			    path);
	*header = (struct header){ .version = le32toh(in.version),
				   .budget = le64toh(in.budget),
				   .boot = le64toh(in.boot),
				   .torn_below = le64toh(in.torn_below) };
	memcpy(header->name_space, in.name_space, sizeof(in.name_space));
	return 0;
}

static uint64_t record_checksum(const struct packed_record *packed)
{
	return htole64(XXH3_64bits(packed, RECORD_BYTES - sizeof(uint64_t)));
}

struct packed_record record_pack(const struct record *record)
{
	struct packed_record packed = { {
		htole64(record->key.high),
		htole64(record->key.low),
		htole64(record->serial),
		htole64(record->bytes | (record->kept ? KEPT_BIT : 0)),
		htole64(record->checksum),
		htole64(record->start),
		htole64((uint64_t)record->blocks << 32 | record->page_block),
	} };

	packed.words[7] = record_checksum(&packed);
	return packed;
}

int record_unpack(struct record *record, const struct packed_record *packed)
{
	static const struct packed_record empty;
	const uint64_t *words = packed->words;

	if (!memcmp(packed, &empty, RECORD_BYTES))
		return -ENOENT;
	*record = (struct record){ .key = { le64toh(words[0]), le64toh(words[1]) },
				   .serial = le64toh(words[2]),
				   .bytes = le64toh(words[3]) & ~KEPT_BIT,
				   .checksum = le64toh(words[4]),
				   .start = le64toh(words[5]),
				   .page_block = (uint32_t)le64toh(words[6]),
				   .blocks = le64toh(words[6]) >> 32,
				   .kept = le64toh(words[3]) & KEPT_BIT };
	if (words[7] != record_checksum(packed) || !record->blocks ||
	    record->bytes > VRAMP_PAGE_MAX_BYTES || record->start > MOST_BLOCKS)
		return -EBADMSG;
	return 0;
}

uint64_t checksum_seed(struct vramp_key key, uint64_t bytes)
{
	uint64_t words[] = { htole64(key.high), htole64(key.low), htole64(bytes) };

	return XXH3_64bits(words, sizeof(words));
}
