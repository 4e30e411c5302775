/* SPDX-License-Identifier: MIT */
/* The functions of _items.c, for the module's table. _native.pyi says what they do. */
#ifndef PYTHON_ITEMS_H
#define PYTHON_ITEMS_H

#define Py_LIMITED_API 0x030a0000
#include <Python.h>

PyObject *hash_name(PyObject *module, PyObject *name);
PyObject *make_items(PyObject *module, PyObject *arguments);

#endif
