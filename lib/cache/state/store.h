/* SPDX-License-Identifier: MIT */
/* What the cache knows of its store, and of the calls and flushes that are under way there. */
#ifndef CACHE_STATE_STORE_H
#define CACHE_STATE_STORE_H

#include <stdlib.h>
#include <sys/queue.h>

#include "base/keys.h"
#include "store/store.h"

/* An operation and whom it is for. All of these are NULL once nobody waits for it. */
struct store_call {
	struct store_op op;
	struct written *written;
	struct item *item;
	struct error *result; /* its code stays positive until then */
	uint64_t serial;      /* of a removal */
	TAILQ_ENTRY(store_call) link;
};

/* NULL, with no message, if memory has run out. */
static inline struct store_call *store_call_new(enum store_action action, struct vramp_key key)
{
	struct store_call *call = malloc(sizeof(*call));

	if (call)
		*call = (struct store_call){ .op = { .action = action, .key = key } };
	return call;
}

struct removals {
	TAILQ_HEAD(, store_call) running; /* oldest first */
	uint64_t begun, failed;
	struct error failure;  /* the last */
	struct key_table owed; /* to a server */
	bool lost_track; /* of what is owed, for want of memory: so nothing there is trusted */
	uint32_t next_retry;
	uint64_t retry_at;
};

/* The first few of some pages, as many as a message has room for. All zero is empty. */
struct page_names {
	size_t count, named;
	char text[400];
};

/* What a flush, or closing, has to tell. */
struct flush_report {
	struct error failure;	/* the first */
	struct page_names lost; /* kept pages that will never be stored */
	LIST_ENTRY(flush_report) link;
};

struct flushes {
	LIST_HEAD(, flush_report) waiting;
	struct flush_report untold; /* for the next flush, or for closing */
	size_t due, overtaken;	    /* pages */
	uint64_t rounds;	    /* times that the last due page was concluded */
};

struct storage {
	struct store *handle; /* or NULL */
	bool shared;	      /* it is a server */
	uint64_t budget;
	uint64_t storing_bytes, fetching_bytes;
	uint64_t written_at; /* when a write last ended, or began with none running */
	bool stalled;	     /* a server, for so long that puts wait for it no more */
	uint64_t refused_at;
	struct error refusal; /* the last */
	struct removals removals;
	struct flushes flushes;
	struct error closing_failure; /* once it has been closed */
};

#endif
