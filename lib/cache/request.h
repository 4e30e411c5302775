/* SPDX-License-Identifier: MIT */
/* A call that needs pages in a tier: it waits its turn, then for room, then for their bytes. */
#ifndef CACHE_REQUEST_H
#define CACHE_REQUEST_H

#include "cache/cache.h"
#include "cache/recorder.h"

struct request {
	enum vramp_tier tier;
	enum claim_kind kind;
	bool writes;
	const struct vramp_key *keys;
	size_t count;
	uint32_t page; /* a reservation's room, which has no key and comes after them */
	uint64_t stream;
	const char *owner;
	uint64_t deadline;

	struct lease *lease; /* the result, which is live */

	struct error *failure; /* where a failed load tells it why */
	struct patience patience;
	struct waiting_call waiting;
	struct stall stall;
	uint32_t contested; /* a written page that others are using, or NO_PAGE */
	bool queued;
	bool wants_room;
	TAILQ_ENTRY(request) link;
};

/* May drop the lock. */
int request_fulfil(struct vramp_cache *cache, struct request *request);

/* For others that must keep later calls out of a tier. The oldest request has its turn. */
void request_queue(struct vramp_cache *cache, struct request *request);
/* Has written pages cleaned for it until it is unqueued. */
void request_want_room(struct vramp_cache *cache, struct request *request);
void request_unqueue(struct vramp_cache *cache, struct request *request);

/* Fails, with this thread's message, each request that waits for the page's bytes. */
void requests_fail(struct vramp_cache *cache, enum vramp_tier tier, uint32_t page, int code);

/* The error for a deadline that has passed: no time was given, or it ran out. */
static inline int expiry_code(uint64_t deadline)
{
	return deadline ? -ETIMEDOUT : -EAGAIN;
}

#endif
