// SPDX-License-Identifier: MIT
#include "base/shared_file.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <stddef.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/numbers.h"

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

int shared_file_check_limit(uint64_t bytes)
{
	struct rlimit limit;

	return !getrlimit(RLIMIT_FSIZE, &limit) && bytes > limit.rlim_cur ? -EFBIG : 0;
}

/* Written pages come in large folios, and cost a third of what allocated ones do to map. */
static int append_zeroes(int fd, uint64_t size)
{
	static const char zeroes[4 * KIB];
	struct iovec pieces[64];
	off_t end = lseek(fd, 0, SEEK_END);

	while (end >= 0 && (uint64_t)end < size) {
		int count = 0;
		ssize_t written;

		for (uint64_t left = size - end; left && count < (int)ARRAY_SIZE(pieces); count++) {
			pieces[count] =
				(struct iovec){ (void *)zeroes, min_u64(left, sizeof(zeroes)) };
			left -= pieces[count].iov_len;
		}
		written = TEMP_FAILURE_RETRY(pwritev(fd, pieces, count, end));
		end = written < 0 ? written : end + written;
	}
	return end < 0 ? -errno : 0;
}

int shared_file_map(int fd, uint64_t offset, uint64_t bytes, void **mapping)
{
	int ret = shared_file_check_limit(offset + bytes) ?: append_zeroes(fd, offset + bytes);

	if (ret)
		return ret;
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
