// SPDX-License-Identifier: MIT
#include "store/folder/files.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/array.h"
#include "base/exact_io.h"

#define SLOTS_PER_READ 1024

int files_fail(const struct files *files, const char *verb, const char *name, int error)
{
	bool full = error == -ENOSPC || error == -EDQUOT || error == -EFBIG;

	return fail(full ? ENOSPC : -error, "cannot %s %s/%s: %s%s", verb, files->path, name,
		    strerror(-error),
		    full ? "; free some of the disk, forget pages or lower the store's budget"
			 : "");
}

uint64_t file_size(int fd)
{
	struct stat status;

	return fd < 0 || fstat(fd, &status) ? 0 : status.st_size;
}

/* A newer tmpfs accepts O_DIRECT, but its files are the page cache all the same. */
int files_set_direct(const struct files *files, bool direct)
{
	struct statfs system;

	if (direct && !fstatfs(files->data_fd, &system) && system.f_type == TMPFS_MAGIC)
		return -ENOTSUP;
	return fcntl(files->data_fd, F_SETFL, direct ? O_DIRECT : 0) ? -errno : 0;
}

int files_read_data(const struct files *files, char *to, size_t bytes, uint64_t offset)
{
	int ret = read_exactly(files->data_fd, to, bytes, offset);

	if (refuses_direct(ret) && !files_set_direct(files, false))
		ret = read_exactly(files->data_fd, to, bytes, offset);
	return ret;
}

int files_write_data(const struct files *files, const char *from, size_t bytes, uint64_t offset)
{
	int ret = write_exactly(files->data_fd, from, bytes, offset);

	if (refuses_direct(ret) && !files_set_direct(files, false))
		ret = write_exactly(files->data_fd, from, bytes, offset);
	return ret;
}

static int write_durably(int fd, const void *from, size_t bytes)
{
	int ret = write_exactly(fd, from, bytes, 0);

	return !ret && fdatasync(fd) ? -errno : ret;
}

int files_write_header(struct files *files)
{
	int ret = write_durably(files->header_fd, &files->header, header_seal(&files->header));

	return ret ? files_fail(files, "write", HEADER_NAME, ret) : 0;
}

int files_read_slot(const struct files *files, uint32_t slot, struct sealed_record *sealed)
{
	int ret = read_exactly(files->index_fd, sealed, RECORD_BYTES, slot * RECORD_BYTES);

	if (ret == -ENODATA)
		*sealed = (struct sealed_record){ 0 };
	return ret && ret != -ENODATA ? files_fail(files, "read", INDEX_NAME, ret) : ret;
}

int files_count_slots(const struct files *files, uint32_t *slots)
{
	uint64_t count = file_size(files->index_fd) / RECORD_BYTES;

	*slots = count;
	if (count <= MOST_SLOTS)
		return 0;
	return fail(EBADMSG, "%s/" INDEX_NAME " is damaged: it is over the limit of %u records",
		    files->path, MOST_SLOTS);
}

int files_read_slots(const struct files *files, uint32_t first, uint32_t end, slot_visitor *visit,
		     void *context)
{
	SCOPED_ARRAYS(arrays);
	struct sealed_record *sealed = arrays_add(&arrays, SLOTS_PER_READ, RECORD_BYTES);
	int ret = arrays.error;

	for (; !ret && first < end; first += SLOTS_PER_READ) {
		size_t count = min_u64(SLOTS_PER_READ, end - first);

		ret = read_exactly(files->index_fd, sealed, count * RECORD_BYTES,
				   first * RECORD_BYTES);
		if (ret)
			return files_fail(files, "read", INDEX_NAME, ret);
		for (size_t i = 0; !ret && i < count; i++)
			ret = visit(context, first + i, &sealed[i]);
	}
	return ret;
}

int files_write_slot(const struct files *files, uint32_t slot, const struct sealed_record *sealed)
{
	int ret = write_exactly(files->index_fd, sealed, RECORD_BYTES, slot * RECORD_BYTES);

	return ret ? files_fail(files, "write", INDEX_NAME, ret) : 0;
}

int files_replace_index(struct files *files, const struct sealed_record *records, size_t count)
{
	int folder = files->folder_fd;
	int fd = openat(folder, NEW_INDEX_NAME, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	int ret;

	if (fd < 0)
		return files_fail(files, "make", NEW_INDEX_NAME, -errno);
	ret = write_durably(fd, records, count * RECORD_BYTES);
	if (!ret && renameat(folder, NEW_INDEX_NAME, folder, INDEX_NAME))
		ret = -errno;
	if (ret) {
		close(fd);
		unlinkat(folder, NEW_INDEX_NAME, 0);
		return files_fail(files, "write", NEW_INDEX_NAME, ret);
	}
	close(files->index_fd);
	files->index_fd = fd;
	return fsync(folder) ? files_fail(files, "flush", "", -errno) : 0;
}

int files_overwrite_index(const struct files *files, const struct sealed_record *records,
			  size_t count)
{
	int ret = ftruncate(files->index_fd, (off_t)(count * RECORD_BYTES))
			  ? -errno
			  : write_durably(files->index_fd, records, count * RECORD_BYTES);

	return ret ? files_fail(files, "write", INDEX_NAME, ret) : 0;
}

int files_truncate(const struct files *files, uint64_t blocks)
{
	if (ftruncate(files->data_fd, (off_t)(blocks * STORE_BLOCK)))
		return files_fail(files, "resize", DATA_NAME, -errno);
	return 0;
}

int files_truncate_index(const struct files *files, uint64_t slots)
{
	if (ftruncate(files->index_fd, (off_t)(slots * RECORD_BYTES)))
		return files_fail(files, "resize", INDEX_NAME, -errno);
	return 0;
}

/* Direct writes that extend a file run one at a time, and a full disk is best met before them. */
int files_grow(const struct files *files, uint64_t from, uint64_t to)
{
	int error;

	if (!fallocate(files->data_fd, 0, (off_t)(from * STORE_BLOCK),
		       (off_t)((to - from) * STORE_BLOCK)))
		return 0;
	error = -errno;
	if (error == -ENOTSUP)
		return files_truncate(files, to);
	files_truncate(files, from);
	return files_fail(files, "grow", DATA_NAME, error);
}

int files_sync(const struct files *files)
{
	if (fdatasync(files->data_fd))
		return files_fail(files, "flush", DATA_NAME, -errno);
	return fdatasync(files->index_fd) ? files_fail(files, "flush", INDEX_NAME, -errno) : 0;
}
