/* SPDX-License-Identifier: MIT */
/*
 * Reads a table of text row by row, in constant memory. The header row is found by the names that
 * the caller knows, and shows whether commas, semicolons or tabs separate the cells. Titles above
 * it and blank rows are skipped, and spaces around a cell are dropped. A row of data above it, as
 * sorting leaves one, is an error.
 *
 *	status = rows_open(&rows, &input, columns, ARRAY_SIZE(columns));
 *	while (!status && rows_next(&rows))
 *		status = rows_integer(&rows, SIZE, &size);
 *	rows_close(&rows);
 *	return input.failed ? EXIT_FAILURE : status;
 */
#ifndef TOOLS_ROWS_H
#define TOOLS_ROWS_H

#include <csv.h>

#include "tools/input.h"

#define ROWS_MAX_COLUMNS 16 /* that a caller knows; the file may have more */
#define ROWS_MAX_NAMES 6
#define ROWS_MAX_TITLES 1000 /* lines above the header, besides comments and blank ones */

struct column {
	const char *names[ROWS_MAX_NAMES]; /* matched in any letter case */
	bool required;
};

struct rows {
	/*
	 * If set before the first rows_next(), takes the text after the '#' of each comment line,
	 * above the header too, and returns 0 or EXIT_FAILURE. Otherwise comments are skipped,
	 * except that a line with all of a row's cells is a row.
	 */
	int (*comment)(void *context, char *text);
	void *context;
	/* If set before the first rows_next(), the header's other columns get a warning. */
	bool warn_of_others;

	uint64_t line; /* on which the current row starts */
	/* For each of the caller's columns: which of its names the header has, or NULL. */
	const char *heading[ROWS_MAX_COLUMNS];

	struct input *input;
	uint64_t header_line;
	size_t place[ROWS_MAX_COLUMNS];
	size_t width;

	struct csv_parser parser;
	char *text;    /* the row's cells, each ending in NUL */
	size_t *cells; /* where each starts */
	size_t text_bytes, cell_count;
	size_t filled; /* the cells up to the last that is not empty */
	bool complete;
};

/* Which of the column's names the cell is, or NULL. */
const char *column_name(const struct column *column, const char *cell);

/*
 * The number of cells in the first row in view of input_peek() that names every required column,
 * or 0. Takes and prints nothing.
 */
size_t rows_header_width(struct input *input, const struct column *columns, size_t count);

static inline bool rows_have_header(struct input *input, const struct column *columns, size_t count)
{
	return rows_header_width(input, columns, count);
}

/*
 * Call input_expect_text() first, and rows_close() whatever this returns: 0, or EXIT_FAILURE
 * after naming the column that is missing or doubled.
 */
int rows_open(struct rows *rows, struct input *input, const struct column *columns, size_t count);
void rows_close(struct rows *rows);

/* False at the end, or on a failure, which sets the input's `failed`. */
bool rows_next(struct rows *rows);

/* The current row's cell in one of the caller's columns; "" if the file lacks that column. */
const char *rows_text(const struct rows *rows, size_t column);

/* Returns 0, or EXIT_FAILURE after naming the line, the column and the cell. */
int rows_integer(const struct rows *rows, size_t column, int64_t *value);

/*
 * Digits with an optional sign, with the ".0" that data frames add, or with an exponent that loses
 * none. Returns NULL, or what is wrong as the rest of a sentence: "is not a whole number".
 */
const char *parse_integer(const char *text, int64_t *value);

#define row_failure(rows, ...) line_failure((rows)->input, (rows)->line, __VA_ARGS__)

#endif
