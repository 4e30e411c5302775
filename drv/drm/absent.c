// SPDX-License-Identifier: MIT
/* Takes the DRM back end's place in a build without libdrm, to say why there is none. */
#include "base/error.h"
#include "drv/backend.h"

static int absent_describe(unsigned int index, struct vramp_device_info *info)
{
	(void)index;
	(void)info;
	return fail(
		ENODEV,
		"this vramp was built without DRM: install libdrm's headers and configure again");
}

static int absent_open(const char *which, uint32_t flags, const struct logger *logger,
		       struct backend_device *device)
{
	(void)which;
	(void)flags;
	(void)logger;
	return absent_describe(0, &device->info);
}

const struct backend drm_backend = {
	.name = "drm",
	.describe = absent_describe,
	.open = absent_open,
};
