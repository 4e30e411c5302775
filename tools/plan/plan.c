// SPDX-License-Identifier: MIT
/* vramp plan: offsets for a graph's values, or for a table of buffers. */
#include "tools/plan/plan.h"

#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/numbers.h"
#include "tools/json.h"
#include "tools/output.h"
#include "tools/text.h"
#include "tools/units.h"

static const char help[] =
	"Usage: vramp plan FILE [OPTION...]\n"
	"Give each buffer an offset in an arena, so that those live together share no byte.\n"
	"FILE is a graph in JSON, or buffers in MiniMalloc's CSV; - is standard input.\n"
	"\n"
	"  --capacity SIZE    stop at the first plan whose arena fits, or fail\n"
	"  --algorithm NAME   portfolio (the default), greedy, groups or bump\n"
	"  --work-limit N     steps that the portfolio may spend, of about a nanosecond\n"
	"  -o, --output CSV   write the buffers with their offsets; - prints only them\n"
	"  --json             print the report as JSON\n"
	"\n"
	"For a graph:\n"
	"  --budget SIZE|N%   fit the arena and the weights, and stream those that cannot stay\n"
	"  --prefetch SIZE    how far loads run ahead; 0 moves the fewest bytes\n"
	"  --alignment SIZE   of every offset and size\n"
	"  --keep-shape-only  save the inputs of which backward needs only the shape\n";

struct settings {
	const char *path, *output;
	const char *graph_option; /* one that was given, and that a table has no use for */
	struct vramp_plan_options options;
	struct amount budget;
	uint64_t budget_bytes; /* once the whole is known */
	bool has_budget, json;
};

/* What both kinds of input come to. */
struct result {
	int verdict; /* 0, -ENOSPC or -ETIME */
	struct buffer_list list;
	const uint64_t *offsets;
	struct vramp_packing_info arena;
	json_t *blame;
	struct planned_graph graph; /* with no plan for a table */
};

/* The library knows the names, and an empty packing asks it. */
static int check_algorithm(const char *name)
{
	struct vramp_pack_options options = { .size = sizeof(options), .algorithm = name };
	struct vramp_packing *packing;

	if (vramp_pack(NULL, 0, sizeof(struct vramp_buffer), &options, &packing))
		return usage_error("--algorithm '%s': %s", name, vramp_error_message());
	vramp_packing_close(packing);
	return 0;
}

static int parse_alignment(const char *option, uint64_t *alignment)
{
	int status = parse_size(option, optarg, alignment);

	if (!status && (!is_power_of_two(*alignment) || *alignment > 4 * GIB))
		return usage_error("%s: '%s' is not a power of two up to 4GiB", option, optarg);
	return status;
}

static int take_graph_option(struct settings *settings, int option, char **argv)
{
	struct vramp_plan_options *options = &settings->options;
	int status;

	switch (option) {
	case 'b':
		settings->has_budget = true;
		return parse_amount(settings->graph_option = "--budget", optarg, &settings->budget);
	case 'p':
		status = parse_size(settings->graph_option = "--prefetch", optarg,
				    &options->prefetch_bytes);
		options->flags &= ~VRAMP_PLAN_NO_PREFETCH;
		options->flags |= options->prefetch_bytes ? 0 : VRAMP_PLAN_NO_PREFETCH;
		return status;
	case 'l':
		return parse_alignment(settings->graph_option = "--alignment", &options->alignment);
	case 'k':
		settings->graph_option = "--keep-shape-only";
		options->flags |= VRAMP_PLAN_KEEP_SHAPE_ONLY;
		return 0;
	default:
		return bad_option(option, argv);
	}
}

static int take_option(struct settings *settings, int option, char **argv)
{
	struct vramp_plan_options *options = &settings->options;
	int status;

	switch (option) {
	case 'c':
		status = parse_size("--capacity", optarg, &options->capacity);
		options->capacity = options->capacity ?: VRAMP_NO_BUDGET;
		return status;
	case 'a':
		options->algorithm = optarg;
		return check_algorithm(optarg);
	case 'w':
		return parse_count("--work-limit", optarg, 1, INT64_MAX, &options->work_limit);
	case 'o':
		settings->output = optarg;
		return 0;
	case 'j':
		settings->json = true;
		return 0;
	default:
		return take_graph_option(settings, option, argv);
	}
}

static bool prints_table(const struct settings *settings)
{
	return settings->output && !strcmp(settings->output, "-");
}

static int parse_arguments(struct settings *settings, int argc, char **argv)
{
	static const struct option options[] = {
		{ "capacity", required_argument, NULL, 'c' },
		{ "algorithm", required_argument, NULL, 'a' },
		{ "work-limit", required_argument, NULL, 'w' },
		{ "output", required_argument, NULL, 'o' },
		{ "json", no_argument, NULL, 'j' },
		{ "budget", required_argument, NULL, 'b' },
		{ "prefetch", required_argument, NULL, 'p' },
		{ "alignment", required_argument, NULL, 'l' },
		{ "keep-shape-only", no_argument, NULL, 'k' },
		{ 0 },
	};
	int option, status = 0;

	while (!status && (option = getopt_long(argc, argv, ":o:", options, NULL)) != -1)
		status = take_option(settings, option, argv);
	if (!status && settings->json && prints_table(settings))
		return usage_error("--json and --output - would both go to standard output");
	return status ?: one_operand(argc, argv, "FILE", &settings->path);
}

static int print_json(const struct settings *settings, const struct result *result)
{
	const char *missed = result->verdict == -ENOSPC ? "cannot fit" : "gave up";
	json_t *report = json_object();

	json_put(report, "verdict", json_string(result->verdict ? missed : "fits"));
	json_put(report, "buffers", json_u64(result->list.count));
	json_put(report, "lower_bound_bytes", json_u64(result->arena.lower_bound_bytes));
	json_put(report, "arena_bytes", json_u64(result->arena.arena_bytes));
	json_put(report, "optimal", json_boolean(result->arena.optimal));
	json_put(report, "blame", json_incref(result->blame));
	if (settings->has_budget)
		json_put(report, "budget_bytes", json_u64(settings->budget_bytes));
	if (result->graph.plan)
		describe_in_json(&result->graph, report);
	return json_report(report);
}

static void print_bytes(const char *label, uint64_t bytes)
{
	print_line("%-18s%" PRIu64 " bytes (%s)", label, bytes, format_size(bytes).text);
}

static void print_text(const struct settings *settings, const struct result *result)
{
	const struct vramp_plan_info *info = result->graph.plan ? &result->graph.info : NULL;
	const struct vramp_packing_info *arena = &result->arena;
	uint64_t gap = arena->arena_bytes - arena->lower_bound_bytes;

	if (info)
		describe_in_text(&result->graph);
	print_line("%-18s%zu", "buffers", result->list.count);
	print_bytes("lower bound", arena->lower_bound_bytes);
	print_bytes("arena", arena->arena_bytes);
	print_line("%-18s%" PRIu64 " bytes (%.2f%%), %s", "gap", gap,
		   gap ? 100.0 * (double)gap / (double)arena->lower_bound_bytes : 0,
		   arena->optimal ? "optimal" : "not proved optimal");
	if (!info || !(info->resident_bytes || settings->has_budget))
		return;
	if (settings->has_budget)
		print_bytes("budget", settings->budget_bytes);
	print_bytes("smallest budget", info->smallest_budget_bytes);
	print_bytes("resident weights", info->resident_bytes);
	print_bytes("moved per pass", info->streamed_bytes);
}

/* A plan that misses is never written. */
static int report(const struct settings *settings, const struct result *result)
{
	int status = result->verdict ? EXIT_FAILURE : 0;

	if (!status && settings->output &&
	    ((result->graph.plan && buffer_list_check_ids(&result->list)) ||
	     buffer_file_write(settings->output, &result->list, result->offsets)))
		return EXIT_FAILURE;
	if (settings->json)
		return print_json(settings, result) ?: status;
	if (!status && !prints_table(settings))
		print_text(settings, result);
	return status;
}

static void blame(struct result *result, uint32_t buffer)
{
	json_array_append_new(result->blame, json_text(result->list.buffers[buffer].name));
}

static int plan_table(const struct settings *settings, struct input *input, struct result *result)
{
	struct vramp_pack_options options = {
		.size = sizeof(options),
		.algorithm = settings->options.algorithm,
		.capacity = settings->options.capacity,
		.work_limit = settings->options.work_limit,
	};
	struct vramp_packing *packing;
	const uint32_t *blamed;
	size_t count;
	int status = buffer_file_read(input, &result->list);

	if (status)
		return status;
	if (settings->graph_option)
		return usage_error("%s is for a graph, and %s is a table of buffers; "
				   "--capacity limits its arena",
				   settings->graph_option, input->name);
	result->verdict = vramp_pack(result->list.buffers, result->list.count,
				     sizeof(*result->list.buffers), &options, &packing);
	if (result->verdict)
		notice("%s: %s", input->name, vramp_error_message());
	if (!packing)
		return EXIT_FAILURE;
	result->offsets = vramp_packing_offsets(packing);
	vramp_packing_info(packing, VRAMP_ALL_COLOURS, &result->arena);
	blamed = vramp_packing_blame(packing, &count);
	for (size_t i = 0; i < count; i++)
		blame(result, blamed[i]);
	status = report(settings, result);
	vramp_packing_close(packing);
	return status;
}

/* A share is of what the plan takes with every weight resident. */
static int create_plan(struct settings *settings, const struct graph_file *file,
		       struct vramp_plan **plan)
{
	struct vramp_plan_info whole = { .size = sizeof(whole) };
	struct vramp_plan_options *options = &settings->options;

	options->keep = file->keep;
	options->keep_count = file->keep_count;
	if (settings->budget.is_share) {
		int ret = vramp_plan_create(file->forward, file->backward, options, plan);

		if (!*plan)
			return ret;
		vramp_plan_info(*plan, &whole);
		vramp_plan_close(*plan);
	}
	settings->budget_bytes =
		amount_of(settings->budget, whole.arena_bytes + whole.resident_bytes);
	if (settings->has_budget)
		options->budget = settings->budget_bytes ?: VRAMP_NO_BUDGET;
	return vramp_plan_create(file->forward, file->backward, options, plan);
}

static int plan_file(struct settings *settings, const char *name, const struct graph_file *file,
		     struct result *result)
{
	struct planned_graph *planned = &result->graph;
	struct vramp_plan *plan;
	uint64_t *offsets;
	int status;

	result->verdict = create_plan(settings, file, &plan);
	if (result->verdict)
		notice("%s: %s", name, vramp_error_message());
	if (!plan)
		return EXIT_FAILURE;
	*planned = (struct planned_graph){ file, plan, .info.size = sizeof(planned->info) };
	vramp_plan_info(plan, &planned->info);
	vramp_plan_arena(plan, VRAMP_ALL_COLOURS, &result->arena);
	result->offsets = offsets = describe_slots(planned, &result->list);
	for (uint32_t i = 0; i < planned->info.slots; i++) {
		struct vramp_slot slot = { .size = sizeof(slot) };

		if (!vramp_plan_slot(plan, i, &slot) && (slot.flags & VRAMP_SLOT_BLAMED))
			blame(result, i);
	}
	status = report(settings, result);
	free(offsets);
	vramp_plan_close(plan);
	return status;
}

static int plan_graph(struct settings *settings, struct input *input, struct result *result)
{
	struct graph_file file;
	int status = graph_file_read(input, &file);

	if (!status)
		status = plan_file(settings, input->name, &file, result);
	graph_file_close(&file);
	return status;
}

static int run(int argc, char **argv)
{
	struct settings settings = { .options.size = sizeof(settings.options) };
	struct result result = { .arena.size = sizeof(result.arena) };
	struct input input;
	int status = parse_arguments(&settings, argc, argv);

	if (status)
		return status;
	result.blame = json_array();
	status = input_open(&input, settings.path);
	if (!status && settings.output)
		status = output_check_differs(settings.output, settings.path);
	if (!status)
		status = input_expect_text(&input);
	if (!status && graph_file_recognised(&input))
		status = plan_graph(&settings, &input, &result);
	else if (!status)
		status = plan_table(&settings, &input, &result);
	input_close(&input);
	buffer_list_free(&result.list);
	json_decref(result.blame);
	return status;
}

const struct command plan_command = {
	.name = "plan",
	.summary = "plan the memory of a graph, or pack a table of buffers",
	.help = help,
	.run = run,
};
