// SPDX-License-Identifier: MIT
#include "base/keys.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "base/array.h"
#include "base/column.h"
#include "base/error.h"
#include "base/numbers.h"

#define MAX_IDS (UINT32_C(1) << 30)
#define EMPTY UINT32_MAX
#define LOOKAHEAD 32

/* Callers may count their keys up in either half, so every bit has to reach the result. */
static uint32_t hash_key(const struct key_table *table, struct vramp_key key)
{
	uint64_t high = key.high + table->seed;
	uint64_t mixed = key.low ^ (high ^ high >> 29) * UINT64_C(0x9e3779b97f4a7c15);

	mixed = (mixed ^ mixed >> 32) * UINT64_C(0xd6e8feb86659fd93);
	return (mixed ^ mixed >> 32) * UINT64_C(0xd6e8feb86659fd93) >> 32;
}

void keys_destroy(struct key_table *table)
{
	free(table->entries);
	column_free(table->keys, table->key_capacity);
}

static uint32_t mask_of(const struct key_table *table)
{
	return (uint32_t)(table->entry_count - 1);
}

static void insert(struct key_table *table, uint32_t id)
{
	uint32_t mask = mask_of(table);
	uint32_t hash = hash_key(table, table->keys[id]);
	uint32_t at = hash & mask;

	while (table->entries[at] != EMPTY)
		at = (at + 1) & mask;
	table->entries[at] = (hash & ~mask) | id;
}

static int grow_entries(struct key_table *table)
{
	uint32_t *old = table->entries;
	uint32_t old_mask = mask_of(table);
	size_t old_count = table->entry_count, used = 0;
	size_t count = max_u64(2 * old_count, 16);
	uint32_t *entries = array_alloc(count, sizeof(*entries));

	if (!entries)
		return fail_no_memory();
	memset(entries, 0xff, count * sizeof(*entries));
	table->seed = table->seed ?: (uintptr_t)entries * UINT64_C(0x9e3779b97f4a7c15);
	table->entries = entries;
	table->entry_count = count;
	for (size_t i = 0; i < old_count; i++) {
		uint32_t entry = old[i];

		old[used] = entry & old_mask;
		used += entry != EMPTY;
	}
	for (size_t i = 0; i < used; i++) {
		__builtin_prefetch(&table->keys[old[min_u64(i + LOOKAHEAD, used - 1)]]);
		insert(table, old[i]);
	}
	array_discard(old, old_count * sizeof(*old));
	return 0;
}

int keys_new_id(struct key_table *table, uint32_t *id)
{
	if (table->first_free) {
		*id = table->first_free - 1;
		table->first_free = table->keys[*id].low;
		return 0;
	}
	if (table->id_count == MAX_IDS)
		return fail(E2BIG, "a cache takes at most %u keys", MAX_IDS);
	if ((table->id_count >= table->entry_count / 2 && grow_entries(table)) ||
	    column_reserve(table->keys, table->key_capacity, table->id_count + 1))
		return -ENOMEM;
	*id = table->id_count++;
	return 0;
}

void keys_free_id(struct key_table *table, uint32_t id)
{
	table->keys[id].low = table->first_free;
	table->first_free = id + 1;
}

void keys_link(struct key_table *table, uint32_t id, struct vramp_key key)
{
	table->keys[id] = key;
	insert(table, id);
	table->linked++;
}

void keys_unlink(struct key_table *table, uint32_t id)
{
	uint32_t *entries = table->entries;
	uint32_t mask = mask_of(table);
	uint32_t gap = hash_key(table, table->keys[id]) & mask;

	while ((entries[gap] & mask) != id)
		gap = (gap + 1) & mask;
	/* Pull back each later entry that a search would no longer reach. */
	for (uint32_t at = (gap + 1) & mask; entries[at] != EMPTY; at = (at + 1) & mask) {
		uint32_t hash = hash_key(table, table->keys[entries[at] & mask]);

		if (((at - hash) & mask) >= ((at - gap) & mask)) {
			entries[gap] = entries[at];
			gap = at;
		}
	}
	entries[gap] = EMPTY;
	table->linked--;
}

/* The id of the next entry from `*at` on that agrees with the hash, or NO_ID. */
static inline uint32_t probe(const struct key_table *table, uint32_t *at, uint32_t hash)
{
	uint32_t mask = mask_of(table);

	for (;;) {
		uint32_t entry = table->entries[(*at)++ & mask];

		if (entry == EMPTY)
			return NO_ID;
		if ((entry ^ hash) <= mask)
			return entry & mask;
	}
}

static bool names(const struct key_table *table, uint32_t id, struct vramp_key key)
{
	return keys_equal(table->keys[id], key);
}

uint32_t keys_find(const struct key_table *table, struct vramp_key key)
{
	uint32_t hash = hash_key(table, key);

	if (!table->linked)
		return NO_ID;
	for (uint32_t at = hash;;) {
		uint32_t id = probe(table, &at, hash);

		if (id == NO_ID || names(table, id, key))
			return id;
	}
}

/* In three sweeps, so that the cache misses of a large table overlap instead of adding up. */
size_t keys_find_all(const struct key_table *table, const struct vramp_key *keys, size_t count,
		     uint32_t *restrict ids)
{
	if (!table->linked)
		return 0;
	for (size_t i = 0; i < count; i++) {
		ids[i] = hash_key(table, keys[i]);
		__builtin_prefetch(&table->entries[ids[i] & mask_of(table)]);
	}
	for (size_t i = 0; i < count; i++) {
		uint32_t at = ids[i];

		ids[i] = probe(table, &at, ids[i]);
		if (ids[i] == NO_ID)
			return i;
		__builtin_prefetch(&table->keys[ids[i]]);
	}
	for (size_t i = 0; i < count; i++) {
		if (!names(table, ids[i], keys[i]))
			ids[i] = keys_find(table, keys[i]);
		if (ids[i] == NO_ID)
			return i;
	}
	return count;
}

struct vramp_key vramp_key_from(const void *data, size_t bytes)
{
	XXH128_hash_t hash = XXH3_128bits(data, bytes);

	return (struct vramp_key){ .high = hash.high64, .low = hash.low64 };
}
