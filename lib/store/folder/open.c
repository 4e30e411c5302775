// SPDX-License-Identifier: MIT
/* Finding a store in a folder or making one there, and joining its openers. */
#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>
#include <vramp/cache.h>
#include <xxhash.h>

#include "base/clock.h"
#include "base/exact_io.h"
#include "store/folder/files.h"

#define BOOT_ID_PATH "/proc/sys/kernel/random/boot_id"
#define DEFAULT_BUDGET (64 * GIB)
#define CLEAR_PATIENCE_MS 10000

/* Never 0. Without /proc every boot looks the same, and a torn page is reported as corrupt. */
static int read_boot(uint64_t *boot)
{
	int fd = open(BOOT_ID_PATH, O_RDONLY | O_CLOEXEC);
	char id[36] = { 0 };
	int ret = fd < 0 ? -errno : read_exactly(fd, id, sizeof(id), 0);

	if (fd >= 0)
		close(fd);
	*boot = XXH3_64bits(id, sizeof(id)) | 1;
	/* A passing failure must not look like a reboot, which excuses corrupt pages for good. */
	if (ret == -EMFILE || ret == -ENFILE || ret == -ENOMEM || ret == -EIO)
		return fail(-ret, "cannot read " BOOT_ID_PATH ": %s", strerror(-ret));
	return 0;
}

bool files_lost_power(const struct files *files)
{
	return files->header.boot && files->header.boot != files->boot;
}

static int begin(struct files *files, const char *path)
{
	*files = (struct files){ .path = strdup(path),
				 .folder_fd = -1,
				 .header_fd = -1,
				 .index_fd = -1,
				 .data_fd = -1,
				 .lock_fd = -1 };
	return files->path ? read_boot(&files->boot) : fail_no_memory();
}

static int open_folder(struct files *files)
{
	files->folder_fd = open(files->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (files->folder_fd < 0)
		return fail(errno, "cannot open the store's folder %s: %m", files->path);
	return 0;
}

static int make_folder(const char *path)
{
	int fd, parent;

	if (mkdir(path, 0700))
		return errno == EEXIST ? 0 : -errno;
	/* Its name has to outlast a power loss as well. */
	fd = open(path, O_PATH | O_CLOEXEC);
	parent = fd < 0 ? -1 : openat(fd, "..", O_RDONLY | O_CLOEXEC);
	if (parent >= 0) {
		fsync(parent);
		close(parent);
	}
	if (fd >= 0)
		close(fd);
	return 0;
}

static int make_folders(char *path)
{
	int ret;

	for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
		*slash = '\0';
		ret = make_folder(path);
		*slash = '/';
		if (ret)
			return fail(-ret, "cannot make the folders above %s: %s", path,
				    strerror(-ret));
	}
	ret = make_folder(path);
	return ret ? fail(-ret, "cannot make the store's folder %s: %s", path, strerror(-ret)) : 0;
}

static int open_file(const struct files *files, const char *name, int flags, int *fd)
{
	struct stat status;

	/* Opening a pipe must not block, but under O_NONBLOCK io_uring would refuse to wait. */
	*fd = openat(files->folder_fd, name, flags | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, 0600);
	if (*fd < 0 || fstat(*fd, &status) || fcntl(*fd, F_SETFL, 0))
		return files_fail(files, "open", name, -errno);
	if (!S_ISREG(status.st_mode))
		return fail(EINVAL, "%s/%s is not a regular file", files->path, name);
	return 0;
}

static bool may_precede_a_store(const char *name)
{
	return !strcmp(name, ".") || !strcmp(name, "..") || !strcmp(name, "lost+found") ||
	       !strcmp(name, HEADER_NAME);
}

static int check_empty(const struct files *files)
{
	DIR *folder = opendir(files->path);
	const struct dirent *entry;
	int ret = 0;

	if (!folder)
		return files_fail(files, "list", "", -errno);
	while (!ret && (entry = readdir(folder))) {
		if (!may_precede_a_store(entry->d_name))
			ret = fail(ENOTEMPTY,
				   "%s is not a store, and is not empty either: it holds %s; name "
				   "a new or empty folder",
				   files->path, entry->d_name);
	}
	closedir(folder);
	return ret;
}

static int read_header(struct files *files)
{
	ssize_t got = pread(files->header_fd, &files->header, sizeof(files->header), 0);

	if (got < 0)
		return files_fail(files, "read", HEADER_NAME, -errno);
	return header_check(&files->header, got, files->path);
}

static int take_turn(struct files *files, uint32_t timeout_ms)
{
	int ret = open_file(files, HEADER_NAME, O_RDWR, &files->lock_fd);

	files->patience = (timeout_ms ?: DEFAULT_TIMEOUT_MS) * MILLISECOND;
	ret = ret ?: files_lock(files);
	files->first = !ret && !files_have_others(files);
	return ret;
}

static uint64_t default_budget(const struct files *files)
{
	struct statvfs disk;

	if (fstatvfs(files->folder_fd, &disk) || !disk.f_blocks)
		return DEFAULT_BUDGET;
	return max_u64(min_u64(DEFAULT_BUDGET, (uint64_t)disk.f_bavail * disk.f_frsize / 2), MIB);
}

/* The header comes first, so a making that was cut short leaves a store or an empty header. */
static int make_header(struct files *files, const struct store_options *options)
{
	int ret = check_empty(files);

	if (ret)
		return ret;
	files->header.version = FORMAT_VERSION;
	files->header.budget = options->budget ? options->budget : default_budget(files);
	memcpy(files->header.name_space, options->name_space, strlen(options->name_space));
	ret = files_write_header(files);
	if (ret && ftruncate(files->header_fd, 0))
		unlinkat(files->folder_fd, HEADER_NAME, 0);
	return ret;
}

static bool has_header(const struct files *files)
{
	return !faccessat(files->folder_fd, HEADER_NAME, F_OK, 0);
}

static int take_header(struct files *files, const struct store_options *options)
{
	int ret = has_header(files) ? 0 : check_empty(files);

	if (ret == -ENOTEMPTY && has_header(files))
		ret = 0; /* another opener is making the store */
	if (!ret)
		ret = open_file(files, HEADER_NAME, O_RDWR | O_CREAT, &files->header_fd)
			      ?: take_turn(files, options->timeout_ms);
	if (!ret)
		ret = file_size(files->header_fd) ? read_header(files)
						  : make_header(files, options);
	if (!ret && strcmp(files->header.name_space, options->name_space) != 0)
		ret = fail(EINVAL,
			   "the store in %s holds the namespace \"%.300s\", not \"%.300s\"; give "
			   "each namespace a folder of its own",
			   files->path, files->header.name_space, options->name_space);
	if (!ret && !files->first && files->header.boot != files->boot)
		ret = fail(EBUSY,
			   "the store in %s is open on another machine; give each machine a folder "
			   "of its own, or share a server",
			   files->path);
	return ret;
}

/* A copy may have lost its modes. A folder that is another's, such as a volume, keeps its own. */
static int make_private(const struct files *files)
{
	if (fchmod(files->header_fd, 0600) || fchmod(files->index_fd, 0600) ||
	    fchmod(files->data_fd, 0600) || (fchmod(files->folder_fd, 0700) && errno != EPERM))
		return files_fail(files, "keep other users out of", "", -errno);
	return 0;
}

static int check_options(const struct store_options *options)
{
	if (strlen(options->name_space) > NAMESPACE_MAX)
		return fail(E2BIG, "a folder's namespace has at most %d bytes, not %zu",
			    NAMESPACE_MAX, strlen(options->name_space));
	if (options->budget == VRAMP_NO_BUDGET ||
	    (options->budget && options->budget < SMALLEST_BUDGET))
		return fail(EINVAL, "a folder's budget must be at least %" PRIu64 " bytes",
			    (uint64_t)SMALLEST_BUDGET);
	return 0;
}

static int take_pages(struct files *files)
{
	int ret = open_file(files, INDEX_NAME, O_RDWR | O_CREAT, &files->index_fd)
			  ?: open_file(files, DATA_NAME, O_RDWR | O_CREAT, &files->data_fd);

	ret = ret ?: make_private(files);
	if (ret)
		return ret;
	files_lock_data(files);
	if (!files->first)
		return 0;
	unlinkat(files->folder_fd, NEW_INDEX_NAME, 0);
	return fsync(files->folder_fd) ? files_fail(files, "flush", "", -errno) : 0;
}

int files_open_to_write(struct files *files, const struct store_options *options)
{
	int ret = begin(files, options->location) ?: check_options(options);

	ret = ret ?: make_folders(files->path) ?: open_folder(files);
	return ret ?: take_header(files, options) ?: take_pages(files);
}

static int open_if_there(const struct files *files, const char *name, int *fd)
{
	int ret = open_file(files, name, O_RDONLY, fd);

	return ret == -ENOENT ? 0 : ret;
}

static int find_header(struct files *files, const char *path)
{
	int ret = begin(files, path) ?: open_folder(files);

	ret = ret ?: open_if_there(files, HEADER_NAME, &files->header_fd);
	if (!ret && !file_size(files->header_fd))
		ret = fail(ENOENT, "%s is not a store: it has no " HEADER_NAME " header", path);
	return ret ? ret : read_header(files);
}

int files_open_to_clear(struct files *files, const char *path)
{
	int ret = find_header(files, path) ?: take_turn(files, CLEAR_PATIENCE_MS);

	if (!ret && !files->first)
		ret = fail(EBUSY, "the store in %s has a writer; close that cache first", path);
	return ret ?: take_pages(files);
}

int files_open_to_read(struct files *files, const char *path)
{
	int ret = find_header(files, path) ?: open_if_there(files, INDEX_NAME, &files->index_fd);

	return ret ?: open_if_there(files, DATA_NAME, &files->data_fd);
}

void files_close(struct files *files)
{
	const int fds[] = { files->lock_fd, files->data_fd, files->index_fd, files->header_fd,
			    files->folder_fd };

	files_unlock(files);
	for (size_t i = 0; i < ARRAY_SIZE(fds); i++) {
		if (fds[i] >= 0)
			close(fds[i]);
	}
	free(files->deaths);
	free(files->path);
}
