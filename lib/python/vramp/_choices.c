// SPDX-License-Identifier: MIT
/* From an array of choices to a lease on the pieces that they name, and the choices in order. */
#include "_choices.h"

#include <stdbool.h>
#include <vramp/page.h>
#include <vramp/pool.h>

#include "_hold.h"

#define MOST_CHOICES (1 << 30)

/* As in torch/choices.py. */
enum order {
	AS_GIVEN,
	BY_PIECE,
	BY_SLOT,
	FOR_GRADIENTS
};

/* The choices of one piece. */
struct group {
	int64_t piece;
	int64_t slot; /* without a lease, the piece again */
	uint32_t count;
	uint32_t start, next; /* among the sorted choices */
	bool is_late;	      /* still loading; or without a lease, not on the device */
};

struct choosing {
	PyObject *owner, *first_key;
	uint64_t cache, stream;
	uint32_t pool;
	Py_ssize_t most, limit, count, per_source;
	int once, early, order;

	struct hold *hold;
	struct vramp_pool_info info;
	size_t group_count;
	struct group *groups;
	uint32_t *group_of; /* each choice */
	uint32_t *buckets;  /* a group's number plus one */
	unsigned int bits;  /* of a bucket's number */
	/* These have an element for each group. */
	struct group **sorted;
	struct vramp_key *keys;
	uint32_t *answers;
	uint8_t *loading;
};

/* All in one block, which begins with the groups. */
static bool allocate(struct choosing *c)
{
	size_t most = Py_MIN(c->count, c->limit), buckets;
	size_t each = sizeof(*c->groups) + sizeof(struct group *) + sizeof(*c->keys) +
		      sizeof(*c->answers) + sizeof(*c->loading);

	for (c->bits = 1; (buckets = (size_t)1 << c->bits) < 2 * most;)
		c->bits++;
	c->groups = PyMem_Malloc(most * each + (c->count + buckets) * sizeof(uint32_t));
	if (!c->groups)
		return PyErr_NoMemory();
	c->sorted = (struct group **)(c->groups + most);
	c->keys = (struct vramp_key *)(c->sorted + most);
	c->answers = (uint32_t *)(c->keys + most);
	c->group_of = c->answers + most;
	c->buckets = c->group_of + c->count;
	c->loading = (uint8_t *)(c->buckets + buckets);
	memset(c->buckets, 0, buckets * sizeof(*c->buckets));
	return true;
}

/* Each choice is read once, so another thread's write cannot get around the check. */
static bool find_groups(struct choosing *c, const int64_t *choices)
{
	size_t mask = ((size_t)1 << c->bits) - 1;

	for (Py_ssize_t i = 0; i < c->count; i++) {
		int64_t piece = choices[i];
		size_t at = (uint64_t)piece * UINT64_C(0x9e3779b97f4a7c15) >> (64 - c->bits);

		if (piece < 0 || piece >= c->limit)
			return PyErr_Format(PyExc_IndexError, "%lld", (long long)piece);
		while (c->buckets[at] && c->groups[c->buckets[at] - 1].piece != piece)
			at = (at + 1) & mask;
		if (!c->buckets[at]) {
			c->sorted[c->group_count] = &c->groups[c->group_count];
			c->groups[c->group_count] = (struct group){ .piece = piece, .slot = piece };
			c->buckets[at] = ++c->group_count;
		}
		c->group_of[i] = c->buckets[at] - 1;
		c->groups[c->group_of[i]].count++;
	}
	return true;
}

static int by_piece(const void *left, const void *right)
{
	const struct group *a = *(struct group *const *)left, *b = *(struct group *const *)right;

	return (a->piece > b->piece) - (a->piece < b->piece);
}

static int by_arrival(const void *left, const void *right)
{
	const struct group *a = *(struct group *const *)left, *b = *(struct group *const *)right;

	return a->is_late - b->is_late ?: (a->slot > b->slot) - (a->slot < b->slot);
}

static void sort(struct choosing *c, int (*compare)(const void *, const void *))
{
	qsort((void *)c->sorted, c->group_count, sizeof(struct group *), compare);
}

/* A function is told which pieces to define first. */
static PyObject *find_first_key(const struct choosing *c, size_t wanted)
{
	PyObject *pieces;

	if (PyBytes_Check(c->first_key))
		return Py_NewRef(c->first_key);
	pieces = PyTuple_New((Py_ssize_t)wanted);
	for (size_t i = 0; pieces && i < wanted; i++) {
		PyObject *piece = PyLong_FromLongLong(c->sorted[i]->piece);

		if (!piece || PyTuple_SetItem(pieces, (Py_ssize_t)i, piece))
			Py_CLEAR(pieces);
	}
	return pieces ? PyObject_CallFunction(c->first_key, "(N)", pieces) : NULL;
}

static bool make_keys(struct choosing *c, size_t to_define)
{
	PyObject *packed = find_first_key(c, to_define);
	struct vramp_key first;
	Py_ssize_t size;
	char *bytes;
	bool is_key = packed && !PyBytes_AsStringAndSize(packed, &bytes, &size);

	if (is_key && size != sizeof(first))
		is_key = PyErr_Format(PyExc_ValueError, "a key cannot have %zd bytes", size);
	if (is_key)
		memcpy(&first, bytes, sizeof(first));
	for (size_t i = 0; is_key && i < c->group_count; i++)
		c->keys[i] = (struct vramp_key){ first.high, first.low + c->sorted[i]->piece };
	Py_XDECREF(packed);
	return is_key;
}

/* The pool is asked for its place last, when it can no longer move. */
static int lease(struct choosing *c)
{
	struct vramp_acquire_options options = { .size = sizeof(options),
						 .flags = c->once ? VRAMP_ACQUIRE_ONCE : 0,
						 .stream = c->stream,
						 .slots = c->answers,
						 .loading = c->early ? c->loading : NULL };
	int ret = vramp_acquire(c->hold->cache, c->keys, c->group_count, &options, &c->hold->lease,
				NULL);

	for (size_t i = 0; !ret && i < c->group_count; i++) {
		c->sorted[i]->slot = c->answers[i];
		c->sorted[i]->is_late = c->early && c->loading[i];
	}
	return ret ?: vramp_pool_info(c->hold->cache, c->pool, &c->info);
}

/* Those that are there go first, before a later wave evicts them. */
static int look_up(struct choosing *c)
{
	int ret = vramp_lookup((struct vramp_cache *)(uintptr_t)c->cache, c->keys, c->group_count,
			       c->answers);

	for (size_t i = 0; !ret && i < c->group_count; i++)
		c->sorted[i]->is_late = !(c->answers[i] & VRAMP_ON_DEVICE);
	return ret;
}

static void set_starts(struct choosing *c)
{
	uint32_t start = 0;

	for (size_t i = 0; i < c->group_count; i++) {
		c->sorted[i]->start = c->sorted[i]->next = start;
		start += c->sorted[i]->count;
	}
}

/* Writes that are scattered cost the most, so only the sources are. */
static void write_arrays(struct choosing *c, int64_t *slots)
{
	int64_t *sources = slots + c->count, *places = sources + c->count, source = 0;
	bool is_as_given = c->hold && c->order == AS_GIVEN;

	memset(sources, 0, c->count * sizeof(*sources)); /* brings them into the CPU's cache */
	for (Py_ssize_t i = 0, left = c->per_source; i < c->count; i++) {
		struct group *group = &c->groups[c->group_of[i]];

		places[i] = is_as_given ? i : group->next++;
		sources[places[i]] = source;
		if (is_as_given)
			slots[i] = group->slot;
		if (!--left) {
			left = c->per_source;
			source++;
		}
	}
	for (const struct group *at = c->groups; at < c->groups + c->group_count; at++) {
		for (size_t i = at->start, stop = at->next; i < stop; i++)
			slots[i] = at->slot;
	}
}

/* The groups lie among the choices as the order says, and are left sorted by their arrival. */
static int arrange(struct choosing *c, int64_t *arrays)
{
	int ret = c->hold ? lease(c) : c->order == FOR_GRADIENTS ? 0 : look_up(c);
	bool goes_by_arrival = !c->hold || c->order == BY_SLOT;

	if (ret)
		return ret;
	if (!goes_by_arrival)
		set_starts(c);
	sort(c, by_arrival);
	if (goes_by_arrival)
		set_starts(c);
	write_arrays(c, arrays);
	return 0;
}

static PyObject *describe(const struct choosing *c)
{
	PyObject *groups = PyTuple_New((Py_ssize_t)c->group_count);
	Py_ssize_t ready = 0;

	for (size_t i = 0; groups && i < c->group_count; i++) {
		const struct group *at = c->sorted[i];
		PyObject *group =
			Py_BuildValue("LII", (long long)at->slot, at->start, at->start + at->count);

		ready += !at->is_late;
		if (!group || PyTuple_SetItem(groups, (Py_ssize_t)i, group))
			Py_CLEAR(groups);
	}
	return Py_BuildValue("OKINn", c->hold ? (PyObject *)c->hold : Py_None, c->info.base,
			     c->info.slots, groups, ready);
}

static PyObject *serve(PyObject *module, struct choosing *c, int64_t *arrays)
{
	bool fits = (Py_ssize_t)c->group_count <= c->most;
	PyThreadState *state;
	int ret;

	sort(c, by_piece);
	if (!make_keys(c, fits ? c->group_count : 0))
		return NULL;
	c->hold = fits ? hold_new(module, c->owner, c->cache) : NULL;
	if (fits && !c->hold)
		return NULL;
	state = PyEval_SaveThread();
	ret = arrange(c, arrays);
	PyEval_RestoreThread(state);
	return ret ? raise_error(ret) : describe(c);
}

PyObject *choose(PyObject *module, PyObject *arguments)
{
	struct choosing c = { .info.size = sizeof(c.info) };
	uint64_t choices, arrays;
	PyObject *result = NULL;

	if (!PyArg_ParseTuple(arguments, "(OKInnO)KppiKnnK", &c.owner, &c.cache, &c.pool, &c.most,
			      &c.limit, &c.first_key, &c.stream, &c.once, &c.early, &c.order,
			      &choices, &c.count, &c.per_source, &arrays))
		return NULL;
	if (c.count < 1 || c.count > MOST_CHOICES || c.limit < 1 || c.per_source < 1)
		return PyErr_Format(PyExc_ValueError,
				    "one call makes 1 to %d choices, not %zd among %zd",
				    MOST_CHOICES, c.count, c.limit);
	if (allocate(&c) && find_groups(&c, (const int64_t *)(uintptr_t)choices))
		result = serve(module, &c, (int64_t *)(uintptr_t)arrays);
	Py_XDECREF((PyObject *)c.hold);
	PyMem_Free(c.groups);
	return result;
}

PyObject *use(PyObject *module, PyObject *arguments)
{
	PyObject *type = PyDict_GetItemString(PyModule_GetDict(module), "Hold");
	PyThreadState *state;
	struct hold *hold;
	uint64_t stream;
	int ret;

	if (!PyArg_ParseTuple(arguments, "O!K", type, &hold, &stream))
		return NULL;
	state = PyEval_SaveThread();
	ret = vramp_lease_use(hold->cache, hold->lease, stream);
	PyEval_RestoreThread(state);
	return ret ? raise_error(ret) : Py_NewRef(Py_None);
}
