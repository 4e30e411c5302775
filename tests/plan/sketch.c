// SPDX-License-Identifier: MIT
#include "tests/plan/sketch.h"

#include <inttypes.h>
#include <stdio.h>

#define MOST_WORDS 16

static size_t split(char *text, char *words[MOST_WORDS])
{
	size_t count = 0;

	for (char *word; (word = strsep(&text, " "));) {
		assert_true(count < MOST_WORDS);
		if (*word)
			words[count++] = word;
	}
	return count;
}

static int64_t number_after(const char *word, char mark)
{
	const char *at = strchr(word, mark);

	return at ? strtoll(at + 1, NULL, 10) : 0;
}

static struct vramp_value parse_value(char *word)
{
	struct vramp_value value = {
		.name = word,
		.bytes = number_after(word, ':'),
		.alignment = number_after(word, '%'),
		.colour = number_after(word, '/'),
		.flags = strchr(word, '@') ? VRAMP_VALUE_PAGE : 0,
		.page.low = number_after(word, '@'),
	};

	word[strcspn(word, ":@/%")] = '\0';
	return value;
}

static size_t parse_values(char *text, struct vramp_value values[MOST_WORDS])
{
	char *words[MOST_WORDS];
	size_t count = split(text, words);

	for (size_t i = 0; i < count; i++)
		values[i] = parse_value(words[i]);
	return count;
}

static int add_inputs(struct vramp_graph *graph, char *text)
{
	struct vramp_value values[MOST_WORDS];
	size_t count = parse_values(text, values);

	return vramp_graph_add_inputs(graph, values, count, sizeof(*values));
}

static int add_node(struct vramp_graph *graph, char *text)
{
	struct vramp_alias aliases[MOST_WORDS * MOST_WORDS];
	struct vramp_value outputs[MOST_WORDS];
	uint32_t shape_only[MOST_WORDS];
	char *words[MOST_WORDS] = { "" };
	struct vramp_node node = {
		.size = sizeof(node),
		.inputs = (const char **)words + 1,
		.outputs = outputs,
		.aliases = aliases,
		.shape_only = shape_only,
		.value_size = sizeof(*outputs),
	};

	node.output_count = parse_values(strsep(&text, "="), outputs);
	node.input_count = split(text, words) - 1;
	node.op = words[0];
	node.flags = strchr(node.op, '*') ? 0 : VRAMP_NODE_ALIASES_KNOWN;
	for (uint32_t input = 0; input < node.input_count; input++) {
		char **word = &words[input + 1];

		if (**word == '?')
			shape_only[node.shape_only_count++] = input;
		for (uint32_t output = 0; **word == '&' && output < node.output_count; output++)
			aliases[node.alias_count++] = (struct vramp_alias){ output, input };
		*word += strspn(*word, "?&");
	}
	return vramp_graph_add_node(graph, &node);
}

static int finish(struct vramp_graph *graph, char *text)
{
	char *words[MOST_WORDS];
	size_t count = split(text, words);

	return vramp_graph_finish(graph, (const char **)words, count);
}

int sketch_try(const char *text, struct vramp_graph **graph)
{
	char *rest = strdupa(text);
	int ret = vramp_graph_create(graph);

	if (!ret)
		ret = add_inputs(*graph, strsep(&rest, ";"));
	while (!ret && rest) {
		char *part = strsep(&rest, ";");

		ret = rest ? add_node(*graph, part) : finish(*graph, part);
	}
	return ret;
}

struct vramp_graph *sketch(const char *text)
{
	struct vramp_graph *graph;

	assert_ok(sketch_try(text, &graph));
	return graph;
}

int sketch_plan(const char *forward, const char *backward, struct vramp_plan_options options,
		struct vramp_plan **plan)
{
	struct vramp_graph *graphs[] = { sketch(forward), backward ? sketch(backward) : NULL };
	int ret;

	options.size = sizeof(options);
	ret = vramp_plan_create(graphs[0], graphs[1], &options, plan);
	vramp_graph_close(graphs[0]);
	vramp_graph_close(graphs[1]);
	return ret;
}

struct vramp_graph *sketch_layers(uint32_t layers, uint64_t weight_bytes, uint64_t activation_bytes)
{
	struct vramp_graph *graph;
	char text[96] = "h0";

	assert_ok(vramp_graph_create(&graph));
	assert_ok(add_inputs(graph, text));
	for (uint32_t i = 0; i < layers; i++) {
		snprintf(text, sizeof(text), "w%u:%" PRIu64 "@%u", i, weight_bytes, i + 1);
		assert_ok(add_inputs(graph, text));
	}
	for (uint32_t i = 0; i < layers; i++) {
		snprintf(text, sizeof(text), "h%u:%" PRIu64 " = layer h%u w%u", i + 1,
			 activation_bytes, i, i);
		assert_ok(add_node(graph, text));
	}
	snprintf(text, sizeof(text), "h%u", layers);
	assert_ok(finish(graph, text));
	return graph;
}

struct vramp_plan_info info_of(const struct vramp_plan *plan)
{
	struct vramp_plan_info info = { .size = sizeof(info) };

	assert_ok(vramp_plan_info(plan, &info));
	return info;
}

struct vramp_placement placement_of(const struct vramp_plan *plan, const char *name)
{
	struct vramp_placement placement = { .size = sizeof(placement) };
	uint32_t value;

	assert_ok(vramp_plan_find(plan, name, &value));
	assert_ok(vramp_plan_value(plan, value, 0, &placement));
	return placement;
}
