/* SPDX-License-Identifier: MIT */
/* Calls that wait. admit/wait.c has the one wait, and admit/request.c the way to a tier. */
#ifndef CACHE_STATE_REQUEST_H
#define CACHE_STATE_REQUEST_H

#include <sys/queue.h>
#include <vramp/trace.h>

#include "base/error.h"
#include "core/tier.h"

/* What keeps a default deadline from running out. A timeout that a caller named is a limit. */
enum excuse {
	EXCUSE_WORK, /* the caller's streams have yet to run, or the reads ahead advance */
	EXCUSE_READS,
	EXCUSE_NONE,
};

/* What a wait has seen of those. All zeroes starts the default deadline afresh. */
struct patience {
	uint64_t began;
	uint64_t behind;  /* when it was last behind a stream, or else began */
	uint64_t excused; /* when it last had a reason to go on */
	uint64_t read, read_limit;
};

/* A stretch of a call's waiting that has one cause. It starts as zeroes. */
struct stall {
	enum vramp_trace_reason reason;
	uint32_t page;
	uint64_t since;
};

/* The caller sets the first paragraph, and the rest starts as zeroes. */
struct wait {
	uint64_t deadline;
	enum excuse excuse;
	bool outlasts_device; /* its failure does not end the wait */
	bool needs_moves;     /* and a move that the driver refuses does */
	/* With a reason, sleeping counts as a stall, until wait_end(). */
	enum vramp_trace_reason reason;
	enum vramp_tier tier;
	uint32_t page;
	const char *owner;

	bool expired;
	unsigned int looks, polls;
	struct patience patience;
	struct stall stall;
	uint64_t stalled_since;
	TAILQ_ENTRY(wait) link;
};

/* A call that needs pages in a tier: it waits its turn, then for room, then for their bytes. */
struct request {
	struct wait wait; /* has the tier and the owner too */
	enum claim_kind kind;
	bool writes;
	bool pins;
	const struct vramp_key *keys;
	size_t count;
	uint32_t page; /* a reservation, which has no key and comes after them */
	bool lies_low; /* the reservation is placed by budget_place_low() */
	uint64_t stream;
	uint8_t *loading; /* as in struct vramp_acquire_options */

	struct lease *lease; /* the result, which is live */

	uint32_t contested; /* a written page that others are using, or NO_PAGE */
	bool queued;
	bool wants_room;
	TAILQ_ENTRY(request) link;
};

TAILQ_HEAD(request_list, request);

#endif
