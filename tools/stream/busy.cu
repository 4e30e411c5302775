// SPDX-License-Identifier: MIT
#include "drv/cuda/kernel.h"
#include "tools/stream/busy.h"

/* Holds its stream for a time, and uses no memory. */
KERNEL(stay_busy, struct busy_job, job)
{
#ifdef __CUDACC__
	uint64_t since = clock_ns();

	while (clock_ns() - since < job.ns)
		continue;
#else
	kernel_takes(job.ns);
#endif
}
