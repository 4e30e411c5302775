/* SPDX-License-Identifier: MIT */
/* Has the kernel refuse a system call, by a seccomp filter. */
#ifndef SUPPORT_REFUSE_H
#define SUPPORT_REFUSE_H

#include <stdint.h>

struct refusal {
	uint32_t call; /* SYS_... */
	uint32_t code; /* the errno */
	/* Only when this argument, counted from 0, has all these bits. */
	uint32_t argument;
	uint32_t bits;
};

/* Binds this thread for good, and the threads and programs that it starts. 0 or a negative errno.
 */
int refuse(const struct refusal *refusal);

#endif
