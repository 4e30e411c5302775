/* SPDX-License-Identifier: MIT */
/* The part of vramp info that opens each DRM node, and says what came of it. */
#ifndef TOOLS_NODES_H
#define TOOLS_NODES_H

#include <jansson.h>
#include <vramp/device.h>

/* Both take the whole list of devices. */
json_t *nodes_json(const struct vramp_device_info *devices, size_t count);
void nodes_print(const struct vramp_device_info *devices, size_t count, int margin);

#endif
