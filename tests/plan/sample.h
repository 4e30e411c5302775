/* SPDX-License-Identifier: MIT */
/*
 * Seeded random graphs, and an interpreter for them in which each buffer holds a pattern of its
 * own that is checked at every read. Values and steps are numbered as in a plan.
 */
#ifndef PLAN_SAMPLE_H
#define PLAN_SAMPLE_H

#include <stdbool.h>
#include <vramp/plan.h>

#define SAMPLE_VALUES 192
#define SAMPLE_STEPS 64
#define SAMPLE_INPUTS 4
#define SAMPLE_PAGES 12
#define SAMPLE_MOST_BYTES 3000

struct sample_value {
	char name[8];
	struct vramp_value declared;
	uint32_t step;
	uint32_t same; /* itself, or the forward value that a backward input stands for */
	uint32_t links[SAMPLE_INPUTS]; /* what it may alias */
	uint32_t link_count;

	/* While a pass runs: the bytes that a read of it must find. No address: not ours to check.
	 */
	uint64_t address, bytes, pattern;
};

struct sample_step {
	const char *op;
	uint32_t inputs[SAMPLE_INPUTS];
	bool shape_only[SAMPLE_INPUTS];
	uint32_t input_count, first_output, output_count;
};

struct sample {
	uint64_t random;
	struct sample_value values[SAMPLE_VALUES];
	struct sample_step steps[SAMPLE_STEPS];
	uint32_t value_count, step_count;
	uint64_t page_bytes[SAMPLE_PAGES]; /* page i has the key { 0, i } and the pattern i */
	struct vramp_graph *forward, *backward;
};

struct sample *sample_create(uint64_t seed, bool backward);
void sample_close(struct sample *sample);

/* A pattern is a seed for random_fill(). */
struct sample_memory {
	void (*fill)(void *context, uint64_t address, uint64_t bytes, uint64_t pattern);
	void (*check)(void *context, uint64_t address, uint64_t bytes, uint64_t pattern);
	void *context;
};

/* `addresses` are the step's inputs' and then its outputs', 0 where the plan gives none. */
void sample_run_step(struct sample *sample, uint32_t index, const uint64_t *addresses,
		     const struct sample_memory *memory);

#endif
