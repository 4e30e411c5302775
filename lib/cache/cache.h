/* SPDX-License-Identifier: MIT */
/*
 * The cache carries out what its two tiers decide. `lock` guards every field that can change, and
 * the functions that the files of lib/cache share are called with it held, unless they say not.
 */
#ifndef CACHE_CACHE_H
#define CACHE_CACHE_H

#include <pthread.h>
#include <sys/queue.h>
#include <vramp/cache.h>
#include <vramp/page.h>

#include "base/keys.h"
#include "base/log.h"
#include "cache/deadline.h"
#include "core/tier.h"
#include "drv/pipeline.h"
#include "drv/region.h"

/* The tiers count in these. */
#define UNIT ((uint64_t)VRAMP_PAGE_ALIGNMENT)
#define TIER_COUNT 2

TAILQ_HEAD(request_list, request);
TAILQ_HEAD(lease_list, lease);
TAILQ_HEAD(load_list, page_load);

/* Written pages, oldest first. */
struct written_list {
	TAILQ_HEAD(, written) pages;
	size_t count;
	uint64_t size; /* in units of the device */
};

/* A call from its first wait until it returns. */
struct waiting_call {
	uint64_t since; /* 0 until then */
	TAILQ_ENTRY(waiting_call) link;
};

/* A tier, its memory and those who want it. */
struct level {
	struct tier tier;
	struct region *region; /* for the thread that set `resizing` */
	uint64_t budget;       /* in bytes, or VRAMP_NO_LIMIT */
	uint64_t defined;      /* in units, as are the next two: what all pages would take */
	uint64_t pinned;
	uint64_t fixed; /* in zone 0: pins and reservations */
	uint64_t lag;	/* the largest page that it has yet to grow for, having no limit */
	bool shrinking; /* so its size says nothing of what will fit */
	struct request_list waiters;
};

struct groups {
	struct key_table keys;
	struct group **by_id; /* NULL where an id is free */
	size_t capacity;
	size_t evictable, most;
	TAILQ_HEAD(, group) by_recency; /* oldest first */
	TAILQ_HEAD(, group) broken;	/* a member has left the device, and the rest have yet to */
};

struct vramp_cache {
	struct vramp_device *device;
	struct copy_stream *uploads;
	struct pipeline *pipeline;
	struct logger logger;
	char name[64];
	uint32_t timeout_ms;
	bool follows_order;
	struct recorder *recorder;   /* NULL unless there is a trace */
	struct publisher *publisher; /* NULL unless it has a status file */

	pthread_mutex_t lock;
	pthread_cond_t changed; /* a hold or load ended, or a waiter or budget changed */

	struct level levels[TIER_COUNT];
	uint64_t staging_bytes;
	bool resizing;

	struct key_table keys;
	struct page *pages;
	size_t page_capacity;
	uint32_t forgotten; /* pages that only wait for their last hold, linked by `position` */

	struct lease **leases;
	size_t lease_count, lease_capacity;
	uint64_t lease_serial;
	struct lease_list live_leases; /* oldest first */
	size_t abandoned_leases;       /* of those */
	struct lease_list spare_leases;
	struct fence_queue *fence_queues; /* one for each stream with a released lease */
	size_t fence_queue_count, fence_queue_capacity;
	LIST_HEAD(, pin_owner) pin_owners;
	void *pin_owner_tree; /* the same, for tsearch() */

	struct request_list loading; /* those that hold their pages and wait for the bytes */
	TAILQ_HEAD(, waiting_call) waiting_calls; /* oldest first */
	struct load_list loads;
	struct load_list
		settling; /* finished, but the copy stream may still use their host slots */
	size_t load_count;
	uint64_t loading_bytes;
	struct demotions *demotions; /* set while a shrink evicts */

	struct groups groups;
	struct order *order;
	struct learner *learner; /* NULL until a pass begins */
	struct pool **pools;	 /* by zone */
	size_t pool_capacity;
	uint16_t pool_serial;

	LIST_HEAD(, workspace) workspaces;
	uint64_t forgets; /* pages forgotten so far */
	/* lib/program's. It is closed without the lock, which may fail with -EBUSY. */
	struct program_table *programs;
	int (*close_programs)(struct program_table *programs);

	struct courier *courier;   /* NULL until a page is written */
	struct written_list dirty; /* on the device, in zone 0 */
	size_t unfinished_writes;  /* released leases */
	size_t room_wanted;	   /* calls that wait for room on the device */

	struct vramp_stats counters; /* those that no other part keeps */
};

static inline struct tier *device_tier(struct vramp_cache *cache)
{
	return &cache->levels[VRAMP_TIER_DEVICE].tier;
}

static inline struct tier *host_tier(struct vramp_cache *cache)
{
	return &cache->levels[VRAMP_TIER_HOST].tier;
}

static inline const char *tier_name(enum vramp_tier tier)
{
	return tier == VRAMP_TIER_DEVICE ? "device" : "host";
}

/* cache.c */
/* Takes the lock, unless the cache is NULL, belongs to the parent process or has failed. */
int cache_enter(struct vramp_cache *cache);
/* The same, but a failed device is no obstacle. */
int cache_enter_failed(struct vramp_cache *cache);
/* Drops the lock and returns `result`. */
int cache_leave(struct vramp_cache *cache, int result);
int check_tier(uint32_t tier);
/* How long to sleep before polling a fence again. `round` starts at 0. */
uint64_t poll_pause(unsigned int *round);
/* Drops the lock until something may have changed. */
void cache_wait(struct vramp_cache *cache, uint64_t deadline, unsigned int *round);
/* Ends the holds whose fences have passed. */
void cache_settle(struct vramp_cache *cache);

/* stats.c */
/* vramp_stats(), for threads of our own. */
void cache_read_stats(struct vramp_cache *cache, struct vramp_stats *stats);
/* The time between them counts in `stall_ns`. The first may be repeated, or left out. */
void cache_stall_begin(struct vramp_cache *cache, struct waiting_call *call);
void cache_stall_end(struct vramp_cache *cache, struct waiting_call *call);

/* budget.c */
/* Without the lock. The first budget of a tier, whose region is open. */
int budget_open(struct vramp_cache *cache, enum vramp_tier tier, uint64_t bytes);
uint64_t budget_staging(uint64_t host_budget);
/* The least host budget whose tier has this many bytes. */
uint64_t budget_for_host_tier(uint64_t bytes);
/* Grows each tier with no limit until that many more units fit. May drop the lock. */
int budget_cover(struct vramp_cache *cache, const uint64_t units[TIER_COUNT]);
/* For callers that cannot drop the lock: notes a page that was counted, for the next call. */
void budget_lag(struct vramp_cache *cache, enum vramp_tier tier, uint32_t page);
void budget_catch_up(struct vramp_cache *cache);
/* The page is leaving the device. */
void budget_note_eviction(struct vramp_cache *cache, uint32_t page);

/* explain.c */
#define PAGE_NAME_MAX 200
const char *explain_key(struct vramp_key key, char name[PAGE_NAME_MAX]);
const char *explain_page(struct vramp_cache *cache, uint32_t page, char name[PAGE_NAME_MAX]);
/* Each sets the message and returns the error. */
int explain_unknown(struct vramp_key key);
int explain_never_fits(struct vramp_cache *cache, enum vramp_tier which, const uint32_t *pages,
		       size_t count);
/* Adds who holds the tier's pages, or just that one, to the message. */
void explain_holders(struct vramp_cache *cache, enum vramp_tier tier, uint32_t page);

#endif
