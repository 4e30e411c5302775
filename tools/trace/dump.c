// SPDX-License-Identifier: MIT
/* A trace in words: each event on a line, or the whole in a few. */
#include <inttypes.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "tools/command.h"
#include "tools/json.h"
#include "tools/text.h"
#include "tools/trace/trace.h"
#include "tools/trace/waits.h"
#include "tools/units.h"

struct dump {
	const struct trace_source *source;
	const struct filter *filter;
	bool json;
	size_t json_flags;
};

static void print_text(const char *text)
{
	char *escaped = text_escape(text);

	if (strpbrk(escaped, " \"")) {
		putchar('"');
		for (const char *at = escaped; *at; at++)
			printf(*at == '"' ? "\\%c" : "%c", *at);
		putchar('"');
	} else {
		fputs(escaped, stdout);
	}
	free(escaped);
}

static void print_fields(const struct vramp_trace_event *event, json_t *fields)
{
	const char *name;
	json_t *value;

	printf("%4" PRIu64 ".%09" PRIu64 " %-10s", event->time_ns / SECOND, event->time_ns % SECOND,
	       vramp_trace_kind_name(event->kind));
	if (json_object_get(fields, "label"))
		json_object_del(fields, "key");
	json_object_foreach(fields, name, value) {
		printf(json_is_true(value) ? " %s" : " %s=", name);
		if (json_is_string(value))
			print_text(json_string_value(value));
		else if (json_is_integer(value))
			printf(strstr(name, "address") ? "%#llx" : "%llu",
			       (unsigned long long)json_integer_value(value));
		else if (json_is_null(value))
			fputs("unlimited", stdout);
	}
}

static int print_event(void *context, const struct vramp_trace_event *event)
{
	const struct dump *dump = context;
	json_t *fields;

	if (!filter_passes(dump->filter, dump->source, event))
		return 0;
	fields = event_fields(dump->source, event);
	if (dump->json) {
		printf("{\"time_ns\":%" PRIu64 ",\"kind\":\"%s\",", event->time_ns,
		       vramp_trace_kind_name(event->kind));
		json_dumpf(fields, stdout, dump->json_flags);
		putchar('}');
	} else {
		print_fields(event, fields);
	}
	putchar('\n');
	json_decref(fields);
	return ferror(stdout) ? EXIT_FAILURE : 0;
}

int trace_dump(const struct trace_source *source, const struct filter *filter, bool json)
{
	struct dump dump = { source, filter, json,
			     JSON_COMPACT | JSON_EMBED |
				     (isatty(STDOUT_FILENO) ? JSON_ENSURE_ASCII : 0) };
	int status = source_each(source, print_event, &dump);

	fflush(stdout);
	source_warn(source);
	return status;
}

struct tally {
	uint64_t counts[64]; /* by kind */
	struct waits waits;
};

static int count_event(void *context, const struct vramp_trace_event *event)
{
	struct tally *tally = context;

	tally->counts[event->kind]++;
	waits_follow(&tally->waits, event);
	return 0;
}

static int describe_json(const struct trace_source *source, const uint64_t *counts, json_t *notes)
{
	const struct vramp_trace_info *info = &source->info;
	json_t *report = json_object(), *kinds = json_object();

	json_put(report, "version", json_u64(info->version));
	json_put(report, "cache", json_text(info->name));
	json_put(report, "pid", json_u64(info->pid));
	json_put(report, "device", json_text(info->device));
	json_put(report, "policy", json_text(info->policy));
	json_put(report, "opened_unix_ns", json_u64(info->opened_unix_ns));
	json_put(report, "first_ns", json_u64(info->first_ns));
	json_put(report, "last_ns", json_u64(info->last_ns));
	json_put(report, "pages", json_u64(info->pages));
	json_put(report, "events", json_u64(info->events));
	json_put(report, "events_lost", json_u64(info->events_lost));
	json_put(report, "ring", json_boolean(info->flags & VRAMP_TRACE_RING));
	json_put(report, "partial", json_boolean(info->flags & ~VRAMP_TRACE_RING));
	for (uint32_t kind = 1; vramp_trace_kind_name(kind); kind++)
		json_put(kinds, vramp_trace_kind_name(kind), json_u64(counts[kind]));
	json_put(report, "kinds", kinds);
	json_put(report, "notes", json_incref(notes));
	return json_report(report);
}

static void describe_text(const struct trace_source *source, const uint64_t *counts,
			  const json_t *notes)
{
	const struct vramp_trace_info *info = &source->info;
	time_t opened = (time_t)(info->opened_unix_ns / SECOND);
	char date[64];
	struct tm parts;

	strftime(date, sizeof(date), "%F %T %z", localtime_r(&opened, &parts));
	print_line("Cache   %s, in process %" PRIu32, *info->name ? info->name : "(unnamed)",
		   info->pid);
	print_line("Device  %s, with the policy %s", info->device, info->policy);
	print_line("Opened  %s", date);
	print_line("Events  %" PRIu64 " on %" PRIu32 " pages, from %s to %s after that",
		   info->events, info->pages, format_seconds((double)info->first_ns / SECOND).text,
		   format_seconds((double)info->last_ns / SECOND).text);
	for (uint32_t kind = 1; vramp_trace_kind_name(kind); kind++) {
		if (counts[kind])
			print_line("  %-10s %10" PRIu64, vramp_trace_kind_name(kind), counts[kind]);
	}
	for (size_t i = 0; i < json_array_size(notes); i++)
		print_line("Note    %s", json_string_value(json_array_get(notes, i)));
}

int trace_describe(const struct trace_source *source, bool json)
{
	json_t *notes = source_notes(source);
	struct tally tally = { 0 };
	int status = source_each(source, count_event, &tally);

	waits_note(&tally.waits, notes);
	if (!status && json)
		status = describe_json(source, tally.counts, notes);
	else if (!status)
		describe_text(source, tally.counts, notes);
	free(tally.waits.at);
	json_decref(notes);
	return status;
}
