/* SPDX-License-Identifier: MIT */
/*
 * All that a cache knows. `lock` guards every field that can change, and the functions below api/
 * are called with it held, unless they say not. Those of state/ never wait, copy or drop it.
 */
#ifndef CACHE_STATE_CACHE_H
#define CACHE_STATE_CACHE_H

#include <assert.h>
#include <vramp/cache.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/numbers.h"
#include "cache/state/group.h"
#include "cache/state/lease.h"
#include "cache/state/order.h"
#include "cache/state/phase.h"
#include "cache/state/pin.h"
#include "cache/state/pool.h"
#include "cache/state/request.h"
#include "cache/state/ticket.h"
#include "drv/pipeline.h"
#include "drv/region.h"

/* A tier, its memory and those who want it. */
struct level {
	struct tier tier;
	struct region *region; /* for the thread that set `resizing` */
	uint64_t budget;       /* in bytes, or VRAMP_NO_LIMIT */
	uint64_t defined;      /* in units, as are the next three: what all pages would take */
	uint64_t pinned;
	uint64_t fixed; /* in zone 0: pins and reservations */
	uint64_t lag;	/* the largest page that it has yet to grow for, having no limit */
	bool deferred;	/* it has less memory than its budget, until budget_take() */
	bool resizing;
	bool shrinking; /* so its size says nothing of what will fit */
	struct request_list waiters;
	size_t room_wanted; /* by so many calls */
	size_t own_holds;   /* of reservations, staging and exports */
};

/* Transfers that fill a page's slot, or a program's place for it. */
struct loads {
	size_t count;
	uint64_t bytes;
	size_t waiters;		     /* that hold their pages and wait for the bytes */
	struct demotions *demotions; /* set while a shrink or a claim evicts */
};

/* The stretches of the host tier that the reads have borrowed. */
struct staging_pages {
	uint32_t pages[PIPELINE_MAX_STRETCHES];
	size_t count;
	uint64_t bytes;
	uint64_t reading; /* bytes of loads from sources */
	uint64_t fence;	  /* covers the uploads of those that have ended */
	uint64_t keep_until, retry_at;
	bool returning;
	bool owed; /* the reads under way have less than they asked for */
};

/* The transfer thread does what no caller is there to do. */
struct transfer_thread {
	pthread_t id;
	pthread_cond_t wake;
	bool woken, stopping;
};

struct vramp_cache {
	struct vramp_device *device;
	struct logger logger;
	char name[64];
	uint32_t timeout_ms;
	uint64_t widest_window; /* from vramp_pass_widen() */
	bool follows_order;
	/* The device's memory is the host's and no host budget was given: sources get no copy. */
	bool one_tier;
	bool is_open, closing;

	pthread_mutex_t lock;
	pthread_cond_t changed;	  /* a hold or transfer ended, or a waiter or budget changed */
	_Atomic pthread_t holder; /* of the lock, in a checked build */
	size_t unchecked;

	struct level levels[TIER_COUNT];
	struct key_table keys;
	struct page *pages;
	size_t page_capacity;
	uint32_t forgotten; /* pages that only wait for their last hold, linked by `position` */
	uint64_t forgets;   /* so far */

	struct leases leases;
	struct pins pins;
	struct groups groups;
	struct pools pools;
	struct order *order;
	struct phases phases;
	struct learner *learner; /* NULL until a pass begins */
	struct loads loads;
	struct staging_pages staging;
	struct written_pages written;
	struct storage store;
	struct tickets tickets;
	TAILQ_HEAD(, wait) stalls; /* oldest first */
	LIST_HEAD(, workspace) workspaces;
	struct vramp_stats counters; /* those that no other part keeps */

	struct transfer_thread thread;
	struct engine *engine;
	struct recorder *recorder;   /* NULL unless there is a trace */
	struct publisher *publisher; /* NULL unless it has a status file */
	/* lib/program's. It is closed without the lock, which may fail with -EBUSY. */
	struct program_table *programs;
	int (*close_programs)(struct program_table *programs);
};

#ifdef VRAMP_CHECKED
#define IS_CHECKED true
#else
#define IS_CHECKED false
#endif

#define holds_lock(cache) pthread_equal((cache)->holder, pthread_self())

/* observe/check.c. Aborts unless every invariant holds, as it must whenever the lock is free. */
void cache_check(struct vramp_cache *cache);

static inline void cache_note_holder(struct vramp_cache *cache, bool holds)
{
	if (IS_CHECKED && !holds)
		cache_check(cache);
	if (IS_CHECKED)
		cache->holder = holds ? pthread_self() : 0;
}

static inline void cache_lock(struct vramp_cache *cache)
{
	pthread_mutex_lock(&cache->lock);
	cache_note_holder(cache, true);
}

static inline void cache_unlock(struct vramp_cache *cache)
{
	cache_note_holder(cache, false);
	pthread_mutex_unlock(&cache->lock);
}

/* Drops the lock and returns `result`. */
static inline int cache_leave(struct vramp_cache *cache, int result)
{
	cache_unlock(cache);
	return result;
}

static inline void cache_sleep(struct vramp_cache *cache, pthread_cond_t *condition, uint64_t until)
{
	cache_note_holder(cache, false);
	clock_wait(condition, &cache->lock, until);
	cache_note_holder(cache, true);
}

static inline void cache_notify(struct vramp_cache *cache)
{
	pthread_cond_broadcast(&cache->changed);
}

/* Has the transfer thread take another turn. */
static inline void cache_wake(struct vramp_cache *cache)
{
	if (!cache->thread.woken)
		pthread_cond_signal(&cache->thread.wake);
	cache->thread.woken = true;
}

static inline struct tier *tier_of(struct vramp_cache *cache, enum vramp_tier tier)
{
	assert(!IS_CHECKED || holds_lock(cache));
	return &cache->levels[tier].tier;
}

#define device_tier(cache) tier_of(cache, VRAMP_TIER_DEVICE)
#define host_tier(cache) tier_of(cache, VRAMP_TIER_HOST)

/* The bytes of a tier that pins and reservations leave, or UINT64_MAX if it has no limit. */
static inline uint64_t room_in(const struct vramp_cache *cache, enum vramp_tier tier)
{
	const struct level *level = &cache->levels[tier];

	if (level->budget == VRAMP_NO_LIMIT)
		return UINT64_MAX;
	return (level->tier.zones[0]->space.size - level->fixed) * UNIT;
}

static inline uint64_t page_bytes(struct vramp_cache *cache, uint32_t page)
{
	return host_tier(cache)->slots[page].size * UNIT - cache->pages[page].padding;
}

static inline uint64_t device_address(struct vramp_cache *cache, uint32_t page)
{
	return device_tier(cache)->slots[page].start * UNIT;
}

static inline uint64_t host_address(struct vramp_cache *cache, uint32_t page)
{
	return host_tier(cache)->slots[page].start * UNIT +
	       source_skew(&cache->pages[page].source, page_bytes(cache, page));
}

/* With two tiers, a device whose memory is the host's stands in for one whose memory is not. */
static inline bool reads_land_in_arena(const struct vramp_cache *cache)
{
	return device_takes_reads(cache->device) &&
	       (cache->one_tier || !device_shares_memory(cache->device));
}

/* NULL for a page with a source. */
static inline struct written *written_of(struct vramp_cache *cache, uint32_t page)
{
	const struct page_extra *extra = cache->written.count ? cache->pages[page].extra : NULL;

	return extra ? extra->written : NULL;
}

static inline struct slot *written_slot(struct vramp_cache *cache, const struct written *written,
					enum vramp_tier tier)
{
	return &tier_of(cache, tier)->slots[written->page];
}

/* Its share of the device has changed a little: split the order anew when the next pass starts. */
static inline void order_invalidate(struct vramp_cache *cache)
{
	if (cache->order)
		cache->order->stale = true;
}

/* It has changed a lot: stop prefetching, and split it anew at the next acquire. */
static inline void order_restart(struct vramp_cache *cache)
{
	order_invalidate(cache);
	if (cache->order)
		cache->order->started = false;
}

#endif
