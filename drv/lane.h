/* SPDX-License-Identifier: MIT */
/*
 * A stream of our own for copies. Submissions run in order and are numbered from 1 by fences that
 * are never reused, so a fence stays meaningful for ever and 0 has always passed. Safe from any
 * thread, and no thread's wait holds up another's call.
 */
#ifndef DRV_LANE_H
#define DRV_LANE_H

#include "drv/device.h"

struct lane;

int lane_open(struct vramp_device *device, struct lane **result);
/* The caller has waited for lane_newest(), or the device has failed. */
void lane_close(struct lane *lane);

/*
 * Queues copies that do not depend on each other: any number, any size, from pinned or ordinary
 * memory. Neighbours in a region's memory merge. Some may have been queued even on failure, so
 * `fence` always covers them; where it cannot, the device's error is latched.
 */
int lane_copy(struct lane *lane, enum direction direction, const struct copy *copies, size_t count,
	      uint64_t *fence);

uint64_t lane_newest(struct lane *lane);
/* 1, 0 or an error. A fence already seen to have passed costs no lock and no driver call. */
int lane_passed(struct lane *lane, uint64_t fence);
/* Blocks. -ETIMEDOUT. */
int lane_wait(struct lane *lane, uint64_t fence, uint64_t deadline);
/* Makes a queued stream, not STREAM_CALLER, wait for the fence on the device. */
int lane_order(struct lane *lane, uint64_t fence, uint64_t stream);
/* How long streams have spent in those of such waits that have ended. */
uint64_t lane_stall_ns(struct lane *lane);

#endif
