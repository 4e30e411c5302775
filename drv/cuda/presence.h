/* SPDX-License-Identifier: MIT */
/* Whether this process has an NVIDIA GPU, for when no driver can say. It needs no cuda.h. */
#ifndef DRV_CUDA_PRESENCE_H
#define DRV_CUDA_PRESENCE_H

#include <stdbool.h>
#include <stddef.h>

/* Whether CUDA_VISIBLE_DEVICES asks for no GPU at all. */
bool gpus_are_hidden(void);

/* Looks under `root`, which is "" but for tests. `sign` receives the path that shows one. */
bool gpu_is_present(const char *root, char *sign, size_t capacity);

#endif
