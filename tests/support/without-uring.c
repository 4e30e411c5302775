// SPDX-License-Identifier: MIT
/* Runs a command for which io_uring_setup() fails with EPERM. Exits 77 where it cannot. */
#include <errno.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/support/refuse.h"

int main(int argc, char **argv)
{
	if (argc < 2) {
		fputs("usage: without-uring COMMAND [ARGUMENT...]\n", stderr);
		return 2;
	}
	if (refuse(&(struct refusal){ .call = SYS_io_uring_setup, .code = EPERM })) {
		perror("cannot install a seccomp filter");
		return 77;
	}
	execvp(argv[1], argv + 1);
	perror(argv[1]);
	return 127;
}
