/* SPDX-License-Identifier: MIT */
/* What a folder store's files hold. vramp-store(5) gives the layout. */
#ifndef STORE_FOLDER_FORMAT_H
#define STORE_FOLDER_FORMAT_H

#include "base/numbers.h"
#include "store/store.h"

#define FORMAT_VERSION 3

#define HEADER_NAME "vramp-store"
#define INDEX_NAME "index"
#define NEW_INDEX_NAME "index.new"
#define DATA_NAME "pages"

#define NAMESPACE_MAX 1024

/* As the file has it, up to the namespace's terminator. */
struct header {
	char magic[12];
	uint32_t version;
	uint64_t checksum; /* of all that follows */
	uint64_t budget;
	uint64_t boot;	     /* in which a writer has left changes that may not be durable, or 0 */
	uint64_t torn_below; /* pages with a lower serial have been through a power loss */
	uint64_t reserved[2];
	char name_space[NAMESPACE_MAX + 1];
};

enum record_kind {
	RECORD_NONE,
	RECORD_HEAD,	 /* a page's first run, which makes it exist */
	RECORD_OUTGOING, /* a head that its `writer` is about to replace */
	RECORD_PART,	 /* any later run */
	RECORD_RESERVED, /* blocks that `writer` is filling */
};

#define COUNT_BITS 48 /* of a serial, a time and an opener's id */
#define START_BITS 36
#define TAG_BITS 44
#define MOST_HOLDERS 32
#define MOST_SLOTS (UINT32_C(1) << 31)
#define LOW_BITS(value, bits) ((value) & ((UINT64_C(1) << (bits)) - 1))

/* One run of a page's blocks. */
struct record {
	struct vramp_key key;
	uint64_t serial; /* counts writes from 1 */
	uint64_t bytes;
	uint64_t checksum;
	uint64_t start;	 /* in the data file, in blocks */
	uint64_t parent; /* its tag, or 0 */
	union {
		uint64_t used_at;
		uint64_t writer;
	};
	uint32_t blocks;
	uint32_t page_block; /* where the run lies in the page */
	uint32_t holders;    /* of a head: a bit for each */
	uint8_t kind;
	uint8_t history;
	bool kept; /* only the head's counts */
};

static inline bool is_head(const struct record *record)
{
	return record->kind == RECORD_HEAD || record->kind == RECORD_OUTGOING;
}

static inline bool has_writer(const struct record *record)
{
	return record->kind == RECORD_OUTGOING || record->kind == RECORD_RESERVED;
}

/* A slot of the index. It divides a sector, so a disk writes it whole or not at all. */
struct sealed_record {
	uint64_t words[8];
};

#define HEADER_FIXED_BYTES offsetof(struct header, name_space)
#define RECORD_BYTES sizeof(struct sealed_record)

_Static_assert(HEADER_FIXED_BYTES == 64, "the layout is fixed");
_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "stores are little-endian");

/* Sets the magic and the checksum, and returns how many bytes to write. */
size_t header_seal(struct header *header);
/*
 * For `bytes` of a file, read over zeroes. -ENOTEMPTY: it is no header at all. -ENOTSUP: it is of a
 * newer format. -EBADMSG.
 */
int header_check(const struct header *header, size_t bytes, const char *path);

struct sealed_record record_seal(const struct record *record);
/* Of any version. With no message: -ENOENT for an empty slot, -EBADMSG for a damaged one. */
int record_unseal(const struct sealed_record *sealed, struct record *record);

/* What a record has room for of its parent's key. Never 0. A clash only changes what is evicted. */
uint64_t tag_of(struct vramp_key key);

/* A page's checksum is the XXH3-64 of its bytes with this seed. */
uint64_t checksum_seed(struct vramp_key key, uint64_t bytes);

static inline uint64_t blocks_of(uint64_t bytes)
{
	return align_up(bytes, STORE_BLOCK) / STORE_BLOCK;
}

/* The folder itself, the header and the index's last block. */
#define FIXED_OVERHEAD (UINT64_C(3) * STORE_BLOCK)
/* At worst every block has a record of its own. */
#define BLOCK_COST (STORE_BLOCK + RECORD_BYTES)
#define SMALLEST_BUDGET (FIXED_OVERHEAD + BLOCK_COST)

static inline uint64_t blocks_within(uint64_t budget)
{
	return (budget - FIXED_OVERHEAD) / BLOCK_COST;
}

static inline uint64_t budget_for(uint64_t blocks)
{
	return FIXED_OVERHEAD + blocks * BLOCK_COST;
}

#endif
