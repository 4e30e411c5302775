/* SPDX-License-Identifier: MIT */
/*
 * A copy engine spends longer on a small copy's descriptor than on its bytes. So evenly spaced
 * copies go as the rows of one, and other small ones through a kernel.
 */
#ifndef DRV_SCATTER_H
#define DRV_SCATTER_H

#include "drv/device-private.h"

/* Callers' allocations that one list of copies has met. An engine has one or two for each layer. */
struct allocations {
	size_t count;
	size_t latest;
	struct address_range ranges[256];
};

/* Queues the copies of a batch that suit either way, and leaves the rest in it. 0 or -EIO. */
int scatter(struct vramp_device *device, uint64_t stream, enum direction direction,
	    struct copy *batch, size_t *count, struct allocations *met);

#endif
