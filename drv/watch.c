// SPDX-License-Identifier: MIT
/*
 * A user has 128 inotify instances for all programs, and a model may have more shards than that. So
 * a process shares one among its files, and closes it with the last of them.
 */
#include "drv/watch.h"

#include <errno.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/inotify.h>
#include <unistd.h>

#define BUCKETS 256

static struct {
	pthread_mutex_t lock; /* guards the rest, and every struct watch */
	int fd;
	size_t count;
	LIST_HEAD(, watch) watches[BUCKETS]; /* by number; a parent's are not listed in its child */
	uint64_t overflows, forks;
} shared = { .lock = PTHREAD_MUTEX_INITIALIZER, .fd = -1 };

void watch_lock(void)
{
	pthread_mutex_lock(&shared.lock);
}

void watch_unlock(void)
{
	pthread_mutex_unlock(&shared.lock);
}

static void close_if_unused(void)
{
	if (shared.count || shared.fd < 0)
		return;
	close(shared.fd);
	shared.fd = -1;
}

/* A child that read the queue would take its parent's events. */
static void leave_to_parent(void)
{
	shared.forks++;
	shared.count = 0;
	memset(shared.watches, 0, sizeof(shared.watches));
	close_if_unused();
	watch_unlock();
}

static void prepare_for_forks(void)
{
	pthread_atfork(watch_lock, watch_unlock, leave_to_parent);
}

/* Tells the watches of that number. False if there are none. */
static bool tell(int number, uint32_t events)
{
	struct watch *watch;
	bool found = false;

	LIST_FOREACH(watch, &shared.watches[(unsigned int)number % BUCKETS], link) {
		if (watch->number == number) {
			watch->events |= events;
			found = true;
		}
	}
	return found;
}

static void take_events(void)
{
	struct inotify_event event;
	char events[1024];
	ssize_t bytes;

	while ((bytes = read(shared.fd, events, sizeof(events))) > 0) {
		for (size_t at = 0; at < (size_t)bytes; at += sizeof(event) + event.len) {
			memcpy(&event, events + at, sizeof(event));
			shared.overflows += !!(event.mask & IN_Q_OVERFLOW);
			tell(event.wd, event.mask);
		}
	}
}

static int start(struct watch *watch, int fd)
{
	char path[32];
	int number;

	*watch = (struct watch){ 0 };
	if (shared.fd < 0)
		shared.fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
	if (shared.fd < 0)
		return -errno;
	/* The file's own path may lead elsewhere by now. */
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	number = inotify_add_watch(shared.fd, path, IN_MODIFY | IN_ATTRIB | IN_CLOSE_WRITE);
	if (number < 0)
		return -errno;
	take_events();
	*watch = (struct watch){ number, .overflows = shared.overflows, .forks = shared.forks };
	LIST_INSERT_HEAD(&shared.watches[number % BUCKETS], watch, link);
	shared.count++;
	return 0;
}

int watch_start(struct watch *watch, int fd)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	int ret;

	pthread_once(&once, prepare_for_forks);
	watch_lock();
	ret = start(watch, fd);
	close_if_unused();
	watch_unlock();
	return ret;
}

void watch_stop(struct watch *watch)
{
	if (!watch->number || watch->forks != shared.forks)
		return;
	watch_lock();
	LIST_REMOVE(watch, link);
	shared.count--;
	if (!tell(watch->number, 0))
		inotify_rm_watch(shared.fd, watch->number);
	close_if_unused();
	watch_unlock();
}

enum watch_news watch_look(struct watch *watch, int fd)
{
	bool inherited = watch->forks != shared.forks;
	uint32_t events;

	if (!watch->number)
		return WATCH_UNSURE;
	if (!inherited)
		take_events();
	events = watch->events;
	if (events & IN_MODIFY)
		return WATCH_WRITTEN;
	watch->events = 0;
	if (inherited) {
		start(watch, fd);
		close_if_unused();
	}
	if (inherited || watch->overflows != shared.overflows) {
		watch->overflows = shared.overflows;
		return WATCH_UNSURE;
	}
	if (!(events & IN_ATTRIB))
		return WATCH_QUIET;
	return events & IN_CLOSE_WRITE ? WATCH_TOUCHED_AND_CLOSED : WATCH_TOUCHED;
}
