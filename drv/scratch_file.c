// SPDX-License-Identifier: MIT
/*
 * Nameless files that only their handle changes. Writes go through the page cache. Reads take the
 * same paths as any file's: the kernel writes a dirty range back before it reads that directly.
 */
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "base/shared_file.h"
#include "drv/file.h"

static int create_and_unlink(const char *folder)
{
	char path[PATH_MAX];
	int fd, code;

	if (snprintf(path, sizeof(path), "%s/.vramp-scratch-XXXXXX", folder) >= PATH_MAX)
		return -ENAMETOOLONG;
	fd = mkostemp(path, O_CLOEXEC);
	if (fd < 0)
		return -errno;
	if (!unlink(path))
		return fd;
	code = errno;
	close(fd);
	return -code;
}

/* A descriptor, or a negative errno. */
static int create_nameless(const char *folder)
{
	int fd = open(folder, O_TMPFILE | O_RDWR | O_EXCL | O_CLOEXEC, 0600);

	if (fd >= 0)
		return fd;
	/* File systems and sandboxes have many ways to refuse O_TMPFILE. */
	if (errno == ENOENT || errno == EMFILE || errno == ENFILE)
		return -errno;
	return create_and_unlink(folder);
}

int vramp_file_create(const char *folder, struct vramp_file **created)
{
	struct vramp_file *file;
	char link[32];
	int ret;

	if (created)
		*created = NULL;
	if (!folder || !created)
		return fail(EINVAL, "creating a file needs a folder and a place for the handle");
	file = file_new("a scratch file in ", folder);
	if (!file)
		return fail_no_memory();
	file->creator = getpid();
	file->fd = create_nameless(folder);
	ret = file->fd < 0 ? -file->fd : fstat(file->fd, &file->opened) ? errno : 0;
	if (ret) {
		ret = fail(ret, "cannot create %s: %s%s", file->path, strerror(ret),
			   ret == EMFILE ? "; raise the limit with ulimit -n" : "");
		vramp_file_close(file);
		return ret;
	}
	snprintf(link, sizeof(link), "/proc/self/fd/%d", file->fd);
	file_open_direct(file, link);
	page_cache_open(&file->page_cache, file->fd, 0);
	*created = file;
	return 0;
}

static const char *remedy_for(int code)
{
	if (code == ENOSPC || code == EDQUOT)
		return "; make room there, or choose another folder";
	return code == EFBIG ? "; see ulimit -f" : "";
}

int vramp_file_write(struct vramp_file *file, const void *from, uint64_t offset, uint64_t bytes)
{
	uint64_t end = offset + bytes, known;
	int ret;

	if (!file || (bytes && !from))
		return fail(EINVAL, "writing a file needs the file and its bytes");
	if (!file->creator)
		return fail(EBADF,
			    "%s is open for reading; only a file from vramp_file_create() "
			    "can be written",
			    file->path);
	if (file->creator != getpid())
		return fail(ECHILD,
			    "%s belongs to the process that created it; a forked child "
			    "needs one of its own",
			    file->path);
	if (end < offset || end > INT64_MAX)
		return fail(ERANGE,
			    "%" PRIu64 " bytes at offset %" PRIu64
			    " pass the largest size of a file",
			    bytes, offset);
	if (!bytes)
		return 0;
	ret = shared_file_write(file->fd, from, bytes, offset);
	if (ret)
		return fail(-ret,
			    "cannot write %" PRIu64 " bytes at offset %" PRIu64 " of %s: %s%s",
			    bytes, offset, file->path, strerror(-ret), remedy_for(-ret));
	known = file->bytes;
	while (known < end && !atomic_compare_exchange_weak(&file->bytes, &known, end))
		;
	return 0;
}
