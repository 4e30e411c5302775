/* SPDX-License-Identifier: MIT */
/*
 * A stream of our own for copies. Submissions run in order and are numbered from 1 by fences that
 * are never reused, so a fence stays meaningful for ever and 0 has always passed. Safe from any
 * thread, and no thread's wait holds up another's call.
 */
#ifndef DRV_COPY_STREAM_H
#define DRV_COPY_STREAM_H

#include "drv/device.h"

struct copy_stream;

int copy_stream_open(struct vramp_device *device, struct copy_stream **result);
/* The caller has waited for copy_stream_newest(), or the device has failed. */
void copy_stream_close(struct copy_stream *queue);

/*
 * Queues copies that do not depend on each other: any number, any size, from pinned or ordinary
 * memory. Neighbours in a region's memory merge. Some may have been queued even on failure, so
 * `fence` always covers them; where it cannot, the device's error is latched.
 */
int copy_stream_submit(struct copy_stream *queue, enum direction direction,
		       const struct copy *copies, size_t count, uint64_t *fence);

/*
 * How many bytes of background uploads may be submitted now, so that a later copy waits for under
 * 1 ms of the link's time. That window is given out in halves, so the link has one to carry while
 * the other's fence is being noticed: submit, ask again, and after 0 ask about every 100 us.
 * Never 0 once the device has failed, so that a submission reports it.
 */
uint64_t copy_stream_allowance(struct copy_stream *queue);

uint64_t copy_stream_newest(struct copy_stream *queue);
/* 1, 0 or an error. A fence already seen to have passed costs no lock and no driver call. */
int copy_stream_passed(struct copy_stream *queue, uint64_t fence);
/* Blocks. -ETIMEDOUT. */
int copy_stream_wait(struct copy_stream *queue, uint64_t fence, uint64_t deadline);
/* Makes a queued stream, not STREAM_CALLER, wait for the fence on the device. */
int copy_stream_order(struct copy_stream *queue, uint64_t fence, uint64_t stream);
/* How long streams have spent in those of such waits that have ended. */
uint64_t copy_stream_stall_ns(struct copy_stream *queue);

#endif
