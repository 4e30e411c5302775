// SPDX-License-Identifier: MIT
/*
 * One page a line. Where most lines are numbers the format is "ids", and any other line is an
 * error. Otherwise it is "names", in which any word is a page.
 */
#include <inttypes.h>
#include <string.h>

#include "tools/replay/format.h"
#include "tools/rows.h"

#define DIGITS "0123456789"
/* These may surround a line's one cell, as a spreadsheet saves it, but not divide it. */
#define SEPARATORS " \t,;"
#define PADDING SEPARATORS "\""

static bool mostly_numbers(struct reader *reader)
{
	size_t bytes, numbers = 0, others = 0;
	const char *text = input_peek(&reader->input, &bytes);

	while (*(text += strspn(text, PADDING "\r\n"))) {
		size_t length = strcspn(text, "\r\n");

		if (strspn(text, DIGITS PADDING ".+-") == length)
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
		while (length && strchr(PADDING, line[length - 1]))
			line[--length] = '\0';
		line += strspn(line, PADDING);
		if (*line && *line != '#')
			return line;
	}
	return NULL;
}

static int several_cells(struct input *input, const char *cell)
{
	return line_failure(input, input->line,
			    "'%.64s' is not one id: a table needs a header row with a column "
			    "'key', or --key-column NAME",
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

static int read_ids(struct reader *reader)
{
	struct input *input = &reader->input;
	const char *cell;
	int status = 0;

	while (!status && (cell = next_cell(input))) {
		struct vramp_key key;
		const char *fault = parse_id(cell, &key);

		if (!fault) {
			status = reader_request(reader, key, 0, false);
		} else if (!reader->summary->pages && !strchr(DIGITS "+-", *cell)) {
			if (!is_key_heading(cell))
				notice("%s: line %" PRIu64 ": skipping '%.64s' as a title",
				       input->name, input->line, cell);
		} else if (strpbrk(cell, SEPARATORS)) {
			status = several_cells(input, cell);
		} else {
			status = line_failure(input, input->line,
					      "id '%.64s' %s (--format names takes any word)", cell,
					      fault);
		}
	}
	return status;
}

static int read_names(struct reader *reader)
{
	struct input *input = &reader->input;
	const char *cell = next_cell(input);
	int status = 0;

	if (cell && is_key_heading(cell))
		cell = next_cell(input);
	for (; cell; cell = next_cell(input)) {
		struct vramp_key key;

		if (strpbrk(cell, SEPARATORS))
			return several_cells(input, cell);
		status = reader_text_key(reader, input->line, cell, &key);
		if (!status)
			status = reader_request(reader, key, 0, false);
		if (status)
			break;
	}
	return status;
}

const struct format ids_format = { .name = "ids", .recognise = mostly_numbers, .read = read_ids };
const struct format names_format = { .name = "names", .recognise = anything, .read = read_names };
