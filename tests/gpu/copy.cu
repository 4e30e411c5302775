// SPDX-License-Identifier: MIT
#include <stddef.h>

#include "drv/cuda/kernel.h"
#include "tests/gpu/copy.h"

#define FLAG(job, name) ((job).flags + offsetof(struct copy_flags, name))

/* As slow as the host likes: it touches no byte until it is told to, or its patience ends. */
KERNEL(copy_when_told, struct copy_job, job)
{
	uint64_t first = (uint64_t)blockIdx.x * blockDim.x + threadIdx.x;
	uint64_t threads = (uint64_t)gridDim.x * blockDim.x, since = clock_ns();

	flag_store(FLAG(job, started), 1);
	while (!flag_load(FLAG(job, go)) && !flag_load(FLAG(job, gave_up))) {
		if ((int64_t)(clock_ns() - since) > (int64_t)job.patience_ns)
			flag_store(FLAG(job, gave_up), 1);
	}
	for (uint64_t at = 8 * first; at < job.bytes; at += 8 * threads)
		AT(uint64_t, job.target + at) = AT(const uint64_t, job.source + at);
}
