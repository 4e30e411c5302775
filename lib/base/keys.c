// SPDX-License-Identifier: MIT
#include "base/keys.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/error.h"
#include "base/numbers.h"

#define MAX_IDS (UINT32_C(1) << 30)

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
	free(table->keys);
}

static void insert(struct key_table *table, struct key_entry entry)
{
	size_t mask = table->entry_count - 1;
	size_t at = entry.hash & mask;

	while (table->entries[at].id != NO_ID)
		at = (at + 1) & mask;
	table->entries[at] = entry;
}

static int grow_entries(struct key_table *table)
{
	struct key_entry *old = table->entries;
	size_t old_count = table->entry_count;
	size_t count = max_u64(2 * old_count, 16);
	struct key_entry *entries = array_alloc(count, sizeof(*entries));

	if (!entries)
		return fail_no_memory();
	memset(entries, 0xff, count * sizeof(*entries));
	table->seed = table->seed ?: (uintptr_t)entries * UINT64_C(0x9e3779b97f4a7c15);
	table->entries = entries;
	table->entry_count = count;
	for (size_t i = 0; i < old_count; i++) {
		if (old[i].id != NO_ID)
			insert(table, old[i]);
	}
	array_discard(old, old_count * sizeof(*old));
	return 0;
}

int keys_new_id(struct key_table *table, uint32_t *id)
{
	int ret = 4 * table->linked >= 3 * table->entry_count ? grow_entries(table) : 0;

	if (ret)
		return ret;
	if (table->first_free) {
		*id = table->first_free - 1;
		table->first_free = table->keys[*id].low;
		return 0;
	}
	if (table->id_count == MAX_IDS)
		return fail(E2BIG, "a cache takes at most %u keys", MAX_IDS);
	ret = array_reserve(table->keys, table->key_capacity, table->id_count + 1);
	if (!ret)
		*id = table->id_count++;
	return ret;
}

void keys_free_id(struct key_table *table, uint32_t id)
{
	table->keys[id].low = table->first_free;
	table->first_free = id + 1;
}

void keys_link(struct key_table *table, uint32_t id, struct vramp_key key)
{
	table->keys[id] = key;
	insert(table, (struct key_entry){ hash_key(table, key), id });
	table->linked++;
}

void keys_unlink(struct key_table *table, uint32_t id)
{
	struct key_entry *entries = table->entries;
	size_t mask = table->entry_count - 1;
	size_t gap = hash_key(table, table->keys[id]) & mask;

	while (entries[gap].id != id)
		gap = (gap + 1) & mask;
	/* Pull back each later entry that a search would no longer reach. */
	for (size_t at = (gap + 1) & mask; entries[at].id != NO_ID; at = (at + 1) & mask) {
		if (((at - entries[at].hash) & mask) >= ((at - gap) & mask)) {
			entries[gap] = entries[at];
			gap = at;
		}
	}
	entries[gap].id = NO_ID;
	table->linked--;
}

/* The first entry from `at` on with this hash, or the empty one that ends the search. */
static size_t probe(const struct key_table *table, size_t at, uint32_t hash)
{
	size_t mask = table->entry_count - 1;

	while (table->entries[at & mask].id != NO_ID && table->entries[at & mask].hash != hash)
		at++;
	return at & mask;
}

static bool names(const struct key_table *table, uint32_t id, struct vramp_key key)
{
	return table->keys[id].low == key.low && table->keys[id].high == key.high;
}

uint32_t keys_find(const struct key_table *table, struct vramp_key key)
{
	uint32_t hash = hash_key(table, key);

	if (!table->linked)
		return NO_ID;
	for (size_t at = probe(table, hash, hash);; at = probe(table, at + 1, hash)) {
		uint32_t id = table->entries[at].id;

		if (id == NO_ID || names(table, id, key))
			return id;
	}
}

/* In three sweeps, so that the cache misses of a large table overlap instead of adding up. */
size_t keys_find_all(const struct key_table *table, const struct vramp_key *keys, size_t count,
		     uint32_t *ids)
{
	if (!table->linked)
		return 0;
	for (size_t i = 0; i < count; i++) {
		ids[i] = hash_key(table, keys[i]);
		__builtin_prefetch(&table->entries[ids[i] & (table->entry_count - 1)]);
	}
	for (size_t i = 0; i < count; i++) {
		ids[i] = table->entries[probe(table, ids[i], ids[i])].id;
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
