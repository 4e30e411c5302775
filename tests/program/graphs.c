// SPDX-License-Identifier: MIT
/* Pinned programs in the fake driver's graphs. tests/gpu/capture.c has what a real GPU checks too.
 */
#include <unistd.h>

#include "tests/gpu/app.h"
#include "tests/plan/sample.h"
#include "tests/plan/sketch.h"
#include "tests/support/random.h"

#define LAYERS 12
#define WEIGHT (512 * KIB)
#define PROBE (PAGE / LAYERS / 2)
/* Of a cache that has room beside the program, and of the program. */
#define BUDGET (3 * PAGE)
#define PLAN_BUDGET (2 * PAGE)

static struct vramp_program *prepare(struct rig *rig, const struct vramp_graph *forward,
				     const struct vramp_graph *backward, uint64_t budget)
{
	const struct vramp_plan_options *plan =
		OPTIONS(plan, .budget = budget, .work_limit = 20000);
	struct vramp_program *program;

	assert_ok(vramp_program_prepare(rig->cache, (struct vramp_program_key){ .id = 1 }, forward,
					backward, OPTIONS(program, .plan = plan), &program));
	return program;
}

static struct vramp_program *prepare_layers(struct rig *rig, uint64_t budget)
{
	struct vramp_graph *layers = sketch_layers(LAYERS, WEIGHT, KIB);
	struct vramp_program *program = prepare(rig, layers, NULL, budget);

	vramp_graph_close(layers);
	return program;
}

/* Step i reads a weight with the bytes of page i. */
static struct vramp_program *define_layers(struct rig *rig)
{
	for (int step = 1; step <= LAYERS; step++) {
		struct vramp_extent extent =
			source_run(&rig->source, rig_bytes(rig, step) - rig->source.bytes, WEIGHT);

		assert_ok(vramp_define(rig->cache, (struct vramp_key){ 0, step }, &extent, 1,
				       sizeof(extent), NULL));
	}
	return prepare_layers(rig, PLAN_BUDGET);
}

static struct vramp_program *open_layers(struct rig *rig, uint64_t host_budget)
{
	rig_open(rig, OPTIONS(cache, .device_budget = BUDGET, .host_budget = host_budget));
	return define_layers(rig);
}

static struct vramp_run *begin(struct vramp_program *program, uint64_t stream)
{
	struct vramp_run *run;

	assert_ok(vramp_run_begin(program, OPTIONS(run, .stream = stream), &run));
	return run;
}

static uint64_t streamed_bytes(struct vramp_program *program)
{
	return info_of(vramp_program_plan(program)).streamed_bytes;
}

/* Each step takes a millisecond, and copies the end of its weight to `app.seen`. */
static uint64_t queue_pass(struct vramp_program *program, uint64_t stream)
{
	struct vramp_run *run = begin(program, stream);
	uint64_t addresses[3], bytes;

	for (uint32_t step = 1; step <= LAYERS; step++) {
		assert_ok(vramp_run_step(run, step, addresses, ARRAY_SIZE(addresses)));
		fake_cuda()->compute(stream, MILLISECOND);
		assert_cuda(app.MemcpyDtoHAsync(app.seen + step * PROBE,
						addresses[1] + WEIGHT - PROBE, PROBE,
						stream_handle(stream)));
	}
	assert_ok(vramp_run_captured(run, &bytes));
	assert_ok(vramp_run_end(run));
	return bytes;
}

static CUgraphExec capture_pass(struct rig *rig, struct vramp_program *program)
{
	app_begin_capture(rig->streams[0]);
	assert_int_equal(queue_pass(program, rig->streams[0]), streamed_bytes(program));
	return app_end_capture(rig->streams[0]);
}

static bool has_seen_the_weights(struct rig *rig, uint64_t stream)
{
	bool right = true;

	assert_cuda(app.StreamSynchronize(stream_handle(stream)));
	for (int step = 1; step <= LAYERS; step++)
		right &= !memcmp(app.seen + step * PROBE, rig_bytes(rig, step) + WEIGHT - PROBE,
				 PROBE);
	memset(app.seen, 0, PAGE);
	return right;
}

/* One for each of the fake's orders. Gives how many were right. */
static int launch_thrice(struct rig *rig, CUgraphExec graph)
{
	int right = 0;

	for (int i = 0; i < 3; i++) {
		app_launch(graph, rig->streams[0]);
		right += has_seen_the_weights(rig, rig->streams[0]);
	}
	return right;
}

static void finish(struct rig *rig, struct vramp_program *program, CUgraphExec graph)
{
	assert_int_equal(launch_thrice(rig, graph), 3);
	assert_cuda(app.GraphExecDestroy(graph));
	vramp_program_close(program);
	assert_int_equal(rig_stats(rig).device_pinned_bytes + rig_stats(rig).host_pinned_bytes, 0);
}

static void a_launch_uploads_what_the_plan_says_beside_its_steps(void **state)
{
	struct rig *rig = *state;
	struct vramp_program *program = open_layers(rig, 16 * MIB);
	CUgraphExec graph = capture_pass(rig, program);
	struct fake_cuda_stats stats;

	fake_cuda()->reset(&(struct fake_cuda_config){ .link_bytes_per_second = WEIGHT * 1000 });
	app_launch(graph, rig->streams[0]);
	assert_true(has_seen_the_weights(rig, rig->streams[0]));
	stats = fake_cuda()->stats();
	assert_int_equal(stats.bytes_uploaded, streamed_bytes(program));
	assert_true(stats.upload_ns >= 5 * MILLISECOND);
	/* Beside the steps and their downloads, there is only the upload that opens the pass. */
	assert_true(stats.model_ns <=
		    LAYERS * MILLISECOND * (WEIGHT + PROBE) / WEIGHT + MILLISECOND);
	finish(rig, program, graph);
}

/* The control: a driver that loses the edges from the steps to the uploads, or the other way. */
static void a_missing_edge_gives_wrong_bytes(void **state)
{
	struct rig *rig = *state;
	struct vramp_program *program = open_layers(rig, 16 * MIB);

	for (uint64_t lost_edges = 1; lost_edges <= 2; lost_edges++) {
		CUgraphExec graph = capture_pass(rig, program);

		fake_cuda()->reset(&(struct fake_cuda_config){ .lost_edges = lost_edges });
		assert_in_range(launch_thrice(rig, graph), 1, 2);
		fake_cuda()->reset(NULL);
		assert_cuda(app.GraphExecDestroy(graph));
	}
	finish(rig, program, capture_pass(rig, program));
}

static void nothing_takes_a_graphs_memory_away(void **state)
{
	struct rig *rig = *state;
	struct vramp_program *program = open_layers(rig, 16 * MIB);
	CUgraphExec graph = capture_pass(rig, program);

	assert_int_equal(rig_stats(rig).host_pinned_bytes / WEIGHT,
			 streamed_bytes(program) / WEIGHT);
	for (uint64_t step = 1; step <= LAYERS; step++)
		assert_fails(vramp_forget(rig->cache, &(struct vramp_key){ 0, step }, 1), EBUSY,
			     "program 1");
	assert_fails(vramp_set_budget(rig->cache, VRAMP_TIER_DEVICE, PAGE, NULL), EBUSY, "shrink");
	assert_fails(vramp_set_budget(rig->cache, VRAMP_TIER_HOST, 0, NULL), EBUSY, "program 1");
	assert_ok(vramp_program_check(program));
	assert_ok(vramp_clear(rig->cache));
	assert_ok(vramp_programs_clear(rig->cache));
	rig_define(rig, "ABCDEFGHIJ", PAGE);
	rig_use(rig, "ABCDEFGHIJ");
	assert_true(rig_stats(rig).host_evictions);
	assert_int_equal(ftruncate(rig->source.fd, 0), 0);
	finish(rig, program, graph);
}

static void a_new_budget_leaves_a_graph_safe_and_stale(void **state)
{
	struct rig *rig = *state;
	struct vramp_program *program = open_layers(rig, 16 * MIB);
	CUgraphExec graph;

	assert_fails(vramp_program_check(program), EINVAL, "not pinned");
	graph = capture_pass(rig, program);
	assert_ok(vramp_set_budget(rig->cache, VRAMP_TIER_DEVICE, 2 * BUDGET, NULL));
	assert_fails(vramp_program_check(program), ESTALE, "capture it again");
	finish(rig, program, graph);

	assert_ok(vramp_set_budget(rig->cache, VRAMP_TIER_DEVICE, PAGE, NULL));
	program = prepare_layers(rig, 0);
	graph = capture_pass(rig, program);
	assert_ok(vramp_program_check(program));
	finish(rig, program, graph);
}

static void too_small_a_host_tier_is_refused_and_the_capture_goes_on(void **state)
{
	struct rig *rig = *state;
	struct vramp_program *program = open_layers(rig, 2 * MIB);
	struct vramp_run *run;

	fake_cuda()->begin_capture(rig->streams[0]);
	assert_fails(vramp_run_begin(program, OPTIONS(run, .stream = rig->streams[0]), &run),
		     ENOSPC, "the host tier has 2097152: ");
	assert_non_null(strstr(vramp_error_message(), "too few"));
	assert_true(fake_cuda()->end_capture(rig->streams[0]));
	assert_int_equal(rig_stats(rig).device_pinned_bytes + rig_stats(rig).host_pinned_bytes, 0);

	queue_pass(program, rig->streams[0]);
	assert_fails(vramp_program_pin(program, NULL), ENOSPC, "too few");
	queue_pass(program, rig->streams[0]);
	assert_true(has_seen_the_weights(rig, rig->streams[0]));
	assert_ok(vramp_set_budget(rig->cache, VRAMP_TIER_HOST, 8 * MIB, NULL));
	finish(rig, program, capture_pass(rig, program));
}

static void one_tier_lends_its_staging(void **state)
{
	struct rig *rig = *state;
	struct vramp_program *program;

	rig_open_one_tier(rig, OPTIONS(cache, .device_budget = BUDGET));
	program = define_layers(rig);
	finish(rig, program, capture_pass(rig, program));
}

/* The pass before has started loads for the next, which a graph could not wait for. */
static void pinning_waits_for_the_loads_under_way(void **state)
{
	struct rig *rig = *state;
	struct vramp_program *program = open_layers(rig, 16 * MIB);
	struct vramp_run *run = begin(program, rig->streams[0]);
	struct vramp_plan_info info = info_of(vramp_program_plan(program));

	assert_ok(vramp_run_step(run, LAYERS, NULL, 0));
	assert_ok(vramp_run_end(run));
	await(rig_stats(rig).bytes_uploaded ==
	      info.resident_bytes + info.streamed_bytes + info.carried_count * WEIGHT);
	fake_cuda()->run();
	fake_cuda()->hold_copies(FAKE_CUDA_UPLOADS);
	assert_ok(vramp_run_end(begin(program, rig->streams[0])));
	run = begin(program, rig->streams[0]);
	await(fake_cuda()->stats().bytes_uploaded >
	      info.resident_bytes + info.streamed_bytes + info.carried_count * WEIGHT);
	assert_ok(vramp_run_end(run));
	assert_fails(vramp_program_pin(program, OPTIONS(program_pin, .timeout_ms = BRIEF_MS)),
		     ETIMEDOUT, "did not land");
	fake_cuda()->hold_copies(0);
	finish(rig, program, capture_pass(rig, program));
}

static void a_launch_that_is_reported_is_counted_and_followed(void **state)
{
	struct rig *rig = *state;
	struct vramp_program *program = open_layers(rig, 16 * MIB);
	const struct vramp_run_options *brief =
		OPTIONS(run, .stream = rig->streams[0], .timeout_ms = BRIEF_MS);
	CUgraphExec graph = capture_pass(rig, program);
	uint64_t before = rig_stats(rig).bytes_uploaded, stream = rig->streams[1];
	struct vramp_run *run;

	fake_cuda()->hold_stream(stream, true);
	fake_cuda()->compute(stream, 0);
	app_launch(graph, stream);
	assert_ok(vramp_program_launched(program, stream, streamed_bytes(program)));
	assert_int_equal(rig_stats(rig).bytes_uploaded - before, streamed_bytes(program));
	assert_fails(vramp_run_begin(program, brief, &run), ETIMEDOUT, "the last pass");
	assert_cuda(app.GraphExecDestroy(graph));
	vramp_program_close(program);
	for (int tier = VRAMP_TIER_DEVICE; tier <= VRAMP_TIER_HOST; tier++)
		assert_fails(vramp_set_budget(rig->cache, tier, 0,
					      OPTIONS(budget, .timeout_ms = BRIEF_MS)),
			     EBUSY, "program 1 released");
	fake_cuda()->hold_stream(stream, false);
	assert_ok(vramp_set_budget(rig->cache, VRAMP_TIER_DEVICE, 0, NULL));
	assert_ok(vramp_set_budget(rig->cache, VRAMP_TIER_HOST, 0, NULL));
	assert_true(has_seen_the_weights(rig, stream));
}

static void a_pass_that_ends_in_a_capture_keeps_its_memory_for_what_ran(void **state)
{
	struct rig *rig = *state;
	struct vramp_program *program = open_layers(rig, 16 * MIB);
	struct vramp_run *run;

	assert_ok(vramp_program_pin(program, NULL));
	fake_cuda()->hold_copies(FAKE_CUDA_UPLOADS);
	run = begin(program, rig->streams[0]);
	for (uint32_t step = 1; step <= LAYERS; step++)
		assert_ok(vramp_run_step(run, step, NULL, 0));
	fake_cuda()->begin_capture(rig->streams[0]);
	assert_ok(vramp_run_end(run));
	assert_true(fake_cuda()->end_capture(rig->streams[0]));
	vramp_program_close(program);
	assert_fails(vramp_set_budget(rig->cache, VRAMP_TIER_HOST, 0,
				      OPTIONS(budget, .timeout_ms = BRIEF_MS)),
		     EBUSY, "program 1 released");
	fake_cuda()->hold_copies(0);
}

static void another_stream_must_wait_for_the_end_of_a_capture(void **state)
{
	struct rig *rig = *state;
	struct vramp_program *program = open_layers(rig, 16 * MIB);
	struct vramp_run *run;
	CUgraphExec graph;

	app_begin_capture(rig->streams[0]);
	queue_pass(program, rig->streams[0]);
	run = begin(program, rig->streams[1]);
	assert_fails(vramp_run_step(run, 1, NULL, 0), EBUSY, "another stream's capture");
	graph = app_end_capture(rig->streams[0]);
	assert_ok(vramp_run_step(run, 1, NULL, 0));
	assert_ok(vramp_run_end(run));
	assert_ok(vramp_stream_wait(rig->device, rig->streams[1], 0));
	finish(rig, program, graph);
}

static void a_run_ends_in_a_capture_that_is_spoiled(void **state)
{
	struct rig *rig = *state;
	struct vramp_program *program = open_layers(rig, 16 * MIB);
	struct vramp_run *run;

	fake_cuda()->begin_capture(rig->streams[0]);
	run = begin(program, rig->streams[0]);
	assert_int_not_equal(app.CtxSynchronize(), CUDA_SUCCESS);
	assert_fails(vramp_run_step(run, 1, NULL, 0), EPERM, "spoiled");
	assert_ok(vramp_run_end(run));
	assert_false(fake_cuda()->end_capture(rig->streams[0]));
	finish(rig, program, capture_pass(rig, program));
}

/* Each call in turn fails once and is made again. */
static void each_driver_call_of_a_capture_may_fail(void **state)
{
	struct rig *rig = *state;
	struct vramp_program *program = open_layers(rig, 16 * MIB);
	const char *const calls[] = { "cuEventRecord", "cuStreamWaitEvent", "cuMemcpyHtoDAsync",
				      "cuStreamGetCaptureInfo" };
	uint64_t stream = rig->streams[0], addresses[3];

	assert_ok(vramp_program_pin(program, NULL));
	for (size_t turn = 0; turn < 4 * ARRAY_SIZE(calls); turn++) {
		struct vramp_run *run;
		CUgraphExec graph;
		int failures = 0;

		app_begin_capture(stream);
		run = begin(program, stream);
		fake_cuda()->fail(calls[turn / 4], 1 + turn % 4, FAKE_CUDA_OUT_OF_MEMORY);
		for (uint32_t step = 1; step <= LAYERS; step++) {
			while (vramp_run_step(run, step, addresses, ARRAY_SIZE(addresses)))
				assert_true(!failures++ &&
					    strstr(vramp_error_message(), calls[turn / 4]));
			assert_cuda(app.MemcpyDtoHAsync(app.seen + step * PROBE,
							addresses[1] + WEIGHT - PROBE, PROBE,
							stream_handle(stream)));
		}
		assert_ok(vramp_run_end(run));
		assert_int_equal(failures, 1);
		graph = app_end_capture(stream);
		assert_int_equal(launch_thrice(rig, graph), 3);
		assert_cuda(app.GraphExecDestroy(graph));
	}
	vramp_program_close(program);
}

/* A random graph, whose pass is cut into stretches. Each operator's copies are always captured. */
struct trial {
	uint64_t stream;
	struct stretch {
		CUgraphExec graph;
		uint32_t first;
		bool pages; /* or else it is one step, for which vramp_run_step() is called */
	} stretches[SAMPLE_STEPS];
	size_t stretch_count;
	bool all_page;

	unsigned char pages[SAMPLE_PAGES][SAMPLE_MOST_BYTES];
	struct {
		uint64_t pattern, bytes;
		bool is_read;
		unsigned char data[SAMPLE_MOST_BYTES];
	} copies[SAMPLE_STEPS * 3 * SAMPLE_INPUTS];
	size_t copy_count;
};

static unsigned char *new_copy(struct trial *trial, uint64_t bytes, uint64_t pattern, bool is_read)
{
	typeof(*trial->copies) *copy = &trial->copies[trial->copy_count++];

	assert_true(trial->copy_count <= ARRAY_SIZE(trial->copies));
	copy->pattern = pattern;
	copy->bytes = bytes;
	copy->is_read = is_read;
	return memset(copy->data, 0, bytes);
}

static void fill(void *context, uint64_t address, uint64_t bytes, uint64_t pattern)
{
	struct trial *trial = context;
	unsigned char *data = new_copy(trial, bytes, pattern, false);

	random_fill(pattern, data, bytes);
	assert_cuda(app.MemcpyHtoDAsync(address, data, bytes, stream_handle(trial->stream)));
}

static void check(void *context, uint64_t address, uint64_t bytes, uint64_t pattern)
{
	struct trial *trial = context;

	assert_cuda(app.MemcpyDtoHAsync(new_copy(trial, bytes, pattern, true), address, bytes,
					stream_handle(trial->stream)));
}

static void capture_stretches(struct trial *trial, struct sample *sample,
			      struct vramp_program *program, uint64_t *random)
{
	uint32_t longest = random_below(random, 2) ? SAMPLE_STEPS : 6;
	struct vramp_run *run = begin(program, trial->stream);
	uint64_t addresses[SAMPLE_VALUES];

	trial->stretch_count = trial->copy_count = 0;
	trial->all_page = true;
	for (uint32_t step = 0; step < sample->step_count;) {
		struct stretch *stretch = &trial->stretches[trial->stretch_count++];
		uint32_t end = step + 1;

		*stretch = (struct stretch){ .first = step, .pages = random_below(random, 4) };
		trial->all_page &= stretch->pages;
		if (stretch->pages)
			end = min_u64(end + random_below(random, longest), sample->step_count);
		else
			assert_ok(vramp_run_step(run, step, NULL, 0));
		app_begin_capture(trial->stream);
		for (; step < end; step++) {
			assert_ok(vramp_run_step(run, step, addresses, SAMPLE_VALUES));
			sample_run_step(sample, step, addresses,
					&(struct sample_memory){ fill, check, trial });
		}
		stretch->graph = app_end_capture(trial->stream);
	}
	assert_ok(vramp_run_end(run));
}

static void launch_stretches(struct trial *trial, struct vramp_program *program)
{
	struct vramp_run *run = trial->all_page ? NULL : begin(program, trial->stream);
	unsigned char expected[SAMPLE_MOST_BYTES];

	for (size_t i = 0; i < trial->stretch_count; i++) {
		if (!trial->stretches[i].pages)
			assert_ok(vramp_run_step(run, trial->stretches[i].first, NULL, 0));
		app_launch(trial->stretches[i].graph, trial->stream);
	}
	if (run)
		assert_ok(vramp_run_end(run));
	assert_cuda(app.StreamSynchronize(stream_handle(trial->stream)));
	for (typeof(*trial->copies) *copy = trial->copies; copy < trial->copies + trial->copy_count;
	     copy++) {
		random_fill(copy->pattern, expected, copy->bytes);
		assert_int_equal(memcmp(copy->data, expected, copy->bytes), 0);
		memset(copy->data, 0, copy->is_read ? copy->bytes : 0);
	}
}

/* It leaves other weights in the arena than a whole pass does. */
static void run_some_steps(struct vramp_program *program, uint64_t stream, uint32_t steps)
{
	struct vramp_run *run = begin(program, stream);

	for (uint32_t step = 0; step < steps; step++)
		assert_ok(vramp_run_step(run, step, NULL, 0));
	assert_ok(vramp_run_end(run));
}

/* Returns whether it streamed. */
static bool run_sample(struct rig *rig, struct trial *trial, uint64_t seed)
{
	struct sample *sample = sample_create(seed, seed % 2);
	struct vramp_program *program;
	struct vramp_key keys[SAMPLE_PAGES];
	struct vramp_plan_info info;
	uint64_t random = seed, spare;

	for (size_t page = 0; page < SAMPLE_PAGES; page++) {
		struct vramp_extent extent = { .memory = trial->pages[page],
					       .bytes = sample->page_bytes[page] };

		keys[page] = (struct vramp_key){ 0, page };
		random_fill(page, trial->pages[page], extent.bytes);
		assert_ok(vramp_define(rig->cache, keys[page], &extent, 1, sizeof(extent),
				       OPTIONS(page, .alignment = page % 4 ? 0 : 512)));
	}
	program = prepare(rig, sample->forward, sample->backward, INT64_MAX);
	info = info_of(vramp_program_plan(program));
	vramp_program_close(program);
	spare = info.arena_bytes + info.resident_bytes - info.smallest_budget_bytes;
	program = prepare(rig, sample->forward, sample->backward,
			  info.smallest_budget_bytes + spare * random_below(&random, 4) / 4
				  ?: VRAMP_NO_BUDGET);
	info = info_of(vramp_program_plan(program));

	run_some_steps(program, trial->stream, random_below(&random, 2) * sample->step_count);
	assert_ok(vramp_program_pin(program, NULL));
	capture_stretches(trial, sample, program, &random);
	for (int launch = 0; launch < 3; launch++) {
		launch_stretches(trial, program);
		run_some_steps(program, trial->stream, random_below(&random, sample->step_count));
		rig_use(rig, launch % 2 ? "A" : "B");
	}
	for (size_t i = 0; i < trial->stretch_count; i++)
		assert_cuda(app.GraphExecDestroy(trial->stretches[i].graph));
	vramp_program_close(program);
	assert_ok(vramp_programs_clear(rig->cache));
	assert_ok(vramp_forget(rig->cache, keys, SAMPLE_PAGES));
	sample_close(sample);
	return info.streamed_bytes;
}

static void random_stretches_replay_right_among_other_passes(void **state)
{
	struct rig *rig = *state;
	struct trial *trial = test_pinned(rig->device, sizeof(*trial));
	size_t streamed = 0;

	rig_open(rig, OPTIONS(cache, .device_budget = PAGE, .host_budget = 8 * MIB));
	rig_define(rig, "AB", PAGE / 2 + KIB);
	trial->stream = rig->streams[0];
	for (uint64_t seed = 0; seed < 60; seed++)
		streamed += run_sample(rig, trial, seed);
	assert_true(streamed >= 30);
	assert_ok(vramp_stream_wait(rig->device, trial->stream, 0));
	assert_ok(vramp_host_free(rig->device, trial));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		app_test(a_launch_uploads_what_the_plan_says_beside_its_steps),
		app_test(a_missing_edge_gives_wrong_bytes),
		app_test(nothing_takes_a_graphs_memory_away),
		app_test(a_new_budget_leaves_a_graph_safe_and_stale),
		app_test(too_small_a_host_tier_is_refused_and_the_capture_goes_on),
		app_test(one_tier_lends_its_staging),
		app_test(pinning_waits_for_the_loads_under_way),
		app_test(a_launch_that_is_reported_is_counted_and_followed),
		app_test(a_pass_that_ends_in_a_capture_keeps_its_memory_for_what_ran),
		app_test(another_stream_must_wait_for_the_end_of_a_capture),
		app_test(a_run_ends_in_a_capture_that_is_spoiled),
		app_test(each_driver_call_of_a_capture_may_fail),
		app_test(random_stretches_replay_right_among_other_passes),
	};

	return app_run(tests, ARRAY_SIZE(tests));
}
