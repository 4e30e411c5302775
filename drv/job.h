/* SPDX-License-Identifier: MIT */
/* A unit of work that passes from queue to queue, and is in one at a time. */
#ifndef DRV_JOB_H
#define DRV_JOB_H

#include <stddef.h>

/* The first member of whatever it is a job for. */
struct job {
	struct job *next;
};

/* First in, first out. All zero is empty. */
struct job_queue {
	struct job *first;
	struct job *last;
};

static inline void job_push(struct job_queue *queue, struct job *job)
{
	job->next = NULL;
	if (queue->first)
		queue->last->next = job;
	else
		queue->first = job;
	queue->last = job;
}

static inline struct job *job_pop(struct job_queue *queue)
{
	struct job *job = queue->first;

	if (job)
		queue->first = job->next;
	return job;
}

#endif
