// SPDX-License-Identifier: MIT
/* Pinned host memory for callers. Each allocation is a region of its own. */
#include "drv/device-private.h"
#include "drv/mapping.h"
#include "drv/region.h"

int vramp_host_alloc(struct vramp_device *device, uint64_t bytes, void **memory)
{
	struct region *region = NULL;
	struct span span;
	int ret;

	if (!memory)
		return fail(EINVAL, "the place for the memory is NULL");
	*memory = NULL;
	ret = device_check(device);
	if (ret || !bytes)
		return ret;
	ret = region_open(device, REGION_PINNED, &region) ?: region_fill(region, bytes, &span);
	if (!ret)
		ret = chunks_add(&device->allocations,
				 (struct address_range){ span.address, span.address + span.bytes,
							 .owner = region });
	if (ret) {
		struct error error;

		error_save(&error, ret);
		region_close(region);
		return error_restore(&error);
	}
	*memory = pointer_to(span.address);
	return 0;
}

int vramp_host_free(struct vramp_device *device, void *memory)
{
	struct region *region;

	if (!memory)
		return 0;
	/* A failed device still takes its memory back. */
	if (!device || device_forked(device))
		return device_check(device);
	region = chunks_remove(&device->allocations, (uintptr_t)memory).owner;
	if (!region)
		return fail(EINVAL, "%p is not live memory from vramp_host_alloc() on %s", memory,
			    device->info.name);
	region_close(region);
	return 0;
}
