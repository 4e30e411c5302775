// SPDX-License-Identifier: MIT
/* Where plans put values, and what a backward graph saves. */
#include "tests/plan/sketch.h"

#define OPTIONS(...) ((struct vramp_plan_options){ __VA_ARGS__ })
#define DEFAULTS OPTIONS(0)

static struct vramp_plan *plan_of(const char *forward, const char *backward,
				  struct vramp_plan_options options)
{
	struct vramp_plan *plan;

	assert_ok(sketch_plan(forward, backward, options, &plan));
	return plan;
}

static struct vramp_packing_info arena_of(const struct vramp_plan *plan, uint32_t colour)
{
	struct vramp_packing_info info = { .size = sizeof(info) };

	assert_ok(vramp_plan_arena(plan, colour, &info));
	return info;
}

static void only_intermediate_owners_take_room(void **state)
{
	struct vramp_plan *plan = plan_of("x:1 w:2@1 idle:3@2; a:400 = f x w; v:9 = view &a; "
					  "t:800 = g v; r:5 = slice &t; r",
					  NULL, DEFAULTS);

	(void)state;
	assert_int_equal(placement_of(plan, "x").place, VRAMP_PLACE_INPUT);
	assert_int_equal(placement_of(plan, "w").place, VRAMP_PLACE_RESIDENT);
	assert_int_equal(placement_of(plan, "idle").place, VRAMP_PLACE_UNUSED);
	assert_int_equal(placement_of(plan, "a").place, VRAMP_PLACE_ARENA);
	assert_int_equal(placement_of(plan, "v").place, VRAMP_PLACE_ALIAS);
	assert_int_equal(placement_of(plan, "v").source, placement_of(plan, "a").value);
	assert_int_equal(placement_of(plan, "t").place, VRAMP_PLACE_OUTPUT);
	assert_int_equal(info_of(plan).arena_bytes, 512);
	assert_int_equal(info_of(plan).resident_bytes, 256);
	vramp_plan_close(plan);
}

static const char chain[] = "x; a:100 = f x; b:80 = f a; c:60 = f b; r = f c; r";

static void the_hole_at_zero_is_used(void **state)
{
	struct vramp_plan *plan = plan_of(chain, NULL, OPTIONS(.algorithm = "greedy"));

	(void)state;
	assert_int_equal(arena_of(plan, 0).arena_bytes, 180);
	assert_true(arena_of(plan, 0).optimal);
	vramp_plan_close(plan);
}

static void cannot_fit_differs_from_gave_up(void **state)
{
	struct vramp_slot slot = { .size = sizeof(slot) };
	struct vramp_plan *plan;

	(void)state;
	assert_fails(sketch_plan(chain, NULL, OPTIONS(.capacity = 179), &plan), ENOSPC, "'a', 'b'");
	for (uint32_t i = 0; i < 3; i++) {
		assert_ok(vramp_plan_slot(plan, i, &slot));
		assert_int_equal(slot.flags, i < 2 ? VRAMP_SLOT_BLAMED : 0);
	}
	vramp_plan_close(plan);
	assert_fails(sketch_plan(chain, NULL, OPTIONS(.capacity = 180, .algorithm = "bump"), &plan),
		     ETIME, "gave up");
	vramp_plan_close(plan);
}

static void each_colour_has_an_arena(void **state)
{
	struct vramp_plan *plan = plan_of("x; a:10 b:20/1 c:30/1%64 = f x; r = g a b c; r", NULL,
					  OPTIONS(.budget = 10));

	(void)state;
	assert_int_equal(arena_of(plan, 0).arena_bytes, 10);
	assert_int_equal(arena_of(plan, 1).arena_bytes, 50);
	assert_int_equal(arena_of(plan, 2).arena_bytes, 0);
	assert_int_equal(arena_of(plan, VRAMP_ALL_COLOURS).arena_bytes, 60);
	assert_int_equal(placement_of(plan, "c").offset, 0);
	vramp_plan_close(plan);
}

static void large_sizes_are_exact_or_refused(void **state)
{
	struct vramp_plan *plan = plan_of(
		"x; a:300000000000 = f x; b:200000000000 = f a; r = f b; r", NULL, DEFAULTS);

	(void)state;
	assert_int_equal(info_of(plan).arena_bytes, 500000000000);
	vramp_plan_close(plan);
	assert_fails(sketch_plan("x; a:9223372036854775807 = f x; b:1 = f a; r = f b; r", NULL,
				 DEFAULTS, &plan),
		     EOVERFLOW, "'b'");
	assert_null(plan);
	assert_fails(sketch_plan("w:9223372036854775807@1; r = f w; r", NULL, DEFAULTS, &plan),
		     EOVERFLOW, "'w'");
}

static const char forward[] = "x:8 w:8@1 bias:8@2; a:8 = mul x w; b:8 = copy bias; z:8 = add a b; "
			      "y:8 = relu z; loss:8 = sum y; loss";
static const char backward[] =
	"dy:8 y:8 a:8 b:8 x:8 w:8@1; dz:8 = relu_grad y dy; "
	"da:8 db:8 = add_grad ?a ?b dz; dx:8 dw:8 = mul_grad x w da; dx dw db";

static void assert_saved(struct vramp_plan_options options, const char *expected)
{
	struct vramp_plan *plan = plan_of(forward, backward, options);
	char found[64] = "", *end = found;

	for (uint32_t value = 0; value < info_of(plan).values; value++) {
		struct vramp_placement placement = { .size = sizeof(placement) };

		assert_ok(vramp_plan_value(plan, value, 0, &placement));
		if (placement.value != value || !(placement.flags & VRAMP_PLACEMENT_SAVED))
			continue;
		assert_true(placement.last > info_of(plan).forward_steps);
		end = stpcpy(stpcpy(end, end == found ? "" : " "), placement.name);
	}
	assert_string_equal(found, expected);
	vramp_plan_close(plan);
}

static void what_backward_reads_outlives_forward(void **state)
{
	const char *more[] = { "z", "a", "z" };

	(void)state;
	assert_saved(DEFAULTS, "x w y dy");
	assert_saved(OPTIONS(.flags = VRAMP_PLAN_KEEP_SHAPE_ONLY), "x w a b y dy");
	assert_saved(OPTIONS(.keep = more, .keep_count = 3), "x w a z y dy");
}

static void a_saved_view_keeps_its_source(void **state)
{
	struct vramp_plan *plan = plan_of("x; a:8 = f x; v = view &a; b:8 = g v; r = h b; r",
					  "v; t:8 = f; d = f v t; d", DEFAULTS);

	(void)state;
	assert_int_equal(placement_of(plan, "a").last, 8);
	assert_int_equal(info_of(plan).arena_bytes, 16);
	vramp_plan_close(plan);
}

static void declarations_must_agree(void **state)
{
	const char *unknown = "q";
	struct vramp_plan *plan;

	(void)state;
	assert_fails(sketch_plan(forward, "y:9; d = f y; d", DEFAULTS, &plan), EINVAL, "'y'");
	assert_fails(sketch_plan(forward, "w:8@3; d = f w; d", DEFAULTS, &plan), EINVAL, "page");
	assert_fails(sketch_plan("a:8@1 b:9@1; r = f a b; r", NULL, DEFAULTS, &plan), EINVAL,
		     "'b'");
	assert_fails(sketch_plan(forward, NULL, OPTIONS(.keep = &unknown, .keep_count = 1), &plan),
		     ENOENT, "'q'");
}

static int fits(const struct vramp_plan *plan, const char *text)
{
	struct vramp_graph *graph = sketch(text);
	int ret = vramp_plan_fits(plan, graph, NULL);

	vramp_graph_close(graph);
	return ret;
}

static void a_plan_serves_smaller_shapes_only(void **state)
{
	static const char grown[] = "x; a:10 = f x; b:81 = f a; c:60 = f b; r = f c; r";
	struct vramp_plan *plan = plan_of(chain, NULL, DEFAULTS), *larger;

	(void)state;
	assert_ok(fits(plan, "x:7; a:99 = f x; b:80 = f a; c = f b; r:7 = f c; r"));
	assert_fails(fits(plan, grown), ENOSPC, "'b' has 81 bytes");
	assert_fails(fits(plan, "x; a:100 = f x; b:80 = f a; c:60 = f a; r = f c; r"), EINVAL,
		     "differ");
	larger = plan_of(grown, NULL, OPTIONS(.at_least = plan));
	assert_ok(fits(larger, grown));
	assert_ok(fits(larger, chain));
	vramp_plan_close(larger);
	vramp_plan_close(plan);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_intermediate_owners_take_room),
		cmocka_unit_test(the_hole_at_zero_is_used),
		cmocka_unit_test(cannot_fit_differs_from_gave_up),
		cmocka_unit_test(each_colour_has_an_arena),
		cmocka_unit_test(large_sizes_are_exact_or_refused),
		cmocka_unit_test(what_backward_reads_outlives_forward),
		cmocka_unit_test(a_saved_view_keeps_its_source),
		cmocka_unit_test(declarations_must_agree),
		cmocka_unit_test(a_plan_serves_smaller_shapes_only),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
