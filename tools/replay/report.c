// SPDX-License-Identifier: MIT
/* A study's results, as tables or as JSON. */
#include <inttypes.h>
#include <stdio.h>
#include <vramp/page.h>

#include "base/numbers.h"
#include "tools/json.h"
#include "tools/replay/study.h"
#include "tools/table.h"
#include "tools/text.h"

struct figure format_budget(const struct study *study, uint64_t budget)
{
	struct figure figure;

	if (study->unit == UNIT_BYTES)
		return format_size(budget);
	snprintf(figure.text, sizeof(figure.text), "%" PRIu64, budget);
	return figure;
}

static double transfer_seconds(const struct study *study, const struct trial *trial)
{
	return (double)trial->stats.bytes_uploaded / (double)study->link_speed;
}

static void add_note(json_t *notes, json_t *note)
{
	json_array_append_new(notes, note);
}

static void note_unusual_misses(const struct study *study, json_t *notes)
{
	uint64_t oversized = 0, resized = 0;

	for (size_t i = 0; i < trial_count(study); i++) {
		oversized = max_u64(oversized, study->trials[i].stats.misses_oversized);
		resized = max_u64(resized, study->trials[i].stats.misses_resized);
	}
	if (oversized)
		add_note(notes, json_sprintf("Requests for a page larger than the smallest budget: "
					     "%" PRIu64 ". They miss here, and fail in a cache.",
					     oversized));
	if (resized)
		add_note(notes, json_sprintf("Requests that missed because the page had changed "
					     "its size: up to %" PRIu64 ".",
					     resized));
}

/* What a reader needs to know beside the figures, as an array of strings. */
static json_t *list_notes(const struct study *study)
{
	const struct trace_summary *trace = &study->trace;
	json_t *notes = json_array();
	bool proven = true;

	if (has_mixed_sizes(study) && has_policy(study, "optimal"))
		add_note(notes, json_string("With mixed sizes, optimal is a reference and not a "
					    "proven bound."));
	if (study->unit == UNIT_BYTES && trace->padded_bytes - trace->bytes > trace->bytes / 100)
		add_note(notes, json_sprintf("Each page takes a multiple of %d bytes, which makes "
					     "these %s into %s.",
					     VRAMP_PAGE_ALIGNMENT, format_size(trace->bytes).text,
					     format_size(trace->padded_bytes).text));
	note_unusual_misses(study, notes);
	for (size_t i = 0; study->has_target && i < study->policy_count; i++)
		proven &= is_monotonic(study, study->policies[i]);
	if (!proven)
		add_note(notes,
			 json_string("The smallest budget is proven only for lru and optimal "
				     "with equal sizes; otherwise it is the smallest found."));
	if (trace->recorded.swayed)
		add_note(notes,
			 json_string("The recorded cache also had batches, holds, prefetches, "
				     "pools or budget changes, which a replay leaves out."));
	if (trace->recorded.warm)
		add_note(notes,
			 json_string("The recorded cache already held pages, and a replay starts "
				     "empty: it misses the first use of each."));
	if (*trace->recorded.policy && trace->recorded.seed != study->seed)
		add_note(notes, json_sprintf("The recorded cache chose as --seed %" PRIu64 " does.",
					     trace->recorded.seed));
	if (!trace->sized)
		add_note(notes, json_string("The trace gives no sizes: --page-size adds bytes and "
					    "transfer times."));
	return notes;
}

static void print_recorded(const struct trace_summary *trace)
{
	const struct recorded *recorded = &trace->recorded;

	print_line("Recorded  %.2f%% hit and %" PRIu64 " missed, under %s in %s",
		   100.0 * (double)recorded->hits / (double)trace->requests, recorded->misses,
		   recorded->policy,
		   recorded->budget == VRAMP_NO_LIMIT ? "no limit"
						      : format_size(recorded->budget).text);
}

static void print_heading(const struct study *study)
{
	const struct trace_summary *trace = &study->trace;

	print_line("Trace     %s (%s)", trace->name, trace->format);
	print_line("Requests  %" PRIu64 ", of which at most %.2f%% can hit", trace->requests,
		   100 - 100.0 * trace->pages / (double)trace->requests);
	if (*trace->recorded.policy)
		print_recorded(trace);
	if (!trace->sized) {
		print_line("Pages     %" PRIu32, trace->pages);
		return;
	}
	if (trace->smallest == trace->largest)
		print_line("Pages     %" PRIu32 " of %s, %s in all", trace->pages,
			   format_size(trace->largest).text, format_size(trace->padded_bytes).text);
	else
		print_line("Pages     %" PRIu32 " of %s to %s, %s in all", trace->pages,
			   format_size(trace->smallest).text, format_size(trace->largest).text,
			   format_size(trace->padded_bytes).text);
	print_line("Link      %s", format_rate((double)study->link_speed).text);
}

static struct libscols_table *start_table(const struct study *study)
{
	/* The list of headings ends at its first NULL. */
	return table_new(study->unit == UNIT_PAGES ? ">PAGES" : ">BUDGET", "POLICY", ">HIT RATE",
			 ">MISSES", study->trace.sized ? ">UPLOADED" : NULL, ">TRANSFER TIME",
			 has_mixed_sizes(study) ? ">MOVED ON DEVICE" : NULL, NULL);
}

static void add_row(const struct study *study, struct libscols_table *table, const char *budget,
		    const struct trial *trial)
{
	table_cell(table, "%s", budget);
	table_cell(table, "%s", trial->policy);
	table_cell(table, "%.2f%%", 100 * hit_rate(trial));
	table_cell(table, "%" PRIu64, trial->stats.misses);
	if (study->trace.sized) {
		table_cell(table, "%s", format_size(trial->stats.bytes_uploaded).text);
		table_cell(table, "%s", format_seconds(transfer_seconds(study, trial)).text);
	}
	if (has_mixed_sizes(study))
		table_cell(table, "%s", format_size(trial->stats.bytes_moved_on_device).text);
}

static void print_trials(const struct study *study)
{
	struct libscols_table *table = start_table(study);

	for (size_t i = 0; i < trial_count(study); i++) {
		const struct trial *trial = &study->trials[i];

		add_row(study, table, format_budget(study, trial->budget).text, trial);
	}
	putchar('\n');
	table_print(table);
}

static void print_answers(const struct study *study)
{
	struct libscols_table *table = start_table(study);

	for (size_t i = 0; i < study->policy_count; i++) {
		const struct trial *answer = &study->answers[i];
		struct figure rounded = format_budget(study, answer->budget);
		char exact[64];

		/* A rounded budget may fall short of the target. */
		snprintf(exact, sizeof(exact), "%" PRIu64 " (%s)", answer->budget, rounded.text);
		if (!reaches_target(study, answer))
			add_row(study, table, "none", answer);
		else
			add_row(study, table, study->unit == UNIT_BYTES ? exact : rounded.text,
				answer);
	}
	putchar('\n');
	print_line("Smallest budget for a hit rate of %.8g%%",
		   100 * (double)study->target / AMOUNT_WHOLE);
	table_print(table);
}

void print_study(const struct study *study)
{
	json_t *notes = list_notes(study);

	print_heading(study);
	if (study->budget_count) {
		print_trials(study);
		print_curve(study);
	}
	if (study->has_target)
		print_answers(study);
	if (json_array_size(notes))
		putchar('\n');
	for (size_t i = 0; i < json_array_size(notes); i++)
		print_line("%s", json_string_value(json_array_get(notes, i)));
	json_decref(notes);
}

static const char *budget_field(const struct study *study)
{
	return study->unit == UNIT_PAGES ? "budget_pages" : "budget_bytes";
}

static json_t *trial_json(const struct study *study, const struct trial *trial)
{
	const struct vramp_replay_stats *stats = &trial->stats;
	json_t *object = json_object();

	json_put(object, "policy", json_text(trial->policy));
	json_put(object, budget_field(study), json_u64(trial->budget));
	json_put(object, "hits", json_u64(stats->hits));
	json_put(object, "misses", json_u64(stats->misses));
	json_put(object, "hit_rate", json_real(hit_rate(trial)));
	json_put(object, "evictions", json_u64(stats->evictions));
	if (study->trace.sized) {
		json_put(object, "bytes_uploaded", json_u64(stats->bytes_uploaded));
		json_put(object, "transfer_seconds", json_real(transfer_seconds(study, trial)));
	}
	if (study->unit == UNIT_BYTES) {
		json_put(object, "bytes_moved_on_device", json_u64(stats->bytes_moved_on_device));
		json_put(object, "misses_oversized", json_u64(stats->misses_oversized));
		json_put(object, "misses_resized", json_u64(stats->misses_resized));
		json_put(object, "mean_resident_bytes",
			 stats->evictions ? json_u64(stats->mean_resident) : json_null());
		json_put(object, "least_resident_bytes",
			 stats->evictions ? json_u64(stats->least_resident) : json_null());
	}
	return object;
}

static json_t *answers_json(const struct study *study)
{
	json_t *answers = json_array();

	for (size_t i = 0; i < study->policy_count; i++) {
		const struct trial *answer = &study->answers[i];
		json_t *object = trial_json(study, answer);

		if (!reaches_target(study, answer))
			json_put(object, budget_field(study), json_null());
		json_put(object, "proven", json_boolean(is_monotonic(study, answer->policy)));
		json_array_append_new(answers, object);
	}
	return answers;
}

static json_t *recorded_json(const struct recorded *recorded)
{
	json_t *object = json_object();

	json_put(object, "policy", json_text(recorded->policy));
	json_put(object, "budget_bytes", json_u64(recorded->budget));
	json_put(object, "hits", json_u64(recorded->hits));
	json_put(object, "misses", json_u64(recorded->misses));
	json_put(object, "partial", json_boolean(recorded->partial));
	return object;
}

int print_study_json(const struct study *study)
{
	const struct trace_summary *trace = &study->trace;
	json_t *report = json_object(), *results = json_array();

	json_put(report, "format", json_text(trace->format));
	json_put(report, "requests", json_u64(trace->requests));
	json_put(report, "unique", json_u64(trace->pages));
	if (*trace->recorded.policy)
		json_put(report, "recorded", recorded_json(&trace->recorded));
	if (trace->sized) {
		json_put(report, "unique_bytes", json_u64(trace->bytes));
		json_put(report, "link_bytes_per_second", json_u64(study->link_speed));
	}
	for (size_t i = 0; i < trial_count(study); i++)
		json_array_append_new(results, trial_json(study, &study->trials[i]));
	json_put(report, "results", results);
	if (study->has_target) {
		json_put(report, "target_hit_rate",
			 json_real((double)study->target / AMOUNT_WHOLE));
		json_put(report, "targets", answers_json(study));
	}
	json_put(report, "notes", list_notes(study));
	return json_report(report);
}
