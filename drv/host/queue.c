// SPDX-License-Identifier: MIT
#include "drv/host/queue.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/numbers.h"
#include "base/thread.h"
#include "drv/host/host.h"

#define FIRST_CAPACITY 1024
#define NOBODY UINT64_MAX

struct task {
	enum {
		TASK_COPY,
		TASK_CALL,
		TASK_FOLLOW
	} kind;
	union {
		struct copy copy;
		struct {
			void (*function)(void *);
			void *argument;
		} call;
		struct host_mark follow;
	};
};

struct task_list {
	struct task *tasks;
	size_t count;
	size_t capacity;
};

struct host_queue {
	pthread_t thread;
	pthread_mutex_t lock;
	pthread_cond_t work;
	pthread_cond_t progress;
	bool closing; /* under `lock` */

	/* The thread swaps the two, so it takes the lock once for any number of tasks. */
	struct task_list waiting; /* under `lock` */
	struct task_list running;

	_Atomic uint64_t queued;  /* these two are written under `lock` */
	_Atomic uint64_t awaited; /* the lowest mark that a thread sleeps on */
	_Atomic uint64_t done;
};

static void run_task(struct host_queue *queue, const struct task *task)
{
	if (task->kind == TASK_COPY)
		host_copy_now(&task->copy);
	else if (task->kind == TASK_CALL)
		task->call.function(task->call.argument);
	else
		host_mark_wait(task->follow, UINT64_MAX);

	/* A sleeper writes `awaited` and then reads `done`, so one of us sees the other. */
	if (++queue->done < queue->awaited)
		return;
	pthread_mutex_lock(&queue->lock);
	queue->awaited = NOBODY;
	pthread_mutex_unlock(&queue->lock);
	pthread_cond_broadcast(&queue->progress);
}

static bool take_tasks(struct host_queue *queue)
{
	struct task_list spent = queue->running;

	spent.count = 0;
	pthread_mutex_lock(&queue->lock);
	while (!queue->waiting.count && !queue->closing)
		pthread_cond_wait(&queue->work, &queue->lock);
	queue->running = queue->waiting;
	queue->waiting = spent;
	pthread_mutex_unlock(&queue->lock);
	return queue->running.count;
}

static void *run_queue(void *argument)
{
	struct host_queue *queue = argument;

	while (take_tasks(queue)) {
		for (size_t i = 0; i < queue->running.count; i++)
			run_task(queue, &queue->running.tasks[i]);
	}
	return NULL;
}

static int reserve_tasks(struct task_list *list, size_t more)
{
	return array_reserve(list->tasks, list->capacity, list->count + more);
}

static void free_queue(struct host_queue *queue)
{
	pthread_cond_destroy(&queue->progress);
	pthread_cond_destroy(&queue->work);
	pthread_mutex_destroy(&queue->lock);
	free(queue->waiting.tasks);
	free(queue->running.tasks);
	free(queue);
}

int host_queue_open(struct host_queue **result)
{
	struct host_queue *queue = calloc(1, sizeof(*queue));
	int ret;

	if (!queue)
		return fail_no_memory();
	pthread_mutex_init(&queue->lock, NULL);
	pthread_cond_init(&queue->work, NULL);
	pthread_cond_init(&queue->progress, NULL);
	atomic_init(&queue->awaited, NOBODY);
	ret = reserve_tasks(&queue->waiting, FIRST_CAPACITY)
		      ?: reserve_tasks(&queue->running, FIRST_CAPACITY);
	if (!ret)
		ret = thread_start(&queue->thread, "vramp-stream", run_queue, queue);
	if (ret) {
		free_queue(queue);
		return ret;
	}
	*result = queue;
	return 0;
}

void host_queue_close(struct host_queue *queue)
{
	pthread_mutex_lock(&queue->lock);
	queue->closing = true;
	pthread_mutex_unlock(&queue->lock);
	pthread_cond_signal(&queue->work);
	pthread_join(queue->thread, NULL);
	free_queue(queue);
}

/* Gives room for tasks, with the lock held until commit_tasks(); or NULL, with the error set. */
static struct task *begin_tasks(struct host_queue *queue, size_t count)
{
	pthread_mutex_lock(&queue->lock);
	if (!reserve_tasks(&queue->waiting, count))
		return &queue->waiting.tasks[queue->waiting.count];
	pthread_mutex_unlock(&queue->lock);
	return NULL;
}

static void commit_tasks(struct host_queue *queue, size_t count)
{
	queue->waiting.count += count;
	queue->queued += count;
	pthread_mutex_unlock(&queue->lock);
	pthread_cond_signal(&queue->work);
}

static int push_task(struct host_queue *queue, struct task task)
{
	struct task *room = begin_tasks(queue, 1);

	if (!room)
		return -ENOMEM;
	*room = task;
	commit_tasks(queue, 1);
	return 0;
}

int host_queue_copy(struct host_queue *queue, const struct copy *copies, size_t count)
{
	struct task *room = begin_tasks(queue, count);

	if (!room)
		return -ENOMEM;
	for (size_t i = 0; i < count; i++)
		room[i] = (struct task){ .kind = TASK_COPY, .copy = copies[i] };
	commit_tasks(queue, count);
	return 0;
}

int host_queue_call(struct host_queue *queue, void (*function)(void *), void *argument)
{
	return push_task(queue, (struct task){ .kind = TASK_CALL, .call = { function, argument } });
}

int host_queue_follow(struct host_queue *queue, struct host_mark mark)
{
	if (mark.queue == queue || host_mark_passed(mark))
		return 0;
	return push_task(queue, (struct task){ .kind = TASK_FOLLOW, .follow = mark });
}

struct host_mark host_queue_mark(struct host_queue *queue)
{
	return (struct host_mark){ queue, queue ? queue->queued : 0 };
}

bool host_mark_passed(struct host_mark mark)
{
	return !mark.queue || mark.queue->done >= mark.tasks;
}

bool host_mark_wait(struct host_mark mark, uint64_t deadline)
{
	struct host_queue *queue = mark.queue;

	if (host_mark_passed(mark))
		return true;
	pthread_mutex_lock(&queue->lock);
	while (!host_mark_passed(mark) && clock_now() < deadline) {
		queue->awaited = min_u64(queue->awaited, mark.tasks);
		if (!host_mark_passed(mark))
			clock_wait(&queue->progress, &queue->lock, deadline);
	}
	pthread_mutex_unlock(&queue->lock);
	return host_mark_passed(mark);
}
