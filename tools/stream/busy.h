/* SPDX-License-Identifier: MIT */
/* The argument of the kernel in busy.cu. */
#ifndef TOOLS_STREAM_BUSY_H
#define TOOLS_STREAM_BUSY_H

#include <stdint.h>

struct busy_job {
	uint64_t ns;
};

#endif
