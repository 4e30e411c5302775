// SPDX-License-Identifier: MIT
#include "store/folder/format.h"

#include <inttypes.h>
#include <string.h>
#include <vramp/page.h>
#include <xxhash.h>

#define MAGIC "vramp store\n"
#define MOST_PAGE_BLOCKS (VRAMP_PAGE_MAX_BYTES / STORE_BLOCK)
#define SEAL_BITS 32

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

	/* From version 3 on, the board may follow. */
	if (header->version > 2)
		bytes = min_u64(bytes, HEADER_FIXED_BYTES + length);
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

struct bits {
	uint64_t *words;
	unsigned int at;
	bool packs;
};

/* Puts the value into the next bits or takes it from them, and returns it. */
static uint64_t field(struct bits *bits, uint64_t value, unsigned int width)
{
	uint64_t *word = &bits->words[bits->at / 64], mask = UINT64_MAX >> (64 - width);
	unsigned int shift = bits->at % 64;
	bool straddles = shift + width > 64;

	bits->at += width;
	if (!bits->packs)
		return (word[0] >> shift | (straddles ? word[1] << (64 - shift) : 0)) & mask;
	word[0] |= (value & mask) << shift;
	if (straddles)
		word[1] |= (value & mask) >> (64 - shift);
	return value;
}

static void convert(struct bits *bits, struct record *record)
{
	uint32_t *place_or_holders;

	record->key.high = field(bits, record->key.high, 64);
	record->key.low = field(bits, record->key.low, 64);
	record->checksum = field(bits, record->checksum, 64);
	record->kind = field(bits, record->kind, 3);
	record->kept = field(bits, record->kept, 1);
	record->parent = field(bits, record->parent, TAG_BITS);
	record->serial = field(bits, record->serial, COUNT_BITS);
	record->used_at = field(bits, record->used_at, COUNT_BITS);
	record->history = field(bits, record->history, 8);
	record->bytes = field(bits, record->bytes, 40);
	record->start = field(bits, record->start, START_BITS);
	record->blocks = field(bits, record->blocks, 28);
	place_or_holders = is_head(record) ? &record->holders : &record->page_block;
	*place_or_holders = field(bits, *place_or_holders, MOST_HOLDERS);
}

static uint64_t seal_of(const struct sealed_record *sealed)
{
	return LOW_BITS(XXH3_64bits(sealed, RECORD_BYTES - SEAL_BITS / 8), SEAL_BITS);
}

struct sealed_record record_seal(const struct record *record)
{
	struct sealed_record sealed = { 0 };
	struct bits bits = { .words = sealed.words, .packs = true };
	struct record copy = *record;

	if (record->kind == RECORD_NONE)
		return sealed;
	convert(&bits, &copy);
	field(&bits, seal_of(&sealed), SEAL_BITS);
	return sealed;
}

/* Of versions 1 and 2. */
static bool unseal_old(const uint64_t *words, struct record *record)
{
	*record = (struct record){
		.key = { .high = words[0], .low = words[1] },
		.serial = LOW_BITS(words[2], COUNT_BITS),
		.used_at = LOW_BITS(words[2], COUNT_BITS),
		.bytes = LOW_BITS(words[3], 63),
		.kept = words[3] >> 63,
		.checksum = words[4],
		.start = words[5],
		.page_block = (uint32_t)words[6],
		.blocks = words[6] >> 32,
		.kind = (uint32_t)words[6] ? RECORD_PART : RECORD_HEAD,
	};
	return words[7] == XXH3_64bits(words, RECORD_BYTES - sizeof(*words));
}

int record_unseal(const struct sealed_record *sealed, struct record *record)
{
	static const struct sealed_record empty;
	struct sealed_record copy = *sealed;
	struct bits bits = { .words = copy.words };

	*record = (struct record){ 0 };
	if (!memcmp(sealed, &empty, RECORD_BYTES))
		return -ENOENT;
	if (!unseal_old(sealed->words, record)) {
		*record = (struct record){ 0 };
		convert(&bits, record);
		if (field(&bits, 0, SEAL_BITS) != seal_of(sealed))
			return -EBADMSG;
	}
	if (record->kind == RECORD_NONE || record->kind > RECORD_RESERVED ||
	    (record->kind == RECORD_PART && !record->page_block) || !record->blocks ||
	    record->blocks > MOST_PAGE_BLOCKS || record->bytes > VRAMP_PAGE_MAX_BYTES ||
	    record->start >> START_BITS)
		return -EBADMSG;
	return 0;
}

uint64_t tag_of(struct vramp_key key)
{
	return LOW_BITS(checksum_seed(key, 0), TAG_BITS) ?: 1;
}

uint64_t checksum_seed(struct vramp_key key, uint64_t bytes)
{
	uint64_t words[] = { key.high, key.low, bytes };

	return XXH3_64bits(words, sizeof(words));
}
