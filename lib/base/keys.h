/* SPDX-License-Identifier: MIT */
/* Keys to dense ids. A freed id is the next to be reused. */
#ifndef BASE_KEYS_H
#define BASE_KEYS_H

#include <stdbool.h>
#include <vramp/common.h>

#define NO_ID UINT32_MAX

/* All zeroes is an empty table. */
struct key_table {
	/* The low bits of a hash choose an entry. It has an id in those, and the hash's others. */
	uint32_t *entries;
	size_t entry_count; /* a power of two, above every id */
	size_t linked;
	uint64_t seed;		/* from an address, so that keys cannot be chosen to collide */
	struct vramp_key *keys; /* by id; a free id's `low` is the next free id plus one */
	size_t key_capacity;
	uint32_t id_count;
	uint32_t first_free; /* plus one */
};

static inline bool keys_equal(struct vramp_key a, struct vramp_key b)
{
	return a.high == b.high && a.low == b.low;
}

void keys_destroy(struct key_table *table);

/* An id with no key yet. It also makes room for keys_link(). */
int keys_new_id(struct key_table *table, uint32_t *id);
void keys_free_id(struct key_table *table, uint32_t id);

void keys_link(struct key_table *table, uint32_t id, struct vramp_key key);
void keys_unlink(struct key_table *table, uint32_t id);

/* NO_ID for an unknown key. */
uint32_t keys_find(const struct key_table *table, struct vramp_key key);
/* Returns the position of the first unknown key, or `count`. */
size_t keys_find_all(const struct key_table *table, const struct vramp_key *keys, size_t count,
		     uint32_t *ids);

#endif
