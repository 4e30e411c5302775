// SPDX-License-Identifier: MIT
#include "drv/cuda/kernel.h"
#include "drv/cuda/scatter_kernel.h"

struct __attribute__((aligned(16))) word {
	uint64_t halves[2];
};

/* A block takes a piece at a time, and neighbouring threads take neighbouring words of it. */
KERNEL(scatter, struct scatter_job, job)
{
	for (unsigned int i = blockIdx.x; i < SCATTER_PIECES && job.pieces[i].bytes;
	     i += gridDim.x) {
		uint64_t target = job.pieces[i].target, source = job.pieces[i].source;
		unsigned int bytes = job.pieces[i].bytes;
		unsigned int in_words = (target | source) % 16 ? 0 : bytes / 16 * 16;

		for (unsigned int at = 16 * threadIdx.x; at < in_words; at += 16 * blockDim.x)
			AT(struct word, target + at) = AT(const struct word, source + at);
		for (unsigned int at = in_words + threadIdx.x; at < bytes; at += blockDim.x)
			AT(uint8_t, target + at) = AT(const uint8_t, source + at);
	}
}
