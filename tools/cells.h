/* SPDX-License-Identifier: MIT */
/* Splits a row of text into cells, with CSV's quotes. Spaces around a cell are dropped. */
#ifndef TOOLS_CELLS_H
#define TOOLS_CELLS_H

#include <csv.h>
#include <stdbool.h>
#include <stdint.h>

/* As separators, these stand for any run of spaces that is at least as long. */
#define SPACES " "
#define WIDE_SPACES "  "

struct cells {
	size_t count;
	size_t filled; /* the cells up to the last that is not empty */
	bool complete; /* no quote is open */
	char *text;    /* the cells, each ending in NUL */
	size_t text_bytes;

	size_t *starts;
	const char *separator;
	bool quoted;
	struct csv_parser parser;
};

/* For rows of up to that many bytes. */
void cells_init(struct cells *cells, size_t most_bytes);
void cells_close(struct cells *cells);

/* Takes the first line of a row, and then each further one while it is not complete. */
void cells_split(struct cells *cells, const char *separator, const char *line, size_t length);
void cells_add_line(struct cells *cells, const char *line, size_t length);

/* "" past the last. */
static inline const char *cells_at(const struct cells *cells, size_t index)
{
	return index < cells->count ? cells->text + cells->starts[index] : "";
}

bool is_number(const char *cell);
/* A bit for each of the first 64 cells that is a number. */
uint64_t cells_numbers(const struct cells *cells);

#endif
