// SPDX-License-Identifier: MIT
#include "tools/rows.h"

#include <float.h>
#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "base/numbers.h"

#define DIGITS "0123456789"
#define SEPARATORS ",;\t"
#define MOST_WARNINGS 8
/* A row of nothing but separators has this many cells, and as many NULs. */
#define ROW_CAPACITY (INPUT_LINE_MAX + 2)

static void take_cell(void *cell, size_t bytes, void *context)
{
	struct rows *rows = context;
	const char *text = cell;

	/* libcsv trims only what is outside quotes. */
	while (bytes && text[bytes - 1] == ' ')
		bytes--;
	for (; bytes && *text == ' '; bytes--)
		text++;
	rows->cells[rows->cell_count++] = rows->text_bytes;
	if (bytes) {
		memcpy(rows->text + rows->text_bytes, text, bytes);
		rows->filled = rows->cell_count;
	}
	rows->text[rows->text_bytes + bytes] = '\0';
	rows->text_bytes += bytes + 1;
}

static void end_row(int terminator, void *context)
{
	(void)terminator;
	((struct rows *)context)->complete = true;
}

static void start_row(struct rows *rows)
{
	if (!rows->complete)
		csv_fini(&rows->parser, NULL, NULL, NULL);
	rows->text_bytes = rows->cell_count = rows->filled = 0;
	rows->complete = false;
}

static void parse_line(struct rows *rows, const char *line, size_t length)
{
	/* Outside its strict mode libcsv fails only for want of memory. */
	if (csv_parse(&rows->parser, line, length, take_cell, end_row, rows) != length ||
	    csv_parse(&rows->parser, "\n", 1, take_cell, end_row, rows) != 1)
		must(NULL);
}

static void rows_init(struct rows *rows, struct input *input)
{
	/* No row is longer than the input. Most are far shorter, so the rest stays untouched. */
	size_t capacity = input->ended ? input->end - input->start + 2 : ROW_CAPACITY;

	*rows = (struct rows){
		.input = input,
		.text = must(malloc(capacity)),
		.cells = must(malloc(capacity * sizeof(*rows->cells))),
	};
	csv_init(&rows->parser, CSV_REPALL_NL);
	csv_set_blk_size(&rows->parser, capacity);
}

void rows_close(struct rows *rows)
{
	csv_free(&rows->parser);
	free(rows->text);
	free(rows->cells);
}

/* How well one line, split at one separator, serves as the header. */
struct header {
	uint64_t line;
	char separator;
	size_t width;
	size_t known;
	const char *missing;
	const char *doubled;
	const char *heading[ROWS_MAX_COLUMNS];
	size_t place[ROWS_MAX_COLUMNS];
};

const char *column_name(const struct column *column, const char *cell)
{
	for (size_t i = 0; i < ROWS_MAX_NAMES && column->names[i]; i++) {
		if (!strcasecmp(column->names[i], cell))
			return column->names[i];
	}
	return NULL;
}

static void match_columns(const struct rows *rows, const struct column *columns, size_t count,
			  struct header *header)
{
	header->width = rows->filled;
	for (size_t column = 0; column < count; column++) {
		for (size_t cell = 0; cell < rows->filled; cell++) {
			const char *name =
				column_name(&columns[column], rows->text + rows->cells[cell]);

			if (!name)
				continue;
			if (header->heading[column])
				header->doubled = columns[column].names[0];
			header->heading[column] = name;
			header->place[column] = cell;
		}
		if (header->heading[column])
			header->known++;
		else if (columns[column].required && !header->missing)
			header->missing = columns[column].names[0];
	}
}

static bool is_header(const struct header *header)
{
	return header->known && !header->missing;
}

static bool is_better(const struct header *header, const struct header *best)
{
	if (is_header(header) != is_header(best))
		return is_header(header);
	return header->known > best->known;
}

/* Looks at the comment lines, or at the others, and leaves the nearest thing to a header. */
static void search_lines(struct rows *rows, const struct column *columns, size_t count,
			 bool comments, struct header *best)
{
	size_t bytes, titles = 0;
	const char *text = input_peek(rows->input, &bytes);

	for (uint64_t line = rows->input->line + 1; *text && !is_header(best); line++) {
		size_t length = strcspn(text, "\r\n");

		titles += length && *text != '#';
		if (length > INPUT_LINE_MAX || titles > ROWS_MAX_TITLES + 1)
			return;
		for (const char *separator = SEPARATORS; *separator; separator++) {
			struct header header = { .line = line, .separator = *separator };

			if ((*text == '#') != comments)
				break;
			start_row(rows);
			csv_set_delim(&rows->parser, *separator);
			parse_line(rows, text + comments, length - comments);
			match_columns(rows, columns, count, &header);
			if (is_better(&header, best))
				*best = header;
		}
		text += length;
		text += text[0] == '\r' && text[1] == '\n' ? 2 : text[0] != '\0';
	}
}

static struct header find_header(struct rows *rows, const struct column *columns, size_t count)
{
	struct header best = { 0 };

	search_lines(rows, columns, count, false, &best);
	/* numpy.savetxt() writes the header as a comment. */
	search_lines(rows, columns, count, true, &best);
	return best;
}

size_t rows_header_width(struct input *input, const struct column *columns, size_t count)
{
	struct header header;
	struct rows rows;

	rows_init(&rows, input);
	header = find_header(&rows, columns, count);
	rows_close(&rows);
	return is_header(&header) ? header.width : 0;
}

int rows_open(struct rows *rows, struct input *input, const struct column *columns, size_t count)
{
	struct header header;

	rows_init(rows, input);
	header = find_header(rows, columns, count);
	if (!header.known)
		return failure("%s has no header row with a column '%s', among cells separated by "
			       "commas, semicolons or tabs, below at most %d titles",
			       input->name, columns[0].names[0], ROWS_MAX_TITLES);
	if (header.missing)
		return line_failure(input, header.line, "the header has no column '%s'",
				    header.missing);
	if (header.doubled)
		return line_failure(input, header.line, "the header has two columns for '%s'",
				    header.doubled);
	csv_set_delim(&rows->parser, header.separator);
	rows->header_line = header.line;
	rows->width = header.width;
	memcpy(rows->heading, header.heading, sizeof(rows->heading));
	memcpy(rows->place, header.place, sizeof(rows->place));
	return 0;
}

/* Reads on while a quoted cell is open. */
static int finish_row(struct rows *rows, size_t bytes)
{
	while (!rows->complete) {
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
		parse_line(rows, line, length);
	}
	return 0;
}

static bool has_width(const struct rows *rows)
{
	return rows->cell_count >= rows->width && rows->filled <= rows->width;
}

static bool is_known(const struct rows *rows, size_t cell)
{
	for (size_t column = 0; column < ROWS_MAX_COLUMNS; column++) {
		if (rows->heading[column] && rows->place[column] == cell)
			return true;
	}
	return false;
}

static void warn_of_others(const struct rows *rows)
{
	size_t count = 0;

	for (size_t cell = 0; cell < rows->filled; cell++) {
		const char *name = rows->text + rows->cells[cell];

		if (*name && !is_known(rows, cell) && count++ < MOST_WARNINGS)
			notice("%s: ignoring the unknown column '%.64s'", rows->input->name, name);
	}
	if (count > MOST_WARNINGS)
		notice("%s: ignoring more unknown columns", rows->input->name);
}

/* A title may pair a word with a number, but seldom has two where the table has its own. */
static bool looks_like_data(const struct rows *rows)
{
	size_t numbers = 0;
	int64_t value;

	if (!has_width(rows))
		return false;
	for (size_t column = 0; column < ROWS_MAX_COLUMNS; column++)
		numbers += !parse_integer(rows_text(rows, column), &value);
	return numbers >= 2;
}

/* The header, or a line above it. */
static void check_top_line(struct rows *rows, const char *line, size_t length)
{
	bool comment = *line == '#';

	start_row(rows);
	parse_line(rows, line + comment, length - comment);
	if (rows->line == rows->header_line && rows->warn_of_others)
		warn_of_others(rows);
	if (rows->line < rows->header_line && !comment && looks_like_data(rows))
		input_complain(rows->input, rows->line,
			       "this row lies above the header, which is on line %" PRIu64
			       ": move the header to the top",
			       rows->header_line);
}

bool rows_next(struct rows *rows)
{
	struct input *input = rows->input;
	size_t length;
	char *line;

	while ((line = input_line(input, &length))) {
		bool comment = *line == '#';

		rows->line = input->line;
		if (comment && rows->comment && rows->comment(rows->context, line + 1))
			input->failed = true;
		if (rows->line <= rows->header_line)
			check_top_line(rows, line, length);
		if (!length || (comment && rows->comment) || rows->line <= rows->header_line)
			continue;
		start_row(rows);
		parse_line(rows, line, length);
		if (comment && !(rows->complete && has_width(rows) && rows->width > 1))
			continue;
		if (finish_row(rows, length) || !rows->filled)
			continue;
		if (has_width(rows))
			return true;
		input_complain(input, rows->line, "the header has %zu cells, and this row has %zu",
			       rows->width, rows->cell_count);
	}
	return false;
}

const char *rows_text(const struct rows *rows, size_t column)
{
	return rows->heading[column] ? rows->text + rows->cells[rows->place[column]] : "";
}

static const char *why_not_digits(const char *rest)
{
	if (strpbrk(rest, "eE") && !rest[strspn(rest, "0123456789.,eE+-")])
		return "has an exponent, so digits may have been lost: write it in full";
	if (!rest[strspn(rest, "0123456789.,' _\xc2\xa0\xe2\x80\xaf")])
		return "has a fraction or a thousands separator: write a whole number in plain "
		       "digits";
	return "is not a whole number";
}

/* As numpy.savetxt() writes 3200: 3.200000e+03. Every digit must be there, and fit a double. */
static bool parse_scientific(const char *text, int64_t *value)
{
	const char *fraction = text + 1 + (text[1] == '.' || text[1] == ',');
	size_t digits = fraction > text + 1 ? strspn(fraction, DIGITS) : 0;
	const char *exponent = fraction + digits;
	size_t shift;

	if (strncasecmp(exponent, "e+", 2) != 0 || strspn(exponent + 2, DIGITS) != 2 || exponent[4])
		return false;
	shift = strtoul(exponent + 2, NULL, 10);
	if (shift > min_u64(digits, DBL_DIG - 1) || strspn(fraction + shift, "0") < digits - shift)
		return false;
	*value = *text - '0';
	for (size_t i = 0; i < shift; i++)
		*value = 10 * *value + (fraction[i] - '0');
	return true;
}

const char *parse_integer(const char *text, int64_t *value)
{
	bool negative = *text == '-';
	const char *first = text + (negative || *text == '+'), *digit = first;
	int64_t sum = 0;

	if (*digit < '0' || *digit > '9')
		return *text ? "is not a whole number" : "is empty";
	for (; *digit >= '0' && *digit <= '9'; digit++) {
		if (__builtin_mul_overflow(sum, 10, &sum) ||
		    __builtin_add_overflow(sum, negative ? '0' - *digit : *digit - '0', &sum))
			return "overflows a signed 64-bit integer";
	}
	/* Three zeros could be thousands. */
	if ((*digit == '.' || *digit == ',') && digit[1] == '0')
		digit += !digit[2] ? 2 : !strcmp(digit + 2, "0") ? 3 : 0;
	if (*digit && !parse_scientific(first, &sum))
		return why_not_digits(digit);
	*value = *digit && negative ? -sum : sum;
	return NULL;
}

int rows_integer(const struct rows *rows, size_t column, int64_t *value)
{
	const char *cell = rows_text(rows, column);
	const char *fault = parse_integer(cell, value);

	if (fault)
		return row_failure(rows, "%s '%.64s' %s", rows->heading[column], cell, fault);
	return 0;
}
