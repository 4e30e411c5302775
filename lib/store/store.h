/* SPDX-License-Identifier: MIT */
/*
 * Where written pages go beyond host memory: a folder, or a server that several processes share.
 * A store has threads of its own. Its calls are safe from any thread and, but for opening and
 * closing, never wait, so they may be made under the owner's lock.
 */
#ifndef STORE_STORE_H
#define STORE_STORE_H

#include <stdbool.h>
#include <vramp/file.h>

#include "base/error.h"
#include "base/log.h"

/* A page's buffer starts at a multiple of this, and the store may use it up to the next one. */
#define STORE_BLOCK 4096

struct store;

enum store_action {
	STORE_FIND,   /* sets `bytes` */
	STORE_READ,   /* the whole page, checked */
	STORE_WRITE,  /* only reads the buffer. A kept page stays until its successor is durable */
	STORE_KEEP,   /* makes a folder's page kept, or removes it if it is torn */
	STORE_REMOVE, /* succeeds if there is no such page */
	STORE_FLUSH,  /* makes durable all that had finished when it was submitted */
	STORE_UNHOLD, /* ends one hold that this opener has on a folder's page, if it has any */
	STORE_CLEAR,  /* removes every page but a folder's kept ones, held or not. It has no key */
};

/* Operations on one key take effect in the order of their submission. Each ends in bounded time. */
struct store_op {
	enum store_action action;
	/* A server takes no notice of these four. */
	bool keep;    /* for a write: the page is never evicted */
	bool use;     /* a find counts as a use of the page, as a read does */
	bool hold;    /* nobody evicts what a find has found, until STORE_UNHOLD or our end */
	bool chained; /* a write or a find names `parent`, which is evicted only after the page */
	struct vramp_key key, parent;
	char *data;
	uint64_t bytes;
	uint64_t stamp; /* that a folder's read or write gives, as store_peek() does */

	/*
	 * Set for the `finished` callback. -ENOENT: there is no such page, or it has another size.
	 * -EBADMSG: it was corrupt, and is now gone. -ENOSPC: the budget or the disk is full.
	 * -EEXIST: another opener wrote the key to the folder first, and its bytes stay. A write
	 * with `keep` has made them kept.
	 */
	int status;
	struct error *error; /* why, for a status other than -ENOENT; NULL if memory ran out */
	struct store_op *next;
};

struct store_options {
	const char *location; /* a folder, or a redis:// URL */
	const char *name_space;
	uint64_t budget; /* of a folder; 0 is the default */
	enum vramp_io io;
	uint32_t timeout_ms; /* for a silent server or a stopped process; 0 is the default */
	const struct logger *logger;

	/*
	 * These run one at a time, in the order of the events, on a thread of the store's and with
	 * none of its locks held. The operations, linked by `next`, are the owner's again, and it
	 * frees each `error`.
	 */
	void *context;
	void (*finished)(void *context, struct store_op *ops);
	void (*evicted)(void *context, struct vramp_key key); /* only what this opener evicts */
};

struct store_info {
	bool shared;	    /* others may change it, so nothing can be kept there */
	uint32_t fallbacks; /* enum vramp_fallback */
	uint64_t budget;    /* the rest are 0 for a server */
	uint64_t bytes;
	uint64_t pages;
	uint64_t kept_bytes;
};

struct store_page {
	uint64_t bytes;
	bool kept;
	bool may_be_torn; /* by a power loss, and it has not been read since */
	uint64_t stamp;	  /* changes with its bytes */
};

/* The length of "redis" in "redis://host", or 0 if the location is no URL. */
size_t store_scheme_length(const char *location);

int store_open(const struct store_options *options, struct store **store);
/* From then on, operations on a server fail without waiting for it. A folder takes no notice. */
void store_give_up_at(struct store *store, uint64_t time);
/*
 * Blocks until every operation has finished. -ETIMEDOUT: no callback runs any more, but the owner
 * must leak the unfinished operations and their buffers. -EIO: it is closed, but not durable.
 */
int store_close(struct store *store, uint64_t deadline);

/* Takes operations linked by `next`. */
void store_submit(struct store *store, struct store_op *ops);

/*
 * 1 or 0, for a page that is or is not there. One whose removal was submitted is not, and one with
 * an unfinished operation is not evicted by this opener. -EAGAIN, with no message, from a server:
 * only STORE_FIND can tell.
 */
int store_peek(struct store *store, struct vramp_key key, struct store_page *page);

void store_info(struct store *store, struct store_info *info);

#endif
