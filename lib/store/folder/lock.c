// SPDX-License-Identifier: MIT
/*
 * A lock lasts while any descriptor of its open file does, so a forked child would keep it after
 * its parent was killed. A mapping that children do not get cannot hold it either: on overlayfs
 * that refers to another file. So a thread with a descriptor table of its own holds it.
 */
#include <fcntl.h>
#include <linux/close_range.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/thread.h"
#include "store/folder/files.h"

#define PAUSE_US 2000
/* For a writer that has been killed to be gone, and for its last writes to reach the disk. */
#define EXIT_PATIENCE (100 * MILLISECOND)
#define WRITE_PATIENCE SECOND

/* With no message: -EBUSY if another still has it after so many nanoseconds, or fcntl()'s error. */
static int lock(int fd, uint64_t patience)
{
	struct flock whole = { .l_type = F_WRLCK, .l_whence = SEEK_SET };
	uint64_t deadline = clock_now() + patience;

	while (fcntl(fd, F_OFD_SETLK, &whole)) {
		if (errno != EAGAIN && errno != EACCES)
			return -errno;
		if (clock_now() >= deadline)
			return -EBUSY;
		usleep(PAUSE_US);
	}
	return 0;
}

static void unlock(int fd)
{
	fcntl(fd, F_OFD_SETLK, &(struct flock){ .l_type = F_UNLCK, .l_whence = SEEK_SET });
}

bool files_have_writer(const struct files *files)
{
	struct flock whole = { .l_type = F_RDLCK, .l_whence = SEEK_SET };

	return !fcntl(files->header_fd, F_OFD_GETLK, &whole) && whole.l_type != F_UNLCK;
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
	unlock(fd);
	return NULL;
}

int files_lock(struct files *files, const char *remedy)
{
	int fd = files->lock_fd, ret = lock(fd, EXIT_PATIENCE);

	if (ret == -EBUSY)
		return fail(EBUSY, "the store in %s has a writer already; %s", files->path, remedy);
	if (ret)
		return files_fail(files, "lock", HEADER_NAME, ret);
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

/* They hold this lock until they have landed. One that is held for longer is an idle child's. */
void files_lock_data(const struct files *files)
{
	lock(files->data_fd, WRITE_PATIENCE);
}

void files_unlock(struct files *files)
{
	if (!files->locked)
		return;
	if (files->data_fd >= 0)
		unlock(files->data_fd);
	sem_post(&files->lock_released);
	pthread_join(files->lock_holder, NULL);
	sem_destroy(&files->lock_held);
	sem_destroy(&files->lock_released);
}
