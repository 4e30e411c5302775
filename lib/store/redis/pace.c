// SPDX-License-Identifier: MIT
#include "store/redis/pace.h"

#include "base/clock.h"
#include "base/numbers.h"

/* Less in a time-out is a trickle. More without an answer is a stream that leads nowhere. */
#define LEAST_PROGRESS (16 * KIB)
#define MOST_PROGRESS (64 * MIB)
#define LOOKS_PER_TIMEOUT 8
#define MOST_SLACK_TIMEOUTS 8

/*
 * A socket takes megabytes at once, so what counts is their leaving it. Only bytes that had to wait
 * there do: the kernel of a server that has stopped takes the others too.
 */
static uint64_t drained_bytes(struct pace *pace, const struct wire *wire)
{
	uint64_t backlog = wire_backlog(wire), delivered = wire->sent - backlog;
	uint64_t drained = min_u64(delivered - pace->delivered, pace->backlog);

	pace->delivered = delivered;
	pace->backlog = backlog;
	return drained;
}

/* A tunnel may hold the last bytes of a page out of sight, for as long as the others took. */
static uint64_t end_of(const struct pace *pace)
{
	return pace->deadline + (pace->backlog ? 0 : pace->slack);
}

bool pace_keeps_up(struct pace *pace, const struct wire *wire, uint64_t timeout, uint64_t polled_at)
{
	uint64_t now = clock_now(), drained = 0;

	if (!pace->since)
		pace->look_at = now + timeout / LOOKS_PER_TIMEOUT;
	if (now >= pace->look_at) {
		drained = drained_bytes(pace, wire);
		pace->moved += drained;
		pace->look_at = now + timeout / LOOKS_PER_TIMEOUT;
	}
	if (!pace->since || pace->answered) {
		pace->since = now;
		pace->counted = 0;
	} else if (pace->moved >= LEAST_PROGRESS && pace->counted < MOST_PROGRESS) {
		pace->counted += pace->moved;
	} else {
		return polled_at < end_of(pace);
	}
	if (drained)
		pace->slack = min_u64(max_u64(pace->slack, now - pace->since),
				      MOST_SLACK_TIMEOUTS * timeout);
	pace->answered = false;
	pace->moved = 0;
	pace->deadline = now + timeout;
	return true;
}

uint64_t pace_alarm(const struct pace *pace)
{
	return min_u64(pace->look_at, end_of(pace));
}
