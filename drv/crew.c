// SPDX-License-Identifier: MIT
#include "drv/crew.h"

#include <stdlib.h>
#include <sys/eventfd.h>

#include "base/error.h"
#include "base/numbers.h"
#include "base/thread.h"

struct crew {
	void (*run)(struct job *job);
	int bell;

	/* The owner's. */
	pthread_t threads[CREW_MAX_THREADS];
	unsigned int thread_count;
	unsigned int thread_limit;
	unsigned int uncollected;

	pthread_mutex_t lock; /* guards the rest */
	pthread_cond_t posted;
	struct job_queue urgent;
	struct job_queue others;
	struct job_queue done;
	bool closing;
};

static void run_job(struct crew *crew, struct job *job)
{
	bool first;

	crew->run(job);
	pthread_mutex_lock(&crew->lock);
	first = !crew->done.first;
	job_push(&crew->done, job);
	pthread_mutex_unlock(&crew->lock);
	if (first)
		eventfd_write(crew->bell, 1);
}

static struct job *wait_for_job(struct crew *crew)
{
	struct job *job;

	pthread_mutex_lock(&crew->lock);
	while (!crew->urgent.first && !crew->others.first && !crew->closing)
		pthread_cond_wait(&crew->posted, &crew->lock);
	job = job_pop(crew->urgent.first ? &crew->urgent : &crew->others);
	pthread_mutex_unlock(&crew->lock);
	return job;
}

static void *work(void *argument)
{
	struct crew *crew = argument;
	struct job *job;

	while ((job = wait_for_job(crew)))
		run_job(crew, job);
	return NULL;
}

int crew_open(unsigned int threads, void (*run)(struct job *job), int bell, struct crew **opened)
{
	struct crew *crew = calloc(1, sizeof(*crew));

	if (!crew)
		return fail_no_memory();
	crew->run = run;
	crew->bell = bell;
	crew->thread_limit = min_u64(threads, CREW_MAX_THREADS);
	pthread_mutex_init(&crew->lock, NULL);
	pthread_cond_init(&crew->posted, NULL);
	*opened = crew;
	return 0;
}

void crew_close(struct crew *crew)
{
	if (!crew)
		return;
	pthread_mutex_lock(&crew->lock);
	crew->closing = true;
	pthread_mutex_unlock(&crew->lock);
	pthread_cond_broadcast(&crew->posted);
	for (unsigned int i = 0; i < crew->thread_count; i++)
		pthread_join(crew->threads[i], NULL);
	pthread_cond_destroy(&crew->posted);
	pthread_mutex_destroy(&crew->lock);
	free(crew);
}

void crew_post(struct crew *crew, struct job *job, bool urgent)
{
	crew->uncollected++;
	if (crew->thread_count < min_u64(crew->uncollected, crew->thread_limit) &&
	    !thread_start(&crew->threads[crew->thread_count], "vramp-io", work, crew))
		crew->thread_count++;
	if (!crew->thread_count) {
		run_job(crew, job);
		return;
	}
	pthread_mutex_lock(&crew->lock);
	job_push(urgent ? &crew->urgent : &crew->others, job);
	pthread_mutex_unlock(&crew->lock);
	pthread_cond_signal(&crew->posted);
}

void crew_collect(struct crew *crew, struct job_queue *done)
{
	struct job *job;

	if (!crew->uncollected)
		return;
	pthread_mutex_lock(&crew->lock);
	while ((job = job_pop(&crew->done))) {
		job_push(done, job);
		crew->uncollected--;
	}
	pthread_mutex_unlock(&crew->lock);
}
