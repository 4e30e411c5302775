// SPDX-License-Identifier: MIT
/* Running programs: their memory, the order of their loads, and failures. */
#include <unistd.h>

#include "tests/cache/rig.h"
#include "tests/plan/sketch.h"

#define LAYERS 12
#define WEIGHT (512 * KIB)
#define ACTIVATION (256 * KIB)
/* Two activations and seven weights. */
#define BUDGET (2 * PAGE)

static const struct vramp_key first_weight = { 0, 1 };

/* The weight of layer i is read at step i + 1, and has the rig's bytes of that number. */
static void define_weight(struct rig *rig, uint32_t step, int number)
{
	struct vramp_extent extent =
		source_run(&rig->source, rig_bytes(rig, number) - rig->source.bytes, WEIGHT);

	assert_ok(vramp_define(rig->cache, (struct vramp_key){ 0, step }, &extent, 1,
			       sizeof(extent), NULL));
}

static void open_layers(struct rig *rig, uint64_t budget, uint64_t host_budget)
{
	rig_open(rig, OPTIONS(cache, .device_budget = budget, .host_budget = host_budget));
	for (int step = 1; step <= LAYERS; step++)
		define_weight(rig, step, step);
}

static struct vramp_program *prepare(struct rig *rig, uint64_t id, struct vramp_graph *graph,
				     uint64_t budget)
{
	const struct vramp_plan_options *options = OPTIONS(plan, .budget = budget);
	struct vramp_program *program;

	assert_ok(vramp_program_prepare(rig->cache, (struct vramp_program_key){ .id = id }, graph,
					NULL, OPTIONS(program, .plan = options), &program));
	vramp_graph_close(graph);
	return program;
}

static struct vramp_program *prepare_layers(struct rig *rig, uint64_t id, uint64_t budget)
{
	return prepare(rig, id, sketch_layers(LAYERS, WEIGHT, ACTIVATION), budget);
}

static struct vramp_run *begin(struct vramp_program *program, uint64_t stream, uint32_t timeout_ms)
{
	struct vramp_run *run;

	assert_ok(vramp_run_begin(program, OPTIONS(run, .stream = stream, .timeout_ms = timeout_ms),
				  &run));
	return run;
}

/* With no stream. Returns the first error, or -EBADMSG for wrong bytes. */
static int try_pass(struct rig *rig, struct vramp_program *program)
{
	struct vramp_run *run;
	uint64_t addresses[3];
	int ret = vramp_run_begin(program, OPTIONS(run, .stream = VRAMP_NO_STREAM), &run);

	for (int step = 1; !ret && step <= LAYERS; step++) {
		ret = vramp_run_step(run, step, addresses, 3);
		if (!ret && !rig_device_has(rig, addresses[1], rig_bytes(rig, step), WEIGHT))
			ret = -EBADMSG;
	}
	if (run && vramp_run_end(run))
		return -EIO;
	return ret;
}

/* Waits for the loads that the last pass started for the next. */
static struct vramp_stats settled_stats(struct rig *rig, struct vramp_program *program, int passes)
{
	const struct vramp_plan *plan = vramp_program_plan(program);
	struct vramp_plan_info info = info_of(plan);
	uint64_t bytes =
		info.resident_bytes + info.carried_count * WEIGHT + passes * info.streamed_bytes;

	await(rig_stats(rig).bytes_uploaded >= bytes);
	assert_int_equal(rig_stats(rig).bytes_uploaded, bytes);
	return rig_stats(rig);
}

static void a_pass_moves_what_the_plan_says(void **state)
{
	struct rig *rig = *state;
	struct vramp_program *program;

	open_layers(rig, BUDGET, 32 * MIB);
	program = prepare_layers(rig, 1, 0);
	assert_in_range(info_of(vramp_program_plan(program)).streamed_bytes, 6 * WEIGHT,
			8 * WEIGHT);
	for (int pass = 0; pass < 3; pass++)
		assert_ok(try_pass(rig, program));
	assert_int_equal(settled_stats(rig, program, 3).bytes_read, LAYERS * WEIGHT);
	assert_in_range(rig_stats(rig).peak_device_bytes, BUDGET - WEIGHT, BUDGET);
	vramp_program_close(program);
}

static void a_small_host_tier_keeps_a_fixed_share(void **state)
{
	struct rig *rig = *state;
	struct vramp_program *program;
	uint64_t hits;

	open_layers(rig, PAGE, 4 * MIB - 4 * KIB);
	program = prepare_layers(rig, 1, WEIGHT + 2 * ACTIVATION);
	assert_ok(try_pass(rig, program));
	hits = settled_stats(rig, program, 1).host_hits;
	assert_ok(try_pass(rig, program));
	/* Its 4 MiB hold seven weights, with their padding to blocks. */
	assert_in_range(settled_stats(rig, program, 2).host_hits - hits, 7, 8);
	vramp_program_close(program);
}

/* The weights that are cached already lie wherever the arena might go. */
static void a_program_fills_a_used_cache_exactly(void **state)
{
	struct rig *rig = *state;
	struct vramp_program *program;

	open_layers(rig, BUDGET, 0);
	rig_define(rig, "ABCDEFG", 300 * KIB);
	for (uint64_t step = 1; step <= LAYERS; step++) {
		assert_ok(vramp_prefetch(rig->cache, &(struct vramp_key){ 0, step }, 1, NULL));
		rig_use(rig, (char[]){ (char)('A' + step % 7), 0 });
	}
	program = prepare_layers(rig, 1, 0);
	assert_ok(try_pass(rig, program));
	vramp_program_close(program);
}

static void pinning_leaves_the_spare_room_in_one_piece(void **state)
{
	struct rig *rig = *state;
	struct vramp_program *program;

	open_layers(rig, BUDGET + PAGE, 16 * MIB);
	rig_define(rig, "ABCDEFG", 300 * KIB);
	rig_define(rig, "Z", PAGE);
	for (uint64_t step = 1; step <= LAYERS; step++) {
		assert_ok(vramp_prefetch(rig->cache, &(struct vramp_key){ 0, step }, 1, NULL));
		rig_use(rig, (char[]){ (char)('A' + step % 7), 0 });
	}
	program = prepare_layers(rig, 1, BUDGET);
	assert_fails(vramp_program_pin(program, OPTIONS(program_pin, .spare_bytes = 2 * PAGE)),
		     ENOSPC, "too few");
	assert_ok(vramp_program_pin(program, OPTIONS(program_pin, .spare_bytes = PAGE)));
	rig_use(rig, "Z");
	assert_ok(try_pass(rig, program));
	vramp_program_close(program);
	assert_int_equal(rig_stats(rig).device_pinned_bytes + rig_stats(rig).host_pinned_bytes, 0);
}

/* Returns the first step that has to wait for the stream. */
static uint32_t run_into_the_gate(struct vramp_run *run)
{
	uint32_t step = 1;

	while (!vramp_run_step(run, step, NULL, 0))
		step++;
	assert_fails(vramp_run_step(run, step, NULL, 0), ETIMEDOUT, "has not finished the earlier");
	return step;
}

static void a_load_waits_for_earlier_readers(void **state)
{
	static char seen[WEIGHT];
	struct rig *rig = *state;
	struct vramp_program *program;
	uint64_t addresses[3], stream = rig->streams[0];
	struct vramp_run *run;
	struct gate gate;

	open_layers(rig, BUDGET, 0);
	program = prepare_layers(rig, 1, WEIGHT + 2 * ACTIVATION);
	run = begin(program, stream, 10 * BRIEF_MS);
	await(!vramp_run_step(run, 1, addresses, 3));
	gate_close(&gate, rig->device, stream);
	assert_int_equal(run_into_the_gate(run), 2);
	assert_int_equal(rig_stats(rig).bytes_uploaded, WEIGHT);

	/* The link is not held up meanwhile. */
	rig_define(rig, "A", KIB);
	assert_ok(vramp_prefetch(rig->cache, KEY('A'), 1, NULL));
	await(rig_where(rig, 'A') & VRAMP_ON_DEVICE);

	gate_open(&gate);
	await(!vramp_run_step(run, 2, addresses, 3));
	assert_ok(vramp_stream_read(rig->device, stream, seen, addresses[1], WEIGHT));
	assert_ok(vramp_stream_wait(rig->device, stream, 0));
	assert_int_equal(memcmp(seen, rig_bytes(rig, 2), WEIGHT), 0);
	assert_ok(vramp_run_end(run));
	vramp_program_close(program);
}

static void memory_outlasts_the_work_on_it(void **state)
{
	struct rig *rig = *state;
	struct vramp_program *program;
	struct vramp_run *run;
	struct gate gate;
	uint64_t lease;

	open_layers(rig, BUDGET, 0);
	rig_define(rig, "A", BUDGET);
	program = prepare_layers(rig, 1, 0);
	run = begin(program, rig->streams[0], 0);
	assert_fails(rig_acquire(rig, PAGES('A'), NULL, &lease, NULL), ENOSPC, "program 1");
	gate_close(&gate, rig->device, rig->streams[0]);
	assert_ok(vramp_run_end(run));
	assert_fails(vramp_run_begin(
			     program,
			     OPTIONS(run, .stream = rig->streams[1], .timeout_ms = BRIEF_MS), &run),
		     ETIMEDOUT, "the last pass of program 1");
	vramp_program_close(program);
	assert_ok(vramp_programs_clear(rig->cache));
	assert_fails(rig_acquire(rig, PAGES('A'), OPTIONS(acquire, .timeout_ms = BRIEF_MS), &lease,
				 NULL),
		     ETIMEDOUT, "program 1 released");
	gate_open(&gate);
	rig_use(rig, "A");
}

/* A page can be evicted while its upload is still queued. */
static void a_run_follows_the_uploads_of_its_room(void **state)
{
	struct rig *rig = *state;
	const struct fake_cuda *fake = rig_need_fake(rig, NULL);
	struct vramp_program *program;
	struct vramp_run *run;
	uint64_t lease;

	open_layers(rig, PAGE, 32 * MIB);
	rig_define(rig, "A", PAGE);
	program = prepare(rig, 1, sketch("x; a:8 = f x; r = f a; r"), 0);
	fake->hold_copies(FAKE_CUDA_UPLOADS);
	assert_int_equal(
		rig_acquire(rig, PAGES('A'),
			    OPTIONS(acquire, .timeout_ms = BRIEF_MS, .stream = VRAMP_NO_STREAM),
			    &lease, NULL),
		-ETIMEDOUT);
	await(rig_where(rig, 'A') & VRAMP_ON_DEVICE);
	run = begin(program, rig->streams[0], 0);
	assert_int_equal(vramp_stream_wait(rig->device, rig->streams[0], BRIEF_MS), -ETIMEDOUT);
	fake->hold_copies(0);
	assert_ok(vramp_run_end(run));
	vramp_program_close(program);
}

static void only_a_program_that_nobody_holds_gives_way(void **state)
{
	struct rig *rig = *state;
	struct vramp_program *first, *second;

	open_layers(rig, BUDGET, 0);
	first = prepare_layers(rig, 1, 0);
	second = prepare_layers(rig, 2, 0);
	assert_ok(try_pass(rig, first));
	assert_fails(try_pass(rig, second), ENOSPC, "program 1 has pinned");
	vramp_program_close(first);
	assert_ok(try_pass(rig, second));
	vramp_program_close(second);
	assert_ok(vramp_program_lookup(rig->cache, (struct vramp_program_key){ .id = 1 }, &first));
	assert_ok(try_pass(rig, first));
	vramp_program_close(first);
}

static void a_program_that_can_never_fit_displaces_none(void **state)
{
	struct rig *rig = *state;
	struct vramp_program *program;
	uint64_t pinned;

	open_layers(rig, BUDGET, 0);
	program = prepare_layers(rig, 1, 0);
	assert_ok(try_pass(rig, program));
	vramp_program_close(program);
	pinned = rig_stats(rig).device_pinned_bytes;
	assert_true(pinned > 0);

	program = prepare_layers(rig, 2, 2 * BUDGET);
	assert_fails(try_pass(rig, program), ENOSPC, "raise the budget");
	assert_int_equal(rig_stats(rig).device_pinned_bytes, pinned);
	vramp_program_close(program);
}

struct runner {
	struct rig *rig;
	struct vramp_program *program;
	int result;
};

static void *run_passes(void *argument)
{
	struct runner *runner = argument;

	for (int pass = 0; !runner->result && pass < 5; pass++)
		runner->result = try_pass(runner->rig, runner->program);
	return NULL;
}

static void programs_run_side_by_side_and_share_weights(void **state)
{
	struct rig *rig = *state;
	struct runner runners[2];
	pthread_t threads[2];

	open_layers(rig, 2 * BUDGET, 8 * MIB);
	for (int i = 0; i < 2; i++) {
		runners[i] = (struct runner){ rig, prepare_layers(rig, i, BUDGET), 0 };
		pthread_create(&threads[i], NULL, run_passes, &runners[i]);
	}
	for (int i = 0; i < 2; i++) {
		pthread_join(threads[i], NULL);
		assert_int_equal(runners[i].result, 0);
	}
	assert_int_equal(rig_stats(rig).device_pinned_bytes,
			 info_of(vramp_program_plan(runners[0].program)).resident_bytes);
	for (int i = 0; i < 2; i++)
		vramp_program_close(runners[i].program);
}

static void a_weight_defined_anew_is_loaded_anew(void **state)
{
	struct rig *rig = *state;
	struct vramp_program *program;

	open_layers(rig, BUDGET, 0);
	program = prepare_layers(rig, 1, 2 * WEIGHT + 2 * ACTIVATION);
	assert_int_equal(info_of(vramp_program_plan(program)).carried_count, 1);
	assert_ok(try_pass(rig, program));
	settled_stats(rig, program, 1);
	assert_ok(vramp_forget(rig->cache, &first_weight, 1));
	assert_fails(try_pass(rig, program), ENOENT, "the weight 'w0'");
	define_weight(rig, 1, 99);
	assert_int_equal(try_pass(rig, program), -EBADMSG);
	assert_ok(vramp_forget(rig->cache, &first_weight, 1));
	define_weight(rig, 1, 1);
	assert_ok(try_pass(rig, program));
	vramp_program_close(program);
}

static void write_weight(struct rig *rig, uint32_t step)
{
	struct vramp_key key = { 0, step };
	uint64_t lease, address, stream = rig->streams[0];

	assert_ok(vramp_create(rig->cache, key, WEIGHT, NULL));
	assert_ok(vramp_acquire(rig->cache, &key, 1,
				OPTIONS(acquire, .flags = VRAMP_ACQUIRE_WRITE, .stream = stream),
				&lease, &address));
	assert_ok(vramp_stream_write(rig->device, stream, address,
				     rig_pinned_bytes(rig, (int)step, WEIGHT), WEIGHT));
	assert_ok(vramp_release(rig->cache, lease));
}

/* In the larger cache, the only copy of a weight that streams may be on the device. */
static void weights_may_be_written_and_sealed(void **state)
{
	struct rig *rig = *state;

	for (uint64_t budget = BUDGET; budget <= 4 * BUDGET; budget *= 4) {
		struct vramp_program *program;

		rig_open(rig, OPTIONS(cache, .device_budget = budget, .host_budget = 32 * MIB));
		for (uint32_t step = 1; step <= LAYERS; step++)
			write_weight(rig, step);
		program = prepare_layers(rig, 1, BUDGET);
		assert_fails(try_pass(rig, program), EINVAL, "seal its page");
		for (uint32_t step = 1; step <= LAYERS; step++)
			assert_ok(vramp_seal(rig->cache, (struct vramp_key){ 0, step }));
		for (int pass = 0; pass < 2; pass++)
			assert_ok(try_pass(rig, program));
		vramp_program_close(program);
	}
}

static void a_changed_source_fails_the_step(void **state)
{
	struct rig *rig = *state;
	struct vramp_program *program;

	open_layers(rig, BUDGET, 0);
	program = prepare_layers(rig, 1, 0);
	assert_ok(try_pass(rig, program));
	assert_int_equal(ftruncate(rig->source.fd, 0), 0);
	assert_fails(try_pass(rig, program), ESTALE, rig->source.path);
	assert_fails(try_pass(rig, program), ESTALE, rig->source.path);
	vramp_program_close(program);
}

static void assert_cannot_begin(struct rig *rig, const char *text, int code, const char *words)
{
	struct vramp_program *program = prepare(rig, 1, sketch(text), INT64_MAX);
	struct vramp_run *run;

	assert_fails(vramp_run_begin(program, NULL, &run), code, words);
	assert_int_equal(rig_stats(rig).device_bytes, 0);
	vramp_program_close(program);
}

static void pages_must_be_as_the_graph_says(void **state)
{
	struct rig *rig = *state;

	open_layers(rig, BUDGET, 0);
	assert_cannot_begin(rig, "w:8@99; r = f w; r", ENOENT, "the weight 'w'");
	assert_cannot_begin(rig, "w:8@1; r = f w; r", EINVAL, "8 bytes in the graph, and 524288");
	assert_cannot_begin(rig, "w:524288@1%4096; r = f w; r", EINVAL, "an alignment of 4096");
	assert_cannot_begin(rig, "x; a:8/2 = f x; r = f a; r", EINVAL, "'a' has colour 2");
	assert_cannot_begin(rig, "w:524288@1; a:4194304 = f w; r = f a; r", ENOSPC,
			    "524288 too few");
}

static void steps_give_addresses_in_order(void **state)
{
	const uint64_t bases[] = { 0, 0x7000 };
	struct rig *rig = *state;
	struct vramp_program *program;
	struct vramp_run *run, *second;
	uint64_t addresses[4], a;

	open_layers(rig, BUDGET, 0);
	program = prepare(rig, 1, sketch("x; a:8 b:8/2 = f x; v = view &a; r = g v ?a b; r"), 0);
	assert_ok(vramp_run_begin(program, OPTIONS(run, .colour_bases = bases, .colour_count = 2),
				  &run));
	assert_fails(vramp_run_begin(program, NULL, &second), EBUSY, "is running");
	assert_fails(vramp_cache_close(rig->cache), EBUSY, "program 1");
	vramp_program_close(program);
	assert_ok(vramp_programs_clear(rig->cache));

	assert_ok(vramp_run_address(run, 1, &a));
	assert_int_not_equal(a, 0);
	assert_fails(vramp_run_step(run, 1, addresses, 2), ERANGE, "3 addresses");
	assert_ok(vramp_run_step(run, 1, addresses, 4));
	assert_memory_equal(addresses, ((uint64_t[]){ 0, a, 0x7000 }), 3 * sizeof(a));
	assert_ok(vramp_run_step(run, 3, addresses, 4));
	assert_memory_equal(addresses, ((uint64_t[]){ 0, 0, 0x7000, 0 }), sizeof(addresses));
	assert_fails(vramp_run_step(run, 2, NULL, 0), EINVAL, "cannot follow step 3");
	assert_fails(vramp_run_step(run, 5, NULL, 0), EINVAL, "no step 5");
	assert_ok(vramp_run_end(run));
}

static void a_capture_may_lie_between_steps(void **state)
{
	struct rig *rig = *state;
	const struct fake_cuda *fake = rig_need_fake(rig, NULL);
	struct vramp_program *program;
	struct vramp_run *run;
	uint64_t memory_calls;

	open_layers(rig, BUDGET, 32 * MIB);
	program = prepare_layers(rig, 1, 2 * WEIGHT + 2 * ACTIVATION);
	memory_calls = fake->stats().memory_calls;
	run = begin(program, rig->streams[0], 0);
	for (uint32_t step = 1; step <= LAYERS; step++) {
		fake->begin_capture(rig->streams[0]);
		assert_fails(vramp_run_step(run, step, NULL, 0), EPERM, "captur");
		assert_fails(vramp_run_end(run), EPERM, "captur");
		assert_true(fake->end_capture(rig->streams[0]));
		assert_ok(vramp_run_step(run, step, NULL, 0));
	}
	assert_ok(vramp_run_end(run));
	assert_int_equal(fake->stats().memory_calls, memory_calls);
	assert_int_equal(fake->stats().context_syncs, 0);
	vramp_program_close(program);
}

static void run_until_failure(struct vramp_program *program, uint64_t stream)
{
	struct vramp_run *run;

	if (vramp_run_begin(program, OPTIONS(run, .stream = stream), &run))
		return;
	vramp_run_step(run, LAYERS, NULL, 0);
	vramp_run_end(run);
}

/* Whichever driver call fails, no pass gives wrong bytes, and everything closes. */
static void each_driver_call_may_fail(void **state)
{
	struct rig *rig = *state;

	for (uint64_t nth = 1; nth < 60; nth++) {
		const struct fake_cuda *fake = rig_need_fake(rig, NULL);
		struct vramp_program *program;
		int ret;

		open_layers(rig, BUDGET, 0);
		program = prepare_layers(rig, 1, 2 * WEIGHT + 2 * ACTIVATION);
		fake->fail(NULL, nth, FAKE_CUDA_OUT_OF_MEMORY);
		run_until_failure(program, rig->streams[0]);
		fake->fail(NULL, 0, 0);
		assert_ok(vramp_programs_clear(rig->cache));
		ret = try_pass(rig, program);
		vramp_program_close(program);
		assert_true(!ret || ret == -EIO);
		assert_int_equal(vramp_cache_close(rig->cache), ret);
		rig->cache = NULL;
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(a_pass_moves_what_the_plan_says),
		rig_test(a_small_host_tier_keeps_a_fixed_share),
		rig_test(a_program_fills_a_used_cache_exactly),
		rig_test(pinning_leaves_the_spare_room_in_one_piece),
		rig_test(a_load_waits_for_earlier_readers),
		rig_test(memory_outlasts_the_work_on_it),
		rig_test(a_run_follows_the_uploads_of_its_room),
		rig_test(only_a_program_that_nobody_holds_gives_way),
		rig_test(a_program_that_can_never_fit_displaces_none),
		rig_test(programs_run_side_by_side_and_share_weights),
		rig_test(a_weight_defined_anew_is_loaded_anew),
		rig_test(weights_may_be_written_and_sealed),
		rig_test(a_changed_source_fails_the_step),
		rig_test(pages_must_be_as_the_graph_says),
		rig_test(steps_give_addresses_in_order),
		rig_test(a_capture_may_lie_between_steps),
		rig_test(each_driver_call_may_fail),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
