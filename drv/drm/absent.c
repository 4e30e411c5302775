// SPDX-License-Identifier: MIT
/* Takes the DRM back end's place in a build without libdrm, to say why there is none. */
#include "drv/backend.h"

const struct backend drm_backend = {
	.name = "drm",
	.absent = "this vramp was built without DRM: install libdrm's headers and configure again",
};
