/* SPDX-License-Identifier: MIT */
/* What only reads a cache: messages, counters, the trace and the status file. */
#ifndef CACHE_OBSERVE_OBSERVE_H
#define CACHE_OBSERVE_OBSERVE_H

#include "cache/state/cache.h"

/* explain.c */
#define PAGE_NAME_MAX 200

static inline const char *tier_name(enum vramp_tier tier)
{
	return tier == VRAMP_TIER_DEVICE ? "device" : "host";
}

const char *explain_key(struct vramp_key key, char name[PAGE_NAME_MAX]);
const char *explain_page(struct vramp_cache *cache, uint32_t page, char name[PAGE_NAME_MAX]);
/* Each sets the message and returns the error. */
int explain_unknown(struct vramp_key key);
int explain_existing(struct vramp_cache *cache, uint32_t page);
int explain_never_fits(struct vramp_cache *cache, enum vramp_tier which, const uint32_t *pages,
		       size_t count);
/* These add to the message: who holds the tier's pages, or just that one; */
void explain_holders(struct vramp_cache *cache, enum vramp_tier tier, uint32_t page);
/* that a shrink's copy to the page's host slot is outstanding, if it is; */
void explain_demotion(struct vramp_cache *cache, uint32_t page);
/* and the pages that were only on the failed device. */
void explain_losses(struct vramp_cache *cache);
/* Gathers names for a message. */
void page_names_add(struct page_names *names, const char *name);
/* Puts them before this thread's message, as in "the page 1, the page 2 and 3 more were FATE: ". */
void page_names_explain(const struct page_names *names, const char *fate);

/* stats.c */
uint32_t cache_fallbacks(struct vramp_cache *cache);
void cache_read_stats(struct vramp_cache *cache, struct vramp_stats *stats);

/* publisher.c, without the lock. A cache with no name, or no status file, needs neither. */
void publisher_start(struct vramp_cache *cache);
void publisher_stop(struct vramp_cache *cache);

/* recorder.c */
/* `TRACE(cache, pin, ...)` calls recorder_pin(), and evaluates nothing unless there is a trace. */
#define TRACE(cache, what, ...)                                                                    \
	(__builtin_expect(!!(cache)->recorder, 0) ? recorder_##what(cache, __VA_ARGS__) : (void)0)

/* A kind of page whose place is taken and freed within one call, and is left out of the trace. */
#define TRACE_PLACEHOLDER 3

/* The tiers exist. */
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
/* It succeeded. */
void recorder_transfer(struct vramp_cache *cache, const struct transfer *transfer);
/* Ends the stretch if the reason is another. With a reason of 0, none begins. */
void recorder_stall(struct vramp_cache *cache, struct stall *stall, enum vramp_trace_reason reason,
		    enum vramp_tier tier, uint32_t page, const char *owner);
void recorder_failure(struct vramp_cache *cache, enum vramp_tier tier, int code, const char *owner);
void recorder_budget(struct vramp_cache *cache, enum vramp_tier tier);

#endif
