// SPDX-License-Identifier: MIT
/* By its first bytes an input is a trace of vramp's, a status file, or another trace for replay. */
#include <stdlib.h>
#include <string.h>

#include "base/status_file.h"
#include "base/trace_format.h"
#include "tests/fuzz/command.h"

#define TIERS 2

static bool starts_with(struct bytes input, const char *magic)
{
	return input.size >= strlen(magic) && !memcmp(input.data, magic, strlen(magic));
}

/* An input leaves out the zeroes between the header and the first block. */
static void write_trace(struct bytes input)
{
	size_t head = sizeof(struct trace_header), size = input.size - head + TRACE_HEADER_BYTES;
	uint8_t *file;

	if (input.size <= head)
		return write_file(INPUT, input);
	file = memcpy(calloc(size, 1), input.data, head);
	memcpy(file + TRACE_HEADER_BYTES, input.data + head, input.size - head);
	write_file(INPUT, (struct bytes){ file, size });
	free(file);
}

static void follow_page(bool *placed, const struct vramp_trace_event *event)
{
	if (event->kind < VRAMP_TRACE_PLACE || event->kind > VRAMP_TRACE_MOVE)
		return;
	require(event->page != VRAMP_TRACE_NO_PAGE);
	placed += (size_t)event->page * TIERS + event->tier;
	require(*placed == (event->kind != VRAMP_TRACE_PLACE));
	*placed = event->kind != VRAMP_TRACE_EVICT;
}

static void check_events(struct vramp_trace *trace)
{
	struct vramp_trace_info info = { .size = sizeof(info) };
	struct vramp_trace_event event;
	uint64_t time = 0;
	size_t count;
	bool *placed;

	require(succeeds(vramp_trace_info(trace, &info)));
	placed = calloc((size_t)info.pages + 1, TIERS * sizeof(*placed));
	for (uint64_t i = 0; i < info.events; i++) {
		require(succeeds(vramp_trace_read(trace, &event, 1, sizeof(event), &count)));
		require(count == 1 && vramp_trace_kind_name(event.kind) && event.owner);
		require(event.tier < TIERS);
		require(event.page < info.pages || event.page == VRAMP_TRACE_NO_PAGE);
		require(event.time_ns >= time && event.time_ns <= info.last_ns);
		time = event.time_ns;
		follow_page(placed, &event);
	}
	require(succeeds(vramp_trace_read(trace, &event, 1, sizeof(event), &count)) && !count);
	free(placed);
}

static void check_export(void)
{
	json_t *timeline;

	require(vramp("trace export " INPUT " -o -"));
	timeline = json_loads(vramp_output(), JSON_DECODE_INT_AS_REAL, NULL);
	require(timeline);
	json_decref(timeline);
}

static bool check_trace(struct bytes input)
{
	struct vramp_trace *trace;

	write_trace(input);
	if (!succeeds(vramp_trace_open(INPUT, &trace)))
		return false;
	check_events(trace);
	vramp_trace_close(trace);

	require(vramp("trace info " INPUT " --json") && vramp("trace info " INPUT));
	require(vramp("trace dump " INPUT));
	check_export();
	check_peak(input.size % 2 ? "--tier 1" : "");
	check_replay(input);
	return true;
}

/* A record that gives no size of its own gets this release's, and a right checksum. */
static void write_status(struct bytes input)
{
	size_t skipped = offsetof(struct status_record, name);
	union {
		struct status_record record;
		uint8_t bytes[STATUS_MOST_BYTES + 1];
	} file = { .bytes = { 0 } };
	size_t size;

	memcpy(&file, input.data, min_u64(input.size, sizeof(file)));
	file.record.bytes = file.record.bytes ?: sizeof(file.record);
	size = min_u64(file.record.bytes, sizeof(file));
	if (size > skipped && !file.record.checksum)
		file.record.checksum = vramp_key_from(file.bytes + skipped, size - skipped).low;
	write_file(STATUS_PREFIX INPUT, (struct bytes){ file.bytes, size });
}

static bool check_status(struct bytes input)
{
	write_status(input);
	require(vramp("top --dir . --once") && vramp("metrics --dir ."));
	require(vramp("top --dir . --json"));
	return json_array_size(json_object_get(vramp_report(), "caches"));
}

bool fuzz_traces(struct bytes input)
{
	if (starts_with(input, VRAMP_TRACE_MAGIC))
		return check_trace(input);
	if (starts_with(input, STATUS_MAGIC))
		return check_status(input);
	write_file(INPUT, input);
	return check_replay(input);
}
