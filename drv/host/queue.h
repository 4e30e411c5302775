/* SPDX-License-Identifier: MIT */
/* The host device's stream: a thread that runs tasks in order. */
#ifndef DRV_HOST_QUEUE_H
#define DRV_HOST_QUEUE_H

#include "drv/device.h"

struct host_queue;

/* The point at which a queue has run so many tasks. With no queue it has always passed. */
struct host_mark {
	struct host_queue *queue;
	uint64_t tasks;
};

int host_queue_open(struct host_queue **result);
/* It is idle, and no other queue has one of its marks to wait for. */
void host_queue_close(struct host_queue *queue);

int host_queue_copy(struct host_queue *queue, const struct copy *copies, size_t count);
int host_queue_call(struct host_queue *queue, void (*function)(void *), void *argument);
int host_queue_follow(struct host_queue *queue, struct host_mark mark);

/* The end of what is queued now. Neither of these two takes a lock. */
struct host_mark host_queue_mark(struct host_queue *queue);
bool host_mark_passed(struct host_mark mark);

/* Blocks. False if the deadline came first. */
bool host_mark_wait(struct host_mark mark, uint64_t deadline);

#endif
