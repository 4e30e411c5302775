// SPDX-License-Identifier: MIT
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/abi.h"
#include "base/error.h"
#include "base/numbers.h"
#include "base/staging.h"
#include "drv/reader.h"

static void describe(struct vramp_io_info *info, struct vramp_io_feature *feature,
		     enum vramp_fallback fallback, int error)
{
	feature->error = error;
	if (!error)
		return;
	info->fallbacks |= fallback;
	snprintf(feature->remedy, sizeof(feature->remedy), "%s", fallback_remedy(fallback, error));
}

static void probe_uring(struct vramp_io_info *info, const struct iovec *staging)
{
	void *ring;
	int fd;
	int error = uring_backend.open(-1, &ring, &fd);

	describe(info, &info->uring, VRAMP_FALLBACK_NO_URING, error);
	if (error) {
		info->fixed_buffers = info->uring;
		return;
	}
	error = uring_backend.register_buffers(ring, staging, 1);
	uring_backend.close(ring);
	describe(info, &info->fixed_buffers, VRAMP_FALLBACK_NO_FIXED_BUFFERS, error);
}

static int probe_folder(const char *path, int *refusal)
{
	int fd = open(path, O_TMPFILE | O_RDWR | O_DIRECT | O_CLOEXEC, 0600);

	if (fd >= 0)
		close(fd);
	else if (errno == EINVAL)
		*refusal = -EINVAL;
	else
		return fail(errno, "cannot try O_DIRECT in %s: %m; name a file in it instead",
			    path);
	return 0;
}

static int probe_direct(struct vramp_io_info *info, const char *path, void *block)
{
	struct vramp_file *file;
	int refusal = 0;
	int ret = vramp_file_open(path, &file);

	if (ret == -EISDIR) {
		ret = probe_folder(path, &refusal);
	} else if (!ret) {
		refusal = -file->direct_refusal;
		if (!refusal && pread(file->direct_fd, block, FILE_BLOCK, 0) < 0)
			refusal = -errno;
		vramp_file_close(file);
	}
	describe(info, &info->direct, VRAMP_FALLBACK_NO_DIRECT, refusal);
	return ret;
}

int vramp_io_probe(const char *path, struct vramp_io_info *theirs)
{
	struct vramp_io_info info = { .size = sizeof(info), .memlock_bytes = UINT64_MAX };
	struct iovec staging = { .iov_len = MOST_STAGING };
	struct rlimit memlock;
	int ret;

	staging.iov_base = mmap(NULL, staging.iov_len, PROT_READ | PROT_WRITE,
				MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (staging.iov_base == MAP_FAILED)
		return fail_no_memory();
	if (!getrlimit(RLIMIT_MEMLOCK, &memlock) && memlock.rlim_cur != RLIM_INFINITY)
		info.memlock_bytes = memlock.rlim_cur;
	probe_uring(&info, &staging);
	ret = path ? probe_direct(&info, path, staging.iov_base) : 0;
	munmap(staging.iov_base, staging.iov_len);
	return ret ? ret : abi_write(theirs, &info, sizeof(info));
}
