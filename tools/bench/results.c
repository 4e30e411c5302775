// SPDX-License-Identifier: MIT
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/numbers.h"
#include "tools/bench/bench.h"
#include "tools/command.h"
#include "tools/json.h"
#include "tools/memory.h"
#include "tools/table.h"
#include "tools/text.h"
#include "tools/units.h"

struct result *bench_result(struct bench *bench, const char *name_format, ...)
{
	struct result *result;
	va_list arguments;

	if (bench->result_count == ARRAY_SIZE(bench->results))
		exit(failure("more than %zu results", bench->result_count));
	result = &bench->results[bench->result_count++];
	*result = (struct result){ .benchmark = bench->running };
	va_start(arguments, name_format);
	vsnprintf(result->name, sizeof(result->name), name_format, arguments);
	va_end(arguments);
	return result;
}

void result_note(struct result *result, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(result->note, sizeof(result->note), format, arguments);
	va_end(arguments);
}

void result_goal(struct result *result, enum goal goal, double bound)
{
	result->goal = goal;
	result->bound = bound;
}

void result_beside(struct result *result, const char *reference_name, double reference)
{
	result->reference_name = reference_name;
	result->reference = reference;
}

bool bench_on_gpu(const struct bench *bench)
{
	return !is_host_memory(&bench->info) && !strcasestr(bench->info.description, "fake");
}

/* The figure that the goal is on. */
static double judged(const struct result *result)
{
	return result->reference_name ? result->value / result->reference : result->value;
}

static bool is_met(const struct result *result)
{
	return result->goal == AT_LEAST ? judged(result) >= result->bound
					: judged(result) <= result->bound;
}

static struct figure format_figure(enum unit unit, double value)
{
	struct figure figure = { "-" };

	if (isnan(value))
		return figure;
	if (unit == UNIT_BYTES_PER_SECOND)
		return format_rate(value);
	if (unit == UNIT_SECONDS)
		return format_seconds(value);
	if (unit == UNIT_BYTES)
		snprintf(figure.text, sizeof(figure.text), "%s%.20s", value < 0 ? "-" : "",
			 format_size(llround(fabs(value))).text);
	else if (unit == UNIT_PER_SECOND)
		snprintf(figure.text, sizeof(figure.text), "%.3g M/s", value / 1e6);
	else
		snprintf(figure.text, sizeof(figure.text), "%.0f", value);
	return figure;
}

static void goal_cells(struct libscols_table *table, const struct result *result)
{
	const char *sign = result->goal == AT_LEAST ? ">=" : "<=";

	if (!result->goal) {
		table_cell(table, "-");
		table_cell(table, "-");
		return;
	}
	if (result->reference_name)
		table_cell(table, "%s %.2f", sign, result->bound);
	else
		table_cell(table, "%s %s", sign, format_figure(result->unit, result->bound).text);
	if (isnan(judged(result)))
		table_cell(table, "not measured");
	else
		table_cell(table, is_met(result) ? "yes" : "NO");
}

static void result_row(struct libscols_table *table, const struct result *result)
{
	table_cell(table, "%s: %s", result->benchmark, result->name);
	table_cell(table, "%s", format_figure(result->unit, result->value).text);
	if (result->reference_name && !isnan(judged(result))) {
		table_cell(table, "%s (%s)", format_figure(result->unit, result->reference).text,
			   result->reference_name);
		table_cell(table, "%.3f", judged(result));
	} else {
		table_cell(table, "-");
		table_cell(table, "-");
	}
	goal_cells(table, result);
}

void bench_print(const struct bench *bench)
{
	struct libscols_table *table =
		table_new("BENCHMARK", ">VRAMP", "BESIDE", ">RATIO", "GOAL", "MET", NULL);
	const struct result *end = bench->results + bench->result_count;
	bool first_note = true;

	print_line("Device: %s (%s)", bench->info.name, bench->info.description);
	if (!bench_on_gpu(bench))
		puts("These are not GPU figures: this device's copies are made by the CPU.");
	if (bench->quick)
		puts("With --quick the sizes are too small to judge speed by.");
	putchar('\n');
	for (const struct result *result = bench->results; result < end; result++)
		result_row(table, result);
	table_print(table);

	for (const struct result *result = bench->results; result < end; result++) {
		if (!*result->note)
			continue;
		if (first_note)
			putchar('\n');
		first_note = false;
		print_line("%s: %s: %s", result->benchmark, result->name, result->note);
	}
	for (size_t i = 0; i < bench->failure_count; i++)
		print_line("%s: FAILED, and has no results", bench->failures[i]);
}

static json_t *json_figure(double value, bool whole)
{
	if (!isfinite(value))
		return json_null();
	return whole ? json_integer(llround(value)) : json_real(value);
}

static json_t *json_result(const struct result *result)
{
	static const char *const units[] = {
		[UNIT_BYTES] = "bytes",	    [UNIT_BYTES_PER_SECOND] = "bytes/s",
		[UNIT_SECONDS] = "seconds", [UNIT_COUNT] = "count",
		[UNIT_PER_SECOND] = "1/s",
	};
	bool whole = result->unit != UNIT_SECONDS;
	json_t *object =
		json_pack("{ss ss ss so}", "benchmark", result->benchmark, "name", result->name,
			  "unit", units[result->unit], "value", json_figure(result->value, whole));

	if (result->reference_name) {
		json_put(object, "reference_name", json_string(result->reference_name));
		json_put(object, "reference", json_figure(result->reference, whole));
		json_put(object, "ratio", json_figure(judged(result), false));
	}
	if (result->goal) {
		json_put(object, result->goal == AT_LEAST ? "at_least" : "at_most",
			 json_figure(result->bound, whole && !result->reference_name));
		json_put(object, "met",
			 isnan(judged(result)) ? json_null() : json_boolean(is_met(result)));
	}
	if (*result->note)
		json_put(object, "note", json_text(result->note));
	return object;
}

json_t *bench_json(const struct bench *bench)
{
	json_t *results = json_array(), *failures = json_array();

	for (size_t i = 0; i < bench->result_count; i++)
		json_array_append_new(results, json_result(&bench->results[i]));
	for (size_t i = 0; i < bench->failure_count; i++)
		json_array_append_new(failures, json_string(bench->failures[i]));
	return json_pack("{so so sb sb so so}", "device", json_text(bench->info.name),
			 "description", json_text(bench->info.description), "gpu",
			 bench_on_gpu(bench), "quick", bench->quick, "results", results, "failed",
			 failures);
}
