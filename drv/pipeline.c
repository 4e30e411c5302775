// SPDX-License-Identifier: MIT
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "drv/pipeline-private.h"

static void destroy(struct pipeline *pipeline)
{
	flow_close(pipeline);
	if (pipeline->bell >= 0)
		close(pipeline->bell);
	pthread_cond_destroy(&pipeline->changed);
	pthread_mutex_destroy(&pipeline->lock);
	free(pipeline);
}

static int start(struct pipeline *pipeline)
{
	pipeline->bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (pipeline->bell < 0)
		return fail(errno, "cannot make an eventfd: %m; check ulimit -n");
	return flow_open(pipeline)
		       ?: thread_start(&pipeline->worker, "vramp-pipeline", worker_run, pipeline);
}

int pipeline_open(struct copy_stream *uploads, const struct pipeline_options *options,
		  struct pipeline **opened)
{
	struct pipeline *pipeline = calloc(1, sizeof(*pipeline));
	int ret;

	if (!pipeline)
		return fail_no_memory();
	pipeline->options = *options;
	if (options->logger)
		pipeline->logger = *options->logger;
	pipeline->fallbacks.logger = (struct logger){ worker_log, pipeline };
	pipeline->uploads = uploads;
	pthread_mutex_init(&pipeline->lock, NULL);
	pthread_cond_init(&pipeline->changed, NULL);
	ret = start(pipeline);
	if (ret) {
		destroy(pipeline);
		return ret;
	}
	*opened = pipeline;
	return 0;
}

/* Needs the lock. */
static void wake_worker(struct pipeline *pipeline)
{
	pipeline->news = true;
	if (pipeline->asleep)
		eventfd_write(pipeline->bell, 1);
	pipeline->asleep = false;
}

int pipeline_close(struct pipeline *pipeline, uint64_t deadline)
{
	bool stopped;

	if (!pipeline)
		return 0;
	pthread_mutex_lock(&pipeline->lock);
	pipeline->closing = true;
	/* An idle worker still needs a moment to answer, even for a caller who would not wait. */
	deadline = max_u64(deadline, clock_now() + 100 * MILLISECOND);
	wake_worker(pipeline);
	while (!pipeline->stopped && clock_now() < deadline)
		clock_wait(&pipeline->changed, &pipeline->lock, deadline);
	stopped = pipeline->stopped;
	pipeline->abandoned = !stopped;
	while (pipeline->calling_back)
		pthread_cond_wait(&pipeline->changed, &pipeline->lock);
	pthread_mutex_unlock(&pipeline->lock);

	if (!stopped) {
		pthread_detach(pipeline->worker);
		return fail(ETIMEDOUT, "reads or uploads did not end in time, so their memory was "
				       "leaked; look for a stuck disk or stream");
	}
	pthread_join(pipeline->worker, NULL);
	destroy(pipeline);
	return 0;
}

void pipeline_submit(struct pipeline *pipeline, struct load *loads)
{
	bool can_wait = true;

	pthread_mutex_lock(&pipeline->lock);
	while (loads) {
		struct load *load = loads;

		can_wait &= !load->urgent;
		loads = load->next;
		load->queued = !load_is_cut(load);
		load_queue_append(load->queued ? &pipeline->waiting[load->urgent]
					       : &pipeline->finished,
				  load);
	}
	if (can_wait && pipeline->lingers)
		pipeline->news = true;
	else
		wake_worker(pipeline);
	pthread_mutex_unlock(&pipeline->lock);
}

void pipeline_promote(struct pipeline *pipeline, struct load *load)
{
	SCOPED_LOCK(&pipeline->lock);
	if (load->urgent)
		return;
	if (load->queued) {
		load_queue_remove(&pipeline->waiting[false], load);
		load_queue_append(&pipeline->waiting[true], load);
	}
	load->urgent = true;
	pipeline->promoted = true;
	wake_worker(pipeline);
}

size_t pipeline_drop_queued(struct pipeline *pipeline)
{
	SCOPED_LOCK(&pipeline->lock);
	size_t dropped = 0;

	for (struct load *load = pipeline->waiting[false].first, *next; load; load = next) {
		next = load->next;
		if (load->page_cut)
			continue;
		load->status = -ECANCELED;
		load_stop(pipeline, load);
		wake_worker(pipeline);
		dropped++;
	}
	return dropped;
}

void pipeline_lend(struct pipeline *pipeline, char *memory, uint64_t bytes)
{
	SCOPED_LOCK(&pipeline->lock);
	if (pipeline->stretch_count < PIPELINE_MAX_STRETCHES)
		pipeline->stretches[pipeline->stretch_count++] = (struct iovec){ memory, bytes };
	wake_worker(pipeline);
}

bool pipeline_reclaim(struct pipeline *pipeline)
{
	SCOPED_LOCK(&pipeline->lock);
	if (pipeline->stretch_count && !pipeline->reclaiming) {
		pipeline->reclaiming = true;
		wake_worker(pipeline);
	}
	return !pipeline->stretch_count;
}

void pipeline_stats(struct pipeline *pipeline, struct pipeline_stats *stats)
{
	stats->io = pipeline->reader.io;
	stats->fallbacks = pipeline->fallbacks.taken;
	/* In this order, the part is never seen to exceed the whole. */
	stats->bytes_read_direct = pipeline->bytes_read_direct;
	stats->bytes_read = pipeline->bytes_read;
}
