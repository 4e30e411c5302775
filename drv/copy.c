// SPDX-License-Identifier: MIT
/* Turns any list of copies into batches that a driver takes. */
#include "base/numbers.h"
#include "drv/device-private.h"

struct cursor {
	struct copy rest; /* of the copy before `next` */
	const struct copy *next;
	const struct copy *end;
};

static bool is_inside_chunk(const struct vramp_device *device, uint64_t address)
{
	const struct address_range *chunk = chunks_find(&device->chunks, address);

	return chunk && chunk->start < address;
}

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
	return device->backend->plain_memory ||
	       (is_inside_chunk(device, second->target) && is_inside_chunk(device, second->source));
}

static size_t fill_batch(struct vramp_device *device, struct cursor *cursor, struct copy *batch)
{
	SCOPED_LOCK(&device->chunks.lock);
	struct copy *rest = &cursor->rest;
	size_t count = 0;

	while (count < BACKEND_BATCH && (rest->bytes || cursor->next != cursor->end)) {
		struct copy piece;

		if (!rest->bytes) {
			*rest = *cursor->next++;
			continue;
		}
		piece = *rest;
		piece.bytes = min_u64(piece.bytes, chunks_reach(&device->chunks, piece.target));
		piece.bytes = min_u64(piece.bytes, chunks_reach(&device->chunks, piece.source));
		rest->target += piece.bytes;
		rest->source += piece.bytes;
		rest->bytes -= piece.bytes;
		if (count && can_merge(device, &batch[count - 1], &piece))
			batch[count - 1].bytes += piece.bytes;
		else
			batch[count++] = piece;
	}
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
		       struct copy *batch, size_t count, struct allocations *met)
{
	int ret = scatter(device, stream, direction, batch, &count, met);

	if (ret)
		return ret;
	if (count <= 1 || device->fallbacks & VRAMP_FALLBACK_NO_BATCH_COPY)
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

/* In the peer's own context, which needs no access between the two. `stream` then covers them. */
static int queue_on_peer(struct vramp_device *device, uint64_t stream, struct vramp_device *peer,
			 enum direction direction, struct copy *batch, size_t count)
{
	struct allocations met = { 0 };
	int ret = device_check(peer) ?: peer_follow(peer, peer->own_stream, device, stream);

	if (!ret) {
		ret = device_result(
			peer, queue_batch(peer, peer->own_stream, direction, batch, count, &met));
		if (peer_follow(device, stream, peer, peer->own_stream)) {
			ret = device_latch(peer);
			device_settle(peer);
		}
	}
	/* The peer's failure is not this device's. */
	return ret == -EIO && !device->lost ? -ENODEV : ret;
}

static uint64_t device_side(const struct copy *copy, enum direction direction)
{
	return direction == COPY_UPLOAD ? copy->target : copy->source;
}

static int queue_on_holders(struct vramp_device *device, uint64_t stream, enum direction direction,
			    struct copy *batch, size_t count, struct allocations *met)
{
	struct vramp_device *holder, *next;
	int ret = device_holding(device, device_side(batch, direction), NULL, &next);

	for (size_t first = 0, end; !ret && first < count; first = end) {
		holder = next;
		for (end = first + 1; end < count; end++) {
			ret = device_holding(device, device_side(&batch[end], direction), NULL,
					     &next);
			if (ret)
				return ret;
			if (next != holder)
				break;
		}
		ret = holder == device ? queue_batch(device, stream, direction, batch + first,
						     end - first, met)
				       : queue_on_peer(device, stream, holder, direction,
						       batch + first, end - first);
	}
	return ret;
}

int device_copy(struct vramp_device *device, uint64_t stream, enum direction direction,
		const struct copy *copies, size_t count, bool *queued)
{
	struct cursor cursor = { .next = copies, .end = count ? copies + count : copies };
	struct copy batch[BACKEND_BATCH];
	struct allocations met;
	int ret = 0;

	met.count = met.latest = 0;
	*queued = false;
	while (!ret && (count = fill_batch(device, &cursor, batch))) {
		*queued = true;
		ret = device->peers && direction != COPY_WITHIN
			      ? queue_on_holders(device, stream, direction, batch, count, &met)
			      : queue_batch(device, stream, direction, batch, count, &met);
	}
	return device_result(device, ret);
}

int device_upload_singly(struct vramp_device *device, uint64_t stream, struct copy copy)
{
	struct cursor cursor = { .rest = copy };
	struct copy batch[BACKEND_BATCH];
	size_t count;
	int ret = 0;

	while (!ret && (count = fill_batch(device, &cursor, batch)))
		ret = queue_singly(device, stream, COPY_UPLOAD, batch, count);
	return device_result(device, ret);
}
