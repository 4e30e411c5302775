// SPDX-License-Identifier: MIT
/*
 * A refresh is a survival analysis in three steps.
 *
 * 1. Count, for each kind and age, the waits that reached that age and those that ended there.
 *    Unfinished waits count as having reached it (Kaplan and Meier's estimator); without them,
 *    pages that are never used again would not be seen at all.
 * 2. Turn the counts into hazards, the chance that a wait ends in a bin once it has reached it. A
 *    kind with few observations borrows the curve of all kinds together, scaled to fit what it has
 *    shown at nearby ages, so a few hundred uses already give a usable answer.
 * 3. Find, for each age, the best ratio of expected hits to expected time held over all the ages
 *    at which the page might be given up (its Gittins index).
 */
#include "policy/reuse.h"

#include "base/numbers.h"

/* Refreshes come each time that the model has grown older by a share, within these bounds. */
#define REFRESH_SHARE 24
#define REFRESH_MIN 16
#define REFRESH_MAX 8192

/* Observations fade over this many uses, or over so many times their age if that is longer. */
#define MEMORY 32768.0F
#define MEMORY_IN_AGES 16.0F

/* With nothing known, all bins are equally likely. Bins widen with age, so this ranks as LRU. */
#define PRIOR_HAZARD 0.02F
#define PRIOR_WAITS 8.0F
/* How many reuses it takes for a kind to move away from the common curve's level, and shape. */
#define LEVEL_REUSES 2.0F
#define SHAPE_REUSES 8.0F
/* How much a bin says about the level in the next. */
#define NEIGHBOUR_WEIGHT 0.85F
/* No kind is written off at an age at which others are reused. */
#define COMMON_SHARE 0.02F
#define MAX_HAZARD 0.98F
/* Keeps fading counts out of the subnormal range, where arithmetic is slow. */
#define TINY 1e-9F

_Static_assert(REUSE_COHORTS <= TIMELINE_MAX_SPANS, "the cohorts are a timeline");

/* What one refresh knows of a bin, for all kinds. */
struct bin {
	float width;
	float fade;
	/* The cohorts before `cohort`, and this share of it, have reached the bin's middle. */
	uint32_t cohort;
	float share;
	float reached;
	float reuses;
	float hazard;
};

/* The fate of a page that is held through some adjacent bins, or until it is used. */
struct stretch {
	float hits;
	float time;
	float unused; /* the chance of coming out at the far end */
};

static float smaller(float a, float b)
{
	return a < b ? a : b;
}

static float larger(float a, float b)
{
	return a > b ? a : b;
}

/* The first age in a bin: the inverse of reuse_bin(). */
static float bin_start(uint32_t bin)
{
	return (float)(((int64_t)(4 + bin % 4) << (bin / 4)) - 4);
}

/* The age of the first wait that began in a cohort or later. */
static float cohort_age(const struct reuse_model *model, uint32_t cohort)
{
	return cohort < model->cohorts ? (float)(model->now + 1 - model->cohort_starts[cohort]) : 0;
}

static void describe_bins(const struct reuse_model *model, struct bin *bins, uint32_t count)
{
	float elapsed = (float)(model->now - model->last_refresh);
	uint32_t cohort = 0;

	for (uint32_t i = count; i--;) {
		float width = bin_start(i + 1) - bin_start(i);
		float middle = bin_start(i) + width / 2;
		float memory = larger(MEMORY, MEMORY_IN_AGES * middle);
		float oldest;

		while (cohort_age(model, cohort + 1) >= middle)
			cohort++;
		oldest = cohort_age(model, cohort);
		bins[i] = (struct bin){
			.width = width,
			.fade = memory / (memory + elapsed),
			.cohort = cohort,
			.share = larger(oldest - middle, 0) /
				 (oldest - cohort_age(model, cohort + 1)),
		};
	}
}

static void count_waits(struct reuse_model *model, uint32_t kind, struct bin *bins, uint32_t count)
{
	uint32_t ended = 0; /* since the last refresh, in this bin or beyond */
	uint64_t older = 0;
	uint32_t cohort = 0;

	for (uint32_t i = count; i--;) {
		struct reuse_cell *cell = &model->cells[kind][i];
		struct bin *bin = &bins[i];
		float waiting;

		while (cohort < bin->cohort)
			older += model->waiting[cohort++][kind];
		waiting = (float)older + bin->share * (float)model->waiting[cohort][kind];
		ended += cell->new_reuses;

		cell->reached += (float)ended + (waiting - cell->waiting);
		cell->reached = cell->reached * bin->fade + TINY;
		cell->reuses = (cell->reuses + (float)cell->new_reuses) * bin->fade + TINY;
		cell->waiting = waiting;
		cell->new_reuses = 0;
		bin->reached += larger(cell->reached, cell->reuses);
		bin->reuses += cell->reuses;
	}
}

static void estimate_hazards(const struct reuse_cell *cells, const struct bin *bins, uint32_t count,
			     float *hazards)
{
	/* Reuses at younger ages: those seen, and those that the common curve predicts. */
	float seen_below[REUSE_BINS];
	float predicted_below[REUSE_BINS];
	float seen = 0;
	float predicted = 0;

	for (uint32_t i = 0; i < count; i++) {
		seen_below[i] = seen * NEIGHBOUR_WEIGHT;
		predicted_below[i] = predicted * NEIGHBOUR_WEIGHT;
		seen = seen_below[i] + cells[i].reuses;
		predicted = predicted_below[i] +
			    larger(cells[i].reached, cells[i].reuses) * bins[i].hazard;
	}
	seen = 0;
	predicted = 0;
	for (uint32_t i = count; i--;) {
		float reached = larger(cells[i].reached, cells[i].reuses);
		float prior;
		float own;

		seen = seen * NEIGHBOUR_WEIGHT + cells[i].reuses;
		predicted = predicted * NEIGHBOUR_WEIGHT + reached * bins[i].hazard;
		prior = bins[i].hazard * (seen + seen_below[i] + LEVEL_REUSES) /
			(predicted + predicted_below[i] + LEVEL_REUSES);
		own = prior * (cells[i].reuses + SHAPE_REUSES) / (prior * reached + SHAPE_REUSES);
		hazards[i] = smaller(own + COMMON_SHARE * bins[i].hazard, MAX_HAZARD);
	}
}

/*
 * Works back from the oldest bin. The stack holds what lies ahead, cut into stretches of falling
 * density. A bin joins those that are denser than itself: they are worth waiting for.
 */
static void find_densities(const float *hazards, const struct bin *bins, uint32_t count,
			   float *densities)
{
	struct stretch ahead[REUSE_BINS];
	uint32_t depth = 0;

	for (uint32_t i = count; i--;) {
		struct stretch best = {
			.hits = hazards[i],
			.time = bins[i].width * (1 - hazards[i] / 2),
			.unused = 1 - hazards[i],
		};

		while (depth &&
		       ahead[depth - 1].hits * best.time > best.hits * ahead[depth - 1].time) {
			const struct stretch *next = &ahead[--depth];

			best.hits += best.unused * next->hits;
			best.time += best.unused * next->time;
			best.unused *= next->unused;
		}
		ahead[depth++] = best;
		densities[i] = best.hits / best.time;
	}
}

static void drop_cohort(struct reuse_model *model, uint32_t cohort)
{
	size_t later = --model->cohorts - cohort;

	memmove(&model->cohort_starts[cohort], &model->cohort_starts[cohort + 1],
		later * sizeof(model->cohort_starts[0]));
	memmove(&model->waiting[cohort], &model->waiting[cohort + 1],
		later * sizeof(model->waiting[0]));
}

/* Joins the two neighbours that are narrowest for their age. */
static void merge_cohorts(struct reuse_model *model)
{
	uint32_t best = 0;
	float best_ratio = 0;

	for (uint32_t i = 0; i + 2 < model->cohorts; i++) {
		float ratio = cohort_age(model, i + 2) / cohort_age(model, i);

		if (ratio > best_ratio) {
			best_ratio = ratio;
			best = i;
		}
	}
	for (uint32_t kind = 0; kind < REUSE_KINDS; kind++)
		model->waiting[best][kind] += model->waiting[best + 1][kind];
	drop_cohort(model, best + 1);
}

static void open_cohort(struct reuse_model *model)
{
	if (model->now - model->cohort_starts[0] > TIMELINE_MAX_AGE)
		drop_cohort(model, 0);
	else if (model->cohorts == REUSE_COHORTS)
		merge_cohorts(model);
	model->cohort_starts[model->cohorts] = model->now + 1;
	memset(model->waiting[model->cohorts++], 0, sizeof(model->waiting[0]));
}

void reuse_refresh(struct reuse_model *model)
{
	uint32_t oldest = model->now - model->cohort_starts[0];
	uint32_t interval =
		(uint32_t)min_u64(max_u64(oldest / REFRESH_SHARE, REFRESH_MIN), REFRESH_MAX);
	/* No page gets beyond these bins before the next refresh. */
	uint32_t count = reuse_bin(oldest + interval) + 1;
	struct bin bins[REUSE_BINS];
	float hazards[REUSE_BINS];

	describe_bins(model, bins, count);
	for (uint64_t kinds = model->kinds_seen; kinds; kinds &= kinds - 1)
		count_waits(model, (uint32_t)__builtin_ctzll(kinds), bins, count);
	for (uint32_t i = 0; i < count; i++)
		bins[i].hazard = (bins[i].reuses + PRIOR_WAITS * PRIOR_HAZARD) /
				 (bins[i].reached + PRIOR_WAITS);
	/* One kind more than were seen: the rest would all get the same answer as that one. */
	for (uint32_t kind = 0, unseen = REUSE_KINDS; kind < REUSE_KINDS; kind++) {
		if (!(model->kinds_seen >> kind & 1)) {
			if (unseen < kind) {
				memcpy(model->density[kind], model->density[unseen],
				       count * sizeof(float));
				continue;
			}
			unseen = kind;
		}
		estimate_hazards(model->cells[kind], bins, count, hazards);
		find_densities(hazards, bins, count, model->density[kind]);
	}
	open_cohort(model);
	model->last_refresh = model->now;
	model->next_refresh = model->now + interval;
}

void reuse_init(struct reuse_model *model, uint32_t now)
{
	model->now = now;
	model->last_refresh = now;
	model->cohorts = 1;
	model->cohort_starts[0] = now;
	/* Before the first use, so that a policy that is never used never writes to its tables. */
	model->next_refresh = now;
}
