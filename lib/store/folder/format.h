/* SPDX-License-Identifier: MIT */
/* What a folder store's files hold. vramp-store(5) gives the layout. */
#ifndef STORE_FOLDER_FORMAT_H
#define STORE_FOLDER_FORMAT_H

#include "base/numbers.h"
#include "store/store.h"

#define FORMAT_VERSION 2

#define HEADER_NAME "vramp-store"
#define INDEX_NAME "index"
#define NEW_INDEX_NAME "index.new"
#define DATA_NAME "pages"

#define HEADER_FIXED_BYTES 64
#define NAMESPACE_MAX 1024
#define HEADER_MAX_BYTES (HEADER_FIXED_BYTES + NAMESPACE_MAX)

struct header {
	uint32_t version;
	uint64_t budget;
	uint64_t boot;	     /* in which a writer has left changes that may not be durable, or 0 */
	uint64_t torn_below; /* pages with a lower serial have been through a power loss */
	char name_space[NAMESPACE_MAX + 1];
};

/* One run of a page's blocks. The record of its first run, the head, makes the page exist. */
struct record {
	struct vramp_key key;
	uint64_t serial; /* counts writes from 1 */
	uint64_t bytes;
	uint64_t checksum;
	uint64_t start;	     /* in the data file, in blocks */
	uint32_t page_block; /* where the run lies in the page */
	uint32_t blocks;
	bool kept; /* only the head's counts */
};

/* A slot of the index. It divides a sector, so a disk writes it whole or not at all. */
struct packed_record {
	uint64_t words[8];
};

#define RECORD_BYTES sizeof(struct packed_record)

/* Returns the size. */
size_t header_pack(const struct header *header, char packed[HEADER_MAX_BYTES]);
/* -ENOTEMPTY: it is no header at all. -ENOTSUP: it is of a newer format. -EBADMSG. */
int header_unpack(struct header *header, const char *packed, size_t bytes, const char *path);

struct packed_record record_pack(const struct record *record);
/* With no message: -ENOENT for an empty slot, -EBADMSG for a damaged one. */
int record_unpack(struct record *record, const struct packed_record *packed);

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
