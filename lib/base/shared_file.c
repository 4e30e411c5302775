// SPDX-License-Identifier: MIT
#include "base/shared_file.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/resource.h>

#include "base/exact_io.h"

int shared_file_create(int folder, const char *path)
{
	int fd = openat(folder, path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0640);
	int flags;

	if (fd < 0)
		return -errno;
	/* Btrfs would otherwise need new room for each rewrite. Other file systems refuse. */
	if (!ioctl(fd, FS_IOC_GETFLAGS, &flags)) {
		flags |= FS_NOCOW_FL;
		ioctl(fd, FS_IOC_SETFLAGS, &flags);
	}
	return fd;
}

static int check_limit(uint64_t bytes)
{
	struct rlimit limit;

	return !getrlimit(RLIMIT_FSIZE, &limit) && bytes > limit.rlim_cur ? -EFBIG : 0;
}

int shared_file_reserve(int fd, uint64_t bytes)
{
	int ret = check_limit(bytes) ?: -EINTR;

	while (ret == -EINTR)
		ret = -posix_fallocate(fd, 0, (off_t)bytes);
	return ret;
}

int shared_file_write(int fd, const void *from, size_t bytes, uint64_t offset)
{
	return check_limit(offset + bytes) ?: write_exactly(fd, from, bytes, offset);
}
