// SPDX-License-Identifier: MIT
/*
 * A lock lasts while any descriptor of its open file does, so a forked child would keep it after
 * its parent was killed. A mapping that children do not get cannot hold it either: on overlayfs
 * that refers to another file. So a thread with a descriptor table of its own holds it.
 */
#include "store/folder/lock.h"

#include <fcntl.h>
#include <linux/close_range.h>
#include <semaphore.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/thread.h"

#define PAUSE_US 2000

struct lock {
	int fd;
	bool private; /* only the thread's table has `fd` */
	pthread_t thread;
	sem_t held, released;
};

int file_lock(int fd, uint64_t patience)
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

void file_unlock(int fd)
{
	fcntl(fd, F_OFD_SETLK, &(struct flock){ .l_type = F_UNLCK, .l_whence = SEEK_SET });
}

bool file_is_locked(int fd)
{
	struct flock whole = { .l_type = F_RDLCK, .l_whence = SEEK_SET };

	return !fcntl(fd, F_OFD_GETLK, &whole) && whole.l_type != F_UNLCK;
}

static void await(sem_t *event)
{
	while (sem_wait(event))
		;
}

/* Before Linux 5.9 the table stays shared: the lock holds, but a child can outlast its owner. */
static void *hold(void *argument)
{
	struct lock *lock = argument;

	lock->private = !syscall(SYS_close_range, lock->fd + 1, ~0U, CLOSE_RANGE_UNSHARE);
	if (lock->private && lock->fd)
		syscall(SYS_close_range, 0, lock->fd - 1, 0);
	sem_post(&lock->held);
	await(&lock->released);
	file_unlock(lock->fd);
	return NULL;
}

int lock_hold(int fd, struct lock **result)
{
	struct lock *lock = malloc(sizeof(*lock));
	int ret = lock ? 0 : fail_no_memory();

	if (lock) {
		lock->fd = fd;
		sem_init(&lock->held, 0, 0);
		sem_init(&lock->released, 0, 0);
		ret = thread_start(&lock->thread, "vramp-lock", hold, lock);
	}
	if (ret) {
		free(lock);
		close(fd);
		return ret;
	}
	await(&lock->held);
	if (lock->private)
		close(fd);
	*result = lock;
	return 0;
}

void lock_release(struct lock *lock)
{
	if (!lock)
		return;
	sem_post(&lock->released);
	pthread_join(lock->thread, NULL);
	if (!lock->private)
		close(lock->fd);
	sem_destroy(&lock->held);
	sem_destroy(&lock->released);
	free(lock);
}
