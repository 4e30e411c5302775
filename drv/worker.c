// SPDX-License-Identifier: MIT
/* The pipeline's thread: what it does in a turn, and how long it sleeps after one. */
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>

#include "base/clock.h"
#include "drv/pipeline-private.h"

#define NEVER UINT64_MAX
#define POLL_INTERVAL (50 * MICROSECOND)
/* A fence has no descriptor, so it is polled: the less often, the longer it has taken. */
#define SHORTEST_PAUSE (20 * MICROSECOND)
#define LONGEST_PAUSE MILLISECOND
#define PAUSES_PER_WAIT 8
#define TIMER_SLACK (5 * MICROSECOND)

struct worker {
	struct pipeline *pipeline;
	bool closing;
	bool draining; /* for a resize or the close: nothing starts, and moves leave staging alone
			*/
	uint64_t bounce_fence;
	uint64_t next_poll;
	uint64_t last_progress;
};

static bool begin_callback(struct pipeline *pipeline)
{
	bool allowed;

	pthread_mutex_lock(&pipeline->lock);
	allowed = !pipeline->abandoned;
	pipeline->calling_back = allowed;
	pthread_mutex_unlock(&pipeline->lock);
	return allowed;
}

static void end_callback(struct pipeline *pipeline)
{
	pthread_mutex_lock(&pipeline->lock);
	pipeline->calling_back = false;
	if (pipeline->abandoned)
		pthread_cond_broadcast(&pipeline->changed);
	pthread_mutex_unlock(&pipeline->lock);
}

void worker_log(void *context, enum vramp_log_level level, const char *message)
{
	struct pipeline *pipeline = context;

	if (!begin_callback(pipeline))
		return;
	log_message(&pipeline->logger, level, "%s", message);
	end_callback(pipeline);
}

static void deliver(struct pipeline *pipeline)
{
	struct load *loads;

	pthread_mutex_lock(&pipeline->lock);
	loads = pipeline->finished.first;
	pipeline->finished = (struct load_queue){ 0 };
	pthread_mutex_unlock(&pipeline->lock);
	if (!loads || !begin_callback(pipeline))
		return;
	pipeline->options.finished(pipeline->options.context, loads);
	end_callback(pipeline);
}

static void poll_owner(struct worker *worker)
{
	struct pipeline *pipeline = worker->pipeline;
	bool again;

	if (worker->next_poll == NEVER || clock_now() < worker->next_poll ||
	    !begin_callback(pipeline))
		return;
	again = pipeline->options.poll(pipeline->options.context);
	end_callback(pipeline);
	worker->next_poll = again ? clock_now() + POLL_INTERVAL : NEVER;
}

static void cancel_waiting(struct pipeline *pipeline)
{
	struct load *load;

	for (size_t i = 0; i < ARRAY_SIZE(pipeline->waiting); i++) {
		while ((load = pipeline->waiting[i].first)) {
			load->status = -ECANCELED;
			load_stop(pipeline, load);
		}
	}
}

static void set_draining(struct worker *worker, bool draining)
{
	const struct staging *staging = &worker->pipeline->staging;

	worker->draining = draining;
	worker->bounce_fence =
		mover_set_bounce(&worker->pipeline->mover, draining ? NULL : staging->slots->memory,
				 staging->slot_bytes);
}

/* False once nobody waits for the worker any more. */
static bool read_news(struct worker *worker)
{
	struct pipeline *pipeline = worker->pipeline;
	bool draining, abandoned;

	pthread_mutex_lock(&pipeline->lock);
	abandoned = pipeline->abandoned;
	worker->closing = pipeline->closing;
	draining = pipeline->closing || pipeline->resize == RESIZE_WANTED;
	if (pipeline->kicked && pipeline->options.poll)
		worker->next_poll = 0;
	if (pipeline->closing && !abandoned)
		cancel_waiting(pipeline);
	pipeline->kicked = false;
	pipeline->news = false;
	pipeline->asleep = false;
	pthread_mutex_unlock(&pipeline->lock);

	/* The close waits for moves through the spare as well, so it asks for the newest fence. */
	if (draining != worker->draining || worker->closing)
		set_draining(worker, draining);
	return !abandoned;
}

static bool has_drained(const struct worker *worker)
{
	return worker->draining && flow_is_idle(worker->pipeline) &&
	       copy_stream_passed(worker->pipeline->uploads, worker->bounce_fence);
}

static void resize(struct worker *worker)
{
	struct pipeline *pipeline = worker->pipeline;
	bool wanted;

	pthread_mutex_lock(&pipeline->lock);
	wanted = pipeline->resize == RESIZE_WANTED;
	if (wanted)
		pipeline->resize = RESIZE_RUNNING;
	pthread_mutex_unlock(&pipeline->lock);
	if (!wanted)
		return;

	error_save(&pipeline->resize_result, flow_resize(pipeline, pipeline->resize_bytes));
	pthread_mutex_lock(&pipeline->lock);
	pipeline->resize = RESIZE_DONE;
	pthread_cond_broadcast(&pipeline->changed);
	pthread_mutex_unlock(&pipeline->lock);
}

/* Not while a callback has just submitted loads, which must be finished too. */
static bool try_to_stop(struct pipeline *pipeline)
{
	bool stopped;

	pthread_mutex_lock(&pipeline->lock);
	stopped = !pipeline->waiting[false].first && !pipeline->waiting[true].first &&
		  !pipeline->finished.first;
	pipeline->stopped = stopped;
	pthread_cond_broadcast(&pipeline->changed);
	pthread_mutex_unlock(&pipeline->lock);
	return stopped;
}

static void sleep_until(struct pipeline *pipeline, uint64_t deadline)
{
	struct pollfd fds[] = { { .fd = pipeline->bell, .events = POLLIN },
				{ .fd = pipeline->reader.fd, .events = POLLIN } };
	uint64_t span = deadline - min_u64(deadline, clock_now());
	struct timespec timeout = { (time_t)(span / SECOND), (long)(span % SECOND) };
	eventfd_t rings;
	bool news;

	pthread_mutex_lock(&pipeline->lock);
	news = pipeline->news;
	pipeline->asleep = !news;
	pthread_mutex_unlock(&pipeline->lock);
	if (news)
		return;
	ppoll(fds, ARRAY_SIZE(fds), deadline == NEVER ? NULL : &timeout, NULL);
	if (fds[0].revents)
		eventfd_read(pipeline->bell, &rings);
}

static uint64_t end_of_pause(const struct worker *worker)
{
	uint64_t now = clock_now();
	uint64_t pause = (now - worker->last_progress) / PAUSES_PER_WAIT;

	return now + min_u64(max_u64(pause, SHORTEST_PAUSE), LONGEST_PAUSE);
}

/* False when the thread is to end. */
static bool take_turn(struct worker *worker)
{
	struct pipeline *pipeline = worker->pipeline;
	bool starved, landed, unheralded;

	if (!read_news(worker))
		return false;
	flow_retire(pipeline);
	starved = !worker->draining && flow_start(pipeline);
	landed = flow_land(pipeline, &unheralded);
	deliver(pipeline);
	poll_owner(worker);

	if (has_drained(worker)) {
		if (worker->closing)
			return !try_to_stop(pipeline);
		resize(worker);
	} else if (landed) {
		worker->last_progress = clock_now();
	} else {
		unheralded |= worker->draining || (starved && pipeline->uploading.first);
		sleep_until(pipeline,
			    min_u64(worker->next_poll, unheralded ? end_of_pause(worker) : NEVER));
	}
	return true;
}

void *worker_run(void *pipeline)
{
	struct worker worker = { .pipeline = pipeline, .next_poll = NEVER };

	prctl(PR_SET_TIMERSLACK, TIMER_SLACK);
	while (take_turn(&worker))
		;
	return NULL;
}
