/* SPDX-License-Identifier: MIT */
/* The host device's copy engine. */
#ifndef DRV_HOST_DMA_H
#define DRV_HOST_DMA_H

#include "drv/device.h"

/* Makes the copy on this thread. */
void host_copy_now(const struct copy *copy);

#endif
