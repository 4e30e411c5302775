/* SPDX-License-Identifier: MIT */
/*
 * Moves within the device, made of copies that a driver allows: none overlaps another or itself.
 * One thread at a time uses a mover, and its memory stays until its last fence has passed.
 */
#ifndef DRV_MOVER_H
#define DRV_MOVER_H

#include "base/numbers.h"
#include "drv/copy_stream.h"

struct mover {
	struct copy_stream *queue;
	struct copy held; /* its source may be overwritten in part, so `bounce` has the only copy */
	char bounce[MIB]; /* takes no memory until a move needs it */
};

/* Also forgets a failed move that will not be resumed. */
void mover_init(struct mover *mover, struct copy_stream *queue);

/*
 * Queues the moves one after the other. A move may overlap itself, and then it goes downwards.
 * `moved` receives how many bytes from the start of the list are queued for good. After a failure
 * no byte is lost if the ranges of the rest are left alone, and the mover's next call is given that
 * rest, with its first move advanced by what was moved of it.
 */
int mover_move(struct mover *mover, const struct copy *moves, size_t count, uint64_t *moved,
	       uint64_t *fence);

#endif
