// SPDX-License-Identifier: MIT
#include "drv/thread_pool.h"

#include <stdlib.h>
#include <sys/eventfd.h>

#include "base/error.h"
#include "base/numbers.h"
#include "base/thread.h"

struct thread_pool {
	void (*run)(struct job *job);
	int bell;

	/* The owner's. */
	pthread_t threads[THREAD_POOL_MAX_THREADS];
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

static void run_job(struct thread_pool *pool, struct job *job)
{
	bool first;

	pool->run(job);
	pthread_mutex_lock(&pool->lock);
	first = !pool->done.first;
	job_push(&pool->done, job);
	pthread_mutex_unlock(&pool->lock);
	if (first)
		eventfd_write(pool->bell, 1);
}

static struct job *wait_for_job(struct thread_pool *pool)
{
	SCOPED_LOCK(&pool->lock);
	while (!pool->urgent.first && !pool->others.first && !pool->closing)
		pthread_cond_wait(&pool->posted, &pool->lock);
	return job_pop(pool->urgent.first ? &pool->urgent : &pool->others);
}

static void *work(void *argument)
{
	struct thread_pool *pool = argument;
	struct job *job;

	while ((job = wait_for_job(pool)))
		run_job(pool, job);
	return NULL;
}

int thread_pool_open(unsigned int threads, void (*run)(struct job *job), int bell,
		     struct thread_pool **opened)
{
	struct thread_pool *pool = calloc(1, sizeof(*pool));

	if (!pool)
		return fail_no_memory();
	pool->run = run;
	pool->bell = bell;
	pool->thread_limit = min_u64(threads, THREAD_POOL_MAX_THREADS);
	pthread_mutex_init(&pool->lock, NULL);
	pthread_cond_init(&pool->posted, NULL);
	*opened = pool;
	return 0;
}

void thread_pool_close(struct thread_pool *pool)
{
	if (!pool)
		return;
	pthread_mutex_lock(&pool->lock);
	pool->closing = true;
	pthread_mutex_unlock(&pool->lock);
	pthread_cond_broadcast(&pool->posted);
	for (unsigned int i = 0; i < pool->thread_count; i++)
		pthread_join(pool->threads[i], NULL);
	pthread_cond_destroy(&pool->posted);
	pthread_mutex_destroy(&pool->lock);
	free(pool);
}

void thread_pool_post(struct thread_pool *pool, struct job *job, bool urgent)
{
	pool->uncollected++;
	if (pool->thread_count < min_u64(pool->uncollected, pool->thread_limit) &&
	    !thread_start(&pool->threads[pool->thread_count], "vramp-io", work, pool))
		pool->thread_count++;
	if (!pool->thread_count) {
		run_job(pool, job);
		return;
	}
	pthread_mutex_lock(&pool->lock);
	job_push(urgent ? &pool->urgent : &pool->others, job);
	pthread_mutex_unlock(&pool->lock);
	pthread_cond_signal(&pool->posted);
}

void thread_pool_collect(struct thread_pool *pool, struct job_queue *done)
{
	struct job *job;

	if (!pool->uncollected)
		return;
	pthread_mutex_lock(&pool->lock);
	while ((job = job_pop(&pool->done))) {
		job_push(done, job);
		pool->uncollected--;
	}
	pthread_mutex_unlock(&pool->lock);
}
