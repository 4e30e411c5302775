/* SPDX-License-Identifier: MIT */
/* The inside of a packing, and the stages that make one. */
#ifndef PLAN_PACK_PACK_H
#define PLAN_PACK_PACK_H

#include "plan/pack/problem.h"

#define NO_CAPACITY UINT64_MAX

/* What all the arenas of one call share. */
struct request {
	const struct vramp_buffer *buffers;
	uint64_t *offsets; /* of every buffer */
	/* A packer of packers.h, or NULL for the portfolio. */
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

struct vramp_packing {
	struct arrays arrays;
	uint64_t *offsets;
	uint32_t *blame;
	uint32_t *colours;
	struct arena *arenas; /* one for each colour */
	size_t buffer_count;
	uint32_t blamed;
	uint32_t colour_count;
};

/* arena.c: plans one colour. `members` holds indexes of buffers, ascending, and is overwritten. */
int arena_plan(struct arena *arena, struct request *request, uint32_t *members, uint32_t count);

/* portfolio.c: the default algorithm. It raises the arena's `proved`, and may fill the blame. */
int pack_portfolio(struct arena *arena, struct request *request, const struct problem *problem,
		   uint64_t *offsets);

/* input.c */
/* Refuses a caller's array that is too long, or NULL. */
int check_array(const void *array, size_t count, const char *what);
/* Copies the caller's buffers, if they are sound. Names and gaps stay the caller's. */
int input_read(struct arrays *arrays, const struct vramp_buffer *theirs, size_t count,
	       size_t buffer_size, struct vramp_buffer **buffers);

struct label {
	char text[80];
};

/* How a message names a buffer: quoted, cut short and free of control characters. */
struct label input_label(const struct vramp_buffer *buffers, size_t index);

/* check.c */
/* -EINVAL names the fault. */
int check_plan(const struct vramp_buffer *buffers, size_t count, const uint64_t *offsets,
	       uint64_t capacity);

/* -EINVAL names two buffers whose fixed offsets clash. */
int check_fixed(const struct vramp_buffer *buffers, size_t count);

#endif
