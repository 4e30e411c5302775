/* SPDX-License-Identifier: MIT */
/* How a page is named and laid out on a server. doc/shared-store.md describes it. */
#ifndef STORE_REDIS_FORMAT_H
#define STORE_REDIS_FORMAT_H

#include <stdbool.h>
#include <vramp/common.h>

#include "base/numbers.h"

#define NAMESPACE_MAX 1024
#define PREFIX_MAX (3 * NAMESPACE_MAX + 16)
#define NAME_SUFFIX_MAX 40
#define SLOT_COUNT 16384

/* With its header and the server's own, a piece just fits an allocation of 4 MiB. */
#define PIECE_BYTES (4 * MIB - 128)

/* It starts every piece. */
struct piece_header {
	char magic[3];
	uint8_t version;
	uint32_t index;
	uint64_t page_bytes;
	uint64_t stamp; /* the same in all the pieces of one write, and in no other's */
	uint64_t body_sum;
	uint64_t header_sum; /* of the fields above, and of the page's name */
};

int name_prefix(const char *name_space, char prefix[PREFIX_MAX]);
/* `name` has room for the prefix and NAME_SUFFIX_MAX more. */
void name_page(const char *prefix, struct vramp_key key, char *name);
/* False unless name_page() makes just this name for some key. */
bool name_parse(const char *prefix, const char *name, size_t length, struct vramp_key *key);
/* The cluster's slot for a page's name, and for any that starts with it. */
uint16_t name_slot(const char *name);

static inline uint64_t piece_count(uint64_t page_bytes)
{
	return (page_bytes + PIECE_BYTES - 1) / PIECE_BYTES;
}

static inline uint64_t piece_bytes(const struct piece_header *piece)
{
	return min_u64(PIECE_BYTES, piece->page_bytes - piece->index * PIECE_BYTES);
}

/* Fills in all but `index`, `page_bytes` and `stamp`. */
void piece_seal(struct piece_header *header, const char *name, const char *body);
/* False if it is damaged, or was made for another name. */
bool piece_header_is_sound(const struct piece_header *header, const char *name);
bool piece_body_is_sound(const struct piece_header *header, const char *body, uint64_t bytes);

#endif
