// SPDX-License-Identifier: MIT
#include <inttypes.h>
#include <string.h>
#include <strings.h>
#include <vramp/page.h>

#include "base/numbers.h"
#include "tools/replay/format.h"
#include "tools/rows.h"

/* So many requests with no page twice are suspect. */
#define LEAST_SUSPECT 4

/* Of each kind, binary and text, the first that recognises a trace reads it. */
static const struct format *const formats[] = {
	&vramp_format, &oracle_general_format, &mooncake_format, &route_format, &csv_format,
	&ids_format,   &names_format,
};

const struct format *format_named(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
		if (!strcasecmp(formats[i]->name, name))
			return formats[i];
	}
	return NULL;
}

/* As a spreadsheet shows a long number: 1.23457E+15. */
static bool is_rounded(const char *text)
{
	const char *whole = text;
	int64_t exact;

	text += *text == '-';
	if (*text < '1' || *text > '9')
		return false;
	text++;
	if (*text == '.' || *text == ',')
		text += 1 + strspn(text + 1, "0123456789");
	return !strncasecmp(text, "e+", 2) && text[2] &&
	       !text[2 + strspn(text + 2, "0123456789")] && parse_integer(whole, &exact);
}

int reader_text_key(struct reader *reader, uint64_t line, const char *text, struct vramp_key *key)
{
	if (!*text)
		return line_failure(&reader->input, line, "the key is empty");
	if (is_rounded(text))
		return line_failure(&reader->input, line,
				    "the key '%.64s' has an exponent, so digits may have been "
				    "lost: write it in full",
				    text);
	*key = vramp_key_from(text, strlen(text));
	return 0;
}

int reader_size(struct reader *reader, uint64_t line, const char *what, const char *text,
		uint64_t *bytes)
{
	int64_t value = 0;
	const char *fault = parse_integer(text, &value);

	if (!fault && value < 0)
		fault = "is negative";
	if (fault)
		return line_failure(&reader->input, line, "%s '%.64s' %s", what, text, fault);
	if ((uint64_t)value > VRAMP_PAGE_MAX_BYTES)
		return line_failure(&reader->input, line,
				    "%s '%.64s' is above the limit of %" PRIu64 " GiB for a page",
				    what, text, VRAMP_PAGE_MAX_BYTES / GIB);
	*bytes = value;
	return 0;
}

bool reader_never_repeats(const struct reader *reader)
{
	const struct trace_summary *summary = reader->summary;

	return summary->requests == summary->pages && summary->requests >= LEAST_SUSPECT;
}

static uint64_t padded(uint64_t bytes)
{
	return align_up(max_u64(bytes, 1), VRAMP_PAGE_ALIGNMENT);
}

static uint64_t common_divisor(uint64_t a, uint64_t b)
{
	while (b) {
		uint64_t rest = a % b;

		a = b;
		b = rest;
	}
	return a;
}

static int count_size(struct reader *reader, uint32_t page, uint64_t bytes)
{
	struct trace_summary *summary = reader->summary;
	uint64_t *largest = &reader->numbering.keys[page].bytes;

	if (page == summary->pages) {
		summary->pages++;
		summary->padded_bytes += padded(0);
	} else if (bytes == *largest) {
		return 0;
	}
	summary->smallest = min_u64(summary->smallest, padded(bytes));
	summary->largest = max_u64(summary->largest, padded(bytes));
	summary->common_divisor = common_divisor(padded(bytes), summary->common_divisor);
	if (bytes > *largest) {
		summary->bytes += bytes - *largest;
		summary->padded_bytes += padded(bytes) - padded(*largest);
		*largest = bytes;
	}
	if (summary->pages > VRAMP_REPLAY_MAX_PAGES || summary->padded_bytes > INT64_MAX)
		return failure("%s passes the limit of %" PRIu32 " distinct pages, or of 8 EiB",
			       summary->name, VRAMP_REPLAY_MAX_PAGES);
	return 0;
}

static int flush(struct reader *reader)
{
	struct trace_summary *summary = reader->summary;
	size_t count = reader->batched;

	summary->sized = reader->sized || reader->options->page_bytes;
	if (!summary->sized && reader->options->needs_sizes)
		return usage_error("%s gives no sizes, and --budget is in bytes: add --page-size "
				   "SIZE%s, or use --budget-pages",
				   summary->name,
				   strcmp(summary->format, "csv") ? "" : " or --size-column NAME");
	reader->batched = 0;
	return reader->take(reader->context, reader->batch, count);
}

int reader_request(struct reader *reader, struct vramp_key key, uint64_t bytes, bool chained)
{
	struct vramp_request *request = &reader->batch[reader->batched++];
	int status;

	*request = (struct vramp_request){
		.page = number_of(&reader->numbering, key),
		.bytes = reader->options->page_bytes ? reader->options->page_bytes : bytes,
	};
	if (chained && !reader->options->no_hints && reader->last_page != request->page) {
		request->flags = VRAMP_REQUEST_PARENT;
		request->parent = reader->last_page;
	}
	reader->last_page = request->page;
	reader->summary->requests++;
	status = count_size(reader, request->page, request->bytes);
	return !status && reader->batched == BATCH_REQUESTS ? flush(reader) : status;
}

int reader_forget(struct reader *reader, struct vramp_key key)
{
	uint32_t page;

	if (!number_if_known(&reader->numbering, key, &page))
		return 0;
	reader->batch[reader->batched++] =
		(struct vramp_request){ .page = page, .flags = VRAMP_REQUEST_FORGET };
	return reader->batched == BATCH_REQUESTS ? flush(reader) : 0;
}

static const struct format *recognise(struct reader *reader, bool binary)
{
	const struct format *named = reader->options->format;

	if (named)
		return named->binary == binary ? named : NULL;
	for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
		if (formats[i]->binary == binary && formats[i]->recognise(reader))
			return formats[i];
	}
	return NULL;
}

/* Public traces come compressed, so say what to do with one. */
static int refuse_compressed(const struct input *input)
{
	static const struct {
		const char *magic, *tool;
	} kinds[] = { { "\x28\xb5\x2f\xfd", "zstdcat" },
		      { "\x1f\x8b", "zcat" },
		      { "\xfd\x37zXZ", "xzcat" } };
	size_t bytes;
	const char *start = input_peek(input, &bytes);

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		if (!strncmp(start, kinds[i].magic, strlen(kinds[i].magic)))
			return failure("%s is compressed: use %s FILE | vramp replay - ...",
				       input->name, kinds[i].tool);
	}
	return 0;
}

static int read_input(struct reader *reader)
{
	const struct reader_options *options = reader->options;
	const struct format *format = recognise(reader, true);
	const char *name = reader->input.name;
	int status;

	if (!format) {
		if (refuse_compressed(&reader->input) || input_expect_text(&reader->input))
			return EXIT_FAILURE;
		format = recognise(reader, false);
	}
	if (options->phase != PHASE_ALL && format != &route_format)
		return usage_error("--phase is for the format route, and %s has the format %s",
				   name, format->name);
	if ((options->key_column || options->size_column) && format != &csv_format)
		return usage_error("%s has the format %s, which has no columns to choose", name,
				   format->name);
	if (options->header != HEADER_BY_CONTENT && !options->key_column)
		return usage_error("--header and --no-header go with --key-column");
	reader->summary->name = name;
	reader->summary->format = format->name;

	status = format->read(reader);
	if (status || reader->input.failed)
		return status ? status : EXIT_FAILURE;
	if (!reader->summary->pages)
		return failure("%s is empty: it holds no requests%s", name,
			       options->phase == PHASE_ALL ? "" : " of that phase");
	return flush(reader);
}

int read_trace(const struct reader_options *options, batch_fn take, void *context,
	       struct trace_summary *summary)
{
	struct reader reader = {
		.options = options,
		.summary = summary,
		.batch = must(calloc(BATCH_REQUESTS, sizeof(*reader.batch))),
		.take = take,
		.context = context,
	};
	int status = input_open(&reader.input, options->path);

	*summary = (struct trace_summary){ .smallest = UINT64_MAX };
	if (!status)
		status = read_input(&reader);
	input_close(&reader.input);
	numbering_free(&reader.numbering);
	free(reader.batch);
	return status;
}
