// SPDX-License-Identifier: MIT
/*
 * PyTorch's CUDA memory snapshots: the segments and blocks at the moment of the dump, and for each
 * device the latest events that led there. What was live before the first event is whatever is
 * freed without having been allocated, or is still there at the end without it.
 */
#include <inttypes.h>
#include <string.h>

#include "base/numbers.h"
#include "tools/peak/frames.h"

#define MOST_DEVICES 256
#define EARLY_SITE "(allocated before the history began)"
#define BARE_SITE "(no stack was recorded)"

enum action {
	ALLOC,
	FREE_REQUESTED,
	FREE_COMPLETED,
	SEGMENT_ALLOC,
	SEGMENT_MAP, /* an expandable segment grows and shrinks by these two */
	SEGMENT_UNMAP,
	SEGMENT_FREE,
	OOM,
	SNAPSHOT,
	UNKNOWN,
};

static const char *const action_names[] = {
	"alloc",       "free_requested", "free_completed", "segment_alloc",
	"segment_map", "segment_unmap",	 "segment_free",   "oom",
	"snapshot",
};

struct snapshot {
	struct dump *dump;
	struct pickle pickle;
	const uint32_t *segments, *events;
	size_t segment_count, event_count, block_count;
	/* Each address's `bytes` is its live buffer plus one, or 0. */
	struct numbering addresses;
	/* With only the first, requests were not recorded, and a block ends as its free completes.
	 */
	bool has_allocs, has_requests;
	uint64_t reserved;
	uint64_t first_time;
	size_t early_count, unfreed_count, unknown_count;
	const char *unknown_action; /* the first */
	uint64_t early_bytes;
};

struct event {
	enum action action;
	const char *name;
	uint32_t dict;
	uint64_t address, bytes;
	int64_t time;
};

static uint64_t number_or(const struct snapshot *snapshot, uint32_t dict, const char *key,
			  uint64_t otherwise)
{
	pickle_integer(&snapshot->pickle, pickle_get(&snapshot->pickle, dict, key), &otherwise);
	return otherwise;
}

static int read_number(const struct snapshot *snapshot, uint32_t dict, const char *key,
		       const char *what, size_t index, uint64_t *number)
{
	if (!pickle_integer(&snapshot->pickle, pickle_get(&snapshot->pickle, dict, key), number))
		return dump_failure(snapshot->dump, "%s %zu has no integer '%s'", what, index, key);
	if (*number > INT64_MAX && strstr(key, "size"))
		return dump_failure(snapshot->dump, "%s %zu: its '%s' is negative, or 2^63 or more",
				    what, index, key);
	return 0;
}

static int read_event(const struct snapshot *snapshot, size_t index, struct event *event)
{
	uint32_t dict = snapshot->events[index];
	const char *name =
		pickle_text(&snapshot->pickle, pickle_get(&snapshot->pickle, dict, "action"));

	if (!name)
		return dump_failure(snapshot->dump, "event %zu has no 'action'", index);
	*event = (struct event){ .name = name, .dict = dict };
	while (event->action < UNKNOWN && strcmp(name, action_names[event->action]) != 0)
		event->action++;
	if (event->action >= SNAPSHOT)
		return 0;
	event->time = (int64_t)(1000 * (number_or(snapshot, dict, "time_us", snapshot->first_time) -
					snapshot->first_time));
	if (event->action != OOM &&
	    read_number(snapshot, dict, "addr", "event", index, &event->address))
		return EXIT_FAILURE;
	return read_number(snapshot, dict, "size", "event", index, &event->bytes);
}

static bool is_chosen(const struct snapshot *snapshot, size_t segment)
{
	return number_or(snapshot, snapshot->segments[segment], "device", 0) ==
	       snapshot->dump->space;
}

/* The default is the device with the longest history, or else with the most segments. */
static int choose_device(struct snapshot *snapshot, const uint32_t *traces, size_t trace_count)
{
	struct dump *dump = snapshot->dump;
	uint64_t weights[MOST_DEVICES] = { 0 };
	size_t count;

	for (size_t i = 0; i < snapshot->segment_count; i++) {
		uint64_t device = number_or(snapshot, snapshot->segments[i], "device", 0);

		if (device >= MOST_DEVICES)
			return dump_failure(dump, "segment %zu is of a device past the limit of %d",
					    i, MOST_DEVICES);
		weights[device]++;
	}
	for (size_t i = 0; i < min_u64(trace_count, MOST_DEVICES); i++) {
		pickle_items(&snapshot->pickle, traces[i], &count);
		weights[i] += (uint64_t)count << 32;
	}
	dump->space = dump->options->space;
	for (size_t i = 0; i < MOST_DEVICES && !dump->options->space_word; i++)
		dump->space = weights[i] > weights[dump->space] ? i : dump->space;
	if (dump->options->space_word && (dump->space >= MOST_DEVICES || !weights[dump->space]))
		return dump_failure(dump, "the snapshot holds nothing of device %" PRIu64,
				    dump->space);
	for (size_t i = 0; i < MOST_DEVICES; i++) {
		if (weights[i] && i != dump->space)
			dump_note(dump, "Device %zu is in use too: see it with --device %zu.", i,
				  i);
	}
	if (dump->space < trace_count)
		snapshot->events = pickle_items(&snapshot->pickle, traces[dump->space],
						&snapshot->event_count);
	return 0;
}

static __int128 growth_of(const struct event *event)
{
	if (event->action == SEGMENT_ALLOC || event->action == SEGMENT_MAP)
		return event->bytes;
	if (event->action == SEGMENT_FREE || event->action == SEGMENT_UNMAP)
		return -(__int128)event->bytes;
	return 0;
}

/* Works back from the final segments to the bytes reserved at first. The heap gets the most. */
static int survey(struct snapshot *snapshot)
{
	struct vramp_allocation segments = { .size = sizeof(segments), .name = "segments" };
	__int128 last = 0, change = 0, highest = 0, lowest = 0, first;
	struct event event;
	uint64_t bytes;

	for (size_t i = 0; i < snapshot->segment_count; i++) {
		if (read_number(snapshot, snapshot->segments[i], "total_size", "segment", i,
				&bytes))
			return EXIT_FAILURE;
		last += is_chosen(snapshot, i) ? bytes : 0;
	}
	if (snapshot->event_count)
		snapshot->first_time = number_or(snapshot, snapshot->events[0], "time_us", 0);
	for (size_t i = 0; i < snapshot->event_count; i++) {
		if (read_event(snapshot, i, &event))
			return EXIT_FAILURE;
		snapshot->has_allocs |= event.action == ALLOC;
		snapshot->has_requests |= event.action == FREE_REQUESTED;
		if (event.action == UNKNOWN && !snapshot->unknown_count++)
			snapshot->unknown_action = event.name;
		change += growth_of(&event);
		highest = change > highest ? change : highest;
		lowest = change < lowest ? change : lowest;
	}
	first = last - change > -lowest ? last - change : -lowest;
	if (first + highest > INT64_MAX)
		return dump_failure(snapshot->dump, "its segments' bytes overflow 63 bits");
	snapshot->reserved = first;
	*list_add(snapshot->dump->reserved) = (struct level){ 0, snapshot->reserved };
	segments.bytes = first + highest;
	return vramp_heap_add_allocation(snapshot->dump->built, &segments, NULL)
		       ? heap_failure(snapshot->dump)
		       : 0;
}

/* The address's live buffer plus one, until the next call. */
static uint64_t *holder_of(struct snapshot *snapshot, uint64_t address)
{
	uint32_t number = number_of(&snapshot->addresses, (struct vramp_key){ .low = address });

	return &snapshot->addresses.keys[number].bytes;
}

static int add_buffer(struct snapshot *snapshot, const struct event *event, bool early,
		      uint32_t *index)
{
	struct vramp_heap_buffer buffer = {
		.size = sizeof(buffer),
		.flags = early ? VRAMP_HEAP_LIVE_AT_START : 0,
		.bytes = event->bytes,
		.offset = event->address,
		.tag = site_of_frames(snapshot->dump, &snapshot->pickle, event->dict,
				      early && snapshot->event_count ? EARLY_SITE : BARE_SITE),
	};

	snapshot->early_count += early;
	snapshot->early_bytes += early ? event->bytes : 0;
	return vramp_heap_add_buffer(snapshot->dump->built, &buffer, index)
		       ? heap_failure(snapshot->dump)
		       : 0;
}

static int start_block(struct snapshot *snapshot, const struct event *event)
{
	uint64_t *holder = holder_of(snapshot, event->address);
	uint32_t buffer;

	snapshot->unfreed_count += *holder != 0;
	if ((*holder && dump_event(snapshot->dump, VRAMP_HEAP_FREE, *holder - 1, 0, event->time)) ||
	    add_buffer(snapshot, event, false, &buffer))
		return EXIT_FAILURE;
	*holder = buffer + 1;
	return dump_event(snapshot->dump, VRAMP_HEAP_ALLOC, buffer, 0, event->time);
}

static int end_block(struct snapshot *snapshot, struct event *event)
{
	uint32_t known = snapshot->addresses.count;
	uint64_t *holder = holder_of(snapshot, event->address);
	uint32_t buffer = *holder - 1;

	if (!*holder) {
		if (snapshot->addresses.count == known ||
		    (event->action == FREE_COMPLETED &&
		     (snapshot->has_requests || !snapshot->has_allocs)))
			return 0;
		/* The event's stack tells who freed the block, not who made it. */
		event->dict = PICKLE_NOTHING;
		if (add_buffer(snapshot, event, true, &buffer))
			return EXIT_FAILURE;
	}
	*holder = 0;
	return dump_event(snapshot->dump, VRAMP_HEAP_FREE, buffer, 0, event->time);
}

static int play_event(struct snapshot *snapshot, struct event *event)
{
	struct dump *dump = snapshot->dump;

	if (event->action == ALLOC)
		return start_block(snapshot, event);
	if (event->action == FREE_REQUESTED || event->action == FREE_COMPLETED)
		return end_block(snapshot, event);
	if (event->action == OOM) {
		struct shortage shortage = {
			.position = dump_position(dump),
			.site = site_of_frames(dump, &snapshot->pickle, event->dict, BARE_SITE),
			.requested_bytes = event->bytes,
			.device_free_bytes = number_or(snapshot, event->dict, "device_free", 0),
			.reserved_bytes = snapshot->reserved,
		};

		*list_add(dump->shortages) = shortage;
	} else if (growth_of(event)) {
		snapshot->reserved += growth_of(event);
		*list_add(dump->reserved) =
			(struct level){ dump_position(dump), snapshot->reserved };
	}
	return 0;
}

/* In old snapshots a block has no address of its own, and follows the one before it. */
static int add_older_blocks(struct snapshot *snapshot, size_t segment)
{
	const struct pickle *pickle = &snapshot->pickle;
	uint32_t dict = snapshot->segments[segment], buffer;
	size_t count;
	const uint32_t *blocks = pickle_items(pickle, pickle_get(pickle, dict, "blocks"), &count);
	uint64_t next, room;

	/* Lists that are apart take a word for each item. */
	snapshot->block_count += count;
	if (snapshot->block_count > pickle->data.count)
		return dump_failure(snapshot->dump, "segment %zu has the blocks of an earlier one",
				    segment);
	if (read_number(snapshot, dict, "address", "segment", segment, &next))
		return EXIT_FAILURE;
	for (size_t i = 0; i < count; i++) {
		const char *state = pickle_text(pickle, pickle_get(pickle, blocks[i], "state"));
		struct event block = { .dict = blocks[i] };

		if (!state)
			return dump_failure(snapshot->dump, "a block of segment %zu has no 'state'",
					    segment);
		if (read_number(snapshot, block.dict, "size", "a block of segment", segment, &room))
			return EXIT_FAILURE;
		block.address = number_or(snapshot, block.dict, "address", next);
		block.bytes = number_or(snapshot, block.dict, "requested_size", room);
		next = block.address + room;
		if (!strcmp(state, "active_allocated") && !*holder_of(snapshot, block.address) &&
		    add_buffer(snapshot, &block, true, &buffer))
			return EXIT_FAILURE;
	}
	return 0;
}

static void note_gaps(const struct snapshot *snapshot)
{
	struct dump *dump = snapshot->dump;
	uint64_t early_reserved = dump->reserved.at[0].bytes;

	dump->partial = !snapshot->event_count || snapshot->early_count || early_reserved ||
			snapshot->unfreed_count || snapshot->unknown_count;
	if (!snapshot->event_count)
		dump_note(dump, "There is no history, so this is the moment of the dump and not a "
				"peak: call torch.cuda.memory._record_memory_history() first.");
	else if (snapshot->early_count)
		dump_note(dump,
			  "The history began late, or wrapped at max_entries: %zu blocks of %s in "
			  "all are older than it. They count, but an earlier peak may have been "
			  "higher.",
			  snapshot->early_count, format_size(snapshot->early_bytes).text);
	else if (early_reserved)
		dump_note(dump,
			  "The history began late, or wrapped at max_entries: %s was reserved "
			  "before it, so an earlier peak may have been higher.",
			  format_size(early_reserved).text);
	if (snapshot->unknown_count)
		dump_note(dump, "%zu events of unknown actions, such as '%.100s', are left out.",
			  snapshot->unknown_count, snapshot->unknown_action);
	if (snapshot->unfreed_count)
		dump_note(
			dump,
			"The history lacks the frees of %zu blocks. Each ends when its address is "
			"used again.",
			snapshot->unfreed_count);
}

static int read_history(struct snapshot *snapshot)
{
	const struct pickle *pickle = &snapshot->pickle;
	size_t count;
	const uint32_t *traces =
		pickle_items(pickle, pickle_get(pickle, pickle->root, "device_traces"), &count);
	struct event event;

	snapshot->segments = pickle_items(pickle, pickle_get(pickle, pickle->root, "segments"),
					  &snapshot->segment_count);
	if (!snapshot->segments)
		return dump_failure(snapshot->dump,
				    "this pickle has no list of 'segments', so it is not from "
				    "torch.cuda.memory._dump_snapshot()");
	if (choose_device(snapshot, traces, count) || survey(snapshot))
		return EXIT_FAILURE;
	for (size_t i = 0; i < snapshot->event_count; i++) {
		if (read_event(snapshot, i, &event) || play_event(snapshot, &event))
			return EXIT_FAILURE;
	}
	for (size_t i = 0; i < snapshot->segment_count; i++) {
		if (is_chosen(snapshot, i) && add_older_blocks(snapshot, i))
			return EXIT_FAILURE;
	}
	note_gaps(snapshot);
	return 0;
}

static int read_snapshot(struct dump *dump, struct input *input)
{
	struct snapshot snapshot = { .dump = dump };
	int status = pickle_read(input, &snapshot.pickle) ?: read_history(&snapshot);

	pickle_free(&snapshot.pickle);
	numbering_free(&snapshot.addresses);
	return status;
}

const struct dump_format torch_dump = {
	.name = "pytorch",
	.title = "PyTorch memory snapshot",
	.space_word = "device",
	.site_word = "source line",
	.taken_word = "reserved",
	.clock = CLOCK_NANOSECONDS,
	.addresses = true,
	.recognise = pickle_recognised,
	.read = read_snapshot,
};
