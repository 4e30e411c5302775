/* SPDX-License-Identifier: MIT */
/*
 * Learns how many bytes a link carries in 0.9 ms, from when copies are submitted and when they are
 * seen to have passed. Byte counts are totals since the start. All zero knows no rate yet.
 */
#ifndef DRV_LINK_WINDOW_H
#define DRV_LINK_WINDOW_H

#include <stdint.h>

#define LEAST_WINDOW (UINT64_C(64) << 10)

struct link_window {
	uint64_t bytes;
	uint64_t submitted; /* its user keeps this one */
	uint64_t passed;

	/* The interval that is being measured. */
	uint64_t start;
	uint64_t submitted_at_start;
	uint64_t passed_at_start;
	uint64_t busy_ns; /* for which the link is known to have had work */
};

/* Starts an interval. The best time is just before a copy is submitted to an idle link. */
void link_window_restart(struct link_window *window, uint64_t now);
void link_window_passed(struct link_window *window, uint64_t passed, uint64_t now);
/* The link has had work throughout the last `ns`, and has not yet carried `unreached` in all. */
void link_window_busy(struct link_window *window, uint64_t ns, uint64_t unreached, uint64_t now);
/* As copy_stream_allowance(). */
uint64_t link_window_allowance(const struct link_window *window);

#endif
