// SPDX-License-Identifier: MIT
#include "drv/chunks.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"

void chunks_init(struct chunks *chunks)
{
	*chunks = (struct chunks){ .lock = PTHREAD_MUTEX_INITIALIZER };
}

void chunks_destroy(struct chunks *chunks)
{
	pthread_mutex_destroy(&chunks->lock);
	free(chunks->ranges);
}

static size_t first_ending_after(const struct chunks *chunks, uint64_t address)
{
	size_t low = 0, high = chunks->count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (chunks->ranges[middle].end > address)
			high = middle;
		else
			low = middle + 1;
	}
	return low;
}

int chunks_add(struct chunks *chunks, uint64_t address, uint64_t bytes, enum memory_kind kind)
{
	int ret;

	pthread_mutex_lock(&chunks->lock);
	ret = array_reserve(chunks->ranges, chunks->capacity, chunks->count + 1);
	if (!ret) {
		size_t index = first_ending_after(chunks, address);
		struct address_range *chunk = &chunks->ranges[index];

		memmove(chunk + 1, chunk, (chunks->count++ - index) * sizeof(*chunk));
		*chunk = (struct address_range){ address, address + bytes, kind };
	}
	pthread_mutex_unlock(&chunks->lock);
	return ret;
}

void chunks_remove(struct chunks *chunks, uint64_t address)
{
	struct address_range *chunk;
	size_t index;

	pthread_mutex_lock(&chunks->lock);
	index = first_ending_after(chunks, address);
	chunk = &chunks->ranges[index];
	memmove(chunk, chunk + 1, (--chunks->count - index) * sizeof(*chunk));
	pthread_mutex_unlock(&chunks->lock);
}

uint64_t chunks_reach(const struct chunks *chunks, uint64_t address)
{
	size_t index = first_ending_after(chunks, address);
	const struct address_range *chunk;

	if (index == chunks->count)
		return UINT64_MAX;
	chunk = &chunks->ranges[index];
	return (address < chunk->start ? chunk->start : chunk->end) - address;
}

const struct address_range *chunks_find(const struct chunks *chunks, uint64_t address)
{
	size_t index = first_ending_after(chunks, address);

	if (index == chunks->count || address < chunks->ranges[index].start)
		return NULL;
	return &chunks->ranges[index];
}
