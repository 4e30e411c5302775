/* SPDX-License-Identifier: MIT */
/* A known loop of acquires. admit/order.c follows it. */
#ifndef CACHE_STATE_ORDER_H
#define CACHE_STATE_ORDER_H

#include <vramp/page.h>

#include "policy/schedule.h"

struct position {
	uint32_t page;
	uint32_t step;
	uint32_t next_use; /* the page's next position, or NO_POSITION */
};

struct order {
	struct position *positions;
	struct schedule schedule; /* has an item for each position */
	uint32_t *kept;		  /* scratch, with room for one more than every position */

	/* These count positions without wrapping. */
	uint64_t current; /* the start of the step in use */
	uint64_t ahead;	  /* the next to prefetch */

	bool started;
	bool stale;
	bool polling; /* only a fence keeps it from prefetching */
	struct vramp_order_info info;
};

#endif
