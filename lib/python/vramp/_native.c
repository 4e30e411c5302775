// SPDX-License-Identifier: MIT
/*
 * What ctypes cannot do safely. A lease must end even if KeyboardInterrupt arrives, and a DLPack
 * deleter runs on any thread, with an exception pending or not; so neither may run Python code.
 * The log's callback may not even wait for the GIL, and the last closing comes after Python's end.
 */
#include "_choices.h"
#include "_hold.h"
#include "_items.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/queue.h>
#include <vramp/lease.h>
#include <vramp/written.h>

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

/* Under the GIL. */
static LIST_HEAD(, hold) holds;

PyObject *raise_error(int code)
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
	int ret = vramp_release_later(hold->cache, hold->lease);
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

	LIST_REMOVE(hold, link);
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

struct hold *hold_new(PyObject *module, PyObject *owner, uint64_t cache)
{
	PyObject *type = PyDict_GetItemString(PyModule_GetDict(module), "Hold");
	struct hold *hold = (struct hold *)PyType_GenericAlloc((PyTypeObject *)type, 0);

	if (!hold)
		return NULL;
	hold->owner = Py_NewRef(owner);
	hold->cache = (struct vramp_cache *)(uintptr_t)cache;
	hold->thread = pthread_self();
	LIST_INSERT_HEAD(&holds, hold, link);
	return hold;
}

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
	PyObject *owner, *keys, *result;
	struct hold *hold;
	uint64_t cache;

	if (!PyArg_ParseTuple(arguments, "OKSKIIz", &owner, &cache, &keys, &options.stream,
			      &options.flags, &options.timeout_ms, &options.owner))
		return NULL;
	hold = hold_new(module, owner, cache);
	if (!hold)
		return NULL;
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

#define MOST_MESSAGES 4096

struct message {
	struct message *next;
	int level;
	char text[];
};

/* It has no lock, which a fork could leave held. */
static struct {
	struct message *_Atomic newest;
	atomic_uint count, dropped;
	sem_t filled;
	atomic_bool direct; /* Python is ending, so messages go where its last resort puts them */
} queue;

static void log_enqueue(void *Py_UNUSED(context), enum vramp_log_level level, const char *text)
{
	struct message *message = NULL, *older = queue.newest;

	if (queue.direct) {
		if (level <= VRAMP_LOG_WARNING)
			fprintf(stderr, "vramp: %s\n", text);
		return;
	}
	if (queue.count < MOST_MESSAGES)
		message = malloc(sizeof(*message) + strlen(text) + 1);
	if (!message) {
		queue.dropped++;
		return;
	}
	queue.count++;
	message->level = level;
	memcpy(message->text, text, strlen(text) + 1);
	do
		message->next = older;
	while (!atomic_compare_exchange_weak(&queue.newest, &older, message));
	sem_post(&queue.filled);
}

static PyObject *log_function(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none))
{
	return PyLong_FromSize_t((uintptr_t)log_enqueue);
}

static PyObject *log_take(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none))
{
	struct message *next = atomic_exchange(&queue.newest, NULL);
	PyObject *list = PyList_New(0);

	while (next) {
		struct message *message = next;
		PyObject *text = list ? PyUnicode_DecodeUTF8(message->text, strlen(message->text),
							     "backslashreplace")
				      : NULL;
		PyObject *pair = text ? Py_BuildValue("iN", message->level, text) : NULL;

		if (!pair || PyList_Insert(list, 0, pair))
			Py_CLEAR(list);
		Py_XDECREF(pair);
		next = message->next;
		free(message);
		queue.count--;
	}
	return list ? Py_BuildValue("NI", list, atomic_exchange(&queue.dropped, 0)) : NULL;
}

static PyObject *log_wait(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none))
{
	PyThreadState *state = PyEval_SaveThread();

	sem_wait(&queue.filled);
	PyEval_RestoreThread(state);
	Py_RETURN_NONE;
}

static PyObject *log_end(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none))
{
	queue.direct = true;
	sem_post(&queue.filled);
	Py_RETURN_NONE;
}

/* The caches that were open when Python began to exit. */
struct leftover {
	struct leftover *next;
	struct vramp_cache *cache;
	int idle, stores;
};

static struct leftover *leftovers;

/*
 * Arrays are not freed once Python is ending, so their leases last. Another thread's stay held,
 * since it may have stopped halfway through a write.
 */
static int release_and_close(struct vramp_cache *cache)
{
	struct hold *hold;

	LIST_FOREACH(hold, &holds, link) {
		if (hold->cache == cache && pthread_equal(hold->thread, pthread_self()))
			vramp_release_later(cache, hold->lease);
	}
	return vramp_cache_close(cache);
}

static void close_leftovers(void)
{
	while (leftovers) {
		struct leftover *left = leftovers;
		int ret = left->idle ? release_and_close(left->cache) : -EBUSY;

		if (ret == -EBUSY)
			ret = left->stores ? vramp_flush(left->cache, 0) : 0;
		if (ret && ret != -ECHILD)
			fprintf(stderr, "vramp: closing a cache at exit failed: %s\n",
				vramp_error_message());
		leftovers = left->next;
		free(left);
	}
}

static PyObject *close_at_exit(PyObject *Py_UNUSED(module), PyObject *arguments)
{
	struct leftover *left;
	int idle, stores;
	uint64_t cache;

	if (!PyArg_ParseTuple(arguments, "Kpp", &cache, &idle, &stores))
		return NULL;
	/* Registered this late, it runs before the exit handlers of the GPU's driver. */
	left = leftovers || !atexit(close_leftovers) ? malloc(sizeof(*left)) : NULL;
	if (!left)
		return PyErr_NoMemory();
	*left = (struct leftover){ leftovers, (struct vramp_cache *)(uintptr_t)cache, idle,
				   stores };
	leftovers = left;
	Py_RETURN_NONE;
}

static PyMethodDef functions[] = {
	{ "acquire", acquire, METH_VARARGS, NULL },
	{ "capsule", capsule, METH_VARARGS, NULL },
	{ "choose", choose, METH_VARARGS, NULL },
	{ "close_at_exit", close_at_exit, METH_VARARGS, NULL },
	{ "hash_name", hash_name, METH_O, NULL },
	{ "make_items", make_items, METH_VARARGS, NULL },
	{ "log_function", log_function, METH_NOARGS, NULL },
	{ "log_take", log_take, METH_NOARGS, NULL },
	{ "log_wait", log_wait, METH_NOARGS, NULL },
	{ "log_end", log_end, METH_NOARGS, NULL },
	{ "use", use, METH_VARARGS, NULL },
	{ 0 },
};

static PyModuleDef definition = { PyModuleDef_HEAD_INIT, "vramp._native", .m_methods = functions };

PyMODINIT_FUNC PyInit__native(void);

PyMODINIT_FUNC PyInit__native(void)
{
	PyObject *module = PyModule_Create(&definition);
	PyObject *type = module ? PyType_FromSpec(&hold_spec) : NULL;

	sem_init(&queue.filled, 0, 0);
	if (!type || PyModule_AddObjectRef(module, "Hold", type))
		Py_CLEAR(module);
	Py_XDECREF(type);
	return module;
}
