/* SPDX-License-Identifier: MIT */
/* Aligned tables for people. Cells are escaped as text.h does. rows.h reads tables. */
#ifndef TOOLS_TABLE_H
#define TOOLS_TABLE_H

struct libscols_table;

/* Headings end with NULL. One that starts with '>' is aligned right: "NAME", ">BYTES", NULL. */
struct libscols_table *table_new(const char *heading, ...) __attribute__((sentinel));

/* Fills the next cell; a row ends when it is full. */
void table_cell(struct libscols_table *table, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

/* Prints on stdout, and frees the table. */
void table_print(struct libscols_table *table);

#endif
