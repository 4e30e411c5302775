// SPDX-License-Identifier: MIT
/* Tells the formats apart, and holds what they share. */
#include "tools/peak/dump.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/numbers.h"
#include "tools/fallbacks.h"
#include "tools/json.h"

/* In the order in which they are tried. The last takes any text. */
static const struct dump_format *const formats[] = { &recording_dump, &torch_dump, &xla_dump,
						     &graph_dump, &table_dump };

static const struct {
	const char *magic, *what;
} foreign[] = {
	{ "\x1f\x8b", "compressed with gzip: pipe it through zcat, and name - as the file" },
	{ "\x28\xb5\x2f\xfd",
	  "compressed with zstd: pipe it through zstdcat, and name - as the file" },
	{ "PK\x03\x04", "a zip archive, such as torch.save() writes; a snapshot comes from "
			"torch.cuda.memory._dump_snapshot()" },
	{ "HloModule ", "HLO as text, which has no buffers: dump it with --xla_dump_hlo_as_proto" },
	{ "BufferAssignment:", "XLA's text report: dump the module with --xla_dump_hlo_as_proto" },
	{ "(dp", "a pickle of protocol 0: save it with protocol 2 or later" },
	{ "GGUF", "a GGUF model, with no history of memory: see `vramp stream --trace`" },
};

static int choose_format(struct dump *dump, struct input *input)
{
	size_t bytes;
	const char *start = input_peek(input, &bytes);
	const char *asked = dump->options->space_word;
	bool is_text = false;

	for (size_t i = 0; i < ARRAY_SIZE(foreign); i++) {
		if (!strncmp(start, foreign[i].magic, strlen(foreign[i].magic)))
			return failure("%s is %s", input->name, foreign[i].what);
	}
	for (size_t i = 0; !dump->format; i++) {
		if (formats[i]->text && !is_text && input_expect_text(input))
			return failure("expected a vramp trace, a PyTorch memory snapshot, an XLA "
				       "HloProto, a graph or a table of buffers");
		is_text = formats[i]->text;
		if (!formats[i]->recognise || formats[i]->recognise(input))
			dump->format = formats[i];
	}
	if (asked && strcmp(asked, dump->format->space_word) != 0)
		return usage_error("--%s does not apply to %s, which takes --%s", asked,
				   input->name, dump->format->space_word);
	if (dump->options->has_budget && dump->format != &graph_dump)
		return usage_error("--budget is for a graph, and %s is not one", input->name);
	return 0;
}

int dump_read(struct dump *dump, const struct dump_options *options)
{
	struct input input;
	int status = input_open(&input, options->path);

	*dump = (struct dump){ .options = options, .name = input.name, .notes = json_array() };
	if (!status && vramp_heap_create(&dump->built))
		status = library_failure();
	dump->heap = dump->built;
	if (!status)
		status = choose_format(dump, &input);
	if (!status)
		status = dump->format->read(dump, &input);
	input_close(&input);
	return status;
}

void dump_close(struct dump *dump)
{
	for (size_t i = 0; i < dump->sites.count; i++) {
		free(dump->sites.at[i].name);
		free(dump->sites.at[i].stack);
	}
	free(dump->sites.at);
	free(dump->reserved.at);
	free(dump->shortages.at);
	numbering_free(&dump->site_numbers);
	numbering_free(&dump->stacks);
	json_decref(dump->notes);
	json_decref(dump->activity);
	vramp_heap_close(dump->built);
	vramp_plan_close(dump->plan);
}

json_t *dump_space_json(const struct dump *dump)
{
	return dump->format == &recording_dump ? json_string(tier_name(dump->space))
					       : json_u64(dump->space);
}

struct figure dump_space_title(const struct dump *dump)
{
	struct figure title;

	if (dump->format == &recording_dump)
		snprintf(title.text, sizeof(title.text), "%s tier", tier_name(dump->space));
	else
		snprintf(title.text, sizeof(title.text), "%s %" PRIu64, dump->format->space_word,
			 dump->space);
	return title;
}

struct vramp_heap_buffer dump_buffer(const struct dump *dump, uint32_t index)
{
	struct vramp_heap_buffer buffer = { .size = sizeof(buffer) };

	vramp_heap_buffer(dump->heap, index, &buffer);
	return buffer;
}

const char *dump_buffer_name(const struct dump *dump, const struct vramp_heap_buffer *buffer)
{
	if (buffer->name)
		return buffer->name;
	return dump->sites.count ? dump->sites.at[buffer->tag].name : "(unnamed)";
}

void dump_note(struct dump *dump, const char *format, ...)
{
	va_list arguments;
	char *text;

	va_start(arguments, format);
	text = must_vformat(format, arguments);
	va_end(arguments);
	json_array_append_new(dump->notes, json_text(text));
	free(text);
}

uint32_t dump_site(struct dump *dump, const char *format, ...)
{
	va_list arguments;
	uint32_t site;
	char *name;

	va_start(arguments, format);
	name = must_vformat(format, arguments);
	va_end(arguments);
	site = number_of(&dump->site_numbers, vramp_key_from(name, strlen(name)));
	if (site == dump->sites.count)
		*list_add(dump->sites) = (struct site){ .name = name };
	else
		free(name);
	return site;
}

int dump_event(struct dump *dump, enum vramp_heap_action action, uint32_t buffer, uint32_t with,
	       int64_t time)
{
	struct vramp_heap_event event = { sizeof(event), action, buffer, with, time };

	return vramp_heap_record(dump->built, &event) ? heap_failure(dump) : 0;
}

uint32_t dump_position(const struct dump *dump)
{
	struct vramp_heap_info info = { .size = sizeof(info) };

	vramp_heap_info(dump->heap, &info);
	return info.events;
}
