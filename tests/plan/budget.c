// SPDX-License-Identifier: MIT
/* Plans under a budget: what stays, what streams, and that following them gives the right bytes. */
#include "base/numbers.h"
#include "tests/plan/sample.h"
#include "tests/plan/sketch.h"
#include "tests/support/random.h"

#define LAYERS 32
#define WEIGHT MIB
#define ACTIVATION (4 * KIB)
#define ACTIVATIONS (2 * ACTIVATION)

static struct vramp_slot slot_at(const struct vramp_plan *plan, uint32_t index)
{
	struct vramp_slot slot = { .size = sizeof(slot) };

	assert_ok(vramp_plan_slot(plan, index, &slot));
	return slot;
}

static int plan_layers(uint64_t budget, uint32_t flags, struct vramp_plan **plan)
{
	struct vramp_plan_options options = { sizeof(options), flags, .budget = budget };
	struct vramp_graph *graph = sketch_layers(LAYERS, WEIGHT, ACTIVATION);
	int ret = vramp_plan_create(graph, NULL, &options, plan);

	vramp_graph_close(graph);
	return ret;
}

static void a_full_budget_moves_nothing(void **state)
{
	struct vramp_plan *plan;

	(void)state;
	assert_ok(plan_layers(LAYERS * WEIGHT + ACTIVATIONS, 0, &plan));
	assert_int_equal(info_of(plan).streamed_bytes, 0);
	assert_int_equal(info_of(plan).resident_bytes, LAYERS * WEIGHT);
	assert_int_equal(info_of(plan).smallest_budget_bytes, WEIGHT + ACTIVATIONS);
	vramp_plan_close(plan);
}

static void the_smallest_budget_is_exact(void **state)
{
	struct vramp_plan *plan;

	(void)state;
	assert_ok(plan_layers(WEIGHT + ACTIVATIONS, 0, &plan));
	assert_int_equal(info_of(plan).streamed_bytes, LAYERS * WEIGHT);
	vramp_plan_close(plan);
	assert_fails(plan_layers(WEIGHT + ACTIVATIONS - 1, 0, &plan), ENOSPC, "works is 1056768");
	vramp_plan_close(plan);
	assert_fails(plan_layers(VRAMP_NO_BUDGET, 0, &plan), ENOSPC, "budget of 0");
	vramp_plan_close(plan);
}

/* Of room for k weights, one is in use and one is on its way; without prefetch, just the first. */
static void all_that_fits_beside_the_window_stays(void **state)
{
	(void)state;
	for (uint64_t room = 2; room < LAYERS; room++) {
		struct vramp_plan *plan;

		assert_ok(plan_layers(room * WEIGHT + ACTIVATIONS, VRAMP_PLAN_NO_PREFETCH, &plan));
		assert_int_equal(info_of(plan).streamed_bytes, (LAYERS - room + 1) * WEIGHT);
		vramp_plan_close(plan);
		assert_ok(plan_layers(room * WEIGHT + ACTIVATIONS, 0, &plan));
		assert_in_range(info_of(plan).streamed_bytes, (LAYERS - room + 1) * WEIGHT,
				(LAYERS - room + 3) * WEIGHT);
		assert_int_equal(info_of(plan).least_streamed_bytes, (LAYERS - room) * WEIGHT);
		vramp_plan_close(plan);
	}
}

static void loads_run_ahead_of_their_use(void **state)
{
	(void)state;
	for (uint64_t room = 2; room < LAYERS; room++) {
		struct vramp_plan *plan;
		uint32_t late = 0;

		assert_ok(plan_layers(room * WEIGHT + ACTIVATIONS, 0, &plan));
		for (uint32_t i = 0; i < info_of(plan).slots; i++) {
			struct vramp_slot slot = slot_at(plan, i);

			late += (slot.flags & VRAMP_SLOT_LOAD) && slot.first == slot.last;
		}
		assert_int_equal(late, 0);
		if (room == LAYERS / 2)
			assert_true(info_of(plan).carried_count > 0);
		vramp_plan_close(plan);
	}
}

static void tied_weights_are_one(void **state)
{
	struct vramp_plan *plan;

	(void)state;
	assert_ok(sketch_plan("x in:4096@1 out:4096@1; a = embed x in; r = head a out; r", NULL,
			      (struct vramp_plan_options){ 0 }, &plan));
	assert_int_equal(info_of(plan).resident_bytes, 4096);
	assert_string_equal(placement_of(plan, "out").name, "in");
	vramp_plan_close(plan);
}

static void a_view_holds_its_weight(void **state)
{
	struct vramp_plan *plan;

	(void)state;
	assert_ok(sketch_plan("x v:1024@1 w:1024@2 u:1024@3; t = transpose &v; a = f x w; "
			      "b = f a t; r = f b u; r",
			      NULL, (struct vramp_plan_options){ 0 }, &plan));
	assert_int_equal(info_of(plan).smallest_budget_bytes, 2048);
	vramp_plan_close(plan);
}

/* Follows a plan in host memory. A load lands as early as it may, or as late. */
struct machine {
	const struct vramp_plan *plan;
	unsigned char *arena, *residents;
	bool late;
	bool flying[SAMPLE_VALUES + SAMPLE_STEPS * SAMPLE_INPUTS];
	uint64_t loaded;
};

static void fill(void *context, uint64_t address, uint64_t bytes, uint64_t pattern)
{
	(void)context;
	random_fill(pattern, (void *)address, bytes);
}

static void check(void *context, uint64_t address, uint64_t bytes, uint64_t pattern)
{
	unsigned char expected[SAMPLE_MOST_BYTES];

	(void)context;
	random_fill(pattern, expected, bytes);
	assert_int_equal(memcmp((void *)address, expected, bytes), 0);
}

static void land(struct machine *machine, uint32_t index)
{
	struct vramp_slot slot = slot_at(machine->plan, index);

	if (machine->flying[index])
		random_fill(slot.page.low, machine->arena + slot.offset, slot.page_bytes);
	machine->flying[index] = false;
}

static void start(struct machine *machine, uint32_t index)
{
	struct vramp_slot slot = slot_at(machine->plan, index);

	assert_false(machine->flying[index]);
	memset(machine->arena + slot.offset, 0xee, slot.bytes);
	machine->flying[index] = true;
	machine->loaded += slot.page_bytes;
	if (!machine->late)
		land(machine, index);
}

static uint64_t address_of(const struct machine *machine, uint32_t value, uint32_t step)
{
	struct vramp_placement at = { .size = sizeof(at) };

	if (value == VRAMP_NO_VALUE)
		return 0;
	assert_ok(vramp_plan_value(machine->plan, value, step, &at));
	if (at.place == VRAMP_PLACE_RESIDENT)
		return (uintptr_t)machine->residents + at.offset;
	if (at.place != VRAMP_PLACE_ARENA && at.place != VRAMP_PLACE_STREAMED)
		return 0;
	assert_true(at.offset + at.room <= info_of(machine->plan).arena_bytes);
	return (uintptr_t)machine->arena + at.offset;
}

static void run_step(struct machine *machine, struct sample *sample, uint32_t index)
{
	struct vramp_step step = { .size = sizeof(step) };
	uint64_t addresses[SAMPLE_VALUES];

	assert_ok(vramp_plan_step(machine->plan, index, &step));
	for (uint32_t i = 0; i < step.start_count; i++)
		start(machine, step.starts[i]);
	for (uint32_t i = 0; i < step.need_count; i++)
		land(machine, step.needs[i]);
	for (uint32_t i = 0; i < step.input_count; i++)
		addresses[i] = address_of(machine, step.inputs[i], index);
	for (uint32_t i = 0; i < step.output_count; i++)
		addresses[step.input_count + i] = address_of(machine, step.outputs[i], index);
	sample_run_step(sample, index, addresses, &(struct sample_memory){ fill, check, NULL });
}

static void *allocate(const struct vramp_plan_info *info, uint64_t bytes)
{
	return aligned_alloc(info->alignment, align_up(bytes + 1, info->alignment));
}

static void run_passes(const struct vramp_plan *plan, struct sample *sample, bool late)
{
	struct vramp_plan_info info = info_of(plan);
	struct machine machine = {
		.plan = plan,
		.arena = allocate(&info, info.arena_bytes),
		.residents = allocate(&info, info.resident_bytes),
		.late = late,
	};

	for (uint32_t value = 0; value < info.values; value++) {
		struct vramp_placement at = { .size = sizeof(at) };

		assert_ok(vramp_plan_value(plan, value, 0, &at));
		if (at.place == VRAMP_PLACE_RESIDENT)
			random_fill(at.page.low, machine.residents + at.offset, at.bytes);
	}
	for (size_t i = 0; i < info.carried_count; i++)
		start(&machine, info.carried[i]);
	for (int pass = 0; pass < 2; pass++) {
		machine.loaded = 0;
		for (uint32_t step = 0; step < info.steps; step++)
			run_step(&machine, sample, step);
		assert_int_equal(machine.loaded, info.streamed_bytes);
	}
	free(machine.arena);
	free(machine.residents);
}

static struct vramp_plan *plan_sample(const struct sample *sample, uint64_t budget, bool fits)
{
	struct vramp_plan_options options = {
		.size = sizeof(options),
		.budget = budget ?: VRAMP_NO_BUDGET,
		.work_limit = 20000,
	};
	struct vramp_plan *plan;
	int ret = vramp_plan_create(sample->forward, sample->backward, &options, &plan);

	assert_true(fits ? !ret : ret == -ENOSPC || ret == -ETIME);
	return plan;
}

static void assert_trace_matches(const struct vramp_plan *plan)
{
	struct vramp_peak_info info = { .size = sizeof(info) };
	struct vramp_peak *peak;

	assert_ok(vramp_heap_peak(vramp_plan_heap(plan), NULL, &peak));
	assert_ok(vramp_peak_info(peak, &info));
	assert_int_equal(info.bytes + info.fragmentation_bytes,
			 info_of(plan).arena_bytes + info_of(plan).resident_bytes);
	vramp_peak_close(peak);
}

static void random_plans_give_the_right_bytes(void **state)
{
	size_t streaming = 0;

	(void)state;
	for (uint64_t seed = 0; seed < 200; seed++) {
		struct sample *sample = sample_create(seed, seed % 2);
		struct vramp_plan *plan = plan_sample(sample, INT64_MAX, true);
		uint64_t least = info_of(plan).smallest_budget_bytes;
		uint64_t most = info_of(plan).arena_bytes + info_of(plan).resident_bytes;

		vramp_plan_close(plan);
		if (least)
			vramp_plan_close(plan_sample(sample, least - 1, false));
		for (uint64_t share = 0; share <= 4; share++) {
			uint64_t budget = least + (most - least) * share / 4;
			struct vramp_plan_info info;

			plan = plan_sample(sample, budget, true);
			info = info_of(plan);
			assert_true(info.arena_bytes + info.resident_bytes <= budget);
			assert_true(info.least_streamed_bytes <= info.streamed_bytes);
			streaming += info.streamed_bytes > 0;
			assert_trace_matches(plan);
			run_passes(plan, sample, false);
			run_passes(plan, sample, true);
			vramp_plan_close(plan);
		}
		sample_close(sample);
	}
	assert_true(streaming > 400);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_full_budget_moves_nothing),
		cmocka_unit_test(the_smallest_budget_is_exact),
		cmocka_unit_test(all_that_fits_beside_the_window_stays),
		cmocka_unit_test(loads_run_ahead_of_their_use),
		cmocka_unit_test(tied_weights_are_one),
		cmocka_unit_test(a_view_holds_its_weight),
		cmocka_unit_test(random_plans_give_the_right_bytes),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
