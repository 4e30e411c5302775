// SPDX-License-Identifier: MIT
/* Strided and small pieces: their bytes on any GPU, and on the fake the calls that they take. */
#include <stdio.h>

#include "tests/gpu/app.h"
#include "tests/support/random.h"

#define MOST_SPANS 512
#define MOST_ITEMS 4
#define MOST_LAYERS 32
#define SMALL (4 * KIB)

/* An engine's memory, as layers that are allocations of their own. `mirror` is what they hold. */
static struct {
	CUdeviceptr layers[MOST_LAYERS];
	size_t count;
	uint64_t layer_bytes;
	char mirror[2 * PAGE];
} engine;

/* Items with equally many spans, and where each span lies in the mirror. */
struct layout {
	size_t items;
	size_t spans_each;
	struct vramp_span spans[MOST_SPANS];
	uint64_t offsets[MOST_SPANS];
};

static char pages[MOST_ITEMS][sizeof(engine.mirror)], seen[sizeof(engine.mirror)];
static struct layout in, out;
static uint64_t first_key;

static void free_engine(void)
{
	while (engine.count)
		assert_cuda(app.MemFree(engine.layers[--engine.count]));
}

static void open_engine(struct rig *rig, size_t layers)
{
	free_engine();
	engine.layer_bytes = sizeof(engine.mirror) / layers;
	random_fill(layers, engine.mirror, sizeof(engine.mirror));
	for (; engine.count < layers; engine.count++) {
		assert_cuda(app.MemAlloc(&engine.layers[engine.count], engine.layer_bytes));
		assert_ok(vramp_stream_write(
			rig->device, VRAMP_NO_STREAM, engine.layers[engine.count],
			engine.mirror + engine.count * engine.layer_bytes, engine.layer_bytes));
	}
	rig_open(rig, OPTIONS(cache, .device_budget = VRAMP_NO_BUDGET, .host_budget = 64 * MIB));
}

static int teardown(void **state)
{
	unsetenv("VRAMP_NO_SCATTER_KERNEL");
	unsetenv("VRAMP_NO_BATCH_COPY");
	free_engine();
	return app_teardown(state);
}

#define engine_test(function) cmocka_unit_test_setup_teardown(function, rig_setup, teardown)

static void place(struct layout *layout, size_t span, uint64_t offset, uint64_t bytes)
{
	layout->offsets[span] = offset;
	layout->spans[span] = (struct vramp_span){ engine.layers[offset / engine.layer_bytes] +
							   offset % engine.layer_bytes,
						   span % layout->spans_each * bytes, bytes,
						   VRAMP_TIER_DEVICE, 0 };
}

/* Each item has a span in each of `rows` equal parts of the memory. */
static void stride(struct layout *layout, size_t items, size_t rows, uint64_t bytes, uint64_t skew)
{
	*layout = (struct layout){ .items = items, .spans_each = rows };
	for (size_t i = 0; i < items * rows; i++)
		place(layout, i,
		      i % rows * (sizeof(engine.mirror) / rows) + i / rows * bytes + skew, bytes);
}

static void shuffle(struct layout *layout, uint64_t *seed)
{
	for (size_t left = layout->items * layout->spans_each; left > 1; left--) {
		size_t other = random_below(seed, left);
		uint64_t offset = layout->offsets[other], bytes = layout->spans->bytes;

		place(layout, other, layout->offsets[left - 1], bytes);
		place(layout, left - 1, offset, bytes);
	}
}

static void transfer(struct rig *rig, __typeof__(vramp_put) *submit, const struct layout *layout,
		     int32_t *statuses)
{
	struct vramp_item items[MOST_ITEMS];
	uint64_t ticket;

	for (size_t i = 0; i < layout->items; i++)
		items[i] = (struct vramp_item){ key_of(first_key + i),
						&layout->spans[i * layout->spans_each],
						layout->spans_each,
						sizeof(*layout->spans),
						0,
						NULL };
	assert_ok(submit(rig->cache, items, layout->items, sizeof(*items),
			 OPTIONS(transfer, .stream = VRAMP_NO_STREAM,
				 .flags = submit == vramp_put ? VRAMP_PAGE_DISCARDABLE : 0),
			 &ticket));
	assert_ok(vramp_ticket_wait(rig->cache, ticket, VRAMP_TICKET_DONE, 0));
	assert_ok(vramp_ticket_poll(rig->cache, ticket, NULL, statuses));
	assert_ok(vramp_ticket_close(rig->cache, ticket));
}

/* Puts `in` and gets it into `out`. Every byte of the engine is checked, between the spans too. */
static void round_trip(struct rig *rig)
{
	static const int32_t successes[MOST_ITEMS];
	int32_t statuses[MOST_ITEMS] = { 0 };

	first_key += MOST_ITEMS;
	transfer(rig, vramp_put, &in, statuses);
	assert_memory_equal(statuses, successes, sizeof(statuses));
	transfer(rig, vramp_get, &out, statuses);
	assert_memory_equal(statuses, successes, sizeof(statuses));
	for (size_t i = 0; i < in.items * in.spans_each; i++)
		memcpy(pages[i / in.spans_each] + in.spans[i].page_offset,
		       engine.mirror + in.offsets[i], in.spans[i].bytes);
	for (size_t i = 0; i < out.items * out.spans_each; i++)
		memcpy(engine.mirror + out.offsets[i],
		       pages[i / out.spans_each] + out.spans[i].page_offset, out.spans[i].bytes);
	for (size_t i = 0; i < engine.count; i++)
		assert_ok(vramp_stream_read(rig->device, VRAMP_NO_STREAM,
					    seen + i * engine.layer_bytes, engine.layers[i],
					    engine.layer_bytes));
	assert_true(!memcmp(seen, engine.mirror, sizeof(seen)));
}

struct calls {
	uint64_t rows, launches, plain;
};

static struct calls calls_so_far(void)
{
	const struct fake_cuda *fake = fake_cuda();

	if (!fake)
		return (struct calls){ 0 };
	return (struct calls){ fake->calls("cuMemcpy2DAsync"), fake->calls("cuLaunchKernel"),
			       fake->stats().copies - fake->calls("cuMemcpy2DAsync") };
}

/* A round trip with so many 2-D copies and plain ones, and a launch or more but at most so many. */
static void expect_calls(struct rig *rig, uint64_t rows, uint64_t launches, uint64_t plain)
{
	struct calls before = calls_so_far(), after;

	round_trip(rig);
	if (!fake_cuda())
		return;
	after = calls_so_far();
	assert_int_equal(after.rows - before.rows, rows);
	assert_in_range(after.launches - before.launches, !!launches, launches);
	/* The test reads each layer back. */
	assert_int_equal(after.plain - before.plain - engine.count, plain);
}

static void lay_out(bool shuffled)
{
	uint64_t seed = first_key;

	stride(&in, 4, 64, SMALL, 0);
	stride(&out, 4, 64, SMALL, 4 * SMALL);
	if (shuffled) {
		shuffle(&in, &seed);
		shuffle(&out, &seed);
	}
}

static uint32_t fallbacks_of(struct rig *rig)
{
	struct vramp_device_info info = { .size = sizeof(info) };

	assert_ok(vramp_device_info(rig->device, &info));
	return info.fallbacks;
}

static void the_kernel_passes_its_check(void **state)
{
	assert_false(fallbacks_of(*state) & VRAMP_FALLBACK_NO_SCATTER_KERNEL);
}

static void each_strided_item_is_one_copy(void **state)
{
	open_engine(*state, 1);
	lay_out(false);
	expect_calls(*state, 8, 0, 0);
	/* In a new cache, so that no page lies across two chunks. */
	open_engine(*state, 1);
	stride(&in, 2, 16, 40 * KIB + 1, 3);
	stride(&out, 2, 16, 40 * KIB + 1, 1000);
	expect_calls(*state, 4, 0, 0);
}

static void shuffled_spans_go_through_the_kernel(void **state)
{
	open_engine(*state, 1);
	lay_out(true);
	expect_calls(*state, 0, 8, 0);
}

static void layers_that_are_allocations_of_their_own_are_no_rows(void **state)
{
	open_engine(*state, MOST_LAYERS);
	stride(&in, 4, MOST_LAYERS, 2 * SMALL, 0);
	stride(&out, 4, MOST_LAYERS, 2 * SMALL, 16 * SMALL);
	expect_calls(*state, 0, 8, 0);
	stride(&in, 2, MOST_LAYERS, 32 * KIB, 0);
	stride(&out, 2, MOST_LAYERS, 32 * KIB, 64 * KIB);
	expect_calls(*state, 0, 0, 4 * MOST_LAYERS);
}

/* Strided or not, of any size and alignment, and with some spans cut short. */
static void lay_out_at_random(struct layout *layout, uint64_t *seed, size_t items, size_t rows,
			      uint64_t bytes)
{
	uint64_t spare = sizeof(engine.mirror) / rows - items * bytes;

	stride(layout, items, rows, bytes,
	       align_down(random_below(seed, spare + 1), random_below(seed, 2) ? 16 : 1));
	if (random_below(seed, 2))
		shuffle(layout, seed);
	for (size_t i = 0; layout == &out && i < items * rows; i += 1 + random_below(seed, 70))
		layout->spans[i].bytes = 1 + random_below(seed, bytes);
}

static void any_layout_gives_the_right_bytes(void **state)
{
	for (uint64_t round = 0; round < 24; round++) {
		uint64_t seed = round, bytes;
		size_t items = 1 + random_below(&seed, MOST_ITEMS);
		size_t rows = 16 << random_below(&seed, 4);

		if (round % 8 == 0)
			open_engine(*state, 1 << round / 4);
		bytes = 1 + random_below(&seed, min_u64(64 << round % 11,
							sizeof(engine.mirror) / rows / items));
		bytes = round % 2 ? bytes : max_u64(align_down(bytes, 16), 16);
		lay_out_at_random(&in, &seed, items, rows, bytes);
		lay_out_at_random(&out, &seed, items, rows, bytes);
		round_trip(*state);
	}
}

static void many_small_pages_load_in_few_calls(void **state)
{
	struct vramp_key keys[256];
	uint64_t addresses[ARRAY_SIZE(keys)], lease;
	struct rig *rig = *state;
	struct calls before, after;

	rig_open(rig, OPTIONS(cache, .device_budget = PAGE, .host_budget = 32 * MIB));
	for (int i = 0; i < (int)ARRAY_SIZE(keys); i++) {
		assert_ok(rig_define_in(rig, i, SMALL, 0));
		keys[i] = key_of(i);
	}
	assert_ok(vramp_pin(rig->cache, keys, ARRAY_SIZE(keys),
			    OPTIONS(pin, .tier = VRAMP_TIER_HOST), NULL));
	assert_ok(vramp_unpin(rig->cache, keys, ARRAY_SIZE(keys),
			      OPTIONS(pin, .tier = VRAMP_TIER_HOST)));
	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		keys[i] = key_of(i * 101 % ARRAY_SIZE(keys));
	before = calls_so_far();
	assert_ok(vramp_acquire(rig->cache, keys, ARRAY_SIZE(keys),
				OPTIONS(acquire, .stream = VRAMP_NO_STREAM), &lease, addresses));
	after = calls_so_far();
	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		assert_page_at(rig, (int)keys[i].low, addresses[i]);
	assert_ok(vramp_release(rig->cache, lease));
	if (fake_cuda())
		assert_in_range(after.rows + after.launches + after.plain - before.rows -
					before.launches - before.plain,
				1, 8);
}

/* What a real driver does with a bad plain copy is its own affair, so this keeps to the fake. */
static void a_bad_span_never_reaches_the_kernel(void **state)
{
	struct rig *rig = *state;
	uint64_t bad[5];
	int32_t status;

	rig_need_fake(rig, NULL);
	open_engine(rig, 1);
	bad[0] = engine.layers[0] + engine.layer_bytes - SMALL + 16;
	bad[1] = (uintptr_t)aligned_alloc(SMALL, SMALL);
	bad[2] = (uintptr_t)rig->pinned;
	bad[3] = (uintptr_t)app.sent;
	bad[4] = SMALL;
	for (size_t i = 0; i < 2 * ARRAY_SIZE(bad); i++) {
		lay_out(i % 2);
		round_trip(rig);
		out.items = 1;
		out.spans[63 - i].address = bad[i / 2];
		transfer(rig, vramp_get, &out, &status);
		assert_int_equal(status, -EINVAL);
		first_key += MOST_ITEMS;
		transfer(rig, vramp_put, &out, &status);
		assert_int_equal(status, -EINVAL);
		/* The item's other spans may have been written. */
		assert_ok(vramp_stream_read(rig->device, VRAMP_NO_STREAM, engine.mirror,
					    engine.layers[0], engine.layer_bytes));
	}
	free((void *)(uintptr_t)bad[1]);
	assert_int_equal(fallbacks_of(rig), 0);
}

static void host_memory_that_is_not_pinned_goes_as_plain_copies(void **state)
{
	struct rig *rig = *state;

	rig_need_fake(rig, &(struct fake_cuda_config){ .most_registered = RIG_PINNED_BYTES });
	open_engine(rig, 1);
	lay_out(true);
	expect_calls(rig, 0, 0, 512);
	assert_int_equal(fallbacks_of(rig), VRAMP_FALLBACK_PAGEABLE);
}

static void refused_rows_and_launches_go_the_next_way(void **state)
{
	struct rig *rig = *state;
	const struct fake_cuda *fake = rig_need_fake(rig, NULL);

	open_engine(rig, 1);
	lay_out(false);
	fake->fail("cuMemcpy2DAsync", 0, FAKE_CUDA_INVALID_VALUE);
	round_trip(rig);
	assert_int_equal(fake->stats().batches, 0);
	assert_int_equal(fallbacks_of(rig), 0);

	lay_out(true);
	fake->fail("cuLaunchKernel", 0, FAKE_CUDA_OUT_OF_MEMORY);
	expect_calls(rig, 0, 1, 512);
	assert_int_equal(fallbacks_of(rig), VRAMP_FALLBACK_NO_SCATTER_KERNEL);
}

static void an_old_driver_scatters_too(void **state)
{
	rig_need_fake(*state, &(struct fake_cuda_config){ .version = 12000 });
	shuffled_spans_go_through_the_kernel(state);
	each_strided_item_is_one_copy(state);
}

static void another_gpus_spans_go_as_rows_and_load_no_kernel(void **state)
{
	struct rig *rig = *state;
	const struct fake_cuda *fake =
		rig_need_fake(rig, &(struct fake_cuda_config){ .gpus = 2, .no_peers = 1 });
	struct vramp_device *other;
	uint64_t loads;

	open_engine(rig, 1);
	assert_ok(vramp_cache_close(rig->cache));
	assert_ok(vramp_device_open("cuda:1", NULL, &other));
	assert_ok(vramp_cache_open(
		other, OPTIONS(cache, .device_budget = VRAMP_NO_BUDGET, .host_budget = 64 * MIB),
		&rig->cache));
	vramp_device_close(other);
	loads = fake->calls("cuModuleLoadData");
	lay_out(false);
	expect_calls(rig, 8, 0, 0);
	lay_out(true);
	expect_calls(rig, 0, 0, 512);
	assert_int_equal(fake->calls("cuModuleLoadData"), loads);
}

static void keep_message(void *context, enum vramp_log_level level, const char *message)
{
	if (level == VRAMP_LOG_WARNING)
		snprintf(context, 1024, "%s", message);
}

/* A round trip on a device of its own, which must have logged why it has fallen back. */
static void expect_fallback(struct rig *rig, uint32_t flags, uint32_t fallback, const char *reason)
{
	struct vramp_device *shared = rig->device;
	static char message[1024];

	assert_ok(vramp_device_open(
		test_device_name(),
		OPTIONS(device, .flags = flags, .log = keep_message, .log_context = message),
		&rig->device));
	assert_true(fallbacks_of(rig) & fallback);
	assert_non_null(strstr(message, reason));
	open_engine(rig, 1);
	lay_out(true);
	expect_calls(rig, 0, 0, 512);
	lay_out(false);
	if (fallback == VRAMP_FALLBACK_NO_BATCH_COPY)
		expect_calls(rig, 0, 0, 512);
	else
		expect_calls(rig, 8, 0, 0);
	vramp_device_close(rig->device);
	rig->device = shared;
}

static void the_kernel_can_be_turned_off(void **state)
{
	expect_fallback(*state, VRAMP_DEVICE_NO_SCATTER_KERNEL, VRAMP_FALLBACK_NO_SCATTER_KERNEL,
			"VRAMP_DEVICE_NO_SCATTER_KERNEL is set");
	setenv("VRAMP_NO_SCATTER_KERNEL", "1", 1);
	expect_fallback(*state, 0, VRAMP_FALLBACK_NO_SCATTER_KERNEL, "in the environment");
	setenv("VRAMP_NO_BATCH_COPY", "1", 1);
	expect_fallback(*state, 0, VRAMP_FALLBACK_NO_BATCH_COPY, "VRAMP_NO_BATCH_COPY is set");
}

static void a_kernel_that_does_not_load_or_is_wrong_is_not_used(void **state)
{
	const struct fake_cuda *fake = rig_need_fake(*state, NULL);

	fake->fail("cuModuleLoadData", 1, FAKE_CUDA_OUT_OF_MEMORY);
	expect_fallback(*state, 0, VRAMP_FALLBACK_NO_SCATTER_KERNEL, "cuModuleLoadData gave");
	fake->reset(&(struct fake_cuda_config){ .lost_block = 1 });
	expect_fallback(*state, 0, VRAMP_FALLBACK_NO_SCATTER_KERNEL, "wrong bytes");
}

static void scattering_asks_for_no_memory_and_leaves_a_capture_valid(void **state)
{
	struct rig *rig = *state;
	const struct fake_cuda *fake = rig_need_fake(rig, NULL);
	struct fake_cuda_stats before;

	open_engine(rig, 1);
	lay_out(true);
	round_trip(rig);
	before = fake->stats();
	fake->begin_capture(rig->streams[1]);
	expect_calls(rig, 0, 8, 0);
	lay_out(false);
	expect_calls(rig, 8, 0, 0);
	assert_true(fake->end_capture(rig->streams[1]));
	assert_int_equal(fake->stats().memory_calls, before.memory_calls);
	assert_int_equal(fake->stats().blocking_calls, before.blocking_calls);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		engine_test(the_kernel_passes_its_check),
		engine_test(each_strided_item_is_one_copy),
		engine_test(shuffled_spans_go_through_the_kernel),
		engine_test(layers_that_are_allocations_of_their_own_are_no_rows),
		engine_test(any_layout_gives_the_right_bytes),
		engine_test(many_small_pages_load_in_few_calls),
		engine_test(a_bad_span_never_reaches_the_kernel),
		engine_test(host_memory_that_is_not_pinned_goes_as_plain_copies),
		engine_test(refused_rows_and_launches_go_the_next_way),
		engine_test(an_old_driver_scatters_too),
		engine_test(another_gpus_spans_go_as_rows_and_load_no_kernel),
		engine_test(the_kernel_can_be_turned_off),
		engine_test(a_kernel_that_does_not_load_or_is_wrong_is_not_used),
		engine_test(scattering_asks_for_no_memory_and_leaves_a_capture_valid),
	};

	return app_run(tests, ARRAY_SIZE(tests));
}
