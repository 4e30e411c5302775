// SPDX-License-Identifier: MIT
/* The peak of heap traces. */
#include <vramp/peak.h>

#include "tests/support/random.h"
#include "tests/support/test.h"

#define HALF_MIB UINT64_C(524288)

static uint32_t add_allocation(struct vramp_heap *heap, uint64_t bytes, uint32_t flags,
			       uint32_t colour)
{
	struct vramp_allocation allocation = {
		.size = sizeof(allocation),
		.flags = flags,
		.name = "allocation",
		.bytes = bytes,
		.colour = colour,
	};
	uint32_t index;

	assert_ok(vramp_heap_add_allocation(heap, &allocation, &index));
	return index;
}

static void add_buffer(struct vramp_heap *heap, uint32_t allocation, uint64_t bytes, uint32_t flags)
{
	struct vramp_heap_buffer buffer = {
		.size = sizeof(buffer),
		.flags = flags,
		.bytes = bytes,
		.allocation = allocation,
	};

	assert_ok(vramp_heap_add_buffer(heap, &buffer, NULL));
}

/* One allocation with buffers of these sizes, which end with 0. */
static struct vramp_heap *heap_of(uint64_t bytes, const uint64_t *sizes)
{
	struct vramp_heap *heap;

	assert_ok(vramp_heap_create(&heap));
	add_allocation(heap, bytes, 0, 0);
	for (; *sizes; sizes++)
		add_buffer(heap, 0, *sizes, 0);
	return heap;
}

static int record_one(struct vramp_heap *heap, uint32_t action, uint32_t buffer, uint32_t with)
{
	struct vramp_heap_event event = { sizeof(event), action, buffer, with, 0 };

	return vramp_heap_record(heap, &event);
}

/* "+0 -0 1>0": buffer 0 starts, ends, and is shared by buffer 1. */
static int record(struct vramp_heap *heap, const char *events)
{
	int ret = 0;

	for (const char *at = events; !ret && at; at = strchr(at, ' '), at += !!at) {
		if (at[1] == '>')
			ret = record_one(heap, VRAMP_HEAP_SHARE, at[0] - '0', at[2] - '0');
		else
			ret = record_one(heap, *at == '+' ? VRAMP_HEAP_ALLOC : VRAMP_HEAP_FREE,
					 at[1] - '0', 0);
	}
	return ret;
}

/* Checks the buffers at the peak, given as their indexes, and that their bytes sum to it. */
static struct vramp_peak_info peak_of(const struct vramp_heap *heap,
				      struct vramp_peak_options options, const char *expected)
{
	struct vramp_peak_info info = { .size = sizeof(info) };
	const struct vramp_peak_buffer *buffers;
	struct vramp_peak *peak;
	char found[64] = "";
	uint64_t sum = 0;
	size_t count;

	options.size = sizeof(options);
	assert_ok(vramp_heap_peak(heap, &options, &peak));
	assert_ok(vramp_peak_info(peak, &info));
	buffers = vramp_peak_buffers(peak, &count);
	for (size_t i = 0; i < count; i++) {
		found[i] = (char)('0' + buffers[i].buffer);
		sum += buffers[i].bytes;
	}
	assert_int_equal(sum, info.bytes);
	if (expected)
		assert_string_equal(found, expected);
	vramp_peak_close(peak);
	return info;
}

static const struct vramp_peak_options everything;

static void assert_peak(const uint64_t *sizes, const char *events, uint64_t bytes,
			const char *buffers)
{
	struct vramp_heap *heap = heap_of(bytes, sizes);

	assert_ok(record(heap, events));
	assert_int_equal(peak_of(heap, everything, buffers).bytes, bytes);
	vramp_heap_close(heap);
}

static void a_group_counts_once_while_any_member_lives(void **state)
{
	const uint64_t sizes[] = { 100, 100, 50, 0 };

	(void)state;
	assert_peak(sizes, "+0 -0 1>0 +2 -1 -2", 150, "12");
	assert_peak(sizes, "+0 1>0 -0 +2 -1 -2", 150, "12");
	assert_peak(sizes, "+0 -0 +2 -2 1>0 -1", 100, "0");
}

static void the_peak_lists_its_buffers_largest_first(void **state)
{
	(void)state;
	assert_peak((uint64_t[]){ 400, 0 }, "+0 -0", 400, "0");
	/* log, reverse, negate and concat. */
	assert_peak((uint64_t[]){ 400, 400, 400, 800, 0 }, "+0 +1 +2 -0 +3 -1 -2 -3", 1600, "312");
}

static void a_chain_of_shares_has_one_root(void **state)
{
	struct vramp_heap *heap = heap_of(64, (uint64_t[]){ 64, 64, 64, 0 });
	struct vramp_heap_event event = { .size = sizeof(event) };
	uint64_t timeline[7];

	(void)state;
	assert_ok(record(heap, "+0 1>0 -0 -1 2>1 -2"));
	peak_of(heap, (struct vramp_peak_options){ .timeline = timeline }, "0");
	assert_memory_equal(timeline, ((uint64_t[]){ 0, 64, 64, 64, 0, 64, 0 }), sizeof(timeline));
	assert_ok(vramp_heap_event(heap, 4, &event));
	assert_int_equal(event.with, 0);
	vramp_heap_close(heap);
}

static void constants_count_throughout(void **state)
{
	const char *traces[] = { "+0 1>0 -0 -1", "+0 -0 1>0 -1" };

	(void)state;
	for (size_t i = 0; i < 2; i++) {
		struct vramp_heap *heap =
			heap_of(2 * HALF_MIB, (uint64_t[]){ HALF_MIB, HALF_MIB, 0 });
		struct vramp_peak_info info;

		add_allocation(heap, 2 * HALF_MIB, VRAMP_ALLOCATION_WHOLE_RUN, 0);
		assert_ok(record(heap, traces[i]));
		info = peak_of(heap, everything, "20");
		assert_int_equal(info.bytes, 3 * HALF_MIB);
		assert_int_equal(info.events, 1);
		assert_int_equal(info.allocated_bytes, 4 * HALF_MIB);
		assert_int_equal(info.whole_run_bytes, 2 * HALF_MIB);
		assert_int_equal(info.fragmentation_bytes, HALF_MIB);
		vramp_heap_close(heap);
	}
}

static void colours_and_allocations_are_apart(void **state)
{
	struct vramp_peak_options last = { .flags = VRAMP_PEAK_ONE_ALLOCATION, .allocation = 2 };
	struct vramp_heap *heap = heap_of(10, (uint64_t[]){ 10, 0 });

	(void)state;
	add_buffer(heap, add_allocation(heap, 20, 0, 1), 20, 0);
	add_buffer(heap, add_allocation(heap, 40, 0, 1), 30, 0);
	assert_ok(record(heap, "+0 +1 +2"));
	assert_int_equal(peak_of(heap, everything, "0").bytes, 10);
	assert_int_equal(peak_of(heap, (struct vramp_peak_options){ .colour = 1 }, "21").bytes, 50);
	assert_int_equal(peak_of(heap, last, "2").fragmentation_bytes, 10);
	vramp_heap_close(heap);
}

/* Temporaries of 100, 30 and 64 bytes, used one after another, in one allocation. */
static void combined_temporaries_peak_one_at_a_time(void **state)
{
	struct vramp_temporary temporaries[] = { { .bytes = 100, .alignment = 64 },
						 { .bytes = 30, .alignment = 64 },
						 { .bytes = 64, .alignment = 64 } };
	struct vramp_heap *heap;

	(void)state;
	assert_ok(vramp_pack_combine(temporaries, 3, sizeof(*temporaries), 200));
	assert_int_equal(temporaries[1].allocation_bytes, 158);
	assert_int_equal(temporaries[2].allocation, 1);
	assert_ok(vramp_pack_combine(temporaries, 3, sizeof(*temporaries), 0));
	assert_int_equal(temporaries[1].base, 128);
	assert_int_equal(temporaries[2].base, 192);
	heap = heap_of(temporaries[0].allocation_bytes, (uint64_t[]){ 100, 30, 64, 0 });
	assert_ok(record(heap, "+0 -0 +1 -1 +2 -2"));
	assert_int_equal(peak_of(heap, everything, "0").fragmentation_bytes, 256 - 100);
	vramp_heap_close(heap);
}

static void a_trace_may_start_late(void **state)
{
	struct vramp_heap *heap = heap_of(100, (uint64_t[]){ 30, 0 });

	(void)state;
	assert_ok(record(heap, "+0"));
	add_buffer(heap, 0, 70, VRAMP_HEAP_LIVE_AT_START);
	assert_ok(record(heap, "-1"));
	assert_int_equal(peak_of(heap, everything, "10").bytes, 100);
	vramp_heap_close(heap);
}

static void a_packing_has_a_trace(void **state)
{
	static const int64_t rows[][3] = { { 0, 2, 32 }, { 1, 5, 28 }, { 2, 6, 36 }, { 3, 6, 16 },
					   { 4, 6, 8 },	 { 5, 8, 64 }, { 6, 9, 10 }, { 7, 9, 40 } };
	const char *algorithms[] = { "bump", "greedy", "groups" };
	const uint64_t fragmentation[] = { 110, 0, 26 };
	struct vramp_buffer buffers[8];

	(void)state;
	for (size_t i = 0; i < 8; i++)
		buffers[i] = (struct vramp_buffer){ .lower = rows[i][0],
						    .upper = rows[i][1],
						    .bytes = rows[i][2],
						    .alignment = 1 };
	for (size_t i = 0; i < 3; i++) {
		struct vramp_pack_options options = { sizeof(options), .algorithm = algorithms[i] };
		struct vramp_packing *packing;
		struct vramp_peak_info info;
		struct vramp_heap *heap;

		assert_ok(vramp_pack(buffers, 8, sizeof(*buffers), &options, &packing));
		assert_ok(vramp_heap_create(&heap));
		assert_ok(vramp_heap_add_packing(heap, buffers, 8, sizeof(*buffers), packing));
		info = peak_of(heap, everything, "5234");
		assert_int_equal(info.bytes, 124);
		assert_int_equal(info.fragmentation_bytes, fragmentation[i]);
		vramp_heap_close(heap);
		vramp_packing_close(packing);
	}
}

static void impossible_events_are_refused(void **state)
{
	struct vramp_heap *heap = heap_of(10, (uint64_t[]){ INT64_MAX, 1, 0 });
	struct vramp_peak *peak;

	(void)state;
	add_buffer(heap, add_allocation(heap, 1, 0, 0), 1, 0);
	assert_fails(record(heap, "-0"), EINVAL, "buffer 0 (unnamed) is freed while");
	assert_fails(record(heap, "1>0"), EINVAL, "before it has started");
	assert_fails(record(heap, "+0 +0"), EINVAL, "a second time");
	assert_fails(record(heap, "2>0"), EINVAL, "another allocation");
	assert_fails(record(heap, "+3"), EINVAL, "no buffer 3");
	assert_ok(record(heap, "+1"));
	assert_fails(vramp_heap_peak(heap, NULL, &peak), EOVERFLOW, "overflow");
	vramp_heap_close(heap);
}

#define BUFFERS 24

struct model {
	uint64_t sizes[BUFFERS + 1];
	uint32_t group[BUFFERS];
	uint32_t started, live; /* a count, and a bit for each buffer */
};

static uint64_t bytes_in_use(const struct model *model)
{
	uint32_t groups = 0;
	uint64_t bytes = 0;

	for (uint32_t i = 0; i < model->started; i++)
		groups |= (model->live >> i & 1) << model->group[i];
	for (uint32_t i = 0; i < model->started; i++)
		bytes += groups >> i & 1 ? model->sizes[i] : 0;
	return bytes;
}

static void record_at_random(struct vramp_heap *heap, struct model *model, uint64_t *random)
{
	uint32_t other = random_below(random, model->started + 1), next = model->started;

	if (model->live >> other & 1 && random_below(random, 4)) {
		assert_ok(record_one(heap, VRAMP_HEAP_FREE, other, 0));
		model->live ^= 1U << other;
		return;
	}
	other = random_below(random, 2) ? other : next;
	assert_ok(
		record_one(heap, other == next ? VRAMP_HEAP_ALLOC : VRAMP_HEAP_SHARE, next, other));
	model->group[next] = other == next ? next : model->group[other];
	model->live |= 1U << model->started++;
}

static void random_traces_match_a_recount(void **state)
{
	(void)state;
	for (uint64_t seed = 0; seed < 500; seed++) {
		uint64_t random = seed, highest = 0, earliest = 0;
		struct vramp_peak_info info;
		struct model model = { 0 };
		struct vramp_heap *heap;

		for (size_t i = 0; i < BUFFERS; i++)
			model.sizes[i] = 1 + random_below(&random, 4);
		heap = heap_of(100, model.sizes);
		for (uint64_t events = 1; model.started < BUFFERS; events++) {
			record_at_random(heap, &model, &random);
			if (bytes_in_use(&model) > highest) {
				highest = bytes_in_use(&model);
				earliest = events;
			}
		}
		info = peak_of(heap, everything, NULL);
		assert_int_equal(info.bytes, highest);
		assert_int_equal(info.events, earliest);
		vramp_heap_close(heap);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_group_counts_once_while_any_member_lives),
		cmocka_unit_test(the_peak_lists_its_buffers_largest_first),
		cmocka_unit_test(a_chain_of_shares_has_one_root),
		cmocka_unit_test(constants_count_throughout),
		cmocka_unit_test(colours_and_allocations_are_apart),
		cmocka_unit_test(combined_temporaries_peak_one_at_a_time),
		cmocka_unit_test(a_trace_may_start_late),
		cmocka_unit_test(a_packing_has_a_trace),
		cmocka_unit_test(impossible_events_are_refused),
		cmocka_unit_test(random_traces_match_a_recount),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
