// SPDX-License-Identifier: MIT
/* A store on Redis or Valkey: its one thread, and the order of its operations. */
#include <search.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/random.h>

#include "base/clock.h"
#include "base/thread.h"
#include "store/kind.h"
#include "store/redis/job.h"
#include "store/redis/sweep.h"

#define DEFAULT_SERVER_TIMEOUT_MS 5000
#define NEVER UINT64_MAX
#define RENEWALS_PER_DRAFT 4

#define closed_too_soon() fail(ETIMEDOUT, "the cache closed before the server had answered")

struct redis {
	struct store store;
	pthread_t thread;

	pthread_mutex_t lock; /* for these three */
	struct op_queue submitted;
	uint64_t give_up_at;
	bool closing;

	/* The thread's own. */
	struct op_queue waiting; /* a clearing, which runs alone, and all that came after it */
	struct sweep *sweep;	 /* for that. Meanwhile every job is one of its removals */
	TAILQ_HEAD(, job) jobs;
	void *newest_by_key; /* a tree of tsearch()'s */
	struct op_queue done;
	bool aborted;
	uint64_t renew_at;
	struct job_setting job_setting;
	struct cluster cluster;
};

static int compare_keys(const void *left, const void *right)
{
	const struct job *a = left, *b = right;

	return compare_u64(a->op->key.low, b->op->key.low)
		       ?: compare_u64(a->op->key.high, b->op->key.high);
}

static void finish(struct redis *redis, struct store_op *op, int status)
{
	if (!redis->sweep)
		op_finish(&redis->done, op, status);
	else if (status)
		sweep_note_failure(redis->sweep, status);
}

/* Acts on a job's verdict. One that has finished gives way to the next for its key. */
static void proceed(struct redis *redis, struct job *job, int verdict)
{
	while (verdict != JOB_SEND || redis->aborted) {
		struct job *successor = job->successor;

		if (verdict == JOB_SEND)
			verdict = closed_too_soon();
		if (job->op && !successor)
			tdelete(job, &redis->newest_by_key, compare_keys);
		if (job->op)
			finish(redis, job->op, verdict);
		TAILQ_REMOVE(&redis->jobs, job, link);
		exchange_clear(&job->exchange);
		free(job);
		if (!successor)
			return;
		job = successor;
		verdict = job_continue(job);
	}
	cluster_send(&redis->cluster, &job->exchange);
}

static void admit(struct redis *redis, struct store_op *op)
{
	struct job *job = job_new(&redis->job_setting, op);
	struct job **newest =
		job ? (struct job **)tsearch(job, &redis->newest_by_key, compare_keys) : NULL;

	if (!newest) {
		free(job);
		finish(redis, op, fail_no_memory());
		return;
	}
	TAILQ_INSERT_TAIL(&redis->jobs, job, link);
	if (*newest == job) {
		proceed(redis, job, job_continue(job));
	} else {
		(*newest)->successor = job;
		*newest = job;
	}
}

static void take_answer(struct redis *redis, struct job *job)
{
	const struct node *node = job->exchange.node;
	int verdict = job->exchange.status;

	if (verdict) {
		job_abandon(job);
	} else {
		verdict = job_continue(job);
		if (verdict < 0 && verdict != -ENOENT)
			node_blame(node, verdict);
	}
	proceed(redis, job, verdict);
}

static void take_answers(struct redis *redis)
{
	struct exchange *exchange;

	while ((exchange = cluster_take(&redis->cluster))) {
		if (!redis->sweep || exchange != &redis->sweep->exchange) {
			take_answer(redis, (struct job *)exchange);
			continue;
		}
		for (struct store_op *ops = sweep_take_answer(redis->sweep); ops;)
			admit(redis, op_pop(&ops));
	}
}

/* False if there is none, or it has to wait. */
static bool advance_clearing(struct redis *redis)
{
	int verdict;

	if (!redis->waiting.first || !TAILQ_EMPTY(&redis->jobs) ||
	    (redis->sweep && redis->sweep->asking))
		return false;
	redis->sweep = redis->sweep ?: sweep_new(&redis->cluster, redis->job_setting.prefix);
	if (!redis->sweep)
		verdict = fail_no_memory();
	else
		verdict = redis->aborted ? closed_too_soon() : sweep_continue(redis->sweep);
	if (verdict != SWEEP_ASKING) {
		sweep_free(redis->sweep);
		redis->sweep = NULL;
		finish(redis, op_pop(&redis->waiting.first), verdict);
	}
	return true;
}

/* The next piece of a page may be behind any number of others. */
static void renew_drafts(struct redis *redis)
{
	struct job *job, *renewal;

	if (clock_now() < redis->renew_at)
		return;
	redis->renew_at =
		clock_now() + redis->job_setting.draft_ms * MILLISECOND / RENEWALS_PER_DRAFT;
	TAILQ_FOREACH(job, &redis->jobs, link) {
		renewal = job_renewal(job);
		if (renewal) {
			TAILQ_INSERT_HEAD(&redis->jobs, renewal, link);
			proceed(redis, renewal, job_continue(renewal));
		}
	}
}

/* False if nothing is left to do. */
static bool advance(struct redis *redis, uint64_t give_up_at)
{
	if (clock_now() >= give_up_at) {
		redis->aborted = true;
		cluster_abort(&redis->cluster);
	}
	do {
		while (redis->waiting.first && redis->waiting.first->action != STORE_CLEAR)
			admit(redis, op_pop(&redis->waiting.first));
		take_answers(redis);
	} while (advance_clearing(redis));
	renew_drafts(redis);
	return redis->waiting.first || !TAILQ_EMPTY(&redis->jobs);
}

static void *run(void *argument)
{
	struct redis *redis = argument;

	for (;;) {
		struct store_op *ops;
		uint64_t give_up_at;
		eventfd_t wakes;
		bool closing, busy;

		eventfd_read(redis->store.bell, &wakes);
		pthread_mutex_lock(&redis->lock);
		ops = op_pop_all(&redis->submitted);
		give_up_at = redis->give_up_at;
		closing = redis->closing;
		pthread_mutex_unlock(&redis->lock);

		while (ops)
			op_push(&redis->waiting, op_pop(&ops));
		busy = advance(redis, give_up_at);
		if (redis->done.first) {
			redis->store.finished(redis->store.context, op_pop_all(&redis->done));
			if (closing && !busy)
				continue; /* the callback may have submitted more */
		}
		if (closing && !busy)
			return NULL;
		cluster_poll(&redis->cluster, redis->store.bell,
			     busy ? min_u64(redis->renew_at, give_up_at) : NEVER);
	}
}

static void destroy(struct redis *redis)
{
	cluster_destroy(&redis->cluster);
	keys_destroy(&redis->job_setting.abandoned);
	pthread_mutex_destroy(&redis->lock);
	store_free(&redis->store);
}

/* A server that is away may come back, but one that refuses us will go on refusing. */
static int make_contact(struct cluster *cluster)
{
	while (!cluster->surveyed) {
		cluster_poll(cluster, -1, UINT64_MAX);
		cluster_take(cluster);
	}
	if (!cluster->survey_status || cluster->survey_status == -EHOSTDOWN ||
	    cluster->survey_status == -ETIMEDOUT)
		return 0;
	return error_restore(&cluster->nodes[0]->failure);
}

static int set_up(struct redis *redis, const struct store_options *options)
{
	uint64_t timeout_ms = options->timeout_ms ?: DEFAULT_SERVER_TIMEOUT_MS;
	struct job_setting *jobs = &redis->job_setting;
	struct node_setting *nodes = &redis->cluster.setting;
	int ret;

	if (options->timeout_ms == VRAMP_NO_WAIT)
		return fail(EINVAL, "store_timeout_ms must leave a server some time to answer");
	if (getrandom(&jobs->next_stamp, sizeof(jobs->next_stamp), 0) < 0)
		return fail(errno, "cannot get a random number: %m");
	jobs->draft_ms = 2 * timeout_ms;
	nodes->connections.timeout = timeout_ms * MILLISECOND;
	nodes->logger = options->logger;
	ret = url_parse(options->location, &nodes->connections.url)
		      ?: name_prefix(options->name_space, jobs->prefix);
	return ret ?: cluster_init(&redis->cluster) ?: make_contact(&redis->cluster);
}

static int redis_open(struct store *store, const struct store_options *options)
{
	struct redis *redis = (struct redis *)store;
	int ret;

	redis->give_up_at = NEVER;
	pthread_mutex_init(&redis->lock, NULL);
	TAILQ_INIT(&redis->jobs);
	ret = set_up(redis, options) ?: thread_start(&redis->thread, "vramp-redis", run, redis);
	if (ret)
		destroy(redis);
	return ret;
}

static void announce_end(struct redis *redis, uint64_t time, bool closing)
{
	pthread_mutex_lock(&redis->lock);
	redis->give_up_at = min_u64(redis->give_up_at, time);
	redis->closing = closing;
	pthread_mutex_unlock(&redis->lock);
	eventfd_write(redis->store.bell, 1);
}

static void redis_give_up_at(struct store *store, uint64_t time)
{
	announce_end((struct redis *)store, time, false);
}

/* The thread never blocks, so what is left at the deadline fails, and nothing has to be leaked. */
static int redis_close(struct store *store, uint64_t deadline)
{
	struct redis *redis = (struct redis *)store;

	announce_end(redis, deadline, true);
	pthread_join(redis->thread, NULL);
	destroy(redis);
	return 0;
}

static void redis_submit(struct store *store, struct store_op *ops)
{
	struct redis *redis = (struct redis *)store;
	bool was_empty;

	pthread_mutex_lock(&redis->lock);
	was_empty = !redis->submitted.first;
	while (ops)
		op_push(&redis->submitted, op_pop(&ops));
	pthread_mutex_unlock(&redis->lock);
	if (was_empty)
		eventfd_write(redis->store.bell, 1);
}

const struct store_kind redis_kind = {
	.size = sizeof(struct redis),
	.open = redis_open,
	.give_up_at = redis_give_up_at,
	.close = redis_close,
	.submit = redis_submit,
};
