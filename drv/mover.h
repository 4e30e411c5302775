/* SPDX-License-Identifier: MIT */
/* Moves within the device, made of copies that a driver allows: none overlaps another or itself. */
#ifndef DRV_MOVER_H
#define DRV_MOVER_H

#include <pthread.h>

#include "drv/copy_stream.h"
#include "drv/staging.h"

struct mover {
	struct copy_stream *queue;
	pthread_mutex_t lock; /* guards the rest, and keeps the two copies of a bounce together */
	char *bounce;
	uint64_t bounce_bytes;
	uint64_t bounce_fence; /* of the last copy through it */
	char spare[SMALLEST_SLOT];
};

void mover_init(struct mover *mover, struct copy_stream *queue);
void mover_destroy(struct mover *mover);

/*
 * Lends it host memory, or with NULL leaves it to its own slower spare. Gives the fence after which
 * no earlier memory is in use.
 */
uint64_t mover_set_bounce(struct mover *mover, char *memory, uint64_t bytes);

/* As pipeline_move(). */
int mover_move(struct mover *mover, const struct copy *moves, size_t count, uint64_t *fence);

#endif
