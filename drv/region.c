// SPDX-License-Identifier: MIT
#include "drv/region.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/array.h"
#include "drv/device-private.h"
#include "drv/mapping.h"

/* More chunks make a shrink finer, and cost a few hundred microseconds each. */
#define CHUNKS_PER_GROWTH 32
#define LARGEST_CHUNK (256 * MIB)
#define SMALLEST_REGISTRATION MIB

enum backing {
	BACKING_MAPPED,	   /* device memory in the reserved range */
	BACKING_ALLOCATED, /* device memory wherever the driver put it */
	BACKING_PINNED,
	BACKING_PAGEABLE,
};

struct chunk {
	uint64_t address;
	uint64_t bytes;
	enum backing backing;
};

struct region {
	struct vramp_device *device;
	enum region_kind kind;
	enum backing backing; /* what a new chunk should have */
	uint64_t granularity;
	uint64_t limit; /* all the memory of its kind */
	bool fixed;	/* it grows once */
	uint64_t bytes;
	uint64_t base; /* of the reserved range, which the first growth makes */
	uint64_t reserved;
	struct chunk *chunks; /* lowest first */
	size_t count;
	size_t capacity;
};

static bool on_host(enum backing backing)
{
	return backing == BACKING_PINNED || backing == BACKING_PAGEABLE;
}

int region_open(struct vramp_device *device, enum region_kind kind, struct region **result)
{
	struct region *region;
	int ret = device_check(device);

	if (ret)
		return ret;
	region = calloc(1, sizeof(*region));
	if (!region)
		return fail_no_memory();
	if (kind == REGION_PINNED) {
		region->backing = device->backend->pin ? BACKING_PINNED : BACKING_PAGEABLE;
		region->granularity = mapping_page_bytes();
		region->limit = mapping_physical_bytes();
	} else {
		region->backing = device->info.fallbacks & VRAMP_FALLBACK_NO_VMM ? BACKING_ALLOCATED
										 : BACKING_MAPPED;
		if (device->backend->plain_memory)
			region->backing = BACKING_PAGEABLE;
		region->granularity = device->info.granularity;
		region->limit = align_down(device->info.total_bytes, region->granularity);
	}
	device_retain(device);
	region->device = device;
	region->kind = kind;
	*result = region;
	return 0;
}

uint64_t region_granularity(const struct region *region)
{
	return region->granularity;
}

uint64_t region_bytes(const struct region *region)
{
	return region->bytes;
}

/*
 * Takes addresses for all that the region could ever hold, or for as much as the system allows.
 * Where the host's addresses are limited, it holds only those that it uses.
 */
static int reserve(struct region *region, uint64_t needed)
{
	struct vramp_device *device = region->device;
	uint64_t bytes = region->fixed ? needed : region->limit;

	if (on_host(region->backing) && !region->fixed && mapping_is_limited()) {
		int ret = mapping_reserve_apart(needed, region->limit, device->info.numa_node,
						&region->base);

		region->reserved = ret ? 0 : needed;
		return ret;
	}
	for (;;) {
		int ret = on_host(region->backing)
				  ? mapping_reserve(bytes, device->info.numa_node, &region->base)
				  : device->backend->reserve(device->state, bytes, &region->base);

		if (!ret)
			region->reserved = bytes;
		if (ret != -ENOMEM || bytes == needed)
			return device_result(device, ret);
		bytes = max_u64(needed, align_down(bytes / 4, region->granularity));
	}
}

static int extend(struct region *region, uint64_t needed)
{
	int ret = mapping_extend(region->base + region->reserved, needed - region->reserved,
				 region->device->info.numa_node);

	if (!ret)
		region->reserved = needed;
	return ret;
}

static void return_addresses(struct region *region)
{
	if (!on_host(region->backing) || !mapping_is_limited())
		return;
	mapping_unreserve(region->base + region->bytes, region->reserved - region->bytes);
	region->reserved = region->bytes;
}

static int back(struct vramp_device *device, struct chunk *chunk)
{
	int ret;

	if (chunk->backing == BACKING_MAPPED)
		return device->backend->map(device->state, chunk->address, chunk->bytes);
	if (chunk->backing == BACKING_ALLOCATED)
		return device->backend->allocate(device->state, chunk->bytes, &chunk->address);
	ret = mapping_map(chunk->address, chunk->bytes);
	if (ret || chunk->backing == BACKING_PAGEABLE)
		return ret;
	ret = device->backend->pin(device->state, chunk->address, chunk->bytes);
	if (ret)
		mapping_unmap(chunk->address, chunk->bytes);
	return ret;
}

static int unback(struct vramp_device *device, const struct chunk *chunk)
{
	int ret = 0;

	if (chunk->backing == BACKING_MAPPED)
		return device->backend->unmap(device->state, chunk->address, chunk->bytes);
	if (chunk->backing == BACKING_ALLOCATED)
		return device->backend->deallocate(device->state, chunk->address);
	if (chunk->backing == BACKING_PINNED)
		ret = device->backend->unpin(device->state, chunk->address);
	return mapping_unmap(chunk->address, chunk->bytes) ?: ret;
}

static int push_chunk(struct region *region, enum backing backing, uint64_t bytes)
{
	enum memory_kind host = backing == BACKING_PINNED ? MEMORY_PINNED : MEMORY_OTHER;
	enum memory_kind kind = on_host(backing) ? host : MEMORY_DEVICE;
	struct chunk chunk = { region->base + region->bytes, bytes, backing };
	struct vramp_device *device = region->device;
	int ret = array_reserve(region->chunks, region->capacity, region->count + 1)
			  ?: device_result(device, back(device, &chunk));

	if (ret)
		return ret;
	if (!device->backend->plain_memory)
		ret = chunks_add(&device->chunks,
				 (struct address_range){ chunk.address, chunk.address + bytes,
							 .kind = kind });
	if (ret) {
		unback(device, &chunk);
		return ret;
	}
	region->chunks[region->count++] = chunk;
	region->bytes += bytes;
	return 0;
}

/* Goes on past a refusal, so that as little as possible is left with the driver. */
static int trim(struct region *region, uint64_t floor)
{
	struct vramp_device *device = region->device;
	int ret = 0;

	while (region->bytes > floor) {
		struct chunk *top = &region->chunks[region->count - 1];
		struct chunk gone = *top;

		gone.bytes = min_u64(top->bytes, region->bytes - floor);
		top->bytes -= gone.bytes;
		gone.address += top->bytes;
		region->bytes -= gone.bytes;
		region->count -= !top->bytes;
		if (!device->backend->plain_memory)
			chunks_remove(&device->chunks, gone.address);
		if (device_result(device, unback(device, &gone)))
			ret = device_latch(device);
	}
	return_addresses(region);
	return ret;
}

void region_close(struct region *region)
{
	struct vramp_device *device = region ? region->device : NULL;

	if (!region || device_forked(device))
		return;
	device_settle(device);
	trim(region, 0);
	if (region->reserved && on_host(region->backing))
		mapping_unreserve(region->base, region->reserved);
	else if (region->reserved)
		device->backend->unreserve(device->state, region->base, region->reserved);
	vramp_device_close(device);
	free(region->chunks);
	free(region);
}

void region_populate(const struct region *region)
{
	for (size_t i = 0; i < region->count; i++)
		mapping_populate(region->chunks[i].address, region->chunks[i].bytes);
}

static uint64_t chunk_bytes(const struct region *region, uint64_t growth)
{
	uint64_t unit = on_host(region->backing) ? MAPPING_HUGE_PAGE : region->granularity;

	if (region->fixed || region->device->backend->plain_memory ||
	    region->backing == BACKING_ALLOCATED)
		return growth;
	return max_u64(unit, align_down(min_u64(growth / CHUNKS_PER_GROWTH, LARGEST_CHUNK), unit));
}

static int fill(struct region *region, uint64_t bytes)
{
	uint64_t usual = chunk_bytes(region, bytes - region->bytes), step = usual;
	enum backing backing = region->backing;

	while (region->bytes < bytes) {
		uint64_t wanted = min_u64(step, bytes - region->bytes);
		int ret = push_chunk(region, backing, wanted);

		if (!ret)
			continue;
		if (ret == -EIO || backing != BACKING_PINNED)
			return ret;
		if (wanted > SMALLEST_REGISTRATION) {
			step = align_up(wanted / 2, SMALLEST_REGISTRATION);
		} else {
			device_fall_back(region->device, VRAMP_FALLBACK_PAGEABLE);
			backing = BACKING_PAGEABLE;
			step = usual;
		}
	}
	return 0;
}

static int check_growth(const struct region *region, uint64_t bytes)
{
	const char *owner =
		region->kind == REGION_PINNED ? "this machine" : region->device->info.name;

	if (bytes > region->limit)
		return fail(ENOMEM,
			    "%" PRIu64 " bytes are wanted, and %s has %" PRIu64
			    " in all: lower the budget",
			    bytes, owner, region->limit);
	if (bytes <= region->bytes || bytes % region->granularity)
		return fail(EINVAL,
			    "a region of %" PRIu64 " bytes cannot grow to %" PRIu64
			    " in units of %" PRIu64,
			    region->bytes, bytes, region->granularity);
	if (region->reserved && bytes > region->reserved && !on_host(region->backing))
		return fail(ENOMEM,
			    "%" PRIu64 " bytes are wanted, and addresses for only %" PRIu64
			    " could be reserved: check ulimit -v",
			    bytes, region->reserved);
	return 0;
}

int region_grow(struct region *region, uint64_t bytes, struct span *added)
{
	bool contiguous = region->backing != BACKING_ALLOCATED;
	uint64_t before = region->bytes;
	size_t first = region->count;
	int ret = device_check(region->device) ?: check_growth(region, bytes);

	if (!ret && contiguous && !region->reserved)
		ret = reserve(region, bytes);
	else if (!ret && contiguous && bytes > region->reserved)
		ret = extend(region, bytes);
	if (ret)
		return ret;
	ret = fill(region, bytes);
	if (ret) {
		struct error error;

		error_set("cannot grow from %" PRIu64 " to %" PRIu64 " bytes of %s memory: %s",
			  before, bytes, region->kind == REGION_PINNED ? "pinned" : "device",
			  vramp_error_message());
		error_save(&error, ret);
		return trim(region, before) ?: error_restore(&error);
	}
	*added = (struct span){ region->chunks[first].address, bytes - before,
				contiguous && before };
	return 0;
}

int region_fill(struct region *region, uint64_t bytes, struct span *added)
{
	region->fixed = true;
	/* Rounding a size beyond the limit could overflow. */
	if (bytes < region->limit)
		bytes = align_up(bytes, region->granularity);
	return region_grow(region, bytes, added);
}

uint64_t region_floor(const struct region *region, uint64_t bytes)
{
	uint64_t floor = region->bytes;

	if (region->device->backend->plain_memory)
		return min_u64(floor, align_down(bytes, region->granularity));
	for (size_t i = region->count; floor > bytes; i--)
		floor -= region->chunks[i - 1].bytes;
	return floor;
}

int region_shrink(struct region *region, uint64_t floor)
{
	int ret = device_check(region->device);

	if (ret)
		return ret;
	if (region_floor(region, floor) != floor)
		return fail(EINVAL, "a region of %" PRIu64 " bytes cannot shrink to %" PRIu64,
			    region->bytes, floor);
	return trim(region, floor);
}
