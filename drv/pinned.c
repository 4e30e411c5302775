// SPDX-License-Identifier: MIT
/* Pinned host memory for callers. Each allocation is a region of its own. */
#include <stdlib.h>

#include "drv/device-private.h"
#include "drv/mapping.h"
#include "drv/region.h"

struct allocation {
	struct region *region;
	struct span span;
	LIST_ENTRY(allocation) link;
};

int vramp_host_alloc(struct vramp_device *device, uint64_t bytes, void **memory)
{
	struct allocation *allocation;
	int ret;

	if (!memory)
		return fail(EINVAL, "the place for the memory is NULL");
	*memory = NULL;
	ret = device_check(device);
	if (ret || !bytes)
		return ret;
	allocation = calloc(1, sizeof(*allocation));
	if (!allocation)
		return fail_no_memory();
	ret = region_open(device, REGION_PINNED, &allocation->region)
		      ?: region_fill(allocation->region, bytes, &allocation->span);
	if (ret) {
		struct error error;

		error_save(&error, ret);
		region_close(allocation->region);
		free(allocation);
		return error_restore(&error);
	}
	*memory = pointer_to(allocation->span.address);
	pthread_mutex_lock(&device->lock);
	LIST_INSERT_HEAD(&device->allocations, allocation, link);
	pthread_mutex_unlock(&device->lock);
	return 0;
}

int vramp_host_free(struct vramp_device *device, void *memory)
{
	struct allocation *allocation;

	if (!memory)
		return 0;
	/* A failed device still takes its memory back. */
	if (!device || device_forked(device))
		return device_check(device);
	pthread_mutex_lock(&device->lock);
	LIST_FOREACH(allocation, &device->allocations, link) {
		if (allocation->span.address == (uintptr_t)memory) {
			LIST_REMOVE(allocation, link);
			break;
		}
	}
	pthread_mutex_unlock(&device->lock);
	if (!allocation)
		return fail(EINVAL, "%p is not live memory from vramp_host_alloc() on %s", memory,
			    device->info.name);
	region_close(allocation->region);
	free(allocation);
	return 0;
}
