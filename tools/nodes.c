// SPDX-License-Identifier: MIT
#include "tools/nodes.h"

#include <errno.h>
#include <stdio.h>

#include "tools/json.h"
#include "tools/memory.h"
#include "tools/text.h"

struct trial {
	const char *path;
	bool access;
	const char *arena; /* NULL if it did not open */
	char remedy[1024]; /* with its cause; empty when nothing is amiss */
};

static void keep_warning(void *context, enum vramp_log_level level, const char *message)
{
	struct trial *trial = context;

	if (level <= VRAMP_LOG_WARNING)
		snprintf(trial->remedy, sizeof(trial->remedy), "%s", message);
}

static struct trial try_node(const char *name)
{
	struct trial trial = { .path = name + strcspn(name, "/") };
	struct vramp_device_options options = { sizeof(options), 0, keep_warning, &trial };
	struct vramp_device_info info = { .size = sizeof(info) };
	struct vramp_device *device;
	int ret = vramp_device_open(name, &options, &device) ?: vramp_device_info(device, &info);

	trial.access = ret != -EACCES;
	if (ret)
		keep_warning(&trial, VRAMP_LOG_ERROR, vramp_error_message());
	else
		trial.arena = info.fallbacks & VRAMP_FALLBACK_NO_UDMABUF ? "dumb" : "udmabuf";
	vramp_device_close(device);
	return trial;
}

json_t *nodes_json(const struct vramp_device_info *devices, size_t count)
{
	json_t *nodes = json_array();

	for (const struct vramp_device_info *device = devices; device < devices + count; device++) {
		struct trial trial;

		if (!is_drm_node(device))
			continue;
		trial = try_node(device->name);
		json_array_append_new(
			nodes, json_pack("{sososs?sbss?so}", "node", json_text(trial.path),
					 "driver", json_text(device->description), "pci_address",
					 *device->pci_address ? device->pci_address : NULL,
					 "access", trial.access, "arena", trial.arena, "remedy",
					 *trial.remedy ? json_text(trial.remedy) : json_null()));
	}
	return nodes;
}

void nodes_print(const struct vramp_device_info *devices, size_t count, int margin)
{
	const char *label = "DRM";

	for (const struct vramp_device_info *device = devices; device < devices + count; device++) {
		struct trial trial;

		if (!is_drm_node(device))
			continue;
		trial = try_node(device->name);
		print_line("%-*s%s: %s%s%s, %s, %s buffers", margin, label, trial.path,
			   device->description, *device->pci_address ? " at " : "",
			   device->pci_address, trial.access ? "open to you" : "no access",
			   trial.arena ?: "no");
		if (*trial.remedy)
			print_line("%*s  %s", margin, "", trial.remedy);
		label = "";
	}
	if (*label)
		print_line("%-*snone: %s", margin, label, try_node("drm").remedy);
}
