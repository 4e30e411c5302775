/* SPDX-License-Identifier: MIT */
/*
 * Pages as dma-bufs, for a NIC, another device or another process. For the other way, a caller's
 * dma-buf in a put or a get, see VRAMP_SPAN_DMA_BUF.
 */
#ifndef VRAMP_DMA_BUF_H
#define VRAMP_DMA_BUF_H

#include <vramp/cache.h>

/* A run of a page, and where it lies in a dma-buf. */
struct vramp_dma_buf {
	int32_t fd; /* the caller's to close; it closes on exec */
	uint32_t reserved;
	uint64_t offset; /* in the dma-buf */
	uint64_t bytes;
	uint64_t page_offset;
};

struct vramp_export_options {
	uint32_t size;
	uint32_t timeout_ms;
};

/*
 * Exports a page that is leased or pinned on the device, as `count` parts in order: one, unless the
 * page is empty or no single dma-buf can hold it. Blocks until it is uploaded; work on streams that
 * writes it is the caller's to wait for.
 *
 * A descriptor is no hold: once the lease or pin ends, other pages take its memory. It lets its
 * holder read and write the neighbours too: out to the system's page boundaries, or on a device
 * with VRAMP_FALLBACK_NO_UDMABUF, all of a buffer of up to 64 MiB.
 *
 * On failure no descriptor is open. -ENOENT. -EINVAL: the page is not held. -ENOTSUP: the device
 * cannot, and the message says why. -ERANGE: `capacity` is below `count`. -ETIMEDOUT. -EMFILE.
 */
VRAMP_API int vramp_export(struct vramp_cache *cache, struct vramp_key key,
			   const struct vramp_export_options *options, struct vramp_dma_buf *parts,
			   size_t capacity, size_t part_size, size_t *count);

#endif
