// SPDX-License-Identifier: MIT
#include "cache/state/link.h"

#include <stdlib.h>

#include "base/array.h"

#define MOST_LINKS 65536

struct link *links_get(struct links *links, struct vramp_key key)
{
	uint32_t id = keys_find(&links->keys, key);

	if (id != NO_ID)
		return &links->by_id[id];
	if (links->keys.linked == MOST_LINKS) {
		id = links->oldest++ % MOST_LINKS;
		keys_unlink(&links->keys, id);
	} else if (array_reserve(links->by_id, links->capacity, links->keys.id_count + 1) ||
		   keys_new_id(&links->keys, &id)) {
		return NULL;
	}
	keys_link(&links->keys, id, key);
	links->by_id[id] = (struct link){ 0 };
	return &links->by_id[id];
}

struct link *links_find(const struct links *links, struct vramp_key key)
{
	uint32_t id = keys_find(&links->keys, key);

	return id == NO_ID ? NULL : &links->by_id[id];
}

void links_destroy(struct links *links)
{
	keys_destroy(&links->keys);
	free(links->by_id);
}
