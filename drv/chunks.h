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

struct address_range {
	uint64_t start;
	uint64_t end;
};

struct chunks {
	pthread_mutex_t lock;
	struct address_range *ranges; /* disjoint and ascending, under `lock` */
	size_t count;
	size_t capacity;
};

void chunks_init(struct chunks *chunks);
void chunks_destroy(struct chunks *chunks);

int chunks_add(struct chunks *chunks, uint64_t address, uint64_t bytes);
void chunks_remove(struct chunks *chunks, uint64_t address);

/* The rest need `lock`. */

/* The bytes from an address to the next chunk boundary. */
uint64_t chunks_reach(const struct chunks *chunks, uint64_t address);

/* Whether the bytes on both sides of an address are known to be one chunk's. */
bool chunks_joined(const struct chunks *chunks, uint64_t address);

#endif
