// SPDX-License-Identifier: MIT
/* The pipeline's thread: what it does in a turn, and how long it sleeps after one. */
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>

#include "base/clock.h"
#include "drv/pipeline-private.h"

#define NEVER UINT64_MAX
/* A fence has no descriptor, so it is polled: the less often, the longer it has taken. */
#define SHORTEST_PAUSE (20 * MICROSECOND)
#define LONGEST_PAUSE MILLISECOND
/* While pieces wait for the link, which runs dry in under half a millisecond. */
#define LONGEST_PACED_PAUSE (100 * MICROSECOND)
#define PAUSES_PER_WAIT 8
#define TIMER_SLACK (5 * MICROSECOND)

static bool begin_callback(struct pipeline *pipeline)
{
	SCOPED_LOCK(&pipeline->lock);
	pipeline->calling_back = !pipeline->abandoned;
	return pipeline->calling_back;
}

static void end_callback(struct pipeline *pipeline)
{
	SCOPED_LOCK(&pipeline->lock);
	pipeline->calling_back = false;
	if (pipeline->abandoned)
		pthread_cond_broadcast(&pipeline->changed);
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

static void cancel_waiting(struct pipeline *pipeline)
{
	struct load *load;

	while ((load = pipeline->waiting[false].first ?: pipeline->waiting[true].first)) {
		load->status = -ECANCELED;
		load_stop(pipeline, load);
	}
}

/* False once nobody waits for the worker any more. */
static bool read_news(struct pipeline *pipeline, bool *closing)
{
	SCOPED_LOCK(&pipeline->lock);
	*closing = pipeline->closing;
	if (pipeline->closing && !pipeline->abandoned)
		cancel_waiting(pipeline);
	pipeline->news = false;
	pipeline->asleep = false;
	return !pipeline->abandoned;
}

/* Not while a callback has just submitted loads, which must be finished too. */
static bool try_to_stop(struct pipeline *pipeline)
{
	SCOPED_LOCK(&pipeline->lock);
	pipeline->stopped = !pipeline->waiting[false].first && !pipeline->waiting[true].first &&
			    !pipeline->finished.first;
	pthread_cond_broadcast(&pipeline->changed);
	return pipeline->stopped;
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
	pipeline->lingers = span <= LINGER_POLL;
	pthread_mutex_unlock(&pipeline->lock);
	if (news)
		return;
	ppoll(fds, ARRAY_SIZE(fds), deadline == NEVER ? NULL : &timeout, NULL);
	if (fds[0].revents)
		eventfd_read(pipeline->bell, &rings);
}

static uint64_t end_of_pause(const struct pipeline *pipeline)
{
	uint64_t now = clock_now();
	uint64_t pause = (now - pipeline->last_progress) / PAUSES_PER_WAIT;
	uint64_t longest = pipeline->ready[false].first ? LONGEST_PACED_PAUSE : LONGEST_PAUSE;

	return now + min_u64(max_u64(pause, SHORTEST_PAUSE), longest);
}

/* False when the thread is to end. */
static bool take_turn(struct pipeline *pipeline)
{
	bool closing, reclaiming, starved, progress, unheralded;
	uint64_t due;

	if (!read_news(pipeline, &closing))
		return false;
	reclaiming = flow_retire(pipeline);
	starved = !closing && flow_start(pipeline);
	progress = flow_land(pipeline, &unheralded);
	progress |= flow_upload(pipeline, !closing);
	deliver(pipeline);

	if (closing && !pipeline->busy_count)
		return !try_to_stop(pipeline);
	if (progress) {
		pipeline->last_progress = clock_now();
	} else {
		unheralded |= pipeline->ready[false].first || pipeline->awaits_fence ||
			      (pipeline->uploading.first && (starved || reclaiming || closing));
		due = unheralded ? end_of_pause(pipeline) : NEVER;
		if (clock_lingers(pipeline->last_progress))
			due = min_u64(due, clock_now() + LINGER_POLL);
		sleep_until(pipeline, due);
	}
	return true;
}

void *worker_run(void *pipeline)
{
	prctl(PR_SET_TIMERSLACK, TIMER_SLACK);
	while (take_turn(pipeline))
		;
	return NULL;
}
