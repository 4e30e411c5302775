// SPDX-License-Identifier: MIT
/* Learning an order from passes. */
#include "tests/cache/layers.h"

static void unpin_all(struct rig *rig)
{
	for (int i = 0; i < LAYERS; i++)
		assert_ok(vramp_unpin(rig->cache, KEY(i), pinned[i], NULL));
	memset(pinned, 0, sizeof(pinned));
}

/* One pass of a caller that pins what is kept. */
static uint32_t pass(struct rig *rig, uint32_t model, int first, int end)
{
	uint32_t change = begin(rig, model);

	if (change != SAME)
		unpin_all(rig);
	for (int i = 0; change == NEW && i < LAYERS; i++)
		assert_ok(vramp_order_keeps(rig->cache, KEY(i), 1, &pinned[i]));
	for (int i = 0; change == NEW && i < LAYERS; i++)
		assert_ok(vramp_pin(rig->cache, KEY(i), pinned[i], NULL, NULL));
	run(rig, first, end);
	return change;
}

static int count_pinned(int first, int end)
{
	int count = 0;

	for (int i = first; i < end; i++)
		count += pinned[i];
	return count;
}

static void the_first_pass_teaches_the_order_that_could_have_been_declared(void **state)
{
	struct rig *rig = *state;
	struct vramp_order_info declared, learnt;
	struct vramp_key keys[LAYERS];
	size_t sizes[HALF];
	struct vramp_stats before;

	open_layers(rig, HALF, NULL);
	for (int i = 0; i < LAYERS; i++) {
		keys[i] = key_of(i);
		sizes[i / 2] = 2;
	}
	assert_ok(vramp_set_order(rig->cache, keys, sizes, HALF));
	declared = order_info(rig);

	open_layers(rig, HALF, NULL);
	for (int round = 0; round < 4; round++) {
		assert_int_equal(begin(rig, 0), round == 1 ? NEW : SAME);
		before = rig_stats(rig);
		for (int i = 0; i < LAYERS; i += 2)
			assert_ok(vramp_release(rig->cache, rig_hold(rig, PAGES(i, i + 1))));
	}
	learnt = order_info(rig);
	assert_memory_equal(&learnt, &declared, sizeof(learnt));
	assert_int_equal(rig_stats(rig).misses - before.misses, learnt.streamed_bytes / LAYER);
	assert_int_equal(rig_stats(rig).misses_prefetched - before.misses_prefetched,
			 learnt.streamed_bytes / LAYER);
}

static void skipping_or_acquiring_pinned_pages_is_no_departure(void **state)
{
	struct rig *rig = *state;

	open_layers(rig, HALF, NULL);
	assert_int_equal(pass(rig, 0, 0, LAYERS), SAME);
	assert_int_equal(pass(rig, 0, 0, LAYERS), NEW);
	assert_in_range(count_pinned(0, LAYERS), HALF - 4, HALF);
	for (int round = 0; round < 6; round++) {
		assert_int_equal(pass(rig, 0, 0, LAYERS), SAME);
		for (int i = 0; round >= 3 && i < LAYERS; i++) {
			if (pinned[i])
				touch(rig, PAGES(i), 0);
		}
	}
}

static void each_lasting_departure_takes_twice_the_passes_up_to_64(void **state)
{
	struct rig *rig = *state;
	int first = 0;

	open_layers(rig, HALF, NULL);
	run(rig, 0, LAYERS); /* before any pass, so no part of one */
	begin(rig, 0);
	run(rig, 0, 2);
	for (int patience = 2; patience <= 128; patience *= 2) {
		first = 2 - first;
		assert_int_equal(begin(rig, 0), NEW);
		assert_int_equal(ordered_layers(rig), 2);
		for (uint64_t left = min_u64(patience, 64); left; left--) {
			run(rig, first, first + 2);
			assert_int_equal(begin(rig, 0), left > 1 ? SAME : ENDED);
		}
		assert_int_equal(ordered_layers(rig), 0);
		run(rig, first, first + 2);
	}
}

static void departures_that_differ_or_pass_leave_the_order(void **state)
{
	static const int ends[] = { 7, 9, 7, 8, 7, 8, 8, 9, 7 };
	struct rig *rig = *state;

	open_layers(rig, HALF, NULL);
	begin(rig, 0);
	run(rig, 0, 8);
	assert_int_equal(begin(rig, 0), NEW);
	for (size_t i = 0; i < ARRAY_SIZE(ends); i++) {
		run(rig, 0, ends[i]);
		assert_int_equal(begin(rig, 0), SAME);
	}
	run(rig, 0, 7);
	assert_int_equal(begin(rig, 0), ENDED);
}

static void two_models_that_take_turns_share_an_order_until_one_stops(void **state)
{
	struct rig *rig = *state;

	open_layers(rig, HALF / 2, NULL);
	for (int round = 0; round < 5; round++) {
		assert_int_equal(pass(rig, 0, 0, HALF), round == 1 ? NEW : SAME);
		assert_int_equal(pass(rig, 1, HALF, LAYERS), SAME);
	}
	assert_in_range(count_pinned(0, HALF), 12, 16);
	assert_in_range(count_pinned(HALF, LAYERS), 12, 16);
	for (int round = 0; round < 6; round++)
		assert_int_equal(pass(rig, 1, HALF, LAYERS), round == 1	  ? ENDED
							     : round == 2 ? NEW
									  : SAME);
	assert_int_equal(count_pinned(0, HALF), 0);
	assert_in_range(count_pinned(HALF, LAYERS), 28, 32);
}

static void the_model_that_departed_teaches_next_unless_it_misses_its_turn(void **state)
{
	struct rig *rig = *state;

	open_layers(rig, HALF, NULL);
	begin(rig, 0);
	run(rig, 0, 8);
	for (int round = 0; round < 3; round++) {
		assert_int_equal(begin(rig, 0), round == 0 ? NEW : round == 1 ? SAME : ENDED);
		run(rig, 8, 12);
	}
	for (int round = 0; round < 3; round++) {
		assert_int_equal(begin(rig, 1), round < 2 ? SAME : NEW);
		run(rig, 12, 14);
	}
	assert_int_equal(ordered_layers(rig), 2);
}

static void only_lasting_uses_of_read_only_pages_outside_pools_count(void **state)
{
	struct rig *rig = *state;
	uint64_t lease;
	uint32_t pool;

	open_layers(rig, HALF, NULL);
	assert_ok(vramp_pool_create(rig->cache, LAYER, 2, NULL, &pool));
	for (int i = 0; i < 2; i++)
		assert_ok(rig_define_in(rig, LAYERS + i, LAYER, pool));
	assert_ok(rig_create(rig, LAYERS + 2, LAYER, 0));
	for (int round = 0; round < 5; round++) {
		assert_int_equal(begin(rig, 0), round == 1 ? NEW : SAME);
		touch(rig, PAGES(0, LAYERS), 0);
		touch(rig, PAGES(LAYERS + 1), 0);
		touch(rig, PAGES(LAYERS + 2), VRAMP_ACQUIRE_WRITE);
		touch(rig, PAGES(1), VRAMP_ACQUIRE_ONCE);
		assert_ok(vramp_pin(rig->cache, KEY(2), 1, NULL, NULL));
		assert_ok(vramp_unpin(rig->cache, KEY(2), 1, NULL));
		assert_int_equal(rig_acquire(rig, PAGES(3, 500), NULL, &lease, NULL), -ENOENT);
	}
	assert_int_equal(ordered_layers(rig), 1);
}

static void a_forgotten_page_leaves_the_record_or_ends_the_order(void **state)
{
	struct rig *rig = *state;

	open_layers(rig, HALF, NULL);
	begin(rig, 0);
	run(rig, 0, 8);
	assert_ok(vramp_forget(rig->cache, KEY(7), 1));
	assert_ok(rig_define_in(rig, LAYERS, LAYER, 0)); /* which takes its place in the tables */
	assert_int_equal(begin(rig, 0), NEW);
	assert_int_equal(ordered_layers(rig), 7);

	run(rig, 0, 7);
	assert_ok(vramp_forget(rig->cache, KEY(6), 1));
	assert_int_equal(begin(rig, 0), ENDED);
	run(rig, 0, 6);
	assert_int_equal(begin(rig, 0), NEW);
	assert_int_equal(ordered_layers(rig), 6);
}

static void a_new_budget_is_a_new_split(void **state)
{
	struct rig *rig = *state;

	open_layers(rig, HALF, NULL);
	pass(rig, 0, 0, LAYERS);
	pass(rig, 0, 0, LAYERS);
	for (int room = 96; room >= 32; room -= 64) {
		unpin_all(rig);
		assert_ok(vramp_set_budget(rig->cache, VRAMP_TIER_DEVICE, room * LAYER, NULL));
		for (int round = 0; round < 4; round++)
			assert_int_equal(pass(rig, 0, 0, LAYERS), round ? SAME : NEW);
		assert_in_range(count_pinned(0, LAYERS), room - 4, room);
	}
}

static void a_widened_window_holds_a_twenty_fifth_if_that_is_allowed(void **state)
{
	const uint64_t wide = LAYERS * LAYER / 25;
	struct rig *rig = *state;

	for (uint64_t most = wide - LAYER; most <= wide; most += LAYER) {
		open_layers(rig, HALF, NULL);
		assert_ok(vramp_pass_widen(rig->cache, most));
		for (int round = 0; round < 3; round++)
			pass(rig, 0, 0, LAYERS);
		assert_int_equal(order_info(rig).window_bytes / LAYER == wide / LAYER,
				 most == wide);
		assert_in_range(order_info(rig).window_bytes, LAYER, wide);
		unpin_all(rig);
	}
	assert_fails(vramp_pass_widen(NULL, 0), EINVAL, "NULL");
}

static void a_reset_starts_over_and_a_declared_order_is_watched(void **state)
{
	struct rig *rig = *state;

	open_layers(rig, HALF, NULL);
	assert_ok(vramp_pass_reset(rig->cache));
	assert_ok(vramp_set_order(rig->cache, KEY(9), NULL, 1));
	for (int round = 0; round < 4; round++) {
		assert_int_equal(begin(rig, 0), round == 1 ? SAME : round == 2 ? ENDED : NEW);
		run(rig, 0, 4);
	}
	assert_ok(vramp_pass_reset(rig->cache));
	assert_int_equal(ordered_layers(rig), 0);
	assert_int_equal(begin(rig, 0), SAME);
	run(rig, 0, 3);
	assert_ok(vramp_pass_begin(rig->cache, 0, NULL));
	assert_int_equal(ordered_layers(rig), 3);
}

static void an_endless_loop_and_another_policy_teach_nothing(void **state)
{
	struct rig *rig = *state;

	open_layers(rig, HALF, NULL);
	begin(rig, 0);
	for (int steps = 65537; steps >= 65536; steps--) {
		for (int i = 0; i < steps; i++)
			touch(rig, PAGES(0), 0);
		assert_int_equal(begin(rig, 0), steps > 65536 ? SAME : NEW);
	}
	open_layers(rig, HALF, "lru");
	for (int round = 0; round < 3; round++)
		assert_int_equal(pass(rig, 0, 0, 4), SAME);
	assert_int_equal(ordered_layers(rig), 0);
}

struct runner {
	struct rig *rig;
	uint32_t model;
	pthread_t thread;
	int failures;
	atomic_bool done;
};

/* Each changes its pages now and then, so that orders come and go. */
static void *run_model(void *context)
{
	struct runner *runner = context;
	struct rig *rig = runner->rig;

	for (int i = 0; i < 160; i++) {
		int number = (int)runner->model * 32 + i / 40 * 4 + i % 4;
		uint64_t lease, address;

		runner->failures += i % 4 == 0 && vramp_pass_begin(rig->cache, runner->model, NULL);
		if (rig_acquire(rig, PAGES(number), OPTIONS(acquire, .stream = VRAMP_NO_STREAM),
				&lease, &address))
			runner->failures++;
		else
			runner->failures +=
				!rig_device_has(rig, address, rig_bytes(rig, number), LAYER) +
				!!vramp_release(rig->cache, lease);
	}
	runner->done = true;
	return NULL;
}

static void threads_may_run_passes_while_the_cache_changes(void **state)
{
	struct rig *rig = *state;
	struct runner runners[3];

	open_layers(rig, HALF, NULL);
	for (uint32_t i = 0; i < ARRAY_SIZE(runners); i++) {
		runners[i] = (struct runner){ .rig = rig, .model = i };
		assert_ok(pthread_create(&runners[i].thread, NULL, run_model, &runners[i]));
	}
	for (int round = 0; !runners[0].done; round++, pause_briefly()) {
		touch(rig, PAGES(LAYERS - 1), 0);
		assert_ok(vramp_forget(rig->cache, KEY(LAYERS - 1), 1));
		assert_ok(rig_define_in(rig, LAYERS - 1, LAYER, 0));
		if (round % 8 == 3)
			assert_ok(vramp_set_budget(rig->cache, VRAMP_TIER_DEVICE,
						   (1 + round / 8 % 2) * PAGE, NULL));
		if (round % 8 == 7)
			assert_ok(vramp_pass_reset(rig->cache));
	}
	for (size_t i = 0; i < ARRAY_SIZE(runners); i++)
		pthread_join(runners[i].thread, NULL);
	for (size_t i = 0; i < ARRAY_SIZE(runners); i++)
		assert_int_equal(runners[i].failures, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(the_first_pass_teaches_the_order_that_could_have_been_declared),
		rig_test(skipping_or_acquiring_pinned_pages_is_no_departure),
		rig_test(each_lasting_departure_takes_twice_the_passes_up_to_64),
		rig_test(departures_that_differ_or_pass_leave_the_order),
		rig_test(two_models_that_take_turns_share_an_order_until_one_stops),
		rig_test(the_model_that_departed_teaches_next_unless_it_misses_its_turn),
		rig_test(only_lasting_uses_of_read_only_pages_outside_pools_count),
		rig_test(a_forgotten_page_leaves_the_record_or_ends_the_order),
		rig_test(a_new_budget_is_a_new_split),
		rig_test(a_widened_window_holds_a_twenty_fifth_if_that_is_allowed),
		rig_test(a_reset_starts_over_and_a_declared_order_is_watched),
		rig_test(an_endless_loop_and_another_policy_teach_nothing),
		rig_test(threads_may_run_passes_while_the_cache_changes),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
