// SPDX-License-Identifier: MIT
/*
 * A pid means nothing in another namespace, so life is told by locks, which the kernel drops at
 * death. A process's lock is not inherited and names its holder, but is lost whenever that process
 * closes the file, as it does in reading its own status. The description's lock bridges the time
 * until the next write takes the first again; alone it proves little, since a child inherits it.
 */
#include "base/status_file.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/numbers.h"
#include "base/shared_file.h"

#define PROCESS_BYTE 0
#define DESCRIPTION_BYTE 1
#define SILENCE (12 * STATUS_INTERVAL)
/* So long a dead cache stays in view. */
#define DEAD_KEPT_FOR (600 * SECOND)
#define READ_ATTEMPTS 20

const char *status_folder(void)
{
	return secure_getenv("VRAMP_STATUS_DIR") ?: "/dev/shm";
}

static int lock_byte(int fd, int command, off_t byte, struct flock *lock)
{
	*lock = (struct flock){ .l_type = F_WRLCK, .l_start = byte, .l_len = 1 };
	return fcntl(fd, command, lock);
}

static bool is_locked(int fd, off_t byte, uint32_t *pid)
{
	struct flock lock;

	if (lock_byte(fd, F_OFD_GETLK, byte, &lock) || lock.l_type == F_UNLCK)
		return false;
	*pid = lock.l_pid > 0 ? lock.l_pid : 0;
	return true;
}

enum vramp_status_state status_file_state(int fd, uint64_t updated_unix_ns, uint32_t *pid)
{
	bool silent = clock_unix() > updated_unix_ns + SILENCE;

	*pid = 0;
	if (is_locked(fd, PROCESS_BYTE, pid))
		return silent ? VRAMP_STATUS_SILENT : VRAMP_STATUS_RUNNING;
	return !silent && is_locked(fd, DESCRIPTION_BYTE, pid) ? VRAMP_STATUS_RUNNING
							       : VRAMP_STATUS_DEAD;
}

int status_file_open(int folder, const char *name)
{
	struct stat status;
	int fd;

	if (fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW))
		return -errno;
	if (!S_ISREG(status.st_mode))
		return -EINVAL;
	fd = openat(folder, name, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY);
	return fd < 0 ? -errno : fd;
}

static void remove_if_long_dead(int folder, const char *name)
{
	struct stat status;
	uint32_t pid;
	int fd;

	if (fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) || status.st_uid != geteuid() ||
	    clock_unix() < status.st_mtime * SECOND + DEAD_KEPT_FOR)
		return;
	fd = status_file_open(folder, name);
	if (fd < 0)
		return;
	if (status_file_state(fd, 0, &pid) == VRAMP_STATUS_DEAD)
		unlinkat(folder, name, 0);
	close(fd);
}

static void sweep(const char *path)
{
	DIR *folder = opendir(path);

	if (!folder)
		return;
	for (const struct dirent *entry; (entry = readdir(folder));) {
		if (!strncmp(entry->d_name, STATUS_PREFIX, strlen(STATUS_PREFIX)))
			remove_if_long_dead(dirfd(folder), entry->d_name);
	}
	closedir(folder);
}

static int create(const struct status_file *file)
{
	int fd = shared_file_create(file->folder, file->name);
	struct flock lock;

	if (fd >= 0) {
		fchmod(fd, 0640);
		lock_byte(fd, F_OFD_SETLK, DESCRIPTION_BYTE, &lock);
	}
	return fd;
}

int status_file_create(struct status_file *file)
{
	uint64_t identity[] = { getpid(), (uintptr_t)file, clock_unix() };

	sweep(status_folder());
	snprintf(file->name, sizeof(file->name), STATUS_PREFIX "%016" PRIx64,
		 vramp_key_from(identity, sizeof(identity)).low);
	file->folder = open(status_folder(), O_PATH | O_DIRECTORY | O_CLOEXEC);
	file->fd = file->folder < 0 ? -errno : create(file);
	if (file->fd < 0) {
		if (file->folder >= 0)
			close(file->folder);
		return fail(-file->fd, "cannot create a file in %s: %s", status_folder(),
			    strerror(-file->fd));
	}
	return 0;
}

static uint64_t checksum(const struct status_record *record)
{
	return vramp_key_from(record->name, record->bytes - offsetof(struct status_record, name))
		.low;
}

/* systemd, for one, deletes a user's files in /dev/shm at logout. */
static void restore_if_deleted(struct status_file *file)
{
	struct stat status;
	int fd = fstat(file->fd, &status) || status.st_nlink ? -1 : create(file);

	if (fd < 0)
		return;
	close(file->fd);
	file->fd = fd;
}

int status_file_write(struct status_file *file, struct status_record *record)
{
	struct flock lock;
	int ret;

	memcpy(record->magic, STATUS_MAGIC, sizeof(record->magic));
	record->version = STATUS_VERSION;
	record->bytes = sizeof(*record);
	record->updated_unix_ns = clock_unix();
	record->checksum = checksum(record);
	restore_if_deleted(file);
	lock_byte(file->fd, F_SETLK, PROCESS_BYTE, &lock);
	ret = shared_file_write(file->fd, record, sizeof(*record), 0);
	return ret ? fail(-ret, "cannot write in %s: %s", status_folder(), strerror(-ret)) : 0;
}

void status_file_remove(const struct status_file *file)
{
	unlinkat(file->folder, file->name, 0);
	close(file->fd);
	close(file->folder);
}

#define terminate(text) ((text)[sizeof(text) - 1] = '\0')

static void make_safe(struct status_record *record)
{
	terminate(record->name);
	terminate(record->program);
	terminate(record->device);
	terminate(record->device_description);
	terminate(record->device_uuid);
	terminate(record->oldest_lease_owner);
	record->owner_count = min_u64(record->owner_count, VRAMP_STATUS_MAX_OWNERS);
	for (uint32_t i = 0; i < record->owner_count; i++)
		terminate(record->owners[i].name);
}

int status_file_read(int fd, struct status_record *record)
{
	for (int attempt = 0; attempt < READ_ATTEMPTS; attempt++) {
		union {
			char bytes[STATUS_MOST_BYTES];
			struct status_record record;
		} read = { 0 };
		ssize_t bytes = pread(fd, &read, sizeof(read), 0);

		if (bytes <= 0)
			return bytes ? fail(errno, "%m") : -ENODATA;
		if (memcmp(read.record.magic, STATUS_MAGIC, sizeof(read.record.magic)) != 0)
			return fail(EBADMSG, "it is not a vramp status file");
		if (read.record.version > STATUS_VERSION)
			return fail(ENOTSUP, "it has version %u, and this release reads up to %d",
				    read.record.version, STATUS_VERSION);
		if (bytes >= read.record.bytes &&
		    read.record.bytes >= offsetof(struct status_record, stats) &&
		    read.record.checksum == checksum(&read.record)) {
			memset(record, 0, sizeof(*record));
			memcpy(record, &read.record, min_u64(read.record.bytes, sizeof(*record)));
			make_safe(record);
			return 0;
		}
	}
	return fail(EBADMSG, "it is damaged");
}
