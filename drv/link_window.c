// SPDX-License-Identifier: MIT
#include "drv/link_window.h"

#include "base/clock.h"
#include "base/numbers.h"

#define WINDOW_NS (900 * MICROSECOND)
/* Beside this, the copies that straddle the ends of an interval hardly count. */
#define LONG_BUSY_NS (32 * MILLISECOND)

static uint64_t bytes_per_window(uint64_t bytes, uint64_t ns)
{
	return (uint64_t)((double)bytes * WINDOW_NS / (double)max_u64(ns, 1));
}

void link_window_restart(struct link_window *window, uint64_t now)
{
	window->start = now;
	window->submitted_at_start = window->submitted;
	window->passed_at_start = window->passed;
	window->busy_ns = 0;
}

/* What was both submitted and seen to pass within the interval gives a lower bound. */
void link_window_passed(struct link_window *window, uint64_t passed, uint64_t now)
{
	uint64_t carried = passed - min_u64(passed, window->submitted_at_start);

	window->passed = passed;
	window->bytes = max_u64(window->bytes, bytes_per_window(carried, now - window->start));
}

/* All that it can have carried while it was busy gives an upper bound. */
void link_window_busy(struct link_window *window, uint64_t ns, uint64_t unreached, uint64_t now)
{
	uint64_t most = unreached - window->passed_at_start;

	window->busy_ns += ns;
	if (window->busy_ns < LONG_BUSY_NS)
		return;
	window->bytes = min_u64(window->bytes, bytes_per_window(most, window->busy_ns));
	link_window_restart(window, now);
}

uint64_t link_window_allowance(const struct link_window *window)
{
	uint64_t whole = max_u64(window->bytes, LEAST_WINDOW);
	uint64_t room = whole - min_u64(whole, window->submitted - window->passed);

	/* A little under half, or a window that has just shrunk would hold back its second half. */
	if (room < whole / 8 * 3)
		return 0;
	return window->bytes ? min_u64(room, whole / 2) : room;
}
