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
	mover->held.bytes = 0;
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

static bool resumes(const struct mover *mover, const struct copy *move)
{
	return mover->held.bytes && mover->held.source == move->source &&
	       mover->held.target == move->target;
}

/* Upwards through the move. The copy stream runs in order, so the memory is reused with no wait. */
static int bounce(struct mover *mover, const struct copy *move, uint64_t *moved, uint64_t *fence)
{
	for (uint64_t done = 0; done < move->bytes; done += sizeof(mover->bounce)) {
		struct copy step = { move->target + done, move->source + done,
				     min_u64(sizeof(mover->bounce), move->bytes - done) };
		struct copy down = { (uintptr_t)mover->bounce, step.source, step.bytes };
		struct copy up = { step.target, (uintptr_t)mover->bounce, step.bytes };
		int ret = 0;

		if (!resumes(mover, &step))
			ret = copy_stream_submit(mover->queue, COPY_DOWNLOAD, &down, 1, fence);
		if (ret)
			return ret;
		ret = copy_stream_submit(mover->queue, COPY_UPLOAD, &up, 1, fence);
		/* Some of a refused upload may run all the same. */
		mover->held = ret && overlaps_itself(&step) ? step : (struct copy){ 0 };
		if (ret)
			return ret;
		*moved += step.bytes;
	}
	return 0;
}

/*
 * What the driver refuses to copy within the device goes by way of the host. The moves are
 * independent, so any of them can safely run twice.
 */
static int copy_within(struct mover *mover, const struct copy *moves, size_t count, uint64_t *moved,
		       uint64_t *fence)
{
	bool refused = copy_stream_submit(mover->queue, COPY_WITHIN, moves, count, fence);
	int ret = 0;

	for (size_t i = 0; !ret && i < count; i++) {
		if (refused)
			ret = bounce(mover, &moves[i], moved, fence);
		else
			*moved += moves[i].bytes;
	}
	return ret;
}

static int slide_down(struct mover *mover, const struct copy *move, uint64_t *moved,
		      uint64_t *fence)
{
	uint64_t distance = move->source - move->target;
	int ret = 0;

	if (move->target > move->source)
		return fail(EINVAL, "a move that overlaps itself must go downwards");
	if (!distance) {
		*moved += move->bytes;
		return 0;
	}
	if (resumes(mover, move) ||
	    min_u64(move->bytes, sizeof(mover->bounce)) / distance > CALLS_PER_BOUNCE)
		return bounce(mover, move, moved, fence);
	for (uint64_t done = 0; !ret && done < move->bytes; done += distance) {
		struct copy step = { move->target + done, move->source + done,
				     min_u64(distance, move->bytes - done) };

		ret = copy_within(mover, &step, 1, moved, fence);
	}
	return ret;
}

int mover_move(struct mover *mover, const struct copy *moves, size_t count, uint64_t *moved,
	       uint64_t *fence)
{
	int ret = 0;

	*moved = 0;
	*fence = copy_stream_newest(mover->queue);
	if (count && !resumes(mover, moves))
		mover->held.bytes = 0;
	for (size_t done = 0; !ret && done < count;) {
		size_t batch = count_independent(moves + done, count - done);

		ret = batch ? copy_within(mover, moves + done, batch, moved, fence)
			    : slide_down(mover, moves + done, moved, fence);
		done += max_u64(batch, 1);
	}
	return ret;
}
