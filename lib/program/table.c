// SPDX-License-Identifier: MIT
/* A cache's programs: a search tree on whole keys, and a list in order of use. */
#include <inttypes.h>
#include <search.h>
#include <stdlib.h>

#include "cache/api/api.h"
#include "program/program.h"

#define DEFAULT_LIMIT 64

struct program_table {
	pthread_mutex_t lock;
	void *tree;
	TAILQ_HEAD(, vramp_program) by_use; /* the least recent first */
	size_t holds;			    /* on all programs, listed or not */
	struct vramp_programs_stats stats;
};

static int compare_keys(const void *a, const void *b)
{
	const struct vramp_program_key *x = a, *y = b;

	return compare_u64(x->id, y->id) ?: compare_u64(x->scope, y->scope)
					 ?: compare_u64(x->variant, y->variant);
}

static int leave(struct program_table *table, int result)
{
	pthread_mutex_unlock(&table->lock);
	return result;
}

static void hold(struct vramp_program *program)
{
	program->holds++;
	program->table->holds++;
}

static void drop_and_leave(struct vramp_program *program)
{
	struct program_table *table = program->table;

	table->holds--;
	if (!--program->holds && !program->listed)
		program_free(program);
	else if (!program->holds && program->pinned)
		program_release_memory(program);
	leave(table, 0);
}

/* It is out of the tree already. */
static void unlist(struct program_table *table, struct vramp_program *program)
{
	TAILQ_REMOVE(&table->by_use, program, link);
	table->stats.programs--;
	program->listed = false;
	if (!program->holds)
		program_free(program);
}

/* Returns how many went. */
static uint64_t trim(struct program_table *table, uint64_t count)
{
	struct vramp_program *next = TAILQ_FIRST(&table->by_use);
	uint64_t before = table->stats.programs;

	while (table->stats.programs > count) {
		struct vramp_program *oldest = next;

		next = TAILQ_NEXT(oldest, link);
		tdelete(oldest, &table->tree, compare_keys);
		unlist(table, oldest);
	}
	return before - table->stats.programs;
}

static int close_table(struct program_table *table)
{
	pthread_mutex_lock(&table->lock);
	if (table->holds)
		return leave(table, fail(EBUSY,
					 "the cache cannot close before its programs: %zu handles "
					 "and runs are open",
					 table->holds));
	trim(table, 0);
	leave(table, 0);
	pthread_mutex_destroy(&table->lock);
	free(table);
	return 0;
}

int table_of(struct vramp_cache *cache, struct program_table **table)
{
	SCOPED_CALL(call);
	int ret = call_enter_failed(&call, cache);

	if (ret)
		return ret;
	*table = cache->programs ?: calloc(1, sizeof(**table));
	if (!*table)
		return fail_no_memory();
	if (!cache->programs) {
		pthread_mutex_init(&(*table)->lock, NULL);
		TAILQ_INIT(&(*table)->by_use);
		(*table)->stats.limit = DEFAULT_LIMIT;
		cache->programs = *table;
		cache->close_programs = close_table;
	}
	return 0;
}

struct vramp_program *table_find(struct program_table *table, struct vramp_program_key key)
{
	struct vramp_program **node, *program;

	pthread_mutex_lock(&table->lock);
	node = (struct vramp_program **)tfind(&key, &table->tree, compare_keys);
	program = node ? *node : NULL;
	if (program) {
		hold(program);
		TAILQ_REMOVE(&table->by_use, program, link);
		TAILQ_INSERT_TAIL(&table->by_use, program, link);
	}
	leave(table, 0);
	return program;
}

void table_count_hit(struct program_table *table)
{
	pthread_mutex_lock(&table->lock);
	table->stats.hits++;
	leave(table, 0);
}

int table_replace(struct program_table *table, const struct vramp_program *old,
		  struct vramp_program *program)
{
	struct vramp_program **node;

	pthread_mutex_lock(&table->lock);
	node = (struct vramp_program **)tsearch(program, &table->tree, compare_keys);
	if (!node)
		return leave(table, fail_no_memory());
	if (*node != program && *node != old)
		return leave(table, -EAGAIN);
	if (*node == program) {
		table->stats.misses++;
	} else {
		table->stats.replans++;
		unlist(table, *node);
		*node = program;
	}
	TAILQ_INSERT_TAIL(&table->by_use, program, link);
	table->stats.programs++;
	program->table = table;
	program->listed = true;
	hold(program);
	table->stats.evictions += trim(table, table->stats.limit);
	return leave(table, 0);
}

/* In a child, another thread may have had the lock at the fork. */
static int enter(const struct vramp_program *program)
{
	if (device_check(program->cache->device) == -ECHILD)
		return -ECHILD;
	pthread_mutex_lock(&program->table->lock);
	return 0;
}

int table_start_run(struct vramp_program *program)
{
	int ret = enter(program);

	if (ret)
		return ret;
	if (program->running)
		return leave(program->table,
			     fail(EBUSY,
				  "program %" PRIu64 " is running, and has one arena: end that "
				  "run, or prepare a copy under another scope",
				  program->key.id));
	program->running = true;
	hold(program);
	return leave(program->table, 0);
}

void table_end_run(struct vramp_program *program)
{
	pthread_mutex_lock(&program->table->lock);
	program->running = false;
	drop_and_leave(program);
}

bool table_reclaim(struct program_table *table)
{
	struct vramp_program *program;

	pthread_mutex_lock(&table->lock);
	TAILQ_FOREACH(program, &table->by_use, link) {
		if (!program->holds && program->workspace) {
			program_release_memory(program);
			break;
		}
	}
	leave(table, 0);
	return program;
}

void vramp_program_close(struct vramp_program *program)
{
	if (program && !enter(program))
		drop_and_leave(program);
}

int vramp_program_lookup(struct vramp_cache *cache, struct vramp_program_key key,
			 struct vramp_program **program)
{
	struct program_table *table;
	int ret;

	if (!program)
		return fail(EINVAL, "the place for the program is NULL");
	ret = table_of(cache, &table);
	*program = ret ? NULL : table_find(table, key);
	if (ret || *program)
		return ret;
	return fail(ENOENT,
		    "no program is prepared with id %" PRIu64 ", scope %" PRIu64
		    " and variant %" PRIu64,
		    key.id, key.scope, key.variant);
}

static int enter_table_of(struct vramp_cache *cache, struct program_table **table)
{
	int ret = table_of(cache, table);

	if (!ret)
		pthread_mutex_lock(&(*table)->lock);
	return ret;
}

int vramp_programs_set_limit(struct vramp_cache *cache, size_t limit)
{
	struct program_table *table;
	int ret = enter_table_of(cache, &table);

	if (ret)
		return ret;
	table->stats.limit = limit;
	table->stats.evictions += trim(table, limit);
	return leave(table, 0);
}

int vramp_programs_clear(struct vramp_cache *cache)
{
	struct program_table *table;
	int ret = enter_table_of(cache, &table);

	if (ret)
		return ret;
	trim(table, 0);
	return leave(table, 0);
}

int vramp_programs_stats(struct vramp_cache *cache, struct vramp_programs_stats *stats)
{
	struct program_table *table;
	int ret = enter_table_of(cache, &table);

	return ret ?: leave(table, abi_write(stats, &table->stats, sizeof(table->stats)));
}
