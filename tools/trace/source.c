// SPDX-License-Identifier: MIT
#include "tools/trace/source.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "base/numbers.h"
#include "tools/command.h"

int source_open(struct trace_source *source, const char *path)
{
	*source = (struct trace_source){ .path = path, .info.size = sizeof(source->info) };
	if (vramp_trace_open(strcmp(path, "-") ? path : "/dev/stdin", &source->trace) ||
	    vramp_trace_info(source->trace, &source->info))
		return library_failure();
	return 0;
}

int source_each(const struct trace_source *source, event_fn take, void *context)
{
	struct vramp_trace_event events[256];
	size_t count;
	int status = 0;

	do {
		if (vramp_trace_read(source->trace, events, ARRAY_SIZE(events), sizeof(*events),
				     &count))
			return failure("%s: %s", source->path, vramp_error_message());
		for (size_t i = 0; !status && i < count; i++)
			status = take(context, &events[i]);
	} while (!status && count);
	return status;
}

struct vramp_trace_page source_page(const struct trace_source *source, uint32_t page)
{
	struct vramp_trace_page result = { .size = sizeof(result) };

	if (vramp_trace_page(source->trace, page, &result))
		exit(library_failure());
	return result;
}

json_t *source_notes(const struct trace_source *source)
{
	const struct vramp_trace_info *info = &source->info;
	json_t *notes = json_array();

	if (info->error == -ESTALE)
		json_array_append_new(
			notes, json_string("The file was truncated, which ended the recording."));
	else if (info->flags & VRAMP_TRACE_WRAPPED && info->flags & VRAMP_TRACE_STOPPED)
		json_array_append_new(notes,
				      json_sprintf("The ring has wrapped, and then could not be "
						   "written (%s): %" PRIu64 " events are lost.",
						   strerror(-info->error), info->events_lost));
	else if (info->flags & VRAMP_TRACE_WRAPPED)
		json_array_append_new(notes,
				      json_sprintf("The ring has wrapped: its oldest %" PRIu64
						   " events are lost.",
						   info->events_lost));
	else if (info->flags & VRAMP_TRACE_STOPPED)
		json_array_append_new(notes,
				      json_sprintf("The file could not grow (%s): the last "
						   "%" PRIu64 " events are lost.",
						   strerror(-info->error), info->events_lost));
	if (info->flags & VRAMP_TRACE_CUT)
		json_array_append_new(notes,
				      json_sprintf("The file is cut or damaged: only the "
						   "%" PRIu64 " events before that are read.",
						   info->events));
	if (info->flags & VRAMP_TRACE_UNFINISHED)
		json_array_append_new(notes,
				      json_sprintf("The cache was not closed: process %" PRIu32
						   " is running still, or died.",
						   info->pid));
	return notes;
}

void source_warn(const struct trace_source *source)
{
	json_t *notes = source_notes(source);

	for (size_t i = 0; i < json_array_size(notes); i++)
		notice("%s: %s", source->path, json_string_value(json_array_get(notes, i)));
	json_decref(notes);
}
