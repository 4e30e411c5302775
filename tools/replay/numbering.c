// SPDX-License-Identifier: MIT
#include "tools/replay/numbering.h"

#include <xxhash.h>

#include "tools/command.h"

#define FIRST_TABLE_SIZE 1024

/* The entry that holds the key, or the free one where it belongs. */
static uint32_t *entry_of(const struct numbering *numbering, struct vramp_key key)
{
	/* Keys cannot be chosen to collide under a seed that differs from run to run. */
	uint64_t seed = (uintptr_t)numbering->table;

	for (size_t at = XXH3_64bits_withSeed(&key, sizeof(key), seed);; at++) {
		uint32_t *entry = &numbering->table[at & (numbering->table_size - 1)];

		if (!*entry || (numbering->keys[*entry - 1].key.low == key.low &&
				numbering->keys[*entry - 1].key.high == key.high))
			return entry;
	}
}

static void grow(struct numbering *numbering)
{
	size_t size = numbering->table_size ? 2 * numbering->table_size : FIRST_TABLE_SIZE;

	free(numbering->table);
	numbering->keys = must(reallocarray(numbering->keys, size / 2, sizeof(*numbering->keys)));
	numbering->table = must(calloc(size, sizeof(*numbering->table)));
	numbering->table_size = size;
	for (uint32_t number = 0; number < numbering->count; number++)
		*entry_of(numbering, numbering->keys[number].key) = number + 1;
}

uint32_t number_of(struct numbering *numbering, struct vramp_key key)
{
	uint32_t *entry;

	if (numbering->count == numbering->table_size / 2)
		grow(numbering);
	entry = entry_of(numbering, key);
	if (!*entry) {
		numbering->keys[numbering->count++] = (struct numbered_key){ .key = key };
		*entry = numbering->count;
	}
	return *entry - 1;
}

bool number_if_known(const struct numbering *numbering, struct vramp_key key, uint32_t *number)
{
	uint32_t entry = numbering->count ? *entry_of(numbering, key) : 0;

	*number = entry - 1;
	return entry;
}

void numbering_free(struct numbering *numbering)
{
	free(numbering->keys);
	free(numbering->table);
}
