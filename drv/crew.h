/* SPDX-License-Identifier: MIT */
/*
 * Threads that run jobs for one owner, which makes every call from one thread. They start when
 * there is work for them.
 */
#ifndef DRV_CREW_H
#define DRV_CREW_H

#include <stdbool.h>

#include "drv/job.h"

#define CREW_MAX_THREADS 16

struct crew;

/* `bell` is an eventfd, which is rung when there is something new to collect. */
int crew_open(unsigned int threads, void (*run)(struct job *job), int bell, struct crew **opened);
/* Every job has been collected. */
void crew_close(struct crew *crew);

/* Runs the job itself if no thread can be had. */
void crew_post(struct crew *crew, struct job *job, bool urgent);
/* Appends the jobs that have been run. */
void crew_collect(struct crew *crew, struct job_queue *done);

#endif
