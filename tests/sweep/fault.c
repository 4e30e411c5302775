// SPDX-License-Identifier: MIT
#include "tests/sweep/fault.h"

#include <errno.h>
#include <stdatomic.h>
#include <stddef.h>

static _Atomic enum fault_kind armed;
static _Atomic int64_t countdown;
static atomic_bool lasts;
static const char *_Atomic victim;
static _Atomic uint64_t codes; /* a bit for each errno */

void fault_arm(enum fault_kind kind, uint64_t nth, bool lasting)
{
	victim = NULL;
	codes = 0;
	countdown = (int64_t)nth;
	lasts = lasting;
	armed = kind;
}

void fault_heal(void)
{
	armed = FAULT_NONE;
}

const char *fault_victim(void)
{
	return victim;
}

bool fault_gave(int code)
{
	return codes >> code & 1;
}

bool fault_strikes(enum fault_kind kind, const char *call, int code)
{
	int64_t left;

	if (armed != kind)
		return false;
	/* Relaxed, so that counting orders no threads and hides no race from ThreadSanitizer. */
	left = atomic_fetch_sub_explicit(&countdown, 1, memory_order_relaxed) - 1;
	if (left > 0 || (left < 0 && !lasts))
		return false;
	victim = call;
	codes |= UINT64_C(1) << code;
	errno = code;
	return true;
}
