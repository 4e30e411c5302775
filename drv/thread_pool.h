/* SPDX-License-Identifier: MIT */
/*
 * Threads that run jobs for one owner, which makes every call from one thread. They start when
 * there is work for them.
 */
#ifndef DRV_THREAD_POOL_H
#define DRV_THREAD_POOL_H

#include <stdbool.h>

#include "drv/job.h"

#define THREAD_POOL_MAX_THREADS 16

struct thread_pool;

/* `bell` is an eventfd, which is rung when there is something new to collect. */
int thread_pool_open(unsigned int threads, void (*run)(struct job *job), int bell,
		     struct thread_pool **opened);
/* Every job has been collected. */
void thread_pool_close(struct thread_pool *pool);

/* Runs the job itself if no thread can be had. */
void thread_pool_post(struct thread_pool *pool, struct job *job, bool urgent);
/* Appends the jobs that have been run. */
void thread_pool_collect(struct thread_pool *pool, struct job_queue *done);

#endif
