/* SPDX-License-Identifier: MIT */
/* What each kind of store provides, and what they share. store.h says what the calls mean. */
#ifndef STORE_KIND_H
#define STORE_KIND_H

#include <stdlib.h>
#include <unistd.h>

#include "store/store.h"

/* Each kind's state starts with this. */
struct store {
	const struct store_kind *kind;
	int bell; /* an eventfd that wakes its thread */
	void *context;
	void (*finished)(void *context, struct store_op *ops);
	void (*evicted)(void *context, struct vramp_key key);
};

static inline void store_free(struct store *store)
{
	close(store->bell);
	free(store);
}

struct store_kind {
	size_t size; /* of its state, which starts as zeroes beyond its `struct store` */
	/* Closing, and an opening that fails, end with store_free(). */
	int (*open)(struct store *store, const struct store_options *options);
	void (*give_up_at)(struct store *store, uint64_t time); /* may be NULL */
	int (*close)(struct store *store, uint64_t deadline);
	void (*submit)(struct store *store, struct store_op *ops);
	/* Both are NULL for a store that is shared. */
	int (*peek)(struct store *store, struct vramp_key key, struct store_page *page);
	void (*info)(struct store *store, struct store_info *info);
};

extern const struct store_kind folder_kind, redis_kind;

/* First in, first out. All zero is empty. */
struct op_queue {
	struct store_op *first, *last;
};

static inline void op_push(struct op_queue *queue, struct store_op *op)
{
	op->next = NULL;
	*(queue->first ? &queue->last->next : &queue->first) = op;
	queue->last = op;
}

/* Takes the first from a queue's `first`, or from any list. */
static inline struct store_op *op_pop(struct store_op **list)
{
	struct store_op *op = *list;

	if (op)
		*list = op->next;
	return op;
}

static inline struct store_op *op_pop_all(struct op_queue *queue)
{
	struct store_op *ops = queue->first;

	queue->first = NULL;
	return ops;
}

/* Gives it this status, with the thread's message, and queues it. */
static inline void op_finish(struct op_queue *finished, struct store_op *op, int status)
{
	op->status = status;
	op->error = status && status != -ENOENT ? malloc(sizeof(*op->error)) : NULL;
	if (op->error)
		error_save(op->error, status);
	op_push(finished, op);
}

#endif
