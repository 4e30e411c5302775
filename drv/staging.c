// SPDX-License-Identifier: MIT
#include "drv/staging.h"

#include "drv/file.h"

/* Slots shrink until there are this many, so that reads and uploads still overlap. */
#define ENOUGH_SLOTS 16
#define URGENT_SHARE 8

static void push_free(struct staging *staging, struct slot *slot)
{
	slot->used = 0;
	slot->next_free = staging->free;
	staging->free = slot;
	staging->free_bytes += slot->bytes;
}

void staging_add(struct staging *staging, char *memory, uint64_t bytes)
{
	struct slot slot = { staging, .bytes = LARGEST_SLOT,
			     .stretch = (int)staging->stretch_count++ };

	while (slot.bytes > SMALLEST_SLOT && (staging->bytes + bytes) / slot.bytes < ENOUGH_SLOTS)
		slot.bytes /= 2;
	/* From the top, so that they are handed out in ascending order and their uploads merge. */
	for (; bytes >= slot.bytes && staging->slot_count < MAX_SLOTS; bytes -= slot.bytes) {
		slot.memory = memory + bytes - slot.bytes;
		staging->slots[staging->slot_count] = slot;
		push_free(staging, &staging->slots[staging->slot_count++]);
		staging->bytes += slot.bytes;
	}
}

struct slot *staging_find(struct staging *staging, uint64_t bytes, bool urgent)
{
	uint64_t reserved = urgent ? 0 : staging->bytes / URGENT_SHARE;
	struct slot *slot = staging->filling[urgent];

	if (slot && slot->bytes - slot->used >= min_u64(bytes, slot->bytes))
		return slot;
	slot = staging->free;
	if (!slot || staging->free_bytes - slot->bytes < reserved)
		return NULL;
	staging->free = slot->next_free;
	staging->free_bytes -= slot->bytes;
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

void staging_release(struct slot *slot)
{
	struct staging *staging = slot->staging;

	if (--slot->users)
		return;
	for (size_t i = 0; i < ARRAY_SIZE(staging->filling); i++)
		if (staging->filling[i] == slot)
			staging->filling[i] = NULL;
	push_free(staging, slot);
}
