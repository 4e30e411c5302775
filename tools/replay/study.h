/* SPDX-License-Identifier: MIT */
/* One run of `vramp replay`: what was asked, and what was found. */
#ifndef TOOLS_REPLAY_STUDY_H
#define TOOLS_REPLAY_STUDY_H

#include "tools/replay/reader.h"
#include "tools/units.h"

#define MOST_POLICIES 8
#define MOST_BUDGETS 1024
#define MOST_JOBS 256

/* One policy in one budget. */
struct trial {
	const char *policy;
	uint64_t budget;
	struct vramp_replay_stats stats;
};

enum budget_unit {
	UNIT_UNCHOSEN,
	UNIT_PAGES,
	UNIT_BYTES
};

struct study {
	struct reader_options reader;
	const char *policies[MOST_POLICIES];
	size_t policy_count;
	enum budget_unit unit;
	struct amount budgets[MOST_BUDGETS];
	size_t budget_count;
	bool has_target;
	uint64_t target;     /* a hit rate, in parts of AMOUNT_WHOLE */
	uint64_t link_speed; /* bytes a second */
	uint64_t seed;
	uint64_t spared_pages;
	uint64_t jobs;

	struct trace_summary trace;
	struct trial *trials; /* to free(): for each budget, each policy */
	/* For each policy, the smallest budget that reaches the target, or else the largest. */
	struct trial answers[MOST_POLICIES];
};

static inline double hit_rate(const struct trial *trial)
{
	return (double)trial->stats.hits / (double)(trial->stats.hits + trial->stats.misses);
}

static inline size_t trial_count(const struct study *study)
{
	return study->budget_count * study->policy_count;
}

/* Whether pages take different shares of the budget. */
static inline bool has_mixed_sizes(const struct study *study)
{
	return study->unit == UNIT_BYTES && study->trace.smallest != study->trace.largest;
}

/* study.c */
int study_run(struct study *study);
bool has_policy(const struct study *study, const char *policy);
bool reaches_target(const struct study *study, const struct trial *trial);
/* Whether a larger budget can never have fewer hits, so that a bisection is a proof. */
bool is_monotonic(const struct study *study, const char *policy);

/* report.c */
struct figure format_budget(const struct study *study, uint64_t budget);
void print_study(const struct study *study);
int print_study_json(const struct study *study);

/* curve.c: prints nothing unless there are two different budgets. */
void print_curve(const struct study *study);

#endif
