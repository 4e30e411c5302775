// SPDX-License-Identifier: MIT
/* The first half of rows.h: finds a table's separator and header, looking ahead only. */
#include <ctype.h>
#include <string.h>

#include "base/numbers.h"
#include "tools/rows.h"

/* So many rows show what a table is like. */
#define SAMPLED_ROWS 100
#define CONFIRMING_ROWS 8
#define NAME_BYTES 128

/* The rest also turn up in titles and in keys, so they need more evidence. */
#define USUAL_SEPARATORS 4
/* After them come spaces, and from here on signs. */
#define FIRST_MARK 6
static const char *const first_separators[] = { "\t", ",", ";", "|", WIDE_SPACES, SPACES, "::" };

/* A line in view of input_peek(). */
struct line {
	const char *text;
	size_t length;
	uint64_t number;
};

static struct line line_at(const char *text, uint64_t number)
{
	return (struct line){ text, strcspn(text, "\r\n"), number };
}

static struct line first_line(const struct input *input)
{
	size_t bytes;

	return line_at(input_peek(input, &bytes), input->line + 1);
}

static struct line next_line(struct line line)
{
	const char *end = line.text + line.length;

	return line_at(end + (end[0] == '\r' && end[1] == '\n' ? 2 : *end != '\0'),
		       line.number + 1);
}

static bool in_view(struct line line)
{
	return *line.text && line.length <= INPUT_LINE_MAX;
}

/* This line or the next that may be a row. */
static struct line row_from(struct line line)
{
	while (in_view(line) &&
	       (rows_is_comment(line.text) || strspn(line.text, " \t,;|\"") >= line.length ||
		rows_is_rule(line.text, line.length)))
		line = next_line(line);
	return line;
}

static struct line next_row(struct line line)
{
	return row_from(next_line(line));
}

static bool has_usual_separator(struct line line)
{
	return strcspn(line.text, "\t,;|") < line.length;
}

/* The bytes of the sign that the text starts with, or 0 for what belongs to words and numbers. */
static size_t mark_bytes(const char *text)
{
	unsigned char first = *text;

	if (first < 0x80)
		return !isalnum(first) && !strchr(" _-.\"'()[]{}", first);
	if (first == 0xc2)
		return 2;
	/* The blocks of punctuation and symbols, and those of East Asian text. */
	if (first == 0xe2 || !strncmp(text, "\xe3\x80", 2) || !strncmp(text, "\xef\xbc", 2) ||
	    !strncmp(text, "\xef\xbd", 2))
		return 3;
	return 0;
}

static void add_separator(struct rows *rows, const char *text, size_t bytes)
{
	struct separator separator = { 0 };

	memcpy(separator.text, text, bytes);
	for (size_t i = 0; i < rows->separator_count; i++) {
		if (!strcmp(rows->separators[i].text, separator.text))
			return;
	}
	if (rows->separator_count < ARRAY_SIZE(rows->separators))
		rows->separators[rows->separator_count++] = separator;
}

/* Any sign in the first rows may be the one. */
static void list_separators(struct rows *rows)
{
	struct line line = row_from(first_line(rows->input));

	for (size_t i = 0; i < ARRAY_SIZE(first_separators); i++)
		add_separator(rows, first_separators[i], strlen(first_separators[i]));
	for (size_t seen = 0; in_view(line) && seen <= ROWS_MAX_TITLES; seen++) {
		for (size_t at = 0; at < line.length; at++) {
			size_t bytes = mark_bytes(line.text + at);

			if (bytes && bytes <= line.length - at)
				add_separator(rows, line.text + at, bytes);
		}
		line = next_row(line);
	}
}

static void rows_init(struct rows *rows, struct input *input, const struct column *columns,
		      size_t count)
{
	*rows = (struct rows){ .input = input, .columns = columns, .column_count = count };
	/* No row is longer than the input. Most are far shorter, so the rest stays untouched. */
	cells_init(&rows->cells, input->ended ? input->end - input->start : INPUT_LINE_MAX);
	list_separators(rows);
}

/* A comment is split without its '#'. */
static const struct cells *split(struct rows *rows, struct line line, const char *separator)
{
	bool comment = rows_is_comment(line.text);

	cells_split(&rows->cells, separator, line.text + comment, line.length - comment);
	return &rows->cells;
}

/* In lower case, and without what only parts or adorns words. Too long a text gives "". */
static void squeeze(const char *text, char name[NAME_BYTES])
{
	size_t length = 0;

	for (; *text && length < NAME_BYTES; text++) {
		if (!strncmp(text, "\xc2\xa0", 2))
			text++;
		else if (!strchr(" \t\n_-.()[]*`", *text))
			name[length++] = (char)tolower((unsigned char)*text);
	}
	name[length % NAME_BYTES] = '\0';
}

static bool is_spelling(const char *name, const char *cell)
{
	char wanted[NAME_BYTES], found[NAME_BYTES];
	size_t length;

	squeeze(name, wanted);
	squeeze(cell, found);
	length = strlen(wanted);
	if (!length || strncmp(wanted, found, length) != 0)
		return false;
	return !found[length] || (!strcmp(found + length, "bytes") && strpbrk(cell, "(["));
}

static bool has_chosen_name(const struct column *column)
{
	return column->chosen && column->chosen[strspn(column->chosen, DIGITS)];
}

static bool is_numbered(const struct column *column)
{
	return column->chosen && !has_chosen_name(column);
}

static size_t chosen_number(const struct column *column)
{
	return is_numbered(column) ? strtoul(column->chosen, NULL, 10) : 0;
}

static bool needs_name(const struct column *column)
{
	return column->chosen ? has_chosen_name(column) : column->required;
}

static const char *match_name(const struct column *column, const char *cell, bool exactly)
{
	const char *const *names = has_chosen_name(column) ? &column->chosen : column->names;

	for (size_t i = 0; i < (has_chosen_name(column) ? 1 : ROWS_MAX_NAMES) && names[i]; i++) {
		if (!strcasecmp(names[i], cell) || (!exactly && is_spelling(names[i], cell)))
			return names[i];
	}
	return NULL;
}

const char *column_name(const struct column *column, const char *cell)
{
	return match_name(column, cell, false);
}

/* How well one line, split at one separator, serves as the header. */
struct header {
	struct line line;
	const char *separator;
	size_t width;
	size_t known;
	bool guessed; /* at a separator that is not usual, from one name */
	const char *missing;
	const char *doubled;
	const char *heading[ROWS_MAX_COLUMNS];
	size_t place[ROWS_MAX_COLUMNS];
};

static bool match_column(const struct rows *rows, size_t index, bool exactly, struct header *header)
{
	const struct column *column = &rows->columns[index];

	for (size_t cell = 0; cell < rows->cells.filled; cell++) {
		const char *name = match_name(column, cells_at(&rows->cells, cell), exactly);

		if (!name)
			continue;
		if (header->heading[index] && !is_numbered(column))
			header->doubled = column->chosen ?: column->names[0];
		header->heading[index] = name;
		header->place[index] = cell;
	}
	return header->heading[index];
}

static struct header try_header(struct rows *rows, struct line line, const char *separator)
{
	const struct cells *cells = split(rows, line, separator);
	struct header header = { .line = line, .separator = separator, .width = cells->filled };
	bool named = false;

	for (size_t i = 0; i < rows->column_count; i++) {
		const struct column *column = &rows->columns[i];

		if (match_column(rows, i, true, &header) || match_column(rows, i, false, &header)) {
			header.known++;
			named |= has_chosen_name(column);
		} else if (!header.missing && needs_name(column)) {
			header.missing = column->chosen ?: column->names[0];
		}
	}
	/* Such as "17,block,4096", which is data. */
	if (header.known == 1 && !named && cells_numbers(cells))
		header.known = 0;
	return header;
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

/* The next rows divide as the header does, and hold a number if it has only one known name. */
static bool is_borne_out(struct rows *rows, const struct header *header)
{
	struct line line = next_row(header->line);
	size_t seen = 0;

	for (; in_view(line) && seen < CONFIRMING_ROWS; line = next_row(line), seen++) {
		const struct cells *cells = split(rows, line, header->separator);

		if (has_usual_separator(line) || cells->count < header->width ||
		    cells->filled > header->width || (header->known == 1 && !cells_numbers(cells)))
			return false;
	}
	return seen && header->width > 1;
}

static void try_separators(struct rows *rows, struct line line, bool usual, struct header *best)
{
	size_t end = usual ? USUAL_SEPARATORS : rows->separator_count;

	for (size_t i = usual ? 0 : USUAL_SEPARATORS; i < end; i++) {
		const char *separator = rows->separators[i].text;
		struct header header;

		/* A line with none is one cell, which a comma in a later row shows to be wrong. */
		if (*separator != ',' &&
		    !memmem(line.text, line.length, separator, strlen(separator)))
			continue;
		if (!usual && rows_is_comment(line.text) && *separator != ' ')
			continue;
		header = try_header(rows, line, separator);
		header.guessed = !usual && header.known == 1;
		if (is_better(&header, best) && (usual || is_borne_out(rows, &header)))
			*best = header;
	}
}

/* Looks at the comment lines, or at the others, and leaves the nearest thing to a header. */
static void search_lines(struct rows *rows, bool comments, bool usual, struct header *best)
{
	size_t titles = 0;

	for (struct line line = first_line(rows->input); in_view(line) && !is_header(best);
	     line = next_line(line)) {
		titles += line.length && !rows_is_comment(line.text);
		if (titles > ROWS_MAX_TITLES + 1)
			return;
		if (rows_is_comment(line.text) == comments && (usual || !has_usual_separator(line)))
			try_separators(rows, line, usual, best);
	}
}

static struct header find_header(struct rows *rows)
{
	struct header best = { 0 };

	for (int usual = 1; usual >= 0; usual--) {
		search_lines(rows, false, usual, &best);
		/* numpy.savetxt() writes the header as a comment. */
		search_lines(rows, true, usual, &best);
	}
	return best;
}

/* Markdown's bar before the first cell makes no column. */
static size_t first_cell(const struct header *header)
{
	struct line line = header->line;
	const char *last = line.text + line.length;

	while (last > line.text && last[-1] == ' ')
		last--;
	return *header->separator == '|' && line.text[strspn(line.text, " ")] == '|' &&
	       last[-1] == '|';
}

size_t rows_header_width(struct input *input, const struct column *columns, size_t count,
			 uint64_t *line)
{
	struct header header;
	struct rows rows;

	rows_init(&rows, input, columns, count);
	header = find_header(&rows);
	rows_close(&rows);
	*line = header.line.number;
	return is_header(&header) ? header.width - first_cell(&header) : 0;
}

bool rows_have_header(struct input *input, const struct column *columns, size_t count)
{
	uint64_t line;

	return rows_header_width(input, columns, count, &line);
}

/* The number of cells that more than half of the first rows have, or 1. */
static size_t usual_width(struct rows *rows, const char *separator)
{
	size_t widths[SAMPLED_ROWS], count = 0;

	for (struct line line = row_from(first_line(rows->input));
	     in_view(line) && count < SAMPLED_ROWS; line = next_row(line)) {
		const struct cells *cells = split(rows, line, separator);

		widths[count++] = cells->filled > 1 ? cells->count : 1;
	}
	for (size_t i = 0; i < count; i++) {
		size_t alike = 0;

		for (size_t other = i; other < count; other++)
			alike += widths[other] == widths[i];
		if (2 * alike > count)
			return widths[i];
	}
	return 1;
}

/* Where no header shows it. Returns its index, or the number of separators. */
static size_t find_separator(struct rows *rows, size_t from)
{
	for (; from < rows->separator_count; from++) {
		const char *separator = rows->separators[from].text;

		if (strcmp(separator, WIDE_SPACES) != 0 && usual_width(rows, separator) > 1)
			break;
	}
	return from;
}

struct separator rows_find_separator(struct input *input)
{
	struct rows rows;
	size_t found;

	rows_init(&rows, input, NULL, 0);
	found = find_separator(&rows, 0);
	rows_close(&rows);
	return found < rows.separator_count ? rows.separators[found] : (struct separator){ 0 };
}

/* Sets the separator, the width and the first row of a table that has no name that is known. */
static int find_shape(struct rows *rows, struct header *header)
{
	size_t found = find_separator(rows, 0), rival = find_separator(rows, found + 1);
	struct line line = row_from(first_line(rows->input));

	/* Colons in pairs are colons too. */
	if (found == FIRST_MARK && rival < rows->separator_count &&
	    *rows->separators[rival].text == ':')
		rival = find_separator(rows, rival + 1);
	/* No cell holds a tab, and many hold a sign. */
	if (found && rival < (found < FIRST_MARK ? USUAL_SEPARATORS : rows->separator_count))
		return failure("%s could be separated by '%s' or by '%s': add a header row with a "
			       "column '%s'",
			       rows->input->name, rows->separators[found].text,
			       rows->separators[rival].text, rows->columns[0].names[0]);
	*header = (struct header){ .separator = "," };
	if (found < rows->separator_count) {
		header->separator = rows->separators[found].text;
		header->guessed = found >= USUAL_SEPARATORS;
	}
	header->width = usual_width(rows, header->separator);
	for (; in_view(line); line = next_row(line)) {
		const struct cells *cells = split(rows, line, header->separator);

		if (is_number(cells_at(cells, 0)) ||
		    (cells->count == header->width && cells->filled >= min_u64(header->width, 2)))
			break;
	}
	header->line = line;
	return 0;
}

/* pandas heads columns that have no names 0, 1, 2. But a row's number or time goes on to 1. */
static bool counts_columns(struct rows *rows, const struct header *header)
{
	const struct cells *cells = split(rows, header->line, header->separator);
	size_t first = !*cells_at(cells, 0);
	int64_t value;

	for (size_t cell = first; cell < cells->filled; cell++) {
		if (parse_integer(cells_at(cells, cell), &value) ||
		    value != (int64_t)(cell - first))
			return false;
	}
	return cells->filled > first + 1 &&
	       strcmp(cells_at(split(rows, next_row(header->line), header->separator), first),
		      "1") != 0;
}

/* A header has words above numbers. A row has numbers, or a key that comes again. */
static enum header_choice judge_first_row(struct rows *rows, const struct header *header)
{
	size_t place = first_cell(header) + chosen_number(&rows->columns[0]) - 1;
	uint64_t numbers = cells_numbers(split(rows, header->line, header->separator));
	char *key = must(strdup(cells_at(&rows->cells, place)));
	struct line line = next_row(header->line);
	uint64_t below = in_view(line) ? UINT64_MAX : 0;
	bool recurs = false;

	for (size_t seen = 0; in_view(line) && seen < SAMPLED_ROWS; line = next_row(line), seen++) {
		below &= cells_numbers(split(rows, line, header->separator));
		recurs |= !strcmp(cells_at(&rows->cells, place), key);
	}
	free(key);
	if (below & ~numbers)
		return numbers ? HEADER_BY_CONTENT : HEADER_PRESENT;
	if (counts_columns(rows, header))
		return HEADER_BY_CONTENT;
	return numbers || recurs ? HEADER_ABSENT : HEADER_BY_CONTENT;
}

static int find_unnamed(struct rows *rows, struct header *header, enum header_choice choice)
{
	if (find_shape(rows, header))
		return EXIT_FAILURE;
	if (!in_view(header->line))
		return failure("%s holds no rows", rows->input->name);
	if (choice == HEADER_BY_CONTENT)
		choice = judge_first_row(rows, header);
	if (choice == HEADER_BY_CONTENT)
		return line_failure(
			rows->input, header->line.number,
			"'%.*s' may be the header or a row: say --header or --no-header",
			(int)min_u64(header->line.length, 64), header->line.text);
	rows->headed = choice == HEADER_PRESENT;
	if (rows->headed)
		header->width = split(rows, header->line, header->separator)->filled;
	return 0;
}

/* A heading that is the very number comes before the column of that number. */
static int place_numbered(struct rows *rows, struct header *header, size_t index)
{
	const struct column *column = &rows->columns[index];
	const struct cells *cells = split(rows, header->line, header->separator);
	size_t number = chosen_number(column), first = first_cell(header);

	header->heading[index] = column->names[0];
	for (size_t cell = 0; rows->headed && cell < cells->filled; cell++) {
		header->place[index] = cell;
		if (!strcmp(cells_at(cells, cell), column->chosen))
			return 0;
	}
	header->place[index] = first + number - 1;
	if (!number || number > header->width - first)
		return line_failure(rows->input, header->line.number,
				    "there is no column %s: they count from 1 to %zu",
				    column->chosen, header->width - first);
	return 0;
}

static int check_named(const struct rows *rows, const struct header *header)
{
	const struct column *column = &rows->columns[0];

	if (!header->known)
		return failure("%s has no header row with a column '%s', below at most %d titles",
			       rows->input->name, column->chosen ?: column->names[0],
			       ROWS_MAX_TITLES);
	if (header->missing)
		return line_failure(rows->input, header->line.number,
				    "the header has no column '%s'", header->missing);
	if (header->doubled)
		return line_failure(rows->input, header->line.number,
				    "the header has two columns for '%s'", header->doubled);
	return 0;
}

static bool needs_names(const struct rows *rows)
{
	for (size_t i = 0; i < rows->column_count; i++) {
		if (needs_name(&rows->columns[i]))
			return true;
	}
	return false;
}

/* A word that comes again beneath itself, as "page" may in a column of kinds, is no heading. */
static bool has_recurring_name(struct rows *rows, const struct header *header)
{
	struct line top = header->line, line = next_row(top);

	for (size_t seen = 0; in_view(line) && seen < SAMPLED_ROWS; line = next_row(line), seen++) {
		const struct cells *cells = split(rows, line, header->separator);

		if (line.length == top.length && !memcmp(line.text, top.text, top.length))
			continue;
		for (size_t i = 0; i < rows->column_count; i++) {
			if (header->heading[i] &&
			    is_spelling(header->heading[i], cells_at(cells, header->place[i])))
				return true;
		}
	}
	return false;
}

int rows_open(struct rows *rows, struct input *input, const struct column *columns, size_t count,
	      enum header_choice choice)
{
	struct header header = { 0 };
	int status;

	rows_init(rows, input, columns, count);
	if (choice == HEADER_ABSENT && needs_names(rows))
		return failure("%s: with no header, the columns must be given by number",
			       input->name);
	if (choice != HEADER_ABSENT)
		header = find_header(rows);
	if (header.known && !needs_names(rows) && has_recurring_name(rows, &header))
		header = (struct header){ 0 };
	rows->headed = header.known || needs_names(rows);
	status = rows->headed ? check_named(rows, &header) : find_unnamed(rows, &header, choice);
	for (size_t i = 0; !status && i < count; i++)
		status = is_numbered(&columns[i]) ? place_numbered(rows, &header, i) : 0;
	if (status)
		return status;
	if (header.guessed)
		notice("%s: taking '%s' to separate the cells", input->name, header.separator);
	rows->separator = header.separator;
	rows->top_lines = header.line.number - !rows->headed;
	rows->width = header.width;
	memcpy(rows->heading, header.heading, sizeof(rows->heading));
	memcpy(rows->place, header.place, sizeof(rows->place));
	return 0;
}
