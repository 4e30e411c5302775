// SPDX-License-Identifier: MIT
/* Turns any list of copies into batches that a driver takes. */
#include "base/numbers.h"
#include "drv/device-private.h"

struct cursor {
	struct copy rest; /* of the copy before `next` */
	const struct copy *next;
	const struct copy *end;
};

/*
 * Memory that is not ours is never merged: two of a caller's buffers may be neighbours and yet be
 * separate allocations to the driver.
 */
static bool can_merge(const struct vramp_device *device, const struct copy *first,
		      const struct copy *second)
{
	if (first->target + first->bytes != second->target ||
	    first->source + first->bytes != second->source)
		return false;
	return device->backend->seamless || (seams_joined(&device->seams, second->target) &&
					     seams_joined(&device->seams, second->source));
}

static size_t fill_batch(struct vramp_device *device, struct cursor *cursor, struct copy *batch)
{
	struct copy *rest = &cursor->rest;
	size_t count = 0;

	pthread_mutex_lock(&device->seams.lock);
	while (count < BACKEND_BATCH && (rest->bytes || cursor->next != cursor->end)) {
		struct copy piece;

		if (!rest->bytes) {
			*rest = *cursor->next++;
			continue;
		}
		piece = *rest;
		piece.bytes = min_u64(piece.bytes, seams_room(&device->seams, piece.target));
		piece.bytes = min_u64(piece.bytes, seams_room(&device->seams, piece.source));
		rest->target += piece.bytes;
		rest->source += piece.bytes;
		rest->bytes -= piece.bytes;
		if (count && can_merge(device, &batch[count - 1], &piece))
			batch[count - 1].bytes += piece.bytes;
		else
			batch[count++] = piece;
	}
	pthread_mutex_unlock(&device->seams.lock);
	return count;
}

static int queue_singly(struct vramp_device *device, uint64_t stream, enum direction direction,
			const struct copy *copies, size_t count)
{
	int ret = 0;

	for (size_t i = 0; !ret && i < count; i++)
		ret = device->backend->stream_copy(device->state, stream, direction, &copies[i], 1);
	return ret;
}

static int queue_batch(struct vramp_device *device, uint64_t stream, enum direction direction,
		       const struct copy *batch, size_t count)
{
	int ret;

	if (count == 1 || device->fallbacks & VRAMP_FALLBACK_NO_BATCH_COPY)
		return queue_singly(device, stream, direction, batch, count);
	ret = device->backend->stream_copy(device->state, stream, direction, batch, count);
	if (ret != -ENOTSUP && ret != -EINVAL)
		return ret;
	/*
	 * Single copies show whether the batch was refused or one of its copies. Some may have been
	 * queued already, but independent copies can safely run twice.
	 */
	ret = queue_singly(device, stream, direction, batch, count);
	if (!ret)
		device_fall_back(device, VRAMP_FALLBACK_NO_BATCH_COPY);
	return ret;
}

int device_copy(struct vramp_device *device, uint64_t stream, enum direction direction,
		const struct copy *copies, size_t count, bool *queued)
{
	struct cursor cursor = { .next = copies, .end = count ? copies + count : copies };
	struct copy batch[BACKEND_BATCH];
	int ret = 0;

	*queued = false;
	while (!ret && (count = fill_batch(device, &cursor, batch))) {
		*queued = true;
		ret = queue_batch(device, stream, direction, batch, count);
	}
	return device_result(device, ret);
}
