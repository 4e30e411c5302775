/* SPDX-License-Identifier: MIT */
/* Turns what a cache does into the events of its trace. */
#ifndef CACHE_RECORDER_H
#define CACHE_RECORDER_H

#include <vramp/trace.h>

#include "cache/cache.h"

struct lease;
struct page_load;

/* `TRACE(cache, pin, ...)` calls recorder_pin(), and evaluates nothing unless there is a trace. */
#define TRACE(cache, what, ...)                                                                    \
	(__builtin_expect(!!(cache)->recorder, 0) ? recorder_##what(cache, __VA_ARGS__) : (void)0)

/* A kind of page whose place is taken and freed within one call, and is left out of the trace. */
#define TRACE_PLACEHOLDER 3

/* Without the lock, while no other thread knows the cache. Its tiers exist. */
int recorder_open(struct vramp_cache *cache, const struct vramp_cache_options *options);
void recorder_close(struct vramp_cache *cache);

void recorder_new_page(struct vramp_cache *cache, uint32_t page, uint8_t kind);
void recorder_forget(struct vramp_cache *cache, uint32_t page);

/* Spares a hit its own reading of the clock. */
void recorder_time(struct vramp_cache *cache, uint64_t now);
/* What the tiers do is put down to these until they are set back to NULL and 0, under the lock. */
void recorder_owner(struct vramp_cache *cache, const char *owner);
void recorder_reason(struct vramp_cache *cache, enum vramp_trace_reason reason);

void recorder_lease(struct vramp_cache *cache, const struct lease *lease);
void recorder_release(struct vramp_cache *cache, const struct lease *lease);
void recorder_pin(struct vramp_cache *cache, enum vramp_trace_kind kind, enum vramp_tier tier,
		  uint32_t page, const char *owner);

void recorder_load_begin(struct vramp_cache *cache, struct page_load *load);
/* It succeeded. */
void recorder_load_end(struct vramp_cache *cache, const struct page_load *load);
/* One that arrives in the host tier by another way than a read. */
void recorder_arrival(struct vramp_cache *cache, enum vramp_trace_kind kind,
		      const struct page_load *load);
void recorder_copy(struct vramp_cache *cache, enum vramp_trace_kind kind, uint32_t page,
		   uint64_t bytes);

/* A stretch of a call's waiting that has one cause. It starts as zeroes. */
struct stall {
	enum vramp_trace_reason reason;
	uint32_t page;
	uint64_t since;
};

/* Ends the stretch if the reason is another. With a reason of 0, none begins. */
void recorder_stall(struct vramp_cache *cache, struct stall *stall, enum vramp_trace_reason reason,
		    enum vramp_tier tier, uint32_t page, const char *owner);
void recorder_failure(struct vramp_cache *cache, enum vramp_tier tier, int code, const char *owner);
void recorder_budget(struct vramp_cache *cache, enum vramp_tier tier);

#endif
