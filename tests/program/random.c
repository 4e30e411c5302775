// SPDX-License-Identifier: MIT
/* Random graphs on a device. Each buffer holds its own pattern, which every read checks. */
#include "tests/support/random.h"
#include "tests/cache/rig.h"
#include "tests/plan/sample.h"
#include "tests/plan/sketch.h"

#define PASSES 4
#define MOST_COPIES (PASSES * SAMPLE_STEPS * 3 * SAMPLE_INPUTS)

/* Reads and writes are only queued, so the run is as far ahead of its stream as it can be. */
struct trial {
	struct rig *rig;
	struct sample *sample;
	struct vramp_program *program;
	bool pins; /* the program, before one of its passes */
	uint64_t stream;
	uint64_t first_addresses[SAMPLE_STEPS][SAMPLE_VALUES];
	uint32_t steps_seen;

	unsigned char pages[SAMPLE_PAGES][SAMPLE_MOST_BYTES];
	struct {
		uint64_t pattern, bytes;
		unsigned char data[SAMPLE_MOST_BYTES];
	} copies[MOST_COPIES];
	size_t copy_count;
};

static unsigned char *new_copy(struct trial *trial, uint64_t bytes, uint64_t pattern)
{
	assert_true(trial->copy_count < MOST_COPIES);
	trial->copies[trial->copy_count].pattern = pattern;
	trial->copies[trial->copy_count].bytes = bytes;
	return trial->copies[trial->copy_count++].data;
}

static void fill(void *context, uint64_t address, uint64_t bytes, uint64_t pattern)
{
	struct trial *trial = context;
	unsigned char *data = new_copy(trial, bytes, pattern);

	random_fill(pattern, data, bytes);
	assert_ok(vramp_stream_write(trial->rig->device, trial->stream, address, data, bytes));
}

static void check(void *context, uint64_t address, uint64_t bytes, uint64_t pattern)
{
	struct trial *trial = context;
	unsigned char *data = memset(new_copy(trial, bytes, pattern), 0, bytes);

	assert_ok(vramp_stream_read(trial->rig->device, trial->stream, data, address, bytes));
}

static void compare_copies(struct trial *trial)
{
	unsigned char expected[SAMPLE_MOST_BYTES];

	for (size_t i = 0; i < ARRAY_SIZE(trial->rig->streams); i++)
		assert_ok(vramp_stream_wait(trial->rig->device, trial->rig->streams[i], 0));
	for (size_t i = 0; i < trial->copy_count; i++) {
		random_fill(trial->copies[i].pattern, expected, trial->copies[i].bytes);
		assert_int_equal(memcmp(trial->copies[i].data, expected, trial->copies[i].bytes),
				 0);
	}
	trial->copy_count = 0;
}

static void run_step(struct trial *trial, struct vramp_run *run, uint32_t step)
{
	uint64_t addresses[SAMPLE_VALUES] = { 0 };

	assert_ok(vramp_run_step(run, step, addresses, SAMPLE_VALUES));
	if (step == trial->steps_seen)
		memcpy(trial->first_addresses[trial->steps_seen++], addresses, sizeof(addresses));
	assert_int_equal(memcmp(addresses, trial->first_addresses[step], sizeof(addresses)), 0);
	sample_run_step(trial->sample, step, addresses,
			&(struct sample_memory){ fill, check, trial });
}

/* Now and then a pass is cut short, or takes another stream or none. */
static void run_pass(struct trial *trial, uint64_t *random)
{
	const uint64_t streams[] = { trial->rig->streams[0], trial->rig->streams[1],
				     VRAMP_NO_STREAM };
	uint32_t steps = trial->sample->step_count;
	struct vramp_run *run;

	if (!random_below(random, 4))
		steps = random_below(random, steps);
	trial->stream = streams[random_below(random, 3) ? 0 : random_below(random, 3)];
	assert_ok(vramp_run_begin(trial->program, OPTIONS(run, .stream = trial->stream), &run));
	for (uint32_t step = 0; step < steps; step++)
		run_step(trial, run, step);
	assert_ok(vramp_run_end(run));
}

static void define_pages(struct trial *trial, struct vramp_key *keys)
{
	for (size_t page = 0; page < SAMPLE_PAGES; page++) {
		struct vramp_extent extent = { .memory = trial->pages[page],
					       .bytes = trial->sample->page_bytes[page] };

		keys[page] = (struct vramp_key){ 0, page };
		random_fill(page, trial->pages[page], extent.bytes);
		assert_ok(vramp_define(trial->rig->cache, keys[page], &extent, 1, sizeof(extent),
				       OPTIONS(page, .alignment = page % 4 ? 0 : 512)));
	}
}

static struct vramp_plan_info prepare(struct trial *trial, uint64_t budget)
{
	const struct vramp_plan_options *options =
		OPTIONS(plan, .budget = budget ?: VRAMP_NO_BUDGET, .work_limit = 20000);

	vramp_program_close(trial->program);
	assert_ok(vramp_program_prepare(trial->rig->cache, (struct vramp_program_key){ 0 },
					trial->sample->forward, trial->sample->backward,
					OPTIONS(program, .plan = options), &trial->program));
	return info_of(vramp_program_plan(trial->program));
}

/* Returns whether it streamed. */
static bool run_sample(struct trial *trial, uint64_t seed)
{
	struct vramp_key keys[SAMPLE_PAGES];
	struct vramp_plan_info info;
	uint64_t random = seed, spare;

	trial->sample = sample_create(seed, seed % 2);
	trial->steps_seen = 0;
	define_pages(trial, keys);
	info = prepare(trial, INT64_MAX);
	spare = info.arena_bytes + info.resident_bytes - info.smallest_budget_bytes;
	info = prepare(trial, info.smallest_budget_bytes + spare * random_below(&random, 4) / 4);
	for (uint64_t pass = 0; pass < PASSES; pass++) {
		if (trial->pins && pass == seed % PASSES)
			assert_ok(vramp_program_pin(trial->program, NULL));
		run_pass(trial, &random);
	}

	/* Its work may still be queued. */
	vramp_program_close(trial->program);
	trial->program = NULL;
	assert_ok(vramp_programs_clear(trial->rig->cache));
	assert_ok(vramp_forget(trial->rig->cache, keys, SAMPLE_PAGES));
	compare_copies(trial);
	sample_close(trial->sample);
	return info.streamed_bytes;
}

static void run_samples(struct rig *rig, uint64_t first_seed, bool pins)
{
	struct trial *trial = test_pinned(rig->device, sizeof(*trial));
	size_t streamed = 0;

	trial->rig = rig;
	trial->pins = pins;
	for (uint64_t seed = first_seed; seed < first_seed + 60; seed++)
		streamed += run_sample(trial, seed);
	assert_true(streamed >= 30);
	assert_ok(vramp_clear(rig->cache));
	assert_int_equal(rig_stats(rig).device_bytes, 0);
	assert_ok(vramp_host_free(rig->device, trial));
}

static void weights_come_from_their_sources(void **state)
{
	rig_open(*state, OPTIONS(cache, .device_budget = PAGE));
	run_samples(*state, 0, false);
}

static void weights_come_from_the_host_tier(void **state)
{
	rig_open(*state, OPTIONS(cache, .device_budget = PAGE, .host_budget = 8 * MIB));
	run_samples(*state, 1000, false);
}

static void weights_arrive_with_one_tier(void **state)
{
	rig_open_one_tier(*state, OPTIONS(cache, .device_budget = PAGE));
	run_samples(*state, 2000, false);
}

static void weights_come_beside_the_stream_once_pinned(void **state)
{
	rig_open(*state, OPTIONS(cache, .device_budget = PAGE, .host_budget = 8 * MIB));
	run_samples(*state, 3000, true);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(weights_come_from_their_sources),
		rig_test(weights_come_from_the_host_tier),
		rig_test(weights_arrive_with_one_tier),
		rig_test(weights_come_beside_the_stream_once_pinned),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
