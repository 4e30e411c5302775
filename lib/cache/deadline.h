/* SPDX-License-Identifier: MIT */
/*
 * A timeout that a caller named is a limit. The default one is there to end a deadlock, so it runs
 * only while nothing that the wait depends on is under way.
 */
#ifndef CACHE_DEADLINE_H
#define CACHE_DEADLINE_H

#include <stdbool.h>
#include <stdint.h>

struct vramp_cache;

/* What one wait has seen. It starts as zeroes. */
struct patience {
	bool only_for_loads; /* streams are no excuse */
	uint64_t began;
	uint64_t behind;  /* when it was last behind a stream, or else began */
	uint64_t excused; /* when it last had a reason to go on */
	uint64_t read;
	uint64_t read_limit;
};

/* Without the lock, as are the next two. */
uint64_t cache_deadline(const struct vramp_cache *cache, uint32_t timeout_ms);
bool deadline_is_default(uint64_t deadline);
/* After progress, or behind the caller's work: a default deadline starts afresh. */
uint64_t deadline_renew(uint64_t deadline);

/*
 * For each round of a wait. A default deadline starts afresh with the first, and is moved on while
 * work under released leases has yet to run or the reads ahead of it advance. May set the message.
 */
bool cache_overdue(struct vramp_cache *cache, uint64_t *deadline, struct patience *patience);

#endif
