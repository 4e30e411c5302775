/* SPDX-License-Identifier: MIT */
/* The named caches of this machine at one moment, for vramp top and vramp metrics. */
#ifndef TOOLS_LIVE_CACHES_H
#define TOOLS_LIVE_CACHES_H

#include <jansson.h>
#include <vramp/status.h>

struct live_cache {
	struct vramp_status_cache about;
	struct vramp_stats stats;
	struct vramp_status_owner owners[VRAMP_STATUS_MAX_OWNERS];
};

struct live_caches {
	struct vramp_status *status;
	struct live_cache *caches; /* the readable ones, and then the others */
	size_t count, unreadable;
};

/* Returns an exit status. Call caches_free() only after a success. */
int caches_read(struct live_caches *live, const char *folder);
void caches_free(struct live_caches *live);

const char *state_name(const struct live_cache *cache);
/* As the reader knows it, where it does. */
uint32_t pid_of(const struct live_cache *cache);

/* A figure that each tier has. */
struct tier_use {
	uint64_t budget, arena, used, peak, pinned, dirty, evictions;
};

struct tier_use tier_use(const struct live_cache *cache, uint32_t tier);

/* json.c */
json_t *caches_json(const struct live_caches *live);

#endif
