// SPDX-License-Identifier: MIT
/*
 * What ctypes cannot do safely. A lease must end even if KeyboardInterrupt arrives, and a DLPack
 * deleter runs on any thread, with an exception pending or not; so neither may run Python code.
 */
#define Py_LIMITED_API 0x030a0000
#include <Python.h>
#include <errno.h>
#include <stdbool.h>
#include <vramp/lease.h>

/* The structs of DLPack's ABI, in version 1 and in the unversioned form before it. */
struct dl_tensor {
	uint64_t data;
	int32_t device_type, device_id;
	int32_t rank;
	uint8_t code, bits;
	uint16_t lanes;
	int64_t *shape, *strides;
	uint64_t byte_offset;
};

struct dl_managed {
	struct dl_tensor tensor;
	void *context;
	void (*deleter)(void *self);
};

struct dl_versioned {
	uint32_t major, minor;
	void *context;
	void (*deleter)(void *self);
	uint64_t flags;
	struct dl_tensor tensor;
};

#define DL_READ_ONLY 1

struct export
{
	union {
		struct dl_managed managed;
		struct dl_versioned versioned;
	};
	PyObject *owner;
	int64_t sizes[]; /* the shape, then the strides */
};

struct hold {
	PyObject base;
	PyObject *owner; /* keeps the cache open */
	struct vramp_cache *cache;
	uint64_t lease;
};

static PyObject *raise_error(int code)
{
	PyObject *arguments =
		Py_BuildValue("iN", -code, PyUnicode_DecodeFSDefault(vramp_error_message()));

	if (arguments)
		PyErr_SetObject(PyExc_OSError, arguments);
	Py_XDECREF(arguments);
	return NULL;
}

static void release(struct hold *hold)
{
	PyThreadState *state = PyEval_SaveThread();
	int ret = vramp_release(hold->cache, hold->lease);
	PyObject *type, *value, *traceback;

	PyEval_RestoreThread(state);
	/* A forked child has nothing to release, and a failed device fails the next call too. */
	if (!ret || ret == -ECHILD || ret == -EIO)
		return;
	PyErr_Fetch(&type, &value, &traceback);
	raise_error(ret);
	PyErr_WriteUnraisable(hold->owner);
	PyErr_Restore(type, value, traceback);
}

static void hold_dealloc(PyObject *self)
{
	struct hold *hold = (struct hold *)self;
	PyObject *type = (PyObject *)Py_TYPE(self);

	if (hold->lease)
		release(hold);
	Py_XDECREF(hold->owner);
	PyObject_Free(self);
	Py_DECREF(type);
}

static PyType_Slot hold_slots[] = { { Py_tp_dealloc, hold_dealloc }, { 0 } };

static PyType_Spec hold_spec = {
	.name = "vramp._native.Hold",
	.basicsize = sizeof(struct hold),
	.flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
	.slots = hold_slots,
};

static PyObject *list_places(const uint64_t *addresses, const uint32_t *slots, Py_ssize_t count)
{
	PyObject *places = PyList_New(count);

	for (Py_ssize_t i = 0; places && i < count; i++) {
		PyObject *place = Py_BuildValue("KI", addresses[i], slots[i]);

		if (!place || PyList_SetItem(places, i, place))
			Py_CLEAR(places);
	}
	return places;
}

static PyObject *fill_hold(struct hold *hold, PyObject *packed_keys,
			   struct vramp_acquire_options *options)
{
	Py_ssize_t count = PyBytes_Size(packed_keys) / (Py_ssize_t)sizeof(struct vramp_key);
	const struct vramp_key *keys = (const void *)PyBytes_AsString(packed_keys);
	uint64_t *addresses = PyMem_Calloc(count, sizeof(*addresses) + sizeof(*options->slots));
	PyThreadState *state;
	PyObject *places;
	int ret;

	if (!addresses)
		return PyErr_NoMemory();
	options->slots = (uint32_t *)(addresses + count);
	state = PyEval_SaveThread();
	ret = vramp_acquire(hold->cache, keys, count, options, &hold->lease, addresses);
	PyEval_RestoreThread(state);
	places = ret ? raise_error(ret) : list_places(addresses, options->slots, count);
	PyMem_Free(addresses);
	return places ? Py_BuildValue("OKN", hold, hold->lease, places) : NULL;
}

static PyObject *acquire(PyObject *module, PyObject *arguments)
{
	struct vramp_acquire_options options = { .size = sizeof(options) };
	PyObject *owner, *keys, *type, *result;
	struct hold *hold;
	uint64_t cache;

	if (!PyArg_ParseTuple(arguments, "OKSKIIz", &owner, &cache, &keys, &options.stream,
			      &options.flags, &options.timeout_ms, &options.owner))
		return NULL;
	type = PyDict_GetItemString(PyModule_GetDict(module), "Hold");
	hold = (struct hold *)PyType_GenericAlloc((PyTypeObject *)type, 0);
	if (!hold)
		return NULL;
	hold->owner = Py_NewRef(owner);
	hold->cache = (struct vramp_cache *)(uintptr_t)cache;
	result = fill_hold(hold, keys, &options);
	Py_DECREF((PyObject *)hold);
	return result;
}

static void delete_export(void *self)
{
	struct export *export = self;

	if (Py_IsInitialized()) {
		PyGILState_STATE state = PyGILState_Ensure();

		Py_DECREF(export->owner);
		PyGILState_Release(state);
	}
	free(export);
}

/* A consumer renames the capsule when it takes the deleter over. */
static void delete_unused(PyObject *capsule)
{
	const char *name = PyCapsule_GetName(capsule);

	if (!strncmp(name, "dltensor", strlen("dltensor")))
		delete_export(PyCapsule_GetPointer(capsule, name));
}

static bool read_sizes(PyObject *tuple, int64_t *sizes, int rank)
{
	for (int i = 0; i < rank; i++) {
		PyObject *size = PyTuple_GetItem(tuple, i);

		sizes[i] = size ? PyLong_AsLongLong(size) : -1;
		if (sizes[i] == -1 && PyErr_Occurred())
			return false;
	}
	return true;
}

static PyObject *capsule(PyObject *Py_UNUSED(module), PyObject *arguments)
{
	struct dl_tensor tensor = { .lanes = 1 };
	PyObject *owner, *shape, *strides, *result = NULL;
	struct export *export;
	int versioned, writable = 0;

	if (!PyArg_ParseTuple(arguments, "OK(ii)(bb)O!O!p|p", &owner, &tensor.data,
			      &tensor.device_type, &tensor.device_id, &tensor.code, &tensor.bits,
			      &PyTuple_Type, &shape, &PyTuple_Type, &strides, &versioned,
			      &writable))
		return NULL;
	tensor.rank = PyTuple_Size(shape);
	export = malloc(sizeof(*export) + 2 * sizeof(int64_t) * tensor.rank);
	if (!export)
		return PyErr_NoMemory();
	tensor.shape = export->sizes;
	tensor.strides = export->sizes + tensor.rank;
	if (versioned)
		export->versioned = (struct dl_versioned){
			1, 0, NULL, delete_export, writable ? 0 : DL_READ_ONLY, tensor
		};
	else
		export->managed = (struct dl_managed){ tensor, NULL, delete_export };

	if (read_sizes(shape, tensor.shape, tensor.rank) &&
	    read_sizes(strides, tensor.strides, tensor.rank))
		result = PyCapsule_New(export, versioned ? "dltensor_versioned" : "dltensor",
				       delete_unused);
	if (result)
		export->owner = Py_NewRef(owner);
	else
		free(export);
	return result;
}

static PyMethodDef functions[] = {
	{ "acquire", acquire, METH_VARARGS, NULL },
	{ "capsule", capsule, METH_VARARGS, NULL },
	{ 0 },
};

static PyModuleDef definition = { PyModuleDef_HEAD_INIT, "vramp._native", .m_methods = functions };

PyMODINIT_FUNC PyInit__native(void);

PyMODINIT_FUNC PyInit__native(void)
{
	PyObject *module = PyModule_Create(&definition);
	PyObject *type = module ? PyType_FromSpec(&hold_spec) : NULL;

	if (!type || PyModule_AddObjectRef(module, "Hold", type))
		Py_CLEAR(module);
	Py_XDECREF(type);
	return module;
}
