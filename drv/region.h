/* SPDX-License-Identifier: MIT */
/*
 * Memory that grows and shrinks at its top: a device arena, or pinned host memory. It is backed in
 * chunks, each a small share of the whole, and what stays never moves. Calls may block, and the
 * owner makes one at a time.
 */
#ifndef DRV_REGION_H
#define DRV_REGION_H

#include "drv/device.h"

enum region_kind {
	REGION_DEVICE,
	REGION_PINNED,
};

struct region;

/* What a growth added. A region's first address is a multiple of 2 MiB where the driver allows. */
struct span {
	uint64_t address;
	uint64_t bytes;
	bool continues; /* a page may lie across the boundary with the span before */
};

/* Opens it empty. */
int region_open(struct vramp_device *device, enum region_kind kind, struct region **result);
/* Gives an empty region at least `bytes` for good, as one chunk if the driver allows. */
int region_fill(struct region *region, uint64_t bytes, struct span *added);
/* Nothing may be using the memory, or the device has failed. */
void region_close(struct region *region);

/* Sizes are multiples of this. For pinned memory it is the system's page size. */
uint64_t region_granularity(const struct region *region);
uint64_t region_bytes(const struct region *region);

/* Grows to `bytes` in all by one span, or fails unchanged. */
int region_grow(struct region *region, uint64_t bytes, struct span *added);

/* Has the kernel back all of a host region now, if it can. */
void region_populate(const struct region *region);

/* The largest size up to `bytes` that the region can shrink to. */
uint64_t region_floor(const struct region *region, uint64_t bytes);
/*
 * Returns all above a floor to the driver; nothing may be using it. If the driver refuses, the
 * device's error is latched.
 */
int region_shrink(struct region *region, uint64_t floor);

#endif
