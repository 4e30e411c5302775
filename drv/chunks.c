// SPDX-License-Identifier: MIT
#include "drv/chunks.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/thread.h"

void chunks_init(struct chunks *chunks)
{
	*chunks = (struct chunks){ .lock = PTHREAD_MUTEX_INITIALIZER };
}

void chunks_destroy(struct chunks *chunks)
{
	pthread_mutex_destroy(&chunks->lock);
	free(chunks->ranges);
}

size_t chunks_from(const struct chunks *chunks, uint64_t address)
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

int chunks_add(struct chunks *chunks, struct address_range range)
{
	SCOPED_LOCK(&chunks->lock);
	size_t index = chunks_from(chunks, range.start);
	int ret = array_reserve(chunks->ranges, chunks->capacity, chunks->count + 1);

	if (ret)
		return ret;
	memmove(&chunks->ranges[index + 1], &chunks->ranges[index],
		(chunks->count++ - index) * sizeof(range));
	chunks->ranges[index] = range;
	return 0;
}

struct address_range chunks_get(struct chunks *chunks, uint64_t address)
{
	SCOPED_LOCK(&chunks->lock);
	return chunks->ranges[chunks_from(chunks, address)];
}

struct address_range chunks_remove(struct chunks *chunks, uint64_t address)
{
	SCOPED_LOCK(&chunks->lock);
	size_t index = chunks_from(chunks, address);
	struct address_range removed;

	if (index == chunks->count || chunks->ranges[index].start != address)
		return (struct address_range){ 0 };
	removed = chunks->ranges[index];
	memmove(&chunks->ranges[index], &chunks->ranges[index + 1],
		(--chunks->count - index) * sizeof(removed));
	return removed;
}

uint64_t chunks_reach(const struct chunks *chunks, uint64_t address)
{
	size_t index = chunks_from(chunks, address);
	const struct address_range *chunk;

	if (index == chunks->count)
		return UINT64_MAX;
	chunk = &chunks->ranges[index];
	return (address < chunk->start ? chunk->start : chunk->end) - address;
}

const struct address_range *chunks_find(const struct chunks *chunks, uint64_t address)
{
	size_t index = chunks_from(chunks, address);

	if (index == chunks->count || address < chunks->ranges[index].start)
		return NULL;
	return &chunks->ranges[index];
}
