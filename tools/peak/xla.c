// SPDX-License-Identifier: MIT
/*
 * XLA's HloProto with its buffer assignment. Parameters, outputs, constants and thread-local
 * allocations last the whole run; the heap simulator's traces tell when the temporaries live.
 */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/numbers.h"
#include "tools/peak/hlo_names.h"

#define MOST_BYTES GIB
/* An empty message of two bytes decodes to a hundred, and each repeat of one copies the last. */
#define MOST_DECODED_BYTES (4 * GIB)
#define MOST_DECODED_PER_BYTE 64
#define NONE UINT32_MAX
#define FIRST_FIELD 0x0a /* field 1, of a length that follows */
#define ASSIGNMENT_FIELD 0x1a

/* A logical buffer. */
struct value {
	const Hlo__Buffer *buffer;
	const Hlo__Slice *slice; /* NULL if it was given no room */
	uint32_t allocation;	 /* of the file's */
	uint32_t started;	 /* its latest buffer in the heap, or NONE */
	struct value *root;	 /* whose room it shares */
	uint64_t bytes;		 /* as assigned; a root's are those of its largest sharer */
};

struct program {
	struct dump *dump;
	const Hlo__Assignment *assignment;
	struct hlo_names names;
	struct value *values; /* by id */
	bool *traced;	      /* for each allocation */
	uint32_t *in_heap;    /* for each allocation */
	size_t resized, untraced, played;
};

static int compare_values(const void *a, const void *b)
{
	const struct value *x = a, *y = b;

	return compare_u64(x->buffer->id, y->buffer->id);
}

static struct value *value_of(const struct program *program, int64_t id)
{
	struct value key = { .buffer = &(Hlo__Buffer){ .id = id } };

	return bsearch(&key, program->values, program->assignment->n_buffers, sizeof(key),
		       compare_values);
}

/* NULL for a temporary. */
static const char *lasting_kind(const Hlo__Allocation *allocation)
{
	if (allocation->is_parameter)
		return "parameters";
	if (allocation->maybe_live_out)
		return "outputs";
	if (allocation->is_thread_local)
		return "thread-local";
	return allocation->is_constant ? "constants" : NULL;
}

/* NULL unless the buffer is a temporary of the chosen colour. */
static struct value *temporary_of(const struct program *program, int64_t id)
{
	struct value *value = value_of(program, id);
	const Hlo__Allocation *allocation;

	if (!value || !value->slice)
		return NULL;
	allocation = program->assignment->allocations[value->allocation];
	return (uint64_t)allocation->colour == program->dump->space && !lasting_kind(allocation)
		       ? value
		       : NULL;
}

static int assign_slices(struct program *program, uint32_t index)
{
	const Hlo__Allocation *allocation = program->assignment->allocations[index];

	if (allocation->size < 0)
		return dump_failure(program->dump, "allocation %u has a negative size", index);
	for (size_t i = 0; i < allocation->n_slices; i++) {
		const Hlo__Slice *slice = allocation->slices[i];
		struct value *value = value_of(program, slice->buffer_id);

		if (!value)
			return dump_failure(program->dump,
					    "allocation %u holds buffer %" PRId64
					    ", which is not defined",
					    index, slice->buffer_id);
		value->slice = slice;
		value->allocation = index;
		value->bytes = slice->size ?: value->buffer->size;
		if (slice->offset < 0 || value->bytes > (uint64_t)allocation->size ||
		    (uint64_t)slice->offset > allocation->size - value->bytes)
			return dump_failure(program->dump,
					    "buffer %" PRId64 " lies outside allocation %u",
					    slice->buffer_id, index);
	}
	return 0;
}

static int survey_event(struct program *program, const Hlo__Event *event)
{
	struct value *value = temporary_of(program, event->buffer_id), *shared;

	if (!value_of(program, event->buffer_id))
		return dump_failure(program->dump,
				    "a heap trace names buffer %" PRId64 ", which is not defined",
				    event->buffer_id);
	if (event->kind != HLO__EVENT__KIND__ALLOC && event->kind != HLO__EVENT__KIND__FREE &&
	    event->kind != HLO__EVENT__KIND__SHARE)
		return dump_failure(program->dump,
				    "a heap trace has an event of the unknown kind %d",
				    event->kind);
	if (!value || value->root || event->kind == HLO__EVENT__KIND__FREE)
		return 0;
	program->traced[value->allocation] = true;
	program->resized += value->bytes != (uint64_t)value->buffer->size;
	shared = temporary_of(program, event->shared_id);
	if (event->kind == HLO__EVENT__KIND__SHARE && shared && shared->root &&
	    shared->allocation == value->allocation) {
		value->root = shared->root;
		value->root->bytes = max_u64(value->root->bytes, value->bytes);
	} else {
		value->root = value;
	}
	return 0;
}

/* Finds each buffer's room and group, and which allocations the traces tell of. */
static int survey(struct program *program)
{
	const Hlo__Assignment *assignment = program->assignment;

	for (size_t i = 0; i < assignment->n_buffers; i++)
		program->values[i] = (struct value){ assignment->buffers[i], .started = NONE };
	qsort(program->values, assignment->n_buffers, sizeof(*program->values), compare_values);
	for (uint32_t i = 0; i < assignment->n_allocations; i++) {
		if (assign_slices(program, i))
			return EXIT_FAILURE;
	}
	for (size_t i = 0; i < assignment->n_traces; i++) {
		for (size_t j = 0; j < assignment->traces[i]->n_events; j++) {
			if (survey_event(program, assignment->traces[i]->events[j]))
				return EXIT_FAILURE;
		}
	}
	return 0;
}

/* One that lasts goes by the name of its largest buffer. */
static int add_allocation(struct program *program, uint32_t index)
{
	const Hlo__Allocation *given = program->assignment->allocations[index];
	struct vramp_allocation allocation = {
		.size = sizeof(allocation),
		.name = "temporaries",
		.bytes = given->size,
		.colour = given->colour,
	};
	const struct value *largest = NULL;
	char *name = NULL;
	int failed;

	for (size_t i = 0; i < given->n_slices; i++) {
		const struct value *value = value_of(program, given->slices[i]->buffer_id);

		largest = largest && largest->bytes >= value->bytes ? largest : value;
	}
	if (!program->traced[index]) {
		name = largest ? hlo_buffer_name(&program->names, largest->buffer) : NULL;
		allocation.name = name;
		allocation.flags = VRAMP_ALLOCATION_WHOLE_RUN;
		allocation.tag =
			dump_site(program->dump, "(%s)", lasting_kind(given) ?: "untraced");
		program->untraced += !lasting_kind(given) && given->size &&
				     (uint64_t)given->colour == program->dump->space;
	}
	failed = vramp_heap_add_allocation(program->dump->built, &allocation,
					   &program->in_heap[index]);
	free(name);
	return failed ? heap_failure(program->dump) : 0;
}

static int start_value(struct program *program, struct value *value, int64_t time)
{
	char *name = hlo_buffer_name(&program->names, value->buffer);
	struct vramp_heap_buffer buffer = {
		.size = sizeof(buffer),
		.name = name,
		.bytes = value->bytes,
		.offset = value->slice->offset,
		.tag = hlo_buffer_site(&program->names, value->buffer, program->dump),
		.allocation = program->in_heap[value->allocation],
	};
	int failed = vramp_heap_add_buffer(program->dump->built, &buffer, &value->started);

	free(name);
	if (failed)
		return heap_failure(program->dump);
	return dump_event(program->dump, value->root == value ? VRAMP_HEAP_ALLOC : VRAMP_HEAP_SHARE,
			  value->started, value->root->started, time);
}

/* A simulation that was split over several allocations is in the file once for each. */
static int play_trace(struct program *program, const Hlo__Trace *trace)
{
	bool first = true;

	for (size_t i = 0; i < trace->n_events; i++) {
		const Hlo__Event *event = trace->events[i];
		struct value *value = temporary_of(program, event->buffer_id);
		int status;

		if (!value)
			continue;
		if (first && value->started != NONE)
			return 0;
		program->played += first;
		first = false;
		if (event->kind != HLO__EVENT__KIND__FREE)
			status = start_value(program, value, (int64_t)i);
		else if (value->started != NONE)
			status = dump_event(program->dump, VRAMP_HEAP_FREE, value->started, 0,
					    (int64_t)i);
		else
			status = dump_failure(program->dump,
					      "buffer %" PRId64 " is freed before it is allocated",
					      event->buffer_id);
		if (status)
			return status;
	}
	return 0;
}

static void note_gaps(const struct program *program)
{
	struct dump *dump = program->dump;

	dump->partial = program->untraced || program->played > 1;
	if (program->untraced)
		dump_note(dump,
			  "%zu temporary allocations are in no heap trace, and count as live "
			  "throughout.",
			  program->untraced);
	if (program->played > 1)
		dump_note(
			dump,
			"XLA simulated %zu computations apart. They are played one after another, "
			"so the true peak may be higher.",
			program->played);
	if (program->resized)
		dump_note(dump, "%zu buffers count at their assigned size, not their logical one.",
			  program->resized);
}

static int read_assignment(struct dump *dump, const Hlo__Program *hlo)
{
	const Hlo__Assignment *assignment = hlo->assignment;
	struct program program = {
		.dump = dump,
		.assignment = assignment,
		.values = must(calloc(assignment->n_buffers + 1, sizeof(*program.values))),
		.traced = must(calloc(assignment->n_allocations + 1, sizeof(*program.traced))),
		.in_heap = must(calloc(assignment->n_allocations + 1, sizeof(*program.in_heap))),
	};
	int status;

	dump->space = dump->colour = dump->options->space;
	hlo_names_open(&program.names, hlo->module);
	status = survey(&program);
	for (uint32_t i = 0; !status && i < assignment->n_allocations; i++)
		status = add_allocation(&program, i);
	for (size_t i = 0; !status && i < assignment->n_traces; i++)
		status = play_trace(&program, assignment->traces[i]);
	note_gaps(&program);
	hlo_names_close(&program.names);
	free(program.values);
	free(program.traced);
	free(program.in_heap);
	return status;
}

/* Where the first field's own bytes start, or 0. */
static size_t after_length(const uint8_t *data, size_t bytes)
{
	for (size_t at = 1; at < min_u64(bytes, 6); at++) {
		if (data[at] < 0x80)
			return at + 1;
	}
	return 0;
}

/*
 * Protobuf has no magic number, and its first byte here is a newline. But a length and the tag of a
 * first field follow, and then control characters, which no text holds.
 */
static bool recognise(const struct input *input)
{
	size_t bytes;
	const uint8_t *data = (const uint8_t *)input_peek(input, &bytes);

	if ((*data != FIRST_FIELD && *data != ASSIGNMENT_FIELD) || !after_length(data, bytes))
		return false;
	for (size_t i = 0; i < min_u64(bytes, 4 * KIB); i++) {
		if (data[i] < ' ' && data[i] != '\t' && data[i] != '\n' && data[i] != '\r')
			return true;
	}
	return false;
}

/* `room` is what may still be taken, and is 0 after a refusal. Freeing gives none back. */
static void *allocate(void *room, size_t bytes)
{
	uint64_t *left = room;

	*left -= min_u64(*left, bytes);
	return *left ? must(malloc(bytes)) : NULL;
}

static void release(void *room, void *pointer)
{
	(void)room;
	free(pointer);
}

static int decode(struct dump *dump, const uint8_t *data, size_t bytes, Hlo__Program **hlo)
{
	uint64_t room = min_u64(MOST_DECODED_PER_BYTE * bytes + MIB, MOST_DECODED_BYTES);

	*hlo = hlo__program__unpack(&(ProtobufCAllocator){ allocate, release, &room }, bytes, data);
	if (!room)
		return dump_failure(dump,
				    "decoding it passes the limit of %d times its size, or of %s",
				    MOST_DECODED_PER_BYTE, format_size(MOST_DECODED_BYTES).text);
	if (!*hlo)
		return dump_failure(dump, "not an HloProto, or one that is cut short or damaged");
	if (!(*hlo)->assignment)
		return dump_failure(dump, "this HloProto has no buffer assignment: take the file "
					  "whose name ends in after_optimizations.hlo.pb");
	return 0;
}

static int read_program(struct dump *dump, struct input *input)
{
	Hlo__Program *hlo = NULL;
	uint8_t *data;
	size_t bytes;
	int status;

	if (input_limit(input, MOST_BYTES, "an HloProto"))
		return EXIT_FAILURE;
	data = input_read_rest(input, &bytes);
	status = data ? decode(dump, data, bytes, &hlo) : EXIT_FAILURE;
	free(data);
	if (!status)
		status = read_assignment(dump, hlo);
	if (hlo)
		hlo__program__free_unpacked(hlo, NULL);
	return status;
}

const struct dump_format xla_dump = {
	.name = "xla",
	.title = "XLA buffer assignment",
	.space_word = "colour",
	.site_word = "source",
	.taken_word = "allocated",
	.clock = CLOCK_ORDER,
	.recognise = recognise,
	.read = read_program,
};
