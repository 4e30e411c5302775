/* SPDX-License-Identifier: MIT */
/* What is known of keys that have no page: the newest of prefix chains that were missed or lost. */
#ifndef CACHE_STATE_LINK_H
#define CACHE_STATE_LINK_H

#include <stdbool.h>

#include "base/keys.h"

struct link {
	struct vramp_key parent;
	uint32_t history[3]; /* the host tier's, of a lost page */
	bool chained;
	bool lost; /* its page was evicted with no store, so those after it are of little use */
};

/* All zero is empty. */
struct links {
	struct key_table keys;
	struct link *by_id;
	size_t capacity;
	uint32_t oldest; /* once it is full */
};

/* Finds or adds it. NULL, with no message, if memory has run out: these are only hints. */
struct link *links_get(struct links *links, struct vramp_key key);
/* NULL, or valid until the next is added. */
struct link *links_find(const struct links *links, struct vramp_key key);
void links_destroy(struct links *links);

#endif
