// SPDX-License-Identifier: MIT
/* The cache beside a capture of stream 0, in the global mode, which forbids the most. */
#include "tests/gpu/app.h"
#include "tests/plan/sketch.h"

#define LAYERS 4
#define LAUNCHES 3

static void open_cache(struct rig *rig, uint64_t room)
{
	rig_open(rig, OPTIONS(cache, .device_budget = room * PAGE, .host_budget = 16 * MIB,
			      .policy = "lru"));
	rig_define(rig, "ABCD", PAGE);
}

static uint64_t pin(struct rig *rig, int page)
{
	uint64_t address;

	assert_ok(vramp_pin(rig->cache, KEY(page), 1, NULL, &address));
	return address;
}

/* The graph begins with a kernel that copies from `address` to `app.seen`. */
static void begin_capture(struct rig *rig, uint64_t address)
{
	app_begin_capture(rig->streams[0]);
	app_copy(rig->streams[0], (uintptr_t)app.seen, address);
}

/* The capture must be valid, with nothing of the library's in it. */
static CUgraphExec end_capture(struct rig *rig)
{
	CUgraphExec executable = app_end_capture(rig->streams[0]);

	assert_int_equal(app.nodes, 1);
	return executable;
}

static void launch(struct rig *rig, CUgraphExec graph)
{
	memset(app.seen, 0, PAGE);
	app_launch(graph, rig->streams[0]);
}

static uint64_t count_wrong(struct rig *rig, const char *name, int page)
{
	assert_cuda(app.StreamSynchronize(stream_handle(rig->streams[0])));
	return app_count_wrong(name, rig_bytes(rig, page));
}

static void end_capture_and_replay(struct rig *rig)
{
	CUgraphExec graph = end_capture(rig);

	launch(rig, graph);
	assert_int_equal(count_wrong(rig, "replay", 'A'), 0);
	assert_cuda(app.GraphExecDestroy(graph));
}

/* The control for the cases that find a capture valid. */
static void a_forbidden_call_ruins_a_capture(void **state)
{
	struct rig *rig = *state;
	CUstream stream = stream_handle(rig->streams[0]);
	CUgraph graph;

	begin_capture(rig, (uintptr_t)app.sent);
	assert_int_not_equal(app.StreamSynchronize(stream), CUDA_SUCCESS);
	assert_int_equal(app.StreamEndCapture(stream, &graph),
			 CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
}

static void never_runs(void *argument)
{
	(void)argument;
	abort();
}

#define assert_refused(call) assert_fails(call, EPERM, "captured")

static void refusals_leave_the_capture_valid(void **state)
{
	struct rig *rig = *state;
	uint64_t stream = rig->streams[0], address, held, lease, ticket;
	struct vramp_span span = { .bytes = PAGE, .tier = VRAMP_TIER_DEVICE };
	struct vramp_item item = { key_of('P'), &span, 1, sizeof(span), 0, NULL };

	open_cache(rig, 2);
	span.address = address = pin(rig, 'A');
	held = rig_hold(rig, PAGES('B'));
	begin_capture(rig, address);
	for (int page = 'B'; page <= 'C'; page++)
		assert_refused(rig_acquire(rig, PAGES(page), OPTIONS(acquire, .stream = stream),
					   &lease, NULL));
	assert_refused(vramp_lease_use(rig->cache, held, stream));
	assert_refused(vramp_put(rig->cache, &item, 1, sizeof(item),
				 OPTIONS(transfer, .stream = stream), &ticket));
	item.key = key_of('B');
	assert_refused(vramp_get(rig->cache, &item, 1, sizeof(item),
				 OPTIONS(transfer, .stream = stream), &ticket));
	assert_refused(vramp_stream_read(rig->device, stream, app.seen, address, PAGE));
	assert_refused(vramp_stream_write(rig->device, stream, address, app.sent, PAGE));
	assert_refused(vramp_stream_call(rig->device, stream, never_runs, NULL));
	assert_refused(vramp_stream_wait(rig->device, stream, 0));
	assert_ok(vramp_release(rig->cache, held));
	end_capture_and_replay(rig);
	assert_int_equal(rig_stats(rig).leases + rig_stats(rig).tickets, 0);
	assert_on_device(rig, "AB");
}

/* From the capturing thread, from another, and from the library's own. */
static void paging_goes_on_during_a_capture(void **state)
{
	struct rig *rig = *state;
	struct caller caller;

	open_cache(rig, 2);
	assert_ok(rig_create(rig, 'W', PAGE, 0));
	begin_capture(rig, pin(rig, 'A'));
	rig_use(rig, "BC");
	rig_write(rig, "W", rig->streams[1]);
	caller_start(&caller, rig, PAGES('D'), 0);
	caller_finish(&caller);
	rig_use(rig, "WB");
	assert_true(rig_stats(rig).write_backs);
	end_capture_and_replay(rig);
}

static void a_pinned_page_replays_right_while_others_are_evicted(void **state)
{
	struct rig *rig = *state;
	CUgraphExec graph;

	open_cache(rig, 2);
	begin_capture(rig, pin(rig, 'A'));
	graph = end_capture(rig);
	for (int round = 0; round < 3; round++) {
		launch(rig, graph);
		rig_use(rig, "BCD");
		assert_int_equal(count_wrong(rig, "pinned", 'A'), 0);
	}
	assert_true(rig_stats(rig).evictions >= 8);

	assert_ok(vramp_unpin(rig->cache, KEY('A'), 1, OPTIONS(pin, .stream = rig->streams[0])));
	assert_ok(vramp_release(rig->cache, rig_hold(rig, PAGES('B', 'C'))));
	launch(rig, graph);
	assert_int_not_equal(count_wrong(rig, "unpinned control", 'A'), 0);
	assert_cuda(app.GraphExecDestroy(graph));
}

/* Step i reads a weight with the bytes of page i, and two weights fit. */
static struct vramp_program *prepare_layers(struct rig *rig)
{
	struct vramp_graph *layers = sketch_layers(LAYERS, PAGE, KIB);
	struct vramp_program *program;

	open_cache(rig, 3);
	for (int step = 1; step <= LAYERS; step++) {
		struct vramp_extent extent = { .memory = rig_bytes(rig, step), .bytes = PAGE };

		assert_ok(vramp_define(rig->cache, (struct vramp_key){ 0, step }, &extent, 1,
				       sizeof(extent), NULL));
	}
	assert_ok(vramp_program_prepare(rig->cache, (struct vramp_program_key){ 0 }, layers, NULL,
					NULL, &program));
	vramp_graph_close(layers);
	return program;
}

static void the_steps_of_a_program_replay_right_while_its_weights_stream(void **state)
{
	struct rig *rig = *state;
	struct vramp_program *program = prepare_layers(rig);
	CUgraphExec graphs[LAYERS];

	assert_true(info_of(vramp_program_plan(program)).streamed_bytes);
	for (int pass = 0; pass < 2; pass++) {
		struct vramp_run *run;
		uint64_t addresses[3];

		assert_ok(vramp_run_begin(program, OPTIONS(run, .stream = rig->streams[0]), &run));
		for (int step = 1; step <= LAYERS; step++) {
			assert_ok(vramp_run_step(run, step, addresses, ARRAY_SIZE(addresses)));
			if (!pass) {
				begin_capture(rig, addresses[1]);
				graphs[step - 1] = end_capture(rig);
			}
			launch(rig, graphs[step - 1]);
			assert_int_equal(count_wrong(rig, "step", step), 0);
		}
		assert_ok(vramp_run_end(run));
	}
	for (int i = 0; i < LAYERS; i++)
		assert_cuda(app.GraphExecDestroy(graphs[i]));
	vramp_program_close(program);
}

/* The kernel of each step copies its weight to a page of `seen`. */
static void queue_steps(struct rig *rig, struct vramp_run *run, int first, int last, char *seen)
{
	uint64_t addresses[3];

	for (int step = first; step <= last; step++) {
		assert_ok(vramp_run_step(run, step, addresses, ARRAY_SIZE(addresses)));
		app_copy(rig->streams[0], (uintptr_t)seen + (step - 1) * PAGE, addresses[1]);
	}
}

static void queue_pass(struct rig *rig, struct vramp_program *program, int steps, char *seen)
{
	struct vramp_run *run;

	assert_ok(vramp_run_begin(program, OPTIONS(run, .stream = rig->streams[0]), &run));
	queue_steps(rig, run, 1, steps, seen);
	assert_ok(vramp_run_end(run));
}

static uint64_t count_wrong_steps(struct rig *rig, const char *name, char *seen)
{
	uint64_t wrong = 0;

	assert_cuda(app.StreamSynchronize(stream_handle(rig->streams[0])));
	for (int step = 1; step <= LAYERS; step++)
		wrong += !!memcmp(seen + (step - 1) * PAGE, rig_bytes(rig, step), PAGE);
	memset(seen, 0, LAYERS * PAGE);
	print_message("%s: %d of %d weights wrong\n", name, (int)wrong, LAYERS);
	return wrong;
}

static char *allocate_seen(void)
{
	void *seen;

	assert_cuda(app.MemHostAlloc(&seen, LAYERS * PAGE, CU_MEMHOSTALLOC_DEVICEMAP));
	return seen;
}

static void a_whole_pass_replays_with_its_uploads(void **state)
{
	struct rig *rig = *state;
	struct vramp_program *program = prepare_layers(rig);
	char *seen = allocate_seen();
	CUgraphExec graph;

	queue_pass(rig, program, LAYERS, seen);
	app_begin_capture(rig->streams[0]);
	queue_pass(rig, program, LAYERS, seen);
	graph = app_end_capture(rig->streams[0]);
	assert_true(app.nodes > LAYERS);
	assert_int_equal(count_wrong_steps(rig, "ordinary", seen), 0);
	for (int round = 0; round < LAUNCHES; round++) {
		app_launch(graph, rig->streams[0]);
		app_launch(graph, rig->streams[0]);
		assert_int_equal(count_wrong_steps(rig, "replay", seen), 0);
		queue_pass(rig, program, LAYERS, seen);
		assert_int_equal(count_wrong_steps(rig, "pinned", seen), 0);
		queue_pass(rig, program, round + 1, seen);
		assert_fails(vramp_set_budget(rig->cache, VRAMP_TIER_DEVICE, PAGE, NULL), EBUSY,
			     "program 0");
	}
	assert_cuda(app.GraphExecDestroy(graph));
	vramp_program_close(program);
	assert_ok(vramp_set_budget(rig->cache, VRAMP_TIER_DEVICE, PAGE, NULL));
	assert_cuda(app.StreamSynchronize(stream_handle(rig->streams[0])));
	assert_cuda(app.MemFreeHost(seen));
}

/* The second step stands for a layer of experts. The control replays it without its call. */
static void stretches_replay_around_a_step_that_is_not_captured(void **state)
{
	struct rig *rig = *state;
	struct vramp_program *program = prepare_layers(rig);
	const struct vramp_run_options *options = OPTIONS(run, .stream = rig->streams[0]);
	char *seen = allocate_seen();
	CUgraphExec graphs[3];
	struct vramp_run *run;

	assert_ok(vramp_program_pin(program, NULL));
	assert_ok(vramp_run_begin(program, options, &run));
	for (int i = 0; i < 3; i++) {
		if (i == 1)
			assert_ok(vramp_run_step(run, 2, NULL, 0));
		app_begin_capture(rig->streams[0]);
		queue_steps(rig, run, i + 1, i < 2 ? i + 1 : LAYERS, seen);
		graphs[i] = app_end_capture(rig->streams[0]);
	}
	assert_ok(vramp_run_end(run));
	for (int round = 0; round <= LAUNCHES; round++) {
		bool is_control = round == LAUNCHES;

		assert_ok(vramp_run_begin(program, options, &run));
		for (int i = 0; i < 3; i++) {
			if (i == 1 && !is_control)
				assert_ok(vramp_run_step(run, 2, NULL, 0));
			app_launch(graphs[i], rig->streams[0]);
		}
		assert_ok(vramp_run_end(run));
		assert_int_equal(count_wrong_steps(rig, is_control ? "control" : "stretches", seen),
				 is_control);
	}
	for (int i = 0; i < 3; i++)
		assert_cuda(app.GraphExecDestroy(graphs[i]));
	vramp_program_close(program);
	assert_cuda(app.MemFreeHost(seen));
}

static void holds_that_end_during_a_capture_are_not_leaked(void **state)
{
	struct rig *rig = *state;
	uint64_t stream = rig->streams[0], lease, address;

	open_cache(rig, 2);
	pin(rig, 'B');
	assert_ok(
		rig_acquire(rig, PAGES('A'), OPTIONS(acquire, .stream = stream), &lease, &address));
	begin_capture(rig, address);
	assert_refused(vramp_release(rig->cache, lease));
	assert_refused(vramp_unpin(rig->cache, KEY('B'), 1, OPTIONS(pin, .stream = stream)));
	assert_ok(vramp_release_later(rig->cache, lease));
	assert_ok(vramp_unpin_later(rig->cache, KEY('B'), 1, OPTIONS(pin, .stream = stream)));
	assert_true(rig_stats(rig).leases);
	end_capture_and_replay(rig);

	assert_ok(vramp_release(rig->cache, rig_hold(rig, PAGES('C', 'D'))));
	assert_on_device(rig, "CD");
	assert_int_equal(rig_stats(rig).leases + rig_stats(rig).device_pinned_bytes, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		app_test(refusals_leave_the_capture_valid),
		app_test(paging_goes_on_during_a_capture),
		app_test(a_pinned_page_replays_right_while_others_are_evicted),
		app_test(the_steps_of_a_program_replay_right_while_its_weights_stream),
		app_test(a_whole_pass_replays_with_its_uploads),
		app_test(stretches_replay_around_a_step_that_is_not_captured),
		app_test(holds_that_end_during_a_capture_are_not_leaked),
		app_test(a_forbidden_call_ruins_a_capture),
	};

	return app_run(tests, ARRAY_SIZE(tests));
}
