// SPDX-License-Identifier: MIT
/* What a cache recorded: a request for each of its hits and misses on the device. */
#include <string.h>

#include "tools/replay/format.h"
#include "tools/trace/source.h"

struct recording {
	struct reader *reader;
	struct trace_source source;
	uint64_t uses_since_lease;
};

static bool recognise(struct reader *reader)
{
	size_t bytes;

	return !strncmp(input_peek(&reader->input, &bytes), VRAMP_TRACE_MAGIC,
			strlen(VRAMP_TRACE_MAGIC));
}

static bool is_beyond_a_replay(const struct recording *recording,
			       const struct vramp_trace_event *event)
{
	const struct recorded *recorded = &recording->reader->summary->recorded;

	switch (event->kind) {
	case VRAMP_TRACE_MISS:
		return event->flags & (VRAMP_TRACE_PREFETCHED | VRAMP_TRACE_IN_POOL);
	case VRAMP_TRACE_EVICT:
		return event->reason != VRAMP_TRACE_FOR_ROOM &&
		       event->reason != VRAMP_TRACE_FOR_FORGET;
	case VRAMP_TRACE_PLACE:
		return source_page(&recording->source, event->page).kind != VRAMP_TRACE_PAGE;
	case VRAMP_TRACE_LEASE:
		return recording->uses_since_lease > 1 || event->value > 1 ||
		       event->flags & VRAMP_TRACE_WRITES;
	case VRAMP_TRACE_BUDGET:
		return recorded->hits || recorded->misses;
	default:
		return event->kind == VRAMP_TRACE_PIN;
	}
}

static int take_event(void *context, const struct vramp_trace_event *event)
{
	struct recording *recording = context;
	struct reader *reader = recording->reader;
	struct recorded *recorded = &reader->summary->recorded;

	if (event->tier != VRAMP_TIER_DEVICE)
		return 0;
	recorded->swayed |= is_beyond_a_replay(recording, event);
	switch (event->kind) {
	case VRAMP_TRACE_HIT:
	case VRAMP_TRACE_MISS:
		++*(event->kind == VRAMP_TRACE_HIT ? &recorded->hits : &recorded->misses);
		recording->uses_since_lease++;
		return reader_request(reader, source_page(&recording->source, event->page).key,
				      event->bytes, false);
	case VRAMP_TRACE_PLACE:
		recorded->warm |= event->flags & VRAMP_TRACE_EARLIER;
		return 0;
	case VRAMP_TRACE_FORGET:
		return reader_forget(reader, source_page(&recording->source, event->page).key);
	case VRAMP_TRACE_LEASE:
		recording->uses_since_lease = 0;
		return 0;
	case VRAMP_TRACE_BUDGET:
		recorded->budget = event->bytes;
		return 0;
	default:
		return 0;
	}
}

static int read_events(struct reader *reader)
{
	struct recorded *recorded = &reader->summary->recorded;
	struct recording recording = { .reader = reader };
	const struct vramp_trace_info *info = &recording.source.info;
	int status = source_open(&recording.source, reader->options->path);

	reader->sized = true;
	if (!status) {
		snprintf(recorded->policy, sizeof(recorded->policy), "%s", info->policy);
		recorded->seed = info->seed;
		recorded->partial = info->flags & ~VRAMP_TRACE_RING;
		source_warn(&recording.source);
		status = source_each(&recording.source, take_event, &recording);
	}
	vramp_trace_close(recording.source.trace);
	return status;
}

const struct format vramp_format = {
	.name = "vramp",
	.binary = true,
	.recognise = recognise,
	.read = read_events,
};
