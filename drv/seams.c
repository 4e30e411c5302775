// SPDX-License-Identifier: MIT
#include "drv/seams.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"

void seams_init(struct seams *seams)
{
	*seams = (struct seams){ .lock = PTHREAD_MUTEX_INITIALIZER };
}

void seams_destroy(struct seams *seams)
{
	pthread_mutex_destroy(&seams->lock);
	free(seams->chunks);
}

static size_t first_ending_after(const struct seams *seams, uint64_t address)
{
	size_t low = 0, high = seams->count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (seams->chunks[middle].end > address)
			high = middle;
		else
			low = middle + 1;
	}
	return low;
}

int seams_add(struct seams *seams, uint64_t address, uint64_t bytes)
{
	int ret;

	pthread_mutex_lock(&seams->lock);
	ret = array_reserve(seams->chunks, seams->capacity, seams->count + 1);
	if (!ret) {
		size_t index = first_ending_after(seams, address);
		struct address_range *chunk = &seams->chunks[index];

		memmove(chunk + 1, chunk, (seams->count++ - index) * sizeof(*chunk));
		*chunk = (struct address_range){ address, address + bytes };
	}
	pthread_mutex_unlock(&seams->lock);
	return ret;
}

void seams_remove(struct seams *seams, uint64_t address)
{
	struct address_range *chunk;
	size_t index;

	pthread_mutex_lock(&seams->lock);
	index = first_ending_after(seams, address);
	chunk = &seams->chunks[index];
	memmove(chunk, chunk + 1, (--seams->count - index) * sizeof(*chunk));
	pthread_mutex_unlock(&seams->lock);
}

uint64_t seams_room(const struct seams *seams, uint64_t address)
{
	size_t index = first_ending_after(seams, address);
	const struct address_range *chunk;

	if (index == seams->count)
		return UINT64_MAX;
	chunk = &seams->chunks[index];
	return (address < chunk->start ? chunk->start : chunk->end) - address;
}

bool seams_joined(const struct seams *seams, uint64_t address)
{
	size_t index = first_ending_after(seams, address);

	return index < seams->count && seams->chunks[index].start < address;
}
