// SPDX-License-Identifier: MIT
#include "tools/cells.h"

#include <ctype.h>
#include <string.h>

#include "base/numbers.h"
#include "tools/command.h"
#include "tools/integer.h"

static void take_cell(void *cell, size_t bytes, void *context)
{
	struct cells *cells = context;
	const char *text = cell;

	/* libcsv trims only what is outside quotes. */
	while (bytes && text[bytes - 1] == ' ')
		bytes--;
	for (; bytes && *text == ' '; bytes--)
		text++;
	cells->starts[cells->count++] = cells->text_bytes;
	if (bytes) {
		memcpy(cells->text + cells->text_bytes, text, bytes);
		cells->filled = cells->count;
	}
	cells->text[cells->text_bytes + bytes] = '\0';
	cells->text_bytes += bytes + 1;
}

static void end_row(int terminator, void *context)
{
	(void)terminator;
	((struct cells *)context)->complete = true;
}

void cells_init(struct cells *cells, size_t most_bytes)
{
	/* A row of nothing but separators has this many cells, and as many NULs. */
	size_t capacity = most_bytes + 2;

	*cells = (struct cells){
		.text = must(malloc(capacity)),
		.starts = must(malloc(capacity * sizeof(*cells->starts))),
	};
	csv_init(&cells->parser, CSV_REPALL_NL);
	csv_set_blk_size(&cells->parser, capacity);
}

void cells_close(struct cells *cells)
{
	csv_free(&cells->parser);
	free(cells->text);
	free(cells->starts);
}

static void parse(struct cells *cells, const char *text, size_t length)
{
	/* Outside its strict mode libcsv fails only for want of memory. */
	if (csv_parse(&cells->parser, text, length, take_cell, end_row, cells) != length)
		must(NULL);
}

/* libcsv takes a separator of one byte, so any other is handed to it as a tab. */
static bool is_one_byte(const char *separator)
{
	return !separator[1] && *separator != ' ';
}

static void parse_translated(struct cells *cells, const char *line, size_t length)
{
	const char *separator = cells->separator, *end = line + length;
	size_t least = strlen(separator);
	bool spaces = *separator == ' ';

	while (spaces && !cells->quoted && line < end && *line == ' ')
		line++;
	while (line < end) {
		if (cells->quoted || (size_t)(end - line) < least ||
		    memcmp(line, separator, least) != 0) {
			cells->quoted ^= *line == '"';
			parse(cells, line++, 1);
			continue;
		}
		for (line += least; spaces && line < end && *line == ' ';)
			line++;
		if (!spaces || line < end)
			parse(cells, "\t", 1);
	}
}

void cells_add_line(struct cells *cells, const char *line, size_t length)
{
	if (is_one_byte(cells->separator))
		parse(cells, line, length);
	else
		parse_translated(cells, line, length);
	parse(cells, "\n", 1);
}

void cells_split(struct cells *cells, const char *separator, const char *line, size_t length)
{
	if (!cells->complete)
		csv_fini(&cells->parser, NULL, NULL, NULL);
	cells->text_bytes = cells->count = cells->filled = 0;
	cells->complete = cells->quoted = false;
	cells->separator = separator;
	csv_set_delim(&cells->parser, is_one_byte(separator) ? *separator : '\t');
	cells_add_line(cells, line, length);
}

bool is_number(const char *cell)
{
	cell += *cell == '-' || *cell == '+';
	return isdigit((unsigned char)*cell) && !cell[strspn(cell, DIGITS ".,eE+-")];
}

uint64_t cells_numbers(const struct cells *cells)
{
	uint64_t numbers = 0;

	for (size_t cell = 0; cell < min_u64(cells->filled, 64); cell++)
		numbers |= (uint64_t)is_number(cells_at(cells, cell)) << cell;
	return numbers;
}
