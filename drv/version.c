// SPDX-License-Identifier: MIT
/*
 * No program can put a file's ctime back, but a rename, a link or chmod moves it too. The watch
 * tells those from a write. Where it cannot, a new ctime needs a cause that shows, such as a new
 * name, and samples of the bytes must be as they were.
 */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/vfs.h>
#include <unistd.h>
#include <vramp/common.h>

#include "base/error.h"
#include "base/exact_io.h"
#include "base/numbers.h"
#include "drv/file.h"

#define SAMPLES 16
#define SAMPLE_BYTES 4096
/* The kernel sets the ctime before the new name or count of links shows. */
#define SETTLING_US 50000

#define ZFS_MAGIC 0x2fc12fc1

/* On any other, such as NFS, Lustre or FUSE, another machine may write. */
static bool is_local(int fd)
{
	static const uint32_t kinds[] = {
		EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC,	BTRFS_SUPER_MAGIC,     F2FS_SUPER_MAGIC,
		ZFS_MAGIC,	  TMPFS_MAGIC,		RAMFS_MAGIC,	       HUGETLBFS_MAGIC,
		SQUASHFS_MAGIC,	  EROFS_SUPER_MAGIC_V1, OVERLAYFS_SUPER_MAGIC,
	};
	struct statfs system;

	if (fstatfs(fd, &system))
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		if ((uint32_t)system.f_type == kinds[i])
			return true;
	}
	return false;
}

/* Evenly spread, from the first byte to the last. */
static int take_samples(const struct vramp_file *file, uint64_t file_bytes, uint64_t *hash)
{
	uint64_t last = file_bytes - min_u64(file_bytes, SAMPLE_BYTES);
	struct {
		uint64_t hash;
		char bytes[SAMPLE_BYTES];
	} chain = { 0 };

	for (int i = 0; i < SAMPLES; i++) {
		uint64_t offset = i == SAMPLES - 1 ? last : last / (SAMPLES - 1) * i;
		size_t done;
		int ret = read_up_to(file->fd, chain.bytes, SAMPLE_BYTES, offset, &done);

		if (ret)
			return fail(-ret, "cannot read %s at offset %" PRIu64 ": %s", file->path,
				    offset + done, strerror(-ret));
		chain.hash = vramp_key_from(&chain, sizeof(chain.hash) + done).low;
	}
	*hash = chain.hash;
	return 0;
}

/* The names go first, so that none is newer than the ctime. */
static int look_outside(const struct vramp_file *file, struct stat *status, struct outside *outside)
{
	char link[32], name[PATH_MAX];
	struct stat named;
	bool exists = !stat(file->path, &named);
	ssize_t length;

	snprintf(link, sizeof(link), "/proc/self/fd/%d", file->fd);
	length = readlink(link, name, sizeof(name));
	if (fstat(file->fd, status))
		return fail(errno, "cannot check %s: %m", file->path);
	*outside = (struct outside){
		.name = length > 0 ? vramp_key_from(name, length).low : 0,
		.at_path = exists && named.st_ino == status->st_ino,
		.links = status->st_nlink,
		.mode = status->st_mode,
		.user = status->st_uid,
		.group = status->st_gid,
	};
	return 0;
}

int file_note_version(struct vramp_file *file)
{
	struct version *version = &file->version;
	struct stat status;
	int ret = watch_start(&version->watch, file->fd);

	if (ret == -ENOMEM)
		return fail_no_memory();
	if (ret)
		version->blind = "inotify is not available (see sysctl fs.inotify)";
	else if (!is_local(file->fd))
		version->blind = "its file system does not report every write";
	ret = look_outside(file, &status, &version->outside);
	if (ret)
		return ret;
	version->changed = status.st_ctim;
	return version->blind ? take_samples(file, file->opened.st_size, &version->samples) : 0;
}

static bool differ(struct timespec a, struct timespec b)
{
	return a.tv_sec != b.tv_sec || a.tv_nsec != b.tv_nsec;
}

/* A read lease is refused while the file is open or mapped for writing. Its owner may ask. */
static bool has_writer(int fd)
{
	/* A writer that comes meanwhile has a signal sent to us, and SIGIO would be fatal. */
	if (fcntl(fd, F_SETSIG, SIGURG))
		return false;
	if (fcntl(fd, F_SETLEASE, F_RDLCK))
		return errno == EAGAIN;
	fcntl(fd, F_SETLEASE, F_UNLCK);
	return false;
}

/* Whether something other than a write accounts for a new ctime. */
static bool is_explained(const struct vramp_file *file, enum watch_news news,
			 const struct outside *now)
{
	const struct outside *old = &file->version.outside;

	if (now->links != old->links || now->mode != old->mode || now->user != old->user ||
	    now->group != old->group)
		return true;
	if (file->version.blind || news == WATCH_UNSURE)
		return now->name != old->name || now->at_path != old->at_path;
	/* A rename is no touch, so a writer may have put the time back. */
	return news == WATCH_QUIET || (news == WATCH_TOUCHED && !has_writer(file->fd));
}

static int judge_change(struct vramp_file *file, enum watch_news news)
{
	struct version *version = &file->version;
	uint64_t samples = version->samples;
	struct outside outside = { 0 };
	struct stat status;
	bool explained;
	int ret = look_outside(file, &status, &outside);

	if (ret || !differ(status.st_ctim, version->changed))
		return ret;
	explained = is_explained(file, news, &outside);
	if (!explained) {
		usleep(SETTLING_US);
		ret = look_outside(file, &status, &outside);
		/* A writer that has left meanwhile still counts. */
		news = news == WATCH_TOUCHED ? WATCH_TOUCHED_AND_CLOSED : news;
		explained = !ret && is_explained(file, news, &outside);
	}
	if (!ret && version->blind)
		ret = take_samples(file, status.st_size, &samples);
	if (ret)
		return ret;
	if (samples != version->samples)
		version->verdict = VERSION_WRITTEN;
	else if (!explained)
		version->verdict = VERSION_UNEXPLAINED;
	version->changed = status.st_ctim;
	version->outside = outside;
	return 0;
}

static int judge(struct vramp_file *file, const struct stat *now)
{
	struct version *version = &file->version;
	enum watch_news news = watch_look(&version->watch, file->fd);

	if (news == WATCH_WRITTEN)
		version->verdict = VERSION_WRITTEN;
	/* News is told once, and may be newer than `now`. */
	else if (differ(now->st_ctim, version->changed) ||
		 (news != WATCH_QUIET && version->watch.number))
		return judge_change(file, news);
	return 0;
}

int file_check(struct vramp_file *file)
{
	const struct version *version = &file->version;
	struct stat now;
	bool modified;
	int ret;

	if (file->creator)
		return 0;
	if (fstat(file->fd, &now))
		return fail(errno, "cannot check %s: %m", file->path);
	if (now.st_size != file->opened.st_size)
		return fail(ESTALE,
			    "%s changed from %" PRId64 " to %" PRId64
			    " bytes while it was in use; open it again",
			    file->path, (int64_t)file->opened.st_size, (int64_t)now.st_size);
	modified = differ(now.st_mtim, file->opened.st_mtim);
	watch_lock();
	ret = !modified && version->verdict == VERSION_SOUND ? judge(file, &now) : 0;
	if (modified || version->verdict == VERSION_WRITTEN)
		ret = fail(ESTALE, "%s was modified while it was in use; open it again",
			   file->path);
	else if (version->verdict == VERSION_UNEXPLAINED)
		ret = fail(ESTALE,
			   "%s may have been modified while it was in use: its ctime changed, and "
			   "%s; open it again",
			   file->path, version->blind ?: "a write cannot be ruled out");
	watch_unlock();
	return ret;
}
