// SPDX-License-Identifier: MIT
/* A cache's own trace. Each stay of a page at one address of one tier is a buffer. */
#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "base/numbers.h"
#include "tools/peak/activity.h"
#include "tools/peak/dump.h"
#include "tools/trace/waits.h"

#define BATCH_EVENTS 256
#define LABEL_BYTES 256

struct recording {
	struct dump *dump;
	struct vramp_trace *trace;
	struct vramp_trace_info info;
	struct activity *activity;
	uint32_t *stays; /* for each page, its live buffer plus one */
	uint64_t most_bytes;
	bool crowded; /* a page was evicted to make room */
	bool *used;   /* for each page: on the device, and not forgotten since */
	uint64_t used_bytes, working_set; /* of those now, and at most */
	struct waits waits;
};

static int each_event(struct recording *recording,
		      int (*take)(struct recording *recording,
				  const struct vramp_trace_event *event))
{
	struct vramp_trace_event events[BATCH_EVENTS];
	size_t count = 1;

	if (vramp_trace_rewind(recording->trace))
		return library_failure();
	while (count) {
		if (vramp_trace_read(recording->trace, events, BATCH_EVENTS, sizeof(*events),
				     &count))
			return library_failure();
		for (size_t i = 0; i < count; i++) {
			if (take(recording, &events[i]))
				return EXIT_FAILURE;
		}
	}
	return 0;
}

static void follow_working_set(struct recording *recording, const struct vramp_trace_event *event)
{
	struct vramp_trace_page page = { .size = sizeof(page) };
	bool used = event->kind == VRAMP_TRACE_HIT || event->kind == VRAMP_TRACE_MISS;

	if (event->tier != VRAMP_TIER_DEVICE || (!used && event->kind != VRAMP_TRACE_FORGET) ||
	    recording->used[event->page] == used)
		return;
	recording->used[event->page] = used;
	vramp_trace_page(recording->trace, event->page, &page);
	if (used)
		recording->used_bytes += page.tier_bytes[VRAMP_TIER_DEVICE];
	else
		recording->used_bytes -= page.tier_bytes[VRAMP_TIER_DEVICE];
	recording->working_set = max_u64(recording->working_set, recording->used_bytes);
}

static int survey(struct recording *recording, const struct vramp_trace_event *event)
{
	if (event->tier == recording->dump->space) {
		recording->most_bytes = max_u64(recording->most_bytes, event->resident_bytes);
		recording->crowded |=
			event->kind == VRAMP_TRACE_EVICT && event->reason <= VRAMP_TRACE_FOR_BUDGET;
		if (event->kind == VRAMP_TRACE_BUDGET && event->bytes != VRAMP_NO_LIMIT)
			recording->most_bytes = max_u64(recording->most_bytes, event->bytes);
	}
	waits_follow(&recording->waits, event);
	follow_working_set(recording, event);
	return 0;
}

/* Labels that differ only in their numbers are one kind: "layers.*.mlp". */
static uint32_t site_of(struct recording *recording, const struct vramp_trace_event *event)
{
	struct vramp_trace_page page = { .size = sizeof(page), .label = "" };
	char kind[LABEL_BYTES];
	size_t length = 0;

	vramp_trace_page(recording->trace, event->page, &page);
	for (const char *at = page.label; *at && length < sizeof(kind) - 1; at++) {
		if (!isdigit((unsigned char)*at))
			kind[length++] = *at;
		else if (!isdigit((unsigned char)at[1]))
			kind[length++] = '*';
	}
	kind[length] = '\0';
	return dump_site(recording->dump, "%s%s%s", event->owner,
			 *event->owner && length ? ": " : "",
			 *event->owner || length ? kind : "(no owner or label)");
}

static int begin_stay(struct recording *recording, const struct vramp_trace_event *event,
		      struct vramp_heap_buffer buffer, int64_t time)
{
	char *name = page_name(recording->trace, event->page);
	bool earlier = event->flags & VRAMP_TRACE_EARLIER;
	uint32_t index;
	int failed;

	buffer.size = sizeof(buffer);
	buffer.flags = earlier ? VRAMP_HEAP_LIVE_AT_START : 0;
	buffer.name = name;
	buffer.offset = event->address;
	failed = vramp_heap_add_buffer(recording->dump->built, &buffer, &index);
	free(name);
	if (failed)
		return heap_failure(recording->dump);
	recording->stays[event->page] = index + 1;
	return earlier ? 0 : dump_event(recording->dump, VRAMP_HEAP_ALLOC, index, 0, time);
}

static int play(struct recording *recording, const struct vramp_trace_event *event)
{
	struct dump *dump = recording->dump;
	int64_t time = (int64_t)event->time_ns;
	struct vramp_heap_buffer buffer = { .bytes = event->bytes };
	uint32_t stay;

	if (recording->activity)
		activity_add(recording->activity, event);
	if (event->tier != dump->space || (event->flags & VRAMP_TRACE_IN_POOL))
		return 0;
	if (event->kind == VRAMP_TRACE_BUDGET && event->bytes != VRAMP_NO_LIMIT)
		*list_add(dump->reserved) = (struct level){ dump_position(dump), event->bytes };
	if (event->page >= recording->info.pages ||
	    (event->kind != VRAMP_TRACE_PLACE && event->kind != VRAMP_TRACE_EVICT &&
	     event->kind != VRAMP_TRACE_MOVE))
		return 0;
	stay = recording->stays[event->page];
	recording->stays[event->page] = 0;
	if (stay && dump_event(dump, VRAMP_HEAP_FREE, stay - 1, 0, time))
		return EXIT_FAILURE;
	if (event->kind == VRAMP_TRACE_EVICT)
		return 0;
	buffer.tag = stay ? dump_buffer(dump, stay - 1).tag : site_of(recording, event);
	return begin_stay(recording, event, buffer, time);
}

static int add_tier(struct recording *recording)
{
	struct dump *dump = recording->dump;
	struct vramp_allocation tier = { .size = sizeof(tier), .bytes = recording->most_bytes };
	struct vramp_heap_buffer unnamed = {
		.size = sizeof(unnamed),
		.flags = VRAMP_HEAP_LIVE_AT_START,
		.bytes = recording->info.unnamed_bytes[dump->space],
		.tag = dump_site(dump, "(resident before the ring begins)"),
	};

	if (vramp_heap_add_allocation(dump->built, &tier, NULL) ||
	    (unnamed.bytes && vramp_heap_add_buffer(dump->built, &unnamed, NULL)))
		return heap_failure(dump);
	return 0;
}

static void note_gaps(struct dump *dump, const struct vramp_trace_info *info)
{
	dump->partial = info->flags & (VRAMP_TRACE_WRAPPED | VRAMP_TRACE_CUT | VRAMP_TRACE_STOPPED);
	if (info->flags & VRAMP_TRACE_WRAPPED)
		dump_note(dump,
			  "The ring wrapped and lost %" PRIu64
			  " events, so an earlier peak may have been higher.",
			  info->events_lost);
	if (info->flags & VRAMP_TRACE_CUT)
		dump_note(dump, "The trace is cut or damaged, and was read up to there.");
	if (info->flags & VRAMP_TRACE_STOPPED)
		dump_note(dump, "The recording stopped early: %s.", strerror(-info->error));
	if (info->flags & VRAMP_TRACE_UNFINISHED)
		dump_note(dump, "The cache was not closed: it is still running, or it died.");
}

/* Fragmentation is the budget less the peak, and not all of that need be holes. */
static void note_slack(const struct recording *recording)
{
	if (recording->dump->space == VRAMP_TIER_HOST)
		dump_note(recording->dump,
			  "The host's budget also holds the staging while files are read. That "
			  "counts as fragmentation here.");
	else if (!recording->crowded)
		dump_note(recording->dump,
			  "No page was evicted for room, so any fragmentation may be "
			  "budget that was never needed.");
}

static bool recognise(const struct input *input)
{
	size_t bytes;

	return !strncmp(input_peek(input, &bytes), VRAMP_TRACE_MAGIC, strlen(VRAMP_TRACE_MAGIC));
}

static int read_recording(struct dump *dump, struct input *input)
{
	struct recording recording = { .dump = dump, .info.size = sizeof(recording.info) };
	const char *path = dump->options->path;
	int status;

	(void)input; /* the library reads the file itself */
	dump->space = dump->options->space;
	if (vramp_trace_open(strcmp(path, "-") ? path : "/dev/stdin", &recording.trace))
		return library_failure();
	vramp_trace_info(recording.trace, &recording.info);
	recording.stays = must(calloc((size_t)recording.info.pages + 1, sizeof(*recording.stays)));
	recording.used = must(calloc((size_t)recording.info.pages + 1, sizeof(*recording.used)));
	status = each_event(&recording, survey) ?: add_tier(&recording);
	if (dump->options->with_activity && dump->space == VRAMP_TIER_DEVICE)
		recording.activity =
			activity_open(recording.trace, &recording.info, recording.working_set);
	status = status ?: each_event(&recording, play);
	if (recording.activity)
		dump->activity = activity_finish(recording.activity);
	note_gaps(dump, &recording.info);
	note_slack(&recording);
	waits_note(&recording.waits, dump->notes);
	free(recording.waits.at);
	free(recording.used);
	free(recording.stays);
	vramp_trace_close(recording.trace);
	return status;
}

const struct dump_format recording_dump = {
	.name = "vramp",
	.title = "trace of a cache",
	.space_word = "tier",
	.site_word = "owner and label",
	.taken_word = "budget",
	.clock = CLOCK_NANOSECONDS,
	.addresses = true,
	.recognise = recognise,
	.read = read_recording,
};
