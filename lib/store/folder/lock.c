// SPDX-License-Identifier: MIT
/*
 * Who has a folder open, by the kernel's locks: on one byte for each opener, at its id.
 *
 * A lock lasts while any descriptor of its open file does, so a forked child keeps it after its
 * parent was killed. A mapping that children do not get cannot hold it either: on overlayfs that
 * refers to another file. So a thread with a descriptor table of its own holds the lock that says
 * that an opener is alive, and its other locks count only while that one does.
 */
#include <fcntl.h>
#include <inttypes.h>
#include <linux/close_range.h>
#include <linux/magic.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/thread.h"
#include "store/folder/files.h"

/* Where each kind of lock begins. The last is on the data file, and the rest on the header. */
#define IDS (UINT64_C(1) << COUNT_BITS)
#define ALIVE (1 * IDS)
#define JOINED (2 * IDS)
#define TURN (3 * IDS)
#define WRITING (1 * IDS)

#define PAUSE_US 1000
/* For a writer that has been killed to be gone, and for its last writes to reach the disk. */
#define EXIT_PATIENCE (100 * MILLISECOND)
#define WRITE_PATIENCE SECOND

/* A length of 0 has no end. */
static int set_lock(int fd, short type, uint64_t start, uint64_t length)
{
	struct flock lock = { .l_type = type, .l_start = start, .l_len = length };

	return fcntl(fd, F_OFD_SETLK, &lock) ? -errno : 0;
}

/* Whether another open file has a lock there, and where. If the kernel cannot tell, it has. */
static bool find_lock(int fd, uint64_t start, uint64_t length, uint64_t *found)
{
	struct flock lock = { .l_type = F_WRLCK, .l_start = start, .l_len = length };

	fcntl(fd, F_OFD_GETLK, &lock);
	*found = max_u64(lock.l_start, start);
	return lock.l_type != F_UNLCK;
}

static bool is_locked(int fd, uint64_t start, uint64_t length)
{
	uint64_t found;

	return find_lock(fd, start, length, &found);
}

bool files_have_writer(const struct files *files)
{
	return is_locked(files->header_fd, ALIVE, IDS);
}

bool opener_is_alive(const struct files *files, uint64_t id)
{
	return files->exclusive ? id == files->id : is_locked(files->header_fd, ALIVE + id, 1);
}

/* A dying process's last calls hold its locks for a moment. After that an idle child does. */
static bool is_long_dead(struct files *files, uint64_t id)
{
	if (opener_is_alive(files, id))
		return false;
	for (size_t i = 0; i < files->death_count; i++) {
		if (files->deaths[i].id == id)
			return clock_now() >= files->deaths[i].seen_at + WRITE_PATIENCE;
	}
	(void)array_append(files->deaths, files->death_count, files->death_capacity,
			   ((struct death){ id, clock_now() }));
	return false;
}

bool opener_has_gone(struct files *files, uint64_t id)
{
	return is_locked(files->data_fd, WRITING + id, 1) ? is_long_dead(files, id)
							  : !opener_is_alive(files, id);
}

/* The kernel names any one lock of a range, so those that do not count are passed lowest first. */
static bool another_has(struct files *files, uint64_t kind)
{
	uint64_t from = kind, to = kind + IDS, found;

	while (!files->exclusive && from < kind + IDS) {
		if (from == to || !find_lock(files->header_fd, from, to - from, &found)) {
			from = to + 1;
			to = kind + IDS;
		} else if (kind == TURN ? !is_long_dead(files, found - kind)
					: opener_is_alive(files, found - kind)) {
			return true;
		} else {
			to = found;
		}
	}
	return false;
}

/* One lock for all would be stuck with a dead opener's child. So each sets its own, and looks. */
bool files_try_turn(struct files *files)
{
	if (files->exclusive)
		return true;
	if (another_has(files, TURN) || set_lock(files->header_fd, F_RDLCK, TURN + files->id, 1))
		return false;
	if (!another_has(files, TURN))
		return true;
	files_end_turn(files);
	return false;
}

void files_end_turn(const struct files *files)
{
	if (!files->exclusive)
		set_lock(files->header_fd, F_UNLCK, TURN + files->id, 1);
}

int files_fail_turn(const struct files *files, uint64_t patience)
{
	return fail(ETIMEDOUT,
		    "another process has been changing the index of %s for %" PRIu64
		    " ms; if it is stopped, continue it or kill it",
		    files->path, patience / MILLISECOND);
}

int files_await_turn(struct files *files)
{
	uint64_t deadline = clock_now() + files->patience;

	while (!files_try_turn(files)) {
		if (clock_now() >= deadline)
			return files_fail_turn(files, files->patience);
		usleep(PAUSE_US);
	}
	return 0;
}

bool files_have_others(struct files *files)
{
	return another_has(files, JOINED);
}

void files_lock_data(const struct files *files)
{
	uint64_t deadline = clock_now() + WRITE_PATIENCE;

	while (files->first && is_locked(files->data_fd, 0, 0) && clock_now() < deadline)
		usleep(PAUSE_US);
	set_lock(files->data_fd, F_RDLCK, WRITING + files->id, 1);
}

static void await(sem_t *event)
{
	while (sem_wait(event))
		;
}

/* Before Linux 5.9 the table stays shared: the lock holds, but a child can outlast its owner. */
static void *hold(void *argument)
{
	struct files *files = argument;
	int fd = files->lock_fd;

	if (!syscall(SYS_close_range, fd + 1, ~0U, CLOSE_RANGE_UNSHARE)) {
		files->lock_fd = -1; /* the shared table needs it no more */
		if (fd)
			syscall(SYS_close_range, 0, fd - 1, 0);
	}
	sem_post(&files->lock_held);
	await(&files->lock_released);
	set_lock(fd, F_UNLCK, 0, 0);
	return NULL;
}

/* There a lock costs a round trip, and another machine's writes are not seen at once. */
static bool is_on_network(const struct files *files)
{
	static const uint32_t kinds[] = {
		NFS_SUPER_MAGIC,   SMB_SUPER_MAGIC, AFS_FS_MAGIC,
		OCFS2_SUPER_MAGIC, 0xff534d42, /* CIFS */
		0xfe534d42,		       /* SMB 2 */
		0x00c36400,		       /* Ceph */
		0x0bd00bd0,		       /* Lustre */
		0x47504653,		       /* GPFS */
		0x19830326,		       /* BeeGFS */
		0x01161970,		       /* GFS2 */
	};
	struct statfs system = { 0 };

	fstatfs(files->folder_fd, &system);
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		if ((uint32_t)system.f_type == kinds[i])
			return true;
	}
	return false;
}

/* Releases before format 3 lock the whole header, as an exclusive opener does. */
static int come_alive(struct files *files)
{
	uint64_t deadline = clock_now() + EXIT_PATIENCE;
	int ret;

	while ((ret = files->exclusive ? set_lock(files->lock_fd, F_WRLCK, 0, 0)
				       : set_lock(files->lock_fd, F_WRLCK, ALIVE + files->id, 1))) {
		if (ret != -EAGAIN && ret != -EACCES)
			return files_fail(files, "lock", HEADER_NAME, ret);
		if (clock_now() >= deadline)
			return fail(EBUSY, "the store in %s has a writer that cannot share it, %s",
				    files->path,
				    files->exclusive
					    ? "being on a network file system; use a local disk"
					    : "such as an earlier release; close that cache first");
		usleep(PAUSE_US);
	}
	return 0;
}

static int stay_alive(struct files *files)
{
	int fd = files->lock_fd, ret;

	sem_init(&files->lock_held, 0, 0);
	sem_init(&files->lock_released, 0, 0);
	ret = thread_start(&files->lock_holder, "vramp-lock", hold, files);
	if (ret)
		return ret;
	await(&files->lock_held);
	files->locked = true;
	if (files->lock_fd < 0)
		close(fd);
	return 0;
}

int files_lock(struct files *files)
{
	const uint64_t unique[] = { clock_unix(), clock_now(), getpid(), (uintptr_t)files };
	int ret;

	files->id = LOW_BITS(XXH3_64bits(unique, sizeof(unique)), COUNT_BITS) ?: 1;
	files->exclusive = is_on_network(files);
	ret = come_alive(files) ?: stay_alive(files) ?: files_await_turn(files);
	if (ret || files->exclusive)
		return ret;
	ret = set_lock(files->header_fd, F_RDLCK, JOINED + files->id, 1);
	return ret ? files_fail(files, "lock", HEADER_NAME, ret) : 0;
}

void files_leave(const struct files *files)
{
	set_lock(files->header_fd, F_UNLCK, 0, 0);
}

void files_unlock(struct files *files)
{
	if (!files->locked)
		return;
	if (files->data_fd >= 0)
		set_lock(files->data_fd, F_UNLCK, 0, 0);
	files_leave(files);
	sem_post(&files->lock_released);
	pthread_join(files->lock_holder, NULL);
	sem_destroy(&files->lock_held);
	sem_destroy(&files->lock_released);
}
