// SPDX-License-Identifier: MIT
#include "store/redis/format.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <vramp/page.h>
#include <xxhash.h>

#include "base/error.h"

/* It is in the names too, so that two versions can share a server. */
#define FORMAT_VERSION 1
#define HALF_KEY_DIGITS 16
#define PLAIN "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ-._/"

_Static_assert(sizeof(struct piece_header) == 40, "the format has no padding");
_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "and is little-endian");

/* Escaping keeps a namespace from choosing the slot, and from matching another's pattern. */
int name_prefix(const char *name_space, char prefix[PREFIX_MAX])
{
	if (strlen(name_space) > NAMESPACE_MAX)
		return fail(E2BIG, "a namespace on a server has at most %d bytes, not %zu",
			    NAMESPACE_MAX, strlen(name_space));
	prefix += sprintf(prefix, "vramp:%d:", FORMAT_VERSION);
	for (const char *at = name_space; *at; at++)
		prefix += sprintf(prefix, strchr(PLAIN, *at) ? "%c" : "%%%02X", (unsigned char)*at);
	return 0;
}

void name_page(const char *prefix, struct vramp_key key, char *name)
{
	sprintf(name, "%s:{%016" PRIx64 "%016" PRIx64 "}", prefix, key.high, key.low);
}

static uint64_t parse_half_key(const char *text)
{
	char digits[HALF_KEY_DIGITS + 1] = "";

	memcpy(digits, text, HALF_KEY_DIGITS);
	return strtoull(digits, NULL, 16);
}

bool name_parse(const char *prefix, const char *name, size_t length, struct vramp_key *key)
{
	size_t start = strlen(prefix) + strlen(":{");
	char proper[PREFIX_MAX + NAME_SUFFIX_MAX];

	if (length != start + 2 * HALF_KEY_DIGITS + strlen("}"))
		return false;
	key->high = parse_half_key(name + start);
	key->low = parse_half_key(name + start + HALF_KEY_DIGITS);
	name_page(prefix, *key, proper);
	return !memcmp(name, proper, length);
}

/* The XMODEM CRC-16 of what stands between the braces. */
uint16_t name_slot(const char *name)
{
	uint16_t crc = 0;

	for (const char *at = strchr(name, '{') + 1; *at != '}'; at++) {
		crc ^= *at << 8;
		for (int bit = 0; bit < 8; bit++)
			crc = crc << 1 ^ (crc & 0x8000 ? 0x1021 : 0);
	}
	return crc % SLOT_COUNT;
}

static uint64_t header_sum(const struct piece_header *header, const char *name)
{
	return XXH3_64bits_withSeed(header, offsetof(struct piece_header, header_sum),
				    XXH3_64bits(name, strlen(name)));
}

void piece_seal(struct piece_header *header, const char *name, const char *body)
{
	memcpy(header->magic, "VRP", sizeof(header->magic));
	header->version = FORMAT_VERSION;
	header->body_sum = XXH3_64bits(body, piece_bytes(header));
	header->header_sum = header_sum(header, name);
}

bool piece_header_is_sound(const struct piece_header *header, const char *name)
{
	return header->header_sum == header_sum(header, name) &&
	       header->version == FORMAT_VERSION && header->page_bytes &&
	       header->page_bytes <= VRAMP_PAGE_MAX_BYTES;
}

bool piece_body_is_sound(const struct piece_header *header, const char *body, uint64_t bytes)
{
	return header->body_sum == XXH3_64bits(body, bytes);
}
