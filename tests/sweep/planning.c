// SPDX-License-Identifier: MIT
/* Faults in graphs, plans, packings, heaps and programs. */
#include "tests/plan/sketch.h"
#include "tests/support/random.h"
#include "tests/sweep/stage.h"

#define BUFFERS 24
#define LAYERS 4

/* The weights are the pages A to D. */
static const char forward_text[] = "x:512 w1:98304@65 w2:98304@66 w3:98304@67 w4:98304@68;"
				   "a:512 = f x w1; b:512 = f a w2; c:512 = f b w3; d:512 = f c w4;"
				   "s:64/1 = g d; v = view &a &b; y:64 = h v s; y";
static const char backward_text[] = "dy:64 b:512; db:512 = f dy b; dx:512 = g db; dx";

static struct {
	struct vramp_graph *forward, *backward;
	struct vramp_plan *plan;
	struct vramp_packing *packing;
	struct vramp_heap *heap;
	struct vramp_peak *peak;
	struct vramp_program *program;
	struct vramp_run *run;
} held;

static void close_all(void)
{
	if (held.run)
		FAILED(vramp_run_end(held.run));
	vramp_program_close(held.program);
	vramp_peak_close(held.peak);
	vramp_heap_close(held.heap);
	vramp_packing_close(held.packing);
	vramp_plan_close(held.plan);
	vramp_graph_close(held.backward);
	vramp_graph_close(held.forward);
	memset(&held, 0, sizeof(held));
	stage_close();
}

/* A graph that has failed can only be closed. */
static int build(const char *text, struct vramp_graph **graph)
{
	vramp_graph_close(*graph);
	*graph = NULL;
	return sketch_try(text, graph);
}

static void build_graphs(void)
{
	TRY(build(forward_text, &held.forward));
	TRY(build(backward_text, &held.backward));
}

static void play_graphs(void)
{
	uint32_t value, sources[2];
	size_t count;

	build_graphs();
	TRY(vramp_graph_find(held.forward, "v", &value));
	TRY(vramp_graph_sources(held.forward, value, sources, ARRAY_SIZE(sources), &count));
	CHECK(count == 2 && sources[0] == 5 && sources[1] == 6);
}

static struct vramp_plan_options *streaming(void)
{
	static struct vramp_plan_options options = { .size = sizeof(options),
						     .budget = 3 * PAGE,
						     .work_limit = 1000 };

	return &options;
}

static uint64_t peak_of(const struct vramp_heap *heap)
{
	struct vramp_peak_info info = { .size = sizeof(info) };

	TRY(vramp_heap_peak(heap, NULL, &held.peak));
	TRY(vramp_peak_info(held.peak, &info));
	return info.bytes;
}

static void play_planning(void)
{
	struct vramp_plan_info info = { .size = sizeof(info) };

	TRY(vramp_plan_create(held.forward, held.backward, streaming(), &held.plan));
	TRY(vramp_plan_info(held.plan, &info));
	sweep_expect_same(info.arena_bytes + info.streamed_bytes * KIB +
			  peak_of(vramp_plan_heap(held.plan)) * GIB);
}

static struct vramp_buffer buffers[BUFFERS];

static void make_buffers(void)
{
	static const struct vramp_gap gap = { 1, 2, 0, 0 };
	uint64_t seed = 3;

	for (size_t i = 0; i < BUFFERS; i++) {
		int64_t lower = (int64_t)random_below(&seed, 12);

		buffers[i] = (struct vramp_buffer){
			.lower = lower,
			.upper = lower + 1 + (int64_t)random_below(&seed, 5),
			.bytes = 1 + (int64_t)random_below(&seed, 40),
			.alignment = 1 << random_below(&seed, 3),
		};
	}
	buffers[0] = (struct vramp_buffer){ "gapped", 0, 4, 8, 1, .gaps = &gap, .gap_count = 1 };
	buffers[1] = (struct vramp_buffer){ "fixed", 2, 6, 8, 1, 16, .flags = VRAMP_BUFFER_FIXED };
	buffers[2].colour = 1;
}

static void pack(const char *algorithm)
{
	vramp_packing_close(held.packing);
	held.packing = NULL;
	TRY(vramp_pack(buffers, BUFFERS, sizeof(*buffers),
		       OPTIONS(pack, .algorithm = algorithm, .work_limit = 200000), &held.packing));
}

static int trace_packing(void)
{
	vramp_heap_close(held.heap);
	held.heap = NULL;
	return vramp_heap_create(&held.heap)
		       ?: vramp_heap_add_packing(held.heap, buffers, BUFFERS, sizeof(*buffers),
						 held.packing);
}

static void play_packing(void)
{
	struct vramp_temporary temporaries[] = { { .bytes = 3 }, { .bytes = 4 } };
	const uint64_t *offsets;

	pack("bump");
	pack("greedy");
	pack("groups");
	pack("portfolio");
	offsets = vramp_packing_offsets(held.packing);
	TRY(vramp_pack_check(buffers, BUFFERS, sizeof(*buffers), offsets, UINT64_MAX));
	TRY(trace_packing());
	sweep_expect_same(vramp_key_from(offsets, BUFFERS * sizeof(*offsets)).low +
			  peak_of(held.heap));
	TRY(vramp_pack_combine(temporaries, 2, sizeof(*temporaries), 0));
	CHECK(temporaries[1].base == 3);
}

static int refuse_packing(void)
{
	int ret = vramp_pack(buffers, BUFFERS, sizeof(*buffers), OPTIONS(pack, .capacity = 64),
			     &held.packing);

	return ret == -ENOSPC ? 0 : ret ?: 1;
}

static void play_blaming(void)
{
	const uint32_t *blamed;
	size_t count;

	TRY(refuse_packing());
	blamed = vramp_packing_blame(held.packing, &count);
	sweep_expect_same(vramp_key_from(blamed, count * sizeof(*blamed)).low);
}

static void open_layers(void)
{
	stage_open(OPTIONS(cache, .device_budget = 3 * PAGE, .host_budget = HOST_BUDGET));
	define("ABCD", PAGE, 0);
	build_graphs();
}

static void prepare(void)
{
	TRY(vramp_program_prepare(stage.cache, (struct vramp_program_key){ .id = 1 }, held.forward,
				  NULL, OPTIONS(program, .plan = streaming()), &held.program));
}

static void open_prepared(void)
{
	open_layers();
	prepare();
}

/* A run ends with the device's failure, and outlasts any other. */
static int end_run(void)
{
	int ret = held.run ? vramp_run_end(held.run) : 0;

	if (!ret || ret == -EIO)
		held.run = NULL;
	return ret;
}

/* After a step has failed, the retry is another pass. */
static int pass(void)
{
	static const uint64_t colour_base = 256;
	uint64_t addresses[3];
	int ret;

	TRY(end_run());
	ret = vramp_run_begin(held.program,
			      OPTIONS(run, .stream = stage.streams[0], .colour_bases = &colour_base,
				      .colour_count = 1),
			      &held.run);
	for (uint32_t step = 1; !ret && step <= LAYERS; step++) {
		ret = vramp_run_step(held.run, step, addresses, ARRAY_SIZE(addresses));
		if (!ret)
			check_device(addresses[1], bytes_of((char)('A' + step - 1)), PAGE);
	}
	return ret;
}

static void play_running(void)
{
	TRY(pass());
	TRY(pass());
	TRY(end_run());
}

static void play_pinned(void)
{
	TRY(vramp_program_pin(held.program, OPTIONS(program_pin, .spare_bytes = KIB)));
	TRY(pass());
	TRY(end_run());
	TRY(vramp_program_launched(held.program, stage.streams[0], PAGE));
}

static const struct scenario graphs = { NULL, play_graphs, close_all };
static const struct scenario planning = { build_graphs, play_planning, close_all };
static const struct scenario packing = { make_buffers, play_packing, close_all };
static const struct scenario blaming = { make_buffers, play_blaming, close_all };
static const struct scenario preparing = { open_layers, prepare, close_all };
static const struct scenario running = { open_prepared, play_running, close_all };
static const struct scenario pinned = { open_prepared, play_pinned, close_all };

int main(void)
{
	const struct CMUnitTest sweeps[] = {
		SWEEP_MEMORY(graphs),	 SWEEP_MEMORY(planning),   SWEEP_NO_MEMORY(planning),
		SWEEP_MEMORY(packing),	 SWEEP_MEMORY(blaming),	   SWEEP_MEMORY(preparing),
		SWEEP_MEMORY(running),	 SWEEP_NO_MEMORY(running), SWEEP_DRIVER(running),
		SWEEP_DEAD_GPU(running), SWEEP_IO(running),	   SWEEP_MEMORY(pinned),
		SWEEP_DRIVER(pinned),	 SWEEP_DEAD_GPU(pinned),   SWEEP_PLAIN_IO(pinned),
	};

	return sweep_main(sweeps, ARRAY_SIZE(sweeps), stage_setup);
}
