/* SPDX-License-Identifier: MIT */
/*
 * Learns how long pages of each kind wait between uses, and from that their reuse density: the
 * hits that a page of a given kind and age can be expected to earn for each unit of time held.
 *
 * It sees every wait, whether or not the page stayed resident, so it can learn that pages which
 * were being evicted are worth keeping.
 */
#ifndef POLICY_REUSE_H
#define POLICY_REUSE_H

#include <string.h>

#include "policy/timeline.h"

#define REUSE_KINDS 45
#define REUSE_BINS 128 /* of age: four to an octave, up to 2^32 */
#define REUSE_COHORTS 64

/* Of one kind of page in one bin of age. */
struct reuse_cell {
	uint32_t new_reuses; /* since the last refresh */
	float waiting;	     /* unfinished waits that had come this far at the last refresh */
	float reached;	     /* waits that came this far; the past fades */
	float reuses;	     /* those of them that ended here */
};

struct reuse_model {
	uint32_t now;
	uint32_t last_refresh;
	uint32_t next_refresh;
	uint64_t kinds_seen; /* a bit each */

	/* Unfinished waits, counted by when they began. */
	uint32_t cohorts;
	uint32_t cohort_starts[REUSE_COHORTS];
	uint32_t waiting[REUSE_COHORTS][REUSE_KINDS];

	float density[REUSE_KINDS][REUSE_BINS];
	struct reuse_cell cells[REUSE_KINDS][REUSE_BINS];
};

/* `model` is zeroed. */
void reuse_init(struct reuse_model *model, uint32_t now);
void reuse_refresh(struct reuse_model *model);

/* A float's exponent and first two fraction bits: its logarithm in quarters of an octave. */
static inline size_t quarter_octaves(float value)
{
	uint32_t bits;

	memcpy(&bits, &value, sizeof(bits));
	return (size_t)(bits >> 21) - (127 << 2);
}

/* Ages up to 3 have a bin each. */
static inline size_t reuse_bin(uint32_t age)
{
	return quarter_octaves((float)((int64_t)age + 4)) - 8;
}

static inline float reuse_density(const struct reuse_model *model, uint32_t kind, uint32_t age)
{
	return model->density[kind][reuse_bin(age)];
}

/* Moves on to the time of the next use. */
static inline void reuse_tick(struct reuse_model *model)
{
	if (model->now == model->next_refresh)
		reuse_refresh(model);
	model->now++;
}

/* Whether a wait that began at `time` is still counted. The calls below require it. */
static inline bool reuse_remembers(const struct reuse_model *model, uint32_t time)
{
	return timeline_covers(model->cohort_starts, model->now, time);
}

static inline uint32_t *reuse_cohort(struct reuse_model *model, uint32_t time)
{
	return model->waiting[timeline_find(model->cohort_starts, model->cohorts, time)];
}

static inline void reuse_begin_wait(struct reuse_model *model, uint32_t kind)
{
	model->waiting[model->cohorts - 1][kind]++;
	model->kinds_seen |= UINT64_C(1) << kind;
}

/* `cohort` is that of `began`. */
static inline void reuse_end_wait(struct reuse_model *model, uint32_t *cohort, uint32_t kind,
				  uint32_t began)
{
	/* The count can be 0 when the page came from another instance, with its history. */
	if (cohort[kind]) {
		cohort[kind]--;
		model->cells[kind][reuse_bin(model->now - began - 1)].new_reuses++;
	}
}

static inline void reuse_change_kind(struct reuse_model *model, uint32_t began, uint32_t from,
				     uint32_t to)
{
	uint32_t *cohort = reuse_cohort(model, began);

	if (cohort[from]) {
		cohort[from]--;
		cohort[to]++;
	}
	model->kinds_seen |= UINT64_C(1) << to;
}

#endif
