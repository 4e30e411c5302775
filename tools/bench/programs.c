// SPDX-License-Identifier: MIT
/* What the cache of programs saves, on the graph of a transformer whose weights do not fit. */
#include <math.h>
#include <stdio.h>

#include "base/numbers.h"
#include "tools/bench/bench.h"
#include "tools/units.h"

#define NAME_BYTES 24
#define HIDDEN INT64_C(4096)
#define INNER INT64_C(14336)
#define TOKENS 512
#define NUMBER_BYTES 2

/* A block's operators. Each reads the outputs of others, so many back, and maybe a weight. */
static const struct kernel {
	int reads[3];
	int64_t weight; /* in numbers */
	int64_t width;
} block[] = {
	{ { 1 }, HIDDEN, HIDDEN },		   /* norm */
	{ { 1 }, HIDDEN *HIDDEN, HIDDEN },	   /* queries */
	{ { 2 }, HIDDEN *HIDDEN / 4, HIDDEN / 4 }, /* keys */
	{ { 3 }, HIDDEN *HIDDEN / 4, HIDDEN / 4 }, /* values */
	{ { 1, 2, 3 }, 0, HIDDEN },		   /* attention */
	{ { 1, 6 }, HIDDEN *HIDDEN, HIDDEN },	   /* projection, and the residual */
	{ { 1 }, HIDDEN, HIDDEN },		   /* norm */
	{ { 1 }, HIDDEN *INNER, INNER },	   /* gate */
	{ { 1, 2 }, HIDDEN *INNER, INNER },	   /* up */
	{ { 1, 4 }, HIDDEN *INNER, HIDDEN },	   /* down, and the residual */
};

static const struct kernel *kernel_at(int step)
{
	return &block[(step - 1) % ARRAY_SIZE(block)];
}

static const char *name_of(char name[NAME_BYTES], char kind, int step)
{
	snprintf(name, NAME_BYTES, "%c%d", kind, step);
	return name;
}

static uint64_t add_weight(struct vramp_graph *graph, int step)
{
	char name[NAME_BYTES];
	struct vramp_value weight = { .name = name_of(name, 'w', step),
				      .bytes = kernel_at(step)->weight * NUMBER_BYTES,
				      .flags = VRAMP_VALUE_PAGE,
				      .page.low = step };

	if (weight.bytes)
		check(vramp_graph_add_inputs(graph, &weight, 1, sizeof(weight)));
	return weight.bytes;
}

static void add_node(struct vramp_graph *graph, int step)
{
	const struct kernel *op = kernel_at(step);
	char names[5][NAME_BYTES];
	const char *inputs[4];
	struct vramp_value output = { .name = name_of(names[4], 'a', step),
				      .bytes = op->width * TOKENS * NUMBER_BYTES };
	struct vramp_node node = { .size = sizeof(node),
				   .flags = VRAMP_NODE_ALIASES_KNOWN,
				   .op = "kernel",
				   .inputs = inputs,
				   .outputs = &output,
				   .output_count = 1,
				   .value_size = sizeof(output) };

	for (size_t i = 0; i < ARRAY_SIZE(op->reads) && op->reads[i]; i++)
		inputs[node.input_count++] = name_of(names[i], 'a', step - op->reads[i]);
	if (op->weight)
		inputs[node.input_count++] = name_of(names[3], 'w', step);
	check(vramp_graph_add_node(graph, &node));
}

static struct vramp_graph *transformer(int steps, uint64_t *weight_bytes)
{
	struct vramp_value input = { .name = "a0" };
	char name[NAME_BYTES];
	const char *output = name_of(name, 'a', steps);
	struct vramp_graph *graph;

	*weight_bytes = 0;
	check(vramp_graph_create(&graph));
	check(vramp_graph_add_inputs(graph, &input, 1, sizeof(input)));
	for (int step = 1; step <= steps; step++)
		*weight_bytes += add_weight(graph, step);
	for (int step = 1; step <= steps; step++)
		add_node(graph, step);
	check(vramp_graph_finish(graph, &output, 1));
	return graph;
}

/* The best of several rounds. With `afresh`, each round starts with no programs. */
static double time_prepare(struct vramp_cache *cache, const struct vramp_graph *graph,
			   uint64_t budget, int calls, bool afresh)
{
	struct vramp_plan_options plan = { .size = sizeof(plan), .budget = budget };
	struct vramp_program_options options = { .size = sizeof(options), .plan = &plan };
	double best = INFINITY;

	for (int round = 0; round < 5; round++) {
		struct vramp_program *program;
		double start;

		if (afresh)
			check(vramp_programs_clear(cache));
		start = seconds_now();
		for (int i = 0; i < calls; i++) {
			check(vramp_program_prepare(cache, (struct vramp_program_key){ 0 }, graph,
						    NULL, &options, &program));
			vramp_program_close(program);
		}
		best = fmin(best, (seconds_now() - start) / calls);
	}
	return best;
}

static void add_result(struct bench *bench, const char *name, double again, double planning,
		       int steps)
{
	struct result *result = bench_result(bench, "%s", name);

	result->unit = UNIT_SECONDS;
	result->value = again;
	result_beside(result, "planning", planning);
	result_goal(result, AT_MOST, 0.01);
	result_note(result, "%.0f times faster; %d nodes, at half their weights", planning / again,
		    steps);
}

void bench_prepare(struct bench *bench)
{
	struct vramp_cache_options options = { .size = sizeof(options),
					       .host_budget = VRAMP_NO_BUDGET };
	int steps = (bench->quick ? 4 : 32) * (int)ARRAY_SIZE(block);
	uint64_t bytes;
	struct vramp_graph *graph = transformer(steps, &bytes),
			   *rebuilt = transformer(steps, &bytes);
	struct vramp_cache *cache;
	double planning;

	check(vramp_cache_open(bench->device, &options, &cache));
	planning = time_prepare(cache, graph, bytes / 2, 1, true);
	add_result(bench, "again, with the same graph",
		   time_prepare(cache, graph, bytes / 2, 1000, false), planning, steps);
	add_result(bench, "again, with an equal graph",
		   time_prepare(cache, rebuilt, bytes / 2, 1000, false), planning, steps);
	check(vramp_cache_close(cache));
	vramp_graph_close(graph);
	vramp_graph_close(rebuilt);
}
