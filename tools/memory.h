/* SPDX-License-Identifier: MIT */
#ifndef TOOLS_MEMORY_H
#define TOOLS_MEMORY_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <vramp/device.h>

/*
 * The host memory that this process could take now: the least of the system's and of what each
 * cgroup above it has left. The page cache counts as free. UINT64_MAX if nothing says.
 */
uint64_t memory_available(void);

static inline bool is_drm_node(const struct vramp_device_info *device)
{
	return !strncmp(device->name, "drm:", strlen("drm:"));
}

/* Whether the device's arena comes out of that memory too. */
static inline bool is_host_memory(const struct vramp_device_info *device)
{
	return !strcmp(device->name, "host") || is_drm_node(device);
}

#endif
