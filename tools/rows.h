/* SPDX-License-Identifier: MIT */
/*
 * Reads a table of text row by row, in constant memory. This is the one place that finds a table's
 * header and its separator. The header is found by the names that the caller knows, and shows what
 * separates the cells. Titles above it, blank rows and ruled lines are skipped. A row of data above
 * it, as sorting leaves one, is an error.
 *
 *	status = rows_open(&rows, &input, columns, ARRAY_SIZE(columns), HEADER_BY_CONTENT);
 *	while (!status && rows_next(&rows))
 *		status = rows_integer(&rows, SIZE, &size);
 *	rows_close(&rows);
 *	return input.failed ? EXIT_FAILURE : status;
 */
#ifndef TOOLS_ROWS_H
#define TOOLS_ROWS_H

#include "tools/cells.h"
#include "tools/input.h"
#include "tools/integer.h"

#define ROWS_MAX_COLUMNS 16 /* that a caller knows; the file may have more */
#define ROWS_MAX_NAMES 7
#define ROWS_MAX_TITLES 1000 /* lines above the header, besides comments and blank ones */

/* One character in UTF-8, "::" or a kind of spaces. */
struct separator {
	char text[4];
};

struct column {
	/* "object_id" matches "Object ID", "objectId" and so on. */
	const char *names[ROWS_MAX_NAMES];
	bool required;
	/* The user's, in place of the names: a heading, or else a number from 1. Or NULL. */
	const char *chosen;
};

/* Of a table whose columns are chosen by number. */
enum header_choice {
	HEADER_BY_CONTENT,
	HEADER_PRESENT,
	HEADER_ABSENT,
};

struct rows {
	/*
	 * If set before the first rows_next(), takes the text after the '#' of each comment line,
	 * above the header too, and returns 0 or EXIT_FAILURE. Otherwise comments are skipped,
	 * except that a line with all of a row's cells is a row.
	 */
	int (*comment)(void *context, char *text);
	void *context;
	/*
	 * If set before the first rows_next(), the header's other columns get a warning. Otherwise
	 * only those do that resemble a column that is missing.
	 */
	bool warn_of_others;

	uint64_t line; /* on which the current row starts */
	/* For each of the caller's columns: which of its names the header has, or NULL. */
	const char *heading[ROWS_MAX_COLUMNS];

	struct input *input;
	const struct column *columns;
	size_t column_count;
	struct separator separators[64]; /* that the table may have, the likeliest first */
	size_t separator_count;
	const char *separator;
	uint64_t top_lines; /* the titles, and the header if there is one */
	size_t skipped;	    /* titles that might have been rows */
	bool headed;
	char *header; /* as the cells' text */
	size_t header_bytes;
	size_t place[ROWS_MAX_COLUMNS];
	size_t width;
	struct cells cells;
};

/* Which of the column's names the cell is, or NULL. */
const char *column_name(const struct column *column, const char *cell);

/* It is what a spreadsheet calls a row of sums. */
bool is_total(const char *cell);
/* It starts with '#', but not as a spreadsheet's error does. */
bool rows_is_comment(const char *line);
/* A line such as |---|:--:| or +-----+, Markdown's fence, or psql's "(7 rows)". */
bool rows_is_rule(const char *line, size_t length);

/*
 * These three go by input_peek(), and take and print nothing. The first gives the number of cells
 * in the first row that names every required column, and its line; or 0.
 */
size_t rows_header_width(struct input *input, const struct column *columns, size_t count,
			 uint64_t *line);
bool rows_have_header(struct input *input, const struct column *columns, size_t count);
/* What divides most of the first lines into equally many cells, or "". */
struct separator rows_find_separator(struct input *input);

/*
 * Call input_expect_text() first, and rows_close() whatever this returns: 0, or EXIT_FAILURE
 * after saying what is missing or ambiguous. The columns must outlast the rows.
 */
int rows_open(struct rows *rows, struct input *input, const struct column *columns, size_t count,
	      enum header_choice choice);
void rows_close(struct rows *rows);

/* False at the end, or on a failure, which sets the input's `failed`. */
bool rows_next(struct rows *rows);

/* The current row's cell in one of the caller's columns; "" if the file lacks that column. */
const char *rows_text(const struct rows *rows, size_t column);

/* Returns 0, or EXIT_FAILURE after naming the line, the column and the cell. */
int rows_integer(const struct rows *rows, size_t column, int64_t *value);

#define row_failure(rows, ...) line_failure((rows)->input, (rows)->line, __VA_ARGS__)

#endif
