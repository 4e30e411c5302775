/* SPDX-License-Identifier: MIT */
/* What the host and scatter_kernel.cu agree on. */
#ifndef DRV_CUDA_SCATTER_KERNEL_H
#define DRV_CUDA_SCATTER_KERNEL_H

#include <stdint.h>

/* They fill the 4 KiB that a kernel's argument may have, so a list needs no memory of its own. */
#define SCATTER_PIECES 256
#define SCATTER_SOURCE_BITS 49

struct scatter_job {
	struct scatter_piece {
		uint64_t target;
		uint64_t source : SCATTER_SOURCE_BITS;
		uint64_t bytes : 64 - SCATTER_SOURCE_BITS; /* 0 past the end of the list */
	} pieces[SCATTER_PIECES];
};

#endif
