/* SPDX-License-Identifier: MIT */
/*
 * The inside of a program. table.c keeps a cache's programs, prepare.c decides when to plan, and
 * run.c follows the plan. The table's lock comes before the cache's.
 */
#ifndef PROGRAM_PROGRAM_H
#define PROGRAM_PROGRAM_H

#include <stdatomic.h>
#include <stdbool.h>
#include <sys/queue.h>
#include <vramp/program.h>

#include "base/array.h"

struct program_table;

struct vramp_run {
	struct vramp_program *program;
	uint64_t *colour_bases;
	/* How many steps have had their loads started, and how many their needs met too. */
	uint32_t started, ready;
	bool open;
};

struct vramp_program {
	struct vramp_program_key key; /* first, for the table's comparison */
	struct vramp_cache *cache;
	struct program_table *table;
	struct vramp_plan *plan;
	struct vramp_plan_info info;
	struct vramp_plan_options options;
	struct arrays strings; /* of the options */

	/* Under the table's lock. */
	size_t holds; /* of callers and their runs */
	bool listed;
	bool running;
	TAILQ_ENTRY(vramp_program) link;

	/* The run's, and the table's while nobody holds the program. */
	struct workspace *workspace; /* NULL while it has no memory */
	uint64_t *addresses;	     /* by value, of the resident weights */
	/* Pinning sets these, and any holder may read them. */
	uint64_t pinned_budget; /* the device's */
	atomic_bool pinned;
	struct vramp_run run;
};

/* prepare.c */
/* Nothing holds or lists it. */
void program_free(struct vramp_program *program);

/* run.c */
void program_release_memory(struct vramp_program *program);

/* table.c */
/* The cache's table, which is made on first use. */
int table_of(struct vramp_cache *cache, struct program_table **table);
/* The key's program, held and marked as used; or NULL. */
struct vramp_program *table_find(struct program_table *table, struct vramp_program_key key);
void table_count_hit(struct program_table *table);
/*
 * Lists a new program, held, in the place of `old`, which may be NULL. -EAGAIN, with no message:
 * the key has another program by now.
 */
int table_replace(struct program_table *table, const struct vramp_program *old,
		  struct vramp_program *program);
/* Takes a hold for a run. -EBUSY. */
int table_start_run(struct vramp_program *program);
void table_end_run(struct vramp_program *program);
/* Takes the memory of the least recently used program that nobody holds. False if none has any. */
bool table_reclaim(struct program_table *table);

#endif
