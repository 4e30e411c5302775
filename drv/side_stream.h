/* SPDX-License-Identifier: MIT */
/*
 * Uploads beside a caller's stream, ordered against it by the device alone, so that they can join
 * its capture. Each has a numbered place, and follows the mark that says when that place is free.
 *
 * An upload is queued only once the caller's stream must wait for it. It overlaps the work since
 * its mark all the same, and no fork is left open when a capture ends. One thread at a time.
 */
#ifndef DRV_SIDE_STREAM_H
#define DRV_SIDE_STREAM_H

#include <stddef.h>

#include "drv/device.h"

struct side_stream;

int side_stream_open(struct vramp_device *device, size_t places, struct side_stream **result);
/* It does not wait. */
void side_stream_close(struct side_stream *side);

/* Forgets the marks. A place with none is free from the next side_stream_enter() on. */
void side_stream_reset(struct side_stream *side);
/*
 * Comes before the two below, whenever a capture may have begun or ended. No edge may cross that
 * boundary, so it then resets. -EBUSY: another capture, which has not ended, has the side stream.
 */
int side_stream_enter(struct side_stream *side, uint64_t stream, bool *is_captured);
/* The place is free once the work queued on the caller's stream so far has run. */
int side_stream_mark(struct side_stream *side, size_t place);
/* Orders the caller's stream after the upload, or waits for it. It may be tried again. */
int side_stream_upload(struct side_stream *side, size_t place, struct copy copy);

#endif
