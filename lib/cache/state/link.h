/* SPDX-License-Identifier: MIT */
/* The places in prefix chains of keys that have no page: the newest that were missed or lost. */
#ifndef CACHE_STATE_LINK_H
#define CACHE_STATE_LINK_H

#include <stdbool.h>

#include "base/keys.h"

struct link {
	struct vramp_key parent;
	bool lost; /* its page was evicted with no store, so those after it are of little use */
};

/* All zero is empty. */
struct links {
	struct key_table keys;
	struct link *by_id;
	size_t capacity;
	uint32_t oldest; /* once it is full */
};

/* Only a hint, so it is dropped if memory has run out. */
void links_note(struct links *links, struct vramp_key key, struct link link);
/* NULL, or valid until the next is noted. */
const struct link *links_find(const struct links *links, struct vramp_key key);
void links_destroy(struct links *links);

#endif
