/* SPDX-License-Identifier: MIT */
/*
 * The memory that bytes pass through on their way to the device, in slots. Small pieces share a
 * slot, which is free again once all of them have gone. One thread makes every call.
 */
#ifndef DRV_STAGING_H
#define DRV_STAGING_H

#include <stdbool.h>

#include "base/numbers.h"

#define LARGEST_SLOT MIB
#define SMALLEST_SLOT (256 * KIB)
/* Enough to keep any disk busy. Staging beyond this stays unused. */
#define MAX_SLOTS 256

struct slot {
	struct staging *staging;
	char *memory;
	uint64_t bytes;
	uint64_t used;
	int stretch; /* which call of staging_add() it came from, counted from 0 */
	unsigned int users;
	struct slot *next_free;
};

/* All zero is empty. */
struct staging {
	uint64_t bytes;
	uint64_t free_bytes;
	unsigned int stretch_count;
	unsigned int slot_count;
	struct slot *free;
	struct slot *filling[2]; /* by urgency */
	struct slot slots[MAX_SLOTS];
};

/* `bytes` is a multiple of LARGEST_SLOT. */
void staging_add(struct staging *staging, char *memory, uint64_t bytes);

/*
 * A slot with `bytes` or more unused, else a whole one of any size, or NULL. The last few are only
 * for urgent pieces.
 */
struct slot *staging_find(struct staging *staging, uint64_t bytes, bool urgent);
/* Takes the first unused bytes, perhaps none, of the slot just found. */
char *staging_take(struct slot *slot, uint64_t bytes);
void staging_release(struct slot *slot);

#endif
