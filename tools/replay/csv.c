// SPDX-License-Identifier: MIT
/* A table with a column of keys, which are any text, and perhaps one of sizes. */
#include "base/numbers.h"
#include "tools/replay/format.h"
#include "tools/rows.h"

enum {
	KEY,
	SIZE,
	COLUMNS
};

/* The first of these that the header has holds the keys: beside a key, an id numbers the rows. */
static const struct column key_columns[] = {
	{ { "key" }, .required = true },
	{ { "obj_id", "object_id", "page", "page_id", "block", "block_id" }, .required = true },
	{ { "id", "lbn", "lba" }, .required = true },
};

static const struct column size_column = {
	.names = { "size", "bytes", "obj_size", "object_size", "size_bytes", "size_in_bytes",
		   "nbytes" },
};

bool is_key_heading(const char *text)
{
	for (size_t i = 0; i < ARRAY_SIZE(key_columns); i++) {
		if (column_name(&key_columns[i], text))
			return true;
	}
	return false;
}

static const struct column *find_key_column(struct input *input)
{
	uint64_t lone_heading = 0, line;

	for (size_t i = 0; i < ARRAY_SIZE(key_columns); i++) {
		size_t width = rows_header_width(input, &key_columns[i], 1, &line);

		/* "Object ID" heads a list, and is not two columns. */
		if (width > 1 && line != lone_heading)
			return &key_columns[i];
		/* With one column, the "header" may be a name far down a list of names. */
		if (width == 1)
			lone_heading = line;
	}
	return NULL;
}

static bool recognise(struct reader *reader)
{
	return reader->options->key_column || reader->options->size_column ||
	       find_key_column(&reader->input);
}

static int read_row(struct reader *reader, const struct rows *rows)
{
	struct vramp_key key;
	uint64_t bytes = 0;

	if (reader_text_key(reader, rows->line, rows_text(rows, KEY), &key))
		return EXIT_FAILURE;
	if (reader->sized &&
	    reader_size(reader, rows->line, rows->heading[SIZE], rows_text(rows, SIZE), &bytes))
		return EXIT_FAILURE;
	return reader_request(reader, key, bytes, false);
}

static int read_rows(struct reader *reader)
{
	const struct reader_options *options = reader->options;
	const struct column *key = find_key_column(&reader->input);
	struct column columns[COLUMNS] = { key ? *key : key_columns[0], size_column };
	struct rows rows;
	int status;

	columns[KEY].chosen = options->key_column;
	columns[SIZE].chosen = options->size_column;
	status = rows_open(&rows, &reader->input, columns, COLUMNS, options->header);
	if (status && !options->key_column)
		notice("--key-column and --size-column choose the columns by name or by number");
	reader->sized = rows.heading[SIZE] && !options->page_bytes;
	while (!status && rows_next(&rows))
		status = read_row(reader, &rows);
	rows_close(&rows);
	return status;
}

const struct format csv_format = {
	.name = "csv",
	.recognise = recognise,
	.read = read_rows,
};
