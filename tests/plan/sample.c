// SPDX-License-Identifier: MIT
#include "tests/plan/sample.h"

#include <stdio.h>

#include "tests/support/random.h"
#include "tests/support/test.h"

#define MOST_OUTPUTS SAMPLE_INPUTS
#define MOST_NODES 16

/* One graph in the making. */
struct half {
	struct sample *sample;
	struct vramp_graph *graph;
	uint32_t first_value, input_count;
};

static uint32_t below(struct sample *sample, uint32_t bound)
{
	return random_below(&sample->random, bound);
}

static struct sample_step *new_step(struct sample *sample)
{
	struct sample_step *step = &sample->steps[sample->step_count++];

	step->first_output = sample->value_count;
	return step;
}

static struct sample_value *new_value(struct sample *sample)
{
	struct sample_value *value = &sample->values[sample->value_count];

	snprintf(value->name, sizeof(value->name), "v%u", sample->value_count % SAMPLE_VALUES);
	value->declared.name = value->name;
	value->declared.bytes = below(sample, 16) ? below(sample, SAMPLE_MOST_BYTES) : 0;
	value->declared.alignment = 1U << below(sample, 10);
	value->step = sample->step_count - 1;
	value->same = sample->value_count++;
	sample->steps[value->step].output_count++;
	return value;
}

static void declare_input(struct half *half, const struct sample_value *value)
{
	assert_ok(
		vramp_graph_add_inputs(half->graph, &value->declared, 1, sizeof(value->declared)));
	half->input_count++;
}

/* Weights that draw the same page are tied. */
static void add_input(struct half *half, bool weight)
{
	struct sample_value *value = new_value(half->sample);
	uint32_t page = below(half->sample, SAMPLE_PAGES);

	if (weight) {
		value->declared.flags = VRAMP_VALUE_PAGE;
		value->declared.page.low = page;
		value->declared.bytes = half->sample->page_bytes[page];
		value->declared.alignment = page % 4 ? 0 : 512;
	}
	declare_input(half, value);
}

static void add_saved_inputs(struct half *half)
{
	struct sample *sample = half->sample;

	for (uint32_t same = below(sample, 4); same < half->first_value;
	     same += 2 + below(sample, 4)) {
		struct sample_value *value = new_value(sample);

		value->declared = sample->values[same].declared;
		value->same = same;
		declare_input(half, value);
	}
}

/* Mostly the graph's inputs and recent values, as in a network. */
static uint32_t pick_value(struct half *half)
{
	struct sample *sample = half->sample;
	uint32_t count = sample->value_count - half->first_value, kind = below(sample, 5);

	if (kind < 2)
		return half->first_value + below(sample, half->input_count);
	return sample->value_count - 1 - below(sample, kind < 4 && count > 3 ? 3 : count);
}

static struct sample_step *add_reads(struct half *half, uint32_t count, const char **names)
{
	struct sample_step *step = new_step(half->sample);

	for (; step->input_count < count; step->input_count++) {
		uint32_t value = pick_value(half);

		step->inputs[step->input_count] = value;
		names[step->input_count] = half->sample->values[value].declared.name;
	}
	return step;
}

static void add_link(struct sample_value *value, uint32_t source)
{
	value->links[value->link_count++] = source;
}

static void link_all(const struct sample_step *step, struct sample_value *value)
{
	for (uint32_t i = 0; i < step->input_count; i++) {
		if (!step->shape_only[i])
			add_link(value, step->inputs[i]);
	}
}

static const struct sample_step *pack_of(const struct sample *sample, uint32_t list)
{
	const struct sample_step *step = &sample->steps[sample->values[list].step];

	return step->op && !strcmp(step->op, "list_pack") ? step : NULL;
}

static void add_node(struct half *half)
{
	struct sample *sample = half->sample;
	struct vramp_alias aliases[MOST_OUTPUTS * SAMPLE_INPUTS];
	struct vramp_value outputs[MOST_OUTPUTS];
	const char *inputs[SAMPLE_INPUTS];
	uint32_t shape_only[SAMPLE_INPUTS], kind = below(sample, 12);
	bool packs = kind == 0, unpacks = kind == 1 || kind == 2, known = kind > 3;
	struct sample_step *step =
		add_reads(half, unpacks ? 1 : 1 + below(sample, SAMPLE_INPUTS), inputs);
	const struct sample_step *pack = unpacks ? pack_of(sample, step->inputs[0]) : NULL;
	struct vramp_node node = {
		.size = sizeof(node),
		.flags = known ? VRAMP_NODE_ALIASES_KNOWN : 0,
		.op = packs ? "list_pack" : "op",
		.inputs = inputs,
		.outputs = outputs,
		.aliases = aliases,
		.shape_only = shape_only,
		.input_count = step->input_count,
		.output_count = packs ? 1 : 1 + below(sample, 2),
		.value_size = sizeof(*outputs),
	};

	step->op = node.op = unpacks ? "list_unpack" : node.op;
	node.output_count = pack ? pack->input_count : node.output_count;
	for (uint32_t i = 0; !packs && !unpacks && i < node.input_count; i++) {
		step->shape_only[i] = !below(sample, 10);
		if (step->shape_only[i])
			shape_only[node.shape_only_count++] = i;
	}
	for (uint32_t output = 0; output < node.output_count; output++) {
		struct sample_value *value = new_value(sample);

		outputs[output] = value->declared;
		if (pack)
			add_link(value, pack->inputs[output]);
		else if (!known)
			link_all(step, value);
		for (uint32_t i = 0; known && i < node.input_count; i++) {
			if (step->shape_only[i] || below(sample, 16))
				continue;
			aliases[node.alias_count++] = (struct vramp_alias){ output, i };
			add_link(value, step->inputs[i]);
		}
	}
	assert_ok(vramp_graph_add_node(half->graph, &node));
}

static struct vramp_graph *make_graph(struct sample *sample)
{
	struct half half = { .sample = sample, .first_value = sample->value_count };
	uint32_t weights = below(sample, half.first_value ? 3 : SAMPLE_PAGES);
	uint32_t outputs = 1 + below(sample, 2);
	const char *names[SAMPLE_INPUTS];

	assert_ok(vramp_graph_create(&half.graph));
	new_step(sample);
	add_input(&half, false);
	while (weights--)
		add_input(&half, true);
	add_saved_inputs(&half);
	for (uint32_t nodes = 1 + below(sample, MOST_NODES); nodes; nodes--)
		add_node(&half);
	add_reads(&half, outputs, names);
	assert_ok(vramp_graph_finish(half.graph, names, outputs));
	return half.graph;
}

struct sample *sample_create(uint64_t seed, bool backward)
{
	struct sample *sample = calloc(1, sizeof(*sample));

	assert_non_null(sample);
	sample->random = seed;
	for (size_t page = 0; page < SAMPLE_PAGES; page++)
		sample->page_bytes[page] = 1 + below(sample, SAMPLE_MOST_BYTES);
	sample->forward = make_graph(sample);
	sample->backward = backward ? make_graph(sample) : NULL;
	return sample;
}

void sample_close(struct sample *sample)
{
	vramp_graph_close(sample->forward);
	vramp_graph_close(sample->backward);
	free(sample);
}

static struct sample_value *stand_in(struct sample *sample, uint32_t value)
{
	return &sample->values[sample->values[value].same];
}

static void read_input(struct sample_value *value, uint64_t address,
		       const struct sample_memory *memory)
{
	if (value->declared.flags & VRAMP_VALUE_PAGE) {
		assert_int_not_equal(address, 0);
		value->address = address;
		value->bytes = value->declared.bytes;
		value->pattern = value->declared.page.low;
	} else if (!value->link_count) {
		assert_int_equal(address, value->address);
	}
	if (value->address)
		memory->check(memory->context, value->address, value->bytes, value->pattern);
}

static void write_output(struct sample *sample, struct sample_value *value, uint64_t address,
			 const struct sample_memory *memory)
{
	if (value->link_count) {
		const struct sample_value *source =
			stand_in(sample, value->links[below(sample, value->link_count)]);

		value->address = source->address;
		value->bytes = source->bytes;
		value->pattern = source->pattern;
		return;
	}
	value->address = address;
	value->bytes = value->declared.bytes;
	value->pattern = random_next(&sample->random);
	assert_int_equal(address % value->declared.alignment, 0);
	if (address)
		memory->fill(memory->context, address, value->bytes, value->pattern);
}

/* An operator may write before it reads, so its inputs are checked on both sides of the writes. */
void sample_run_step(struct sample *sample, uint32_t index, const uint64_t *addresses,
		     const struct sample_memory *memory)
{
	const struct sample_step *step = &sample->steps[index];

	for (int turn = 0; turn < 2; turn++) {
		for (uint32_t i = 0; i < step->input_count; i++) {
			if (!step->shape_only[i])
				read_input(stand_in(sample, step->inputs[i]), addresses[i], memory);
		}
		for (uint32_t i = 0; !turn && step->op && i < step->output_count; i++)
			write_output(sample, &sample->values[step->first_output + i],
				     addresses[step->input_count + i], memory);
	}
}
