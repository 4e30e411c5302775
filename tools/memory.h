/* SPDX-License-Identifier: MIT */
#ifndef TOOLS_MEMORY_H
#define TOOLS_MEMORY_H

#include <stdbool.h>
#include <string.h>
#include <vramp/device.h>

static inline bool is_drm_node(const struct vramp_device_info *device)
{
	return !strncmp(device->name, "drm:", strlen("drm:"));
}

/* Whether the device's arena comes out of host memory. */
static inline bool is_host_memory(const struct vramp_device_info *device)
{
	return !strcmp(device->name, "host") || is_drm_node(device);
}

#endif
