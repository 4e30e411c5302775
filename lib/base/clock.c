// SPDX-License-Identifier: MIT
#include "base/clock.h"

#include <time.h>
#include <vramp/common.h>

static uint64_t read_clock(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * SECOND + now.tv_nsec;
}

uint64_t clock_now(void)
{
	return read_clock(CLOCK_MONOTONIC);
}

uint64_t clock_unix(void)
{
	return read_clock(CLOCK_REALTIME);
}

uint64_t clock_deadline(uint32_t timeout_ms)
{
	if (timeout_ms == VRAMP_NO_WAIT)
		return 0;
	return clock_now() + (timeout_ms ? timeout_ms : DEFAULT_TIMEOUT_MS) * MILLISECOND;
}

void clock_wait(pthread_cond_t *condition, pthread_mutex_t *mutex, uint64_t deadline)
{
	struct timespec until = { (time_t)(deadline / SECOND), (long)(deadline % SECOND) };

	pthread_cond_clockwait(condition, mutex, CLOCK_MONOTONIC, &until);
}
