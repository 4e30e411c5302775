// SPDX-License-Identifier: MIT
#include "tools/table.h"

#include <libsmartcols.h>
#include <stdarg.h>

#include "tools/command.h"
#include "tools/text.h"

struct libscols_table *table_new(const char *heading, ...)
{
	struct libscols_table *table = must(scols_new_table());
	va_list arguments;

	scols_table_set_column_separator(table, "  ");
	scols_table_enable_noencoding(table, 1);
	/* Fitted to a narrow terminal, figures would be cut or wrapped. */
	scols_table_set_termforce(table, SCOLS_TERMFORCE_NEVER);
	va_start(arguments, heading);
	for (; heading; heading = va_arg(arguments, const char *)) {
		int right = *heading == '>';

		must(scols_table_new_column(table, heading + right, 0, right ? SCOLS_FL_RIGHT : 0));
	}
	va_end(arguments);
	return table;
}

/* The last line, or a new one if that is full. */
static struct libscols_line *open_line(struct libscols_table *table)
{
	struct libscols_iter *backward = must(scols_new_iter(SCOLS_ITER_BACKWARD));
	struct libscols_line *line = NULL;

	scols_table_next_line(table, backward, &line);
	scols_free_iter(backward);
	if (line &&
	    !scols_cell_get_data(scols_line_get_cell(line, scols_table_get_ncols(table) - 1)))
		return line;
	return must(scols_table_new_line(table, NULL));
}

void table_cell(struct libscols_table *table, const char *format, ...)
{
	struct libscols_line *line = open_line(table);
	size_t column = 0;
	va_list arguments;

	while (scols_cell_get_data(scols_line_get_cell(line, column)))
		column++;
	va_start(arguments, format);
	scols_line_refer_data(line, column, text_vformat(format, arguments));
	va_end(arguments);
}

void table_print(struct libscols_table *table)
{
	scols_print_table(table);
	scols_unref_table(table);
}
