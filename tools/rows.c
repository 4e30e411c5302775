// SPDX-License-Identifier: MIT
#include "tools/rows.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/numbers.h"

#define MOST_WARNINGS 8

bool is_total(const char *cell)
{
	static const struct column totals = { .names = { "total", "totals", "total:", "grand total",
							 "sum", "sum:" } };

	return column_name(&totals, cell);
}

bool rows_is_comment(const char *line)
{
	static const char *const errors[] = { "#DIV/0!", "#N/A",  "#NAME?", "#NULL!",
					      "#NUM!",	 "#REF!", "#VALUE!" };

	for (size_t i = 0; *line == '#' && i < ARRAY_SIZE(errors); i++) {
		if (!strncmp(line, errors[i], strlen(errors[i])))
			return false;
	}
	return *line == '#';
}

bool rows_is_rule(const char *line, size_t length)
{
	int footer = 0;

	if (*line == '(')
		sscanf(line, "(%*[0-9] row%*[s)]%n", &footer);
	if ((footer && (size_t)footer == length) || !strncmp(line, "```", 3))
		return true;
	return strspn(line, "-=+:|,; \t") >= length &&
	       (memmem(line, length, "---", 3) || memmem(line, length, "===", 3) ||
		memmem(line, length, "-|", 2) || memmem(line, length, "|:-", 3));
}

void rows_close(struct rows *rows)
{
	cells_close(&rows->cells);
	free(rows->header);
}

/* Reads on while a quoted cell is open. */
static int finish_row(struct rows *rows, size_t bytes)
{
	while (!rows->cells.complete) {
		size_t length;
		const char *line = input_line(rows->input, &length);

		if (rows->input->failed)
			return EXIT_FAILURE;
		if (!line)
			return row_failure(rows, "a quote is never closed");
		bytes += length + 1;
		if (bytes > INPUT_LINE_MAX)
			return row_failure(rows, "a quote is still open at the limit of %d bytes",
					   INPUT_LINE_MAX);
		cells_add_line(&rows->cells, line, length);
	}
	return 0;
}

static bool has_width(const struct rows *rows)
{
	return rows->cells.count >= rows->width && rows->cells.filled <= rows->width;
}

/* "Size (KB)" is no column 'size', but its user would think that it is read. */
static bool deserves_warning(const struct rows *rows, size_t cell)
{
	bool resembles = rows->warn_of_others;

	for (size_t i = 0; i < rows->column_count; i++) {
		const char *const *names = rows->columns[i].names;

		if (rows->heading[i] && rows->place[i] == cell)
			return false;
		for (size_t name = 0; !rows->heading[i] && name < ROWS_MAX_NAMES && names[name];
		     name++)
			resembles |= !!strcasestr(cells_at(&rows->cells, cell), names[name]);
	}
	return resembles;
}

static void take_header(struct rows *rows)
{
	size_t count = 0;

	rows->header_bytes = rows->cells.text_bytes;
	rows->header =
		memcpy(must(malloc(rows->header_bytes + 1)), rows->cells.text, rows->header_bytes);
	for (size_t cell = 0; cell < rows->cells.filled; cell++) {
		const char *name = cells_at(&rows->cells, cell);

		if (*name && deserves_warning(rows, cell) && count++ < MOST_WARNINGS)
			notice("%s: ignoring the unknown column '%.64s'", rows->input->name, name);
	}
	if (count > MOST_WARNINGS)
		notice("%s: ignoring more unknown columns", rows->input->name);
}

/* A title may pair a word with a number, but seldom has two where the table has its own. */
static void check_title(struct rows *rows, const char *line)
{
	bool like_a_row = has_width(rows) && rows->width > 1 && rows->cells.filled == rows->width;
	size_t numbers = 0;
	int64_t value;

	for (size_t column = 0; has_width(rows) && column < rows->column_count; column++)
		numbers += !parse_integer(rows_text(rows, column), &value);
	if (rows->headed && numbers >= 2)
		input_complain(rows->input, rows->line,
			       "this row lies above the header, which is on line %" PRIu64
			       ": move the header to the top",
			       rows->top_lines);
	else if (rows->cells.filled && (like_a_row || !rows->headed) &&
		 rows->skipped++ < MOST_WARNINGS)
		notice("%s: line %" PRIu64 ": skipping '%.64s' as a title", rows->input->name,
		       rows->line, line);
}

static void take_top_line(struct rows *rows, const char *line, size_t length)
{
	bool comment = rows_is_comment(line);

	cells_split(&rows->cells, rows->separator, line + comment, length - comment);
	if (rows->headed && rows->line == rows->top_lines)
		take_header(rows);
	else if (comment ? !rows->headed && cells_numbers(&rows->cells) && has_width(rows)
			 : !rows_is_rule(line, length))
		check_title(rows, line);
}

static bool check_row(struct rows *rows)
{
	const struct cells *cells = &rows->cells;

	if (!has_width(rows))
		input_complain(rows->input, rows->line,
			       "the %s has %zu cells, and this row has %zu",
			       rows->headed ? "header" : "table", rows->width, cells->count);
	else if (rows->width > 1 && cells->text_bytes == rows->header_bytes &&
		 !memcmp(cells->text, rows->header, rows->header_bytes))
		input_complain(rows->input, rows->line,
			       "this row repeats the header on line %" PRIu64 ": delete it",
			       rows->top_lines);
	return !rows->input->failed;
}

/* Markdown's rule may be as short as "| - |", but only under the header. */
static bool is_ruled(const struct rows *rows, const char *line, size_t length)
{
	if (*rows->separator == '|' && rows->headed && rows->line == rows->top_lines + 1)
		return strspn(line, "-=+:| ") == length;
	return rows_is_rule(line, length);
}

bool rows_next(struct rows *rows)
{
	struct input *input = rows->input;
	size_t length;
	char *line;

	while ((line = input_line(input, &length))) {
		bool comment = rows_is_comment(line), top = input->line <= rows->top_lines;

		rows->line = input->line;
		if (top)
			take_top_line(rows, line, length);
		if (comment && rows->comment && rows->comment(rows->context, line + 1))
			input->failed = true;
		if (top || (comment && rows->comment) || is_ruled(rows, line, length))
			continue;
		cells_split(&rows->cells, rows->separator, line, length);
		if (comment && (*rows->separator == ' ' || !rows->cells.complete ||
				!has_width(rows) || rows->width == 1))
			continue;
		if (!finish_row(rows, length) && rows->cells.filled && check_row(rows))
			return true;
	}
	return false;
}

const char *rows_text(const struct rows *rows, size_t column)
{
	return rows->heading[column] ? cells_at(&rows->cells, rows->place[column]) : "";
}

int rows_integer(const struct rows *rows, size_t column, int64_t *value)
{
	const char *cell = rows_text(rows, column);
	const char *fault = parse_integer(cell, value);

	if (fault)
		return row_failure(rows, "%s '%.64s' %s", rows->heading[column], cell, fault);
	return 0;
}
