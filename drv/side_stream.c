// SPDX-License-Identifier: MIT
#include "drv/side_stream.h"

#include <stdlib.h>

#include "base/clock.h"
#include "drv/device-private.h"

struct side_stream {
	struct vramp_device *device;
	uint64_t own;

	/* Since the last reset. With STREAM_CALLER there are no events. */
	uint64_t stream;
	enum stream_kind kind;
	uint64_t capture;
	struct event *entry;
	size_t places;
	struct event *marks[];
};

int side_stream_open(struct vramp_device *device, size_t places, struct side_stream **result)
{
	struct side_stream *side = calloc(1, sizeof(*side) + places * sizeof(struct event *));
	int ret = side ? vramp_stream_create(device, &side->own) : fail_no_memory();

	if (ret) {
		free(side);
		return ret;
	}
	side->device = device;
	side->places = places;
	*result = side;
	return 0;
}

void side_stream_close(struct side_stream *side)
{
	if (!side)
		return;
	side_stream_reset(side);
	vramp_stream_destroy(side->device, side->own);
	free(side);
}

static void forget(struct side_stream *side, struct event **event)
{
	if (*event)
		event_recycle(side->device, *event);
	*event = NULL;
}

void side_stream_reset(struct side_stream *side)
{
	for (size_t i = 0; side->entry && i < side->places; i++)
		forget(side, &side->marks[i]);
	forget(side, &side->entry);
}

int side_stream_enter(struct side_stream *side, uint64_t stream, bool *is_captured)
{
	enum stream_kind own_kind;
	uint64_t capture, own_capture;
	int ret = device_stream_capture(side->device, stream, &side->kind, &capture);

	*is_captured = capture;
	if (ret || (side->entry && capture == side->capture))
		return ret;
	side_stream_reset(side);
	ret = device_stream_capture(side->device, side->own, &own_kind, &own_capture);
	if (ret)
		return ret;
	if (own_capture && own_capture != capture)
		return fail(EBUSY,
			    "its uploads are part of another stream's capture: end that first");
	side->stream = stream;
	side->capture = capture;
	return side->kind == STREAM_CALLER ? 0 : event_record(side->device, stream, &side->entry);
}

int side_stream_mark(struct side_stream *side, size_t place)
{
	forget(side, &side->marks[place]);
	return side->entry ? event_record(side->device, side->stream, &side->marks[place]) : 0;
}

static int join(struct side_stream *side, struct event *landed)
{
	int ret = event_stamp(side->device, landed, side->own);

	if (ret)
		return ret;
	return side->kind == STREAM_CALLER ? event_wait(side->device, landed, clock_deadline(0))
					   : event_order(side->device, landed, side->stream);
}

int side_stream_upload(struct side_stream *side, size_t place, struct copy copy)
{
	struct vramp_device *device = side->device;
	struct event *mark = side->marks[place] ?: side->entry, *landed;
	int ret = event_take(device, &landed), joined;

	if (ret)
		return ret;
	ret = mark ? event_order(device, mark, side->own) : 0;
	if (!ret) {
		ret = device_upload_singly(device, side->own, copy);
		joined = join(side, landed);
		/* A copy that nothing follows could land at any time, unless it was only captured.
		 */
		ret = joined && !side->capture ? device_latch(device) : ret ?: joined;
	}
	event_recycle(device, landed);
	return ret;
}
