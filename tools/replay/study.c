// SPDX-License-Identifier: MIT
/* Runs the replays: side by side as the trace is read where that will do, or else from a spool. */
#include "tools/replay/study.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#include "base/numbers.h"
#include "tools/command.h"
#include "tools/replay/spool.h"

/* Where hits can fall as the budget grows, this many budgets below an answer are tried as well. */
#define PROBES 8
#define PROBE_SPACING 256 /* they are the answer over this apart */

bool has_policy(const struct study *study, const char *policy)
{
	for (size_t i = 0; i < study->policy_count; i++) {
		if (!strcmp(study->policies[i], policy))
			return true;
	}
	return false;
}

bool reaches_target(const struct study *study, const struct trial *trial)
{
	return (unsigned __int128)trial->stats.hits * AMOUNT_WHOLE >=
	       (unsigned __int128)study->trace.requests * study->target;
}

bool is_monotonic(const struct study *study, const char *policy)
{
	return !has_mixed_sizes(study) && (!strcmp(policy, "lru") || !strcmp(policy, "optimal"));
}

static uint64_t working_set(const struct study *study)
{
	return study->unit == UNIT_PAGES ? study->trace.pages : study->trace.padded_bytes;
}

static void list_trials(struct study *study)
{
	study->trials = must(calloc(trial_count(study) + 1, sizeof(*study->trials)));
	for (size_t i = 0; i < trial_count(study); i++) {
		study->trials[i].policy = study->policies[i % study->policy_count];
		study->trials[i].budget =
			amount_of(study->budgets[i / study->policy_count], working_set(study));
	}
}

/* A batch_fn for a list of replays that ends with NULL. */
static int feed(void *replays, const struct vramp_request *requests, size_t count)
{
	for (struct vramp_replay **replay = replays; *replay; replay++) {
		if (vramp_replay_feed(*replay, requests, count, sizeof(*requests)))
			return library_failure();
	}
	return 0;
}

/* With no spool, this reads the trace. */
static int run_trials(struct study *study, const struct spool *spool, struct trial *trials,
		      size_t count)
{
	struct vramp_replay **replays = must(calloc(count + 1, sizeof(*replays)));
	int status = 0;

	for (size_t i = 0; !status && i < count; i++) {
		struct vramp_replay_options options = {
			.size = sizeof(options),
			.flags = study->unit == UNIT_PAGES ? VRAMP_REPLAY_PAGES : 0,
			.budget = trials[i].budget,
			.policy = trials[i].policy,
			.seed = study->seed,
			.spared_pages = study->spared_pages,
		};

		if (vramp_replay_open(&options, &replays[i]))
			status = library_failure();
	}
	if (!status)
		status = spool ? spool_play(spool, feed, replays)
			       : read_trace(&study->reader, feed, replays, &study->trace);
	for (size_t i = 0; i < count; i++) {
		trials[i].stats.size = sizeof(trials[i].stats);
		if (!status && vramp_replay_stats(replays[i], &trials[i].stats))
			status = library_failure();
		vramp_replay_close(replays[i]);
	}
	free(replays);
	return status;
}

/* Budgets here are counted in steps, since no set of pages has a size between two of them. */
struct search {
	struct study *study;
	const struct spool *spool;
	uint64_t step;
	struct trial *best;
	int status;
};

static bool try_budget(struct search *search, uint64_t steps)
{
	struct trial trial = { .policy = search->best->policy, .budget = steps * search->step };

	if (!search->status)
		search->status = run_trials(search->study, search->spool, &trial, 1);
	if (search->status || !reaches_target(search->study, &trial))
		return false;
	*search->best = trial;
	return true;
}

/* `high` reaches the target. Returns a budget from `low` up that does, and the one below does not.
 */
static uint64_t bisect(struct search *search, uint64_t low, uint64_t high)
{
	while (low < high) {
		uint64_t middle = low + (high - low) / 2;

		if (try_budget(search, middle))
			high = middle;
		else
			low = middle + 1;
	}
	return high;
}

static int search_target(struct study *study, const struct spool *spool, size_t policy)
{
	struct search search = {
		.study = study,
		.spool = spool,
		.step = study->unit == UNIT_PAGES ? 1 : study->trace.common_divisor,
		.best = &study->answers[policy],
	};
	uint64_t found, spacing;

	*search.best = (struct trial){ study->policies[policy], working_set(study), { 0 } };
	search.status = run_trials(study, spool, search.best, 1);
	if (search.status || !reaches_target(study, search.best))
		return search.status;
	found = bisect(&search, 0, working_set(study) / search.step);
	if (is_monotonic(study, search.best->policy))
		return search.status;

	spacing = found / PROBE_SPACING + 1;
	for (uint64_t probe = 1; probe <= PROBES && probe * spacing < found; probe++) {
		uint64_t lower = found - probe * spacing;

		if (try_budget(&search, lower)) {
			found = bisect(&search, lower - min_u64(lower, spacing), lower);
			probe = 0;
		}
	}
	return search.status;
}

/* Tasks for threads to share: the searches, which are the longest, and then the trials. */
struct tasks {
	struct study *study;
	const struct spool *spool;
	size_t searches;
	size_t count;
	atomic_size_t next;
	atomic_bool failed;
};

static void *work(void *context)
{
	struct tasks *tasks = context;
	struct study *study = tasks->study;

	for (size_t task; !tasks->failed && (task = tasks->next++) < tasks->count;) {
		if (task < tasks->searches ? search_target(study, tasks->spool, task)
					   : run_trials(study, tasks->spool,
							&study->trials[task - tasks->searches], 1))
			tasks->failed = true;
	}
	return NULL;
}

static int run_tasks(struct study *study, const struct spool *spool)
{
	struct tasks tasks = { .study = study, .spool = spool };
	pthread_t threads[MOST_JOBS];
	size_t started = 0;

	tasks.searches = study->has_target ? study->policy_count : 0;
	tasks.count = tasks.searches + trial_count(study);
	while (started + 1 < min_u64(study->jobs, tasks.count) &&
	       !pthread_create(&threads[started], NULL, work, &tasks))
		started++;
	work(&tasks);
	while (started)
		pthread_join(threads[--started], NULL);
	return tasks.failed ? EXIT_FAILURE : 0;
}

static bool needs_spool(const struct study *study)
{
	for (size_t i = 0; i < study->budget_count; i++) {
		if (study->budgets[i].is_share)
			return true;
	}
	return study->has_target || has_policy(study, "optimal");
}

int study_run(struct study *study)
{
	struct spool spool;
	int status;

	if (!needs_spool(study)) {
		list_trials(study);
		return run_trials(study, NULL, study->trials, trial_count(study));
	}
	status = spool_open(&spool);
	if (status)
		return status;
	status = read_trace(&study->reader, spool_append, &spool, &study->trace);
	if (!status && has_policy(study, "optimal"))
		status = spool_foresee(&spool, study->trace.pages);
	if (!status) {
		if (study->unit == UNIT_UNCHOSEN)
			study->unit = study->trace.sized ? UNIT_BYTES : UNIT_PAGES;
		list_trials(study);
		status = run_tasks(study, &spool);
	}
	spool_close(&spool);
	return status;
}
