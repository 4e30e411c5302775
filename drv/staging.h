/* SPDX-License-Identifier: MIT */
/*
 * The memory that bytes pass through on their way to the device, in equal slots. Small pieces
 * share a slot, which is free again once all of them have gone. One thread makes every call.
 */
#ifndef DRV_STAGING_H
#define DRV_STAGING_H

#include "base/numbers.h"
#include "drv/region.h"

#define LARGEST_SLOT MIB
#define SMALLEST_SLOT (256 * KIB)
/* Enough to keep any disk busy. Staging beyond this stays unused. */
#define MAX_SLOTS 256

struct slot {
	char *memory;
	uint64_t used;
	unsigned int users;
	struct slot *next_free;
};

struct staging {
	struct region *region; /* empty while the staging is ordinary memory */
	char *pinned;
	char *ordinary;

	uint64_t slot_bytes;
	unsigned int slot_count;
	struct slot slots[MAX_SLOTS]; /* the first is never handed out: moves bounce through it */
	struct slot *free;
	unsigned int free_count;
	struct slot *filling[2]; /* by urgency */
};

/* `bytes` is as in struct pipeline_options. Close it even if this fails. */
int staging_open(struct staging *staging, struct vramp_device *device, uint64_t bytes);
void staging_close(struct staging *staging);
/* No slot is in use. */
int staging_resize(struct staging *staging, uint64_t bytes);

bool staging_is_pinned(const struct staging *staging);

static inline uint64_t staging_bytes(const struct staging *staging)
{
	return staging->slot_count * staging->slot_bytes;
}

/* A slot with `bytes` or more unused, or NULL. The last few are only for urgent pieces. */
struct slot *staging_find(struct staging *staging, uint64_t bytes, bool urgent);
/* Takes the first unused bytes, perhaps none, of the slot just found. */
char *staging_take(struct slot *slot, uint64_t bytes);
void staging_release(struct staging *staging, struct slot *slot);

#endif
