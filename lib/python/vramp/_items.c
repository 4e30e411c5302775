// SPDX-License-Identifier: MIT
/* The keys, items and spans of a put or a get, which Python would take milliseconds to lay out. */
#include "_items.h"

#include <stdbool.h>
#include <vramp/transfer.h>

/* Integers of 64 bits with a row for each item and a column for each span. A stride may be 0. */
struct matrix {
	unsigned long long address;
	long long row_stride, column_stride;
};

struct table {
	struct matrix addresses, sizes, blocks, strides;
	Py_ssize_t columns;
	unsigned long long page_offset, page_bytes;
	unsigned int tier;
};

PyObject *hash_name(PyObject *Py_UNUSED(module), PyObject *name)
{
	struct vramp_key key;
	Py_ssize_t size;
	char *bytes;

	if (PyBytes_AsStringAndSize(name, &bytes, &size))
		return NULL;
	key = vramp_key_from(bytes, size);
	return PyBytes_FromStringAndSize((const char *)&key, sizeof(key));
}

static int64_t cell(const struct matrix *matrix, Py_ssize_t row, Py_ssize_t column)
{
	uintptr_t at = matrix->address + row * matrix->row_stride + column * matrix->column_stride;
	int64_t value;

	memcpy(&value, (const void *)at, sizeof(value));
	return value;
}

static bool fill_row(const struct table *table, Py_ssize_t row, struct vramp_span *spans)
{
	int64_t offset = (int64_t)table->page_offset;

	for (Py_ssize_t column = 0; column < table->columns; column++) {
		int64_t base = cell(&table->addresses, row, column);
		int64_t bytes = cell(&table->sizes, row, column);
		int64_t block = cell(&table->blocks, row, column);
		int64_t stride = cell(&table->strides, row, column), skip;

		if ((base | bytes | block | stride) < 0 ||
		    __builtin_mul_overflow(block, stride, &skip) ||
		    __builtin_add_overflow(base, skip, &base))
			return false;
		spans[column] = (struct vramp_span){ base, offset, bytes, table->tier, 0 };
		if (__builtin_add_overflow(offset, bytes, &offset))
			return false;
	}
	return true;
}

static PyObject *fill(const struct table *table, const struct vramp_key *keys, Py_ssize_t rows,
		      PyObject *items, PyObject *spans)
{
	struct vramp_item *item = (void *)PyByteArray_AsString(items);
	struct vramp_span *span = (void *)PyByteArray_AsString(spans);

	for (Py_ssize_t row = 0; row < rows; row++, span += table->columns) {
		if (!fill_row(table, row, span))
			return PyErr_Format(
				PyExc_ValueError,
				"row %zd of the spans has a negative or too large number", row);
		item[row] = (struct vramp_item){ .key = keys[row],
						 .spans = span,
						 .span_count = table->columns,
						 .span_size = sizeof(*span),
						 .page_bytes = table->page_bytes };
	}
	return PyTuple_Pack(2, items, spans);
}

static void link_items(PyObject *items, Py_ssize_t rows, const struct vramp_key *keys)
{
	struct vramp_item *item = (void *)PyByteArray_AsString(items);

	for (Py_ssize_t row = 1; row < rows; row++)
		item[row].parent = &keys[row - 1];
}

#define MATRIX(name) &table.name.address, &table.name.row_stride, &table.name.column_stride

PyObject *make_items(PyObject *Py_UNUSED(module), PyObject *arguments)
{
	PyObject *packed, *items, *spans, *result = NULL;
	const struct vramp_key *keys;
	struct table table;
	Py_ssize_t rows;
	int chain;

	if (!PyArg_ParseTuple(arguments, "Sn(KLL)(KLL)(KLL)(KLL)KKIp", &packed, &table.columns,
			      MATRIX(addresses), MATRIX(sizes), MATRIX(blocks), MATRIX(strides),
			      &table.page_offset, &table.page_bytes, &table.tier, &chain))
		return NULL;
	keys = (const void *)PyBytes_AsString(packed);
	rows = PyBytes_Size(packed) / (Py_ssize_t)sizeof(*keys);
	if (rows && table.columns > VRAMP_MAX_SPANS / rows)
		return PyErr_Format(PyExc_ValueError, "a call takes at most %d spans",
				    VRAMP_MAX_SPANS);
	items = PyByteArray_FromStringAndSize(NULL, rows * (Py_ssize_t)sizeof(struct vramp_item));
	spans = PyByteArray_FromStringAndSize(NULL, rows * table.columns *
							    (Py_ssize_t)sizeof(struct vramp_span));
	if (items && spans)
		result = fill(&table, keys, rows, items, spans);
	if (result && chain)
		link_items(items, rows, keys);
	Py_XDECREF(items);
	Py_XDECREF(spans);
	return result;
}
