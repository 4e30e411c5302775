/* SPDX-License-Identifier: MIT */
/* Tells a busy connection from a dead one. Only the time since it last made progress counts. */
#ifndef STORE_REDIS_PACE_H
#define STORE_REDIS_PACE_H

#include "store/redis/wire.h"

/* All zero while no answer is awaited. */
struct pace {
	/* The connection notes these. */
	bool answered;
	uint64_t moved; /* bytes, since the deadline was set */

	uint64_t since;	  /* the last answer, or the start of the wait */
	uint64_t counted; /* the bytes that have put the deadline off since then */
	uint64_t deadline, slack;

	/* The socket at the last look. */
	uint64_t delivered, backlog;
	uint64_t look_at;
};

/* False if the time was up at `polled_at`, since when the wire has been served. */
bool pace_keeps_up(struct pace *pace, const struct wire *wire, uint64_t timeout,
		   uint64_t polled_at);
/* When to ask again. */
uint64_t pace_alarm(const struct pace *pace);

#endif
