// SPDX-License-Identifier: MIT
#include "base/shared_file.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <stddef.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>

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

int shared_file_map(int fd, uint64_t offset, uint64_t bytes, void **mapping)
{
	struct rlimit limit;
	int error;

	/* Passing the limit raises SIGXFSZ. */
	if (!getrlimit(RLIMIT_FSIZE, &limit) && offset + bytes > limit.rlim_cur)
		return -EFBIG;
	do
		error = posix_fallocate(fd, (off_t)offset, (off_t)bytes);
	while (error == EINTR);
	if (error)
		return -error;
	*mapping = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, (off_t)offset);
	if (*mapping == MAP_FAILED)
		return -errno;
	madvise(*mapping, bytes, MADV_DONTFORK);
	/* One call in place of a fault for each page, and EFAULT in place of SIGBUS. */
	if (madvise(*mapping, bytes, MADV_POPULATE_WRITE) && errno == EFAULT) {
		munmap(*mapping, bytes);
		return -ENOSPC;
	}
	return 0;
}
