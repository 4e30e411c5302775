// SPDX-License-Identifier: MIT
/*
 * Runs a residual network in a third of the memory that its weights take, and compares the result
 * with a plain computation. It uses the host device, whose addresses are pointers and whose kernels
 * are functions; on a GPU, only launch() would differ.
 *
 *	cc network.c $(pkg-config --cflags --libs vramp)
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <vramp/vramp.h>

#define LAYERS 24
#define WIDTH 256
#define PASSES 3

static float weights[LAYERS][WIDTH][WIDTH];

static void check(int status)
{
	if (status) {
		fprintf(stderr, "network: %s\n", vramp_error_message());
		exit(EXIT_FAILURE);
	}
}

struct operands {
	const float *x, *w;
	float *y;
};

/* y = x + relu(w x) */
static void layer(void *argument)
{
	const struct operands *operands = argument;

	for (size_t row = 0; row < WIDTH; row++) {
		float sum = 0;

		for (size_t column = 0; column < WIDTH; column++)
			sum += operands->w[row * WIDTH + column] * operands->x[column];
		operands->y[row] = operands->x[row] + (sum > 0 ? sum : 0);
	}
}

static void fill(float *numbers, size_t count, float scale)
{
	static uint32_t state = 1;

	for (size_t i = 0; i < count; i++) {
		state = state * 1664525 + 1013904223;
		numbers[i] = scale * ((float)(state >> 8) / (1 << 23) - 1);
	}
}

/* Each weight is a page of the cache, and an input of the graph that names the page. */
static void add_weight(struct vramp_cache *cache, struct vramp_graph *graph, int index)
{
	struct vramp_extent extent = { .memory = weights[index], .bytes = sizeof(weights[index]) };
	char name[16];
	int length = snprintf(name, sizeof(name), "w%d", index);
	struct vramp_value weight = {
		.name = name,
		.bytes = sizeof(weights[index]),
		.flags = VRAMP_VALUE_PAGE,
		.page = vramp_key_from(name, length),
	};

	check(vramp_define(cache, weight.page, &extent, 1, sizeof(extent), NULL));
	check(vramp_graph_add_inputs(graph, &weight, 1, sizeof(weight)));
}

static struct vramp_graph *build_graph(struct vramp_cache *cache)
{
	char x[16] = "h0", w[16], y[16];
	const char *inputs[] = { x, w };
	struct vramp_value input = { .name = x, .bytes = WIDTH * sizeof(float) };
	struct vramp_value output = { .name = y, .bytes = WIDTH * sizeof(float) };
	struct vramp_node node = {
		.size = sizeof(node),
		.flags = VRAMP_NODE_ALIASES_KNOWN, /* and there are none */
		.op = "layer",
		.inputs = inputs,
		.input_count = 2,
		.outputs = &output,
		.output_count = 1,
		.value_size = sizeof(output),
	};
	struct vramp_graph *graph;

	check(vramp_graph_create(&graph));
	check(vramp_graph_add_inputs(graph, &input, 1, sizeof(input)));
	for (int i = 0; i < LAYERS; i++)
		add_weight(cache, graph, i);
	for (int i = 0; i < LAYERS; i++) {
		snprintf(w, sizeof(w), "w%d", i);
		snprintf(y, sizeof(y), "h%d", i + 1);
		check(vramp_graph_add_node(graph, &node));
		memcpy(x, y, sizeof(x));
	}
	check(vramp_graph_finish(graph, inputs, 1));
	return graph;
}

/* The graph's input and output have no address in the plan: they are the caller's. */
static float *pointer(uint64_t address, float *own)
{
	return address ? (float *)(uintptr_t)address : own; // NOLINT(performance-no-int-to-ptr)
}

static void launch(struct vramp_device *device, uint64_t stream, struct operands *operands)
{
	check(vramp_stream_call(device, stream, layer, operands));
}

static void run_pass(struct vramp_device *device, struct vramp_program *program, uint64_t stream,
		     float *input, float *output)
{
	struct vramp_run_options options = { .size = sizeof(options), .stream = stream };
	struct operands operands[LAYERS];
	struct vramp_run *run;

	check(vramp_run_begin(program, &options, &run));
	for (uint32_t i = 0; i < LAYERS; i++) {
		uint64_t at[3];

		check(vramp_run_step(run, i + 1, at, 3));
		operands[i] = (struct operands){ pointer(at[0], input), pointer(at[1], NULL),
						 pointer(at[2], output) };
		launch(device, stream, &operands[i]);
	}
	check(vramp_run_end(run));
	check(vramp_stream_wait(device, stream, 0));
}

static int count_differences(const float *input, const float *output)
{
	float x[WIDTH], y[WIDTH];
	int count = 0;

	memcpy(x, input, sizeof(x));
	for (int i = 0; i < LAYERS; i++) {
		layer(&(struct operands){ x, weights[i][0], y });
		memcpy(x, y, sizeof(x));
	}
	for (int i = 0; i < WIDTH; i++)
		count += output[i] != y[i];
	return count;
}

static void report(struct vramp_cache *cache, const struct vramp_program *program)
{
	struct vramp_plan_info plan = { .size = sizeof(plan) };
	struct vramp_stats stats = { .size = sizeof(stats) };

	check(vramp_plan_info(vramp_program_plan(program), &plan));
	check(vramp_stats(cache, &stats));
	printf("%zu bytes of weights ran in %" PRIu64 ", moving %" PRIu64 " in each pass\n",
	       sizeof(weights), stats.peak_device_bytes, plan.streamed_bytes);
}

int main(void)
{
	struct vramp_cache_options options = { .size = sizeof(options),
					       .device_budget = sizeof(weights) / 3,
					       .host_budget = 16 << 20 };
	struct vramp_program *program;
	struct vramp_device *device;
	struct vramp_cache *cache;
	struct vramp_graph *graph;
	int differences = 0;
	uint64_t stream;

	for (int i = 0; i < LAYERS * WIDTH; i++)
		fill(weights[i / WIDTH][i % WIDTH], WIDTH, 0.05F);
	check(vramp_device_open("host", NULL, &device));
	check(vramp_stream_create(device, &stream));
	check(vramp_cache_open(device, &options, &cache));
	graph = build_graph(cache);
	check(vramp_program_prepare(cache, (struct vramp_program_key){ .id = 1 }, graph, NULL, NULL,
				    &program));

	for (int pass = 0; pass < PASSES; pass++) {
		float input[WIDTH], output[WIDTH] = { 0 };

		fill(input, WIDTH, 1);
		run_pass(device, program, stream, input, output);
		differences += count_differences(input, output);
	}
	report(cache, program);
	printf("%d of %d outputs differ from the plain computation\n", differences, PASSES * WIDTH);

	vramp_program_close(program);
	vramp_graph_close(graph);
	check(vramp_cache_close(cache));
	check(vramp_stream_destroy(device, stream));
	vramp_device_close(device);
	return differences ? EXIT_FAILURE : EXIT_SUCCESS;
}
