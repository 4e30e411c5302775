// SPDX-License-Identifier: MIT
/* What a token of a dense language model uploads, over shapes and budgets. */
#include <inttypes.h>

#include "tests/cache/rig.h"
#include "tests/support/random.h"

#define MOST_LAYERS 80
#define MOST_TENSORS (MOST_LAYERS * 18 + 128)
#define PADDED(bytes) align_up(bytes, 256)
#define TOKENS 3

struct shape {
	uint64_t layers, hidden, value_bytes, query_groups, mlp_ratio, head_percent;
	bool fused_qkv, gated, fused_gate, biases, tied;
};

/* Tensors by number, in the order of their use. The embedding goes through a pool. */
struct model {
	uint64_t sizes[MOST_TENSORS];
	uint8_t kept[MOST_TENSORS];
	struct vramp_key keys[MOST_TENSORS];
	size_t step_ends[MOST_TENSORS];
	size_t count, steps;
	uint64_t bytes, largest_step;
};

static void add_step(struct model *model, uint64_t weight, uint64_t bias)
{
	model->sizes[model->count++] = weight;
	if (bias)
		model->sizes[model->count++] = bias;
	model->step_ends[model->steps++] = model->count;
	model->bytes += weight + bias;
	model->largest_step = max_u64(model->largest_step, PADDED(weight) + PADDED(bias));
}

static void add_linear(struct model *model, const struct shape *shape, uint64_t in, uint64_t out)
{
	add_step(model, in * out * shape->value_bytes, shape->biases * out * shape->value_bytes);
}

static void add_layers(struct model *model, const struct shape *shape)
{
	uint64_t hidden = shape->hidden, kv = hidden / shape->query_groups;
	uint64_t wide = hidden * shape->mlp_ratio;

	memset(model, 0, sizeof(*model));
	for (uint64_t i = 0; i < shape->layers; i++) {
		add_linear(model, shape, 1, hidden); /* a norm */
		add_linear(model, shape, hidden, shape->fused_qkv ? hidden + 2 * kv : hidden);
		for (int left = shape->fused_qkv ? 0 : 2; left; left--)
			add_linear(model, shape, hidden, kv);
		add_linear(model, shape, hidden, hidden);
		add_linear(model, shape, 1, hidden);
		add_linear(model, shape, hidden,
			   shape->gated && shape->fused_gate ? 2 * wide : wide);
		if (shape->gated && !shape->fused_gate)
			add_linear(model, shape, hidden, wide);
		add_linear(model, shape, wide, hidden);
	}
	add_linear(model, shape, 1, hidden);
}

/* Its layers take 1 to 20 MB, and the table and the head add up to one and a half times that. */
static struct shape choose_shape(struct model *model, uint64_t *seed)
{
	uint64_t least_bytes = 1000000 + random_below(seed, 19000000 >> random_below(seed, 8));
	struct shape shape = { .hidden = 8 };

	shape.layers = 24 + random_below(seed, 2) * random_below(seed, MOST_LAYERS - 23);
	shape.value_bytes = 2 << random_below(seed, 2);
	shape.query_groups = 1 << random_below(seed, 4);
	shape.mlp_ratio = 2 + random_below(seed, 7);
	shape.fused_qkv = random_below(seed, 2);
	shape.gated = random_below(seed, 4);
	shape.fused_gate = random_below(seed, 2);
	shape.biases = random_below(seed, 2);
	shape.tied = random_below(seed, 3);
	shape.head_percent = random_below(seed, (shape.tied ? 61 : 31) >> random_below(seed, 3));
	for (add_layers(model, &shape); model->bytes < least_bytes; add_layers(model, &shape))
		shape.hidden += 8;
	return shape;
}

static void define_all(struct rig *rig, struct model *model)
{
	static char zeroes[64 * MIB];

	for (size_t i = 0; i < model->count; i++) {
		struct vramp_extent extent = { .memory = zeroes, .bytes = model->sizes[i] };

		model->keys[i] = key_of(i);
		assert_ok(vramp_define(rig->cache, key_of(i), &extent, 1, sizeof(extent), NULL));
	}
}

/* Returns the bytes of the steps that missed. */
static uint64_t run_token(struct rig *rig, struct model *model, enum vramp_order_change expected)
{
	struct vramp_key keys[MOST_TENSORS];
	uint64_t missed = 0, lease;
	size_t count = 0;
	uint32_t change;

	assert_ok(vramp_pass_begin(rig->cache, 0, &change));
	assert_int_equal(change, expected);
	if (change == VRAMP_ORDER_NEW) {
		assert_ok(vramp_order_keeps(rig->cache, model->keys, model->count, model->kept));
		for (size_t i = 0; i < model->count; i++) {
			keys[count] = model->keys[i];
			count += model->kept[i];
		}
		assert_ok(vramp_pin(rig->cache, keys, count, NULL, NULL));
	}
	for (size_t step = 0, i = 0; step < model->steps; step++) {
		uint64_t misses = rig_stats(rig).misses, bytes = 0;

		for (count = 0; i < model->step_ends[step]; i++) {
			keys[count] = model->keys[i];
			count += !model->kept[i];
			bytes += model->kept[i] ? 0 : model->sizes[i];
		}
		if (!count)
			continue;
		assert_ok(vramp_acquire(rig->cache, keys, count,
					OPTIONS(acquire, .stream = VRAMP_NO_STREAM), &lease, NULL));
		assert_ok(vramp_release(rig->cache, lease));
		missed += rig_stats(rig).misses > misses ? bytes : 0;
	}
	return missed;
}

/* Gives the most that a token misses. Beyond the misses, only the window may have been loaded. */
static uint64_t run_tokens(struct rig *rig, struct model *model, uint64_t budget, uint64_t pool)
{
	struct vramp_order_info info = { .size = sizeof(info) };
	uint64_t most = 0, before;
	uint32_t id;

	rig_open(rig, OPTIONS(cache, .device_budget = budget));
	assert_ok(vramp_pool_create(rig->cache, 256, pool / 256, NULL, &id));
	define_all(rig, model);
	run_token(rig, model, VRAMP_ORDER_SAME);
	run_token(rig, model, VRAMP_ORDER_NEW);
	assert_ok(vramp_order_info(rig->cache, &info));
	before = rig_stats(rig).bytes_uploaded;
	for (int i = 0; i < TOKENS; i++)
		most = max_u64(most, run_token(rig, model, VRAMP_ORDER_SAME));
	assert_in_range(rig_stats(rig).bytes_uploaded - before, 0,
			TOKENS * most + budget - pool - info.resident_bytes);
	return most;
}

/* The budget is `percent` of the model, or with 0 the least that holds the head and a step. */
static void check_bound(struct rig *rig, const struct shape *shape, uint64_t percent)
{
	static struct model model;
	uint64_t tables = shape->tied ? 1 : 2, total, head, budget, pool, beside, block, bytes;

	add_layers(&model, shape);
	head = model.bytes * shape->head_percent / (100 - tables * shape->head_percent);
	total = model.bytes + tables * head;
	beside = PADDED(head) + model.largest_step;
	budget = percent ? align_down(total * percent / 100, 256) : PADDED(beside + beside / 255);
	pool = max_u64(align_down(budget / 256, 256), 256);
	/* A tied head that fits with no step beside it has to stream, and all else with it. */
	if (budget < total / 10 || (shape->tied && head <= budget - pool && beside > budget - pool))
		return;
	block = head <= budget - pool ? head : align_down(min_u64(budget / 4, total / 100), 256);
	for (uint64_t left = head; left; left -= min_u64(left, block))
		add_step(&model, min_u64(left, block), 0);

	bytes = run_tokens(rig, &model, budget, pool);
	if (bytes > total - budget + total / 20)
		fail_msg("%" PRIu64 " layers of width %" PRIu64 " with a head of %" PRIu64
			 "%% upload %.2f%% too much at a budget of %" PRIu64 " in %" PRIu64,
			 shape->layers, shape->hidden, shape->head_percent,
			 100.0 * (double)(bytes + budget - total) / (double)total - 5, budget,
			 total);
}

static void a_token_uploads_what_is_over_the_budget_and_a_twentieth_at_most(void **state)
{
	static struct model model;

	for (uint64_t round = 0; round < 60; round++) {
		uint64_t seed = round;
		struct shape shape = choose_shape(&model, &seed);

		check_bound(*state, &shape, 10 + random_below(&seed, 86));
		check_bound(*state, &shape, round % 3 ? 0 : round % 2 ? 10 : 95);
	}
}

/* Its fused gate and up are the largest share of a model that a layer's matrix can be. */
static void a_large_tied_head_stays_and_the_layers_stream_beside_it(void **state)
{
	const struct shape shape = { .layers = 24,
				     .hidden = 32,
				     .value_bytes = 4,
				     .query_groups = 8,
				     .mlp_ratio = 8,
				     .head_percent = 30,
				     .gated = true,
				     .fused_gate = true,
				     .tied = true };

	for (uint64_t percent = 32; percent <= 60; percent += percent < 36 ? 1 : 6)
		check_bound(*state, &shape, percent);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(a_token_uploads_what_is_over_the_budget_and_a_twentieth_at_most),
		rig_test(a_large_tied_head_stays_and_the_layers_stream_beside_it),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
