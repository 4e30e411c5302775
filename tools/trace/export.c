// SPDX-License-Identifier: MIT
/*
 * The Trace Event Format, which Perfetto opens. Transfers overlap without nesting, so they are
 * asynchronous slices; Perfetto gathers those of one name on one track.
 */
#include <inttypes.h>

#include "base/numbers.h"
#include "tools/fallbacks.h"
#include "tools/json.h"
#include "tools/output.h"
#include "tools/trace/trace.h"
#include "tools/trace/waits.h"
#include "tools/units.h"

struct timeline {
	const struct trace_source *source;
	const struct filter *filter;
	FILE *file;
	uint64_t slices;
	struct waits waits;
};

static const char *const tracks[] = {
	[VRAMP_TRACE_READ] = "reads",
	[VRAMP_TRACE_UPLOAD] = "uploads",
	[VRAMP_TRACE_WRITE_BACK] = "write-backs",
	[VRAMP_TRACE_FETCH] = "fetches",
	[VRAMP_TRACE_STALL] = "stalls",
};

/* Takes `arguments`. `extra` is further members, each with its comma. */
static void write_event(const struct timeline *timeline, char phase, const char *name,
			uint64_t time_ns, const char *extra, json_t *arguments)
{
	uint32_t pid = timeline->source->info.pid;

	fprintf(timeline->file,
		",\n{\"ph\":\"%c\",\"name\":\"%s\",\"cat\":\"vramp\",\"pid\":%" PRIu32
		",\"tid\":%" PRIu32 ",\"ts\":%" PRIu64 ".%03" PRIu64 ",%s\"args\":",
		phase, name, pid, pid, time_ns / MICROSECOND, time_ns % MICROSECOND, extra);
	json_dumpf(arguments, timeline->file, JSON_COMPACT);
	fputc('}', timeline->file);
	json_decref(arguments);
}

/* A wait's slice is left open, which Perfetto draws to the end. */
static void write_slice(struct timeline *timeline, const char *track,
			const struct vramp_trace_event *event)
{
	char id[64];

	snprintf(id, sizeof(id), "\"id2\":{\"local\":\"0x%" PRIx64 "\"},", ++timeline->slices);
	write_event(timeline, 'b', track, event->time_ns - event->duration_ns, id,
		    event_fields(timeline->source, event));
	if (event->kind != VRAMP_TRACE_WAIT)
		write_event(timeline, 'e', track, event->time_ns, id, json_object());
}

static void write_counter(const struct timeline *timeline, const struct vramp_trace_event *event,
			  const char *name, uint64_t value)
{
	write_event(timeline, 'C', name, event->time_ns, "",
		    json_pack("{so}", tier_name(event->tier), json_u64(value)));
}

static int export_event(void *context, const struct vramp_trace_event *event)
{
	struct timeline *timeline = context;
	uint32_t kind = event->kind;

	waits_follow(&timeline->waits, event);
	if (!filter_passes(timeline->filter, timeline->source, event))
		return 0;
	if (kind < ARRAY_SIZE(tracks) && tracks[kind])
		write_slice(timeline, tracks[kind], event);
	if (kind == VRAMP_TRACE_PLACE || kind == VRAMP_TRACE_EVICT || kind == VRAMP_TRACE_BUDGET)
		write_counter(timeline, event, "resident bytes", event->resident_bytes);
	if (kind == VRAMP_TRACE_BUDGET && event->bytes <= INT64_MAX)
		write_counter(timeline, event, "budget bytes", event->bytes);
	if (kind == VRAMP_TRACE_FAILURE || kind == VRAMP_TRACE_FALLBACK)
		write_event(timeline, 'i', vramp_trace_kind_name(kind), event->time_ns,
			    "\"s\":\"p\",", event_fields(timeline->source, event));
	return 0;
}

static void write_hangs(struct timeline *timeline)
{
	for (size_t i = 0; i < timeline->waits.count; i++) {
		struct vramp_trace_event as_stall = timeline->waits.at[i];

		as_stall.kind = VRAMP_TRACE_STALL;
		if (filter_passes(timeline->filter, timeline->source, &as_stall))
			write_slice(timeline, tracks[VRAMP_TRACE_STALL], &timeline->waits.at[i]);
	}
}

static void write_start(const struct trace_source *source, FILE *file)
{
	json_t *process = json_pack("{sssssIs{so}}", "ph", "M", "name", "process_name", "pid",
				    (json_int_t)source->info.pid, "args", "name",
				    json_text(*source->info.name ? source->info.name : "vramp"));

	fputs("{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n", file);
	json_dumpf(process, file, JSON_COMPACT);
	json_decref(process);
}

int trace_export(const struct trace_source *source, const struct filter *filter, const char *path)
{
	struct timeline timeline = { .source = source, .filter = filter };
	struct output output;
	int status = output_check_differs(path, source->path) ?: output_open(&output, path);

	if (status)
		return status;
	timeline.file = output.file;
	write_start(source, output.file);
	status = source_each(source, export_event, &timeline);
	write_hangs(&timeline);
	free(timeline.waits.at);
	fputs("\n]}\n", output.file);
	source_warn(source);
	return output_close(&output, status);
}
