// SPDX-License-Identifier: MIT
#include "base/trace_supply.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/numbers.h"
#include "base/shared_file.h"
#include "base/thread.h"

/* The block in use, and those that are ready. */
#define SLOTS 8
/* A disk that is this late ends the recording. */
#define LONGEST_WAIT (5 * SECOND)

struct mapping {
	char *start;
	size_t bytes;
};

struct trace_supply {
	int fd;
	uint64_t offset, block_bytes;
	struct mapping slots[SLOTS]; /* by block; each ends with it, and starts on a page */
	pthread_t thread;

	pthread_mutex_t lock; /* guards the rest */
	pthread_cond_t changed;
	uint64_t made, taken;
	int error;
};

static void unmap(struct mapping *slot)
{
	if (slot->start)
		munmap(slot->start, slot->bytes);
	slot->start = NULL;
}

static int make_block(struct trace_supply *supply, uint64_t index)
{
	struct mapping *slot = &supply->slots[index % SLOTS];
	uint64_t offset = supply->offset + index * supply->block_bytes;
	uint64_t start = align_down(offset, getpagesize());
	void *mapped;
	int ret;

	unmap(slot);
	slot->bytes = offset + supply->block_bytes - start;
	ret = shared_file_map(supply->fd, start, slot->bytes, &mapped);
	if (!ret)
		slot->start = mapped;
	return ret;
}

static void *run(void *context)
{
	struct trace_supply *supply = context;

	pthread_mutex_lock(&supply->lock);
	while (!supply->error) {
		int ret;

		if (supply->made - supply->taken == SLOTS - 1) {
			pthread_cond_wait(&supply->changed, &supply->lock);
			continue;
		}
		pthread_mutex_unlock(&supply->lock);
		ret = make_block(supply, supply->made);
		pthread_mutex_lock(&supply->lock);
		supply->made += !ret;
		supply->error = supply->error ?: ret;
		pthread_cond_broadcast(&supply->changed);
	}
	pthread_mutex_unlock(&supply->lock);
	return NULL;
}

static void destroy(struct trace_supply *supply)
{
	for (size_t i = 0; i < SLOTS; i++)
		unmap(&supply->slots[i]);
	pthread_cond_destroy(&supply->changed);
	pthread_mutex_destroy(&supply->lock);
	free(supply);
}

int trace_supply_open(int fd, uint64_t offset, uint64_t block_bytes, struct trace_supply **result)
{
	struct trace_supply *supply = malloc(sizeof(*supply));
	int ret;

	if (!supply)
		return fail_no_memory();
	*supply = (struct trace_supply){ .fd = fd, .offset = offset, .block_bytes = block_bytes };
	pthread_mutex_init(&supply->lock, NULL);
	pthread_cond_init(&supply->changed, NULL);
	ret = thread_start(&supply->thread, "vramp-trace", run, supply);
	if (ret)
		destroy(supply);
	else
		*result = supply;
	return ret;
}

void trace_supply_close(struct trace_supply *supply)
{
	if (!supply)
		return;
	pthread_mutex_lock(&supply->lock);
	supply->error = -ECANCELED;
	pthread_cond_broadcast(&supply->changed);
	pthread_mutex_unlock(&supply->lock);
	pthread_join(supply->thread, NULL);
	destroy(supply);
}

int trace_supply_take(struct trace_supply *supply, void **block)
{
	uint64_t deadline = clock_now() + LONGEST_WAIT;
	int ret = 0;

	pthread_mutex_lock(&supply->lock);
	while (supply->taken == supply->made && !supply->error) {
		if (clock_now() >= deadline)
			supply->error = -ETIMEDOUT;
		else
			clock_wait(&supply->changed, &supply->lock, deadline);
	}
	if (supply->taken < supply->made) {
		const struct mapping *slot = &supply->slots[supply->taken++ % SLOTS];

		*block = slot->start + slot->bytes - supply->block_bytes;
		pthread_cond_broadcast(&supply->changed);
	} else {
		ret = supply->error;
	}
	pthread_mutex_unlock(&supply->lock);
	return ret;
}
