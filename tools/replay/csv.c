// SPDX-License-Identifier: MIT
/* A table with a column of keys, which are any text, and perhaps one of sizes. */
#include <ctype.h>
#include <inttypes.h>
#include <string.h>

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

/* The keys that are not numbers: how many, and the last. */
struct words {
	uint64_t count, line;
	bool ends_table; /* it is in the last row, and in no other */
	char last[65];
};

static void note_key(struct words *words, const struct rows *rows, bool is_new)
{
	const char *key = rows_text(rows, KEY);

	words->ends_table = false;
	if (isdigit((unsigned char)key[*key == '-']))
		return;
	words->ends_table = is_new;
	words->count++;
	words->line = rows->line;
	memcpy(words->last, key, min_u64(strlen(key) + 1, sizeof(words->last) - 1));
}

/* Any text is a key, so a wrong column, or a row of units or sums, would pass unseen. */
static int check_keys(struct reader *reader, const struct rows *rows, const struct words *words)
{
	uint64_t requests = reader->summary->requests;

	if (words->ends_table && requests > 2 && is_total(words->last))
		return line_failure(&reader->input, words->line,
				    "'%s' looks like a row of totals: delete it", words->last);
	if (words->count == 1 && requests > 2)
		notice("%s: line %" PRIu64 ": taking '%s' as a key, though all others are numbers",
		       reader->input.name, words->line, words->last);
	if (!reader->options->key_column && rows->width > 1U + !!rows->heading[SIZE] &&
	    reader_never_repeats(reader))
		notice("%s: no key in the column '%s' comes twice; --key-column chooses another",
		       reader->input.name, rows->heading[KEY]);
	return 0;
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
	struct words words = { 0 };
	struct rows rows;
	int status;

	columns[KEY].chosen = options->key_column;
	columns[SIZE].chosen = options->size_column;
	status = rows_open(&rows, &reader->input, columns, COLUMNS, options->header);
	if (status && !options->key_column)
		notice("--key-column and --size-column choose the columns by name or by number");
	reader->sized = rows.heading[SIZE] && !options->page_bytes;
	while (!status && rows_next(&rows)) {
		uint64_t pages = reader->summary->pages;

		status = read_row(reader, &rows);
		note_key(&words, &rows, reader->summary->pages > pages);
	}
	if (!status && !reader->input.failed)
		status = check_keys(reader, &rows, &words);
	rows_close(&rows);
	return status;
}

const struct format csv_format = {
	.name = "csv",
	.recognise = recognise,
	.read = read_rows,
};
