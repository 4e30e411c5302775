// SPDX-License-Identifier: MIT
/* Reads, writes and syncs that fail or come up short, as plain calls and on a ring. */
#include <errno.h>
#include <fcntl.h>
#include <liburing.h>

#include "base/numbers.h"
#include "tests/sweep/fault.h"

#define BLOCK (4 * KIB)
#define FAILS(call) fault_strikes(FAULT_IO, call, EIO)

/* In whole blocks, which is all that O_DIRECT takes, and as a disk cuts a transfer. */
static size_t shortened(const char *call, size_t bytes)
{
	return bytes >= 2 * BLOCK && fault_strikes(FAULT_SHORT_IO, call, 0)
		       ? align_down(bytes / 2, BLOCK)
		       : bytes;
}

WRAP64(ssize_t, pread, int fd, void *to, size_t bytes, off_t offset)
{
	return FAILS("pread") ? -1 : real_pread(fd, to, shortened("pread", bytes), offset);
}

WRAP64(ssize_t, pwrite, int fd, const void *from, size_t bytes, off_t offset)
{
	return FAILS("pwrite") ? -1 : real_pwrite(fd, from, shortened("pwrite", bytes), offset);
}

WRAP64(ssize_t, pwritev, int fd, const struct iovec *pieces, int count, off_t offset)
{
	return FAILS("pwritev") ? -1 : real_pwritev(fd, pieces, count, offset);
}

WRAP64(int, ftruncate, int fd, off_t bytes)
{
	return FAILS("ftruncate") ? -1 : real_ftruncate(fd, bytes);
}

WRAP64(int, fallocate, int fd, int mode, off_t offset, off_t bytes)
{
	return fault_strikes(FAULT_IO, "fallocate", ENOSPC)
		       ? -1
		       : real_fallocate(fd, mode, offset, bytes);
}

/* No power is lost here, and real syncs would take most of a sweep's time. */
WRAP(int, fsync, int fd)
{
	(void)fd;
	return FAILS("fsync") ? -1 : 0;
}

WRAP(int, fdatasync, int fd)
{
	(void)fd;
	return FAILS("fdatasync") ? -1 : 0;
}

/* An entry is spoilt before the kernel takes it, so that the completion is the kernel's own. */
WRAP(int, io_uring_submit, struct io_uring *ring)
{
	for (unsigned int i = ring->sq.sqe_head; i != ring->sq.sqe_tail; i++) {
		struct io_uring_sqe *entry = &ring->sq.sqes[i & *ring->sq.kring_mask];

		if (fault_strikes(FAULT_IO, "a ring's entry", EBADF))
			entry->fd = -1;
		entry->len = shortened("a ring's entry", entry->len);
	}
	return real_io_uring_submit(ring);
}
