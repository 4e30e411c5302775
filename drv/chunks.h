/* SPDX-License-Identifier: MIT */
/*
 * Where a device's chunks of memory begin and end. A driver may refuse a copy that runs from one
 * allocation or registration into the next, however adjacent their addresses are.
 */
#ifndef DRV_CHUNKS_H
#define DRV_CHUNKS_H

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum memory_kind {
	MEMORY_OTHER, /* no kernel may use it */
	MEMORY_DEVICE,
	MEMORY_PINNED,
};

struct address_range {
	uint64_t start;
	uint64_t end;
	union {
		enum memory_kind kind; /* in the table that copies are split by */
		void *owner;	       /* or either of these, in another */
		int fd;
	};
};

/* Callers' allocations that one list of spans has met. An engine has one or two for each layer. */
struct allocations {
	size_t count;
	size_t latest;
	struct address_range ranges[256];
};

static inline bool range_holds(const struct address_range *range, uint64_t address, uint64_t bytes)
{
	return range->start <= address && address < range->end && bytes <= range->end - address;
}

struct chunks {
	pthread_mutex_t lock;
	struct address_range *ranges; /* disjoint and ascending, under `lock` */
	size_t count;
	size_t capacity;
};

void chunks_init(struct chunks *chunks);
void chunks_destroy(struct chunks *chunks);

int chunks_add(struct chunks *chunks, struct address_range range);
/* The chunk that holds an address. There is one. */
struct address_range chunks_get(struct chunks *chunks, uint64_t address);
/* Takes out the chunk that starts at an address. All zero if none does. */
struct address_range chunks_remove(struct chunks *chunks, uint64_t address);

/* The rest need `lock`. */

/* The index of the first chunk that ends past an address, or `count`. */
size_t chunks_from(const struct chunks *chunks, uint64_t address);

/* The bytes from an address to the next chunk boundary. */
uint64_t chunks_reach(const struct chunks *chunks, uint64_t address);

/* The chunk that holds an address, or NULL. */
const struct address_range *chunks_find(const struct chunks *chunks, uint64_t address);

/* Or NULL. From the latest on, as each item goes through the layers in the same order. */
static inline const struct address_range *allocations_find(struct allocations *met,
							   uint64_t address)
{
	for (size_t tries = 0; tries < met->count; tries++) {
		if (range_holds(&met->ranges[met->latest], address, 1))
			return &met->ranges[met->latest];
		if (++met->latest == met->count)
			met->latest = 0;
	}
	return NULL;
}

#endif
