/* SPDX-License-Identifier: MIT */
/* The functions of _choices.c, for the module's table. _native.pyi says what they do. */
#ifndef PYTHON_CHOICES_H
#define PYTHON_CHOICES_H

#define Py_LIMITED_API 0x030a0000
#include <Python.h>

PyObject *choose(PyObject *module, PyObject *arguments);
PyObject *use(PyObject *module, PyObject *arguments);

#endif
