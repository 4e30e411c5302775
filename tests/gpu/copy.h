/* SPDX-License-Identifier: MIT */
/* What the host and copy.cu agree on. */
#ifndef GPU_COPY_H
#define GPU_COPY_H

#include <stdint.h>

/* In pinned memory. */
struct copy_flags {
	uint32_t started;
	uint32_t go;
	uint32_t gave_up;
};

struct copy_job {
	uint64_t target;
	uint64_t source;
	uint64_t bytes; /* these three are multiples of 8 */
	uint64_t flags;
	uint64_t patience_ns;
};

#endif
