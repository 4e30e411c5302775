// SPDX-License-Identifier: MIT
/*
 * A user has 128 inotify instances for all programs, and a model may have more shards than that. So
 * a process shares one among its files, and closes it with the last of them.
 */
#include "drv/watch.h"

#include <errno.h>
#include <pthread.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>
#include <unistd.h>

/* The kernel gives a file one number, however often it is opened. */
struct watched {
	int number;
	unsigned int forks; /* as they stood when it was made */
	size_t users;
	struct watch_counts counts;
};

static struct {
	pthread_mutex_t lock; /* guards the rest, and every struct watched */
	int fd;
	void *files; /* a tree, by number */
	uint64_t overflows;
	unsigned int forks;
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
	if (shared.files || shared.fd < 0)
		return;
	close(shared.fd);
	shared.fd = -1;
}

/* A child that read the queue would take its parent's events. */
static void leave_to_parent(void)
{
	shared.forks++;
	shared.files = NULL;
	close_if_unused();
	watch_unlock();
}

static void prepare_for_forks(void)
{
	pthread_atfork(watch_lock, watch_unlock, leave_to_parent);
}

static int compare_numbers(const void *left, const void *right)
{
	const struct watched *a = left, *b = right;

	return (a->number > b->number) - (a->number < b->number);
}

static struct watched *find(int number)
{
	void *node = tfind(&(struct watched){ .number = number }, &shared.files, compare_numbers);

	return node ? *(struct watched **)node : NULL;
}

static void take_event(const struct inotify_event *event)
{
	struct watched *file = find(event->wd);

	shared.overflows += !!(event->mask & IN_Q_OVERFLOW);
	if (!file)
		return;
	file->counts.writes += !!(event->mask & IN_MODIFY);
	file->counts.touches += !!(event->mask & IN_ATTRIB);
	file->counts.closes += !!(event->mask & IN_CLOSE_WRITE);
}

static void take_events(void)
{
	struct inotify_event event;
	char events[1024];
	ssize_t bytes;

	while ((bytes = read(shared.fd, events, sizeof(events))) > 0) {
		for (size_t at = 0; at < (size_t)bytes; at += sizeof(event) + event.len) {
			memcpy(&event, events + at, sizeof(event));
			take_event(&event);
		}
	}
}

static struct watched *add(int number)
{
	struct watched *file = malloc(sizeof(*file));

	if (file) {
		*file = (struct watched){ .number = number, .forks = shared.forks };
		if (tsearch(file, &shared.files, compare_numbers))
			return file;
	}
	free(file);
	inotify_rm_watch(shared.fd, number);
	return NULL;
}

static void catch_up(struct watch *watch)
{
	watch->seen = watch->file->counts;
	watch->seen.overflows = shared.overflows;
}

static int start(struct watch *watch, int fd)
{
	struct watched *file;
	char path[32];
	int number;

	if (shared.fd < 0)
		shared.fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
	if (shared.fd < 0)
		return -errno;
	/* The file's own path may lead elsewhere by now. */
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	number = inotify_add_watch(shared.fd, path, IN_MODIFY | IN_ATTRIB | IN_CLOSE_WRITE);
	if (number < 0)
		return -errno;
	file = find(number) ?: add(number);
	if (!file)
		return -ENOMEM;
	take_events();
	file->users++;
	watch->file = file;
	catch_up(watch);
	return 0;
}

int watch_start(struct watch *watch, int fd)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	int ret;

	pthread_once(&once, prepare_for_forks);
	*watch = (struct watch){ 0 };
	watch_lock();
	ret = start(watch, fd);
	close_if_unused();
	watch_unlock();
	return ret;
}

static void stop(struct watch *watch)
{
	struct watched *file = watch->file;

	watch->file = NULL;
	if (!file || --file->users)
		return;
	if (file->forks == shared.forks) {
		inotify_rm_watch(shared.fd, file->number);
		tdelete(file, &shared.files, compare_numbers);
	}
	free(file);
}

void watch_stop(struct watch *watch)
{
	watch_lock();
	stop(watch);
	close_if_unused();
	watch_unlock();
}

enum watch_news watch_look(struct watch *watch, int fd)
{
	struct watch_counts before = watch->seen;
	bool inherited;

	if (!watch->file)
		return WATCH_UNSURE;
	inherited = watch->file->forks != shared.forks;
	if (!inherited)
		take_events();
	if (watch->file->counts.writes != before.writes)
		return WATCH_WRITTEN;
	if (inherited) {
		stop(watch);
		start(watch, fd);
		close_if_unused();
		return WATCH_UNSURE;
	}
	catch_up(watch);
	if (watch->seen.overflows != before.overflows)
		return WATCH_UNSURE;
	if (watch->seen.touches == before.touches)
		return WATCH_QUIET;
	return watch->seen.closes == before.closes ? WATCH_TOUCHED : WATCH_TOUCHED_AND_CLOSED;
}
