// SPDX-License-Identifier: MIT
#include "drv/mover.h"

#include "base/error.h"

/* Each move is compared with every other in its batch. */
#define LARGEST_BATCH 64
/* Crossing the link twice takes about as long as this many calls for each bounce's worth. */
#define CALLS_PER_BOUNCE 16

void mover_init(struct mover *mover, struct copy_stream *queue)
{
	mover->queue = queue;
	pthread_mutex_init(&mover->lock, NULL);
	mover_set_bounce(mover, NULL, 0);
}

void mover_destroy(struct mover *mover)
{
	pthread_mutex_destroy(&mover->lock);
}

uint64_t mover_set_bounce(struct mover *mover, char *memory, uint64_t bytes)
{
	uint64_t fence;

	pthread_mutex_lock(&mover->lock);
	mover->bounce = memory ? memory : mover->spare;
	mover->bounce_bytes = memory ? bytes : sizeof(mover->spare);
	fence = mover->bounce_fence;
	pthread_mutex_unlock(&mover->lock);
	return fence;
}

static bool overlap(uint64_t a, uint64_t a_bytes, uint64_t b, uint64_t b_bytes)
{
	return a < b + b_bytes && b < a + a_bytes;
}

static bool overlaps_itself(const struct copy *move)
{
	return overlap(move->target, move->bytes, move->source, move->bytes);
}

static bool depends(const struct copy *a, const struct copy *b)
{
	return overlap(a->target, a->bytes, b->target, b->bytes) ||
	       overlap(a->target, a->bytes, b->source, b->bytes) ||
	       overlap(a->source, a->bytes, b->target, b->bytes);
}

/* How many moves from the first on may run in any order. */
static size_t count_independent(const struct copy *moves, size_t count)
{
	size_t taken;

	for (taken = 0; taken < min_u64(count, LARGEST_BATCH); taken++) {
		if (overlaps_itself(&moves[taken]))
			return taken;
		for (size_t i = 0; i < taken; i++)
			if (depends(&moves[i], &moves[taken]))
				return taken;
	}
	return taken;
}

/* A move that stops halfway loses its bytes, and each of its copies can safely run twice. */
static int copy_twice_if_refused(struct mover *mover, enum direction direction,
				 const struct copy *copy, uint64_t *fence)
{
	return copy_stream_submit(mover->queue, direction, copy, 1, fence)
		       ? copy_stream_submit(mover->queue, direction, copy, 1, fence)
		       : 0;
}

/* Upwards through the move. The copy stream runs in order, so the memory is reused with no wait. */
static int bounce(struct mover *mover, const struct copy *move, uint64_t *fence)
{
	int ret = 0;

	for (uint64_t done = 0; !ret && done < move->bytes; done += mover->bounce_bytes) {
		uint64_t bytes = min_u64(mover->bounce_bytes, move->bytes - done);
		struct copy down = { (uintptr_t)mover->bounce, move->source + done, bytes };
		struct copy up = { move->target + done, (uintptr_t)mover->bounce, bytes };

		ret = copy_twice_if_refused(mover, COPY_DOWNLOAD, &down, fence);
		if (!ret)
			ret = copy_twice_if_refused(mover, COPY_UPLOAD, &up, fence);
	}
	mover->bounce_fence = *fence;
	return ret;
}

/* What the driver refuses to copy within the device goes by way of the host. */
static int copy_within(struct mover *mover, const struct copy *moves, size_t count, uint64_t *fence)
{
	int ret = 0;

	if (!copy_stream_submit(mover->queue, COPY_WITHIN, moves, count, fence))
		return 0;
	for (size_t i = 0; !ret && i < count; i++)
		ret = bounce(mover, &moves[i], fence);
	return ret;
}

static int slide_down(struct mover *mover, const struct copy *move, uint64_t *fence)
{
	uint64_t distance = move->source - move->target;
	int ret = 0;

	if (move->target > move->source)
		return fail(EINVAL, "a move that overlaps itself must go downwards");
	if (!distance)
		return 0;
	if (min_u64(move->bytes, mover->bounce_bytes) / distance > CALLS_PER_BOUNCE)
		return bounce(mover, move, fence);
	for (uint64_t done = 0; !ret && done < move->bytes; done += distance) {
		struct copy step = { move->target + done, move->source + done,
				     min_u64(distance, move->bytes - done) };

		ret = copy_within(mover, &step, 1, fence);
	}
	return ret;
}

int mover_move(struct mover *mover, const struct copy *moves, size_t count, uint64_t *fence)
{
	int ret = 0;

	*fence = copy_stream_newest(mover->queue);
	pthread_mutex_lock(&mover->lock);
	for (size_t done = 0; !ret && done < count;) {
		size_t batch = count_independent(moves + done, count - done);

		ret = batch ? copy_within(mover, moves + done, batch, fence)
			    : slide_down(mover, moves + done, fence);
		done += max_u64(batch, 1);
	}
	pthread_mutex_unlock(&mover->lock);
	return ret;
}
