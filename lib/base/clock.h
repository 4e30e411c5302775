/* SPDX-License-Identifier: MIT */
/* Monotonic time in nanoseconds, and waits that end at a deadline on it. */
#ifndef BASE_CLOCK_H
#define BASE_CLOCK_H

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

#define MICROSECOND UINT64_C(1000)
#define MILLISECOND UINT64_C(1000000)
#define SECOND UINT64_C(1000000000)

#define DEFAULT_TIMEOUT_MS 60000

uint64_t clock_now(void);
/* Since 1970, for other processes to read. It may jump. */
uint64_t clock_unix(void);

/* The deadline for a public `timeout_ms`. For VRAMP_NO_WAIT it is 0, which has always passed. */
uint64_t clock_deadline(uint32_t timeout_ms);

/*
 * Waking a thread can cost its caller more than all the rest of a prefetch, above all in a virtual
 * machine. So for a while after its last work a thread looks for more by itself, this often.
 */
#define LINGER_POLL (50 * MICROSECOND)
#define LINGER_TIME MILLISECOND

static inline bool clock_lingers(uint64_t last_work)
{
	return clock_now() - last_work < LINGER_TIME;
}

/* Wakes may be spurious, so callers check their condition and the deadline themselves. */
void clock_wait(pthread_cond_t *condition, pthread_mutex_t *mutex, uint64_t deadline);

#endif
