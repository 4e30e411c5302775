// SPDX-License-Identifier: MIT
/* New threads and descriptors: failing them, and counting the threads that are alive. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <liburing.h>
#include <pthread.h>
#include <stdarg.h>

#include "tests/sweep/fault.h"

#define REFUSED(call) fault_strikes(FAULT_HANDLE, call, EMFILE)

static _Atomic int64_t threads;

int64_t live_threads(void)
{
	return threads;
}

WRAP(int, pthread_create, pthread_t *thread, const pthread_attr_t *attributes,
     void *(*function)(void *), void *argument)
{
	int ret = fault_strikes(FAULT_HANDLE, "pthread_create", EAGAIN)
			  ? EAGAIN
			  : real_pthread_create(thread, attributes, function, argument);

	threads += !ret;
	return ret;
}

WRAP(int, pthread_join, pthread_t thread, void **result)
{
	threads--;
	return real_pthread_join(thread, result);
}

static mode_t mode_for(int flags, va_list rest)
{
	return flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, mode_t) : 0;
}

WRAP64(int, open, const char *path, int flags, ...)
{
	va_list rest;
	mode_t mode;

	va_start(rest, flags);
	mode = mode_for(flags, rest);
	va_end(rest);
	return REFUSED("open") ? -1 : real_open(path, flags, mode);
}

WRAP64(int, openat, int folder, const char *path, int flags, ...)
{
	va_list rest;
	mode_t mode;

	va_start(rest, flags);
	mode = mode_for(flags, rest);
	va_end(rest);
	return REFUSED("openat") ? -1 : real_openat(folder, path, flags, mode);
}

WRAP(DIR *, opendir, const char *path)
{
	return REFUSED("opendir") ? NULL : real_opendir(path);
}

WRAP64(int, scandir, const char *path, struct dirent ***entries, void *filter, void *compare)
{
	if (REFUSED("scandir") || fault_strikes(FAULT_MEMORY, "scandir", ENOMEM))
		return -1;
	return real_scandir(path, entries, filter, compare);
}

WRAP(int, eventfd, unsigned int count, int flags)
{
	return REFUSED("eventfd") ? -1 : real_eventfd(count, flags);
}

WRAP(int, io_uring_queue_init, unsigned int entries, struct io_uring *ring, unsigned int flags)
{
	return REFUSED("io_uring_setup") ? -EMFILE : real_io_uring_queue_init(entries, ring, flags);
}
