// SPDX-License-Identifier: MIT
/*
 * One page a line. Where most lines are numbers the format is "ids", and any other line is an
 * error. Otherwise it is "names", in which any word is a page.
 */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "tools/replay/format.h"
#include "tools/rows.h"

/* These may surround a line's one cell, as a spreadsheet saves it, but not divide it. */
#define SEPARATORS " \t,;"
#define PADDING SEPARATORS "\""
/* A heading this near the top of a list of names may lie under titles of one word. */
#define TOP_NAMES 4

static bool mostly_numbers(struct reader *reader)
{
	size_t bytes, numbers = 0, others = 0;
	const char *text = input_peek(&reader->input, &bytes);

	while (*(text += strspn(text, PADDING "|\r\n"))) {
		size_t length = strcspn(text, "\r\n");

		if (strspn(text, DIGITS PADDING "|.+-") == length)
			numbers++;
		else
			others += *text != '#';
		text += length;
	}
	return numbers >= others;
}

static bool anything(struct reader *reader)
{
	(void)reader;
	return true;
}

/* The next line that is neither blank nor a comment, trimmed; or NULL. */
static const char *next_cell(struct input *input)
{
	size_t length;
	char *line;

	while ((line = input_line(input, &length))) {
		if (*line == '"' && !strchr(line + 1, '"')) {
			input_complain(input, input->line,
				       "a quote is not closed: in a list, a key takes one line");
			return NULL;
		}
		if (rows_is_rule(line, length))
			continue;
		/* Markdown's bars. */
		if (length > 1 && *line == '|' && line[length - 1] == '|')
			line[0] = line[length - 1] = ' ';
		while (length && strchr(PADDING, line[length - 1]))
			line[--length] = '\0';
		line += strspn(line, PADDING);
		if (*line && !rows_is_comment(line))
			return line;
	}
	return NULL;
}

static int several_cells(struct input *input, uint64_t line, const char *cell)
{
	return line_failure(input, line,
			    "'%.64s' is not one id: a table needs a header row with a column "
			    "'key', or --key-column NAME or NUMBER",
			    cell);
}

/* Returns NULL, or what is wrong. */
static const char *parse_id(const char *cell, struct vramp_key *key)
{
	int64_t id = 0;
	const char *fault = parse_integer(cell, &id);

	*key = (struct vramp_key){ .low = id };
	if (!fault || cell[strspn(cell, DIGITS)])
		return fault;
	/* Hashes are often unsigned, or longer than 64 bits. */
	cell += strspn(cell, "0");
	*key = vramp_key_from(cell, strlen(cell));
	return NULL;
}

static bool is_title_of_ids(const char *cell)
{
	return !strchr(DIGITS "+-", *cell);
}

/* Excel's line "sep=;" has lost its separator by now. */
static bool is_title_of_names(const char *cell)
{
	return strpbrk(cell, SEPARATORS) || !strcmp(cell, "sep=");
}

/* The first cell below the titles and the heading, or NULL. */
static const char *first_cell(struct input *input, bool (*is_title)(const char *cell), bool *headed)
{
	const char *cell = next_cell(input);
	uint64_t line = input->line;
	size_t titles = 0;
	char first[65];

	snprintf(first, sizeof(first), "%s", cell ?: "");
	for (; cell && !is_key_heading(cell) && is_title(cell); cell = next_cell(input)) {
		if (++titles > ROWS_MAX_TITLES)
			break;
	}
	*headed = cell && is_key_heading(cell);
	if (*headed)
		return next_cell(input);
	if (!titles || input->failed)
		return cell;
	if (!cell || titles > ROWS_MAX_TITLES) {
		several_cells(input, line, first);
		return NULL;
	}
	if (titles == 1)
		notice("%s: line %" PRIu64 ": skipping '%s' as a title", input->name, line, first);
	else
		notice("%s: line %" PRIu64 ": skipping '%s' and %zu more as titles", input->name,
		       line, first, titles - 1);
	return cell;
}

static int read_ids(struct reader *reader)
{
	struct input *input = &reader->input;
	bool headed;
	const char *cell = first_cell(input, is_title_of_ids, &headed);

	for (; cell; cell = next_cell(input)) {
		struct vramp_key key;
		const char *fault = parse_id(cell, &key);
		int status;

		if (fault && strpbrk(cell, SEPARATORS "|"))
			return several_cells(input, input->line, cell);
		if (fault)
			return line_failure(input, input->line,
					    "id '%.64s' %s (--format names takes any word)", cell,
					    fault);
		status = reader_request(reader, key, 0, false);
		if (status)
			return status;
	}
	return 0;
}

/*
 * Names such as "layer:7" divide as rows do. Rows with a time in them never repeat, though, and
 * a bar is seldom part of a name.
 */
static int check_not_table(const struct reader *reader, const char *separator)
{
	const struct trace_summary *summary = reader->summary;

	if (*separator == '|' || reader_never_repeats(reader))
		return failure("%s looks like a table separated by '%s': give --key-column NAME or "
			       "NUMBER, or --format names if each line is one name",
			       summary->name, separator);
	notice("%s: taking each line as one name, though '%s' divides them; --key-column reads a "
	       "table, and --format names a list",
	       summary->name, separator);
	return 0;
}

static int read_names(struct reader *reader)
{
	struct input *input = &reader->input;
	struct separator separator = rows_find_separator(input);
	bool headed;
	const char *cell = first_cell(input, is_title_of_names, &headed);

	for (; cell; cell = next_cell(input)) {
		struct vramp_key key;
		int status;

		/* A heading shows that there is one column, so a space divides nothing. */
		if (strpbrk(cell, headed ? "\t,;" : SEPARATORS))
			return several_cells(input, input->line, cell);
		if (!headed && reader->summary->requests < TOP_NAMES && !reader->options->format &&
		    is_key_heading(cell))
			return line_failure(input, input->line,
					    "'%s' may be a page, or the header under a title: use "
					    "--format names, or delete the lines above it",
					    cell);
		status = reader_text_key(reader, input->line, cell, &key)
				 ?: reader_request(reader, key, 0, false);
		if (status)
			return status;
	}
	if (!*separator.text || headed || reader->options->format || input->failed)
		return 0;
	return check_not_table(reader, separator.text);
}

const struct format ids_format = { .name = "ids", .recognise = mostly_numbers, .read = read_ids };
const struct format names_format = { .name = "names", .recognise = anything, .read = read_names };
