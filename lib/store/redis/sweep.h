/* SPDX-License-Identifier: MIT */
/* Finds every page of a namespace, a primary at a time and in short steps, for its removal. */
#ifndef STORE_REDIS_SWEEP_H
#define STORE_REDIS_SWEEP_H

#include "store/redis/cluster.h"
#include "store/store.h"

#define CURSOR_MAX 64

struct sweep {
	struct exchange exchange;
	bool asking; /* that is on its way */
	struct cluster *cluster;
	const char *prefix;
	struct error failure; /* the first */

	bool has_map;
	uint8_t slots[SLOT_COUNT]; /* enum slot_progress */

	/* The scan of one primary, if there is a cursor. */
	char cursor[CURSOR_MAX + 1];
	uint16_t slot;	     /* that leads to it */
	uint64_t connection; /* that gave the cursor */
	unsigned int restarts;
	struct store_op *removals;
};

/* NULL if memory ran out. */
struct sweep *sweep_new(struct cluster *cluster, const char *prefix);
void sweep_free(struct sweep *sweep);

#define SWEEP_ASKING 1
/* At first, and after each step's removals. SWEEP_ASKING if it has sent more, else the status. */
int sweep_continue(struct sweep *sweep);
/* Its exchange has ended. Gives removals to be made, linked by `next`, which stay its own. */
struct store_op *sweep_take_answer(struct sweep *sweep);
/* With this thread's message. The primary is given up, and the others are still swept. */
void sweep_note_failure(struct sweep *sweep, int code);

#endif
