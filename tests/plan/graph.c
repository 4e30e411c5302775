// SPDX-License-Identifier: MIT
/* Aliases and lifetimes. */
#include <stdio.h>

#include "tests/plan/sample.h"
#include "tests/plan/sketch.h"

static struct vramp_value_info value_info(const struct vramp_graph *graph, uint32_t value)
{
	struct vramp_value_info info = { .size = sizeof(info) };

	assert_ok(vramp_graph_value(graph, value, &info));
	return info;
}

/* "a[1,5]{x,y}!": the lifetime, an alias's sources, and a mark for output storage. */
static void describe(const struct vramp_graph *graph, uint32_t value, FILE *to)
{
	struct vramp_value_info info = value_info(graph, value);
	uint32_t sources[8];
	size_t count;

	assert_ok(vramp_graph_sources(graph, value, sources, 8, &count));
	assert_int_equal(count > 0, !!(info.flags & VRAMP_VALUE_ALIAS));
	fprintf(to, "%s%s[%u,%u]", value ? " " : "", info.name, info.first, info.last);
	for (size_t i = 0; i < count; i++)
		fprintf(to, "%c%s", i ? ',' : '{', value_info(graph, sources[i]).name);
	fprintf(to, "%s%s", count ? "}" : "", info.flags & VRAMP_VALUE_OUTPUT_STORAGE ? "!" : "");
}

static void assert_analysis(const char *text, const char *expected)
{
	struct vramp_graph_info info = { .size = sizeof(info) };
	struct vramp_graph *graph = sketch(text);
	char found[512] = "";
	FILE *to = fmemopen(found, sizeof(found), "w");

	assert_ok(vramp_graph_info(graph, &info));
	for (uint32_t value = 0; value < info.values; value++)
		describe(graph, value, to);
	fclose(to);
	assert_string_equal(found, expected);
	vramp_graph_close(graph);
}

static void a_copy_owns_its_storage(void **state)
{
	(void)state;
	assert_analysis("x y; t = matmul x y; r = clone t; r", "x[0,1] y[0,1] t[1,2] r[2,3]!");
	assert_analysis("x; unread = f x; r = g x; r", "x[0,2] unread[1,1] r[2,3]!");
}

static void a_view_extends_its_source(void **state)
{
	(void)state;
	assert_analysis("x; t = matmul x; r = slice &t; r", "x[0,1] t[1,3]! r[2,3]{t}");
	assert_analysis("x; t = matmul x; a = slice &t; r = slice &a; r",
			"x[0,1] t[1,4]! a[2,4]{t} r[3,4]{t}");
}

static void a_view_never_shortens_its_source(void **state)
{
	(void)state;
	assert_analysis("x; a = f x; v = view &a; b = g v; c = h b; d = k a c; d",
			"x[0,1] a[1,5] v[2,3]{a} b[3,4] c[4,5] d[5,6]!");
}

static void the_longest_of_several_views_counts(void **state)
{
	(void)state;
	assert_analysis("x; a = f x; p = view &a; q = view &p; s = view &a; b = g s; c = h b; q c",
			"x[0,1] a[1,7]! p[2,7]{a} q[3,7]{a} s[4,5]{a} b[5,6] c[6,7]!");
}

static void undeclared_aliases_are_the_worst_case(void **state)
{
	(void)state;
	assert_analysis("x; t = matmul x; u = matmul x; a = varstack* t u; r = slice &a; r",
			"x[0,2] t[1,5]! u[2,5]! a[3,5]{t,u} r[4,5]{t,u}");
}

static void lists_are_transparent(void **state)
{
	(void)state;
	assert_analysis("a b c d; L = list_pack a b c d; x0 x1 x2 x3 = list_unpack L; x1 x3",
			"a[0,2] b[0,3]! c[0,2] d[0,3]! L[1,2]{a,b,c,d} "
			"x0[2,2]{a} x1[2,3]{b} x2[2,2]{c} x3[2,3]{d}");
}

static void a_list_from_elsewhere_is_opaque(void **state)
{
	(void)state;
	assert_analysis("a b; L = split* a b; p q = list_unpack L; q",
			"a[0,3]! b[0,3]! L[1,3]{a,b} p[2,2]{a,b} q[2,3]{a,b}");
}

static void a_shape_only_input_is_not_read(void **state)
{
	(void)state;
	assert_analysis("x; a = f x; b = g x; r = zeros_like* ?a; r",
			"x[0,2] a[1,1] b[2,2] r[3,4]!");
}

static void lists_of_values_say_how_long_they_are(void **state)
{
	struct vramp_graph *graph = sketch("a b c; r = f* a b c; r");
	uint32_t values[3] = { 9, 9, 9 }, r;
	size_t count;

	(void)state;
	assert_ok(vramp_graph_output_storage(graph, values, 2, &count));
	assert_int_equal(count, 3);
	assert_memory_equal(values, ((uint32_t[]){ 0, 1, 9 }), sizeof(values));
	assert_ok(vramp_graph_find(graph, "r", &r));
	assert_ok(vramp_graph_sources(graph, r, NULL, 0, &count));
	assert_int_equal(count, 3);
	assert_fails(vramp_graph_find(graph, "s", &r), ENOENT, "'s'");
	assert_fails(vramp_graph_sources(graph, 4, NULL, 0, &count), EINVAL, "no value 4");
	vramp_graph_close(graph);
}

static void assert_refused(const char *text, int code, const char *words)
{
	struct vramp_graph *graph;

	assert_fails(sketch_try(text, &graph), code, words);
	assert_fails(vramp_graph_finish(graph, NULL, 0), EINVAL, "can only be closed");
	vramp_graph_close(graph);
}

static void refusals_name_the_value(void **state)
{
	(void)state;
	assert_refused("x; a = f b; b = g a; b", ELOOP, "reads 'b' before node 2");
	assert_refused("x; a = f a; a", ELOOP, "'a'");
	assert_refused("x; a = f y; a", ENOENT, "unknown name 'y'");
	assert_refused("x; a = f x; b", ENOENT, "unknown name 'b'");
	assert_refused("x; x = f x; x", EEXIST, "'x'");
	assert_refused("x; a:-4 = f x; a", EINVAL, "'a' has a negative size");
	assert_refused("x%24; x", EINVAL, "'x' has alignment 24");
	assert_refused("x; a@1 = f x; a", EINVAL, "'a' names a page");
	assert_refused("a b; L = list_pack a b; p = list_unpack L; p", EINVAL, "'L' holds 2");
}

static void positions_are_checked(void **state)
{
	struct vramp_value value = { .name = "a" };
	struct vramp_node node = {
		.size = sizeof(node),
		.flags = VRAMP_NODE_ALIASES_KNOWN,
		.op = "f",
		.outputs = &value,
		.aliases = &(struct vramp_alias){ 0, 0 },
		.output_count = 1,
		.alias_count = 1,
		.value_size = sizeof(value),
	};
	struct vramp_graph *graph;
	uint32_t found;

	(void)state;
	assert_ok(vramp_graph_create(&graph));
	assert_fails(vramp_graph_find(graph, "a", &found), EINVAL, "not finished");
	assert_fails(vramp_graph_add_node(graph, &node), EINVAL, "'a'): the alias pair [0, 0]");
	vramp_graph_close(graph);
}

/* Each node may alias all that came before, so the sets in full would be quadratic. */
static void a_long_chain_of_worst_cases_stays_exact(void **state)
{
	enum {
		LINKS = 20000
	};
	char owner[16], before[16] = "o0", after[16];
	const char *inputs[] = { owner, before };
	struct vramp_value value = { .name = owner };
	struct vramp_node node = {
		.size = sizeof(node),
		.op = "f",
		.inputs = inputs,
		.outputs = &value,
		.input_count = 2,
		.output_count = 1,
		.value_size = sizeof(value),
	};
	static uint32_t sources[LINKS];
	struct vramp_graph *graph;
	size_t count;

	(void)state;
	assert_ok(vramp_graph_create(&graph));
	for (uint32_t i = 0; i < LINKS; i++) {
		snprintf(owner, sizeof(owner), "o%u", i);
		assert_ok(vramp_graph_add_inputs(graph, &value, 1, sizeof(value)));
	}
	value.name = after;
	for (uint32_t i = 0; i < LINKS; i++) {
		snprintf(owner, sizeof(owner), "o%u", i);
		snprintf(after, sizeof(after), "a%u", i);
		assert_ok(vramp_graph_add_node(graph, &node));
		memcpy(before, after, sizeof(before));
	}
	assert_ok(vramp_graph_finish(graph, inputs + 1, 1));
	for (uint32_t i = 0; i < LINKS; i += 999) {
		assert_ok(vramp_graph_sources(graph, LINKS + i, sources, LINKS, &count));
		assert_int_equal(count, i + 1);
		assert_int_equal(sources[i], i);
		assert_int_equal(value_info(graph, i).last, LINKS + 1);
	}
	vramp_graph_close(graph);
}

/* reach[a][b]: a is b, or may alias it through any number of others. */
static void close_over_links(const struct sample *sample, bool reach[][SAMPLE_VALUES])
{
	for (uint32_t value = 0; value < sample->value_count; value++) {
		const struct sample_value *alias = &sample->values[value];

		memset(reach[value], 0, sizeof(*reach));
		reach[value][value] = true;
		for (uint32_t i = 0; i < alias->link_count; i++) {
			for (uint32_t other = 0; other < value; other++)
				reach[value][other] |= reach[alias->links[i]][other];
		}
	}
}

static uint32_t last_touch(const struct sample *sample, bool reach[][SAMPLE_VALUES], uint32_t value)
{
	uint32_t last = 0;

	for (uint32_t index = 0; index < sample->step_count; index++) {
		const struct sample_step *step = &sample->steps[index];

		for (uint32_t i = 0; i < step->input_count; i++)
			last = !step->shape_only[i] && reach[step->inputs[i]][value] ? index : last;
		for (uint32_t i = 0; i < step->output_count; i++)
			last = reach[step->first_output + i][value] ? index : last;
	}
	return last;
}

static void check_value(const struct sample *sample, bool reach[][SAMPLE_VALUES], uint32_t value)
{
	struct vramp_value_info info = value_info(sample->forward, value);
	uint32_t sources[SAMPLE_VALUES];
	size_t count, at = 0;

	assert_int_equal(info.first, sample->values[value].step);
	assert_int_equal(info.last, last_touch(sample, reach, value));
	assert_int_equal(!!(info.flags & VRAMP_VALUE_OUTPUT_STORAGE),
			 !sample->values[value].link_count && info.last == sample->step_count - 1);
	assert_ok(vramp_graph_sources(sample->forward, value, sources, SAMPLE_VALUES, &count));
	for (uint32_t owner = 0; owner < value; owner++) {
		if (reach[value][owner] && !sample->values[owner].link_count)
			assert_true(at < count && sources[at++] == owner);
	}
	assert_int_equal(count, at);
}

static void random_graphs_match_the_definition(void **state)
{
	static bool reach[SAMPLE_VALUES][SAMPLE_VALUES];

	(void)state;
	for (uint64_t seed = 0; seed < 500; seed++) {
		struct sample *sample = sample_create(seed, false);

		close_over_links(sample, reach);
		for (uint32_t value = 0; value < sample->value_count; value++)
			check_value(sample, reach, value);
		sample_close(sample);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_copy_owns_its_storage),
		cmocka_unit_test(a_view_extends_its_source),
		cmocka_unit_test(a_view_never_shortens_its_source),
		cmocka_unit_test(the_longest_of_several_views_counts),
		cmocka_unit_test(undeclared_aliases_are_the_worst_case),
		cmocka_unit_test(lists_are_transparent),
		cmocka_unit_test(a_list_from_elsewhere_is_opaque),
		cmocka_unit_test(a_shape_only_input_is_not_read),
		cmocka_unit_test(lists_of_values_say_how_long_they_are),
		cmocka_unit_test(refusals_name_the_value),
		cmocka_unit_test(positions_are_checked),
		cmocka_unit_test(a_long_chain_of_worst_cases_stays_exact),
		cmocka_unit_test(random_graphs_match_the_definition),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
