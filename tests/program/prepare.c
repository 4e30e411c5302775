// SPDX-License-Identifier: MIT
/* The cache of prepared programs. */
#include <stdio.h>

#include "tests/cache/rig.h"
#include "tests/plan/sketch.h"
#include "tests/support/random.h"

#define ID(number) ((struct vramp_program_key){ .id = (number) })
#define PLAN(...) OPTIONS(program, .plan = OPTIONS(plan, __VA_ARGS__))

/* The graph is built anew each time, as a framework would. */
static int prepare_sizes(struct rig *rig, struct vramp_program_key key, uint64_t a, uint64_t b,
			 const struct vramp_program_options *options,
			 struct vramp_program **program)
{
	struct vramp_graph *graph;
	char text[128];
	int ret;

	snprintf(text, sizeof(text), "x; a:%llu = f x; b:%llu = g a; r = h b; r",
		 (unsigned long long)a, (unsigned long long)b);
	ret = sketch_try(text, &graph);
	if (!ret)
		ret = vramp_program_prepare(rig->cache, key, graph, NULL, options, program);
	vramp_graph_close(graph);
	return ret;
}

static uint64_t close_for_arena(struct vramp_program *program)
{
	uint64_t bytes = info_of(vramp_program_plan(program)).arena_bytes;

	vramp_program_close(program);
	return bytes;
}

static uint64_t arena_for(struct rig *rig, struct vramp_program_key key, uint64_t a, uint64_t b,
			  const struct vramp_program_options *options)
{
	struct vramp_program *program = NULL;

	assert_ok(prepare_sizes(rig, key, a, b, options, &program));
	return close_for_arena(program);
}

/* 0 if there is no such program. */
static uint64_t arena_under(struct rig *rig, struct vramp_program_key key)
{
	struct vramp_program *program;

	return vramp_program_lookup(rig->cache, key, &program) ? 0 : close_for_arena(program);
}

static struct vramp_programs_stats stats_of(struct rig *rig)
{
	struct vramp_programs_stats stats = { .size = sizeof(stats) };

	assert_ok(vramp_programs_stats(rig->cache, &stats));
	return stats;
}

static struct rig *open_cache(void **state)
{
	rig_open(*state, OPTIONS(cache, .device_budget = PAGE));
	return *state;
}

/* The first four collide in pairs under a hash that folds its fields in by shifts. */
static void keys_are_compared_whole(void **state)
{
	static const struct vramp_program_key keys[] = {
		{ 1, 0x1000, 0 },
		{ 1, 0x1000, UINT64_C(1) << 32 | 3 },
		{ 1, 0x1000, UINT64_C(4) << 48 },
		{ 1, 0x1000, 16900 },
		{ 1, 0x1001, 0 },
		{ 0x1000, 1, 0 },
		{ UINT64_C(1) << 63 | 1, 0x1000, 0 },
	};
	struct rig *rig = open_cache(state);
	struct vramp_program *program;

	assert_fails(vramp_program_lookup(rig->cache, keys[0], &program), ENOENT, "scope 4096");
	assert_int_equal(stats_of(rig).programs, 0);
	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		arena_for(rig, keys[i], 100 - i, 0, NULL);
	assert_int_equal(stats_of(rig).programs, ARRAY_SIZE(keys));
	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		assert_int_equal(arena_under(rig, keys[i]), 100 - i);
}

static void the_least_recently_used_goes(void **state)
{
	struct rig *rig = open_cache(state);
	struct vramp_program *held = NULL;

	assert_ok(vramp_programs_set_limit(rig->cache, 3));
	arena_for(rig, ID(1), 1, 0, NULL);
	assert_ok(prepare_sizes(rig, ID(2), 2, 0, NULL, &held));
	arena_for(rig, ID(3), 3, 0, NULL);
	arena_under(rig, ID(1));
	arena_for(rig, ID(4), 4, 0, NULL);
	assert_int_equal(arena_under(rig, ID(2)), 0);
	assert_ok(vramp_programs_set_limit(rig->cache, 2));
	assert_int_equal(arena_under(rig, ID(3)), 0);
	assert_int_equal(arena_under(rig, ID(1)), 1);
	assert_int_equal(stats_of(rig).evictions, 2);
	assert_ok(vramp_programs_clear(rig->cache));
	assert_int_equal(stats_of(rig).programs, 0);
	assert_fails(vramp_cache_close(rig->cache), EBUSY, "before its programs");
	assert_int_equal(close_for_arena(held), 2);
}

static void an_outgrown_shape_replans_or_fails(void **state)
{
	struct rig *rig = open_cache(state);
	struct vramp_program *old = NULL, *program;

	assert_ok(prepare_sizes(rig, ID(1), 100, 10, NULL, &old));
	assert_int_equal(arena_for(rig, ID(1), 90, 10, NULL), 110);
	assert_fails(prepare_sizes(rig, ID(1), 1, 11,
				   OPTIONS(program, .flags = VRAMP_PROGRAM_NO_REPLAN), &program),
		     ENOSPC, "'b' has 11 bytes, and outgrows its slot of 10");
	assert_fails(prepare_sizes(rig, ID(1), PAGE, 1, NULL, &program), ENOSPC,
		     "smallest budget that works is 2097153");
	assert_int_equal(arena_under(rig, ID(1)), 110);

	assert_int_equal(arena_for(rig, ID(1), 1, 50, NULL), 150);
	assert_int_equal(arena_for(rig, ID(1), 100, 10, NULL), 150);
	assert_int_equal(stats_of(rig).hits, 2);
	assert_int_equal(stats_of(rig).misses, 1);
	assert_int_equal(stats_of(rig).replans, 1);
	assert_int_equal(close_for_arena(old), 110);
}

static void slots_shrink_if_the_budget_needs_it(void **state)
{
	struct rig *rig = open_cache(state);

	arena_for(rig, ID(1), 100, 10, PLAN(.budget = 120));
	assert_int_equal(arena_for(rig, ID(1), 15, 100, PLAN(.budget = 120)), 115);
}

static void other_options_or_graphs_get_their_own_plan(void **state)
{
	struct vramp_graph *other = sketch("x; a:7 = f x; r = h a; r");
	struct rig *rig = open_cache(state);
	struct vramp_program *program;

	arena_for(rig, ID(1), 100, 10, NULL);
	assert_int_equal(arena_for(rig, ID(1), 100, 10, PLAN(.alignment = 64)), 192);
	assert_ok(vramp_set_budget(rig->cache, VRAMP_TIER_DEVICE, 2 * PAGE, NULL));
	arena_for(rig, ID(1), 100, 10, PLAN(.alignment = 64));
	assert_int_equal(stats_of(rig).replans, 2);
	assert_fails(vramp_program_prepare(rig->cache, ID(1), other, NULL,
					   OPTIONS(program, .flags = VRAMP_PROGRAM_NO_REPLAN),
					   &program),
		     EINVAL, "differ");
	assert_ok(vramp_program_prepare(rig->cache, ID(1), other, NULL, NULL, &program));
	assert_int_equal(close_for_arena(program), 7);
	vramp_graph_close(other);
}

static void assert_saved(struct rig *rig, const char *keep, const char *expected)
{
	struct vramp_graph *forward = sketch("x; a = f x; b = f a; c = f b; d = f c; r = f d; r");
	struct vramp_graph *backward = sketch("c d; g = grad ?c d; g");
	struct vramp_program *program;
	char found[8] = "";

	assert_ok(vramp_program_prepare(rig->cache, ID(1), forward, backward,
					PLAN(.keep = &keep, .keep_count = !!keep), &program));
	for (char name[] = "a"; *name <= 'd'; ++*name) {
		if (placement_of(vramp_program_plan(program), name).flags & VRAMP_PLACEMENT_SAVED)
			found[strlen(found)] = *name;
	}
	assert_string_equal(found, expected);
	vramp_program_close(program);
	vramp_graph_close(forward);
	vramp_graph_close(backward);
}

static void the_saved_set_only_grows(void **state)
{
	struct rig *rig = open_cache(state);

	assert_saved(rig, NULL, "d");
	assert_saved(rig, "b", "bd");
	assert_saved(rig, "a", "abd");
	assert_saved(rig, "b", "abd");
	assert_saved(rig, NULL, "abd");
	assert_int_equal(stats_of(rig).hits, 2);
}

#define THREADS 4
#define ROUNDS 500

struct worker {
	struct rig *rig;
	pthread_t thread;
	uint64_t random;
	size_t faults;
};

/* Each key's first value has a size of its own, and its second keeps changing. */
static bool prepare_and_run(struct worker *worker)
{
	uint64_t id = 1 + random_below(&worker->random, 6), b = random_below(&worker->random, 100);
	struct vramp_program *program;
	struct vramp_run *run;
	bool right;
	int ret;

	if (prepare_sizes(worker->rig, ID(id), id, b, NULL, &program))
		return false;
	right = placement_of(vramp_program_plan(program), "a").room == id &&
		placement_of(vramp_program_plan(program), "b").room >= b;
	ret = vramp_run_begin(program, OPTIONS(run, .stream = VRAMP_NO_STREAM), &run);
	vramp_program_close(program);
	return right && (ret == -EBUSY || (!ret && !vramp_run_end(run)));
}

static void *work(void *argument)
{
	struct worker *worker = argument;

	for (int round = 1; round <= ROUNDS; round++) {
		worker->faults += !prepare_and_run(worker);
		if (round % 100 == 0)
			worker->faults += vramp_programs_clear(worker->rig->cache) != 0;
	}
	return NULL;
}

static void threads_share_the_programs(void **state)
{
	struct rig *rig = open_cache(state);
	struct worker workers[THREADS];
	struct vramp_programs_stats stats;

	assert_ok(vramp_programs_set_limit(rig->cache, 4));
	for (size_t i = 0; i < THREADS; i++) {
		workers[i] = (struct worker){ .rig = rig, .random = i };
		pthread_create(&workers[i].thread, NULL, work, &workers[i]);
	}
	for (size_t i = 0; i < THREADS; i++) {
		pthread_join(workers[i].thread, NULL);
		assert_int_equal(workers[i].faults, 0);
	}
	stats = stats_of(rig);
	assert_int_equal(stats.hits + stats.misses + stats.replans, THREADS * ROUNDS);
	assert_int_equal(rig_stats(rig).device_bytes, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(keys_are_compared_whole),
		rig_test(the_least_recently_used_goes),
		rig_test(an_outgrown_shape_replans_or_fails),
		rig_test(slots_shrink_if_the_budget_needs_it),
		rig_test(other_options_or_graphs_get_their_own_plan),
		rig_test(the_saved_set_only_grows),
		rig_test(threads_share_the_programs),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
