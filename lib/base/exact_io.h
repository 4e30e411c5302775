/* SPDX-License-Identifier: MIT */
/* pread() and pwrite() that go on after a short count. Each gives an errno, and no message. */
#ifndef BASE_EXACT_IO_H
#define BASE_EXACT_IO_H

#include <stddef.h>
#include <stdint.h>

/* Stops at the end of the file. `*done` is set after a failure too. */
int read_up_to(int fd, void *to, size_t bytes, uint64_t offset, size_t *done);
/* -ENODATA if the file ends first. */
int read_exactly(int fd, void *to, size_t bytes, uint64_t offset);
int write_exactly(int fd, const void *from, size_t bytes, uint64_t offset);

#endif
