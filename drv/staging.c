// SPDX-License-Identifier: MIT
#include "drv/staging.h"

#include <inttypes.h>

#include "base/error.h"
#include "drv/file.h"
#include "drv/mapping.h"

#define ORDINARY_BYTES (2 * MIB)
/* Slots shrink until there are this many, so that reads and uploads still overlap. */
#define ENOUGH_SLOTS 16
#define SLOTS_PER_URGENT_SLOT 8

bool staging_is_pinned(const struct staging *staging)
{
	return region_bytes(staging->region);
}

static void push_free(struct staging *staging, struct slot *slot)
{
	slot->used = 0;
	slot->next_free = staging->free;
	staging->free = slot;
	staging->free_count++;
}

static void divide(struct staging *staging)
{
	bool pinned = staging_is_pinned(staging);
	uint64_t bytes = pinned ? region_bytes(staging->region) : ORDINARY_BYTES;
	char *memory = pinned ? staging->pinned : staging->ordinary;

	staging->slot_bytes = LARGEST_SLOT;
	while (staging->slot_bytes > SMALLEST_SLOT && bytes / staging->slot_bytes < ENOUGH_SLOTS)
		staging->slot_bytes /= 2;
	staging->slot_count = min_u64(bytes / staging->slot_bytes, MAX_SLOTS);
	staging->free = NULL;
	staging->free_count = 0;
	for (unsigned int i = staging->slot_count; i--;) {
		staging->slots[i] = (struct slot){ .memory = memory + i * staging->slot_bytes };
		if (i)
			push_free(staging, &staging->slots[i]);
	}
}

/* A pinned region is one range of addresses, however it grew. */
static int grow(struct staging *staging, uint64_t bytes)
{
	uint64_t before = region_bytes(staging->region);
	struct span added;
	int ret = bytes > before ? region_grow(staging->region, bytes, &added) : 0;

	if (!ret && bytes && !before)
		staging->pinned = pointer_to(added.address);
	return ret;
}

static int shrink(struct staging *staging, uint64_t bytes)
{
	int ret = region_shrink(staging->region, region_floor(staging->region, bytes));

	/* Whole chunks went. If the odd part cannot be had again, less staging will do. */
	if (!ret)
		grow(staging, bytes);
	return ret;
}

int staging_resize(struct staging *staging, uint64_t bytes)
{
	int ret;

	if (bytes % MIB)
		return fail(EINVAL, "%" PRIu64 " bytes of staging are not a multiple of 1 MiB",
			    bytes);
	ret = bytes < region_bytes(staging->region) ? shrink(staging, bytes) : grow(staging, bytes);
	divide(staging);
	return ret;
}

int staging_open(struct staging *staging, struct vramp_device *device, uint64_t bytes)
{
	uint64_t address;
	/* Until it is used, the ordinary memory is only addresses. */
	int ret = mapping_reserve(ORDINARY_BYTES, -1, &address);

	if (ret)
		return ret;
	staging->ordinary = pointer_to(address);
	ret = mapping_map(address, ORDINARY_BYTES);
	if (!ret)
		ret = region_open(device, REGION_PINNED, &staging->region);
	return ret ? ret : staging_resize(staging, bytes);
}

void staging_close(struct staging *staging)
{
	region_close(staging->region);
	if (staging->ordinary)
		mapping_unreserve((uintptr_t)staging->ordinary, ORDINARY_BYTES);
}

struct slot *staging_find(struct staging *staging, uint64_t bytes, bool urgent)
{
	unsigned int reserved = max_u64(1, staging->slot_count / SLOTS_PER_URGENT_SLOT);
	struct slot *slot = staging->filling[urgent];

	if (slot && staging->slot_bytes - slot->used >= bytes)
		return slot;
	if (staging->free_count <= (urgent ? 0 : reserved))
		return NULL;
	slot = staging->free;
	staging->free = slot->next_free;
	staging->free_count--;
	staging->filling[urgent] = slot;
	return slot;
}

char *staging_take(struct slot *slot, uint64_t bytes)
{
	char *memory = slot->memory + slot->used;

	slot->used += align_up(bytes, FILE_BLOCK);
	slot->users++;
	return memory;
}

void staging_release(struct staging *staging, struct slot *slot)
{
	if (--slot->users)
		return;
	for (size_t i = 0; i < ARRAY_SIZE(staging->filling); i++)
		if (staging->filling[i] == slot)
			staging->filling[i] = NULL;
	push_free(staging, slot);
}
