// SPDX-License-Identifier: MIT
/*
 * Expert routing, as BigMoeOnEdge writes it: a row for each expert that a token was sent to. A
 * comment "# layer=3 expert_bytes=3059712" gives the size of a layer's experts. The column of that
 * name is what the recording engine read, 0 on its own hits, so it only stands in for the comment.
 */
#include <inttypes.h>
#include <string.h>

#include "base/numbers.h"
#include "tools/replay/format.h"
#include "tools/rows.h"

#define MOST_LAYERS 65536
#define WORD_SEPARATORS " \t,;\""

enum {
	LAYER,
	EXPERT,
	PHASE,
	BYTES
};

static const struct column columns[] = {
	[LAYER] = { { "layer", "layer_id" }, .required = true },
	[EXPERT] = { { "expert", "expert_id" }, .required = true },
	[PHASE] = { { "phase" }, .required = false },
	[BYTES] = { { "expert_bytes", "expert_size", "size", "bytes" }, .required = false },
};

struct route {
	struct reader *reader;
	struct rows rows;
	uint64_t sizes[MOST_LAYERS]; /* 0 until known */
};

static bool recognise(struct reader *reader)
{
	static const struct column key = { { "key" }, .required = true };

	return !reader->options->key_column && !reader->options->size_column &&
	       rows_have_header(&reader->input, columns, ARRAY_SIZE(columns)) &&
	       !rows_have_header(&reader->input, &key, 1);
}

static int parse_layer(struct route *route, const char *text, int64_t *layer)
{
	if (parse_integer(text, layer) || *layer < 0 || *layer >= MOST_LAYERS)
		return row_failure(&route->rows, "layer '%.64s' is not a whole number from 0 to %d",
				   text, MOST_LAYERS - 1);
	return 0;
}

static int read_comment(void *context, char *text)
{
	const char *layer_text = NULL, *bytes_text = NULL;
	struct route *route = context;
	int64_t layer;

	while (text) {
		char *value = strsep(&text, WORD_SEPARATORS);
		const char *name = strsep(&value, "=");

		if (!strcmp(name, "layer"))
			layer_text = value;
		else if (!strcmp(name, "expert_bytes"))
			bytes_text = value;
	}
	if (!layer_text || !bytes_text)
		return 0;
	if (parse_layer(route, layer_text, &layer))
		return EXIT_FAILURE;
	route->reader->sized = true;
	return reader_size(route->reader, route->rows.line, "expert_bytes", bytes_text,
			   &route->sizes[layer]);
}

static int find_size(struct route *route, int64_t layer)
{
	struct reader *reader = route->reader;
	struct rows *rows = &route->rows;

	if (route->sizes[layer] || !reader->sized || reader->options->page_bytes)
		return 0;
	if (rows->heading[BYTES] && reader_size(reader, rows->line, rows->heading[BYTES],
						rows_text(rows, BYTES), &route->sizes[layer]))
		return EXIT_FAILURE;
	if (!route->sizes[layer])
		return row_failure(rows,
				   "the size of this layer's experts is unknown: add a line "
				   "'# layer=%" PRId64 " expert_bytes=N' above, or use --page-size",
				   layer);
	return 0;
}

static int read_row(struct route *route)
{
	enum phase wanted = route->reader->options->phase;
	struct rows *rows = &route->rows;
	int64_t layer, expert, phase;

	if (parse_layer(route, rows_text(rows, LAYER), &layer) ||
	    rows_integer(rows, EXPERT, &expert) || find_size(route, layer))
		return EXIT_FAILURE;
	if (expert < 0)
		return row_failure(rows, "expert %" PRId64 " is negative", expert);
	if (wanted != PHASE_ALL) {
		if (rows_integer(rows, PHASE, &phase))
			return EXIT_FAILURE;
		if (phase != wanted)
			return 0;
	}
	return reader_request(route->reader, (struct vramp_key){ layer, expert },
			      route->sizes[layer], false);
}

static int read_rows(struct reader *reader)
{
	struct route *route = must(calloc(1, sizeof(*route)));
	struct rows *rows = &route->rows;
	int status =
		rows_open(rows, &reader->input, columns, ARRAY_SIZE(columns), HEADER_BY_CONTENT);

	route->reader = reader;
	rows->comment = read_comment;
	rows->context = route;
	reader->sized = rows->heading[BYTES];
	if (!status && reader->options->phase != PHASE_ALL && !rows->heading[PHASE])
		status = failure("%s has no column 'phase' for --phase", reader->input.name);
	while (!status && rows_next(rows))
		status = read_row(route);
	rows_close(rows);
	free(route);
	return status;
}

const struct format route_format = {
	.name = "route",
	.recognise = recognise,
	.read = read_rows,
};
