/* SPDX-License-Identifier: MIT */
/*
 * Copies within host memory, shared among threads, since one core has a fraction of the memory's
 * bandwidth. Its owner makes every call from one thread at a time, and copies too.
 */
#ifndef DRV_COPIER_H
#define DRV_COPIER_H

#include <pthread.h>

#include "drv/device.h"

#define COPIER_MOST_HELPERS 7

struct copier {
	/* The owner's. Helpers start when there is work for them. */
	pthread_t helpers[COPIER_MOST_HELPERS];
	unsigned int helper_count, helper_limit;
	struct copy pieces[1024];
	size_t count;
	uint64_t bytes;

	pthread_mutex_t lock; /* guards the rest */
	pthread_cond_t posted, finished;
	size_t next, end; /* the pieces that nobody has taken */
	unsigned int copying;
	bool closing;
};

void copier_init(struct copier *copier);
void copier_destroy(struct copier *copier);
/* Its two ranges do not overlap. It is made at any time until copier_finish() returns. */
void copier_add(struct copier *copier, struct copy copy);
void copier_finish(struct copier *copier);

#endif
