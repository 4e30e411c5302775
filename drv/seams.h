/* SPDX-License-Identifier: MIT */
/*
 * Where a device's chunks of memory begin and end. A driver may refuse a copy that runs from one
 * allocation or registration into the next, however adjacent their addresses are.
 */
#ifndef DRV_SEAMS_H
#define DRV_SEAMS_H

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct address_range {
	uint64_t start;
	uint64_t end;
};

struct seams {
	pthread_mutex_t lock;
	struct address_range *chunks; /* disjoint and ascending, under `lock` */
	size_t count;
	size_t capacity;
};

void seams_init(struct seams *seams);
void seams_destroy(struct seams *seams);

int seams_add(struct seams *seams, uint64_t address, uint64_t bytes);
void seams_remove(struct seams *seams, uint64_t address);

/* The rest need `lock`. */

/* The bytes from an address to the next seam. */
uint64_t seams_room(const struct seams *seams, uint64_t address);

/* Whether the bytes on both sides of an address are known to be one chunk's. */
bool seams_joined(const struct seams *seams, uint64_t address);

#endif
