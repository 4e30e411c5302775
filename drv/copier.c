// SPDX-License-Identifier: MIT
#include "drv/copier.h"

#include "base/numbers.h"
#include "base/thread.h"
#include "drv/host/host.h"

/* Threads take about this much at a time, and are woken only for several times as much. */
#define PIECE (256 * KIB)
#define BYTES_PER_THREAD (4 * PIECE)

void copier_init(struct copier *copier)
{
	*copier = (struct copier){ .helper_limit =
					   min_u64(count_processors() - 1, COPIER_MOST_HELPERS) };
	pthread_mutex_init(&copier->lock, NULL);
	pthread_cond_init(&copier->posted, NULL);
	pthread_cond_init(&copier->finished, NULL);
}

void copier_destroy(struct copier *copier)
{
	pthread_mutex_lock(&copier->lock);
	copier->closing = true;
	pthread_mutex_unlock(&copier->lock);
	pthread_cond_broadcast(&copier->posted);
	for (unsigned int i = 0; i < copier->helper_count; i++)
		pthread_join(copier->helpers[i], NULL);
	pthread_cond_destroy(&copier->finished);
	pthread_cond_destroy(&copier->posted);
	pthread_mutex_destroy(&copier->lock);
}

/* With the lock, which it drops while it copies. */
static void take_pieces(struct copier *copier)
{
	copier->copying++;
	while (copier->next < copier->end) {
		size_t first = copier->next, end = first;

		for (uint64_t bytes = 0; end < copier->end && bytes < PIECE; end++)
			bytes += copier->pieces[end].bytes;
		copier->next = end;
		pthread_mutex_unlock(&copier->lock);
		for (size_t i = first; i < end; i++)
			host_copy_now(&copier->pieces[i]);
		pthread_mutex_lock(&copier->lock);
	}
	if (!--copier->copying)
		pthread_cond_signal(&copier->finished);
}

static void *help(void *argument)
{
	struct copier *copier = argument;

	SCOPED_LOCK(&copier->lock);
	while (!copier->closing) {
		if (copier->next < copier->end)
			take_pieces(copier);
		else
			pthread_cond_wait(&copier->posted, &copier->lock);
	}
	return NULL;
}

/* A helper that wakes late finds nothing left, so a busy machine is no slower for them. */
void copier_finish(struct copier *copier)
{
	uint64_t wanted = min_u64(copier->bytes / BYTES_PER_THREAD, copier->helper_limit);

	if (!copier->count)
		return;
	while (copier->helper_count < wanted &&
	       !thread_start(&copier->helpers[copier->helper_count], "vramp-copy", help, copier))
		copier->helper_count++;
	if (copier->helper_count < wanted)
		copier->helper_limit = copier->helper_count;

	SCOPED_LOCK(&copier->lock);
	copier->next = 0;
	copier->end = copier->count;
	for (; wanted; wanted--)
		pthread_cond_signal(&copier->posted);
	take_pieces(copier);
	while (copier->copying)
		pthread_cond_wait(&copier->finished, &copier->lock);
	copier->count = copier->bytes = 0;
}

void copier_add(struct copier *copier, struct copy copy)
{
	for (uint64_t at = 0; at < copy.bytes; at += PIECE) {
		uint64_t bytes = min_u64(copy.bytes - at, PIECE);

		if (copier->count == ARRAY_SIZE(copier->pieces))
			copier_finish(copier);
		copier->pieces[copier->count++] =
			(struct copy){ copy.target + at, copy.source + at, bytes };
		copier->bytes += bytes;
	}
}
