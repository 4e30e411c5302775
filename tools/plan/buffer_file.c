// SPDX-License-Identifier: MIT
#include "tools/plan/buffer_file.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/numbers.h"
#include "tools/json.h"
#include "tools/list.h"
#include "tools/output.h"
#include "tools/rows.h"

#define MOST_BYTES (256 * MIB)

enum {
	ID,
	LOWER,
	UPPER,
	SIZE,
	ALIGNMENT,
	OFFSET,
	GAPS,
	COLOUR,
	HINT
};

static const struct column columns[] = {
	[ID] = { { "id", "buffer", "buffer_id" }, .required = true },
	[LOWER] = { { "lower", "start", "begin" }, .required = true },
	[UPPER] = { { "upper", "end" }, .required = true },
	[SIZE] = { { "size" }, .required = true },
	[ALIGNMENT] = { { "alignment" }, .required = false },
	[OFFSET] = { { "offset" }, .required = false },
	[GAPS] = { { "gaps" }, .required = false },
	[COLOUR] = { { "colour", "color" }, .required = false },
	[HINT] = { { "hint" }, .required = false }, /* MiniMalloc makes no use of it either */
};

struct vramp_buffer *buffer_list_add(struct buffer_list *list)
{
	list->buffers =
		list_reserve(list->buffers, &list->capacity, list->count, sizeof(*list->buffers));
	list->buffers[list->count] = (struct vramp_buffer){ .alignment = 1 };
	return &list->buffers[list->count++];
}

void buffer_list_free(struct buffer_list *list)
{
	for (size_t i = 0; i < list->count; i++) {
		free((void *)list->buffers[i].name);
		free((void *)list->buffers[i].gaps);
	}
	free(list->buffers);
}

/* In the files whose column is named `end`, every end is inclusive. */
static int make_exclusive(const struct rows *rows, int64_t lower, int64_t *upper)
{
	if (strcmp(rows->heading[UPPER], "end") != 0)
		return 0;
	if (*upper < lower)
		return row_failure(rows, "buffer '%.64s': [%" PRId64 ", %" PRId64 "] is reversed",
				   rows_text(rows, ID), lower, *upper);
	if (*upper == INT64_MAX)
		return row_failure(rows, "buffer '%.64s': the step after its end overflows",
				   rows_text(rows, ID));
	++*upper;
	return 0;
}

/* "A-B" or "A:B", where A may be negative. */
static bool parse_pair(char *text, char separator, int64_t *first, int64_t *second)
{
	char *middle = *text ? strchr(text + 1, separator) : NULL;

	if (!middle)
		return false;
	*middle = '\0';
	return !parse_integer(text, first) && !parse_integer(middle + 1, second);
}

static int read_gap(const struct rows *rows, char *text, struct vramp_gap *gap)
{
	char *times = strsep(&text, "@");

	if (!parse_pair(times, '-', &gap->lower, &gap->upper) ||
	    (text && !parse_pair(text, ':', &gap->from, &gap->to)))
		return row_failure(rows, "gaps '%.64s' are not of the form '2-5 7-9@0:64'",
				   rows_text(rows, GAPS));
	return make_exclusive(rows, gap->lower, &gap->upper);
}

static int compare_gaps(const void *a, const void *b)
{
	const struct vramp_gap *x = a, *y = b;

	return x->lower != y->lower ? (x->lower > y->lower) - (x->lower < y->lower)
				    : (x->upper > y->upper) - (x->upper < y->upper);
}

static int read_gaps(const struct rows *rows, struct vramp_buffer *buffer)
{
	char *text = must(strdup(rows_text(rows, GAPS))), *rest = text;
	struct vramp_gap *gaps;
	size_t most = 1;
	int status = 0;

	for (const char *space = text; (space = strchr(space, ' ')); space++)
		most += space[1] != ' ';
	buffer->gaps = gaps = must(calloc(most, sizeof(*gaps)));
	for (char *item; !status && (item = strsep(&rest, " "));) {
		if (*item)
			status = read_gap(rows, item, &gaps[buffer->gap_count++]);
	}
	qsort(gaps, buffer->gap_count, sizeof(*gaps), compare_gaps);
	free(text);
	return status;
}

static int read_optional(const struct rows *rows, size_t column, int64_t *value)
{
	return *rows_text(rows, column) ? rows_integer(rows, column, value) : 0;
}

static int read_buffer(const struct rows *rows, struct vramp_buffer *buffer)
{
	int64_t colour = 0;
	uint64_t offset;

	buffer->name = must(strdup(rows_text(rows, ID)));
	buffer->flags = *rows_text(rows, OFFSET) ? VRAMP_BUFFER_FIXED : 0;
	if (rows_integer(rows, LOWER, &buffer->lower) ||
	    rows_integer(rows, UPPER, &buffer->upper) || rows_integer(rows, SIZE, &buffer->bytes) ||
	    make_exclusive(rows, buffer->lower, &buffer->upper) ||
	    read_optional(rows, ALIGNMENT, &buffer->alignment) ||
	    read_optional(rows, OFFSET, &buffer->offset) || read_optional(rows, COLOUR, &colour) ||
	    (*rows_text(rows, GAPS) && read_gaps(rows, buffer)))
		return EXIT_FAILURE;
	if (colour < 0 || colour >= VRAMP_ALL_COLOURS)
		return row_failure(rows, "colour %" PRId64 " is not from 0 to %" PRIu32, colour,
				   VRAMP_ALL_COLOURS - 1);
	buffer->colour = colour;
	if (!buffer->alignment)
		return row_failure(rows, "buffer '%s': its alignment is 0: give 1 for none",
				   buffer->name);
	/* The library has the rules for a buffer, and here its line is still known. */
	offset = buffer->offset;
	if (vramp_pack_check(buffer, 1, sizeof(*buffer), &offset, VRAMP_NO_LIMIT))
		return row_failure(rows, "%s", vramp_error_message());
	return 0;
}

/* `lines` maps each id so far to its line. */
static int check_id(const struct rows *rows, json_t *lines)
{
	const char *id = rows_text(rows, ID);
	const json_t *earlier = json_object_get(lines, id);

	if (!*id)
		return row_failure(rows, "the id is empty");
	if (earlier)
		return row_failure(rows, "duplicate id '%.64s': line %lld has it too", id,
				   json_integer_value(earlier));
	json_object_set_new_nocheck(lines, id, json_u64(rows->line));
	return 0;
}

/*
 * A spreadsheet's row of sums reads as one more buffer. But a plan may well have a value named
 * "sum", so a row with an offset is suspect only if other columns are summed too.
 */
static int check_not_total(const struct rows *rows, const struct buffer_list *list)
{
	const struct vramp_buffer *last = &list->buffers[list->count - 1];
	uint64_t bytes = 0, uppers = 0, offsets = 0;

	if (list->count < 3 || !is_total(last->name))
		return 0;
	for (const struct vramp_buffer *buffer = list->buffers; buffer < last; buffer++) {
		bytes += buffer->bytes;
		uppers += buffer->upper;
		offsets += buffer->offset;
	}
	if (bytes != (uint64_t)last->bytes ||
	    ((last->flags & VRAMP_BUFFER_FIXED) &&
	     (uppers != (uint64_t)last->upper || offsets != (uint64_t)last->offset)))
		return 0;
	return row_failure(
		rows,
		"'%s' sums the sizes above it: delete the row, or rename it if it is a buffer",
		last->name);
}

/* `gaps` counts those of all rows so far. */
static int read_row(const struct rows *rows, struct buffer_list *list, json_t *lines, size_t *gaps)
{
	if (list->count == VRAMP_MAX_BUFFERS)
		return row_failure(rows, "there are more buffers than the limit of %d",
				   VRAMP_MAX_BUFFERS);
	if (check_id(rows, lines) || read_buffer(rows, buffer_list_add(list)))
		return EXIT_FAILURE;
	*gaps += list->buffers[list->count - 1].gap_count;
	if (*gaps > VRAMP_MAX_GAPS)
		return row_failure(rows, "there are more gaps than the limit of %d",
				   VRAMP_MAX_GAPS);
	return check_not_total(rows, list);
}

int buffer_file_read(struct input *input, struct buffer_list *list)
{
	json_t *lines = json_object();
	struct rows rows;
	size_t gaps = 0;
	int status = rows_open(&rows, input, columns, ARRAY_SIZE(columns), HEADER_BY_CONTENT)
			     ?: input_limit(input, MOST_BYTES, "a table of buffers");

	rows.warn_of_others = true;
	while (!status && rows_next(&rows))
		status = read_row(&rows, list, lines, &gaps);
	rows_close(&rows);
	json_decref(lines);
	return input->failed ? EXIT_FAILURE : status;
}

static bool has_at_an_end(const char *name, char character)
{
	return *name == character || name[strlen(name) - 1] == character;
}

int buffer_list_check_ids(const struct buffer_list *list)
{
	json_t *seen = json_object();
	int status = 0;

	for (size_t i = 0; !status && i < list->count; i++) {
		const char *name = list->buffers[i].name;

		if (has_at_an_end(name, ' ') || strchr(name, '\r'))
			status = failure(
				"'%.64s' cannot be an id in a table, since it starts or ends "
				"with a space or holds a CR: rename the value",
				name);
		else if (json_object_get(seen, name))
			status = failure("two buffers would have the id '%.64s' in a table: rename "
					 "the value that has '@' in its name",
					 name);
		json_object_set_new_nocheck(seen, name, json_null());
	}
	json_decref(seen);
	return status;
}

static void write_gaps(FILE *file, const struct vramp_buffer *buffer)
{
	for (uint32_t i = 0; i < buffer->gap_count; i++) {
		const struct vramp_gap *gap = &buffer->gaps[i];

		fprintf(file, "%s%" PRId64 "-%" PRId64, i ? " " : "", gap->lower, gap->upper);
		if (gap->from != gap->to)
			fprintf(file, "@%" PRId64 ":%" PRId64, gap->from, gap->to);
	}
}

static void write_buffer(FILE *file, const struct vramp_buffer *buffer, const bool *used)
{
	/* MiniMalloc reads no quotes, so they go only where they must. */
	if (strpbrk(buffer->name, ",\"\r\n") || has_at_an_end(buffer->name, '\t'))
		csv_fwrite(file, buffer->name, strlen(buffer->name));
	else
		fputs(buffer->name, file);
	fprintf(file, ",%" PRId64 ",%" PRId64 ",%" PRId64 ",", buffer->lower, buffer->upper,
		buffer->bytes);
	if (used[ALIGNMENT])
		fprintf(file, "%" PRId64 ",", buffer->alignment);
	if (used[COLOUR])
		fprintf(file, "%" PRIu32 ",", buffer->colour);
	if (used[GAPS]) {
		write_gaps(file, buffer);
		fputc(',', file);
	}
}

int buffer_file_write(const char *path, const struct buffer_list *list, const uint64_t *offsets)
{
	bool used[ARRAY_SIZE(columns)] = { false };
	struct output output;
	FILE *file;

	if (output_open(&output, path))
		return EXIT_FAILURE;
	file = output.file;
	for (size_t i = 0; i < list->count; i++) {
		used[ALIGNMENT] |= list->buffers[i].alignment > 1;
		used[COLOUR] |= list->buffers[i].colour > 0;
		used[GAPS] |= list->buffers[i].gap_count > 0;
	}
	fprintf(file, "id,lower,upper,size,%s%s%soffset\n", used[ALIGNMENT] ? "alignment," : "",
		used[COLOUR] ? "colour," : "", used[GAPS] ? "gaps," : "");
	for (size_t i = 0; i < list->count; i++) {
		write_buffer(file, &list->buffers[i], used);
		fprintf(file, "%" PRIu64 "\n", offsets[i]);
	}
	return output_close(&output, 0);
}
