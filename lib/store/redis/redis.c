// SPDX-License-Identifier: MIT
/* A store on Redis or Valkey: its one thread, and the order and deadlines of its operations. */
#include <search.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/random.h>

#include "base/clock.h"
#include "base/thread.h"
#include "store/kind.h"
#include "store/redis/cluster.h"
#include "store/redis/job.h"

#define DEFAULT_SERVER_TIMEOUT_MS 5000
#define NEVER UINT64_MAX

struct redis {
	struct store store;
	pthread_t thread;

	pthread_mutex_t lock; /* for these three */
	struct op_queue submitted;
	uint64_t give_up_at;
	bool closing;

	/* The thread's own. */
	TAILQ_HEAD(, job) jobs; /* oldest first, which is the order of their deadlines */
	void *newest_by_key;	/* a tree of tsearch()'s */
	struct op_queue done;
	bool aborted;
	struct job_setting job_setting;
	struct cluster cluster;
};

static int compare_keys(const void *left, const void *right)
{
	const struct job *a = left, *b = right;

	return compare_u64(a->op->key.low, b->op->key.low)
		       ?: compare_u64(a->op->key.high, b->op->key.high);
}

/* Acts on a job's verdict. One that has finished gives way to the next for its key. */
static void proceed(struct redis *redis, struct job *job, int verdict)
{
	while (verdict != JOB_SEND || redis->aborted) {
		struct job *successor = job->successor;

		if (verdict == JOB_SEND)
			verdict =
				fail(ETIMEDOUT, "the cache closed before the server had answered");
		if (!successor)
			tdelete(job, &redis->newest_by_key, compare_keys);
		op_finish(&redis->done, job->op, verdict);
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

static void admit(struct redis *redis, struct store_op *op, uint64_t deadline)
{
	struct job *job = job_new(&redis->job_setting, op);
	struct job **newest =
		job ? (struct job **)tsearch(job, &redis->newest_by_key, compare_keys) : NULL;

	if (!newest) {
		free(job);
		op_finish(&redis->done, op, fail_no_memory());
		return;
	}
	job->deadline = deadline;
	TAILQ_INSERT_TAIL(&redis->jobs, job, link);
	if (*newest == job) {
		proceed(redis, job, job_continue(job));
	} else {
		(*newest)->successor = job;
		*newest = job;
	}
}

static void take_answers(struct redis *redis)
{
	struct exchange *exchange;

	while ((exchange = cluster_take(&redis->cluster))) {
		struct job *job = (struct job *)exchange;
		const struct node *node = exchange->node;
		int verdict = exchange->status;

		if (verdict) {
			job_abandon(job);
		} else {
			verdict = job_continue(job);
			if (verdict < 0 && verdict != -ENOENT)
				node_blame(node, verdict);
		}
		proceed(redis, job, verdict);
	}
}

/* The oldest job never waits for another, so its exchange is on its way. */
static void expire(struct redis *redis, uint64_t give_up_at)
{
	struct job *oldest;

	if (clock_now() >= give_up_at) {
		redis->aborted = true;
		cluster_abort(&redis->cluster);
		take_answers(redis);
	}
	while ((oldest = TAILQ_FIRST(&redis->jobs)) && clock_now() >= oldest->deadline) {
		cluster_expire(&redis->cluster, &oldest->exchange);
		take_answers(redis);
	}
}

static void *run(void *argument)
{
	struct redis *redis = argument;

	for (;;) {
		const struct job *oldest;
		struct store_op *ops;
		uint64_t give_up_at;
		eventfd_t wakes;
		bool closing;

		eventfd_read(redis->store.bell, &wakes);
		pthread_mutex_lock(&redis->lock);
		ops = op_pop_all(&redis->submitted);
		give_up_at = redis->give_up_at;
		closing = redis->closing;
		pthread_mutex_unlock(&redis->lock);

		for (uint64_t now = clock_now(); ops;)
			admit(redis, op_pop(&ops), now + redis->cluster.setting.timeout);
		take_answers(redis);
		expire(redis, give_up_at);
		oldest = TAILQ_FIRST(&redis->jobs);
		if (redis->done.first) {
			redis->store.finished(redis->store.context, op_pop_all(&redis->done));
			if (closing && !oldest)
				continue; /* the callback may have submitted more */
		}
		if (closing && !oldest)
			return NULL;
		cluster_poll(&redis->cluster, redis->store.bell,
			     oldest ? min_u64(oldest->deadline, give_up_at) : NEVER);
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
	nodes->timeout = timeout_ms * MILLISECOND;
	nodes->logger = options->logger;
	ret = url_parse(options->location, &nodes->url)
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
