/* SPDX-License-Identifier: MIT */
/*
 * --compute: work that only takes time, in place of a model's kernels. Functions that return int
 * give 0, or print why and give EXIT_FAILURE.
 */
#ifndef TOOLS_STREAM_COMPUTE_H
#define TOOLS_STREAM_COMPUTE_H

#include "tools/stream/layout.h"

struct compute;

/* Spreads `ns` over the steps by size. Free it even after a failure, once the stream has run. */
int compute_open(const struct layout *layout, uint64_t ns, struct vramp_device *device,
		 uint64_t stream, struct compute **result);
void compute_free(struct compute *compute);

/* Queues a step's share, and does not wait for it. */
int compute_queue(struct compute *compute, size_t step);

/* compute_cuda.c: the same as a kernel. The calling thread makes all three calls. */
struct busy_kernel;

int busy_kernel_load(int ordinal, struct busy_kernel **result);
void busy_kernel_free(struct busy_kernel *kernel);
int busy_kernel_launch(struct busy_kernel *kernel, uint64_t stream, uint64_t ns);

#endif
