/* SPDX-License-Identifier: MIT */
/* Plans the buffers of one colour. */
#ifndef PLAN_PACK_ARENA_H
#define PLAN_PACK_ARENA_H

#include "plan/pack/problem.h"

#define NO_CAPACITY UINT64_MAX

/* What all the arenas of one call share. */
struct request {
	const struct vramp_buffer *buffers;
	uint64_t *offsets; /* of every buffer */
	/* A packer of simple.h, or NULL for the portfolio. */
	int (*simple)(const struct problem *problem, uint64_t *offsets);
	uint64_t capacity;
	uint64_t work_left;
	uint32_t buffers_left;
	uint32_t *blame; /* has room for every buffer; filled by the first arena that cannot fit */
	uint32_t blamed;
};

struct arena {
	uint64_t bound;
	uint64_t proved; /* no plan is lower */
	uint64_t height;
	uint64_t work;
};

/* `members` holds indexes of buffers, ascending, and is overwritten. */
int arena_plan(struct arena *arena, struct request *request, uint32_t *members, uint32_t count);

#endif
