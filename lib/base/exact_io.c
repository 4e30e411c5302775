// SPDX-License-Identifier: MIT
#include "base/exact_io.h"

#include <errno.h>
#include <unistd.h>

int read_up_to(int fd, void *to, size_t bytes, uint64_t offset, size_t *done)
{
	for (*done = 0; *done < bytes;) {
		ssize_t got = pread(fd, (char *)to + *done, bytes - *done, (off_t)(offset + *done));

		if (got > 0)
			*done += got;
		else if (!got || errno != EINTR)
			return got ? -errno : 0;
	}
	return 0;
}

int read_exactly(int fd, void *to, size_t bytes, uint64_t offset)
{
	size_t done;
	int ret = read_up_to(fd, to, bytes, offset, &done);

	return ret || done == bytes ? ret : -ENODATA;
}

int write_exactly(int fd, const void *from, size_t bytes, uint64_t offset)
{
	for (size_t done = 0; done < bytes;) {
		ssize_t put =
			pwrite(fd, (const char *)from + done, bytes - done, (off_t)(offset + done));

		if (put > 0)
			done += put;
		else if (!put || errno != EINTR)
			return put ? -errno : -EIO;
	}
	return 0;
}
