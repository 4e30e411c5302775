/* SPDX-License-Identifier: MIT */
/* A lease as a Python object, which ends with its last reference. _native.c has its code. */
#ifndef PYTHON_HOLD_H
#define PYTHON_HOLD_H

#define Py_LIMITED_API 0x030a0000
#include <Python.h>

#include <pthread.h>
#include <sys/queue.h>
#include <vramp/lease.h>

struct hold {
	PyObject base;
	PyObject *owner; /* keeps the cache open */
	struct vramp_cache *cache;
	uint64_t lease;
	pthread_t thread;
	LIST_ENTRY(hold) link;
};

/* With no lease yet. */
struct hold *hold_new(PyObject *module, PyObject *owner, uint64_t cache);
/* Raises the library's error, and returns NULL. */
PyObject *raise_error(int code);

#endif
