// SPDX-License-Identifier: MIT
/* Whether a prepared program serves a caller, and planning another when it does not. */
#include <stdlib.h>
#include <string.h>

#include "cache/api/api.h"
#include "program/program.h"

struct query {
	struct vramp_cache *cache;
	struct vramp_program_key key;
	const struct vramp_graph *forward, *backward;
	struct vramp_plan_options options;
	bool may_replan;
};

void program_free(struct vramp_program *program)
{
	program_release_memory(program);
	vramp_plan_close(program->plan);
	arrays_free(&program->strings);
	free(program);
}

const struct vramp_plan *vramp_program_plan(const struct vramp_program *program)
{
	return program ? program->plan : NULL;
}

static bool lasts_the_pass(const struct vramp_program *program, const char *name)
{
	struct vramp_placement placement = { .size = sizeof(placement) };
	uint32_t value;

	return !vramp_plan_find(program->plan, name, &value) &&
	       !vramp_plan_value(program->plan, value, 0, &placement) &&
	       (placement.flags & VRAMP_PLACEMENT_SAVED) &&
	       placement.last == program->info.steps - 1;
}

static bool same_options(const struct vramp_plan_options *a, const struct vramp_plan_options *b)
{
	return a->flags == b->flags && a->budget == b->budget && a->capacity == b->capacity &&
	       a->work_limit == b->work_limit && a->alignment == b->alignment &&
	       a->prefetch_bytes == b->prefetch_bytes &&
	       (a->algorithm && b->algorithm ? !strcmp(a->algorithm, b->algorithm)
					     : a->algorithm == b->algorithm);
}

static int check_serves(const struct vramp_program *program, const struct query *query)
{
	int ret = vramp_plan_fits(program->plan, query->forward, query->backward);

	if (ret)
		return ret;
	if (!same_options(&program->options, &query->options))
		return fail(EINVAL, "the key's program was planned with another budget or options");
	for (size_t i = 0; i < query->options.keep_count; i++) {
		if (!lasts_the_pass(program, query->options.keep[i]))
			return fail(EINVAL, "the key's program does not keep '%s'",
				    query->options.keep[i]);
	}
	return 0;
}

static const char *copy_string(struct arrays *strings, const char *text)
{
	char *copy = text ? arrays_add(strings, strlen(text) + 1, 1) : NULL;

	return copy ? memcpy(copy, text, strlen(text) + 1) : NULL;
}

/* The values to keep are those asked for and those of `earlier`, which may be NULL. */
static int copy_options(struct vramp_program *program, const struct vramp_plan_options *asked,
			const struct vramp_program *earlier)
{
	struct arrays *strings = &program->strings;
	size_t inherited = earlier ? earlier->options.keep_count : 0, count = 0;
	const char **names =
		(const char **)arrays_add(strings, inherited + asked->keep_count, sizeof(*names));

	for (; names && count < inherited; count++)
		names[count] = copy_string(strings, earlier->options.keep[count]);
	for (size_t i = 0; names && i < asked->keep_count; i++) {
		size_t at = 0;

		while (at < inherited && strcmp(earlier->options.keep[at], asked->keep[i]) != 0)
			at++;
		if (at == inherited)
			names[count++] = copy_string(strings, asked->keep[i]);
	}
	program->options = *asked;
	program->options.keep = names;
	program->options.keep_count = count;
	program->options.algorithm = copy_string(strings, asked->algorithm);
	return strings->error;
}

/* Slots that never shrink stop shapes that alternate from being planned again and again. */
static int plan(struct vramp_program *program, const struct query *query,
		const struct vramp_program *earlier)
{
	struct vramp_plan_options options = program->options;
	int ret;

	options.at_least = earlier ? earlier->plan : NULL;
	ret = vramp_plan_create(query->forward, query->backward, &options, &program->plan);
	if (earlier && (ret == -ENOSPC || ret == -ETIME)) {
		vramp_plan_close(program->plan);
		ret = vramp_plan_create(query->forward, query->backward, &program->options,
					&program->plan);
	}
	program->info.size = sizeof(program->info);
	return ret ?: vramp_plan_info(program->plan, &program->info);
}

static int replace(struct program_table *table, const struct query *query,
		   const struct vramp_program *old, struct vramp_program **result)
{
	bool related =
		old && vramp_plan_fits(old->plan, query->forward, query->backward) != -EINVAL;
	const struct vramp_program *earlier = related ? old : NULL;
	struct vramp_program *program = calloc(1, sizeof(*program));
	int ret;

	if (!program)
		return fail_no_memory();
	program->key = query->key;
	program->cache = query->cache;
	ret = copy_options(program, &query->options, earlier);
	ret = ret ?: plan(program, query, earlier) ?: table_replace(table, old, program);
	if (ret)
		program_free(program);
	else
		*result = program;
	return ret;
}

static int read_options(struct query *query, const struct vramp_program_options *theirs)
{
	struct vramp_plan_options *options = &query->options;
	struct vramp_program_options given;
	int ret = abi_read(&given, sizeof(given), theirs);

	ret = ret ?: abi_check_flags(given.flags, VRAMP_PROGRAM_NO_REPLAN);
	ret = ret ?: abi_read(options, sizeof(*options), given.plan);
	if (!ret && options->at_least)
		return fail(EINVAL, "a program sets `at_least` itself");
	for (size_t i = 0; !ret && i < options->keep_count; i++) {
		if (!options->keep || !options->keep[i])
			return fail(EINVAL, "the name of value %zu to keep is NULL", i);
	}
	ret = ret ?: cache_enter(query->cache);
	if (ret)
		return ret;
	if (!options->budget)
		options->budget = query->cache->levels[VRAMP_TIER_DEVICE].budget ?: VRAMP_NO_BUDGET;
	options->size = sizeof(*options);
	query->may_replan = !(given.flags & VRAMP_PROGRAM_NO_REPLAN);
	return cache_leave(query->cache, 0);
}

int vramp_program_prepare(struct vramp_cache *cache, struct vramp_program_key key,
			  const struct vramp_graph *forward, const struct vramp_graph *backward,
			  const struct vramp_program_options *options,
			  struct vramp_program **program)
{
	struct query query = {
		.cache = cache, .key = key, .forward = forward, .backward = backward
	};
	struct program_table *table;
	int ret;

	if (!program)
		return fail(EINVAL, "the place for the program is NULL");
	*program = NULL;
	ret = read_options(&query, options) ?: table_of(cache, &table);
	if (ret)
		return ret;
	/* -EAGAIN: another thread prepared the key meanwhile, and its program may serve. */
	do {
		struct vramp_program *old = table_find(table, key);

		ret = old ? check_serves(old, &query) : 0;
		if (old && !ret) {
			table_count_hit(table);
			*program = old;
			return 0;
		}
		if (!old || query.may_replan)
			ret = replace(table, &query, old, program);
		vramp_program_close(old);
	} while (ret == -EAGAIN);
	return ret;
}
