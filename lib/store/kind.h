/* SPDX-License-Identifier: MIT */
/* What each kind of store provides. store.h says what the calls mean. */
#ifndef STORE_KIND_H
#define STORE_KIND_H

#include "store/store.h"

/* Each kind's state starts with this. */
struct store {
	const struct store_kind *kind;
};

struct store_kind {
	bool (*claims)(const char *location);
	int (*open)(const struct store_options *options, struct store **store);
	void (*give_up_at)(struct store *store, uint64_t time); /* may be NULL */
	int (*close)(struct store *store, uint64_t deadline);
	void (*submit)(struct store *store, struct store_op *ops);
	int (*peek)(struct store *store, struct vramp_key key, struct store_page *page);
	void (*info)(struct store *store, struct store_info *info);
};

extern const struct store_kind folder_kind, redis_kind;

#endif
